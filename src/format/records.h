/*
 * The records of a run folder, exactly as they lie in its files (docs/formats.md).
 *
 * These layouts and numbers are released. A later release may add types, flags, and fields at the
 * end of a record, where 0 must mean "not known"; it may change nothing else.
 *
 * Times are nanoseconds of ch_now_ns(). Threads are Linux thread ids, devices are CUDA ordinals,
 * and contexts, streams and correlations are CUPTI's ids. Records may be written in any order.
 */
#ifndef CH_RECORDS_H
#define CH_RECORDS_H

#include <stdint.h>

#define CH_STORE_MAGIC "CUDAHOOK"
#define CH_STORE_SUFFIX ".cudahook"
enum { CH_STORE_VERSION = 1, CH_RECORD_ALIGNMENT = 8, CH_MAX_RECORD_SIZE = 4 << 20 };

/* Rises when an event changes its meaning. In revision 0, flop_count_hp counts half of each pair.
 */
enum { CH_STORE_REVISION = 1 };

struct ch_file_header {
    char magic[8];
    uint32_t version;
    uint32_t size; /* of this header */
};

/* The writer fills this in. A record is its struct, then a tail of any length, then padding. */
struct ch_record_header {
    uint16_t type;
    uint16_t fixed_size; /* of the struct */
    uint32_t size;       /* of the struct and the tail */
};

typedef uint32_t ch_string_id; /* from ch_store_string(); 0 is the empty string */
typedef uint32_t ch_scope_id;  /* from ch_store_scope(); 0 is outside every range */

enum { CH_NO_DEVICE = -1, CH_NO_RANK = -1 };

/* Written by the store itself. */

/* Always first. Tail: the command line, with a NUL after each argument. */
struct ch_record_process {
    struct ch_record_header header;
    uint64_t monotonic_ns, realtime_ns; /* one instant, on both clocks */
    uint32_t pid, parent_pid;
    int32_t rank, local_rank;
    char host[72];
    char boot_id[40];
    char writer[16];     /* the release */
    uint32_t revision;   /* CH_STORE_REVISION */
    uint32_t rank_count; /* of its job */
};

/* Tail: the bytes, with no NUL. */
struct ch_record_string {
    struct ch_record_header header;
    ch_string_id id;
    uint32_t reserved;
};

/* A list of open ranges: those of `parent`, and then this one. */
struct ch_record_scope {
    struct ch_record_header header;
    ch_scope_id id, parent;
    ch_string_id domain, name;
};

/* Last in a complete file. */
struct ch_record_end {
    struct ch_record_header header;
    uint64_t time_ns;
};

/* What the process had, and was asked for. */

/* If a device is written again, the fields that are not 0 replace the earlier ones. */
struct ch_record_device {
    struct ch_record_header header;
    int32_t device;
    ch_string_id name;
    uint32_t reserved;
    uint32_t major, minor, sm_count, warp_size;
    uint32_t max_threads_per_block, max_threads_per_sm, max_blocks_per_sm;
    uint32_t registers_per_sm, shared_bytes_per_sm, max_shared_bytes_per_block;
    uint32_t clock_khz, memory_clock_khz, memory_bus_bits;
    uint64_t memory_bytes, l2_bytes;
    double peak_fp16, peak_fp32, peak_fp64; /* operations a second, without tensor cores */
    double peak_dram_bytes;                 /* a second */
    uint8_t uuid[16];
};

enum {
    CH_EVENT_UNKNOWN = 1,
    CH_EVENT_RATIO = 2, /* cannot be summed over launches */
    CH_EVENT_FACT = 4   /* of a launch, and not counted */
};

struct ch_record_event {
    struct ch_record_header header;
    uint32_t index;          /* its place in the tail of a measurement, even if it is unknown */
    ch_string_id name, unit; /* the name as it was asked for */
    uint32_t flags;
};

/* A quantity that adds up over launches, and is in no export. */
struct ch_record_term {
    struct ch_record_header header;
    uint32_t index;    /* its place in the tail of a measurement, after those of the events */
    ch_string_id name; /* a metric, or two with a * or a / between them */
};

/* The NVTX domains whose innermost ranges are a launch's operator and module. */
#define CH_DOMAIN_OP "op"
#define CH_DOMAIN_MODULE "module"

/* The bytes that the L2 could have moved during the launch. */
#define CH_TERM_L2_PEAK "lts__t_bytes.sum.peak_sustained_elapsed"

/* How a ratio of several launches follows from their summed terms: see read/recipe.h. */
struct ch_record_recipe {
    struct ch_record_header header;
    uint32_t event; /* its index */
    ch_string_id text;
};

/* Says that the user asked for only some launches: those with a ch_record_launch. */
struct ch_record_filter {
    struct ch_record_header header;
    ch_string_id text; /* such as "--kernel gemm --count 3" */
    uint32_t reserved;
};

enum ch_name_kind {
    CH_NAME_THREAD = 1,
    CH_NAME_STREAM,
    CH_NAME_CONTEXT,
    CH_NAME_DEVICE,
    CH_NAME_DOMAIN,
    CH_NAME_CATEGORY
};

/* The last name given to a thing holds for the whole run. */
struct ch_record_name {
    struct ch_record_header header;
    uint32_t kind;
    uint32_t id;         /* 0 for a domain */
    ch_string_id domain; /* of a category, or the domain that was created */
    ch_string_id name;
};

/* What the program did. */

enum ch_call_kind {
    CH_CALL_OTHER,
    CH_CALL_LAUNCH,
    CH_CALL_COPY,
    CH_CALL_FILL,
    CH_CALL_MEMORY,
    CH_CALL_SYNC
};

/* A call of CUDA. Where several have one correlation, the one that started first is the caller. */
struct ch_record_call {
    struct ch_record_header header;
    uint64_t start_ns, end_ns, correlation;
    uint32_t thread;
    ch_string_id name;
    ch_scope_id scope; /* the ranges that were open */
    uint16_t kind;
    uint16_t result;      /* CUDA's error code */
    uint64_t destination; /* of a copy of one stretch of bytes that may go to the device */
    ch_string_id stack;   /* a line for each return address, innermost first: "HEX PATH" */
    uint32_t reserved;
};

/* The fields that kernels, copies and fills begin with. */
struct ch_gpu_span {
    uint64_t start_ns, end_ns, correlation;
    uint64_t graph_node; /* 0 outside a graph */
    int32_t device;
    uint32_t context, stream, graph;
};

struct ch_kernel_shape {
    ch_string_id name, symbol; /* demangled, and as in the cubin */
    uint32_t grid[3], block[3];
    uint32_t cluster[3]; /* 0 with no cluster */
    uint32_t registers, static_shared_bytes, dynamic_shared_bytes;
    uint32_t local_bytes;       /* a thread */
    uint32_t barriers_plus_one; /* those that a block uses; 0 if that is not known */
};

enum ch_cache_config { CH_CACHE_NONE, CH_CACHE_SHARED, CH_CACHE_L1, CH_CACHE_EQUAL };

enum {
    CH_KERNEL_HAS_DETAILS = 1, /* the fields after the flags are known, even if they are 0 */
    CH_KERNEL_IS_PARENT = 2    /* its code can launch kernels, which have no records */
};

/* A kernel as it ran on the GPU. */
struct ch_record_kernel {
    struct ch_record_header header;
    struct ch_gpu_span span;
    struct ch_kernel_shape shape;
    uint32_t shared_config_bytes; /* the shared memory that the SM was set up with */
    uint16_t cache_config;        /* as CUfunc_cache */
    uint8_t flags;
    uint8_t requested_cache_config;
    uint64_t grid_id;
    uint64_t total_local_bytes; /* that the driver set aside for it */
};

enum ch_direction {
    CH_DIRECTION_UNKNOWN,
    CH_DIRECTION_HTOD,
    CH_DIRECTION_DTOH,
    CH_DIRECTION_DTOD,
    CH_DIRECTION_HTOH,
    CH_DIRECTION_PEER
};

/* Kinds of memory. The numbers are CUpti_ActivityMemoryKind's. */
enum ch_stored_memory {
    CH_STORAGE_UNKNOWN,
    CH_STORAGE_PAGEABLE,
    CH_STORAGE_PINNED,
    CH_STORAGE_DEVICE,
    CH_STORAGE_ARRAY,
    CH_STORAGE_MANAGED,
    CH_STORAGE_DEVICE_STATIC,
    CH_STORAGE_MANAGED_STATIC
};

enum { CH_TRANSFER_ASYNC = 1 };

struct ch_record_copy {
    struct ch_record_header header;
    struct ch_gpu_span span;
    uint64_t bytes;
    int32_t from_device, to_device; /* of a peer copy */
    uint16_t direction, from_kind, to_kind, flags;
};

struct ch_record_fill {
    struct ch_record_header header;
    struct ch_gpu_span span;
    uint64_t bytes;
    uint32_t value;
    uint16_t kind, flags;
};

enum { CH_ALLOCATION_FREED = 1, CH_ALLOCATION_POOLED = 2, CH_ALLOCATION_MAPPED = 4 };

/* An allocation or a free. A free gives the bytes and the kind too. */
struct ch_record_memory {
    struct ch_record_header header;
    uint64_t time_ns, correlation, address, bytes;
    int32_t device;
    uint16_t kind, flags;
};

enum ch_paging_kind {
    CH_PAGING_GPU_FAULTS,
    CH_PAGING_CPU_FAULT,
    CH_PAGING_TO_DEVICE,
    CH_PAGING_TO_HOST,
    CH_PAGING_TO_PEER,
    CH_PAGING_KIND_COUNT
};

/* Faults on managed memory, or a migration of it. */
struct ch_record_paging {
    struct ch_record_header header;
    uint64_t start_ns, end_ns, address;
    uint64_t amount; /* the groups of faults, or the bytes that moved */
    int32_t device;
    uint32_t kind;
};

enum ch_payload_kind { CH_PAYLOAD_NONE, CH_PAYLOAD_UNSIGNED, CH_PAYLOAD_SIGNED, CH_PAYLOAD_REAL };
enum ch_range_kind { CH_RANGE_PUSH_POP, CH_RANGE_START_END, CH_RANGE_MARK };
enum { CH_RANGE_HAS_COLOR = 1, CH_RANGE_UNFINISHED = 2 /* still open when recording ended */ };

/* An NVTX range, written when it ends, or a mark, which ends when it starts. */
struct ch_record_range {
    struct ch_record_header header;
    uint64_t start_ns, end_ns;
    union {
        uint64_t as_unsigned;
        int64_t as_signed;
        double as_real;
    } payload;
    ch_string_id domain, name; /* the default domain is 0 */
    uint32_t thread, end_thread;
    uint32_t category;
    uint32_t color; /* ARGB */
    uint32_t depth; /* of a pushed range, in its domain and thread */
    uint8_t kind, payload_kind;
    uint16_t flags;
};

enum ch_control_kind {
    CH_CONTROL_PAPI_START = 1,
    CH_CONTROL_PAPI_READ,
    CH_CONTROL_PAPI_STOP,
    CH_CONTROL_PAPI_RESET,
    CH_CONTROL_PROFILER_START,
    CH_CONTROL_PROFILER_STOP
};

struct ch_record_control {
    struct ch_record_header header;
    uint64_t time_ns;
    uint32_t kind, thread;
    uint32_t set; /* tells event sets apart */
    uint32_t reserved;
};

/* What we did, and measured. */

enum ch_limiter {
    CH_LIMITER_BLOCK_SIZE,
    CH_LIMITER_REGISTERS,
    CH_LIMITER_SHARED_MEMORY,
    CH_LIMITER_BLOCKS,
    CH_LIMITER_COUNT
};
#define CH_NO_LIMIT UINT32_MAX

struct ch_stored_occupancy {
    double percent;         /* theoretical */
    uint32_t blocks_per_sm; /* 0 if none of this is known */
    uint32_t warps_per_sm;
    uint32_t limits[CH_LIMITER_COUNT]; /* the blocks an SM that each allows, or CH_NO_LIMIT */
};

enum {
    CH_LAUNCH_IN_GRAPH = 1,
    CH_LAUNCH_WHOLE_GRAPH = 2, /* one that cannot be looked into */
    CH_LAUNCH_PCS_SAMPLED = 4
};

/* A launch that was selected, written once the driver has taken it. It makes a row even with no
 * ch_record_kernel. In a graph it is paired with a kernel by symbol, grid and block, in order. */
struct ch_record_launch {
    struct ch_record_header header;
    uint64_t time_ns, correlation, reserved;
    uint32_t index_in_graph, flags;
    int32_t device;
    uint32_t context, stream, thread;
    struct ch_kernel_shape shape;
    struct ch_stored_occupancy occupancy;
    ch_string_id why_no_pcs; /* under --lines, unless it has CH_LAUNCH_PCS_SAMPLED */
    uint32_t padding;
};

/* The values are no kernel's own. The first launch of a stretch within one NVTX range has the
 * stretch's totals, and the others have 0 for each sum and term. */
enum { CH_MEASURED_IN_RANGE = 1 };

/* Belongs to the launch with the same correlation and index. Tail: a double for each event, already
 * scaled, and for each term, with a NaN where there is no value; or no tail, and a cause. */
struct ch_record_measurement {
    struct ch_record_header header;
    uint64_t correlation;
    uint32_t index_in_graph;
    ch_string_id cause;
    ch_string_id method; /* how the values were counted, such as "live" or "replay" */
    uint32_t flags;
    double coverage; /* the share of the work behind each value that was counted: 1 unless it is an
                        estimate */
};

enum ch_gauge {
    CH_GAUGE_DRAM,    /* percent of the peak bandwidth */
    CH_GAUGE_SM,      /* percent of the time in which an SM had a warp, on average */
    CH_GAUGE_TENSOR,  /* and in which its tensor pipe worked */
    CH_GAUGE_PCIE_IN, /* bytes a second, to and from the GPU */
    CH_GAUGE_PCIE_OUT,
    CH_GAUGE_NVLINK_IN,
    CH_GAUGE_NVLINK_OUT,
    CH_GAUGE_COUNT
};

/* What a whole device did over a stretch of time, whoever gave it the work. */
struct ch_record_gauges {
    struct ch_record_header header;
    uint64_t start_ns, end_ns;
    int32_t device;
    float values[CH_GAUGE_COUNT]; /* a NaN where the device has no such counter */
};

/* What the PC sampler of a device did. The counts of these records add up. */
struct ch_record_pc_sampler {
    struct ch_record_header header;
    uint64_t dropped; /* samples that the hardware took and could not deliver */
    uint64_t period;  /* in cycles, between two samples of an SM */
    int32_t device;
    uint32_t losses; /* each of a number of samples that is not known */
};

/* The name of a reason for which a warp does not go on, such as "long_scoreboard". */
struct ch_record_stall {
    struct ch_record_header header;
    uint32_t id;
    ch_string_id name;
};

struct ch_stall_count {
    uint32_t id, reserved;
    uint64_t samples;
};

/* Samples of one instruction. The counts of these records add up. Tail: ch_stall_counts. */
struct ch_record_pc {
    struct ch_record_header header;
    uint64_t code;       /* the checksum of its cubin */
    uint64_t offset;     /* in its function */
    uint64_t not_issued; /* of the samples: those in which the scheduler issued nothing at all */
    ch_string_id name, symbol; /* of the function: demangled, and as in the cubin */
    ch_string_id file;         /* 0 with no line information */
    uint32_t line; /* 0 in a routine of the compiler's, whose "<NAME>" is then the file */
};

/* A sampled cubin that has line information is FOLDER/sampled-code/CHECKSUM.cubin. */
#define CH_CODE_SUBFOLDER "sampled-code"
#define CH_CODE_SUFFIX ".cubin"
#define CH_CODE_PATH_FORMAT "%s/" CH_CODE_SUBFOLDER "/%016" PRIx64 CH_CODE_SUFFIX

#define CH_MOVED_MANAGED "moved managed memory" /* later kernels have fewer faults than alone */
#define CH_PATCHED_KERNELS "patched kernels"    /* the next launches take longer than alone */

struct ch_record_overhead {
    struct ch_record_header header;
    uint64_t start_ns, end_ns;
    ch_string_id what;
    int32_t device;
    uint32_t thread;
    uint32_t reserved;
};

struct ch_record_error {
    struct ch_record_header header;
    uint64_t time_ns;
    uint64_t count;       /* of launches, where that applies */
    ch_string_id kind;    /* such as "unknown event" or "unmeasured" */
    ch_string_id subject; /* the event or kernel */
    ch_string_id message;
    uint32_t reserved;
};

/* The counts of these records add up. */
struct ch_record_dropped {
    struct ch_record_header header;
    uint64_t time_ns, count;
    ch_string_id cause;
    uint32_t reserved;
};

/* 21 is never to be used: files of the first release may hold it. */
#define CH_RECORD_TYPES(X)                                                                         \
    X(1, PROCESS, process)                                                                         \
    X(2, STRING, string)                                                                           \
    X(3, SCOPE, scope)                                                                             \
    X(4, END, end)                                                                                 \
    X(5, DEVICE, device)                                                                           \
    X(6, EVENT, event)                                                                             \
    X(7, FILTER, filter)                                                                           \
    X(8, NAME, name)                                                                               \
    X(9, CALL, call)                                                                               \
    X(10, KERNEL, kernel)                                                                          \
    X(11, COPY, copy)                                                                              \
    X(12, FILL, fill)                                                                              \
    X(13, MEMORY, memory)                                                                          \
    X(14, RANGE, range)                                                                            \
    X(15, CONTROL, control)                                                                        \
    X(16, LAUNCH, launch)                                                                          \
    X(17, MEASUREMENT, measurement)                                                                \
    X(18, OVERHEAD, overhead)                                                                      \
    X(19, ERROR, error)                                                                            \
    X(20, DROPPED, dropped)                                                                        \
    X(22, TERM, term)                                                                              \
    X(23, RECIPE, recipe)                                                                          \
    X(24, PAGING, paging)                                                                          \
    X(28, GAUGES, gauges)                                                                          \
    X(32, PC_SAMPLER, pc_sampler)                                                                  \
    X(33, STALL, stall)                                                                            \
    X(34, PC, pc)

enum ch_record_type {
#define X(number, NAME, name) CH_RECORD_##NAME = (number),
    CH_RECORD_TYPES(X)
#undef X
        CH_RECORD_TYPE_COUNT
};

#endif
