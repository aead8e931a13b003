/*
 * The page's timeline. Records are streamed into the page at about 12 bytes each, as chunks of
 * base64 that page/spans.js decodes. Each is six unsigned LEB128 numbers: its track, its label, its
 * start and its correlation (both as zigzag differences from the record before), its duration and
 * its bytes.
 */
#ifndef CH_WRITE_PAGE_TIMELINE_H
#define CH_WRITE_PAGE_TIMELINE_H

#include "analyse/report.h"
#include "write/json_writer.h"

/* A zeroed one is empty. */
struct ch_timeline {
    struct ch_keyed tracks, labels, names;
    uint64_t records, shown;
    uint64_t cut_ns; /* records that start at or after this are left out */
};

/* Writes the earliest records, and no more than `limit`, as HTML elements. */
ch_status ch_timeline_write_spans(struct ch_timeline *timeline, struct ch_report *report,
                                  uint64_t limit, FILE *out);

/* Fills an open object with what the records refer to. */
void ch_timeline_put_json(const struct ch_timeline *timeline, struct ch_json *json);
void ch_timeline_free(struct ch_timeline *timeline);

#endif
