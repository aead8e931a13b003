/*
 * Runs one device's sampler. Decoding its samples takes most of a core, so one thread does that
 * while another cuts them into pieces. Neither takes the gate, so whoever holds it may wait for
 * them.
 */
#ifndef CH_READER_H
#define CH_READER_H

#include "methods/sample/pieces.h"

struct ch_reader;

/* Takes a copy of the cutter, and has the sampler to itself until it is closed. */
ch_status ch_reader_open(struct ch_sampler *sampler, const struct ch_cutter *cutter,
                         struct ch_reader **reader);

/* Stops the sampler and ends the threads. */
void ch_reader_close(struct ch_reader *reader);

/* On success, samples are being taken. Unless it is held, the reader stops the sampler a while
 * after this call. After a failure it is of no more use; CH_ETIMEOUT means that it could not keep
 * up. */
ch_status ch_reader_run(struct ch_reader *reader);
void ch_reader_hold(struct ch_reader *reader, bool is_held);

/* Waits until all that happened before that time has been handed over. Fails as above. */
ch_status ch_reader_catch_up(struct ch_reader *reader, uint64_t time_ns);

/* Whether it is close to losing samples. */
bool ch_reader_is_behind(const struct ch_reader *reader);

#endif
