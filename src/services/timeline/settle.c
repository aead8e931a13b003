#include "services/timeline/settle.h"

#include "base/clock.h"
#include "base/settings.h"
#include "engine/lifetime.h"
#include "services/timeline/accounts.h"
#include "services/timeline/buffers.h"
#include "work/graph.h"

enum {
    NS_PER_MS = 1000000,
    GRACE_MS = 20,          /* beside work that must not be waited for */
    BLOCKER_WAIT_MS = 2000, /* when there may be such work */
    LAST_WAIT_MS = 1000,
    FAULT_CHECK_MS = 50,
};

static atomic_bool has_had_blocker;

/* While a buffer up to this mark is out, something is running that we do not wait for. */
static uint64_t stuck_mark;

void ch_settle_note_blocker(void)
{
    has_had_blocker = true;
}

static bool has_excluded_kernel(const struct ch_graph *graph)
{
    struct ch_site *site = NULL;
    if (ch_site_find(graph->context, &site) != CH_OK)
        return false;
    for (size_t i = 0; i < graph->steps.count; i++) {
        const struct ch_op *op = &graph->steps.items[i].op;
        struct ch_kernel *kernel = NULL;
        if (op->kind == CH_OP_KERNEL &&
            ch_kernel_find(&site->context, op->launch.handle, &kernel) == CH_OK &&
            kernel->is_excluded)
            return true;
    }
    return false;
}

static void review_launches(void)
{
    CUgraphExec handle = NULL;
    uint64_t mark = ch_accounts_excluded_mark();
    stuck_mark = CH_MAX(stuck_mark, mark);
    while (ch_accounts_take_graph(&handle, &mark)) {
        const struct ch_graph *graph = ch_graph_find(handle);
        if (!graph || graph->may_block)
            has_had_blocker = true;
        if (graph && !ch_buffers_are_back(mark) && has_excluded_kernel(graph))
            stuck_mark = CH_MAX(stuck_mark, mark);
    }
}

/* After a fault every call that needs the context fails. This one is allowed during a capture. */
static bool has_faulted(void)
{
    int least, greatest;
    CUresult result = CH_DRIVER_RAW(cuCtxGetStreamPriorityRange, &least, &greatest);
    return result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_CONTEXT &&
           result != CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static bool is_patient(uint64_t waited_ms)
{
    if (waited_ms >= GRACE_MS && !ch_buffers_are_back(stuck_mark))
        return false;
    if (waited_ms >= BLOCKER_WAIT_MS && has_had_blocker)
        return false;
    if (waited_ms >= FAULT_CHECK_MS && has_faulted())
        return false;
    return waited_ms < (uint64_t)ch_setting_number(CH_SETTING_TIMEOUT_MS);
}

static uint64_t nap_since(uint64_t start_ns)
{
    uint64_t waited = ch_now_ns() - start_ns;
    nanosleep(&(struct timespec){.tv_nsec = (long)CH_MIN(waited / 16, NS_PER_MS)}, NULL);
    return waited / NS_PER_MS;
}

void ch_settle_set(const struct ch_set *set)
{
    ch_accounts_begin_read(set);
    if (ch_accounts_are_whole(set))
        return;
    uint64_t start = ch_now_ns(), mark = ch_buffers_mark();
    ch_buffers_collect();
    review_launches();
    while (!ch_accounts_are_whole(set)) {
        if (!is_patient(nap_since(start))) {
            /* So that the next read does not wait as long for the same work. */
            stuck_mark = ch_buffers_are_back(stuck_mark) ? mark : stuck_mark;
            return;
        }
        ch_buffers_collect();
    }
}

/* After a replay CUPTI may keep a buffer for good, with no work left that could complete it. */
void ch_settle_all(bool is_idle)
{
    uint64_t start = ch_now_ns(), mark = ch_buffers_mark();
    ch_buffers_collect();
    while (!is_idle && !ch_buffers_are_back(mark) && nap_since(start) < LAST_WAIT_MS)
        ch_buffers_collect();
    ch_buffers_recall();
}
