#include "services/sass/nvdisasm.h"

#include "base/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's standard streams are files in memory, so nothing can block or be left behind. */
enum { STREAM_COUNT = 3 };

static bool is_in(char path[PATH_MAX], const char *folder, size_t length, const char *below)
{
    int needed = snprintf(path, PATH_MAX, "%.*s%s/nvdisasm", (int)length, folder, below);
    return length && needed < PATH_MAX && access(path, X_OK) == 0;
}

/* Where quickstart puts it: in the bin folder of the tree that has this library, or this command.
 */
static bool is_installed_with_us(char path[PATH_MAX])
{
    static const char anchor;
    Dl_info library;
    char place[PATH_MAX];
    const char *files[] = {dladdr(&anchor, &library) ? library.dli_fname : "", "/proc/self/exe"};
    for (size_t i = 0; i < CH_COUNT_OF(files); i++) {
        const char *slash =
            strchr(files[i], '/') && realpath(files[i], place) ? strrchr(place, '/') : NULL;
        if (slash && is_in(path, place, (size_t)(slash - place), "/../bin"))
            return true;
    }
    return false;
}

ch_status ch_nvdisasm_find(char path[PATH_MAX])
{
    const char *given = ch_setting_text(CH_SETTING_NVDISASM);
    if (*given) {
        snprintf(path, PATH_MAX, "%s", given);
        if (access(path, X_OK) == 0)
            return CH_OK;
        return ch_fail(CH_EINVAL, "PAPI_CUDAHOOK_NVDISASM=%.200s: %s", given, strerror(errno));
    }
    for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
        size_t length = strcspn(at, ":");
        if (is_in(path, at, length, ""))
            return CH_OK;
        at += length;
    }
    const char *roots[] = {getenv("CUDA_ROOT"), getenv("CUDA_HOME"), CH_CUDA_ROOT,
                           "/usr/local/cuda"};
    for (size_t i = 0; i < CH_COUNT_OF(roots); i++)
        if (roots[i] && is_in(path, roots[i], strlen(roots[i]), "/bin"))
            return CH_OK;
    if (is_installed_with_us(path))
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT, "the CUDA Toolkit's nvdisasm is needed: put it on "
                                  "PATH, or name it in PAPI_CUDAHOOK_NVDISASM");
}

static ch_status system_failure(const char *action, int error)
{
    return ch_fail(CH_ESYSTEM, "cannot %s nvdisasm: %s", action, strerror(error));
}

/* Above the standard numbers, which the program may have closed. */
static int open_stream(void)
{
    int low = memfd_create("cudahook", MFD_CLOEXEC);
    if (low < 0)
        return low;
    int high = fcntl(low, F_DUPFD_CLOEXEC, STREAM_COUNT);
    close(low);
    return high;
}

static ch_status write_cubin(int file, const struct ch_elf *elf)
{
    for (size_t done = 0; done < elf->size;) {
        ssize_t written = pwrite(file, elf->bytes + done, elf->size - done, (off_t)done);
        if (written < 0 && errno != EINTR)
            return system_failure("pass the cubin to", errno);
        done += written > 0 ? (size_t)written : 0;
    }
    return CH_OK;
}

/* The exit status is not used, since the program may reap the child first. */
static ch_status run(const int streams[STREAM_COUNT], size_t symbol)
{
    char path[PATH_MAX], index[24];
    CH_TRY(ch_nvdisasm_find(path));
    snprintf(index, sizeof index, "%zu", symbol);
    char *arguments[] = {path, "-c", "-gi", "-ndf", "-fun", index, "/proc/self/fd/0", NULL};
    char *environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return system_failure("start", error);
    for (int i = 0; !error && i < STREAM_COUNT; i++)
        error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    pid_t child = 0;
    if (!error)
        error = posix_spawn(&child, path, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return system_failure("start", error);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return CH_OK;
}

static ch_status parse_output(int file, struct ch_sass_listing *listing)
{
    struct stat facts;
    if (fstat(file, &facts) != 0 || ftruncate(file, facts.st_size + 1) != 0)
        return system_failure("read from", errno);
    size_t size = (size_t)facts.st_size + 1;
    char *printed = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (printed == MAP_FAILED)
        return system_failure("read from", errno);
    ch_status status = ch_sass_listing_parse(listing, printed);
    munmap(printed, size);
    return status;
}

static ch_status pass_on_complaint(int file)
{
    char text[200] = "";
    if (pread(file, text, sizeof text - 1, 0) <= 0)
        return ch_fail(CH_EFORMAT, "nvdisasm did not list the whole kernel");
    return ch_fail(CH_EFORMAT, "nvdisasm did not list the whole kernel: %.*s",
                   (int)strcspn(text, "\n"), text);
}

ch_status ch_nvdisasm_list(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                           struct ch_sass_listing *listing)
{
    *listing = (struct ch_sass_listing){0};
    int streams[STREAM_COUNT];
    ch_status status = CH_OK;
    for (int i = 0; i < STREAM_COUNT; i++)
        if ((streams[i] = open_stream()) < 0)
            status = system_failure("make a file for", errno);
    if (status == CH_OK)
        status = write_cubin(streams[STDIN_FILENO], elf);
    if (status == CH_OK)
        status = run(streams, kernel->symbol);
    if (status == CH_OK)
        status = parse_output(streams[STDOUT_FILENO], listing);
    if (status == CH_OK &&
        listing->instructions.count * CH_INSTRUCTION_BYTES != kernel->text.sh_size)
        status = pass_on_complaint(streams[STDERR_FILENO]);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return status;
}
