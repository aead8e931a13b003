/* The kernels whose code can launch others. CUPTI gives no record of such a child, so its parent is
 * marked. Safe from any thread. */
#ifndef CH_PARENTS_H
#define CH_PARENTS_H

#include <stdbool.h>
#include <stddef.h>

void ch_parents_add_cubin(const void *bytes, size_t size);
bool ch_parents_include(const char *symbol);

#endif
