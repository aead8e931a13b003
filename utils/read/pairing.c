#include "read/pairing.h"

#include "base/hash.h"

static uint64_t shape_key(const struct ch_process *process, const struct ch_kernel_shape *shape)
{
    uint64_t hash = ch_hash_text(ch_process_string(process, shape->symbol));
    for (int i = 0; i < 3; i++)
        hash = (hash ^ ((uint64_t)shape->grid[i] << 16 | shape->block[i])) * 0x9e3779b97f4a7c15U;
    return hash;
}

static void pair(struct ch_paired_kernel *kernel, struct ch_paired_launch *launch)
{
    kernel->launch = launch;
    launch->is_paired = true;
}

/* Each launch takes the first free kernel of its shape. */
static ch_status pair_by_shape(struct ch_pairing *pairing)
{
    struct ch_map firsts = {0};
    ch_status status = CH_OK;
    for (size_t i = pairing->kernels.count; status == CH_OK && i-- > 0;) {
        struct ch_paired_kernel *kernel = &pairing->kernels.items[i];
        if (kernel->launch)
            continue;
        uint64_t key = shape_key(pairing->process, &kernel->record.shape);
        kernel->next_alike = ch_map_get(&firsts, key);
        status = ch_map_put(&firsts, key, kernel);
    }
    for (size_t i = 0; status == CH_OK && i < pairing->launches.count; i++) {
        struct ch_paired_launch *launch = &pairing->launches.items[i];
        uint64_t key = shape_key(pairing->process, &launch->record.shape);
        struct ch_paired_kernel *kernel = launch->is_paired ? NULL : ch_map_take(&firsts, key);
        if (!kernel)
            continue;
        pair(kernel, launch);
        status = kernel->next_alike ? ch_map_put(&firsts, key, kernel->next_alike) : CH_OK;
    }
    ch_map_free(&firsts, NULL);
    return status;
}

static bool is_at_its_index(const struct ch_pairing *pairing, const struct ch_record_launch *launch)
{
    if (launch->index_in_graph >= pairing->kernels.count)
        return false;
    const struct ch_paired_kernel *kernel = &pairing->kernels.items[launch->index_in_graph];
    return !kernel->launch && shape_key(pairing->process, &kernel->record.shape) ==
                                  shape_key(pairing->process, &launch->shape);
}

/* Kernels in a chain start in the order of their indexes. That tells alike kernels apart even when
 * only some were selected. If any launch is out of place, it is no chain. */
static void pair_by_index(struct ch_pairing *pairing)
{
    struct ch_paired_launch *launches = pairing->launches.items;
    for (size_t i = 0; i < pairing->launches.count; i++)
        if (!launches[i].is_paired && !is_at_its_index(pairing, &launches[i].record))
            return;
    for (size_t i = 0; i < pairing->launches.count; i++)
        if (!launches[i].is_paired && is_at_its_index(pairing, &launches[i].record))
            pair(&pairing->kernels.items[launches[i].record.index_in_graph], &launches[i]);
}

static int compare_starts(const void *left, const void *right)
{
    const struct ch_gpu_span *a = &((const struct ch_paired_kernel *)left)->record.span;
    const struct ch_gpu_span *b = &((const struct ch_paired_kernel *)right)->record.span;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->graph_node > b->graph_node) - (a->graph_node < b->graph_node);
}

static bool is_plain_launch(const struct ch_pairing *pairing)
{
    return pairing->kernels.count == 1 && pairing->launches.count == 1 &&
           !pairing->launches.items[0].is_paired && !pairing->launches.items[0].record.flags;
}

ch_status ch_pairing_solve(struct ch_pairing *pairing)
{
    if (pairing->kernels.count > 1)
        qsort(pairing->kernels.items, pairing->kernels.count, sizeof *pairing->kernels.items,
              compare_starts);
    if (!pairing->kernels.count || !pairing->launches.count)
        return CH_OK;
    if (is_plain_launch(pairing)) {
        pair(pairing->kernels.items, pairing->launches.items);
        return CH_OK;
    }
    pair_by_index(pairing);
    return pair_by_shape(pairing);
}
