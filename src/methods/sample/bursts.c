#include "methods/sample/bursts.h"

#include "base/settings.h"

#include <limits.h>

enum {
    FIRST_OF_CLASS = 3,
    MOST_CLASSES = 1 << 15, /* later ones are left to the bursts */
    PROGRAM_ALLOWANCE_NS = 100 * 1000 * 1000,
    REGION_ALLOWANCE_NS = 300 * 1000 * 1000,
    BURST_NS = 25 * 1000 * 1000,
};

struct class
{
    uint64_t number;
    unsigned earlier;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value ^ hash >> 29) * 0x9e3779b97f4a7c15U;
}

static uint64_t mix_launch(uint64_t hash, const struct ch_launch *launch)
{
    const CUlaunchConfig *config = &launch->config;
    const uint64_t facts[] = {(uintptr_t)launch->kernel->function,
                              config->gridDimX,
                              config->gridDimY,
                              config->gridDimZ,
                              config->blockDimX,
                              config->blockDimY,
                              config->blockDimZ,
                              config->sharedMemBytes};
    for (size_t i = 0; i < CH_COUNT_OF(facts); i++)
        hash = mix(hash, facts[i]);
    return hash;
}

uint64_t ch_bursts_class(const struct ch_request *request)
{
    uint64_t hash = mix(request->is_graph, request->launches);
    for (size_t i = 0; i < request->ops.count; i++)
        if (request->ops.items[i].kind == CH_OP_KERNEL)
            hash = mix_launch(hash, &request->ops.items[i].launch);
    return hash;
}

unsigned ch_bursts_count(struct ch_bursts *bursts, uint64_t class, uint64_t number)
{
    struct class *known = ch_map_get(&bursts->classes, class);
    if (known) {
        known->earlier += known->number != number && known->earlier < UINT_MAX;
        known->number = number;
        return known->earlier;
    }
    known = bursts->classes.count < MOST_CLASSES ? malloc(sizeof *known) : NULL;
    if (!known || ch_map_put(&bursts->classes, class, known) != CH_OK) {
        free(known);
        return UINT_MAX;
    }
    *known = (struct class){.number = number};
    return 0;
}

bool ch_bursts_choose(struct ch_bursts *bursts, unsigned earlier_of_class, uint64_t cost_ns,
                      bool is_in_region, uint64_t now_ns)
{
    double share = (double)ch_setting_number(CH_SETTING_SAMPLE_PERCENT) / 100;
    double most_ns = is_in_region ? REGION_ALLOWANCE_NS : PROGRAM_ALLOWANCE_NS;
    double earned = bursts->updated_ns ? (double)(now_ns - bursts->updated_ns) * share : most_ns;
    bursts->updated_ns = now_ns;
    bursts->allowance_ns = CH_MIN(bursts->allowance_ns + earned, most_ns);
    bursts->is_resting = bursts->allowance_ns < (bursts->is_resting ? BURST_NS : (double)cost_ns);
    if (bursts->is_resting && earlier_of_class >= FIRST_OF_CLASS && share < 1)
        return false;
    bursts->allowance_ns = CH_MAX(bursts->allowance_ns - (double)cost_ns, 0);
    return true;
}

void ch_bursts_reset(struct ch_bursts *bursts)
{
    ch_map_free(&bursts->classes, free);
    *bursts = (struct ch_bursts){0};
}
