/*
 * A CUDA driver and the GPU side of CUPTI, for tests that have no GPU. Host memory stands for
 * device memory and C functions for kernels. A test calls the driver's functions under their own
 * names, inside CU(); every other call is taken to be the engine's.
 *
 * It is as unhelpful as the real one may be: work runs only when something waits for it, fresh
 * memory holds rubbish, and handles and addresses are used again. Whatever would hang or crash a
 * real process, or spoil its capture, ends the test with a message.
 */
#ifndef FAKE_H
#define FAKE_H

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CU(call) (fake_program_calls(), (call))
void fake_program_calls(void);

/* cuda.h declares it only in programs built for per-thread default streams. */
__typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;

/* Puts the fake behind the vendor tables. CUPTI's catalogue and pass plans stay real. */
void fake_install(void);
_Noreturn void fake_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

enum fake_call_kind { FAKE_DRIVER_CALL, FAKE_CUPTI_CALL, FAKE_HOST_ALLOCATION, FAKE_CALL_KINDS };

/* Of the range profiler. It admits to dropping a range, and not to losing one. */
enum fake_mishap {
    FAKE_NO_MISHAP,
    FAKE_DROPS_A_RANGE,
    FAKE_LOSES_A_RANGE,
    FAKE_WANTS_ANOTHER_PASS
};

/* The surroundings, which a test may change while no other thread runs. */
extern struct fake_machine {
    int devices, driver_version; /* the latter is 0 for the headers' */
    size_t device_bytes;
    size_t session_bytes; /* of those, for each range profiler that is set up */
    bool pageable_access, host_page_tables;
    bool has_page_on_gpu; /* of ordinary host memory */
    long pages_taken_back;
    bool counters_forbidden, counters_held, lacks_sampler;
    atomic_bool has_neighbour, overflows_once; /* the sampler sees another process; loses all */
    atomic_bool tears_samples;                 /* a decoding ends in the middle of one */
    bool has_other_cuda_process;
    enum fake_mishap mishap;
    bool pc_buffer_is_full, names_no_pcs;
    uint64_t pc_samples_dropped; /* beside each that is delivered */
    const char *other_subscriber;
    /* Within the program's calls: between each callback and the moment that the call acts. */
    void (*delay)(const char *function, bool has_acted);
    void (*on_engine_call)(enum fake_call_kind kind, const char *function);
} fake_machine;

static inline void *fake_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

/* Unmaps all but the start of an allocation, as a call would that the engine does not follow. */
void fake_unmap_unseen(CUdeviceptr base, size_t bytes_left);

/* The driver then has no thread for it. It is like any other context in all else. */
void fake_make_green(CUcontext context);

/* Leaves registered host memory with no address on the device. */
void fake_hide_from_gpu(const void *registered);

CUDA_MEMCPY3D fake_flat_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes);

/* Kernels */

/* Returns the work that it did, which is what the counters count, or one of these. */
typedef int64_t fake_kernel_body(const void *arguments);
enum { FAKE_BLOCKED = -1 /* run me again later */, FAKE_FAULT = -2 };

enum { FAKE_MAX_PARAMETERS = 6, FAKE_MAX_SYMBOLS = 16, FAKE_MAX_ARGUMENT_BYTES = 256 };

/* What its machine code shows. */
enum fake_code { FAKE_PLAIN, FAKE_POLLS, FAKE_CALLS_IMPORT, FAKE_CODES };

/* The parameters are laid out as a C struct would hold them. */
struct fake_kernel {
    const char *name;
    fake_kernel_body *body;
    size_t parameter_sizes[FAKE_MAX_PARAMETERS];
    enum fake_code code;
};

struct fake_global {
    const char *name, *section;
    size_t bytes;
};

/* What cuModuleLoadData() and cuLibraryLoadData() take. */
struct fake_image {
    struct fake_kernel kernels[FAKE_MAX_SYMBOLS];
    struct fake_global globals[FAKE_MAX_SYMBOLS];
    const char *import;
    /* A thread of any kernel needs so much. A launch allocates it for FAKE_RESIDENT_THREADS. */
    size_t local_bytes;
};

enum { FAKE_MULTIPROCESSORS = 4, FAKE_RESIDENT_THREADS = FAKE_MULTIPROCESSORS * 2048 };

struct fake_launch {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes, cluster, carveout;
    size_t cached_bytes; /* of its L2 policy */
    bool is_cooperative, is_updatable;
    _Alignas(16) unsigned char arguments[FAKE_MAX_ARGUMENT_BYTES];
};

/* For a kernel's body. fake_reach() gives NULL where the kernel would fault. */
void *fake_reach(CUdeviceptr address, size_t bytes);
void *fake_global(const char *name);
void *fake_surface(CUsurfObject surface);
void *fake_heap(void);
/* The line reaches standard output at the next call that waits for the GPU. */
void fake_print(const char *line);
void fake_use_tensor_cores(void); /* their counters then count its work, and else 0 */
bool fake_is_replay(void);
const struct fake_launch *fake_running_launch(void);

/* Gives a device-updatable node other arguments, as a kernel can, with no driver call. */
void fake_update_from_device(CUgraphExec exec, size_t node, const void *arguments, size_t bytes);

enum { FAKE_HEAP_BYTES = 4096 };

/* A host function that stays pending until the atomic_int at `gate` is not zero. */
void fake_wait_for_gate(void *gate);
/* Lets the GPU get as far as it can, as time would, with no driver call. */
void fake_let_time_pass(void);

/*
 * Counters. sm__ctas_launched counts kernels; gpu__time_duration is their work, and in a user range
 * FAKE_GAP more for each; those of an aperture count fake_reach() of the host's or a peer's memory;
 * any other sum is their work; anything else is work for each kernel. Every value is FAKE_SPOILT if
 * the passes did not all see the same, and a NaN if its session was not set up for it.
 */
enum { FAKE_GAP = 1000003, FAKE_COPY_WORK = 100003, FAKE_SPOILT = 2000000011 };

/*
 * Activity records. A kernel lasts as many nanoseconds as it does work, and a copy or fill as many
 * as it has bytes. Tracing by CONCURRENT_KERNEL adds FAKE_TRACING_WORK to what the counters see of
 * a kernel, and by KERNEL runs it alone. A graph's copies and fills are reported with the size that
 * they were instantiated with, and those of up to 64 bytes as kernels.
 */
enum { FAKE_TRACING_WORK = 30000001 };

/* The next records go missing. CUPTI counts them as dropped only if it admits it. */
void fake_lose_records(size_t count, bool is_admitted);

/* What the engine does */

struct fake_usage {
    uint64_t calls[FAKE_CALL_KINDS];
    uint64_t replayed_kernels, checkpoints_saved, bytes_saved, cache_flushes, passes, sessions;
    uint64_t samplers;
    /* What it holds now. */
    size_t running_samplers;
    size_t objects, device_bytes, pinned_bytes, enabled_callbacks, held_counters, traced_kinds;
    size_t peak_device_bytes, peak_pinned_bytes;
    bool is_subscribed;
};

struct fake_usage fake_usage(void);
bool fake_callback_is_enabled(const char *function);

/* CUPTI reports a fatal error on this thread, and then no more calls. */
void fake_shut_down_cupti(void);
/* Makes a call of the program's that the headers may lack. It does what `act` does, if anything. */
void fake_report_call(const char *function, const void *parameters, void (*act)(const void *));
/* For that: as cuStreamBeginCapture() and cuLaunchHostFunc() do, with their parameters. */
void fake_begin_capture(const void *parameters);
void fake_launch_host_function(const void *parameters);
/* And as the cuGraphExecKernelNodeSetParams() of CUDA 11 does. */
void fake_set_kernel_node_v1(const void *parameters);

/* Fails the engine's nth call of that kind from now, counting from 1; 0 fails none. */
void fake_fail_call(enum fake_call_kind kind, uint64_t nth);
/* Fails each of the engine's calls of that function; NULL fails none. */
void fake_fail_function(const char *function);
/* From now, any call of the driver or CUPTI ends the test, as in a forked child. */
void fake_forbid_calls(void);
/* The last function that was made to fail, or NULL. */
const char *fake_failed_function(void);

/* The host memory that the engine has allocated since fake_track_heap(), and still holds. */
struct fake_heap_usage {
    size_t blocks, bytes, peak_bytes;
};

void fake_track_heap(void);
struct fake_heap_usage fake_heap_usage(void);

#endif
