#include "services/timeline/service.h"

#include "base/clock.h"
#include "base/demangle.h"
#include "base/process.h"
#include "record/collection.h"
#include "record/scope.h"
#include "record/writer.h"
#include "services/timeline/accounts.h"
#include "services/timeline/buffers.h"
#include "services/timeline/collector.h"
#include "services/timeline/decode.h"
#include "services/timeline/graph_transfers.h"
#include "services/timeline/listener.h"
#include "services/timeline/modes.h"
#include "services/timeline/origins.h"
#include "services/timeline/paging.h"
#include "services/timeline/settle.h"
#include "services/timeline/symbols.h"
#include "vendor/activity.h"

static bool is_listening, has_timeline;

static ch_status prepare(void)
{
    if (ch_process_forked_after(CH_FACILITY_TRACING))
        return ch_fail(CH_ESTATE, "a forked child of a process that traces cannot trace: fork "
                                  "before adding events, or exec first");
    if (!is_listening) {
        CH_TRY(ch_activity_load());
        CH_TRY(ch_origins_prepare());
        CH_TRY(ch_buffers_register(&ch_decoder));
        free(ch_demangle("_Z1fv")); /* so that CUPTI's thread never needs the loader's lock */
        ch_symbols_forget();
    }
    CH_TRY(ch_hook_listen(CH_LISTENER_TIMELINE, &ch_timeline_listener));
    is_listening = true;
    return ch_collector_start();
}

static void detach(void);

static ch_status attach(void)
{
    if (!ch_timeline_is_wanted())
        return CH_OK;
    CH_TRY(ch_timeline_open());
    has_timeline = true;
    ch_listener_use_timeline(true);
    ch_status status = prepare();
    if (status == CH_OK)
        status = ch_modes_need(CH_USER_TIMELINE, ch_scope_is_collecting());
    if (status != CH_OK) {
        ch_store_error("not traced", "", 0, ch_error_text());
        detach();
    }
    return status;
}

static void detach(void)
{
    has_timeline = false;
    ch_listener_use_timeline(false);
    if (!is_listening || ch_process_forked_after(CH_FACILITY_TRACING))
        return;
    is_listening = false;
    ch_collector_stop();
    ch_collector_finish();
    (void)ch_modes_need(CH_USER_TIMELINE, false); /* what stays on only costs time */
    ch_paging_collect(false);
    ch_hook_unlisten(CH_LISTENER_TIMELINE);
}

static void release_if_unused(void)
{
    if (ch_accounts_need_tracing() || !is_listening || ch_process_forked_after(CH_FACILITY_TRACING))
        return;
    (void)ch_modes_need(CH_USER_SETS, false);
    if (!has_timeline)
        ch_collector_stop();
}

ch_status ch_timeline_begin(void)
{
    return attach();
}

void ch_timeline_end(void)
{
    if (!has_timeline)
        return;
    ch_listener_use_timeline(false);
    ch_collector_finish();
    has_timeline = false;
    (void)ch_modes_need(CH_USER_TIMELINE, false); /* what stays on only costs time */
    (void)ch_hook_refresh();
    release_if_unused();
}

/* CUPTI records before any call can be booked to the account. */
static ch_status open_tracing_account(const struct ch_set *set,
                                      const struct ch_event *const *events, size_t count)
{
    CH_TRY(prepare());
    CH_TRY(ch_modes_need(CH_USER_SETS, true));
    CH_TRY(ch_accounts_open(set, events, count));
    return ch_hook_refresh();
}

static bool has_trace_event(const struct ch_event *const *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (events[i]->source == CH_SOURCE_TRACE)
            return true;
    return false;
}

ch_status ch_tracing_start(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count)
{
    ch_status status = has_trace_event(events, count) ? open_tracing_account(set, events, count)
                                                      : ch_accounts_open(set, events, count);
    if (status == CH_OK) {
        ch_timeline_mark(CH_CONTROL_PAPI_START, ch_accounts_set_number(set));
    } else {
        ch_accounts_close(set);
        release_if_unused();
    }
    return status;
}

static void mark_if_running(enum ch_control_kind kind, const struct ch_set *set)
{
    uint32_t number = has_timeline ? ch_accounts_set_number(set) : 0;
    if (number)
        ch_timeline_mark(kind, number);
}

uint64_t ch_tracing_thread_calls(void)
{
    return ch_accounts_thread_calls();
}

uint64_t ch_tracing_reset(const struct ch_set *set, bool keeps_unread)
{
    mark_if_running(CH_CONTROL_PAPI_RESET, set);
    return ch_accounts_reset(set, keeps_unread);
}

void ch_tracing_stop(const struct ch_set *set)
{
    mark_if_running(CH_CONTROL_PAPI_STOP, set);
    ch_accounts_close(set);
    release_if_unused();
}

ch_status ch_tracing_read(const struct ch_set *set, double *values)
{
    mark_if_running(CH_CONTROL_PAPI_READ, set);
    if (!ch_accounts_has_sums(set))
        return CH_OK;
    ch_settle_set(set);
    ch_accounts_values(set, values);
    return CH_OK;
}

static void counters_in_use(bool in_use)
{
    if (!ch_process_forked_after(CH_FACILITY_TRACING))
        ch_modes_counters_in_use(in_use);
}

static void own_work(const struct ch_own_work *work)
{
    const struct ch_context *context = work->context;
    uint32_t id = 0;
    if (is_listening && context->stream &&
        ch_activity.cuptiGetStreamIdEx(context->handle, context->stream, 0, &id) == CUPTI_SUCCESS)
        ch_origins_add_own_stream(id);
    if (!has_timeline || work->start_ns > work->end_ns)
        return;
    struct ch_record_overhead overhead = {.start_ns = work->start_ns,
                                          .end_ns = work->end_ns,
                                          .what = ch_store_string(work->what),
                                          .device = context->device,
                                          .thread = ch_timeline_thread()};
    ch_store_write(&overhead);
}

static enum ch_stored_memory stored_kind(const struct ch_allocation *allocation)
{
    if (allocation->allocator == CH_ALLOCATOR_ARRAY)
        return CH_STORAGE_ARRAY;
    if (allocation->is_managed)
        return CH_STORAGE_MANAGED;
    return allocation->kind == CH_MEMORY_HOST ? CH_STORAGE_PINNED : CH_STORAGE_DEVICE;
}

static void memory_changed(const struct ch_allocation *allocation, bool is_freed,
                           uint32_t correlation)
{
    struct ch_record_memory record = {
        .time_ns = ch_now_ns(),
        .correlation = correlation,
        .address = allocation->base,
        .bytes = allocation->size,
        .device = allocation->device >= 0 ? allocation->device : CH_NO_DEVICE,
        .kind = stored_kind(allocation),
        .flags = (is_freed ? CH_ALLOCATION_FREED : 0) |
                 (allocation->allocator == CH_ALLOCATOR_POOL ? CH_ALLOCATION_POOLED : 0) |
                 (allocation->allocator == CH_ALLOCATOR_MAPPING ? CH_ALLOCATION_MAPPED : 0)};
    if (has_timeline && !ch_process_forked_after(CH_FACILITY_TRACING))
        ch_store_write(&record);
}

static void graph_changed(enum ch_graph_change change, CUgraphExec handle,
                          const struct ch_graph *graph)
{
    if (is_listening && !ch_process_forked_after(CH_FACILITY_TRACING))
        ch_graph_transfers_note(change, handle, graph);
}

const struct ch_service ch_timeline_service = {
    .attach = attach,
    .detach = detach,
    .counters_in_use = counters_in_use,
    .counters_rest = ch_modes_counters_rest,
    .hardware_is_lent = ch_modes_sampler_in_use,
    .times_kernels = ch_modes_are_on,
    .collect = ch_buffers_collect,
    .own_work = own_work,
    .memory_changed = memory_changed,
    .graph_changed = graph_changed,
};
