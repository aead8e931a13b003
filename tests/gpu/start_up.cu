// Adding an event must disturb nothing that the program is doing, or goes on to do.
#include "driver.h"
#include "hidden_pointer.h"
#include "scenario.h"

#include <thread>

template <int delay_ms> static void beside_initialisation()
{
    std::thread other([] { CUDA(cudaFree(nullptr)); });
    usleep(delay_ms * 1000);
    Counters counters(set_work());
    other.join();
    float *x = zeros();
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "added while CUDA starts");
}

static CUgreenCtx make_green_context()
{
    tap_require(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL));
    CUdevResource all, part;
    CUdevResourceDesc description;
    CUgreenCtx green;
    unsigned parts = 1;
    CUDA(DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    CUDA(DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, nullptr, 0, 16));
    CUDA(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1));
    tap_equal(DRIVER(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM),
              CUDA_SUCCESS, "the program can make a green context");
    return green;
}

template <bool has_context> static void green_context()
{
    if (has_context)
        zeros();
    Counters counters(set_work());
    make_green_context();
}

template <bool counts_in_it> static void green_context_in_use()
{
    Counters counters(set_work());
    float *x = zeros();
    CUgreenCtx green = make_green_context();
    CUcontext context;
    CUDA(DRIVER(cuCtxFromGreenCtx)(&context, green));
    auto launch_in_it = [&] {
        CUDA(DRIVER(cuCtxPushCurrent)(context));
        launch_add_one(x);
        CUDA(cudaDeviceSynchronize());
        CUDA(DRIVER(cuCtxPopCurrent)(&context));
    };
    launch_in_it();
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "beside a green context");
    if (counts_in_it) {
        Values values = counters.count(launch_in_it);
        tap_ok(values[MEASURED] + values[UNMEASURED] == 1 &&
                   values[FADDS] == values[MEASURED] * small,
               "a launch in it is counted exactly, or marked");
    }
    CUDA(DRIVER(cuGreenCtxDestroy)(green));
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "after its end");
    tap_equal(value_of(x), 3 + counts_in_it, "the result is right");
}

template <bool has_ended> static void memory_of_a_green_context()
{
    Counters counters(set_work());
    zeros();
    CUgreenCtx green = make_green_context();
    CUcontext context;
    CUDA(DRIVER(cuCtxFromGreenCtx)(&context, green));
    CUDA(DRIVER(cuCtxPushCurrent)(context));
    float *x = zeros();
    CUDA(DRIVER(cuCtxPopCurrent)(&context));
    if (has_ended)
        CUDA(DRIVER(cuGreenCtxDestroy)(green));
    check_hidden_pointer(counters, x);
}

static cudaStream_t new_stream(unsigned flags)
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void expect_capture_to_end(cudaStream_t stream)
{
    cudaGraph_t graph;
    tap_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess, "the capture goes on");
}

template <bool starts> static void during_a_capture()
{
    float *x = zeros();
    cudaStream_t stream = new_stream(cudaStreamDefault);
    launch_add_one(x);
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_add_one(x, 1, small, stream);
    Counters counters(set_work());
    if (starts)
        counters.start();
    launch_add_one(x, 1, small, stream);
    expect_capture_to_end(stream);
    if (starts)
        counters.stop();
}

template <unsigned flags, cudaStreamCaptureMode mode> static void launch_beside_an_older_capture()
{
    float *x = zeros();
    cudaStream_t beside = new_stream(cudaStreamNonBlocking), captured = new_stream(flags);
    launch_add_one(x);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaStreamBeginCapture(captured, mode));
    Counters counters(set_work());
    Values values = counters.count([&] { launch_add_one(x, 2, small, beside); });
    expect_capture_to_end(captured);
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "after the capture");
    tap_ok(values[UNMEASURED] == 2 && value_of(x) == 4, "those beside it ran once, unmeasured");
}

template <bool is_older> static void event_beside_a_capture()
{
    float *x = zeros(), ms = 0;
    cudaStream_t beside = new_stream(cudaStreamNonBlocking),
                 captured = new_stream(cudaStreamNonBlocking);
    cudaEvent_t start, end, inside;
    for (cudaEvent_t *event : {&start, &end, &inside})
        CUDA(cudaEventCreate(event));
    launch_add_one(x);
    if (is_older)
        CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    Counters counters(set_work());
    counters.start();
    if (!is_older)
        CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    double began = seconds();
    CUDA(cudaEventRecord(inside, captured));
    CUDA(cudaEventRecord(start, beside));
    expect_capture_to_end(captured);
    launch_add_one(x);
    expect_launches(counters.read(), 1, "after the capture");
    CUDA(cudaEventRecord(end, beside));
    CUDA(cudaEventSynchronize(end));
    CUDA(cudaEventElapsedTime(&ms, start, end));
    double all_ms = 1e3 * (seconds() - began);
    tap_ok(ms < all_ms / 2, "events leave our time out: %.2f of %.1f ms", ms, all_ms);
    counters.stop();
}

static void capture_into_the_only_graph()
{
    float *x = zeros();
    cudaStream_t beside = new_stream(cudaStreamNonBlocking),
                 captured = new_stream(cudaStreamNonBlocking);
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    launch_add_one(x, 1, small, captured);
    CUDA(cudaStreamEndCapture(captured, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph, 0));
    CUDA(cudaStreamBeginCaptureToGraph(captured, graph, nullptr, nullptr, 0,
                                       cudaStreamCaptureModeGlobal));
    Counters({LOAD_SECTORS}).count([&] { CUDA(cudaGraphLaunch(exec, beside)); });
    expect_capture_to_end(captured);
}

// So the end of an older capture can stand for one graph.
static void two_captures_into_one_graph()
{
    cudaStream_t first = new_stream(cudaStreamNonBlocking),
                 second = new_stream(cudaStreamNonBlocking);
    cudaGraph_t graph;
    CUDA(cudaGraphCreate(&graph, 0));
    auto begin = [&](cudaStream_t stream) {
        return cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                             cudaStreamCaptureModeRelaxed);
    };
    CUDA(begin(first));
    cudaError_t refusal = begin(second);
    tap_ok(refusal != cudaSuccess, "a graph takes one capture at a time (error %d)", refusal);
}

static void older_graph()
{
    float *x = zeros();
    cudaGraph_t graph;
    CUDA(cudaGraphCreate(&graph, 0));
    Counters counters(set_work());
    tap_ok(counters.count([&] { launch_add_one(x); })[UNMEASURED] == 1 &&
               occurrences(messages(), "cudaDeviceSynchronize") == 1,
           "a capture cannot be ruled out, and a line says what to do");
    CUDA(cudaDeviceSynchronize());
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "after that");
}

static void capture_in_an_older_context()
{
    float *x = zeros();
    launch_add_one(x);
    CUcontext other = create_context();
    cudaStream_t captured = new_stream(cudaStreamNonBlocking);
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    CUDA(DRIVER(cuCtxPopCurrent)(&other));
    Counters counters({LOAD_SECTORS});
    CUDA(cudaDeviceSynchronize());
    Values values = counters.count([&] { launch_add_one(x); });
    tap_ok(values[MEASURED] == 1 && values[LOAD_SECTORS] > 0, "a launch elsewhere is counted");
    CUDA(DRIVER(cuCtxPushCurrent)(other));
    expect_capture_to_end(captured);
}

static void older_context()
{
    float *x = zeros();
    CUcontext other = create_context();
    CUDA(DRIVER(cuCtxPopCurrent)(&other));
    Counters counters(set_work());
    tap_ok(counters.count([&] { launch_add_one(x); })[UNMEASURED] == 1 &&
               occurrences(messages(), "cuCtxSynchronize") == 1,
           "its work cannot be waited for, and a line says what to do");
    CUDA(DRIVER(cuCtxPushCurrent)(other));
    CUDA(DRIVER(cuCtxSynchronize)());
    CUDA(DRIVER(cuCtxPopCurrent)(&other));
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "after that");
}

// None of these may pass for a context that has not been seen.
static void older_helpers()
{
    float *x = zeros(), *managed;
    cudaEvent_t event;
    make_green_context();
    CUDA(cudaMallocManaged(&managed, sizeof *managed));
    CUDA(cudaLaunchHostFunc(
        nullptr, [](void *) {}, nullptr));
    CUDA(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming));
    CUDA(cudaEventRecord(event));
    CUDA(cudaEventSynchronize(event));
    Counters(set_work()).count([&] { launch_add_one(x); });
    tap_equal(occurrences(messages(), "cuCtxCreate"), 0, "no context is missed");
}

int main(int argc, char **argv)
{
    return run_scenarios(
        argc, argv,
        {{"at_once", beside_initialisation<0>},
         {"soon", beside_initialisation<30>},
         {"later", beside_initialisation<150>},
         {"green_context", green_context<false>},
         {"green_context_late", green_context<true>},
         {"green_context_used", green_context_in_use<false>},
         {"green_context_counted", green_context_in_use<true>},
         {"green_memory", memory_of_a_green_context<false>},
         {"green_memory_left", memory_of_a_green_context<true>},
         {"add_in_a_capture", during_a_capture<false>},
         {"start_in_a_capture", during_a_capture<true>},
         {"launch_beside_a_capture",
          launch_beside_an_older_capture<cudaStreamDefault, cudaStreamCaptureModeGlobal>},
         {"launch_beside_a_non_blocking_capture",
          launch_beside_an_older_capture<cudaStreamNonBlocking, cudaStreamCaptureModeRelaxed>},
         {"event_beside_a_capture", event_beside_a_capture<false>},
         {"event_beside_an_older_capture", event_beside_a_capture<true>},
         {"capture_into_the_only_graph", capture_into_the_only_graph},
         {"two_captures_into_one_graph", two_captures_into_one_graph},
         {"older_graph", older_graph},
         {"capture_in_an_older_context", capture_in_an_older_context},
         {"older_context", older_context},
         {"older_helpers", older_helpers}});
}
