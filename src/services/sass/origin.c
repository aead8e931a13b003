#include "services/sass/origin.h"

#include "base/prefix.h"
#include "base/vector.h"

#include <execinfo.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

enum { MOST_FRAMES = 64 };

struct stack {
    void *frames[MOST_FRAMES];
    int count;
};

bool ch_origin_is_nvidia_library(const char *path)
{
    static const char *const names[] = {
        "libcublas", "libcudnn",    "libcudss",    "libcufft",        "libcufile",
        "libcurand", "libcusolver", "libcusparse", "libcutensor",     "libcustatevec",
        "libnccl",   "libnpp",      "libnvblas",   "libnvcomp",       "libnvinfer",
        "libnvjpeg", "libnvshmem",  "libnvoptix",  "libcudensitymat", "libnvcuvid",
        "libnvtiff"};
    const char *slash = strrchr(path, '/');
    return ch_starts_with_any(slash ? slash + 1 : path, names, CH_COUNT_OF(names));
}

bool ch_origin_is_nvidia_kernel(const char *name)
{
    static const char *const names[] = {"cublas",
                                        "cudnn",
                                        "cusolver",
                                        "cusparse",
                                        "cutensor",
                                        "nccl",
                                        "nvjet_",
                                        "sm80_xmma",
                                        "sm90_xmma",
                                        "ampere_",
                                        "cutlass_80_",
                                        "cutlass3x_",
                                        "cutlass::Kernel<cutlass_",
                                        "cutlass::Kernel2<cutlass_",
                                        "regular_fft",
                                        "vector_fft",
                                        "gemv2T_kernel",
                                        "gemv2N_kernel",
                                        "gemmk1_kernel",
                                        "gemmSN_",
                                        "splitKreduce_kernel"};
    return ch_starts_with_any(name + (strncmp(name, "void ", 5) ? 0 : 5), names,
                              CH_COUNT_OF(names));
}

static int has_frame(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    const struct stack *stack = data;
    if (!ch_origin_is_nvidia_library(object->dlpi_name))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        for (int frame = 0; segment->p_type == PT_LOAD && frame < stack->count; frame++)
            if ((uintptr_t)stack->frames[frame] - start < segment->p_memsz)
                return 1;
    }
    return 0;
}

/* Not dladdr(), whose lock is held by a thread that calls CUDA from a library's constructor. */
bool ch_origin_is_called_by_nvidia(void)
{
    struct stack stack;
    stack.count = backtrace(stack.frames, MOST_FRAMES);
    return dl_iterate_phdr(has_frame, &stack);
}

void ch_origin_prepare(void)
{
    void *frame;
    backtrace(&frame, 1);
}
