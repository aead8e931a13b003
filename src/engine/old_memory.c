#include "engine/old_memory.h"

#include "base/settings.h"
#include "memory/neighbours.h"

#include <stdatomic.h>

static _Atomic enum { NONE, ONLY_FROM_ENDED_CONTEXTS, POSSIBLE } old_memory;
static bool is_denied;

void ch_old_memory_attach(bool driver_has_started, bool has_contexts)
{
    /* Choosing a device makes a context, and many programs do that first. The setting is the user's
     * word that nothing is allocated yet, which we check as far as we can. */
    bool has_word = driver_has_started && ch_setting_is(CH_SETTING_ATTACH, "init");
    /* A mapping can be made with no context at all. */
    bool must_search = has_word || (driver_has_started && !has_contexts);
    bool has_found = must_search && ch_neighbours_have_allocations();
    is_denied = has_word && !has_found;
    if (has_contexts || has_found)
        old_memory = POSSIBLE;
    else
        old_memory = driver_has_started ? ONLY_FROM_ENDED_CONTEXTS : NONE;
}

/* The search can miss a pool's memory, but that took a context, and the driver numbers those. */
void ch_old_memory_note_birth(CUcontext context)
{
    unsigned long long number = 0;
    if (old_memory == ONLY_FROM_ENDED_CONTEXTS &&
        CH_DRIVER_RAW(cuCtxGetId, context, &number) == CUDA_SUCCESS && number == 1)
        old_memory = NONE;
}

bool ch_old_memory_may_exist(void)
{
    return old_memory != NONE;
}

bool ch_old_memory_is_denied(void)
{
    return is_denied;
}
