/* The library as a whole: the engine, with the one list of its methods and services. */
#ifndef CH_PARTS_H
#define CH_PARTS_H

#include "engine/engine.h"

extern const struct ch_parts ch_parts;

/* Starts following the program's allocations. Repeatable; ch_set_assign() also does it. */
ch_status ch_library_attach(void);

/* Attaches for the life of the process. It must come before the first context, makes no driver
 * call, and can be called from within cuInit. */
ch_status ch_library_pin(void);

#endif
