// Our side of the benchmarks of replay, and the workload for the peer. Times are in milliseconds.
#include "bench.h"

#include <cuda_profiler_api.h>

constexpr size_t ballast_bytes = (size_t)16 << 30;

static float *allocate_ballast()
{
    return zeros(ballast_bytes / sizeof(float));
}

// The time for so many launches and one read. A run that missed any would be no figure.
static double time_window(const Counters &counters, float *x, int launches, int runs)
{
    return median_milliseconds(runs, [&] {
        Values values = counters.during([&] { launch_add_one(x, launches, elements); });
        tap_require(values[MEASURED] == launches);
    });
}

static void time_small_kernels(const std::string &engine)
{
    Counters work(set_work()), nine(set_nine());
    float *x = zeros(elements);
    for (std::string memory : {"", "_ballast"}) {
        if (!memory.empty())
            allocate_ballast();
        double start_up = milliseconds([&] { work.start(); });
        if (memory.empty())
            report(engine + "_first_start", start_up);
        report(engine + "_work" + memory, time_window(work, x, 1000, 3) / 1000);
        work.stop();
        nine.start();
        time_window(nine, x, 60, 1);
        report(engine + "_nine" + memory, milliseconds([&] {
                                              tap_require(nine.during([&] {
                                                  launch_add_one(x, 1000, elements);
                                              })[MEASURED] == 1000);
                                          }) / 1000);
        nine.stop();
    }
}

static void time_one_pass()
{
    Counters counters({INSTRUCTIONS, DRAM_READ});
    float *x = zeros(elements);
    counters.start();
    report("live_thousand", time_window(counters, x, 1000, 15));
    report("live_single", time_window(counters, x, 1, 25));
    std::vector<long long> values(counters.names.size());
    report("idle_read_us", median_milliseconds(9, [&] {
               for (int i = 0; i < 1000; i++)
                   PAPI_read(counters.set, values.data());
           }));
    counters.stop();
}

static double time_one_launch(const Counters &counters, float *x)
{
    counters.start();
    double time = time_window(counters, x, 1, 7);
    counters.stop();
    return time;
}

// The kernel's 4 MB lie beside 16 GiB, and then among 100,000 allocations.
static void time_tracked_backup()
{
    Counters work(set_work());
    float *x = zeros(elements);
    double alone = time_one_launch(work, x);
    float *large = allocate_ballast();
    report("backup", time_one_launch(work, x) - alone);
    float *copy = allocate_ballast();
    report("sweep", median_milliseconds(3, [&] {
               CUDA(cudaMemcpy(copy, large, ballast_bytes, cudaMemcpyDeviceToDevice));
               CUDA(cudaDeviceSynchronize());
           }));
    for (int i = 0; i < 100000; i++)
        CUDA(cudaMalloc(&copy, 512));
    work.start();
    report("many_allocations_work", time_window(work, x, 1000, 3) / 1000);
    work.stop();
}

static double resident_megabytes()
{
    long total = 0, resident = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    tap_require(file && fscanf(file, "%ld %ld", &total, &resident) == 2); // NOLINT(cert-err34-c)
    fclose(file);
    return (double)(resident * sysconf(_SC_PAGESIZE)) / (1 << 20);
}

static void watch_memory()
{
    Counters counters({INSTRUCTIONS, "lts__t_sector_hit_rate.pct"});
    float *x = zeros();
    counters.start();
    launch_add_one(x, 100000);
    report("memory_100k", resident_megabytes());
    launch_add_one(x, 900000);
    report("memory_1m", resident_megabytes());
    Values values = counters.stop();
    tap_require(values[MEASURED] == 1000000 && values[PASSES] > 0);
}

static void time_launches_after_stop()
{
    time_launches_after("launch",
                        [] { Counters(set_work()).count([] { launch_add_one(zeros()); }); });
}

static void time_start_up()
{
    zeros();
    const Counters *counters = nullptr;
    report("add_nine", milliseconds([&] { counters = new Counters(set_nine(), false); }));
    delete counters;
}

// For ncu: the time a launch, after one to warm up. A range replay needs the profiler calls.
static void run_plain(int launches, bool with_ballast)
{
    float *x = zeros(elements);
    if (with_ballast)
        allocate_ballast();
    auto run = [&](int count) {
        CUDA(cudaProfilerStart());
        launch_add_one(x, count, elements);
        CUDA(cudaProfilerStop());
        CUDA(cudaDeviceSynchronize());
    };
    run(1);
    report("per_launch", milliseconds([&] { run(launches); }) / launches);
}

// For `cudahook run`. The free makes it finish what it has put off.
static void run_small_kernels()
{
    float *x = zeros(elements);
    report("per_launch", median_milliseconds(3, [&] {
                             float *marker = zeros();
                             launch_add_one(x, 1000, elements);
                             CUDA(cudaFree(marker));
                         }) / 1000);
}

// A window of one launch, before and after a long one.
static void time_after_long_window()
{
    Counters counters(set_nine());
    float *x = zeros(elements);
    counters.start();
    report("short_before", time_window(counters, x, 1, 3));
    time_window(counters, x, 130, 1);
    report("short_after", time_window(counters, x, 1, 3));
    counters.stop();
}

static void print_names(const Names &names)
{
    for (const std::string &name : names)
        printf("%s%s", name.c_str(), &name == &names.back() ? "\n" : ",");
}

int main(int argc, char **argv)
{
    tap_require_gpu();
    std::string mode = argc > 1 ? argv[1] : "";
    const std::map<std::string, void (*)()> modes = {
        {"tracked", [] { time_small_kernels("tracked"); }},
        {"checkpoint", [] { zeros(), time_small_kernels("checkpoint"); }},
        {"live", time_one_pass},
        {"backup", time_tracked_backup},
        {"memory", watch_memory},
        {"after_stop", time_launches_after_stop},
        {"start_up", time_start_up},
        {"small", run_small_kernels},
        {"long_window", time_after_long_window},
        {"work", [] { print_names(set_work()); }},
        {"nine", [] { print_names(set_nine()); }},
    };
    if (mode == "plain" && argc > 2)
        run_plain((int)strtol(argv[2], nullptr, 10), argc > 3);
    else if (modes.count(mode))
        modes.at(mode)();
    else
        return fprintf(stderr, "%s is run by replay.sh\n", argv[0]), EXIT_FAILURE;
}
