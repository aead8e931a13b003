/* What the files of the public API share. */
#ifndef CH_API_H
#define CH_API_H

#pragma GCC visibility push(default)
#include "cudahook/cudahook.h"
#pragma GCC visibility pop

#include "front/control.h"

/* Reads the settings, and attaches. It does not start the driver. */
ch_status ch_api_attach(void);

struct ch_api_events {
    const struct ch_event *items[CH_MAX_SET_EVENTS];
    size_t count;
};

/* Finds each name of a list once, and checks that this machine can count it. A group's event that
 * `find` does not know is left out. */
ch_status ch_api_find_events(const char *list,
                             ch_status (*find)(const char *name, const struct ch_event **event),
                             struct ch_api_events *events);

#endif
