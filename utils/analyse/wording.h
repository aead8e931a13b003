/* Figures and findings in words, for people. */
#ifndef CH_ANALYSE_WORDING_H
#define CH_ANALYSE_WORDING_H

#include "analyse/report.h"

/* Returned by value, so that `ch_say_time(ns).text` can be an argument of printf. */
struct ch_words {
    char text[160];
};

struct ch_words ch_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct ch_words ch_say_count(uint64_t count);                     /* "1,234,567" */
struct ch_words ch_say_number(double value);                      /* the same, or "0.1234" */
struct ch_words ch_say_time(double ns);                           /* "12.3 ms" */
struct ch_words ch_say_scaled(double value, const char *unit);    /* "12.3 GB" */
struct ch_words ch_say_launches(uint64_t count);                  /* "1 launch" */
struct ch_words ch_say_extent(const uint32_t *extent);            /* "16x16" */
struct ch_words ch_say_process(const struct ch_process *process); /* "rank 1 (pid 7 on node3)" */

bool ch_is_limiter(const struct ch_stored_occupancy *occupancy, enum ch_limiter limiter);
struct ch_words ch_say_limiters(const struct ch_stored_occupancy *occupancy);

/* "" unless achieved occupancy fell well short of the theoretical. */
struct ch_words ch_say_verdict(const struct ch_report_class *class);

/* Passes on each thing that makes the figures less than the whole truth, as a sentence. */
void ch_report_each_warning(const struct ch_report *report,
                            void (*take)(void *context, const char *sentence), void *context);

#endif
