/* The syntax of an event name: STEM[:device=N][:stat=S][:scale=N][:type=double][:kind=K]. */
#ifndef CH_NAME_H
#define CH_NAME_H

#include "events/types.h"

enum ch_qualifier {
    CH_QUALIFIER_DEVICE,
    CH_QUALIFIER_STAT,
    CH_QUALIFIER_SCALE,
    CH_QUALIFIER_TYPE,
    CH_QUALIFIER_KIND,
    CH_QUALIFIER_COUNT
};

struct ch_name {
    char stem[CH_MAX_EVENT_NAME + 1];
    char stat[CH_MAX_EVENT_NAME + 1];
    int device;
    double scale;
    bool as_double;
    enum ch_event_kind kind;
    unsigned given; /* a bit for each enum ch_qualifier */
};

/* Skips "cudahook:::", and the "event:" or "metric:" that PAPI 6 put before nvprof's names. */
const char *ch_name_without_prefix(const char *text);

ch_status ch_name_parse(const char *text, struct ch_name *name);

/* Fails if the name has a qualifier whose bit is not in `allowed`. */
ch_status ch_name_check_qualifiers(const struct ch_name *name, unsigned allowed);

const char *ch_qualifier_key(enum ch_qualifier qualifier);
const char *ch_qualifier_example(enum ch_qualifier qualifier);
const char *ch_qualifier_help(enum ch_qualifier qualifier);

#endif
