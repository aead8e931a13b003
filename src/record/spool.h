/* The buffers between the threads that make records and the file, and the thread that empties them.
 */
#ifndef CH_SPOOL_H
#define CH_SPOOL_H

#include "format/records.h"
#include "record/file.h"

/* Takes over the file, which must be empty, and begins it with the process's record. */
ch_status ch_spool_open(const struct ch_file *file, const struct ch_record_process *process,
                        const char *command, size_t command_size);
bool ch_spool_is_open(void);

/* Whether this thread was interrupted in one of these functions. */
bool ch_spool_is_entered(void);

bool ch_spool_append(enum ch_record_type type, const void *record, size_t size, const void *tail,
                     size_t tail_size);

/* Fails if the file has failed, or the disk does not answer. */
ch_status ch_spool_flush(void);

/* Ends the file with a ch_record_end. */
void ch_spool_close(void);

/* In a forked child: what is buffered is the parent's to write. */
void ch_spool_forget(void);

#endif
