/*
 * Where kernels can use ordinary host memory, the driver may move its pages to the GPU, and the
 * counters then see no traffic to the host. Linux shows such pages.
 */
#ifndef CH_PAGEABLE_H
#define CH_PAGEABLE_H

#include <stdbool.h>

/* Grows when the host takes a page back from a GPU, and when it reads one from a disk. */
long ch_pageable_faults(void);

/* Of the process whose folder under /proc this is, given the folder of the machine's NUMA nodes. */
bool ch_pageable_has_left_host(const char *process, const char *nodes);

#endif
