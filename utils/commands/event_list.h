/* The events that were asked for, from flags, files and groups: each once, in the order given. */
#ifndef CH_EVENT_LIST_H
#define CH_EVENT_LIST_H

#include "base/vector.h"

#include <stdbool.h>

#define CH_REGEX_PREFIX "regex:"

struct ch_asked_event {
    char *name;         /* or a pattern, until the list is fitted to a chip */
    const char *source; /* a file or a flag */
    unsigned line;      /* in a file, or 0 */
    const char *group;  /* if only a group asked for it */
};

typedef CH_VECTOR(struct ch_asked_event) ch_event_list;

/* Adds one name, as asked for at the place that `event` gives, unless the list has it. */
ch_status ch_event_list_add(ch_event_list *list, const char *name, struct ch_asked_event event);

/* Each fails if it finds no name. The path must outlive the list. */
ch_status ch_event_list_add_names(ch_event_list *list, const char *names, const char *flag);
ch_status ch_event_list_add_file(ch_event_list *list, const char *path);
ch_status ch_event_list_add_groups(ch_event_list *list, const char *groups);

/* Reads eventNames.ini and metricNames.ini in the working folder, where they exist. */
ch_status ch_event_list_add_usual_files(ch_event_list *list);

/* The names with commas between them, to be freed; NULL if out of memory. */
char *ch_event_list_join(const ch_event_list *list);
void ch_event_list_free(ch_event_list *list);

/* Prints the error text behind the place where the event was asked for. */
void ch_asked_event_log_error(const struct ch_asked_event *event);

#endif
