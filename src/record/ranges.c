#include "record/ranges.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/process.h"
#include "base/vector.h"
#include "record/collection.h"
#include "record/scope.h"
#include "record/writer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_STARTED_IN_SCOPE = 16, MAX_STARTED_SEARCHED = 1024 };

struct range {
    struct ch_record_range record;
    uint64_t id; /* rises in the order of opening */
    unsigned period;
    bool was_collecting;
    bool is_accounted_for; /* already written, or the parent process's to write */
};

struct link {
    struct link *older, *newer;
};

struct started {
    struct link link;
    struct range range;
};

struct thread {
    struct link link;
    CH_VECTOR(struct range) pushed;
    unsigned overflow; /* pushes that were dropped, and are still to be popped */
    ch_scope_id scope;
    uint64_t scope_version; /* that of `started` when the scope was made; 0 if it is stale */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the store's */
static struct link threads = {&threads, &threads}, started = {&started, &started};
static struct ch_map started_by_id;
static _Atomic uint64_t started_version = 1;
static _Thread_local uint64_t pushes_and_pops;
static uint64_t last_id;
static pthread_key_t thread_key;
static _Thread_local struct thread *this_thread;

static void add_newest(struct link *ring, struct link *link)
{
    *link = (struct link){ring->older, ring};
    ring->older->newer = link;
    ring->older = link;
}

static void take_out(struct link *link)
{
    link->older->newer = link->newer;
    link->newer->older = link->older;
}

static struct range begin(const struct ch_record_range *attributes, enum ch_range_kind kind)
{
    struct range range = {*attributes, ++last_id, ch_timeline_period(), ch_scope_is_collecting(),
                          false};
    range.record.kind = kind;
    range.record.thread = ch_timeline_thread();
    range.record.start_ns = ch_now_ns();
    return range;
}

/* A range is kept if collection was on at any time during it. */
static void finish(struct range *range, bool has_ended)
{
    range->record.end_ns = ch_now_ns();
    range->record.end_thread = has_ended ? ch_timeline_thread() : range->record.thread;
    range->record.flags |= has_ended ? 0 : CH_RANGE_UNFINISHED;
    if (!range->is_accounted_for &&
        (range->was_collecting || range->period != ch_timeline_period()))
        ch_store_write(&range->record);
    range->is_accounted_for = true;
}

static void for_each_open(void (*visit)(struct range *range))
{
    for (struct link *link = threads.newer; link != &threads; link = link->newer)
        for (size_t i = 0; i < ((struct thread *)link)->pushed.count; i++)
            visit(&((struct thread *)link)->pushed.items[i]);
    for (struct link *link = started.newer; link != &started; link = link->newer)
        visit(&((struct started *)link)->range);
}

static void leave_unfinished(struct range *range)
{
    finish(range, false);
}

static void end_thread(void *pointer)
{
    struct thread *thread = pointer;
    pthread_mutex_lock(&lock);
    take_out(&thread->link);
    for (size_t i = 0; i < thread->pushed.count; i++)
        leave_unfinished(&thread->pushed.items[i]);
    pthread_mutex_unlock(&lock);
    ch_vector_free(&thread->pushed);
    free(thread);
    this_thread = NULL;
}

/* Another thread may have been changing the lists, so the child starts anew with its own stack. */
static void in_forked_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads = (struct link){&threads, &threads};
    started = (struct link){&started, &started};
    started_by_id = (struct ch_map){0};
    started_version++;
    if (this_thread)
        add_newest(&threads, &this_thread->link);
    for (size_t i = 0; this_thread && i < this_thread->pushed.count; i++)
        this_thread->pushed.items[i].is_accounted_for = true;
}

/* A signal handler may have called exit() with the lock held. */
static void end_process(void)
{
    struct timespec deadline = ch_deadline_in(CLOCK_REALTIME, CH_NS_PER_SECOND);
    if (!ch_store_is_open() || pthread_mutex_timedlock(&lock, &deadline))
        return;
    for_each_open(leave_unfinished);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_threads_and_process(void)
{
    pthread_key_create(&thread_key, end_thread);
    ch_process_on(CH_IN_FORKED_CHILD, in_forked_child);
    ch_process_on(CH_AT_END_WRITE_RECORDS, end_process);
}

/* With the lock held. NULL if out of memory. */
static struct thread *find_thread(void)
{
    if (this_thread)
        return this_thread;
    this_thread = calloc(1, sizeof *this_thread);
    if (this_thread) {
        add_newest(&threads, &this_thread->link);
        pthread_setspecific(thread_key, this_thread);
    }
    return this_thread;
}

void ch_ranges_mark(const struct ch_record_range *attributes)
{
    struct ch_record_range mark = *attributes;
    mark.kind = CH_RANGE_MARK;
    mark.start_ns = mark.end_ns = ch_now_ns();
    mark.thread = mark.end_thread = ch_timeline_thread();
    if (ch_scope_is_collecting())
        ch_store_write(&mark);
}

static struct range *innermost(struct thread *thread, ch_string_id domain)
{
    for (size_t i = thread ? thread->pushed.count : 0; i-- > 0;)
        if (thread->pushed.items[i].record.domain == domain)
            return &thread->pushed.items[i];
    return NULL;
}

int ch_ranges_push(const struct ch_record_range *attributes)
{
    pthread_mutex_lock(&lock);
    struct thread *thread = find_thread();
    const struct range *outer = innermost(thread, attributes->domain);
    struct range range = begin(attributes, CH_RANGE_PUSH_POP);
    range.record.depth = outer ? outer->record.depth + 1 : 0;
    bool is_kept = thread && !thread->overflow && thread->pushed.count < CH_MAX_PUSHED_RANGES &&
                   ch_vector_push(&thread->pushed, range) == CH_OK;
    if (thread) {
        thread->overflow += !is_kept;
        thread->scope_version = 0;
        pushes_and_pops++;
    }
    pthread_mutex_unlock(&lock);
    if (!is_kept)
        ch_store_dropped("NVTX ranges were nested too deeply", 1);
    return (int)range.record.depth;
}

int ch_ranges_pop(ch_string_id domain)
{
    struct thread *thread = this_thread;
    struct range *range = innermost(thread, domain);
    if (thread && thread->overflow) {
        thread->overflow--;
        return CH_MAX_PUSHED_RANGES;
    }
    if (!thread || !range)
        return -1;
    int depth = (int)range->record.depth;
    pthread_mutex_lock(&lock);
    finish(range, true);
    size_t later = (size_t)(thread->pushed.items + --thread->pushed.count - range);
    memmove(range, range + 1, later * sizeof *range);
    thread->scope_version = 0;
    pushes_and_pops++;
    pthread_mutex_unlock(&lock);
    return depth;
}

bool ch_ranges_is_deeper(ch_string_id domain, ch_string_id other)
{
    const struct range *range = innermost(this_thread, domain);
    const struct range *rival = range ? innermost(this_thread, other) : NULL;
    return range && (!rival || range > rival);
}

uint64_t ch_ranges_start(const struct ch_record_range *attributes)
{
    struct started *node = malloc(sizeof *node);
    pthread_mutex_lock(&lock);
    struct range range = begin(attributes, CH_RANGE_START_END);
    bool is_kept = node && started_by_id.count < CH_MAX_STARTED_RANGES &&
                   ch_map_put(&started_by_id, range.id, node) == CH_OK;
    if (is_kept) {
        node->range = range;
        add_newest(&started, &node->link);
        started_version++;
    }
    pthread_mutex_unlock(&lock);
    if (!is_kept) {
        free(node);
        ch_store_dropped("too many NVTX ranges were open", 1);
    }
    return range.id;
}

void ch_ranges_end(uint64_t id)
{
    pthread_mutex_lock(&lock);
    struct started *node = ch_map_take(&started_by_id, id);
    if (node) {
        take_out(&node->link);
        finish(&node->range, true);
        started_version++;
    }
    pthread_mutex_unlock(&lock);
    free(node);
}

/* The newest first. Thread 0 stands for all. */
static size_t find_started(uint32_t thread, const struct range **found)
{
    size_t count = 0, searched = 0;
    for (struct link *link = started.older;
         link != &started && count < MAX_STARTED_IN_SCOPE && searched++ < MAX_STARTED_SEARCHED;
         link = link->older) {
        const struct range *range = &((struct started *)link)->range;
        if (!thread || range->record.thread == thread)
            found[count++] = range;
    }
    return count;
}

static ch_scope_id make_scope(const struct thread *thread)
{
    const struct range *found[MAX_STARTED_IN_SCOPE];
    size_t count = find_started(ch_timeline_thread(), found), next = 0;
    if (!count)
        count = find_started(0, found);
    ch_scope_id scope = 0;
    while (count || next < thread->pushed.count) {
        bool is_pushed = next < thread->pushed.count &&
                         (!count || thread->pushed.items[next].id < found[count - 1]->id);
        const struct range *range = is_pushed ? &thread->pushed.items[next++] : found[--count];
        scope = ch_store_scope(scope, range->record.domain, range->record.name);
    }
    return scope;
}

ch_scope_id ch_ranges_scope(void)
{
    struct thread *thread = this_thread;
    if (thread && thread->scope_version == started_version)
        return thread->scope;
    pthread_mutex_lock(&lock);
    thread = find_thread();
    if (thread) {
        thread->scope = make_scope(thread);
        thread->scope_version = started_version;
    }
    pthread_mutex_unlock(&lock);
    return thread ? thread->scope : 0;
}

struct wanted {
    ch_string_id whole, domain, name;
    bool has_domain;
};

static bool matches(const struct range *range, const struct wanted *wanted)
{
    return range->record.name == wanted->whole ||
           (wanted->has_domain && range->record.domain == wanted->domain &&
            range->record.name == wanted->name);
}

static struct wanted parse_wanted(const char *name)
{
    const char *at = strchr(name, '@');
    char *domain = at ? strndup(name, (size_t)(at - name)) : NULL;
    struct wanted wanted = {ch_store_lasting_string(name), ch_store_lasting_string(domain),
                            ch_store_lasting_string(at ? at + 1 : NULL), domain != NULL};
    free(domain);
    return wanted;
}

void ch_ranges_expect_search(const char *name)
{
    parse_wanted(name);
}

bool ch_scope_is_in_range(const char *name)
{
    struct wanted wanted = parse_wanted(name);
    bool is_inside = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; this_thread && i < this_thread->pushed.count; i++)
        is_inside |= matches(&this_thread->pushed.items[i], &wanted);
    for (struct link *link = started.older; !is_inside && link != &started; link = link->older)
        is_inside = matches(&((struct started *)link)->range, &wanted);
    pthread_mutex_unlock(&lock);
    return is_inside;
}

uint64_t ch_scope_changes(void)
{
    return pushes_and_pops + started_version;
}
