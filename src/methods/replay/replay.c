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
    return ch_window_open(replay_of(request->site), request, &ch_replay_method);
}

static bool join(const struct ch_request *request)
{
    return ch_window_join(replay_of(request->site), request);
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
 * do not know of, and only a checkpoint would roll that back. It may also go idle, and be killed:
 * then a thread of ours must be able to close the window, and quickly. */
static bool closes_at_sync(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    window->synchronised_at = window->launches;
    if (ch_backup_is_wholesale(&window->backup))
        return true;
    bool needs_foreground = window->single_plan && ch_guard_needs_foreground(self);
    bool closes = (needs_foreground || ch_window_is_slow_to_close(self)) &&
                  ch_drain_is_idle(&self->site->context);
    if (closes && needs_foreground)
        ch_guard_note_early_close(self);
    return closes;
}

static bool is_host_copy(const struct ch_request *request, enum ch_copy_way way)
{
    return !request->launches && request->ops.count && ch_op_copies(request->ops.items, way);
}

/* Such a copy may wait for the device, as a synchronisation does. */
static void commit(const struct ch_request *request, bool succeeded)
{
    struct ch_replay *self = replay_of(request->site);
    ch_window_commit(self, succeeded);
    bool may_have_waited =
        is_host_copy(request, CH_COPY_DOWNLOAD) ||
        (is_host_copy(request, CH_COPY_UPLOAD) && ch_backup_is_wholesale(&self->window.backup));
    if (self->window.is_open && may_have_waited && closes_at_sync(self))
        ch_window_close(self, "a copy to or from the host");
}

static bool outlasts(struct ch_site *site, const struct ch_call *call)
{
    enum { MOST_ALLOCATIONS = 256 }; /* each makes the backup's tables anew */
    struct ch_window *window = &replay_of(site)->window;
    enum ch_api api = call->type->api;
    if (!window->is_open || site->context.waiters.count || ch_backup_is_wholesale(&window->backup))
        return false;
    if (api == CH_API_cuMemAlloc_v2 || api == CH_API_cuMemAllocPitch_v2)
        return ++window->allocations <= MOST_ALLOCATIONS;
    /* The recording has its own copy of a graph's work. */
    return api == CH_API_cuGraphExecKernelNodeSetParams ||
           api == CH_API_cuGraphExecKernelNodeSetParams_v2 ||
           api == CH_API_cuGraphExecMemcpyNodeSetParams ||
           api == CH_API_cuGraphExecMemsetNodeSetParams || api == CH_API_cuGraphNodeSetEnabled;
}

static void on_call(struct ch_site *site, const struct ch_call *call)
{
    struct ch_replay *self = replay_of(site);
    if (self->window.is_open &&
        (call->type->role == CH_ROLE_SYNC ? closes_at_sync(self)
                                          : changes_a_recorded_kernel(self, call)))
        ch_window_close(self, call->type->name);
}

/* A program that goes idle with no synchronisation will do so again. */
static bool allows_background(struct ch_site *site)
{
    struct ch_replay *self = replay_of(site);
    bool must_wait = self->window.is_open && ch_guard_needs_foreground(self);
    self->always_watches |= must_wait || self->window.synchronised_at < self->window.launches;
    return self->window.is_open && !must_wait;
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
                                           .outlasts = outlasts,
                                           .allows_background = allows_background,
                                           .release = release};
