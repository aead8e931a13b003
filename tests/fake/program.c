#include "fake/program.h"

#include "front/control.h"
#include "front/parts.h"

#include <string.h>
#include <unistd.h>

struct ran ran;
struct kernels kernels;
atomic_int gate;
const char *const attach_names[ATTACHES] = {"attached early", "attached late"};

int64_t book(int64_t work)
{
    if (!fake_is_replay()) {
        ran.kernels++;
        ran.work += work;
    }
    return work;
}

int64_t increment_words(uint32_t *words, size_t count)
{
    if (!words)
        return FAKE_FAULT;
    int64_t work = (int64_t)count + words[0] % 65536;
    for (size_t i = 0; i < count; i++)
        words[i]++;
    return book(work);
}

int64_t work_of_increments(int64_t launches)
{
    return launches * WORDS + launches * (launches - 1) / 2;
}

static uint32_t *reach_words(CUdeviceptr address, size_t count)
{
    return fake_reach(address, count * sizeof(uint32_t));
}

int64_t increment_body(const void *arguments)
{
    const struct arguments *given = arguments;
    return increment_words(reach_words(given->x, given->count), given->count);
}

static int64_t mix_body(const void *arguments)
{
    const struct arguments *given = arguments;
    uint32_t *x = reach_words(given->x, given->count), *y = reach_words(given->y, given->count);
    if (!x || !y)
        return FAKE_FAULT;
    uint32_t sum = 0;
    for (size_t i = 0; i < given->count; i++) {
        x[i] = 3 * x[i] + y[i];
        sum = sum * 31 + x[i];
    }
    return book(1 + sum % 9973);
}

static int64_t chase_body(const void *arguments)
{
    const struct arguments *given = arguments;
    CUdeviceptr address = given->x;
    for (CUdeviceptr i = 0; i <= given->y; i++) {
        const CUdeviceptr *next = fake_reach(address, sizeof address);
        if (!next)
            return FAKE_FAULT;
        address = *next;
    }
    return increment_words(reach_words(address, given->count), given->count);
}

static int64_t hidden_body(const void *arguments)
{
    const struct arguments *given = arguments;
    return increment_words(reach_words(~given->x, given->count), given->count);
}

static int64_t spin_body(const void *arguments)
{
    return gate ? increment_body(arguments) : FAKE_BLOCKED;
}

static const struct fake_image common_image = {
    .kernels = {KERNEL("increment", increment_body), KERNEL("mix", mix_body),
                KERNEL("chase", chase_body), KERNEL("hidden", hidden_body),
                KERNEL_WITH("spin_on_flag", spin_body, FAKE_POLLS),
                KERNEL_WITH("ncclDevKernel_AllReduce_Sum_f32_RING_LL", spin_body, FAKE_POLLS)}};

static int64_t global_body(const void *unused)
{
    (void)unused;
    return increment_words(fake_global("words"), WORDS);
}

const struct fake_image global_image = {.kernels = {KERNEL("global", global_body)},
                                        .globals = {{"words", ".nv.global", GRANULE}}};

CUlibrary load_library(const struct fake_image *image)
{
    CUlibrary library;
    OK(cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));
    return library;
}

static CUfunction kernel_of(CUlibrary library, const char *name)
{
    CUkernel kernel;
    OK(cuLibraryGetKernel(&kernel, library, name));
    return (CUfunction)kernel;
}

CUfunction load_kernel(const struct fake_image *image, const char *name)
{
    return kernel_of(load_library(image), name);
}

CUfunction make_kernel(const char *name, fake_kernel_body *body)
{
    static struct fake_image images[8];
    static size_t count;
    expect(count < CH_COUNT_OF(images));
    images[count].kernels[0] = (struct fake_kernel)KERNEL(name, body);
    return load_kernel(&images[count++], name);
}

CUcontext use_device(CUdevice device)
{
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUcontext create_context(CUdevice device)
{
    CUcontext context;
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&context, NULL, 0, device));
#else
    OK(cuCtxCreate(&context, 0, device));
#endif
    return context;
}

CUcontext start_program(enum attach attach)
{
    if (attach == EARLY)
        ENGINE_OK(ch_library_attach());
    OK(cuInit(0));
    CUcontext context = use_device(0);
    CUlibrary library = load_library(&common_image);
    CUfunction *handles[] = {&kernels.increment, &kernels.mix,  &kernels.chase,
                             &kernels.hidden,    &kernels.spin, &kernels.nccl};
    for (size_t i = 0; i < CH_COUNT_OF(handles); i++)
        *handles[i] = kernel_of(library, common_image.kernels[i].name);
    return context;
}

CUstream make_stream(void)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void zero(CUdeviceptr address, size_t bytes)
{
    OK(cuMemsetD8Async(address, 0, bytes, NULL));
    OK(cuStreamSynchronize(NULL));
}

CUdeviceptr allocate_zeroed(size_t bytes)
{
    CUdeviceptr address;
    OK(cuMemAlloc(&address, bytes));
    zero(address, bytes);
    return address;
}

void *allocate_pinned(size_t bytes)
{
    void *memory;
    OK(cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    return memset(memory, 0, bytes);
}

void *allocate_managed(size_t bytes)
{
    CUdeviceptr address;
    OK(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    return memset(fake_pointer(address), 0, bytes);
}

void store_pointer(CUdeviceptr place, CUdeviceptr pointer)
{
    OK(cuMemcpyHtoD(place, &pointer, sizeof pointer));
}

uint32_t word_at(CUdeviceptr address)
{
    uint32_t word;
    OK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

CUdeviceptr reserve(size_t granules)
{
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, granules * GRANULE, 0, 0, 0));
    return address;
}

CUmemGenericAllocationHandle create_physical(size_t granules)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
    OK(cuMemCreate(&handle, granules * GRANULE, &properties, 0));
    return handle;
}

void map(CUdeviceptr address, size_t granules, CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemMap(address, granules * GRANULE, 0, handle, 0));
    OK(cuMemSetAccess(address, granules * GRANULE, &access, 1));
}

CUresult try_to_launch(CUfunction kernel, CUstream stream, struct arguments arguments)
{
    void *parameters[] = {&arguments.x, &arguments.count, &arguments.y};
    return CU(cuLaunchKernel(kernel, 2, 1, 1, 256, 1, 1, 0, stream, parameters, NULL));
}

void launch(CUfunction kernel, CUstream stream, CUdeviceptr x, CUdeviceptr y)
{
    expect_equal(try_to_launch(kernel, stream, (struct arguments){x, WORDS, y}), CUDA_SUCCESS);
}

void increment(CUdeviceptr x, int launches)
{
    for (int i = 0; i < launches; i++)
        launch(kernels.increment, NULL, x, 0);
}

void increment_by_graph(CUdeviceptr x, int nodes, int launches)
{
    CUstream stream = make_stream();
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < nodes; i++)
        launch(kernels.increment, stream, x, 0);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (int i = 0; i < launches; i++)
        OK(cuGraphLaunch(exec, stream));
}

static atomic_bool should_nap;

static void *nap(void *unused)
{
    while (should_nap)
        usleep(100);
    return unused;
}

void start_napping(pthread_t *thread)
{
    should_nap = true;
    expect_equal(pthread_create(thread, NULL, nap, NULL), 0);
}

void stop_napping(pthread_t thread)
{
    should_nap = false;
    pthread_join(thread, NULL);
}

void expect_words_at(const char *file, int line, CUdeviceptr address, uint32_t value)
{
    uint32_t words[WORDS];
    expect_equal_at(file, line, "cuMemcpyDtoH", CU(cuMemcpyDtoH(words, address, sizeof words)), 0);
    for (size_t i = 0; i < WORDS; i++)
        expect_equal_at(file, line, "a word of the result", words[i], value);
}
