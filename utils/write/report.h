/* The three forms of a report. The caller checks the stream for errors. */
#ifndef CH_WRITE_REPORT_H
#define CH_WRITE_REPORT_H

#include "analyse/report.h"
#include "write/json_writer.h"
#include "write/terminal.h"

struct ch_text_options {
    enum ch_grouping {
        CH_BY_ALL,
        CH_BY_KERNEL,
        CH_BY_FUNCTION,
        CH_BY_RANGE,
        CH_BY_LINE,
        CH_BY_INSTRUCTION,
        CH_BY_OP,
        CH_BY_MODULE
    } by;
    bool shows_all_counters;
};

void ch_report_print(const struct ch_report *report, struct ch_text_options options,
                     const struct ch_terminal *terminal);
void ch_report_print_brief(const struct ch_report *report, const struct ch_terminal *terminal);
void ch_report_print_instructions(const struct ch_sass_analysis *analysis,
                                  const struct ch_terminal *terminal);

/* Fills an open object. Lists have at most `top` rows, and "row_counts" has their full lengths. */
void ch_report_put_json(const struct ch_report *report, size_t top, struct ch_json *json);

void ch_report_put_instructions(const struct ch_report *report, struct ch_json *json);
void ch_report_put_wall(const struct ch_report *report, struct ch_json *json);
void ch_report_put_rates(const struct ch_report *report, const struct ch_report_kernel *kernel,
                         struct ch_json *json);

struct ch_page_options {
    const char *title;    /* or NULL */
    const char *chart_js; /* the library's text, or NULL */
    size_t top;
    uint64_t timeline_limit; /* most records */
};

/* Reads the file, or with no path looks for the library, and gives NULL and a warning if there is
 * none. The text is to be freed. */
ch_status ch_page_read_chart_js(const char *path, char **text);

ch_status ch_report_write_page(struct ch_report *report, const struct ch_page_options *options,
                               FILE *out);

#endif
