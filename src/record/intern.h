/* The ids of strings and scopes, each written to the file once. Safe from any thread. */
#ifndef CH_INTERN_H
#define CH_INTERN_H

#include "format/records.h"

/* Ids may be kept for the life of the process, and may be made before the store is open. Each call
 * hashes the text. NULL, "" and a lack of memory give 0. */
ch_string_id ch_store_string(const char *text);

/* One text can get several ids over time. After this call, it keeps one, which may be compared. */
ch_string_id ch_store_lasting_string(const char *text);

/* The ranges of `parent`, followed by one more. */
ch_scope_id ch_store_scope(ch_scope_id parent, ch_string_id domain, ch_string_id name);

/* Writes out all that it holds, for a new file. */
void ch_intern_write_all(void);

void ch_intern_after_fork(void);

#endif
