/* One run to a folder: two would be read as one, with both in every total. */
#ifndef CH_CLAIM_H
#define CH_CLAIM_H

#include "commands/folder.h"

/* Takes the folder for this run, or joins the other ranks of its job there. Fails if the folder has
 * another run, unless that has ended and `replaces` is set: then it removes that run's files. */
ch_status ch_folder_claim(const struct ch_folder *folder, bool replaces);

/* Lets go of the folder. If told to, rank 0 first waits up to 10 s for the other ranks to end. */
void ch_folder_close(struct ch_folder *folder, bool wait_for_others);

#endif
