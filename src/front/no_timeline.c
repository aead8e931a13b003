/* For a build with no trace sub-component, in which no set can have trace events. */
#include "services/timeline/service.h"

ch_status ch_tracing_start(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count)
{
    (void)set;
    for (size_t i = 0; i < count; i++)
        if (events[i]->source == CH_SOURCE_TRACE)
            return ch_fail(CH_ENOSUPPORT, "%s needs tracing, which this build lacks",
                           events[i]->name);
    return CH_OK;
}

uint64_t ch_tracing_thread_calls(void)
{
    return 0;
}

uint64_t ch_tracing_reset(const struct ch_set *set, bool keeps_unread)
{
    (void)set, (void)keeps_unread;
    return 0;
}

void ch_tracing_stop(const struct ch_set *set)
{
    (void)set;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
ch_status ch_tracing_read(const struct ch_set *set, double *values)
{
    (void)set, (void)values;
    return CH_OK;
}
