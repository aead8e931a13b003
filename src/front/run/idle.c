#include "front/run/idle.h"

#include "base/log.h"
#include "base/thread.h"
#include "front/observer.h"
#include "front/parts.h"
#include "record/writer.h"
#include "services/timeline/buffers.h"

#include <string.h>
#include <time.h>

enum { IDLE_NS = 50000000 };

static void save(void)
{
#if CH_WITH_TRACE
    ch_buffers_collect();
#endif
    ch_store_flush();
}

static void *settle_forever(void *unused)
{
    for (uint64_t settled = 0, seen = 0;;) {
        nanosleep(&(struct timespec){.tv_nsec = IDLE_NS}, NULL);
        uint64_t now = ch_engine_activity();
        if (now == seen && now != settled && ch_engine_flush_in_background(now, save))
            settled = now;
        seen = now;
    }
    return unused;
}

void ch_idle_start(void)
{
    pthread_t thread;
    ch_engine_expect_background();
    int error = ch_thread_start(&thread, settle_forever);
    if (error)
        ch_log("the last launches of a killed program may lack their values, as no thread could be "
               "started: %s",
               strerror(error));
    else
        pthread_detach(thread);
}
