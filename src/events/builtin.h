/* The names that are not CUPTI's: cudahook's own, nvprof's, and the facts of a launch. */
#ifndef CH_BUILTIN_H
#define CH_BUILTIN_H

#include "events/formula.h"
#include "events/types.h"

struct ch_builtin {
    const char *name, *unit;
    const char *note; /* the description; for an nvprof name, what its formula does not say */
    enum ch_event_source source;
    int field;
    bool is_nvprofs;
    /* The first that the chip can count is used. A formula may name another of these events, if
     * that one's formulas name only metrics. There is none if nvprof's name has no equivalent. */
    const char *formulas[5];
};

extern const struct ch_builtin ch_builtins[];
extern const size_t ch_builtin_count;

/* In any letter case, and ignoring qualifiers. Gives NULL for any other name. */
const struct ch_builtin *ch_builtin_find(const char *name);

/* A bit for each enum ch_qualifier that it takes. */
unsigned ch_builtin_qualifiers(const struct ch_builtin *builtin);

/* Fails if no chip has the event, or this build has not. */
ch_status ch_builtin_check(const struct ch_builtin *builtin);

/* Picks the formula of an event of CH_SOURCE_COUNTERS for a chip. */
ch_status ch_builtin_compile(const struct ch_builtin *builtin, const struct ch_catalogue *catalogue,
                             struct ch_formula **formula, const char **text);

#endif
