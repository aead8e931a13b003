#include "engine/room.h"

#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/old_captures.h"
#include "engine/quiet.h"
#include "work/drain.h"

static bool keeps_sessions;

static bool holds_backup(const struct ch_site *site)
{
    return site->context.storage.blocks.count || ch_site_batches(site) & CH_BATCH_HOLDS_MEMORY;
}

static bool holds_memory(const struct ch_site *site)
{
    return holds_backup(site) || site->session.object;
}

/* Freeing waits for the device, and is not allowed during a capture. On success the context is
 * current. */
static bool enter_if_idle(struct ch_site *site)
{
    return !ch_captures_are_known() && !ch_old_captures_may_be_in(site) &&
           !(ch_site_batches(site) & CH_BATCH_NEEDS_BACKUP) && ch_site_hold_idle(site) &&
           ch_context_push(&site->context) == CH_OK;
}

static void release_batches(struct ch_site *site)
{
    CH_FOR_EACH_METHOD (method)
        if (method->release)
            method->release(site);
}

void ch_room_release_all(void)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        ch_arbiter_release_methods(site);
        bool holds_events = site->context.drained || site->context.blockers.count ||
                            site->context.waiters.count || site->context.spare_events.count;
        if (!(holds_memory(site) || site->context.stream || holds_events) || !enter_if_idle(site))
            continue;
        release_batches(site);
        ch_session_release(&site->session);
        ch_context_release(&site->context);
        ch_context_pop();
    }
}

static size_t free_device_memory(const struct ch_site *site)
{
    size_t available = 0, total = 0;
    if (ch_context_push(&site->context) == CH_OK) {
        (void)CH_DRIVER_RAW(cuMemGetInfo, &available, &total);
        ch_context_pop();
    }
    return available;
}

static void give_back(struct ch_site *site, bool session_too)
{
    if (ch_captures_are_known())
        return;
    /* The program's allocation matters more than our not waiting for its ordinary kernels. */
    bool may_flush = !ch_engine.is_counting || ch_sites_drain(site) == CH_OK;
    session_too &= may_flush;
    if (session_too)
        ch_site_flush(site, "a lack of device memory");
    else if (may_flush)
        ch_site_end_backup(site, "a lack of device memory");
    if (!enter_if_idle(site))
        return;
    release_batches(site);
    ch_storage_release(&site->context.storage);
    if (session_too)
        ch_session_release(&site->session);
    ch_context_pop();
}

void ch_room_keep_sessions(void)
{
    keeps_sessions = true;
}

bool ch_room_stop_keeping(void)
{
    keeps_sessions = false;
    if (ch_engine.is_counting)
        return true;
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_captures_active() || !ch_drain_is_idle(&ch_sites.items[i]->context))
            return false;
    ch_room_release_all();
    for (size_t i = 0; i < ch_sites.count; i++)
        if (holds_memory(ch_sites.items[i]))
            return false;
    return true;
}

void ch_room_release_unused(void)
{
    if (ch_engine.is_counting)
        return;
    for (size_t i = 0; keeps_sessions && i < ch_sites.count; i++)
        if (holds_backup(ch_sites.items[i]))
            give_back(ch_sites.items[i], false);
    if (!keeps_sessions)
        ch_room_release_all();
}

void ch_room_make(struct ch_memory_need need)
{
    for (size_t i = 0; !ch_captures_are_known() && i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        const struct ch_storage *storage = &site->context.storage;
        if ((need.host && storage->host_bytes) ||
            (need.device == SIZE_MAX && storage->device_bytes))
            give_back(site, false);
        if (!need.device || need.device == SIZE_MAX || !holds_memory(site))
            continue;
        size_t available = free_device_memory(site);
        if (need.device > available || available - need.device < CH_STORAGE_RESERVE)
            give_back(site,
                      need.device > available || available - need.device < CH_STORAGE_RESERVE / 16);
    }
}

void ch_room_free_large_backups(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->context.storage.device_bytes > CH_STORAGE_RESERVE / 4)
            give_back(ch_sites.items[i], false);
}
