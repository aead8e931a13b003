#include "services/timeline/listener.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/prefix.h"
#include "base/process.h"
#include "engine/launches.h"
#include "engine/state.h"
#include "record/collection.h"
#include "record/devices.h"
#include "record/ranges.h"
#include "record/scope.h"
#include "record/writer.h"
#include "services/timeline/accounts.h"
#include "services/timeline/collector.h"
#include "services/timeline/modes.h"
#include "services/timeline/origins.h"
#include "services/timeline/paging.h"
#include "services/timeline/settle.h"
#include "services/timeline/stacks.h"
#include "services/timeline/symbols.h"
#include "vendor/activity.h"
#include "work/decode.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct call_class {
    const struct ch_call_type *type;
    enum ch_call_kind kind;
    ch_string_id name;
};

/* This thread's call, from its entry to its exit. */
struct open_call {
    const struct ch_call_type *type;
    struct ch_record_call record;
    struct ch_origin origin;
    struct ch_queued queued;
    bool is_timed_by_method;
    enum ch_kernel_mode mode; /* that it has asked for, if any */
};

static atomic_bool has_timeline;

static enum ch_call_kind kind_of(const struct ch_call_type *type)
{
    if (type->role == CH_ROLE_LAUNCH)
        return CH_CALL_LAUNCH;
    if (ch_starts_with(type->name, "cuMemcpy"))
        return CH_CALL_COPY;
    if (ch_starts_with(type->name, "cuMemset"))
        return CH_CALL_FILL;
    if (type->role == CH_ROLE_SYNC && strstr(type->name, "Synchronize"))
        return CH_CALL_SYNC;
    return ch_memory_allocates_or_frees(type->api) ? CH_CALL_MEMORY : CH_CALL_OTHER;
}

static const struct call_class *classify(const struct ch_call_type *type)
{
    static _Thread_local struct call_class cache[32];
    struct call_class *class = &cache[(uintptr_t)type / sizeof *type % CH_COUNT_OF(cache)];
    if (class->type != type) {
        char name[64]; /* without _v2 or _ptsz */
        snprintf(name, sizeof name, "%.*s", (int)strcspn(type->name, "_"), type->name);
        *class = (struct call_class){type, kind_of(type), 0};
        class->name = class->kind == CH_CALL_OTHER ? 0 : ch_store_lasting_string(name);
    }
    return class;
}

static bool queues_work(enum ch_call_kind kind)
{
    return kind == CH_CALL_LAUNCH || kind == CH_CALL_COPY || kind == CH_CALL_FILL;
}

static bool is_profiler_switch(const struct ch_call_type *type)
{
    return ch_starts_with(type->name, "cuProfilerSt");
}

static bool wants(const struct ch_call_type *type)
{
    enum ch_call_kind kind = kind_of(type);
    if (has_timeline && (kind != CH_CALL_OTHER || is_profiler_switch(type)))
        return true;
    return ch_accounts_need_tracing() && (queues_work(kind) || type->role == CH_ROLE_BLOCKER);
}

void ch_listener_use_timeline(bool on)
{
    has_timeline = on;
    ch_hook_keep_calls(on);
}

static bool is_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream != CU_STREAM_LEGACY)
        (void)CH_DRIVER_RAW(cuStreamIsCapturing, stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

struct known_kernel {
    CUfunction function;
    const char *symbol;
    unsigned attachment;
    uint32_t local_bytes;
    bool is_excluded;
};

/* A name can be thousands of bytes long, so it is not hashed at every launch. The cache is shared,
 * as one for each thread would come out of every stack. Nobody waits for it. */
static struct known_kernel know_kernel(CUfunction function, const char *symbol)
{
    static struct {
        atomic_bool is_taken;
        struct known_kernel kernel;
    } cache[509];
    size_t slot = (uintptr_t)function % CH_COUNT_OF(cache);
    bool has_slot = !atomic_exchange(&cache[slot].is_taken, true);
    struct known_kernel known = has_slot ? cache[slot].kernel : (struct known_kernel){0};
    unsigned attachment = ch_engine_attachment();
    if (known.function != function || known.symbol != symbol || known.attachment != attachment)
        known = (struct known_kernel){function, symbol, attachment,
                                      has_timeline ? ch_symbols_local_bytes(function) : 0,
                                      ch_symbols_find(symbol).is_excluded};
    if (has_slot) {
        cache[slot].kernel = known;
        cache[slot].is_taken = false;
    }
    return known;
}

static void enter_launch(const struct ch_call *call, struct open_call *open)
{
    struct ch_launch_call launch = ch_decode_launch(call);
    const char *symbol = launch.graph ? NULL : call->symbol;
    struct known_kernel kernel =
        symbol ? know_kernel(launch.function, symbol) : (struct known_kernel){0};
    open->origin.local_bytes = kernel.local_bytes;
    open->queued = (struct ch_queued){
        .work = launch.graph ? CH_WORK_GRAPH : CH_WORK_KERNEL,
        .will_run = !is_captured(launch.stream),
        .is_excluded = kernel.is_excluded,
        .graph = launch.graph,
    };
    open->origin.is_graph = launch.graph != NULL;
    if (!(launch.graph || ch_modes_are_per_launch()) || !open->queued.will_run)
        return;
    struct ch_launch_now now = ch_launch_now();
    open->is_timed_by_method = now.may_wait && now.is_timed;
    if (now.may_wait && !launch.graph)
        return;
    open->origin.is_serialised = now.is_counted_live;
    if (open->origin.is_serialised && symbol)
        open->origin.symbol_hash = ch_symbols_hash(symbol);
    open->mode = open->origin.is_serialised ? CH_KERNELS_SERIAL : CH_KERNELS_CONCURRENT;
    ch_modes_enter_launch(open->mode);
}

/* The driver runs some copies and fills as kernels, and CUPTI times those only if it times kernels.
 * No counter range is open around them. */
static void enter_transfer(struct open_call *open)
{
    open->queued = (struct ch_queued){
        .work = open->record.kind == CH_CALL_COPY ? CH_WORK_COPY : CH_WORK_FILL, .will_run = true};
    if (!ch_modes_are_per_launch())
        return;
    open->mode = CH_KERNELS_CONCURRENT;
    ch_modes_enter_launch(open->mode);
}

static void enter_work(const struct ch_call *call, struct open_call *open)
{
    open->origin.account = ch_accounts_enter_call();
    if (!open->origin.account && !open->origin.is_on_timeline &&
        call->type->api != CH_API_cuGraphLaunch)
        return;
    if (open->record.kind == CH_CALL_LAUNCH)
        enter_launch(call, open);
    else
        enter_transfer(open);
    ch_origins_add(&open->origin);
}

static void leave(struct open_call *open, bool succeeded)
{
    open->type = NULL;
    open->queued.will_run &= succeeded;
    if (open->mode != CH_KERNELS_OFF)
        ch_modes_exit_launch(open->mode);
    if (open->origin.account || open->queued.is_excluded || open->queued.graph)
        ch_accounts_exit_call(open->origin.account, &open->queued);
    if (open->origin.is_on_timeline && open->queued.will_run &&
        open->queued.work == CH_WORK_KERNEL && !open->is_timed_by_method)
        ch_collector_expect_kernel();
}

/* Where a copy of one stretch of bytes goes, if that may be the device; or 0. */
static uint64_t destination_of(const struct ch_call *call)
{
    static const char *const names[] = {"cuMemcpy", "cuMemcpyAsync", "cuMemcpyHtoD",
                                        "cuMemcpyHtoDAsync"};
    size_t length = strcspn(call->type->name, "_"); /* without _v2 or _ptsz */
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        if (strlen(names[i]) == length && !strncmp(call->type->name, names[i], length))
            return *(const CUdeviceptr *)call->params;
    return 0;
}

static void on_entry(const struct ch_call *call, const struct call_class *class,
                     struct open_call *open)
{
    if (open->type && open->origin.correlation == call->correlation)
        return; /* made from within the open one */
    if (open->type)
        leave(open, false); /* its callback was turned off before it returned */
    *open = (struct open_call){
        .type = call->type,
        .record = {.correlation = call->correlation, .name = class->name, .kind = class->kind},
        .origin = {.correlation = call->correlation,
                   .is_on_timeline = has_timeline && ch_scope_is_collecting()},
    };
    if (queues_work(class->kind))
        enter_work(call, open);
    if (open->origin.is_on_timeline) {
        open->record.thread = ch_timeline_thread();
        open->record.scope = ch_ranges_scope();
        open->record.destination = class->kind == CH_CALL_COPY ? destination_of(call) : 0;
        open->record.stack = class->kind == CH_CALL_SYNC ? 0 : ch_stacks_capture();
        open->record.start_ns = ch_now_ns();
    }
}

static void on_exit_of(const struct ch_call *call, struct open_call *open)
{
    if (open->type != call->type)
        return;
    if (open->origin.is_on_timeline) {
        open->record.end_ns = ch_now_ns();
        open->record.result = (uint16_t)call->result;
        ch_store_write(&open->record);
    }
    leave(open, call->succeeded);
    /* From an exit handler that runs after ours, so nobody else will. */
    if (open->origin.is_on_timeline && ch_collector_is_exiting())
        ch_collector_finish();
}

static void switch_collection(bool on)
{
    if (on)
        ch_timeline_collect(true);
    if (ch_modes_need(CH_USER_TIMELINE, on) != CH_OK)
        ch_log_once("collection", "cannot follow cudaProfilerStart or Stop: %s", ch_error_text());
    ch_paging_collect(on);
    if (!on)
        ch_timeline_collect(false);
}

static void follow_other(const struct ch_call *call)
{
    if (call->type->role == CH_ROLE_BLOCKER)
        ch_settle_note_blocker();
    else if (has_timeline && !call->is_exit && is_profiler_switch(call->type))
        switch_collection(ch_starts_with(call->type->name, "cuProfilerStart"));
}

/* The driver cannot be asked while it starts, which is when the command attaches. */
static void after_first_context(void)
{
    static atomic_bool has_devices;
    ch_process_watch_exit(CH_WATCH_AFTER_FIRST_CALL);
    if (has_timeline && !has_devices && !atomic_exchange(&has_devices, true))
        ch_devices_record();
}

static void on_call(const struct ch_call *call)
{
    static _Thread_local struct open_call open;
    if (ch_process_forked_after(CH_FACILITY_TRACING))
        return;
    const struct call_class *class = classify(call->type);
    if (class->kind == CH_CALL_OTHER) {
        follow_other(call);
        return;
    }
    if (has_timeline && !call->is_exit && call->type->api == CH_API_cuMemAllocManaged)
        ch_paging_expect();
    if (call->is_exit)
        on_exit_of(call, &open);
    else if (has_timeline || ch_accounts_need_tracing())
        on_entry(call, class, &open);
    if (call->succeeded && call->context)
        after_first_context();
}

const struct ch_listener ch_timeline_listener = {.wants = wants, .on_call = on_call};
