/* The figures of signals.def, for some launches or for a run. */
#ifndef CH_ANALYSE_SIGNALS_H
#define CH_ANALYSE_SIGNALS_H

#include "analyse/wording.h"

struct ch_signals {
#define DERIVED(name, unit) double name;
#define MEASURED(name, ...) double name;
#include "analyse/signals.def"
#undef DERIVED
#undef MEASURED
    const char *pipe;        /* the busiest */
    struct ch_words limiter; /* of occupancy */
};

/* Notes in the report's `signal_events` which of the run's events are signals. */
ch_status ch_signals_find_events(struct ch_report *report);

/* Whether the run has the events of all the signals. */
bool ch_signals_are_all_measured(const struct ch_report *report);

/* Whether one of the run's events is among those that the rules ask for, or the roofline reads it.
 */
bool ch_signals_include(const struct ch_report *report, size_t event);

struct ch_signals ch_signals_of_class(const struct ch_report *report,
                                      const struct ch_report_class *class);
/* What follows from a launch's shape is that of its longest class. */
struct ch_signals ch_signals_of_kernel(const struct ch_report *report,
                                       const struct ch_report_kernel *kernel);
struct ch_signals ch_signals_of_run(const struct ch_report *report);

/* Puts the values in place of {name}. The text is to be freed, and NULL if out of memory. */
char *ch_signals_fill_in(const struct ch_signals *signals, const char *text);

#endif
