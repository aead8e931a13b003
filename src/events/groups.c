#include "events/groups.h"

#include "base/vector.h"

#define GROUP(name, ...) {#name, (const char *const[]){__VA_ARGS__, NULL}},

const struct ch_group ch_groups[] = {
#include "events/groups.def"
};

const size_t ch_group_count = CH_COUNT_OF(ch_groups);
