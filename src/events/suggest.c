#include "events/suggest.h"

#include "base/vector.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MAX_WORD = 255 };

/* Levenshtein's, without regard to case. */
static size_t edit_distance(const char *left, const char *right)
{
    size_t length = strnlen(right, MAX_WORD);
    size_t row[MAX_WORD + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *left; left++) {
        int letter = tolower((unsigned char)*left);
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (letter != tolower((unsigned char)right[j - 1]));
            diagonal = row[j];
            row[j] = CH_MIN(replaced, CH_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void ch_suggestions_offer(struct ch_suggestions *suggestions, const char *known)
{
    size_t length = strlen(suggestions->word);
    size_t limit = suggestions->takes_any ? MAX_WORD : length / 3 + 1;
    if (strlen(known) > length + limit || length > strlen(known) + limit)
        return;
    struct ch_suggestion offer = {known, edit_distance(known, suggestions->word)};
    if (offer.distance > limit)
        return;
    size_t place = suggestions->count;
    for (; place && suggestions->best[place - 1].distance > offer.distance; place--)
        if (place < CH_MAX_SUGGESTIONS)
            suggestions->best[place] = suggestions->best[place - 1];
    if (place < CH_MAX_SUGGESTIONS)
        suggestions->best[place] = offer;
    suggestions->count = CH_MIN(suggestions->count + 1, CH_MAX_SUGGESTIONS);
}

const char *ch_suggestions_text(struct ch_suggestions *suggestions)
{
    if (!suggestions->count)
        return CH_WHERE_EVENTS_ARE_LISTED;
    suggestions->text[0] = '\0';
    for (size_t i = 0; i < suggestions->count; i++) {
        size_t used = strlen(suggestions->text);
        snprintf(suggestions->text + used, sizeof suggestions->text - used, "%s%s",
                 i ? " or " : "try ", suggestions->best[i].word);
    }
    return suggestions->text;
}
