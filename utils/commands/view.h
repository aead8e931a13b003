/* What `report` and `diff` have in common: their options, and where their output goes. */
#ifndef CH_VIEW_H
#define CH_VIEW_H

#include "analyse/report.h"
#include "write/terminal.h"

#include <getopt.h>

// clang-format off
#define CH_VIEW_OPTIONS \
    {"json", no_argument, NULL, 'j'}, \
    {"html", optional_argument, NULL, 'H'}, \
    {"output", required_argument, NULL, 'o'}, \
    {"top", required_argument, NULL, 'n'}, \
    {"full-names", no_argument, NULL, 'f'}, \
    {"title", required_argument, NULL, 't'}, \
    {"kernel", required_argument, NULL, 'k'}, \
    {"nvtx", required_argument, NULL, 'r'}, \
    {"help", no_argument, NULL, 'h'}
// clang-format on

#define CH_VIEW_OPTIONS_HELP                                                                       \
    "      --kernel REGEX      only kernels whose name matches\n"                                  \
    "      --nvtx RANGE        only the work inside this NVTX range: NAME or DOMAIN@NAME\n"        \
    "      --json              write JSON in place of text\n"                                      \
    "  -o, --output FILE       write to FILE; - is standard output\n"                              \
    "      --top N             most rows in a table; 0 is all (default: 10 in text, 5000 on the\n" \
    "                          page, all in JSON)\n"                                               \
    "      --full-names        never shorten a name\n"                                             \
    "      --title TEXT        the page's heading (default: the command line)\n"

struct ch_view {
    enum ch_view_format { CH_VIEW_TEXT, CH_VIEW_JSON, CH_VIEW_HTML } format;
    const char *output, *title;
    uint64_t top; /* 0 for the default */
    bool full_names, wants_help;
    struct ch_report_options options;
    regex_t kernel_regex;
    char *range;
};

/* Takes what getopt_long() returned, having been given ":o:h", and the argument that it read. */
ch_status ch_view_take_option(struct ch_view *view, int option, const char *argument);

/* Takes the runs, and after --html, a page's name on either side of them. */
ch_status ch_view_take_operands(struct ch_view *view, int count, char **operands, int run_count,
                                const char **runs);
void ch_view_free(struct ch_view *view);

/* A 0 gives the greatest number. */
ch_status ch_view_parse_limit(const char *option, const char *text, uint64_t *limit);

size_t ch_view_top(const struct ch_view *view);
struct ch_terminal ch_view_terminal(const struct ch_view *view, FILE *out);

/* Opens the output, calls `write` and closes it. A page with no name of its own is `page_name`, in
 * the run's folder. */
ch_status ch_view_write(const struct ch_view *view, const char *run, const char *page_name,
                        ch_status (*write)(void *context, FILE *out), void *context);

#endif
