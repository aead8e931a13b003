/* For a build with no trace sub-component, in which no set can have trace events. */
#include "engine/tracing.h"

ch_status ch_tracing_attach(void)
{
    return CH_OK;
}

void ch_tracing_detach(void)
{
}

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

void ch_tracing_counters_in_use(bool in_use)
{
    (void)in_use;
}

bool ch_tracing_prefers_replay(bool is_graph, bool is_timed)
{
    (void)is_graph, (void)is_timed;
    return false;
}

void ch_tracing_overhead(const char *what, int device, uint64_t start_ns, uint64_t end_ns)
{
    (void)what, (void)device, (void)start_ns, (void)end_ns;
}

void ch_tracing_unmeasured(const char *kernel, size_t launches, const char *cause)
{
    (void)kernel, (void)launches, (void)cause;
}
