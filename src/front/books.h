/* The consumer that books each launch to one of the running event sets. The gate guards it. */
#ifndef CH_BOOKS_H
#define CH_BOOKS_H

#include "engine/consumer.h"
#include "front/set.h"

typedef CH_VECTOR(struct ch_set *) ch_set_list;
extern ch_set_list ch_running_sets; /* the longest running first */

extern const struct ch_consumer ch_books_consumer;

/* How many launching calls this thread has made while anyone was counting. */
extern _Thread_local uint64_t ch_thread_launches;

#endif
