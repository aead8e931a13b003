/* Memory that another thread or process can see: nobody loses a write, or sees a replay. */
#include "fake/rules.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum habit { BUSY, NAPS, WAITS_WITH_TIMEOUT, WAITS };

static struct {
    pthread_t thread;
    enum habit habit;
    sem_t woken;
    atomic_bool has_started, is_done;
} other;

static void *behave(void *unused)
{
    other.has_started = true;
    while (!other.is_done) {
        if (other.habit == NAPS)
            usleep(100);
        else if (other.habit == WAITS_WITH_TIMEOUT)
            sem_timedwait(&other.woken, &(struct timespec){.tv_sec = time(NULL) + 1000});
        else if (other.habit == WAITS)
            sem_wait(&other.woken);
    }
    return unused;
}

static void start_thread(enum habit habit)
{
    other.habit = habit;
    sem_init(&other.woken, 0, 0);
    expect_equal(pthread_create(&other.thread, NULL, behave, NULL), 0);
    while (!other.has_started)
        usleep(100);
}

static void end_thread(void)
{
    other.is_done = true;
    sem_post(&other.woken);
    pthread_join(other.thread, NULL);
}

static uint32_t *batch, loader_writes;

/* Stands for what the other thread writes while each kernel runs, in replays too. */
static int64_t increment_beside_a_loader(const void *arguments)
{
    batch[WORDS + loader_writes++ % WORDS]++;
    return increment_body(arguments);
}

static void expect_no_write_lost(void)
{
    for (uint32_t i = 0; i < WORDS; i++)
        expect_equal(batch[WORDS + i], i < loader_writes);
}

enum use { UNRELATED, MIRRORED, OTHER_HALF, MANAGED, USES };

static void beside_a_loader(int variant)
{
    enum use use = variant / ATTACHES;
    start_program(variant % ATTACHES);
    batch = (use == MANAGED ? allocate_managed : allocate_pinned)(2 * BYTES);
    x = use == OTHER_HALF ? (uintptr_t)batch : allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    CUfunction kernel = make_kernel("beside_a_loader", increment_beside_a_loader);
    start_thread(NAPS);
    for (int i = 0; i < 4; i++) {
        launch(kernel, NULL, x, use == MIRRORED ? (uintptr_t)batch : 0);
        read_set(set);
    }
    end_thread();
    if (variant % ATTACHES == EARLY && use <= MIRRORED) {
        expect_exact(set);
        expect_silence();
    } else {
        expect_counts(set, 0, 0, 4);
        expect_message("another thread");
    }
    expect_words(x, 4);
    expect_no_write_lost();
}

static unsigned deliveries;

/* The host takes the message at once, so the memory ends as it began. */
static int64_t post(const void *arguments)
{
    deliveries += fake_reach(~((const struct arguments *)arguments)->x, sizeof(uint32_t)) != NULL;
    return book(1);
}

static void hidden_mailbox(int attach)
{
    struct ch_set *set = begin(attach);
    CUdeviceptr box = (uintptr_t)allocate_pinned(sizeof(uint32_t));
    CUfunction kernel = make_kernel("post", post);
    start_thread(NAPS);
    for (int i = 0; i < 3; i++) {
        increment(x, 1);
        launch(kernel, NULL, ~box, 0);
        read_set(set);
    }
    end_thread();
    fake_let_time_pass();
    expect_equal(deliveries, 3);
    /* Once each has had a window to itself, the innocent kernel has its values again. */
    expect_equal(read_set(set).measured, attach == EARLY ? 2 : 0);
}

static void hidden_pointer_when_alone(int attach)
{
    struct ch_set *set = begin(attach);
    uint32_t *words = allocate_pinned(BYTES);
    launch(kernels.hidden, NULL, ~(uintptr_t)words, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("launch it again");
    launch(kernels.hidden, NULL, ~(uintptr_t)words, 0);
    words[0] += 10;
    expect_counts(set, 1, 501, 1);
    expect_equal(words[0], 12);
}

static void who_is_alone(int habit)
{
    struct ch_set *set = begin(EARLY);
    uint32_t *words = allocate_managed(BYTES);
    start_thread(habit);
    increment((uintptr_t)words, 2);
    expect_counts(set, habit == WAITS ? 2 : 0, habit == WAITS ? 1001 : 0, habit == WAITS ? 0 : 2);
    end_thread();
    OK(cuCtxSynchronize());
    increment((uintptr_t)words, 1);
    expect_equal(read_set(set).measured, habit == WAITS ? 3 : 1);
    expect_equal(words[0], 3);
}

static void *count_on_managed(void *unused)
{
    struct ch_set *set = begin(EARLY);
    increment((uintptr_t)allocate_managed(BYTES), 2);
    expect_exact(set);
    return unused;
}

static void a_joining_thread_is_no_company(int unused)
{
    pthread_t thread;
    (void)unused;
    expect_equal(pthread_create(&thread, NULL, count_on_managed, NULL), 0);
    pthread_join(thread, NULL);
}

static void vouched(int attach)
{
    set_setting("ALONE", "1");
    struct ch_set *set = begin(attach);
    start_thread(NAPS);
    increment((uintptr_t)allocate_managed(BYTES), 2);
    expect_exact(set);
    end_thread();
}

static void watches_end_when_alone(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    uint32_t *staging = allocate_pinned(BYTES);
    for (uint32_t i = 0; i < 4; i++) {
        increment(x, 3);
        expect_exact(set);
        staging[0]++;
    }
    expect_equal(staging[0], 4);
    expect_equal(fake_usage().passes - (uint64_t)read_set(set).passes, 1);
    increment(x, 1);
    staging[0]++;
    increment(x, 1);
    expect_exact(set);
    expect_equal(staging[0], 5);
}

/* A kernel that has been cleared uses pinned memory after all, or a thread wakes up. */
enum surprise { KERNEL_TURNS, THREAD_WAKES, THREAD_WAKES_AND_WRITES, SURPRISES };

static void surprise_in_an_unwatched_window(int variant)
{
    enum surprise surprise = variant / ATTACHES;
    struct ch_set *set = begin(variant % ATTACHES);
    batch = allocate_pinned(2 * BYTES);
    CUfunction kernel = surprise == THREAD_WAKES_AND_WRITES
                            ? make_kernel("beside_a_loader", increment_beside_a_loader)
                            : kernels.hidden;
    CUdeviceptr argument = kernel == kernels.hidden ? ~x : x;
    launch(kernel, NULL, argument, 0);
    expect_exact(set);
    memset(batch, 0, 2 * BYTES);
    loader_writes = 0;
    launch(kernel, NULL, surprise == KERNEL_TURNS ? ~(uintptr_t)batch : argument, 0);
    if (surprise != KERNEL_TURNS)
        start_thread(NAPS);
    bool is_safe = surprise == KERNEL_TURNS && variant % ATTACHES == EARLY;
    expect_equal(read_set(set).unmeasured, !is_safe);
    expect_equal(batch[0], surprise == KERNEL_TURNS);
    if (surprise == KERNEL_TURNS)
        return;
    launch(kernel, NULL, argument, 0);
    expect_equal(read_set(set).unmeasured, variant % ATTACHES == EARLY ? 1 : 2);
    end_thread();
    expect_no_write_lost();
}

enum segment { ANONYMOUS, NAMED, SEGMENTS };

static void segment_of_another_process(int variant)
{
    int file = variant / ATTACHES == NAMED ? memfd_create("segment", 0) : -1;
    expect(file < 0 || ftruncate(file, 2 * BYTES) == 0);
    batch = mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE,
                 MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    pid_t child = file < 0 ? fork() : -1;
    if (!child)
        _exit(pause());
    start_program(variant % ATTACHES);
    OK(cuMemHostRegister(batch, 2 * BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("beside_a_loader", increment_beside_a_loader), NULL, (uintptr_t)batch, 0);
    struct reading reading = read_set(set);
    if (child > 0)
        kill(child, SIGKILL);
    expect_counts_at(HERE, reading, 0, 0, 1);
    expect_message("another process");
    expect_words((uintptr_t)batch, 1);
    expect_no_write_lost();
}

/* Work that is queued in another context may have its target in memory that is rolled back. */
static void other_contexts_are_drained(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY);
    struct ch_set *set = start_counting(REPLAYED);
    use_device(1);
    uint32_t *words = allocate_pinned(BYTES);
    increment(allocate_zeroed(BYTES), 1);
    OK(cuMemsetD32Async((uintptr_t)words, 7, WORDS, NULL));
    OK(cuCtxSetCurrent(first));
    increment((uintptr_t)words, 1);
    expect_counts(set, 2, 500 + 507, 0);
    expect_equal(words[0], 8);
}

/* The fake ends the case where a copy of it would fault. */
static void registered_memory_is_out_of_reach(int unused)
{
    static uint32_t registered[WORDS];
    (void)unused;
    struct ch_set *set = begin(EARLY);
    uint32_t *pinned = allocate_pinned(BYTES);
    OK(cuMemHostRegister(registered, BYTES, 0));
    fake_hide_from_gpu(registered);
    increment((uintptr_t)pinned, 1);
    expect_exact(set);
    expect_equal(pinned[0], 1);
}

enum origin { REGISTERED, OF_ANOTHER_CONTEXT, NOT_DESCRIBED, ORIGINS };

static void memory_in_reach_is_rolled_back(int origin)
{
    static uint32_t registered[WORDS];
    uint32_t *words = registered;
    CUcontext context = start_program(EARLY);
    if (origin == OF_ANOTHER_CONTEXT) {
        create_context(0);
        words = allocate_pinned(BYTES);
        OK(cuCtxSetCurrent(context));
    } else {
        OK(cuMemHostRegister(registered, BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
    }
    struct ch_set *set = start_counting(REPLAYED);
    fake_fail_function(origin == NOT_DESCRIBED ? "cuPointerGetAttributes" : NULL);
    increment((uintptr_t)words, 1);
    expect_exact(set);
    expect_equal(fake_failed_function() != NULL, origin == NOT_DESCRIBED);
    expect_equal(words[0], 1);
}

int main(int argc, char **argv)
{
    static const char *const uses[USES] = {"other pinned memory", "a mirror that it points to",
                                           "the rest of its own pinned buffer", "managed memory"};
    static const char *const habits[] = {"is busy", "naps", "waits with a timeout",
                                         "waits for another"};
    static const char *const surprises[SURPRISES] = {"a kernel turns to pinned memory",
                                                     "a thread wakes", "a thread wakes and writes"};
    static const struct named_case with_both_backups[] = {
        {hidden_mailbox, "a message through a hidden pointer is delivered once"},
        {hidden_pointer_when_alone, "alone, such a kernel is measured from its second launch"},
        {vouched, "a user can vouch for the other threads"},
    };
    static const char *const origins[ORIGINS] = {"is registered", "another context has pinned",
                                                 "the driver fails to describe"};
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    for (int i = 0; i < USES * ATTACHES; i++)
        run_case(beside_a_loader, i, "a kernel beside a thread that writes %s, %s",
                 uses[i / ATTACHES], attach_names[i % ATTACHES]);
    for (int habit = BUSY; habit <= WAITS; habit++)
        run_case(who_is_alone, habit, "managed memory beside a thread that %s", habits[habit]);
    run_case(a_joining_thread_is_no_company, 0, "and beside one that joins the caller");
    run_case(watches_end_when_alone, 0, "alone, a kernel is watched only once");
    for (int i = 0; i < SURPRISES * ATTACHES; i++)
        run_case(surprise_in_an_unwatched_window, i, "%s in an unwatched window, %s",
                 surprises[i / ATTACHES], attach_names[i % ATTACHES]);
    for (int i = 0; i < SEGMENTS * ATTACHES; i++)
        run_case(segment_of_another_process, i, "a registered %s segment is not rolled back, %s",
                 i / ATTACHES ? "named" : "anonymous", attach_names[i % ATTACHES]);
    run_case(other_contexts_are_drained, false, "another context's work ends before a backup");
    run_case(registered_memory_is_out_of_reach, 0, "host memory that is not mapped is not saved");
    for (int i = 0; i < ORIGINS; i++)
        run_case(memory_in_reach_is_rolled_back, i, "host memory that %s is saved", origins[i]);
    return cases_end();
}
