/* The kernels and habits of the CUDA program that the cases play. It works on uint32_t words. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include "fake/case.h"

#include <pthread.h>

enum { WORDS = 500, BYTES = WORDS * sizeof(uint32_t) };

/* What the program's own launches have done, whatever was counted. */
extern struct ran {
    int64_t kernels, work;
} ran;

/* For a kernel's body: adds 1 to each word, and returns their number plus the first one's old
 * value as its work. With NULL it faults. */
int64_t increment_words(uint32_t *words, size_t count);
fake_kernel_body increment_body;
/* Books the work of a kernel in `ran`, unless it is a replay, and returns it. */
int64_t book(int64_t work);

/* The work of incrementing WORDS zeroed words that many times. */
int64_t work_of_increments(int64_t launches);

/* Every kernel takes these three parameters, and uses those it needs. */
struct arguments {
    CUdeviceptr x;
    uint32_t count;
    CUdeviceptr y;
};

#define KERNEL_WITH(name, body, code)                                                              \
    {                                                                                              \
        name, body, {sizeof(CUdeviceptr), sizeof(uint32_t), sizeof(CUdeviceptr)}, code             \
    }
#define KERNEL(name, body) KERNEL_WITH(name, body, FAKE_PLAIN)

/* CUkernels, as the runtime passes them. */
extern struct kernels {
    CUfunction increment; /* x += 1 */
    CUfunction mix;       /* x = 3 x + y */
    CUfunction chase;     /* increments what the pointer at x leads to, after y more pointers */
    CUfunction hidden;    /* increments the words at ~x, which no search finds */
    CUfunction spin;      /* increments x once `gate` is open */
    CUfunction nccl;      /* the same under another name */
} kernels;

extern atomic_int gate;

/* Its kernel "global" increments its variable "words". */
extern const struct fake_image global_image;

/* The order in which the engine attaches and the program makes its context. */
enum attach { EARLY, LATE, ATTACHES };
extern const char *const attach_names[ATTACHES];

/* Makes device 0's primary context current, and loads the kernels. */
CUcontext start_program(enum attach attach);
CUcontext use_device(CUdevice device);
/* And makes it current. */
CUcontext create_context(CUdevice device);
CUlibrary load_library(const struct fake_image *image);
CUfunction load_kernel(const struct fake_image *image, const char *name);
/* From a body, in a library of its own. */
CUfunction make_kernel(const char *name, fake_kernel_body *body);
CUstream make_stream(void);

CUdeviceptr allocate_zeroed(size_t bytes);
void *allocate_pinned(size_t bytes);
void *allocate_managed(size_t bytes);
void zero(CUdeviceptr address, size_t bytes);
void store_pointer(CUdeviceptr place, CUdeviceptr pointer);
uint32_t word_at(CUdeviceptr address);

/* Virtual memory, in granules. */
enum { GRANULE = 1 << 16 };
CUdeviceptr reserve(size_t granules);
CUmemGenericAllocationHandle create_physical(size_t granules);
void map(CUdeviceptr address, size_t granules, CUmemGenericAllocationHandle handle);

CUresult try_to_launch(CUfunction kernel, CUstream stream, struct arguments arguments);
void launch(CUfunction kernel, CUstream stream, CUdeviceptr x, CUdeviceptr y);
void increment(CUdeviceptr x, int launches);
/* Captures a chain of that many increments, and launches it that many times. */
void increment_by_graph(CUdeviceptr x, int nodes, int launches);

/* A thread of the program's that makes no driver call, but could touch its memory at any time. */
void start_napping(pthread_t *thread);
void stop_napping(pthread_t thread);

/* Copies WORDS words back, as the program would, and compares each. */
#define expect_words(address, value) expect_words_at(HERE, address, value)
void expect_words_at(const char *file, int line, CUdeviceptr address, uint32_t value);

#endif
