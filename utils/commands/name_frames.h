/* Names the frames of recorded call stacks while the program's files are still those that ran. */
#ifndef CH_NAME_FRAMES_H
#define CH_NAME_FRAMES_H

#include "base/status.h"

/* Fails, saying why, in a build without libdw. */
ch_status ch_name_frames_check(void);

/* Writes the file of frames (read/frames.h) beside each run file of this rank, or of any if that
 * is CH_NO_RANK. */
ch_status ch_name_frames(const char *folder, int rank);

#endif
