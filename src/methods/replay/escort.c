#include "methods/replay/escort.h"

#include "base/clock.h"
#include "base/signals.h"
#include "engine/quiet.h"
#include "memory/solitude.h"
#include "work/drain.h"

/* A watch adds little to such a window, and an escort would take a long kernel for a stuck one. */
enum { LONG_RUN_NS = 500 * 1000 * 1000 };

static bool has_download(const struct ch_request *request)
{
    for (size_t i = 0; i < request->ops.count; i++)
        if (ch_op_copies(&request->ops.items[i], CH_COPY_DOWNLOAD))
            return true;
    return false;
}

bool ch_escort_is_possible(const struct ch_replay *self, const struct ch_request *request)
{
    return (!request->may_wait || self->last_own_ns < LONG_RUN_NS) &&
           !ch_backup_is_wholesale(&self->window.backup) && ch_snapshot_is_possible() &&
           !has_download(request);
}

static bool ends_undisturbed(struct ch_replay *self, bool looks_for_threads)
{
    struct ch_site *site = self->site;
    if (ch_drain_is_blocked(&site->context) || ch_site_drain(site) != CH_OK)
        return false;
    uint64_t start = ch_now_ns();
    bool is_undisturbed = !(looks_for_threads && ch_solitude_has_threads()) &&
                          ch_snapshot_matches(&self->window.escort.pinned);
    ch_site_charge(site, "backup", start, NULL);
    return is_undisturbed;
}

/* Through an event, the launch may follow another context's write that is still to come. With no
 * snapshot, the rehearsal fails. */
static bool is_as_it_began(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    if (window->committed)
        return ch_sites_are_idle(self->site) && !ch_host_copies_write_late(&window->host_copies) &&
               ch_snapshot_matches(&window->escort.pinned);
    (void)ch_snapshot_take(&window->escort.pinned);
    return true;
}

static bool begin_to_wait(struct ch_replay *self)
{
    ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    self->window.escort.is_under_way = ends_undisturbed(self, true);
    if (!self->window.escort.is_under_way)
        ch_signals_resume();
    return self->window.escort.is_under_way;
}

bool ch_escort_begin(struct ch_replay *self, const struct ch_request *request)
{
    struct ch_window *window = &self->window;
    if (!window->backup.has_visible || window->guard.is_watched || window->guard.is_solo ||
        ch_backup_is_wholesale(&window->backup) || (window->committed && !request->launches))
        return true;
    if (!is_as_it_began(self)) {
        self->always_watches = true; /* or its windows would stay short */
        return false;
    }
    if (request->may_wait && !begin_to_wait(self))
        return false;
    window->escort.end = window->entries.count;
    return true;
}

void ch_escort_end(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    if (!window->escort.is_under_way)
        return;
    window->escort.is_under_way = false;
    if (!ends_undisturbed(self, false)) {
        window->obstacle = CH_ESCORT_FAILED;
        self->always_watches = window->is_full = true;
    }
    ch_signals_resume();
}

static ch_status check_rehearsal(struct ch_replay *self)
{
    CH_TRY(CH_DRIVER(cuStreamSynchronize, self->site->context.stream));
    if (ch_snapshot_matches(&self->window.escort.pinned))
        return CH_OK;
    self->always_watches = true;
    return ch_fail(CH_ENOSUPPORT, CH_ESCORT_FAILED);
}

/* The first check is for a signal handler that ran between the backup and the snapshot. */
ch_status ch_escort_rehearse(struct ch_replay *self)
{
    const struct ch_window *window = &self->window;
    CUstream stream = self->site->context.stream;
    for (size_t i = 0; i < window->entries.count; i++) {
        if (i < window->escort.end)
            CH_TRY(check_rehearsal(self));
        CH_TRY(ch_op_run(&window->entries.items[i].op, stream));
    }
    return CH_DRIVER(cuStreamSynchronize, stream);
}
