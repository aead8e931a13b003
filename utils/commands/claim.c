/*
 * The ranks of a job start in any order, so files in the folder may be their own job's. They keep a
 * roll: what is known of the job, and then a byte for each rank that has come. A rank that finds
 * another job there, or its own byte set, is the first of a new run.
 */
#include "commands/claim.h"

#include "format/instructions.h"
#include "format/records.h"
#include "read/disassembly.h"
#include "read/frames.h"
#include "services/sass/sass.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define ROLL ".ranks"

static ch_status remove_matching(const struct ch_folder *folder, const char *subfolder,
                                 const char *pattern)
{
    int descriptor = openat(folder->descriptor, subfolder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing)
        return errno == ENOENT ? CH_OK
                               : ch_fail(CH_ESYSTEM, "cannot read %.300s/%s: %s", folder->name,
                                         subfolder, strerror(errno));
    ch_status status = CH_OK;
    for (const struct dirent *entry; status == CH_OK && (entry = readdir(listing));)
        if (!fnmatch(pattern, entry->d_name, FNM_PERIOD) &&
            unlinkat(descriptor, entry->d_name, 0) != 0 && errno != ENOENT)
            status = ch_fail(CH_ESYSTEM, "cannot remove %s from %.300s: %s", entry->d_name,
                             folder->name, strerror(errno));
    closedir(listing);
    return status;
}

/* Reports and exports that were written into the folder are the user's, and stay. */
static ch_status remove_run(const struct ch_folder *folder)
{
    CH_TRY(remove_matching(folder, CH_SASS_SUBFOLDER, "*" CH_SASS_SUFFIX));
    CH_TRY(remove_matching(folder, CH_SASS_SUBFOLDER, "*" CH_SASS_SUFFIX ".part"));
    unlinkat(folder->descriptor, CH_SASS_SUBFOLDER, AT_REMOVEDIR); /* only if it is empty */
    CH_TRY(remove_matching(folder, CH_CODE_SUBFOLDER, "????????????????" CH_CODE_SUFFIX));
    CH_TRY(remove_matching(folder, CH_CODE_SUBFOLDER, CH_DISASSEMBLY_FILE));
    unlinkat(folder->descriptor, CH_CODE_SUBFOLDER, AT_REMOVEDIR);
    CH_TRY(remove_matching(folder, ".", "*" CH_STORE_SUFFIX CH_FRAMES_SUFFIX));
    return remove_matching(folder, ".", "*" CH_STORE_SUFFIX);
}

static ch_status begin_run(const struct ch_folder *folder, bool replaces)
{
    if (flock(folder->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return ch_fail(CH_EBUSY,
                       "another run is still writing to %.300s: name another folder with -o",
                       folder->name);
    if (!ch_folder_has_run(folder))
        return CH_OK;
    if (replaces)
        return remove_run(folder);
    return ch_fail(CH_EINVAL,
                   "%.300s holds a run already: name another folder with -o, or give --replace to "
                   "remove that run",
                   folder->name);
}

static ch_status fail_roll(const struct ch_folder *folder)
{
    return ch_fail(CH_ESYSTEM, "cannot write %.300s/" ROLL ": %s", folder->name, strerror(errno));
}

static ch_status sign_roll(const struct ch_folder *folder, int roll, bool replaces)
{
    char job[sizeof folder->job] = "", has_come = 0;
    off_t place = (off_t)sizeof job + folder->rank;
    bool joins = pread(roll, job, sizeof job, 0) == sizeof job &&
                 !memcmp(job, folder->job, sizeof job) && pread(roll, &has_come, 1, place) >= 0 &&
                 !has_come;
    if (!joins) {
        CH_TRY(begin_run(folder, replaces));
        if (ftruncate(roll, 0) != 0 || pwrite(roll, folder->job, sizeof job, 0) != sizeof job)
            return fail_roll(folder);
    }
    return pwrite(roll, "x", 1, place) == 1 ? CH_OK : fail_roll(folder);
}

/* Held until the folder is closed. A refusal must let go at once, before the next rank looks. */
static ch_status hold_if(const struct ch_folder *folder, ch_status status)
{
    flock(folder->descriptor, (status == CH_OK ? LOCK_SH : LOCK_UN) | LOCK_NB);
    return status;
}

ch_status ch_folder_claim(const struct ch_folder *folder, bool replaces)
{
    if (folder->rank < 0) {
        CH_TRY(hold_if(folder, begin_run(folder, replaces)));
        unlinkat(folder->descriptor, ROLL, 0);
        return CH_OK;
    }
    int roll = openat(folder->descriptor, ROLL, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (roll < 0)
        return fail_roll(folder);
    /* With no locks, ranks that come together all do the first one's work, which is the same. */
    (void)!lockf(roll, F_LOCK, 0);
    ch_status status = hold_if(folder, sign_roll(folder, roll, replaces));
    close(roll);
    return status;
}

static bool all_have_come(const struct ch_folder *folder)
{
    char marks[4096];
    unsigned count = 0;
    int roll = openat(folder->descriptor, ROLL, O_RDONLY | O_CLOEXEC);
    if (roll < 0)
        return true;
    lseek(roll, sizeof folder->job, SEEK_SET);
    for (ssize_t length; (length = read(roll, marks, sizeof marks)) > 0;)
        while (length--)
            count += marks[length] != 0;
    close(roll);
    return count >= folder->rank_count;
}

/* A short program can end on rank 0 before others have started. They get less time than running
 * ones, since they may not be under cudahook at all. A file system with no locks, or with locks for
 * each node, only makes the summary come early. */
void ch_folder_close(struct ch_folder *folder, bool wait_for_others)
{
    enum { NAP_US = 20000, NAPS_TO_COME = 100, NAPS_TO_END = 500 };
    for (int nap = 0; wait_for_others && folder->rank == 0 && nap < NAPS_TO_END; nap++) {
        if ((nap >= NAPS_TO_COME || all_have_come(folder)) &&
            (flock(folder->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK))
            break;
        usleep(NAP_US);
    }
    close(folder->descriptor);
}
