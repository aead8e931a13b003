/* The engine's own kernel, as a grid of one thread. */
#include "fake/driver/gpu.h"

#define CH_DEVICE static inline
#define CH_THREAD 0U
#define CH_THREADS 1U
#define CH_BLOCK 0U
#define CH_BLOCKS 1U
#define CH_BLOCK_ANY(x) (x)
#define CH_BLOCK_SUM(x) (x)
#define CH_ADD(p, n) __atomic_fetch_add(p, n, __ATOMIC_RELAXED)
#define CH_SWAP(p, n) __atomic_exchange_n(p, n, __ATOMIC_RELAXED)
#include "context/sweep_body.h"

/* So much that it shows in any value that includes it. */
enum { SWEEP_WORK = 10000019 };

static void check_page(struct ch_sweep_page page, bool is_copied)
{
    if (!fake_is_gpu_memory(page.live, page.bytes) ||
        (is_copied && !fake_is_gpu_memory(page.saved, page.bytes)))
        fake_fail("the sweep would fault on the page at %#llx", (unsigned long long)page.live);
    const struct fake_block *block = fake_block_at(page.live);
    CUcontext context = fake_running_launch()->function->object.context;
    if (block->kind == FAKE_DEVICE && block->device != context->device)
        fake_fail("the sweep would fault on another GPU's memory");
    if (block->kind == FAKE_DEVICE && block->context != context && !block->is_pooled)
        fake_fail("the sweep would fault on another context's memory");
}

static int64_t sweep(const void *arguments)
{
    const struct ch_sweep_job *job = arguments;
    bool is_hash = job->mode == CH_SWEEP_HASH || job->mode == CH_SWEEP_CHECK_HASH;
    if (is_hash || job->mode == CH_SWEEP_SAVE || job->mode == CH_SWEEP_DIFF ||
        job->mode == CH_SWEEP_REPAIR)
        for (uint64_t i = 0; i < job->page_count; i++) {
            struct ch_sweep_page page = ch_sweep_locate(job, job->first_page + i);
            check_page(page, !is_hash);
            fake_used.bytes_saved += job->mode == CH_SWEEP_SAVE ? page.bytes : 0;
        }
    fake_used.cache_flushes += job->mode == CH_SWEEP_EVICT;
    ch_sweep_run(job);
    return SWEEP_WORK;
}

const struct fake_image fake_sweep_image = {
    .kernels = {{"cudahook_sweep", sweep, {sizeof(struct ch_sweep_job)}, FAKE_PLAIN}}};
