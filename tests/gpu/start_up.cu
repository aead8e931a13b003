// Adding an event must disturb nothing that the program is doing, or goes on to do.
#include "add_one.h"
#include "driver.h"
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

template <bool starts> static void during_a_capture()
{
    float *x = zeros();
    cudaStream_t stream;
    cudaGraph_t graph;
    launch_add_one(x);
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_add_one(x, 1, small, stream);
    Counters counters(set_work());
    if (starts)
        counters.start();
    launch_add_one(x, 1, small, stream);
    tap_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess, "the capture goes on");
    if (starts)
        counters.stop();
}

static void launch_beside_an_older_capture()
{
    float *x = zeros();
    cudaStream_t captured, beside;
    cudaGraph_t graph;
    launch_add_one(x);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaStreamCreate(&captured));
    CUDA(cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking));
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    Counters counters(set_work());
    Values values = counters.count([&] { launch_add_one(x, 2, small, beside); });
    tap_equal(cudaStreamEndCapture(captured, &graph), cudaSuccess, "the capture goes on");
    tap_ok(values[UNMEASURED] == 2 && value_of(x) == 3, "the launches run once, unmeasured");
    expect_launches(counters.count([&] { launch_add_one(x); }), 1, "after the capture");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"at_once", beside_initialisation<0>},
                          {"soon", beside_initialisation<30>},
                          {"later", beside_initialisation<150>},
                          {"green_context", green_context<false>},
                          {"green_context_late", green_context<true>},
                          {"green_context_used", green_context_in_use<false>},
                          {"green_context_counted", green_context_in_use<true>},
                          {"add_in_a_capture", during_a_capture<false>},
                          {"start_in_a_capture", during_a_capture<true>},
                          {"launch_beside_a_capture", launch_beside_an_older_capture}});
}
