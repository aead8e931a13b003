#include "record/spool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Names get room of their own, since losing one would spoil every later record that uses it. */
    NAME_RESERVE = 1 << 20,
    BUFFER_SIZE = CH_MAX_RECORD_SIZE + NAME_RESERVE,
    WAKE_SIZE = 512 << 10,
    PERIOD_MS = 200,
    PATIENCE_MS = 5000,
};

enum state { CLOSED, OPEN, CLOSING };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static pthread_cond_t work, progress;
static bool has_conditions;
static _Atomic enum state state;

static struct spool {
    struct ch_file file;
    char *filling, *draining;
    size_t used;
    uint64_t batches_taken, batches_written;
    uint64_t dropped;
    bool is_urgent;
    bool is_stalled; /* somebody's patience ran out, so nobody waits until the disk answers */
    int error;
} spool;

/* A signal handler may call exit() on a thread that is in here. What runs at exit then writes
 * nothing, and the file stays incomplete. */
static _Thread_local volatile sig_atomic_t is_inside;

static bool enter(void)
{
    if (is_inside)
        return false;
    is_inside = true;
    pthread_mutex_lock(&lock);
    return true;
}

static void leave(void)
{
    pthread_mutex_unlock(&lock);
    is_inside = false;
}

static struct timespec deadline_in(unsigned ms)
{
    return ch_deadline_in(CLOCK_MONOTONIC, ms * UINT64_C(1000000));
}

static size_t padded(size_t size)
{
    return (size + CH_RECORD_ALIGNMENT - 1) & ~(size_t)(CH_RECORD_ALIGNMENT - 1);
}

static size_t encode(char *to, enum ch_record_type type, const void *record, size_t size,
                     const void *tail, size_t tail_size)
{
    struct ch_record_header header = {(uint16_t)type, (uint16_t)size, (uint32_t)(size + tail_size)};
    size_t total = padded(header.size);
    memcpy(to, record, size);
    memcpy(to, &header, sizeof header);
    if (tail_size) {
        memcpy(to + size, tail, tail_size);
        memset(to + header.size, 0, total - header.size);
    }
    return total;
}

/* The records that end a batch have room past BUFFER_SIZE. */
enum { TRAILER_SIZE = sizeof(struct ch_record_dropped) + sizeof(struct ch_record_end) };

static size_t encode_trailer(char *to, bool is_last)
{
    struct ch_record_dropped dropped = {.time_ns = ch_now_ns(), .count = spool.dropped};
    struct ch_record_end end = {.time_ns = dropped.time_ns};
    size_t size = 0;
    if (spool.dropped)
        size += encode(to, CH_RECORD_DROPPED, &dropped, sizeof dropped, NULL, 0);
    if (is_last)
        size += encode(to + size, CH_RECORD_END, &end, sizeof end, NULL, 0);
    spool.dropped = 0;
    return size;
}

/* Lets go of the lock while it writes. Returns whether there will be more. */
static bool write_batch(void)
{
    bool is_last = state == CLOSING;
    char *batch = spool.filling;
    size_t size = spool.used + encode_trailer(batch + spool.used, is_last);
    spool.filling = spool.draining;
    spool.draining = batch;
    spool.used = 0;
    spool.is_urgent = false;
    spool.batches_taken++;
    pthread_cond_broadcast(&progress);

    pthread_mutex_unlock(&lock);
    int error = ch_file_append(&spool.file, batch, size);
    if (error)
        ch_log("cannot write %s: %s. The recording ends here, and is marked incomplete",
               spool.file.path, strerror(error));
    pthread_mutex_lock(&lock);

    spool.error = error;
    spool.is_stalled = false;
    spool.batches_written++;
    pthread_cond_broadcast(&progress);
    return !is_last && !error;
}

static void free_buffers(void)
{
    free(spool.filling);
    free(spool.draining);
    spool.filling = spool.draining = NULL;
}

static void *drain(void *unused)
{
    pthread_mutex_lock(&lock);
    do {
        struct timespec deadline = deadline_in(PERIOD_MS);
        while (!spool.is_urgent && !pthread_cond_timedwait(&work, &lock, &deadline))
            continue;
    } while (write_batch());
    ch_file_close(&spool.file);
    free_buffers();
    state = CLOSED;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* With every signal blocked, it takes none of the program's, and SIGXFSZ becomes an error. */
static int start_thread(void)
{
    pthread_t thread;
    int error = ch_thread_start(&thread, drain);
    return error ? error : pthread_detach(thread);
}

static void make_conditions(void)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&work, &monotonic);
    pthread_cond_init(&progress, &monotonic);
    pthread_condattr_destroy(&monotonic);
    has_conditions = true;
}

static ch_status start(const struct ch_file *file, const struct ch_record_process *process,
                       const char *command, size_t command_size)
{
    static const struct ch_file_header header = {CH_STORE_MAGIC, CH_STORE_VERSION, sizeof header};
    if (state != CLOSED)
        return ch_fail(CH_EBUSY, "the last recording is still being written");
    if (!has_conditions)
        make_conditions();
    spool = (struct spool){.file = *file, .used = sizeof header};
    spool.filling = malloc(BUFFER_SIZE + TRAILER_SIZE);
    spool.draining = malloc(BUFFER_SIZE + TRAILER_SIZE);
    int error = spool.filling && spool.draining ? start_thread() : ENOMEM;
    if (error) {
        free_buffers();
        return ch_fail(CH_ESYSTEM, "cannot start recording: %s", strerror(error));
    }
    memcpy(spool.filling, &header, sizeof header);
    spool.used += encode(spool.filling + spool.used, CH_RECORD_PROCESS, process, sizeof *process,
                         command, command_size);
    state = OPEN;
    return CH_OK;
}

ch_status ch_spool_open(const struct ch_file *file, const struct ch_record_process *process,
                        const char *command, size_t command_size)
{
    pthread_mutex_lock(&lock);
    ch_status status = start(file, process, command, command_size);
    pthread_mutex_unlock(&lock);
    return status;
}

bool ch_spool_is_open(void)
{
    return atomic_load_explicit(&state, memory_order_relaxed) == OPEN;
}

bool ch_spool_is_entered(void)
{
    return is_inside;
}

static void wake(void)
{
    if (!spool.is_urgent)
        pthread_cond_signal(&work);
    spool.is_urgent = true;
}

/* Returns false if there is no use in waiting more. */
static bool await_progress(void)
{
    if (spool.is_stalled || state == CLOSED)
        return false;
    int cancel_state = 0, saved_errno = errno;
    struct timespec deadline = deadline_in(PATIENCE_MS);
    uint64_t before = spool.batches_taken + spool.batches_written;
    wake();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (pthread_cond_timedwait(&progress, &lock, &deadline))
        spool.is_stalled = before == spool.batches_taken + spool.batches_written;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return true;
}

static bool make_room(enum ch_record_type type, size_t size)
{
    bool is_name = type == CH_RECORD_STRING || type == CH_RECORD_SCOPE;
    size_t limit = is_name ? BUFFER_SIZE : CH_MAX_RECORD_SIZE;
    bool can_fit = size <= CH_MAX_RECORD_SIZE;
    while (can_fit && state == OPEN && spool.used + padded(size) > limit)
        can_fit = await_progress();
    spool.dropped += !can_fit;
    return can_fit && state == OPEN;
}

bool ch_spool_append(enum ch_record_type type, const void *record, size_t size, const void *tail,
                     size_t tail_size)
{
    if (!ch_spool_is_open() || !enter())
        return false;
    bool fits = make_room(type, size + tail_size);
    if (fits)
        spool.used += encode(spool.filling + spool.used, type, record, size, tail, tail_size);
    if (spool.used >= WAKE_SIZE)
        wake();
    leave();
    return fits;
}

static bool await_next_batch(void)
{
    uint64_t wanted = spool.batches_taken + 1;
    while (spool.batches_written < wanted && await_progress())
        continue;
    return spool.batches_written >= wanted;
}

ch_status ch_spool_flush(void)
{
    if (!enter())
        return ch_fail(CH_ESTATE, "a signal interrupted the recording");
    bool is_written = await_next_batch() || state == CLOSED;
    int error = is_written ? spool.error : ETIMEDOUT;
    leave();
    return error ? ch_fail(CH_ESYSTEM, "cannot write to the run folder: %s", strerror(error))
                 : CH_OK;
}

void ch_spool_close(void)
{
    if (!ch_spool_is_open() || !enter())
        return;
    if (state == OPEN) {
        state = CLOSING;
        spool.is_stalled = false;
        if (!await_next_batch() && !spool.error)
            ch_log("the disk does not answer, so %s is left incomplete", spool.file.path);
    }
    leave();
}

void ch_spool_forget(void)
{
    bool is_consistent = pthread_mutex_trylock(&lock) == 0;
    if (is_consistent && state != CLOSED) {
        ch_file_close(&spool.file);
        free_buffers();
    }
    if (is_consistent)
        pthread_mutex_unlock(&lock);
    else
        pthread_mutex_init(&lock, NULL);
    has_conditions = false;
    state = CLOSED;
}
