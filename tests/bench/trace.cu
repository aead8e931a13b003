// Times empty launches in one way, named by the argument, and prints "name value" lines.
#include "bench.h"
#include "recorded.h"

#include <cupti.h>
#include <sys/resource.h>
#include <sys/wait.h>

constexpr int launches = 1000000, rounds = 10;

static __global__ void empty()
{
}

static double launch_us(int count)
{
    return 1000.0 / count * milliseconds([count] {
               for (int i = 0; i < count; i++)
                   empty<<<1, 1>>>();
               CUDA(cudaDeviceSynchronize());
           });
}

static void measure(const std::string &name)
{
    CUDA(cudaFree(nullptr));
    double sum = 0;
    for (int i = 0; i < rounds; i++)
        sum += launch_us(launches / rounds);
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    report(name + "_us", sum / rounds);
    report(name + "_mb", (double)usage.ru_maxrss / 1024);
}

static void trace_with_bare_cupti()
{
    auto request = [](uint8_t **buffer, size_t *size, size_t *most_records) {
        *size = 1 << 20;
        *buffer = static_cast<uint8_t *>(malloc(*size));
        *most_records = 0;
    };
    auto discard = [](CUcontext, uint32_t, uint8_t *buffer, size_t, size_t) { free(buffer); };
    CUDA(cuptiActivityRegisterCallbacks(request, discard));
    CUDA(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    measure("bare");
}

static void write_timeline()
{
    int status = -1;
    recorded_folder();
    setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    if (fork() == 0) {
        start_papi();
        measure("timeline");
        exit(EXIT_SUCCESS);
    }
    tap_require(wait(&status) > 0 && status == 0 && recorded_load() && recorded_is_complete());
    size_t missing = launches - std::min<size_t>(recorded_count(CH_RECORD_KERNEL), launches);
    report("lost", (double)std::max<uint64_t>(missing, recorded_dropped()));
}

static void read_trace_events()
{
    constexpr int reads = 1000;
    Counters counters({"trace.kernel_count", "trace.kernel_ns"}, false);
    long long values[2];
    auto repeat = [&](bool launches_first) {
        return 1000.0 / reads * median_milliseconds(3, [&] {
                   for (int i = 0; i < reads; i++) {
                       if (launches_first)
                           empty<<<1, 1>>>();
                       PAPI_read(counters.set, values);
                   }
               });
    };
    launch_us(1000);
    report("before_start_us", launch_us(launches / rounds));
    counters.start();
    report("events_us", launch_us(launches / rounds));
    report("read_us", repeat(true));
    report("idle_read_us", repeat(false));
    counters.stop();
    report("after_stop_us", launch_us(launches / rounds));
}

int main(int argc, char **argv)
{
    std::string way = argc > 1 ? argv[1] : "";
    tap_require_gpu();
    if (way == "bare")
        trace_with_bare_cupti();
    else if (way == "timeline")
        write_timeline();
    else if (way == "events")
        read_trace_events();
    else
        measure("plain");
    return EXIT_SUCCESS;
}
