#include "record/writer.h"

#include "base/clock.h"
#include "base/process.h"
#include "record/identity.h"
#include "record/intern.h"
#include "record/spool.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MAX_COMMAND_LINE = 8192 };

static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER; /* before the store's other locks */
static _Atomic pid_t owner;
static char path[PATH_MAX];

static void in_forked_child(void)
{
    open_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ch_intern_after_fork();
    ch_spool_forget();
}

__attribute__((constructor)) static void watch_process(void)
{
    ch_process_on(CH_IN_FORKED_CHILD, in_forked_child);
    ch_process_on(CH_AT_END_CLOSE_FILE, ch_store_close);
}

static ch_status open_file(const char *folder)
{
    struct ch_record_process process;
    struct ch_file file;
    char stem[128], command[MAX_COMMAND_LINE];
    ch_identity_describe(&process);
    ch_identity_file_stem(&process, stem, sizeof stem);
    size_t command_size = ch_identity_command_line(command, sizeof command);
    CH_TRY(ch_file_create(&file, folder, stem));
    ch_status status = ch_spool_open(&file, &process, command, command_size);
    if (status == CH_OK) {
        owner = getpid();
        memcpy(path, file.path, sizeof path);
        ch_intern_write_all();
        status = ch_spool_flush();
    } else {
        ch_file_close(&file);
    }
    if (status == CH_OK || ch_spool_is_open()) /* a slow disk may yet answer */
        return CH_OK;
    unlink(file.path);
    return status;
}

ch_status ch_store_open(const char *folder)
{
    int saved_errno = errno;
    pthread_mutex_lock(&open_lock);
    ch_status status = ch_spool_is_open() ? CH_OK : open_file(folder);
    pthread_mutex_unlock(&open_lock);
    errno = saved_errno;
    return status;
}

bool ch_store_is_open(void)
{
    return ch_spool_is_open();
}

const char *ch_store_path(void)
{
    return path;
}

void ch_store_flush(void)
{
    if (ch_spool_is_open())
        (void)ch_spool_flush(); /* the spool reports its own failure */
}

void ch_store_close(void)
{
    int saved_errno = errno;
    if (owner == getpid()) /* not every way to fork runs the handlers */
        ch_spool_close();
    errno = saved_errno;
}

bool ch_store_append(enum ch_record_type type, const void *record, size_t size, const void *tail,
                     size_t tail_size)
{
    return ch_spool_append(type, record, size, tail, tail_size);
}

void ch_store_error(const char *kind, const char *subject, uint64_t count, const char *message)
{
    if (!ch_store_is_open())
        return;
    struct ch_record_error error = {.time_ns = ch_now_ns(),
                                    .count = count,
                                    .kind = ch_store_string(kind),
                                    .subject = ch_store_string(subject),
                                    .message = ch_store_string(message)};
    ch_store_write(&error);
}

void ch_store_dropped(const char *cause, uint64_t count)
{
    if (!ch_store_is_open() || !count)
        return;
    struct ch_record_dropped dropped = {
        .time_ns = ch_now_ns(), .count = count, .cause = ch_store_string(cause)};
    ch_store_write(&dropped);
}
