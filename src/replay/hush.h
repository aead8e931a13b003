/*
 * Keeps a replayed kernel's printf from appearing again. The driver prints through `stdout` on the
 * thread that synchronises, so meanwhile `stdout` is a stream that drops what the replaying thread
 * writes, and passes on what any other does.
 */
#ifndef CH_HUSH_H
#define CH_HUSH_H

void ch_hush_begin(void);
void ch_hush_end(void);

#endif
