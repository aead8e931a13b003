/* A counter is an event set that also keeps the books of its launches. */
#include "front/api/api.h"

#include "front/api/linger.h"
#include "front/books.h"
#include "front/parts.h"

#include <math.h>

static const char *const books[] = {"launches_measured", "launches_unmeasured", "overhead_ns"};

struct cudahook_counter {
    struct ch_set *set;
    size_t size; /* the set's events after these are the books */
};

static ch_status find_total(const char *name, const struct ch_event **event)
{
    CH_TRY(ch_event_lookup(name, event));
    if ((*event)->source == CH_SOURCE_LAUNCH)
        return ch_fail(CH_ENOEVENT, "%s is a fact of one launch, with no total: profile it", name);
    return CH_OK;
}

static ch_status fill(struct cudahook_counter *counter, const char *list)
{
    struct ch_api_events events;
    CH_TRY(ch_api_attach());
    CH_TRY(ch_api_find_events(list, find_total, &events));
    size_t most = CH_MAX_SET_EVENTS - CH_COUNT_OF(books);
    if (!events.count || events.count > most)
        return ch_fail(CH_EINVAL, "name from 1 to %zu events, such as flop_count_sp", most);
    counter->size = events.count;
    for (size_t i = 0; i < CH_COUNT_OF(books); i++)
        CH_TRY(ch_event_lookup(books[i], &events.items[events.count++]));
    CH_TRY(ch_set_create(&counter->set));
    return ch_set_assign(counter->set, events.items, events.count);
}

cudahook_status cudahook_counter_create(const char *events, struct cudahook_counter **counter)
{
    *counter = calloc(1, sizeof **counter);
    ch_status status = *counter ? fill(*counter, events) : ch_fail_memory();
    if (status != CH_OK) {
        cudahook_counter_destroy(*counter);
        *counter = NULL;
    }
    return (cudahook_status)status;
}

void cudahook_counter_destroy(struct cudahook_counter *counter)
{
    if (counter)
        ch_set_destroy(counter->set);
    free(counter);
}

size_t cudahook_counter_size(const struct cudahook_counter *counter)
{
    return counter->size;
}

const char *cudahook_counter_name(const struct cudahook_counter *counter, size_t index)
{
    return index < counter->size ? counter->set->events[index]->name : NULL;
}

/* A second set of one thread would get none of its launches, and read 0. */
static ch_status check_thread_is_free(void)
{
    for (size_t i = 0; i < ch_running_sets.count; i++)
        if (ch_running_sets.items[i]->thread == ch_thread_id())
            return ch_fail(CH_ESTATE, "this thread is counting already, and a launch is counted "
                                      "only once: end that count, or name all the events in it");
    return CH_OK;
}

static ch_status start(struct cudahook_counter *counter)
{
    CH_TRY(ch_api_attach());
    CH_TRY(ch_engine_enter());
    ch_status status = check_thread_is_free();
    ch_engine_leave();
    return status == CH_OK ? ch_set_start(counter->set) : status;
}

cudahook_status cudahook_counter_start(struct cudahook_counter *counter)
{
    return (cudahook_status)start(counter);
}

static void copy_out(const struct cudahook_counter *counter, double *values,
                     struct cudahook_coverage *coverage)
{
    const struct ch_set *set = counter->set;
    const double *book = set->values + counter->size;
    *coverage = (struct cudahook_coverage){(uint64_t)book[0], (uint64_t)book[1], (uint64_t)book[2],
                                           set->cause};
    bool is_blind = coverage->unmeasured && !coverage->measured;
    for (size_t i = 0; i < counter->size; i++) {
        const struct ch_event *event = set->events[i];
        bool is_unknown = event->source == CH_SOURCE_COUNTERS &&
                          (is_blind || (event->is_ratio && !coverage->measured));
        values[i] = is_unknown ? NAN : set->values[i] * event->scale;
    }
}

static ch_status stop(struct cudahook_counter *counter, double *values,
                      struct cudahook_coverage *coverage)
{
    int64_t encoded[CH_MAX_SET_EVENTS];
    if (!counter->set->is_running)
        return ch_fail(CH_ESTATE, "the counter is not running: start it first");
    ch_status status = ch_set_read(counter->set, encoded);
    if (status == CH_OK)
        copy_out(counter, values, coverage);
    CH_TRY(ch_engine_enter());
    ch_linger_renew();
    ch_engine_leave();
    CH_TRY(ch_set_stop(counter->set));
    return status;
}

cudahook_status cudahook_counter_stop(struct cudahook_counter *counter, double *values,
                                      struct cudahook_coverage *coverage)
{
    return (cudahook_status)stop(counter, values, coverage);
}
