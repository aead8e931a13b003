/*
 * How fast each export streams, and in how much memory. It needs no GPU: it writes made-up runs
 * through the real writer, and times `cudahook export` on them, from its start to its exit.
 */
#include "base/clock.h"
#include "store/folder.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { BATCH = 4096, STREAMS = 4, KERNELS = 64, EVENTS = 11, REPEATS = 3 };

static struct ch_kernel_shape shapes[KERNELS];

static void define_names(bool is_measured)
{
    char name[256];
    for (unsigned i = 0; i < KERNELS; i++) {
        snprintf(name, sizeof name,
                 "void at::native::vectorized_elementwise_kernel<%u, "
                 "at::native::FillFunctor<float>, std::array<char*, 1ul> >(int, float*)",
                 i);
        shapes[i] = (struct ch_kernel_shape){.name = ch_store_string(name),
                                             .grid = {4096, 1, 1},
                                             .block = {256, 1, 1},
                                             .registers = 32};
        snprintf(name, sizeof name,
                 "_ZN2at6native29vectorized_elementwise_kernelILi%uENS0_"
                 "11FillFunctorIfEESt5arrayIPcLm1EEEEviPf",
                 i);
        shapes[i].symbol = ch_store_string(name);
    }
    for (unsigned i = 0; is_measured && i < EVENTS; i++) {
        snprintf(name, sizeof name, "smsp__made_up_metric_%u.sum", i);
        ch_store_write(&((struct ch_record_event){.index = i, .name = ch_store_string(name)}));
    }
}

static void write_measurement(uint64_t i, uint64_t ns)
{
    struct ch_record_launch launch = {.time_ns = ns,
                                      .correlation = i,
                                      .shape = shapes[i % KERNELS],
                                      .occupancy = {100, 8, 64, {8, 8, 16, 32}}};
    struct ch_record_measurement measurement = {.correlation = i};
    double values[EVENTS];
    for (int event = 0; event < EVENTS; event++)
        values[event] = event % 2 ? 100.0 * (double)(i % 997) / 997 : (double)(i * 4096);
    ch_store_write(&launch);
    ch_store_write_with(&measurement, values, sizeof values);
}

/* As CUPTI delivers them: a batch of calls, then the batch's kernels, one stream after another. */
static void write_batch(uint64_t first, uint64_t origin, bool is_measured)
{
    ch_string_id name = ch_store_string("cudaLaunchKernel");
    ch_scope_id scope = ch_store_scope(0, 0, ch_store_string("step"));
    for (uint64_t i = first; i < first + BATCH; i++) {
        uint64_t ns = origin + 4000 * i;
        struct ch_record_call call = {.start_ns = ns,
                                      .end_ns = ns + 3000,
                                      .correlation = i,
                                      .thread = 4242,
                                      .name = name,
                                      .scope = scope};
        ch_store_write(&call);
        if (is_measured)
            write_measurement(i, ns);
    }
    for (uint32_t stream = 0; stream < STREAMS; stream++) {
        for (uint64_t i = first + stream; i < first + BATCH; i += STREAMS) {
            uint64_t ns = origin + 4000 * i + 5000;
            struct ch_record_kernel kernel = {
                .span = {ns, ns + 2000, i, .context = 1, .stream = 7 + stream},
                .shape = shapes[i % KERNELS]};
            ch_store_write(&kernel);
        }
    }
}

/* In a child, so that the memory of the exports does not start from the writer's. */
static uint64_t write_run(const char *folder, uint64_t launches, bool is_measured)
{
    uint64_t batches = launches / BATCH, origin = ch_now_ns();
    int status = 0;
    if (fork() == 0) {
        tap_require(ch_store_open(folder) == CH_OK);
        define_names(is_measured);
        for (uint64_t batch = 0; batch < batches; batch++)
            write_batch(1 + batch * BATCH, origin, is_measured);
        exit(EXIT_SUCCESS);
    }
    tap_require(wait(&status) > 0 && status == 0);
    return batches * BATCH * (is_measured ? 4 : 2);
}

struct cost {
    double seconds, cpu_seconds, megabytes;
};

static double seconds_in(struct timeval time)
{
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

static bool time_export(const char *command, const char *format, const char *folder,
                        struct cost *cost)
{
    char archive[PATH_MAX];
    struct rusage usage;
    int status = 0;
    uint64_t start = ch_now_ns();
    if (fork() == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execlp(command, command, "export", "--format", format, folder, NULL);
        _exit(EXIT_FAILURE);
    }
    tap_require(wait4(-1, &status, 0, &usage) > 0);
    *cost = (struct cost){1e-9 * (double)(ch_now_ns() - start),
                          seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime),
                          (double)usage.ru_maxrss / 1024};
    snprintf(archive, sizeof archive, "%s/otf2", folder);
    folder_remove(archive);
    return status == 0;
}

static void measure(const char *command, uint64_t launches, bool is_measured)
{
    static const char *const formats[] = {"csv", "chrome", "otf2"};
    const char *folder = folder_new();
    double millions = 1e-6 * (double)write_run(folder, launches, is_measured);
    for (size_t i = 0; i < CH_COUNT_OF(formats); i++) {
        struct cost cost, best = {0};
        for (int repeat = 0; repeat < REPEATS && time_export(command, formats[i], folder, &cost);
             repeat++)
            best = !repeat || cost.seconds < best.seconds ? cost : best;
        printf("%-9s %9.1f  %-7s", is_measured ? "11 events" : "traced", millions, formats[i]);
        if (best.seconds > 0)
            printf("%10.2f %14.2f %9.1f\n", millions / best.seconds, millions / best.cpu_seconds,
                   best.megabytes);
        else
            puts("    failed");
        fflush(stdout);
    }
    folder_remove(folder);
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "cudahook";
    puts("run       M records  format  M a second  M a CPU second   peak MB");
    fflush(stdout);
    measure(command, 500000, false);
    measure(command, 2000000, false);
    measure(command, 500000, true);
    return EXIT_SUCCESS;
}
