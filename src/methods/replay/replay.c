#include "methods/replay/replay.h"

#include "methods/replay/guard.h"
#include "methods/replay/window.h"
#include "work/drain.h"

static struct ch_replay *replay_of(struct ch_site *site)
{
    struct ch_replay *self = ch_site_state(site, &ch_replay_method);
    self->site = site;
    return self;
}

/* Even where it must refuse, it is the one to say why. */
static enum ch_fit fit(const struct ch_request *request)
{
    (void)request;
    return CH_FITS;
}

static ch_status admit(const struct ch_request *request)
{
    return ch_window_open(replay_of(request->site), request);
}

static bool join(const struct ch_request *request)
{
    return ch_window_join(replay_of(request->site), request);
}

static void commit(const struct ch_request *request, bool succeeded)
{
    ch_window_commit(replay_of(request->site), succeeded);
}

static void flush(struct ch_site *site, const char *why)
{
    ch_window_close(replay_of(site), why);
}

/* Libraries set a kernel's attributes again before each launch, mostly to the same value. */
static bool changes_a_recorded_kernel(const struct ch_replay *self, const struct ch_call *call)
{
    struct ch_attribute_call change = ch_decode_attribute(call);
    struct ch_kernel *kernel = NULL;
    int value = 0;
    if (self->site->context.handle != call->context ||
        ch_kernel_find(&self->site->context, change.function, &kernel) != CH_OK)
        return true;
    return ch_window_has_function(&self->window, kernel->function) &&
           (CH_DRIVER_RAW(cuFuncGetAttribute, &value, change.attribute, kernel->function) !=
                CUDA_SUCCESS ||
            value != change.value);
}

/* Once told that work is done, the program may write to managed memory or to pinned memory that we
 * do not know of, and only a checkpoint would roll that back. It may also go idle, and be killed.
 */
static bool closes_at_sync(const struct ch_replay *self)
{
    return ch_backup_is_wholesale(&self->window.backup) ||
           (ch_window_is_slow_to_close(self) && ch_drain_is_idle(&self->site->context));
}

static void on_call(struct ch_site *site, const struct ch_call *call)
{
    struct ch_replay *self = replay_of(site);
    if (self->window.is_open &&
        (call->type->role == CH_ROLE_SYNC ? closes_at_sync(self)
                                          : changes_a_recorded_kernel(self, call)))
        ch_window_close(self, call->type->name);
}

static bool allows_background(struct ch_site *site)
{
    struct ch_replay *self = replay_of(site);
    return self->window.is_open && ch_guard_allows_background(self);
}

static unsigned state(const struct ch_site *site)
{
    const struct ch_replay *self = ch_site_state(site, &ch_replay_method);
    return (self->window.is_open ? CH_BATCH_IS_OPEN | CH_BATCH_NEEDS_BACKUP : 0U) |
           (self->window.backup.kind ? CH_BATCH_HOLDS_MEMORY : 0U);
}

static void release(struct ch_site *site)
{
    ch_backup_discard(&replay_of(site)->window.backup);
}

static void forget(struct ch_site *site)
{
    ch_window_forget(replay_of(site));
}

const struct ch_method ch_replay_method = {.name = "replay",
                                           .state_size = sizeof(struct ch_replay),
                                           .fit = fit,
                                           .admit = admit,
                                           .commit = commit,
                                           .interrupt = flush,
                                           .flush = flush,
                                           .state = state,
                                           .forget = forget,
                                           .join = join,
                                           .on_call = on_call,
                                           .allows_background = allows_background,
                                           .release = release};
