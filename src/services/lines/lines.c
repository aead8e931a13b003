/*
 * The sampler runs on while kernels come and go, and names a sample only by its function. So within
 * one stint, from a start to a stop, all launches of a kernel must be selected or none. The samples
 * of those that are not are thrown away, and a launch that would mix the two ends the stint.
 */
#include "services/lines/lines.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/thread.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/engine.h"
#include "engine/launches.h"
#include "engine/quiet.h"
#include "engine/request.h"
#include "hook/subscriber.h"
#include "record/writer.h"
#include "services/lines/code.h"
#include "services/lines/sums.h"
#include "services/lines/turns.h"
#include "work/drain.h"

#include <stdatomic.h>
#include <string.h>

enum { COLLECTION_PERIOD_NS = 200000000 };

/* What a kernel's samples are in a stint. A function that is not marked is one that kernels call.
 */
static char kept, discarded;

struct station {
    struct ch_site *site;
    struct ch_pc_sampler *sampler; /* NULL while CUPTI's is disabled */
    bool is_running;
    atomic_bool has_failed; /* it takes no more samples until it has been disabled */
    struct ch_map marks;    /* of this stint, by the hash of a symbol */
    uint64_t retry_at;
    ch_string_id refusal;
};

struct expected {
    uint64_t symbol_hash;
    uint64_t identity; /* differs between the variants of one name */
    bool is_selected;
};

/* Decoding takes tens of milliseconds, so it is done without the gate, and launches do not wait for
 * it. This guards the sums, and keeps a running sampler and its station in being. */
static pthread_mutex_t collecting = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t marks_lock = PTHREAD_MUTEX_INITIALIZER; /* to change them, or with no gate */

static bool is_on;
static CH_VECTOR(struct station *) stations;
static CH_VECTOR(struct expected) expected; /* the kernels of the call that holds the gate */
static _Thread_local ch_string_id why_unsampled;

bool ch_lines_is_on(void)
{
    return is_on;
}

static void report(const char *kind)
{
    ch_store_error(kind, "", 0, ch_error_text());
    ch_log_once(ch_error_text(), "%s: %s", kind, ch_error_text());
}

static struct station *station_of(const struct ch_site *site)
{
    for (size_t i = 0; i < stations.count; i++)
        if (stations.items[i]->site == site)
            return stations.items[i];
    return NULL;
}

static void take_samples(void *context, const struct ch_pc_samples *samples)
{
    const struct station *station = context;
    pthread_mutex_lock(&marks_lock);
    const void *mark = ch_map_get(&station->marks, ch_hash_text(samples->symbol));
    pthread_mutex_unlock(&marks_lock);
    if (strcmp(samples->symbol, CH_SWEEP_KERNEL) != 0 && mark != &discarded)
        ch_lines_sums_add(samples);
}

static void fail(struct station *station)
{
    station->has_failed = true;
    report("PC samples lost");
    ch_pc_sampler_record(station->site->context.device, 0, true);
}

static void collect(struct station *station, bool has_stopped)
{
    if (!station->has_failed &&
        ch_pc_sampler_collect(station->sampler, has_stopped, take_samples, station) != CH_OK)
        fail(station);
}

static void close_sampler(struct station *station)
{
    if (station->sampler)
        ch_pc_sampler_close(station->sampler);
    station->sampler = NULL;
    station->is_running = false;
    station->has_failed = false;
}

/* The context is current and idle. A sampler that has failed starts afresh. */
static void end_stint(struct station *station)
{
    if (ch_pc_sampler_stop(station->sampler) != CH_OK && !station->has_failed)
        fail(station);
    collect(station, true);
    if (station->has_failed)
        close_sampler(station);
    station->is_running = false;
    ch_map_free(&station->marks, NULL);
}

static ch_status stop(struct station *station, bool closes)
{
    struct ch_context *context = &station->site->context;
    if (!station->is_running && !(closes && station->sampler))
        return CH_OK;
    CH_TRY(ch_captures_check_none());
    if (ch_drain_stays_blocked(context))
        return ch_fail(CH_ESTATE, "work was pending that is never waited for");
    CH_TRY(ch_site_drain(station->site));
    uint64_t start_ns = ch_now_ns();
    CH_TRY(ch_context_push(context));
    pthread_mutex_lock(&collecting);
    if (station->is_running)
        end_stint(station);
    if (closes)
        close_sampler(station);
    pthread_mutex_unlock(&collecting);
    ch_context_pop();
    ch_site_charge(station->site, "stop PC sampling", start_ns, NULL);
    return CH_OK;
}

static ch_status yield(struct ch_site *site, enum ch_yield why)
{
    struct station *station = station_of(site);
    if (!station)
        return CH_OK;
    if (why == CH_YIELD_TO_COUNTERS && station->sampler)
        ch_turns_note_yield();
    ch_status status = stop(station, why >= CH_YIELD_TO_COUNTERS);
    pthread_mutex_lock(&collecting);
    if (status != CH_OK && station->is_running) {
        if (why == CH_YIELD_FOR_GOOD)
            report("the last PC samples may be lost");
        collect(station, false);
    }
    ch_lines_sums_write();
    pthread_mutex_unlock(&collecting);
    return status;
}

static void forget(struct ch_site *site)
{
    pthread_mutex_lock(&collecting);
    for (size_t i = stations.count; i-- > 0;) {
        struct station *station = stations.items[i];
        if (station->site != site)
            continue;
        if (station->sampler)
            ch_pc_sampler_free(station->sampler);
        ch_map_free(&station->marks, NULL);
        free(station);
        ch_vector_remove(&stations, i);
    }
    pthread_mutex_unlock(&collecting);
}

/* Asking CUPTI again costs as much as a start, so a refusal stands for a while. */
static ch_status start_sampler(struct station *station)
{
    const struct ch_context *context = &station->site->context;
    ch_status status =
        station->sampler ? CH_OK
                         : ch_pc_sampler_open(context->handle, context->device, &station->sampler);
    if (status == CH_OK)
        status = ch_pc_sampler_start(station->sampler);
    ch_process_watch_exit(CH_WATCH_AFTER_PC_SAMPLER);
    station->is_running = status == CH_OK;
    if (status == CH_OK)
        return CH_OK;
    station->retry_at = ch_now_ns() + CH_NS_PER_SECOND;
    station->refusal = ch_store_string(ch_error_text());
    ch_log_once(ch_error_text(), "PCs cannot be sampled: %s", ch_error_text());
    close_sampler(station);
    return status;
}

static ch_status begin_stint(struct station *station)
{
    struct ch_site *site = station->site;
    if (ch_engine_is_exiting())
        return ch_fail(CH_ESTATE, "the process was exiting");
    CH_TRY(ch_captures_check_none());
    CH_TRY(ch_sites_drain(site));
    uint64_t start_ns = ch_now_ns();
    CH_TRY(ch_arbiter_lend(site));
    CH_TRY(ch_context_push(&site->context));
    ch_status status = start_sampler(station);
    ch_context_pop();
    ch_site_charge(site, "start PC sampling", start_ns, NULL);
    return status;
}

static enum ch_need need(void)
{
    enum ch_need greatest = CH_NEEDS_NO_HARDWARE;
    for (size_t i = 0; i < expected.count; i++)
        if (expected.items[i].is_selected)
            greatest =
                CH_MAX(greatest, ch_turns_need(expected.items[i].identity, ch_arbiter_is_lent()));
    return greatest;
}

static bool goes_to_counters(void)
{
    return ch_launch_now().is_counted_live || ch_arbiter_check_free() != CH_OK || !need();
}

static void *mark_for(struct expected kernel)
{
    return kernel.is_selected ? &kept : &discarded;
}

static bool would_mix(const struct station *station)
{
    for (size_t i = 0; i < expected.count; i++) {
        const void *mark = ch_map_get(&station->marks, expected.items[i].symbol_hash);
        if (mark && mark != mark_for(expected.items[i]))
            return true;
    }
    return false;
}

static ch_status add_mark(struct station *station, struct expected kernel)
{
    pthread_mutex_lock(&marks_lock);
    ch_status status = ch_map_put(&station->marks, kernel.symbol_hash, mark_for(kernel));
    pthread_mutex_unlock(&marks_lock);
    return status;
}

/* Where one graph has launches of both kinds, all of that kernel's are sampled. */
static void mark_kernels(struct station *station)
{
    for (int selected = 1; selected >= 0; selected--)
        for (size_t i = 0; i < expected.count; i++)
            if (expected.items[i].is_selected == selected &&
                !ch_map_get(&station->marks, expected.items[i].symbol_hash) &&
                add_mark(station, expected.items[i]) != CH_OK)
                report("PC samples of launches that were not selected");
}

static struct station *add_station(struct ch_site *site)
{
    struct station *station = calloc(1, sizeof *station);
    if (!station || ch_vector_push(&stations, station) != CH_OK) {
        free(station);
        return NULL;
    }
    station->site = site;
    ch_pc_sampler_record(site->context.device, 0, false);
    return station;
}

/* Gives the reason why the selected launches are not sampled, or 0. */
static ch_string_id prepare(struct ch_site *site, bool has_selected)
{
    struct station *station = station_of(site);
    if (!station && !(station = add_station(site)))
        return ch_store_string("out of host memory");
    ch_status status = station->has_failed || would_mix(station) ? stop(station, false) : CH_OK;
    if (status != CH_OK && !has_selected && !station->has_failed)
        report("PC samples of launches that were not selected");
    if (has_selected && !station->is_running) {
        if (goes_to_counters())
            return ch_store_string("it was the counters' turn at the hardware");
        if (station->retry_at && ch_now_ns() < station->retry_at)
            return station->refusal;
        status = begin_stint(station);
    }
    ch_string_id cause = status == CH_OK ? 0 : ch_store_string(ch_error_text());
    if (station->is_running)
        mark_kernels(station);
    return cause;
}

static void watch(const struct ch_request *request)
{
    bool has_selected = false;
    for (size_t i = 0; i < expected.count; i++)
        has_selected |= expected.items[i].is_selected;
    why_unsampled = expected.count ? prepare(request->site, has_selected) : 0;
    for (size_t i = 0; i < expected.count; i++)
        if (expected.items[i].is_selected)
            ch_turns_note_launch(expected.items[i].identity);
    expected.count = 0;
}

void ch_lines_expect(const struct ch_offer *offer, bool is_selected)
{
    if (!is_on)
        return;
    const struct ch_kernel *kernel =
        offer->op->kind == CH_OP_KERNEL ? offer->op->launch.kernel : NULL;
    uint64_t hash = kernel ? ch_hash_text(kernel->symbol) : 0;
    struct expected launch = {hash, kernel ? hash ^ (uintptr_t)kernel->function : 0, is_selected};
    if (ch_vector_push(&expected, launch) != CH_OK)
        report("PC samples lost");
}

void ch_lines_mark(struct ch_record_launch *launch)
{
    launch->flags |= is_on && !why_unsampled ? CH_LAUNCH_PCS_SAMPLED : 0;
    launch->why_no_pcs = why_unsampled;
}

/* Fails past the last station. */
static ch_status collect_station(size_t index)
{
    CH_TRY(ch_engine_enter());
    bool exists = !ch_engine_is_exiting() && index < stations.count;
    struct station *running =
        exists && stations.items[index]->is_running ? stations.items[index] : NULL;
    pthread_mutex_lock(&collecting);
    ch_engine_leave();
    if (running)
        collect(running, false);
    if (exists)
        ch_lines_sums_write_if_due();
    pthread_mutex_unlock(&collecting);
    return exists ? CH_OK : CH_ESTATE;
}

/* CUPTI's counts have 32 bits, and a killed program should lose little. */
static void *collect_forever(void *unused)
{
    ch_hook_mute();
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = COLLECTION_PERIOD_NS}, NULL);
        for (size_t i = 0; collect_station(i) == CH_OK;)
            i++;
    }
    return unused;
}

static ch_status start(void)
{
    CH_TRY(ch_pc_sampling_load());
    CH_TRY(ch_lines_code_watch());
    pthread_t thread;
    int error = ch_thread_start(&thread, collect_forever);
    if (error)
        return ch_fail(CH_ESYSTEM, "cannot start a thread: %s", strerror(error));
    pthread_detach(thread);
    return CH_OK;
}

/* Only under the command, which chooses the launches. A failure does not stop the counting. */
static ch_status attach(void)
{
    if (is_on || !ch_setting_number(CH_SETTING_LINES) || !ch_store_is_open())
        return CH_OK;
    is_on = start() == CH_OK;
    if (!is_on)
        report("no PC samples");
    return CH_OK;
}

const struct ch_service ch_lines_service = {
    .attach = attach, .need = need, .watch = watch, .yield = yield, .forget = forget};
