/* Reads what the probes left in device memory, a piece at a time, and passes it to the writer. */
#ifndef CH_SASS_RECORDS_H
#define CH_SASS_RECORDS_H

#include "services/sass/arch.h"
#include "services/sass/writer.h"
#include "vendor/driver.h"

struct ch_record_source {
    const struct ch_sass_listing *listing;
    struct ch_address_form *forms; /* of each instruction that has a space */
    CUstream stream;
    uint8_t *piece;
    uint64_t piece_start, piece_end, end; /* device addresses */
};

/* Close it after a failure too. */
ch_status ch_records_open(struct ch_record_source *source, const struct ch_sass_listing *listing,
                          CUstream stream);
void ch_records_close(struct ch_record_source *source);

/* For after each pass. Warps must then be read in the order of their regions. */
void ch_records_start_pass(struct ch_record_source *source, uint64_t end);

/* Writes the warp's records that fitted, until `*reported` reaches `limit`. */
ch_status ch_records_copy_warp(struct ch_record_source *source, const struct ch_warp_entry *entry,
                               struct ch_sass_writer *writer, uint64_t *reported, uint64_t limit);

#endif
