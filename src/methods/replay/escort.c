#include "methods/replay/escort.h"

#include "base/clock.h"
#include "base/signals.h"
#include "memory/solitude.h"
#include "work/drain.h"

enum { MOST_COMPARED_BYTES = 16 << 20, SHORT_WINDOW = 16, MOST_SHORT_WINDOWS = 8 };

static bool has_download(const struct ch_request *request)
{
    for (size_t i = 0; i < request->ops.count; i++)
        if (ch_op_copies(&request->ops.items[i], CH_COPY_DOWNLOAD))
            return true;
    return false;
}

/* Neither a checkpoint nor memory that kernels cannot write can be compared. */
bool ch_escort_is_possible(const struct ch_replay *self, const struct ch_request *request)
{
    return self->short_escorts < MOST_SHORT_WINDOWS &&
           !ch_backup_is_wholesale(&self->window.backup) && !ch_registry.read_only_count &&
           ch_registry.host_bytes <= MOST_COMPARED_BYTES && !has_download(request);
}

static bool is_as_saved(struct ch_replay *self)
{
    bool has_changed = true;
    if (ch_context_push(&self->site->context) != CH_OK)
        return false;
    ch_status status = ch_tracked_compare_visible(&self->window.backup, NULL, NULL, &has_changed);
    ch_context_pop();
    return status == CH_OK && !has_changed;
}

static bool ends_undisturbed(struct ch_replay *self, bool looks_for_threads)
{
    struct ch_site *site = self->site;
    if (ch_drain_is_blocked(&site->context) || ch_site_drain(site) != CH_OK)
        return false;
    uint64_t start = ch_now_ns();
    bool is_undisturbed = !(looks_for_threads && ch_solitude_has_threads()) && is_as_saved(self);
    ch_site_charge(site, "backup", start, NULL);
    return is_undisturbed;
}

bool ch_escort_begin(struct ch_replay *self, const struct ch_request *request)
{
    struct ch_window *window = &self->window;
    if (!request->may_wait || !window->backup.has_visible || window->guard.is_watched ||
        window->guard.is_solo || ch_backup_is_wholesale(&window->backup))
        return true;
    ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    window->escort.is_under_way = ends_undisturbed(self, true);
    window->escort.has_served |= window->escort.is_under_way;
    if (!window->escort.is_under_way)
        ch_signals_resume();
    return window->escort.is_under_way;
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

void ch_escort_note_early_close(struct ch_replay *self)
{
    self->short_escorts = self->window.launches < SHORT_WINDOW ? self->short_escorts + 1 : 0;
}
