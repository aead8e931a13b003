/* The CUPTI metrics of a chip. Needs no GPU. Catalogues last as long as the process. */
#ifndef CH_CATALOGUE_H
#define CH_CATALOGUE_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

enum { CH_MAX_METRIC_NAME = 192, CH_MAX_UNIT = 64 };

enum ch_metric_type {
    CH_METRIC_COUNTER,
    CH_METRIC_RATIO,
    CH_METRIC_THROUGHPUT,
    CH_METRIC_TYPE_COUNT
};

struct ch_metric {
    const char *name; /* with no suffix */
    enum ch_metric_type type;
};

struct ch_catalogue {
    char *chip;
    struct ch_metric *metrics; /* by name, without regard to case */
    size_t metric_count;
    struct ch_suffixes {
        char **names; /* each with its leading dot */
        size_t count;
    } suffixes[CH_METRIC_TYPE_COUNT];
    void *host; /* CUPTI's object, which owns the names */
    struct ch_catalogue *next;
};

/* The chip's name may be in any letter case. */
ch_status ch_catalogue_open(const char *chip, const struct ch_catalogue **catalogue);

/* That of PAPI_CUDAHOOK_CHIP if it is set, and only otherwise that of the device. */
ch_status ch_catalogue_of_device(int ordinal, const struct ch_catalogue **catalogue);

/* The length of a name without its suffixes. Some base names hold dots themselves. */
size_t ch_metric_base_length(const char *name);

/* Finds the base metric of a name, in any letter case, ignoring its suffixes; or gives NULL. */
const struct ch_metric *ch_catalogue_find(const struct ch_catalogue *catalogue, const char *name);

/* Gives the suffix as CUPTI spells it, or NULL if the metric has no such suffix. */
const char *ch_catalogue_find_suffix(const struct ch_catalogue *catalogue,
                                     const struct ch_metric *metric, const char *suffix);

/* For a name as CUPTI spells it, suffixes included. The description lasts. */
ch_status ch_catalogue_describe(const struct ch_catalogue *catalogue, const char *name,
                                const char **description, char unit[CH_MAX_UNIT]);

#endif
