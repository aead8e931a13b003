/* A kernel's static instructions, as nvdisasm prints them. */
#ifndef CH_SASS_LISTING_H
#define CH_SASS_LISTING_H

#include "format/instructions.h"

/* Reads what nvdisasm printed for one section, and overwrites it. Free the listing after a failure
 * too. */
ch_status ch_sass_listing_parse(struct ch_sass_listing *listing, char *printed);
void ch_sass_listing_free(struct ch_sass_listing *listing);

/* Gives the listing's own copy of a file's name. */
ch_status ch_sass_listing_add_file(struct ch_sass_listing *listing, const char *name,
                                   const char **kept);

#endif
