#include "record/file.h"

#include "format/records.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool make_folder(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return true;
    int error = errno;
    struct stat found;
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode))
        return true;
    errno = error == EEXIST ? ENOTDIR : error;
    return false;
}

ch_status ch_folder_create(const char *folder)
{
    char path[PATH_MAX];
    size_t length = strlen(folder);
    if (!length || length >= sizeof path)
        return ch_fail(CH_EINVAL, "the folder's name is %s", length ? "too long" : "empty");
    memcpy(path, folder, length + 1);
    for (size_t i = 1; i <= length; i++) {
        if (folder[i] != '/' && folder[i])
            continue;
        path[i] = '\0';
        if (!make_folder(path))
            return ch_fail(CH_ESYSTEM, "cannot create the folder %s: %s", path, strerror(errno));
        path[i] = folder[i];
    }
    return CH_OK;
}

/* A program that has closed its standard output must not print into our file. */
static int open_above_stdio(const char *path, int flags)
{
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666);
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static int create_numbered(char *path, const char *folder, const char *stem, unsigned number)
{
    char suffix[16] = "";
    if (number > 1)
        snprintf(suffix, sizeof suffix, ".%u", number);
    if (snprintf(path, PATH_MAX, "%s/%s%s" CH_STORE_SUFFIX, folder, stem, suffix) < PATH_MAX)
        return open_above_stdio(path, O_CREAT | O_EXCL);
    errno = ENAMETOOLONG;
    return -1;
}

ch_status ch_file_create(struct ch_file *file, const char *folder, const char *stem)
{
    char absolute[PATH_MAX];
    CH_TRY(ch_folder_create(folder));
    if (!realpath(folder, absolute))
        return ch_fail(CH_ESYSTEM, "cannot use the folder %s: %s", folder, strerror(errno));
    unsigned number = 1;
    do
        file->descriptor = create_numbered(file->path, absolute, stem, number++);
    while (file->descriptor < 0 && errno == EEXIST);
    struct stat created;
    if (file->descriptor < 0 || fstat(file->descriptor, &created))
        return ch_fail(CH_ESYSTEM, "cannot create a file in %s: %s", folder, strerror(errno));
    file->device = created.st_dev;
    file->inode = created.st_ino;
    return CH_OK;
}

/* The program may have closed the descriptor, and got its number again for a file of its own. */
static bool is_still_ours(const struct ch_file *file)
{
    struct stat found;
    return fstat(file->descriptor, &found) == 0 && found.st_dev == file->device &&
           found.st_ino == file->inode;
}

int ch_file_append(struct ch_file *file, const char *bytes, size_t size)
{
    if (size && !is_still_ours(file))
        file->descriptor = open_above_stdio(file->path, 0);
    if (file->descriptor < 0)
        return errno;
    while (size) {
        ssize_t written = write(file->descriptor, bytes, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : ENOSPC;
        bytes += written;
        size -= (size_t)written;
    }
    return 0;
}

void ch_file_close(struct ch_file *file)
{
    if (is_still_ours(file))
        close(file->descriptor);
    file->descriptor = -1;
}

static bool is_run_file(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && !strcmp(suffix, CH_STORE_SUFFIX);
}

bool ch_folder_holds_files(const char *folder)
{
    bool is_found = false;
    DIR *listing = opendir(folder);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nobody else has this listing
    for (const struct dirent *entry; listing && !is_found && (entry = readdir(listing));)
        is_found = is_run_file(entry);
    if (listing)
        closedir(listing);
    return is_found;
}

static int append_all(struct ch_file *file, FILE *source)
{
    char block[1 << 14];
    int error = 0;
    for (size_t size; !error && (size = fread(block, 1, sizeof block, source));)
        error = ch_file_append(file, block, size);
    return ferror(source) ? EIO : error;
}

ch_status ch_file_copy(const char *path, const char *folder)
{
    char stem[NAME_MAX + 1];
    const char *name = strrchr(path, '/') + 1;
    snprintf(stem, sizeof stem, "%.*s", (int)(strlen(name) - strlen(CH_STORE_SUFFIX)), name);
    struct ch_file file;
    CH_TRY(ch_file_create(&file, folder, stem));
    FILE *source = fopen(path, "re");
    int error = source ? append_all(&file, source) : errno;
    if (source)
        fclose(source);
    ch_file_close(&file);
    return error ? ch_fail(CH_ESYSTEM, "cannot copy %.300s to %.300s: %s", path, folder,
                           strerror(error))
                 : CH_OK;
}
