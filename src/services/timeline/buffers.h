/*
 * The buffers that CUPTI writes activity records into.
 *
 * CUPTI puts a record into a buffer during the call that queues the work, and gives the buffer back
 * only when all the work in it has ended. So once every buffer up to some mark is back, so is all
 * work queued before that mark was taken. Waiting for that makes no driver call, which is why a
 * read is safe during a stream capture.
 */
#ifndef CH_BUFFERS_H
#define CH_BUFFERS_H

#include "vendor/activity.h"

#include <stdbool.h>
#include <stdint.h>

struct ch_buffer_reader {
    void (*on_record)(const CUpti_Activity *record);
    void (*on_dropped)(size_t count);
    void (*on_no_buffer)(void); /* so records will be dropped */
};

/* Gives CUPTI our callbacks and our clock. The reader must be static. */
ch_status ch_buffers_register(const struct ch_buffer_reader *reader);

uint64_t ch_buffers_mark(void);

/* Whether the buffers that were out at the mark are all back, and decoded. */
bool ch_buffers_are_back(uint64_t mark);

/* Takes back the buffers whose work has ended. */
void ch_buffers_collect(void);

/* Takes back all of them. Work that has not ended will never have its times. */
void ch_buffers_recall(void);

#endif
