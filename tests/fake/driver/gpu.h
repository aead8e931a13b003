/* The state of the fake GPU. Everything here needs the lock. */
#ifndef FAKE_GPU_H
#define FAKE_GPU_H

#include "fake/driver/call.h"

enum { FAKE_MAX_DEVICES = 4, FAKE_MAX_STREAMS = 64, FAKE_MAX_THREADS = 8 };

/* For each stream, how much of its work lies before some moment. */
struct fake_moment {
    uint64_t work[FAKE_MAX_STREAMS];
};

/* context.c */

struct CUctx_st {
    struct fake_object object;
    CUdevice device;
    uint32_t uid;
    unsigned flags;
    CUresult fault;
    CUstream legacy_stream, thread_streams[FAKE_MAX_THREADS];
    void *heap;
    size_t local_bytes; /* that its launches have allocated, and that the device never gets back */
    bool has_used_heap, has_serialised, is_green;
    struct fake_moment serialised; /* the end of the last kernel that had to run alone */
    CUpti_RangeProfiler_Object *profiler;
};

CUcontext fake_current_context(void);
size_t fake_count_contexts(void);
CUresult fake_check_needs(unsigned needs);

/* memory.c */

enum fake_memory {
    FAKE_FREED,
    FAKE_DEVICE,
    FAKE_HIDDEN, /* arrays and the heap: the driver tells nobody their addresses */
    FAKE_MANAGED,
    FAKE_PINNED,
    FAKE_REGISTERED,
    FAKE_RESERVED,
    FAKE_MAPPED,
};

struct fake_block {
    enum fake_memory kind;
    CUdeviceptr base;
    size_t bytes;
    CUcontext context;
    CUdevice device;
    uint64_t id;
    unsigned access; /* CUmemAccess_flags */
    bool by_engine, is_imported, is_pooled, sync_memops;
    CUmemoryPool pool;
    struct fake_block *next_freed;
};

struct CUarray_st {
    struct fake_object object;
    CUDA_ARRAY3D_DESCRIPTOR shape;
    size_t row_bytes;
    struct fake_block *block;
};

/* NULL when the device is full. */
struct fake_block *fake_allocate(enum fake_memory kind, size_t bytes);
/* Describes memory that exists already: registered, or mapped into a reservation. */
struct fake_block *fake_overlay(enum fake_memory kind, CUdeviceptr base, size_t bytes);
void fake_release(struct fake_block *block);
void fake_release_all_of(CUcontext context);
struct fake_block *fake_block_at(CUdeviceptr address);
void fake_visit_blocks(void (*visit)(struct fake_block *block, void *data), void *data);
bool fake_charge_device(CUdevice device, ptrdiff_t bytes);
/* Whether all of it is memory that the driver knows and the GPU may use. */
bool fake_is_gpu_memory(CUdeviceptr address, size_t bytes);

/* module.c, cubin.c */

struct CUmod_st {
    struct fake_object object;
    const struct fake_image *image;
    uint32_t id;
    CUfunction functions[FAKE_MAX_SYMBOLS];
    struct fake_block *globals[FAKE_MAX_SYMBOLS];
};

struct CUfunc_st {
    struct fake_object object;
    CUmodule module;
    const struct fake_kernel *kernel;
    bool has_run, is_unsampled;
    int most_shared_bytes; /* beyond what any kernel may have */
};

extern const struct fake_image fake_sweep_image;

/* Takes a CUfunction or a CUkernel, as launches do. NULL if it is neither. */
CUfunction fake_resolve(CUfunction handle);
const char *fake_kernel_name(CUfunction handle);
/* False past the last parameter. */
bool fake_parameter(const struct fake_kernel *kernel, size_t index, size_t *offset, size_t *size);
/* The caller frees it. */
char *fake_build_cubin(const struct fake_image *image, size_t *bytes);

/* queue.c, stream.c, launch.c, copy.c, graph.c */

enum fake_tracing { FAKE_UNTRACED, FAKE_INSTRUMENTED, FAKE_SERIALISED };

struct fake_work {
    enum {
        FAKE_NOTHING,
        FAKE_LAUNCH,
        FAKE_COPY,
        FAKE_FILL,
        FAKE_HOST,
        FAKE_VALUE,
        FAKE_WAIT,
        FAKE_PAUSE
    } kind;
    union {
        struct fake_launch launch;
        CUDA_MEMCPY3D copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUDA_HOST_NODE_PARAMS host;
        struct {
            CUdeviceptr address;
            uint32_t least;
        } value;
        struct fake_moment moment;
        uint64_t pause_ns;
    };
    bool by_engine;
    size_t auto_range;    /* counting from 1, or 0 */
    uint64_t graph_node;  /* CUPTI's id, or 0 */
    uint64_t first_bytes; /* of that node, before any update */
    enum fake_tracing tracing;
    struct fake_record *record;
    struct fake_work *next;
};

struct CUstream_st {
    struct fake_object object;
    size_t queue;
    uint32_t id;
    bool is_blocking;
    size_t cached_bytes;
    CUgraph capture;
    CUstreamCaptureMode capture_mode;
    const void *capture_thread;
};

CUstream fake_create_stream(CUcontext context, unsigned flags);
CUstream fake_stream(CUstream handle);
/* Queues a copy of the work, or adds it to the stream's capture. */
CUresult fake_submit(CUstream handle, const struct fake_work *work);
/* Refuses the current call if a capture forbids it: in the strict modes, or any in the context. */
CUresult fake_check_strict_captures(void);
CUresult fake_check_captures_in(CUcontext context);
CUresult fake_finish_stream(CUstream handle);
CUresult fake_finish_context(CUcontext context);

size_t fake_open_queue(CUstream stream);
void fake_enqueue(CUstream stream, const struct fake_work *work);
/* The stream of each open queue, else NULL. */
CUstream fake_stream_of_queue(size_t queue);
void fake_close_queue(size_t queue);
void fake_drop_queues_of(CUcontext context);
void fake_note_queue(struct fake_moment *moment, size_t queue);
struct fake_moment fake_moment_of(CUcontext context);
void fake_run_everything(void);
/* Runs the work before that moment. The first gives up where it is blocked; the second waits. */
bool fake_try_to_reach(const struct fake_moment *moment);
void fake_wait_for(const struct fake_moment *moment);

CUresult fake_pack_launch(struct fake_launch *launch, CUfunction function, void **parameters,
                          void **extra);
CUresult fake_grow_local_memory(CUfunction function);
int64_t fake_run_kernel(const struct fake_work *work);
/* Each returns the work of the kernel behind it, if there is one. */
int64_t fake_run_copy(const CUDA_MEMCPY3D *copy);
int64_t fake_run_fill(const CUDA_MEMSET_NODE_PARAMS *fill);
bool fake_copies_from_device(const CUDA_MEMCPY3D *copy);
bool fake_copies_to_device(const CUDA_MEMCPY3D *copy);

CUgraph fake_create_graph(void);
void fake_capture(CUgraph graph, const struct fake_work *work);
/* The memory cannot be used until the graph is launched. */
void fake_capture_allocation(CUgraph graph, struct fake_block *block);
/* These take the lock themselves. */
__typeof__(cuptiGetGraphId) fake_graph_id;
__typeof__(cuptiGetGraphNodeId) fake_graph_node_id;
__typeof__(cuptiGetGraphExecId) fake_graph_exec_id;

/* activity.c */

/* How far CUPTI's clock is ahead of ch_now_ns(), if it is the date. */
uint64_t fake_clock_shift(void);
enum fake_tracing fake_kernel_tracing(void);
bool fake_traces_only_copies(void);
uint64_t fake_bytes_of(const struct fake_work *work);
/* NULL if the work is not traced, which the next two also take. */
struct fake_record *fake_begin_record(CUstream stream, const struct fake_work *work);
/* Gives the time at which the work ends, on the engine's clock unless the program has set one. */
uint64_t fake_complete_record(struct fake_record *record, uint64_t ns);
void fake_release_record(struct fake_record *record);
/* Puts the current call's records into buffers. Releases the lock meanwhile. */
void fake_file_records(void);

/* profiler.c, counter_data.c */

struct fake_range {
    int64_t kernels, work, gaps, to_host, to_peer, tensor_work;
    int64_t averaged; /* how many ranges it is the mean of, or 0 */
    uint64_t missing_passes;
    uint64_t missing_metrics; /* see fake_metric_bit() */
    bool is_spoilt, lacks_tensor_passes;
    /* Only of samples, and of what they are made from. */
    uint64_t start_ns, end_ns, busy_ns;
    int64_t blocks, copied, switches;
    bool is_torn;
};

struct fake_counter_data {
    uint64_t magic;
    size_t capacity, count;
    struct fake_range ranges[];
};

/* Names may share a bit, and then one passes for the other. */
uint64_t fake_metric_bit(const char *metric);
void fake_init_counter_data(void *image, size_t bytes);
/* Ends the test unless the image was initialised. */
struct fake_counter_data *fake_counter_data(const void *image);

size_t fake_next_auto_range(CUcontext context);
void fake_note_graph_launch(CUcontext context);
void fake_count(CUcontext context, size_t auto_range, int64_t work);
/* Notes that the running kernel has used this memory; NULL is ordinary host memory. */
void fake_note_use(const struct fake_block *block);
void fake_count_traffic(CUcontext context, bool to_peer);
void fake_end_profiler_of(CUcontext context);
bool fake_profiler_is_initialized(void);
bool fake_counts_ranges(CUdevice device);
bool fake_is_counting(CUcontext context);
void fake_add_range(struct fake_range *total, const struct fake_range *range);

/* sampler.c */

bool fake_is_sampled(CUdevice device);
void fake_sample(CUdevice device, struct fake_range happening);
double fake_sampled_value(const char *metric, const struct fake_range *sample);

/* pc_sampler.c */

bool fake_samples_pcs(CUdevice device);
void fake_sample_pc(CUfunction function);

#endif
