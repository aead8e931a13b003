/* What a viewer shows when a slice is picked: Chrome's arguments, and OTF2's attributes. */
#ifndef CH_WRITE_DETAILS_H
#define CH_WRITE_DETAILS_H

#include "write/timeline.h"

/* Names last as long as the run, and texts only for the call. */
struct ch_detail_sink {
    void (*number)(void *context, const char *name, uint64_t value);
    void (*integer)(void *context, const char *name, int64_t value);
    void (*real)(void *context, const char *name, double value);
    void (*triple)(void *context, const char *name, const uint32_t values[3]);
    void (*text)(void *context, const char *name, const char *value);
    void *context;
};

void ch_slice_describe(const struct ch_run *run, const struct ch_slice *slice,
                       const struct ch_detail_sink *sink);

#endif
