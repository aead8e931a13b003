/* What is in a process's file after each way that the process, or its disk, can end. */
#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { FEW = 1000, MANY = 200000, THREADS = 4, DISK_SIZE = 100001 };

static const char *folder;
static _Atomic long disk_room = LONG_MAX;
static atomic_bool disk_is_stalled;

/* Stands in for the C library's, to play a disk that fills up or stops answering. */
ssize_t write(int descriptor, const void *bytes, size_t size) // NOLINT(readability-inconsistent-*)
{
    if (descriptor > STDERR_FILENO) {
        while (disk_is_stalled)
            usleep(1000);
        size = CH_MIN(size, (size_t)disk_room);
        disk_room -= (long)size;
    }
    errno = ENOSPC;
    return size ? syscall(SYS_write, descriptor, bytes, size) : -1;
}

static void open_store(void)
{
    if (ch_store_open(folder) != CH_OK)
        _exit(EXIT_FAILURE);
}

static void write_calls(uint32_t thread, uint64_t first, uint64_t count)
{
    ch_string_id name = ch_store_string("cuLaunchKernel");
    for (uint64_t i = first; i < first + count; i++) {
        struct ch_record_call call = {.correlation = i, .thread = thread, .name = name};
        ch_store_write(&call);
    }
}

static void write_few(void)
{
    open_store();
    write_calls(0, 0, FEW);
}

static void write_few_and_wait(void)
{
    write_few();
    sleep(1);
}

static void write_last(void)
{
    write_calls(0, FEW, 1);
}

static void end_by_exit(void)
{
    atexit(write_last);
    write_few();
}

static void end_by_quick_exit(void)
{
    write_few_and_wait();
    _exit(EXIT_SUCCESS);
}

static void end_by_crash(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    write_few_and_wait();
    raise(SIGSEGV);
}

static void end_by_kill(void)
{
    write_few_and_wait();
    raise(SIGKILL);
}

static void fill_the_disk(void)
{
    disk_room = DISK_SIZE;
    open_store();
    write_calls(0, 0, MANY);
}

static void pass_the_size_limit(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){DISK_SIZE, DISK_SIZE});
    close(STDERR_FILENO); /* it may be a log that is already past the limit */
    open_store();
    write_calls(0, 0, MANY);
}

static void stall_the_disk(void)
{
    open_store();
    disk_is_stalled = true;
    write_calls(0, 0, 5 * MANY);
    disk_is_stalled = false;
}

static void *write_from_thread(void *number)
{
    write_calls(*(uint32_t *)number, 0, MANY);
    return NULL;
}

static void write_from_threads(void)
{
    pthread_t threads[THREADS];
    uint32_t numbers[THREADS];
    open_store();
    for (uint32_t i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, write_from_thread, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void fork_a_child(void)
{
    write_few();
    if (fork() == 0) {
        write_calls(0, 0, FEW);
        exit(EXIT_SUCCESS);
    }
    wait(NULL);
    write_last();
}

static void reuse_our_descriptor(void)
{
    int ends[2];
    char byte;
    write_few();
    ch_store_flush();
    for (int descriptor = STDERR_FILENO + 1; descriptor < 64; descriptor++)
        close(descriptor);
    if (pipe2(ends, O_NONBLOCK))
        _exit(EXIT_FAILURE);
    for (int descriptor = ends[1] + 1; descriptor < 64; descriptor++)
        dup2(ends[1], descriptor);
    write_last();
    ch_store_flush();
    if (read(ends[0], &byte, 1) > 0)
        _exit(EXIT_FAILURE);
}

static struct scenario {
    const char *name;
    void (*play)(void);
    int signal;
    bool complete;
    uint64_t calls; /* in the file, or counted as dropped; 0 for those that fit the disk */
    bool drops;
    pid_t child;
} scenarios[] = {
    {"exit", end_by_exit, .complete = true, .calls = FEW + 1},
    {"_exit", end_by_quick_exit, .calls = FEW},
    {"a crash", end_by_crash, SIGSEGV, .calls = FEW},
    {"SIGKILL", end_by_kill, SIGKILL, .calls = FEW},
    {"a full disk", fill_the_disk, .calls = 0},
    {"a limit on file size", pass_the_size_limit, .calls = 0},
    {"a stalled disk", stall_the_disk, .complete = true, .calls = 5 * MANY, .drops = true},
    {"threads", write_from_threads, .complete = true, .calls = THREADS * MANY},
    {"a fork", fork_a_child, .complete = true, .calls = FEW + 1},
    {"closed descriptors", reuse_our_descriptor, .complete = true, .calls = FEW + 1},
};

struct tally {
    uint64_t next[THREADS], wrong, first_offset;
};

static ch_status check_call(void *context, const struct ch_process *process,
                            const struct ch_record *record)
{
    struct tally *tally = context;
    const struct ch_record_call *call = &record->call;
    tally->first_offset = tally->first_offset ? tally->first_offset : record->offset;
    tally->wrong += call->correlation != tally->next[call->thread % THREADS]++ ||
                    strcmp(ch_process_string(process, call->name), "cuLaunchKernel") != 0;
    return CH_OK;
}

static void check_scenario(const struct scenario *scenario)
{
    int status = 0;
    struct tally tally = {0};
    tap_require(waitpid(scenario->child, &status, 0) > 0);
    tap_equal(status & ~WCOREFLAG, scenario->signal, "%s: the program ends in its own way",
              scenario->name);
    struct ch_run *run = run_of(folder);
    const struct ch_process *process = run->processes.items;
    tap_require(run->processes.count == 1 &&
                ch_run_each(run, CH_RECORD_CALL, check_call, &tally) == CH_OK);
    uint64_t fitting = (DISK_SIZE - tally.first_offset) / sizeof(struct ch_record_call);
    tap_equal(process->complete, scenario->complete, "%s: the file is %scomplete", scenario->name,
              scenario->complete ? "" : "in");
    tap_equal(process->counts[CH_RECORD_CALL] + process->dropped,
              scenario->calls ? scenario->calls : fitting, "%s: every record is accounted for",
              scenario->name);
    tap_ok(!tally.wrong && scenario->drops == (process->dropped > 0),
           "%s: in order, with %s dropped", scenario->name, scenario->drops ? "some" : "none");
    ch_run_close(run);
}

static void test_scenarios(const char *parent)
{
    char path[PATH_MAX];
    folder = path;
    for (size_t i = 0; i < CH_COUNT_OF(scenarios); i++) {
        snprintf(path, sizeof path, "%s/new/%zu", parent, i);
        scenarios[i].child = fork();
        if (scenarios[i].child == 0) {
            scenarios[i].play();
            exit(EXIT_SUCCESS);
        }
    }
    for (size_t i = 0; i < CH_COUNT_OF(scenarios); i++) {
        snprintf(path, sizeof path, "%s/new/%zu", parent, i);
        check_scenario(&scenarios[i]);
    }
    folder = parent;
}

static void write_name_and_record(void)
{
    ch_store_error("at exit", "", 0, "");
}

static void exit_now(int number)
{
    exit(number == SIGPROF ? EXIT_SUCCESS : EXIT_FAILURE); // NOLINT(bugprone-signal-handler,cert-*)
}

static void test_exit_from_handler(const char *path)
{
    int hung = 0, status = 0;
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            folder = path;
            write_few();
            atexit(write_name_and_record);
            signal(SIGPROF, exit_now);
            alarm(10);
            setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
            for (;;)
                write_last();
        }
        hung += wait(&status) < 0 || status != 0;
    }
    tap_equal(hung, 0, "exit() from a signal handler does not hang");
}

static void test_files_and_names(void)
{
    char text[64];
    setenv("OMPI_COMM_WORLD_RANK", "12", 1);
    setenv("SLURM_PROCID", "3", 1);
    setenv("RANK", "5", 1);
    unsetenv("LOCAL_RANK");
    ch_scope_id scope = ch_store_scope(ch_store_scope(0, 0, ch_store_string("step")),
                                       ch_store_string("net"), ch_store_string("layer"));
    for (int i = 0; i < 2; i++) {
        errno = EDOM;
        write_few();
        ch_store_close();
        tap_equal(errno, EDOM, "errno is kept");
    }
    struct ch_run *run = run_of(folder);
    tap_require(run->processes.count == 2);
    const struct ch_process *first = run->processes.items, *second = first + 1;
    snprintf(text, sizeof text, "-%d-rank12.cudahook", getpid());
    tap_contains(first->path, text, "a file is named by pid and rank");
    tap_contains(first->path, first->info.host, "and by host");
    tap_contains(second->path, "-rank12.2.cudahook", "a second file does not replace it");
    tap_contains(first->command, "writer", "the command line is kept");
    tap_contains(ch_process_scope_path(second, scope, text, sizeof text), "step/net@layer",
                 "ids from before a file was opened hold in it");
    tap_ok(!strcmp(ch_process_scope_path(second, scope, text, 4), "ste"), "a path is cut to fit");
    ch_run_close(run);
}

static void test_endless_names(const char *path)
{
    enum { NAMES = 300000 };
    char name[32];
    tap_require(ch_store_open(path) == CH_OK);
    ch_string_id early = ch_store_string("early"), last = 0;
    ch_string_id lasting = ch_store_lasting_string("lasting");
    tap_equal(ch_store_string("early"), early, "a name keeps its id");
    for (int i = 1; i <= NAMES; i++) {
        snprintf(name, sizeof name, "step %d", i);
        last = ch_store_string(name);
    }
    ch_string_id again = ch_store_string("early");
    tap_ok(again != early, "until the table is full, and is emptied");
    tap_equal(ch_store_string("lasting"), lasting, "a lasting name keeps it even then");
    ch_store_close();
    struct ch_run *run = run_of(path);
    const struct ch_process *process = run->processes.items;
    tap_ok(!strcmp(ch_process_string(process, early), "early") &&
               !strcmp(ch_process_string(process, again), "early") &&
               !strcmp(ch_process_string(process, last), name),
           "old and new ids both read back");
    ch_run_close(run);
}

static void test_bad_folders(const char *path)
{
    tap_equal(ch_store_open("/dev/null/run"), CH_ESYSTEM, "a folder that cannot be made fails");
    tap_contains(ch_error_text(), "/dev/null: Not a directory", "and says why");
    disk_room = 0;
    tap_equal(ch_store_open(path), CH_ESYSTEM, "a disk that is already full fails");
    tap_contains(ch_error_text(), "No space left", "and says why");
    tap_equal(rmdir(path), 0, "and leaves no empty file");
    disk_room = LONG_MAX;
}

int main(void)
{
    char path[PATH_MAX];
    test_scenarios(folder_new());
    snprintf(path, sizeof path, "%s/signals", folder);
    test_exit_from_handler(path);
    test_files_and_names();
    snprintf(path, sizeof path, "%s/more", folder);
    test_bad_folders(path);
    test_endless_names(path);
    folder_remove(folder);
    return tap_done();
}
