// Programs whose results a careless replay would change. The tests on the fake driver have the
// rules; these show that the card gives the evidence which the rules rely on.
#include "add_one.h"
#include "scenario.h"

#include <atomic>
#include <thread>

constexpr uintptr_t key = 0x3333333333333333;

static __global__ void add_hidden(uintptr_t hidden, uintptr_t mask)
{
    ((float *)(hidden ^ mask))[threadIdx.x] += 1;
}

static void launch_hidden(float *x)
{
    add_hidden<<<1, small>>>((uintptr_t)x ^ key, key);
}

static float *pinned_zeros(size_t count = small)
{
    float *x;
    CUDA(cudaMallocHost(&x, count * sizeof *x));
    std::fill_n(x, count, 0);
    return x;
}

static float *managed_zeros()
{
    float *x;
    CUDA(cudaMallocManaged(&x, small * sizeof *x));
    std::fill_n(x, small, 0);
    return x;
}

// Counts in the given place for as long as it lives.
struct Writer {
    volatile float *place;
    std::atomic<bool> goes_on{true};
    long long writes = 0;
    std::thread thread{[this] {
        for (; goes_on; writes++, usleep(100))
            *place = *place + 1;
    }};

    explicit Writer(float *where) : place(where)
    {
    }
    void finish()
    {
        goes_on = false;
        thread.join();
        tap_equal((long long)*place, writes, "the other thread loses no write");
    }
};

static void hidden_device_memory()
{
    Counters counters(set_work());
    float *x = zeros();
    expect_launches(counters.count([&] { launch_hidden(x); }), 1, "an encoded pointer");
    tap_equal(value_of(x), 1, "and it adds 1 once");
}

static void hidden_and_unsaved()
{
    setenv("PAPI_CUDAHOOK_DEVICE_LIMIT_MB", "64", 1);
    setenv("PAPI_CUDAHOOK_HOST_LIMIT_MB", "1100", 1);
    Counters counters(set_work());
    zeros(1 << 28);
    float *x = zeros(1 << 27) + 12345;
    counters.start();
    tap_equal(counters.during([&] { launch_hidden(x); })[UNMEASURED], 1,
              "a hash shows a write to memory that there was no room for");
    expect_launches(counters.during([&] { launch_hidden(x); }), 1, "the next time");
    tap_equal(value_of(x), 2, "and each adds 1 once");
    counters.stop();
}

static void beside_a_thread()
{
    Counters counters(set_work());
    float *x = zeros(), *buffer = pinned_zeros(2 * small);
    Writer writer(buffer + small);
    counters.start();
    expect_launches(counters.during([&] { launch_add_one(x, 5); }), 5, "beside pinned memory");
    tap_equal(counters.during([&] { launch_hidden(buffer); })[UNMEASURED], 1,
              "the L2 shows a hidden use of it");
    tap_equal(counters.during([&] { launch_add_one(buffer, 2); })[UNMEASURED], 2,
              "and a plain one is refused");
    writer.finish();
    expect_launches(counters.during([&] { launch_add_one(buffer, 2); }), 2, "once alone");
    tap_equal(value_of(buffer), 5, "each kernel ran once");
    counters.stop();
}

static void managed_memory(bool is_late)
{
    float *x = is_late ? managed_zeros() : nullptr;
    Counters counters(set_work());
    x = is_late ? x : managed_zeros();
    counters.start();
    expect_launches(counters.during([&] { launch_add_one(x, 3); }), 3, "alone on managed memory");
    Writer writer(managed_zeros());
    tap_equal(counters.during([&] { launch_add_one(x); })[UNMEASURED], 1,
              "but not beside a thread");
    writer.finish();
    tap_equal(value_of(x), 4, "each kernel ran once");
    counters.stop();
}

static __global__ void use_heap(float *x)
{
    static float *cell;
    if (!cell && (cell = (float *)malloc(sizeof *cell)))
        *cell = 0;
    *x = cell ? ++*cell : -1;
}

static void first_malloc(bool is_late)
{
    cudaFuncAttributes loaded;
    if (is_late)
        CUDA(cudaFuncGetAttributes(&loaded, use_heap));
    Counters counters(set_work());
    float *x = zeros(1);
    counters.start();
    tap_equal(counters.during([&] { use_heap<<<1, 1>>>(x); })[UNMEASURED], 1,
              "the first malloc is not replayed");
    tap_equal(counters.during([&] { use_heap<<<1, 1>>>(x); })[MEASURED], 1, "later launches are");
    tap_equal(value_of(x, 1), 2, "and the heap keeps its state");
    counters.stop();
}

static void beside_another_process()
{
    int ready[2];
    char token = 0;
    tap_require(pipe(ready) == 0);
    pid_t other = fork();
    if (!other) {
        zeros();
        _exit(write(ready[1], &token, 1) == 1 && pause());
    }
    float *x = zeros();
    tap_require(read(ready[0], &token, 1) == 1);
    Counters counters(set_work());
    tap_equal(counters.count([&] { launch_add_one(x); })[UNMEASURED], 1,
              "no checkpoint rolls back what another process may have opened");
    kill(other, SIGKILL);
    waitpid(other, nullptr, 0);
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "once that has ended");
}

static void graph_memory()
{
    Counters counters(set_work());
    float *x = zeros(), *scratch;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA(cudaMallocAsync(&scratch, 8 << 20, stream));
    CUDA(cudaMemsetAsync(scratch, 0, 8 << 20, stream));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph, 0));
    counters.start();
    expect_launches(counters.during([&] { launch_add_one(x); }), 1, "before a graph allocates");
    CUDA(cudaGraphLaunch(exec, stream));
    CUDA(cudaDeviceSynchronize());
    counters.during([&] { launch_hidden(scratch); });
    tap_equal(value_of(scratch), 1, "a hidden write to a graph's memory happens once");
    CUDA(cudaFreeAsync(scratch, stream));
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaDeviceGraphMemTrim(0));
    expect_launches(counters.during([&] { launch_add_one(x); }), 1, "after that is freed");
    counters.stop();
}

using Chain = const uintptr_t *const *;

// With no chain, these two leave the mailbox alone. The mask encodes its last link.
static __global__ void post(Chain chain, uintptr_t mask)
{
    if (chain)
        *(volatile float *)(**chain ^ mask) = 1;
}

static __global__ void wait_until_taken(Chain chain, uintptr_t mask)
{
    while (chain && *(volatile float *)(**chain ^ mask) != 0) {
    }
}

static Chain chain_to(uintptr_t end)
{
    for (int i = 0; i < 2; i++) {
        void *link = zeros(1 << 20);
        CUDA(cudaMemcpy(link, &end, sizeof end, cudaMemcpyHostToDevice));
        end = (uintptr_t)link;
    }
    return (Chain)end;
}

static void pinned_mailbox()
{
    Counters counters(set_work());
    volatile float *mailbox = pinned_zeros();
    Chain chain = chain_to((uintptr_t)mailbox ^ key);
    auto step = [&](Chain given) {
        post<<<1, 1>>>(given, key);
        while (given && *mailbox == 0) {
        }
        *mailbox = 0;
        wait_until_taken<<<1, 1>>>(given, key);
    };
    step(nullptr);
    counters.start();
    tap_equal(counters.during([&] { step(nullptr); })[MEASURED], 2, "a watched step is counted");
    tap_equal(counters.during([&] { step(nullptr); })[MEASURED], 2, "so is an escorted one");
    tap_equal(counters.during([&] { step(chain); })[UNMEASURED], 2,
              "no replay waits for the host to take a message");
    tap_ok(*mailbox == 0, "and none is left behind");
    counters.stop();
}

// The message is there already, so no hash shows the write.
static void shared_mailbox()
{
    setenv("PAPI_CUDAHOOK_SHARED", "plain", 1);
    Counters counters(set_work());
    float *mailbox = shared_zeros(), *x = zeros(1 << 20);
    Chain chain = chain_to((uintptr_t)mailbox);
    post<<<1, 1>>>(chain, 0);
    counters.start();
    tap_equal(counters.during([&] { post<<<1, 1>>>(chain, 0); })[UNMEASURED], 1,
              "a chain of pointers to shared memory is followed");
    expect_launches(counters.during([&] { launch_add_one(x); }), 1, "a kernel with none");
    counters.stop();
}

static void encoded_shared_mailbox()
{
    Counters counters(set_work());
    float *mailbox = shared_zeros(), *x = zeros(1 << 20);
    Chain chain = chain_to((uintptr_t)mailbox ^ key);
    post<<<1, 1>>>(chain, key);
    counters.start();
    tap_equal(counters.during([&] { post<<<1, 1>>>(chain, key); })[UNMEASURED], 1,
              "with nobody vouching, no kernel is replayed beside shared memory");
    tap_contains(messages().c_str(), "PAPI_CUDAHOOK_SHARED=plain", "and the remedy is named");
    CUDA(cudaFree(mailbox));
    expect_launches(counters.during([&] { launch_add_one(x); }), 1, "once that is freed");
    counters.stop();
}

static float *watched;
static std::atomic<int> handled, rolled_back;

static void signals()
{
    Counters counters(set_work());
    watched = pinned_zeros();
    signal(SIGUSR1, [](int) {
        static float last;
        rolled_back += *watched < last;
        last = *watched;
        handled++;
    });
    timer_t timer;
    sigevent event = {};
    event.sigev_signo = SIGUSR1;
    itimerspec often = {{0, 500000}, {0, 500000}};
    tap_require(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    tap_require(!timer_settime(timer, 0, &often, nullptr));
    expect_launches(counters.count([&] { launch_add_one(watched, 10); }), 10, "under signals");
    timer_delete(timer);
    tap_ok(handled && !rolled_back, "a handler never sees memory go back");
}

static void event_times(const Names &metrics)
{
    Counters counters(metrics);
    float *x = zeros(), ms = 0;
    cudaEvent_t start, end;
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&end));
    launch_add_one(x);
    counters.start();
    double began = seconds();
    CUDA(cudaEventRecord(start));
    launch_add_one(x, 100);
    counters.read();
    CUDA(cudaEventRecord(end));
    CUDA(cudaEventSynchronize(end));
    CUDA(cudaEventElapsedTime(&ms, start, end));
    double all_ms = 1e3 * (seconds() - began);
    tap_ok(ms < all_ms / 2, "events leave our time out: %.2f of %.1f ms", ms, all_ms);
    counters.stop();
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"hidden_device_memory", hidden_device_memory},
                          {"hidden_and_unsaved", hidden_and_unsaved},
                          {"beside_a_thread", beside_a_thread},
                          {"managed_memory", [] { managed_memory(false); }},
                          {"managed_memory_late", [] { managed_memory(true); }},
                          {"first_malloc", [] { first_malloc(false); }},
                          {"first_malloc_late", [] { first_malloc(true); }},
                          {"beside_another_process", beside_another_process},
                          {"graph_memory", graph_memory},
                          {"pinned_mailbox", pinned_mailbox},
                          {"shared_mailbox", shared_mailbox},
                          {"encoded_shared_mailbox", encoded_shared_mailbox},
                          {"signals", signals},
                          {"event_times_live", [] { event_times({INSTRUCTIONS}); }},
                          {"event_times_timed", [] {
                               event_times({DURATION, INSTRUCTIONS});
                           }}});
}
