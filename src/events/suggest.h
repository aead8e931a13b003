/* The known words nearest to one that was mistyped. Set `word`, and offer each known one. */
#ifndef CH_SUGGEST_H
#define CH_SUGGEST_H

#include <stdbool.h>
#include <stddef.h>

#define CH_WHERE_EVENTS_ARE_LISTED "`cudahook list` and papi_native_avail list the events"

enum { CH_MAX_SUGGESTIONS = 3 };

struct ch_suggestions {
    const char *word;
    bool takes_any; /* however far it is */
    struct ch_suggestion {
        const char *word;
        size_t distance;
    } best[CH_MAX_SUGGESTIONS];
    size_t count;
    char text[400];
};

/* The known word must outlive the suggestions. */
void ch_suggestions_offer(struct ch_suggestions *suggestions, const char *known);

/* The remedy for a message: the nearest words, or where to find them all. */
const char *ch_suggestions_text(struct ch_suggestions *suggestions);

#endif
