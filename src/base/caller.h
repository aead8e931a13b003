/* Which library a call has come from. */
#ifndef CH_CALLER_H
#define CH_CALLER_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Loads the unwinder. That waits for the dynamic loader, so no lock of ours may be held. */
void ch_caller_prepare(void);

/* Whether this thread is inside a library whose file name starts with one of these. */
bool ch_caller_is_in(const char *const *prefixes, size_t count);

/* For dl_iterate_phdr(). Unlike dladdr(), that does not wait for a library's constructor, which may
 * be waiting for us. */
bool ch_caller_object_holds(const struct dl_phdr_info *object, uintptr_t address);

#endif
