// Threads, contexts, other processes, fork, exit, printf and faults.
#include "add_one.h"
#include "driver.h"
#include "scenario.h"

#include <array>
#include <atomic>
#include <thread>

static __global__ void greet()
{
    printf("hello from the GPU\n");
}

static void threads_with_their_own_sets()
{
    const std::array<Names, 4> sets = {set_work(), Names{FADDS}, Names{FADDS, DURATION},
                                       set_work()};
    std::array<Values, 4> values;
    std::array<float *, 4> x;
    std::vector<std::thread> threads;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, sets.size());
    for (size_t i = 0; i < sets.size(); i++) {
        x[i] = zeros();
        threads.emplace_back([&, i] {
            Counters counters(sets[i]);
            counters.start();
            pthread_barrier_wait(&barrier);
            for (int round = 0; round < 2; round++) {
                launch_add_one(x[i], (int)i + 1, small, cudaStreamPerThread);
                counters.read();
            }
            pthread_barrier_wait(&barrier);
            values[i] = counters.stop();
        });
    }
    for (size_t i = 0; i < sets.size(); i++) {
        threads[i].join();
        expect_launches(values[i], 2 * ((int)i + 1), "thread " + std::to_string(i));
    }
    tap_ok(value_of(x[0]) == 2 && value_of(x[3]) == 8, "their results are right");
}

static void restarts_beside_launches(const Counters &counters)
{
    std::atomic<bool> is_done{false};
    std::array<float *, 2> x = {zeros(), zeros()};
    std::array<int, 2> launches = {};
    std::vector<std::thread> threads;
    threads.reserve(x.size());
    for (size_t i = 0; i < x.size(); i++) {
        threads.emplace_back([&, i] {
            for (; !is_done; launches[i]++)
                launch_add_one(x[i], 1, small, cudaStreamPerThread);
            CUDA(cudaStreamSynchronize(cudaStreamPerThread));
        });
    }
    long long measured = 0, unmeasured = 0, additions = 0;
    for (int round = 0; round < 10; round++) {
        Values values = counters.count([] { usleep(20000); });
        measured += values[MEASURED];
        unmeasured += values[UNMEASURED];
        additions += values[FADDS];
    }
    is_done = true;
    for (std::thread &thread : threads)
        thread.join();
    tap_ok(measured > 0 && unmeasured == 0, "sets start and stop while other threads launch");
    tap_equal(additions, measured * small, "and count the launches that they saw, and no others");
    tap_ok(value_of(x[0]) == launches[0] && value_of(x[1]) == launches[1], "and undo none");
}

static void device_printf(const Counters &counters)
{
    int output = memfd_create("output", 0), saved = dup(STDOUT_FILENO);
    dup2(output, STDOUT_FILENO);
    Values values = counters.count([&] { greet<<<1, 1>>>(); });
    greet<<<1, 1>>>();
    CUDA(cudaDeviceSynchronize());
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    tap_ok(values[MEASURED] == 1 && values[PASSES] > 1, "a kernel that prints is replayed");
    tap_equal(occurrences(read_all(output), "hello"), 2, "and prints once, as does the next");
}

static void forks(const Counters &counters)
{
    float *x = zeros();
    int statuses[3] = {-1, -1, -1};
    Values values = counters.count([&] {
        launch_add_one(x);
        pid_t child = fork();
        if (child == 0) {
            std::vector<long long> raw(counters.names.size());
            _exit(PAPI_read(counters.set, raw.data()) == PAPI_OK);
        }
        waitpid(child, &statuses[0], 0);
        if ((child = fork()) == 0)
            _exit(execl("/bin/sh", "sh", "-c", "exit 0", nullptr));
        waitpid(child, &statuses[1], 0);
        statuses[2] = system("exit 0"); // NOLINT(cert-env33-c): the call is what is tested
        launch_add_one(x);
    });
    tap_ok(!statuses[0] && !statuses[1] && !statuses[2],
           "a child's read is refused; exec and system() work");
    expect_launches(values, 2, "the parent, across forks");
}

static void contexts(const Counters &counters)
{
    float *x = zeros();
    Values values = counters.count([&] {
        launch_add_one(x);
        CUcontext second = create_context();
        float *y = zeros();
        launch_add_one(y, 2);
        tap_equal(value_of(y), 2, "a second context's result is right");
        launch_add_one(y);
        CUDA(DRIVER(cuCtxDestroy)(second));
        CUDA(cudaSetDevice(0));
        launch_add_one(x);
        CUDA(cudaDeviceReset());
        launch_add_one(x = zeros(), 2);
    });
    expect_launches(values, 7, "across two contexts, a destroy and a reset");
    tap_equal(value_of(x), 2, "the result after the reset is right");
}

static void one_process()
{
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    Counters work(set_work()), live({FADDS});
    threads_with_their_own_sets();
    float *x = zeros();
    expect_launches(work.count([&] { std::thread([&] { launch_add_one(x, 3); }).join(); }), 3,
                    "a thread with no set of its own");
    restarts_beside_launches(work);
    restarts_beside_launches(live);
    device_printf(work);
    forks(work);
    contexts(work);
    contexts(live);
    x = zeros();
    work.start();
    launch_add_one(x);
    std::thread([] { exit(EXIT_SUCCESS); }).join();
}

static void fault(const Names &metrics)
{
    Counters counters(metrics);
    float *x = zeros();
    counters.start();
    expect_launches(counters.during([&] { launch_add_one(x); }), 1, "before a fault");
    launch_add_one((float *)64);
    tap_equal(cudaDeviceSynchronize(), cudaErrorIllegalAddress, "the program gets its own error");
    Values values = counters.stop();
    tap_ok(values[UNMEASURED] == 1 && values[FADDS] == small, "and the kernel is unmeasured");
}

static void late_printf_and_fault()
{
    zeros();
    device_printf(Counters(set_work()));
    fault(set_work());
}

static std::string uuid_of_first_gpu()
{
    char uuid[128] = "";
    FILE *tool =
        popen("nvidia-smi --query-gpu=uuid --format=csv,noheader", "r"); // NOLINT(cert-env33-c)
    if (tool && fscanf(tool, "%127s", uuid) != 1)
        uuid[0] = 0;
    if (tool)
        pclose(tool);
    return uuid;
}

static void live_fault_by_uuid()
{
    std::string uuid = uuid_of_first_gpu();
    if (uuid.empty())
        tap_skip("a device chosen by UUID", "no nvidia-smi");
    else
        setenv("CUDA_VISIBLE_DEVICES", uuid.c_str(), 1);
    fault({FADDS});
}

static void no_visible_device()
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    start_papi();
    int set = PAPI_NULL;
    CUDA(PAPI_create_eventset(&set));
    tap_ok(PAPI_add_named_event(set, "cudahook:::" FADDS) != PAPI_OK,
           "with no visible device, an event is refused");
}

// The second process asks for the counters while the first holds them and waits for it.
static void two_processes()
{
    int to_second[2], to_first[2];
    char token = 0;
    tap_require(pipe(to_second) == 0 && pipe(to_first) == 0);
    pid_t second = fork();
    Counters counters(set_work());
    float *x = zeros();
    if (second == 0) {
        tap_require(read(to_second[0], &token, 1) == 1);
        bool refused = PAPI_start(counters.set) != PAPI_OK;
        launch_add_one(x);
        tap_require(write(to_first[1], &token, 1) == 1 && read(to_second[0], &token, 1) == 1);
        Values values = counters.count([&] { launch_add_one(x); });
        _exit(!(refused && values[FADDS] == small && value_of(x) == 2));
    }
    Values values = counters.count([&] {
        launch_add_one(x);
        counters.read();
        tap_require(write(to_second[1], &token, 1) == 1 && read(to_first[0], &token, 1) == 1);
        launch_add_one(x);
    });
    int status = -1;
    tap_require(write(to_second[1], &token, 1) == 1 && waitpid(second, &status, 0) == second);
    expect_launches(values, 2, "the process that has the counters");
    tap_equal(status, 0, "the other is refused, runs on, and counts once they are free");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"one_process", one_process},
                          {"late_printf_and_fault", late_printf_and_fault},
                          {"live_fault_by_uuid", live_fault_by_uuid},
                          {"no_visible_device", no_visible_device, 0, "CUDA_VISIBLE_DEVICES"},
                          {"two_processes", two_processes, 0, "another process"}});
}
