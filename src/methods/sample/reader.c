#include "methods/sample/reader.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/vector.h"
#include "hook/subscriber.h"
#include "record/scope.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    IDLE_NS = 100 * 1000 * 1000,
    UNWANTED_NS = 2000 * 1000 * 1000,
    SAMPLES_A_NAP = 96, /* each decoding has a fixed cost */
    PATIENCE_SECONDS = 10,
};

struct ch_reader {
    pthread_t decoding_thread, cutting_thread;
    atomic_bool is_held, is_behind;
    /* The decoding thread's. */
    struct ch_sampler *sampler;
    unsigned late_decodings; /* in a row */
    uint64_t samples, decoding_ns;
    /* The cutting thread's, while it has samples. */
    struct ch_cutter cutter;
    uint64_t cutting_ns;

    pthread_mutex_t lock; /* a leaf */
    pthread_cond_t changed;
    struct ch_samples *handed; /* to the cutting thread */
    bool should_run, is_running, should_end, has_decoded_all;
    uint64_t used_ns, wanted_ns, read_ns, busy_until_ns;
    ch_status failure;
    char failure_text[512];
};

static void wait_at_most(struct ch_reader *self, uint64_t ns)
{
    struct timespec deadline = ch_deadline_in(CLOCK_MONOTONIC, ns);
    pthread_cond_timedwait(&self->changed, &self->lock, &deadline);
}

static void announce(struct ch_reader *self, ch_status status)
{
    if (status != CH_OK && self->failure == CH_OK) {
        self->failure = status;
        snprintf(self->failure_text, sizeof self->failure_text, "%s", ch_error_text());
    }
    pthread_cond_broadcast(&self->changed);
}

static void cut_handed(struct ch_reader *self)
{
    uint64_t start = ch_now_ns();
    pthread_mutex_unlock(&self->lock);
    ch_status status = ch_pieces_cut(&self->cutter, self->handed);
    pthread_mutex_lock(&self->lock);
    self->read_ns = CH_MAX(self->read_ns, self->cutter.end_ns);
    self->busy_until_ns = self->cutter.busy_until_ns;
    announce(self, status);
    pthread_mutex_unlock(&self->lock);
    ch_sampler_clear(self->sampler, self->handed);
    pthread_mutex_lock(&self->lock);
    self->cutting_ns += ch_now_ns() - start;
    self->handed = NULL;
    pthread_cond_broadcast(&self->changed);
}

static void *run_cutting_thread(void *argument)
{
    struct ch_reader *self = argument;
    ch_hook_mute();
    pthread_mutex_lock(&self->lock);
    while (self->handed || !self->has_decoded_all)
        if (self->handed)
            cut_handed(self);
        else
            pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* With NULL, this only waits until the last have been cut. */
static void hand_over(struct ch_reader *self, struct ch_samples *samples)
{
    pthread_mutex_lock(&self->lock);
    while (self->handed)
        pthread_cond_wait(&self->changed, &self->lock);
    self->handed = samples;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static ch_status decode(struct ch_reader *self, size_t *count)
{
    struct ch_samples *samples;
    uint64_t start = ch_now_ns();
    CH_TRY(ch_sampler_decode(self->sampler, &samples));
    self->decoding_ns += ch_now_ns() - start;
    self->samples += *count = samples->count;
    if (!*count)
        return CH_OK;
    hand_over(self, NULL);
    CH_TRY(ch_sampler_turn(self->sampler));
    hand_over(self, samples);
    return CH_OK;
}

static ch_status start(struct ch_reader *self)
{
    hand_over(self, NULL);
    self->late_decodings = 0;
    ch_pieces_restart(&self->cutter);
    CH_TRY(ch_sampler_start(self->sampler));
    ch_sleep_ns(2 * self->sampler->interval_ns); /* for the stale sample */
    return CH_OK;
}

/* What is left would be lost at the next start. */
static ch_status stop(struct ch_reader *self)
{
    size_t count;
    self->is_behind = false;
    CH_TRY(ch_sampler_stop(self->sampler));
    return decode(self, &count);
}

/* The samples that come in during a decoding are the next one's, so a backlog grows by a factor.
 * Two more decodings may pass before a launch can act on a warning. */
static bool is_late(const struct ch_reader *self, size_t count)
{
    const struct ch_sampler *sampler = self->sampler;
    double next = (double)(ch_now_ns() - sampler->decoded_ns) / (double)sampler->interval_ns;
    double growth = next / (double)CH_MAX(count, SAMPLES_A_NAP);
    return growth > 1 && next * growth * growth * growth > CH_IMAGE_SAMPLES * 0.75;
}

/* One late decoding may be a passing stall. If nobody acts on several, samples are lost at last. */
static ch_status read_on(struct ch_reader *self)
{
    enum { MOST_LATE = 2 };
    size_t count;
    CH_TRY(decode(self, &count));
    self->late_decodings = is_late(self, count) ? self->late_decodings + 1 : 0;
    self->is_behind = self->late_decodings >= MOST_LATE;
    if (!self->is_behind || count + 1 < CH_IMAGE_SAMPLES)
        return CH_OK;
    CH_TRY(stop(self));
    return ch_fail(CH_ETIMEOUT, "samples came faster than they could be decoded");
}

/* The lock is let go meanwhile. */
static void take_step(struct ch_reader *self, ch_status (*step)(struct ch_reader *))
{
    pthread_mutex_unlock(&self->lock);
    ch_status status = step(self);
    pthread_mutex_lock(&self->lock);
    self->is_running = status == CH_OK && step != stop;
    announce(self, status);
}

/* The GPU may still be running the last launches, but it may also run others that nobody wants. */
static bool is_unused(const struct ch_reader *self)
{
    if (self->is_held || self->read_ns < self->used_ns + IDLE_NS)
        return false;
    return self->read_ns > self->busy_until_ns + IDLE_NS ||
           self->read_ns > self->used_ns + UNWANTED_NS || !ch_scope_is_collecting();
}

/* Whoever waits needs the sample that their time falls into. */
static void nap(struct ch_reader *self)
{
    const struct ch_sampler *sampler = self->sampler;
    while (!self->should_end) {
        uint64_t now = ch_now_ns(),
                 due_ns = sampler->decoded_ns + SAMPLES_A_NAP * sampler->interval_ns;
        if (self->wanted_ns > sampler->last_end_ns)
            due_ns = CH_MIN(due_ns, self->wanted_ns);
        if (now >= due_ns)
            return;
        wait_at_most(self, due_ns - now);
    }
}

static void *run_decoding_thread(void *argument)
{
    struct ch_reader *self = argument;
    ch_hook_mute();
    pthread_mutex_lock(&self->lock);
    while (!self->should_end && self->failure == CH_OK) {
        if (self->is_running && is_unused(self)) {
            self->should_run = self->is_running = false;
            take_step(self, stop);
        } else if (self->is_running) {
            nap(self);
            take_step(self, read_on);
        } else if (self->should_run) {
            take_step(self, start);
        } else {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    if (self->is_running)
        take_step(self, stop);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void end_cutting_thread(struct ch_reader *self)
{
    pthread_mutex_lock(&self->lock);
    self->has_decoded_all = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->cutting_thread, NULL);
}

static int start_threads(struct ch_reader *self)
{
    int error = ch_thread_start_with(&self->cutting_thread, run_cutting_thread, self);
    if (error)
        return error;
    error = ch_thread_start_with(&self->decoding_thread, run_decoding_thread, self);
    if (error)
        end_cutting_thread(self);
    return error;
}

static void destroy(struct ch_reader *self)
{
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

ch_status ch_reader_open(struct ch_sampler *sampler, const struct ch_cutter *cutter,
                         struct ch_reader **reader)
{
    struct ch_reader *self = calloc(1, sizeof *self + cutter->sampling->sum_count * sizeof(double));
    if (!self)
        return ch_fail_memory();
    self->sampler = sampler;
    self->cutter = *cutter;
    self->cutter.sums = (double *)(self + 1);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&self->lock, NULL);
    int error = start_threads(self);
    if (error) {
        destroy(self);
        return ch_fail(CH_ESYSTEM, "cannot start a thread for sampling: %s", strerror(error));
    }
    *reader = self;
    return CH_OK;
}

void ch_reader_close(struct ch_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->should_end = true;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->lock);
    pthread_join(reader->decoding_thread, NULL);
    end_cutting_thread(reader);
    double each_us = 1e-3 / (double)CH_MAX(reader->samples, 1);
    ch_log_debug("%.0f samples took %.1f us each to decode, and %.1f us to evaluate",
                 (double)reader->samples, (double)reader->decoding_ns * each_us,
                 (double)reader->cutting_ns * each_us);
    destroy(reader);
}

static ch_status await(struct ch_reader *self, bool (*is_done)(const struct ch_reader *))
{
    uint64_t deadline = 0;
    while (self->failure == CH_OK && !is_done(self)) {
        uint64_t now = ch_now_ns();
        if (!deadline) {
            deadline = now + PATIENCE_SECONDS * CH_NS_PER_SECOND;
            pthread_cond_broadcast(&self->changed);
        }
        if (now >= deadline)
            return ch_fail(CH_EVENDOR, "the sampler gave no samples for %d s", PATIENCE_SECONDS);
        wait_at_most(self, deadline - now);
    }
    return self->failure == CH_OK ? CH_OK : ch_fail(self->failure, "%s", self->failure_text);
}

static bool is_running(const struct ch_reader *self)
{
    return self->is_running;
}

static bool has_caught_up(const struct ch_reader *self)
{
    return self->read_ns >= self->wanted_ns || !self->should_run;
}

ch_status ch_reader_run(struct ch_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->used_ns = ch_now_ns();
    reader->should_run = true;
    ch_status status = await(reader, is_running);
    pthread_mutex_unlock(&reader->lock);
    return status;
}

bool ch_reader_is_behind(const struct ch_reader *reader)
{
    return reader->is_behind;
}

void ch_reader_hold(struct ch_reader *reader, bool is_held)
{
    reader->is_held = is_held;
}

ch_status ch_reader_catch_up(struct ch_reader *reader, uint64_t time_ns)
{
    pthread_mutex_lock(&reader->lock);
    reader->wanted_ns = time_ns;
    ch_status status = await(reader, has_caught_up);
    reader->wanted_ns = 0;
    pthread_mutex_unlock(&reader->lock);
    return status;
}
