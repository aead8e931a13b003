#include "services/timeline/buffers.h"

#include "base/clock.h"
#include "base/vector.h"
#include "services/timeline/cupti_clock.h"
#include "vendor/activity.h"

#include <pthread.h>
#include <stdatomic.h>

/* Work that runs long holds back the rest of its buffer, so buffers are only as large as the rate
 * of launches needs. They grow slowly, since a burst that fills a stream's queue says nothing of
 * how fast its kernels run. */
enum { SMALLEST = 2 << 10, LARGEST = 128 << 10, FILL_TIME_NS = 20 * 1000 * 1000 };

struct buffer {
    struct buffer *older, *newer;
    uint64_t number;
    _Alignas(16) uint8_t records[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct buffer out = {&out, &out, UINT64_MAX};     /* the head of a ring */
static _Atomic uint64_t last_number;
static const struct ch_buffer_reader *_Atomic current;

static size_t next_size(void)
{
    static _Thread_local uint64_t last_ns, size;
    uint64_t now = ch_now_ns();
    size = CH_MIN(size + size / 16, size * FILL_TIME_NS / CH_MAX(now - last_ns, 1));
    size = CH_MIN(CH_MAX(size, SMALLEST), LARGEST);
    last_ns = now;
    return size / SMALLEST * SMALLEST;
}

static void CUPTIAPI on_request(uint8_t **records, size_t *size, size_t *most_records)
{
    size_t wanted = next_size();
    struct buffer *buffer = malloc(sizeof *buffer + wanted);
    *records = buffer ? buffer->records : NULL; /* CUPTI counts what it then has to drop */
    *size = buffer ? wanted : 0;
    *most_records = 0;
    if (!buffer) {
        current->on_no_buffer(); /* CUPTI's count comes only with a later buffer */
        return;
    }
    pthread_mutex_lock(&lock);
    *buffer = (struct buffer){out.older, &out, ++last_number};
    out.older->newer = buffer;
    out.older = buffer;
    pthread_mutex_unlock(&lock);
}

static void decode_all(uint8_t *records, size_t used)
{
    CUpti_Activity *record = NULL;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    while (used && !(result = ch_activity.cuptiActivityGetNextRecord(records, used, &record)))
        current->on_record(record);
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
        current->on_dropped(1); /* at least */
}

static void count_dropped(void)
{
    size_t dropped = 0;
    if (ch_activity.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS &&
        dropped)
        current->on_dropped(dropped);
}

static void CUPTIAPI on_return(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
                               size_t used)
{
    (void)context, (void)stream, (void)size;
    if (!records)
        return;
    ch_cupti_clock_compare();
    decode_all(records, used);
    count_dropped();
    /* It is looked for, since a tool that had registered before us may have one out too. */
    pthread_mutex_lock(&lock);
    struct buffer *buffer = out.newer;
    while (buffer != &out && buffer->records != records)
        buffer = buffer->newer;
    if (buffer != &out) {
        buffer->older->newer = buffer->newer;
        buffer->newer->older = buffer->older;
        free(buffer);
    }
    pthread_mutex_unlock(&lock);
}

ch_status ch_buffers_register(const struct ch_buffer_reader *reader)
{
    current = reader;
    CH_TRY(ch_cupti_clock_register());
    return CH_ACTIVITY(cuptiActivityRegisterCallbacks, on_request, on_return);
}

uint64_t ch_buffers_mark(void)
{
    return last_number;
}

bool ch_buffers_are_back(uint64_t mark)
{
    pthread_mutex_lock(&lock);
    bool are_back = out.newer->number > mark;
    pthread_mutex_unlock(&lock);
    return are_back;
}

static void flush(uint32_t flags)
{
    if (!ch_buffers_are_back(last_number))
        (void)ch_activity.cuptiActivityFlushAll(flags); /* a failure leaves them out, which shows */
}

void ch_buffers_collect(void)
{
    flush(0);
}

void ch_buffers_recall(void)
{
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}
