/* CUPTI has one subscriber slot a process. This holds it, and shares it among listeners. */
#ifndef CH_SUBSCRIBER_H
#define CH_SUBSCRIBER_H

#include "hook/calls.h"
#include "vendor/cupti.h"

/* Entries reach the listeners in this order, and exits in the reverse. */
enum ch_listener_slot {
    CH_LISTENER_COMMAND,
    CH_LISTENER_ENGINE,
    CH_LISTENER_TIMELINE,
    CH_LISTENER_SASS,
    CH_LISTENER_COUNT
};

/* Any member may be NULL. Driver calls made inside these functions are not reported. */
struct ch_listener {
    /* Which calls to turn on. `on_call` also gets those that another listener wants. */
    bool (*wants)(const struct ch_call_type *type);
    void (*on_call)(const struct ch_call *call);
    /* Contexts and modules, also ours. The driver may hold its own locks: take only leaf locks. */
    void (*on_resource)(CUpti_CallbackIdResource id, const CUpti_ResourceData *data);
    /* No call will be reported after this, nor the exit of one that has begun. `is_in_our_call`:
     * this thread is somewhere in cudahook. */
    void (*on_failure)(const char *cause, bool is_in_our_call);
};

/* Subscribes for the first listener. The listener must be static. */
ch_status ch_hook_listen(enum ch_listener_slot slot, const struct ch_listener *listener);

/* Unsubscribes after the last. */
void ch_hook_unlisten(enum ch_listener_slot slot);

/* Fails once CUPTI has shut itself down. */
ch_status ch_hook_check(void);

/* Asks the listeners again what they want. */
ch_status ch_hook_refresh(void);

/* While this is on, no call is turned off. Only that makes CUPTI's correlation ids certain. */
void ch_hook_keep_calls(bool on);

/* Between these, the calling thread's driver calls are ours, and not reported. They nest. */
void ch_hook_mute(void);
void ch_hook_unmute(void);
bool ch_hook_is_muted(void);

#endif
