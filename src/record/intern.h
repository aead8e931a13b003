/* The table behind ch_store_string() and ch_store_scope(). */
#ifndef CH_INTERN_H
#define CH_INTERN_H

/* Writes out all that it holds, for a new file. */
void ch_intern_write_all(void);

void ch_intern_after_fork(void);

#endif
