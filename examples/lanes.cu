// A toy framework that pushes events through modules on four lanes, one thread each, annotated
// with cudahook/annotate.h. With no GPU its modules run on the host alone.
//
//   cudahook run -o lanes --profile-from-start off -- cudahook-lanes-example
#include <cudahook/annotate.h>

#include <cstdio>
#include <cstdlib>
#include <future>
#include <vector>

constexpr int lane_count = 4, event_count = 24, hit_count = 1 << 16;

static cudahook_annotator *annotator;
static bool has_gpu;

// Keeps a phase open until the end of a block.
struct Phase {
    cudahook_range range;
    Phase(int lane, const char *module, const char *phase = nullptr)
        : range(cudahook_phase_begin(annotator, lane, module, phase))
    {
    }
    ~Phase()
    {
        cudahook_range_end(annotator, range);
    }
};

static void check(cudaError_t result)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(result));
    exit(EXIT_FAILURE);
}

__global__ void calibrate(float *hits)
{
    hits[blockIdx.x * blockDim.x + threadIdx.x] *= 2;
}

struct Lane {
    int index;
    std::vector<float> hits = std::vector<float>(hit_count);
    float *device_hits = nullptr;
    cudaStream_t stream = nullptr;

    void read(int event)
    {
        Phase phase(index, "source");
        hits.assign(hit_count, (float)event);
    }

    // The module's range begins on this thread, and ends on the one that waits for the GPU.
    void calibrate_hits()
    {
        {
            Phase phase(index, "calibration", CUDAHOOK_PREFETCH);
            if (has_gpu)
                check(cudaMemcpyAsync(device_hits, hits.data(), hit_count * sizeof(float),
                                      cudaMemcpyDefault, stream));
        }
        cudahook_range acquire = cudahook_phase_begin(annotator, index, "calibration", "acquire");
        if (has_gpu)
            calibrate<<<hit_count / 256, 256, 0, stream>>>(device_hits);
        std::async(std::launch::async, [&] {
            finish_calibration();
            cudahook_range_end(annotator, acquire);
        }).get();
    }

    void finish_calibration()
    {
        if (!has_gpu) {
            for (float &hit : hits)
                hit *= 2;
            return;
        }
        check(cudaMemcpyAsync(hits.data(), device_hits, hit_count * sizeof(float),
                              cudaMemcpyDefault, stream));
        check(cudaStreamSynchronize(stream));
    }

    long sum_hits() const
    {
        Phase phase(index, "summary");
        long sum = 0;
        for (float hit : hits)
            sum += (long)hit;
        return sum;
    }

    long run()
    {
        long total = 0;
        if (has_gpu) {
            Phase phase(index, "calibration", "begin run");
            check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
            check(cudaMalloc(&device_hits, hit_count * sizeof(float)));
        }
        for (int event = index; event < event_count; event += lane_count) {
            cudahook_range range = cudahook_event_begin(annotator, index, event);
            read(event);
            cudahook_path_before(annotator, index, "reconstruction");
            calibrate_hits();
            total += sum_hits();
            cudahook_path_after(annotator, index, "reconstruction");
            cudahook_range_end(annotator, range);
        }
        return total;
    }
};

int main()
{
    const char *highlighted[] = {"calibration", nullptr};
    annotator = cudahook_annotator_create(lane_count, CUDAHOOK_SKIP_FIRST_EVENT, highlighted);
    {
        Phase phase(CUDAHOOK_GLOBAL, "calibration", "construction");
        int devices = 0;
        has_gpu = cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0;
    }
    std::vector<std::future<long>> lanes;
    lanes.reserve(lane_count);
    for (int index = 0; index < lane_count; index++)
        lanes.push_back(std::async(std::launch::async, [index] { return Lane{index}.run(); }));
    long total = 0;
    for (std::future<long> &lane : lanes)
        total += lane.get();
    printf("%d events on %d lanes, %s: the hits sum to %ld\n", event_count, lane_count,
           has_gpu ? "on the GPU" : "with no GPU", total);
    cudahook_annotator_destroy(annotator);
    return EXIT_SUCCESS;
}
