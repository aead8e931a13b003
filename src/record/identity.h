/* Who this process is, among those of a job. */
#ifndef CH_IDENTITY_H
#define CH_IDENTITY_H

#include "format/records.h"

#include <stddef.h>

void ch_identity_describe(struct ch_record_process *process);

/* Returns the bytes stored, with a NUL after each argument. What does not fit is cut. */
size_t ch_identity_command_line(char *buffer, size_t size);

/* "host-pid" or "host-pid-rankN", safe as a file's name. */
void ch_identity_file_stem(const struct ch_record_process *process, char *stem, size_t size);

#endif
