#include "services/timeline/cupti_clock.h"

#include "base/clock.h"
#include "base/log.h"
#include "vendor/activity.h"

#include <math.h>
#include <pthread.h>

enum { SLACK_NS = 1000 * 1000, FIRST_BASELINE_NS = 10 * 1000 * 1000 };

/* One instant on both clocks. The program's may count anything, such as the CPU's cycles. */
struct reading {
    uint64_t theirs, ours;
    double ns_per_tick;
    bool is_foreign;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct reading first;                             /* of the program's present clock */
static uint64_t registered_ns;
static _Thread_local struct reading latest;
static _Thread_local bool was_asked;

static uint64_t CUPTIAPI read_our_clock(void)
{
    was_asked = true;
    return ch_now_ns();
}

/* The thread may be put aside between two readings, so the tightest of a few tries is kept. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < 5; i++) {
        uint64_t theirs = 0, before = ch_now_ns();
        was_asked = false;
        if (ch_activity.cuptiGetTimestamp(&theirs) != CUPTI_SUCCESS || was_asked)
            return (struct reading){0};
        uint64_t gap = ch_now_ns() - before;
        if (gap < least)
            best = (struct reading){theirs, before + gap / 2, NAN, true};
        least = gap < least ? gap : least;
    }
    return best;
}

static uint64_t read_date(void)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return (uint64_t)date.tv_sec * CH_NS_PER_SECOND + (uint64_t)date.tv_nsec;
}

/* CUPTI's own clock is the date. Any other is the program's, or ours from an earlier attach. */
ch_status ch_cupti_clock_register(void)
{
    uint64_t before = read_date();
    struct reading now = read_both();
    if (!registered_ns)
        registered_ns = ch_now_ns();
    if (now.is_foreign && (now.theirs + SLACK_NS < before || now.theirs > read_date() + SLACK_NS))
        return CH_OK;
    return CH_ACTIVITY(cuptiActivityRegisterTimestampCallback, read_our_clock);
}

static double ns_since(const struct reading *reading, uint64_t theirs)
{
    return (double)(int64_t)(theirs - reading->theirs) * reading->ns_per_tick;
}

static bool is_same_clock(const struct reading *now)
{
    double elapsed = (double)(int64_t)(now->ours - first.ours);
    return first.is_foreign &&
           fabs(ns_since(&first, now->theirs) - elapsed) < SLACK_NS + elapsed / 1000;
}

void ch_cupti_clock_compare(void)
{
    latest = read_both();
    if (!latest.is_foreign)
        return;
    pthread_mutex_lock(&lock);
    struct reading start = is_same_clock(&latest) ? first : latest;
    pthread_mutex_unlock(&lock);
    if (latest.ours < start.ours + FIRST_BASELINE_NS) {
        nanosleep(&(struct timespec){.tv_nsec = FIRST_BASELINE_NS}, NULL);
        latest = read_both();
    }
    start.ns_per_tick = latest.ns_per_tick =
        (double)(latest.ours - start.ours) / (double)(int64_t)(latest.theirs - start.theirs);
    pthread_mutex_lock(&lock);
    first = start;
    pthread_mutex_unlock(&lock);
}

static bool is_while_recording(double start_ns, double end_ns)
{
    return start_ns > (double)registered_ns - SLACK_NS && start_ns <= end_ns &&
           end_ns < (double)latest.ours + SLACK_NS;
}

/* A record from before the program changed the clock may still have our times. */
void ch_cupti_clock_convert(struct ch_gpu_span *span)
{
    if (!latest.is_foreign || !span->start_ns || !span->end_ns)
        return;
    double start = ns_since(&latest, span->start_ns), end = ns_since(&latest, span->end_ns);
    if (is_while_recording((double)latest.ours + start, (double)latest.ours + end)) {
        span->start_ns = latest.ours + (uint64_t)(int64_t)start;
        span->end_ns = latest.ours + (uint64_t)(int64_t)end;
    } else if (!is_while_recording((double)span->start_ns, (double)span->end_ns)) {
        ch_log_once("own clock", "the program has given CUPTI a clock that cudahook cannot follow, "
                                 "so some work has no times");
        span->start_ns = span->end_ns = 0;
    }
}
