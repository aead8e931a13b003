/*
 * This process's file in a run folder. Every function is safe from any thread and keeps errno.
 *
 * Writing a record copies it to a buffer of fixed size, which a thread of ours empties at least
 * five times a second. If the disk stalls for long, records are dropped and counted; if it fails,
 * one line says so and the file ends there. The file is closed at exit, after every atexit()
 * handler has run. In a forked child the store is not open, and may be opened for a file of its
 * own.
 */
#ifndef CH_WRITER_H
#define CH_WRITER_H

#include "base/status.h"
#include "record/intern.h"

#include <stdbool.h>
#include <stddef.h>

/* Creates the folder if need be, and a new file in it. Does nothing if the store is open. */
ch_status ch_store_open(const char *folder);
bool ch_store_is_open(void);
const char *ch_store_path(void); /* of the last file that was opened */

/* Returns when all that was written has been handed to the operating system. */
void ch_store_flush(void);

/* Marks the file as complete. */
void ch_store_close(void);

/* Use the macros below. Returns false if the record was dropped, or the store is not open. */
bool ch_store_append(enum ch_record_type type, const void *record, size_t size, const void *tail,
                     size_t tail_size);

/* Take a pointer to any struct ch_record_*, whose header may be left as zeros. */
#define ch_store_write(record) ch_store_write_with(record, NULL, 0)
#define ch_store_write_with(record, tail, tail_size)                                               \
    ch_store_append(CH_RECORD_TYPE_OF(*(record)), (record), sizeof *(record), (tail), (tail_size))

// NOLINTNEXTLINE(bugprone-macro-parentheses): an association of _Generic cannot have them
#define CH_RECORD_CASE(number, NAME, name) , struct ch_record_##name : CH_RECORD_##NAME
#define CH_RECORD_TYPE_OF(record) _Generic((record)CH_RECORD_TYPES(CH_RECORD_CASE))

/* Write a ch_record_error or a ch_record_dropped, dated now. */
void ch_store_error(const char *kind, const char *subject, uint64_t count, const char *message);
void ch_store_dropped(const char *cause, uint64_t count);

#endif
