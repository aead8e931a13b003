/* cudahook report */
#include "write/report.h"
#include "analyse/build.h"
#include "base/log.h"
#include "commands/command.h"
#include "commands/library.h"
#include "commands/view.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: cudahook report [OPTION]... DIR\n"
    "Explains a run: where its time went, what to fix, and the figures behind that.\n\n"
    "      --by WHAT           one table, by kernel, function, range, line, instruction, op or "
    "module\n"
    "      --depth N           join modules whose names agree in their first N parts\n"
    "      --source DIR        also look for the kernels' source files under DIR\n"
    "      --counters          show the raw value of every event\n"
    "      --html [FILE]       write one page that works offline (default: "
    "DIR/report.html)\n" CH_VIEW_OPTIONS_HELP
    "      --timeline-limit N  most records on the page's timeline; 0 is all (default: 4000000)\n"
    "      --chart-js FILE     the Chart.js to put into the page (default: the system's)\n";

enum { TIMELINE_RECORDS = 4000000 };

struct request {
    struct ch_view view;
    struct ch_text_options text;
    const char *folder, *chart_js_path, *source_root;
    uint64_t timeline_limit;
    struct ch_report report;
    char *chart_js;
};

static ch_status parse_grouping(struct request *request, const char *word)
{
    static const char *const words[] = {
        [CH_BY_KERNEL] = "kernel", [CH_BY_FUNCTION] = "function",       [CH_BY_RANGE] = "range",
        [CH_BY_LINE] = "line",     [CH_BY_INSTRUCTION] = "instruction", [CH_BY_OP] = "op",
        [CH_BY_MODULE] = "module"};
    for (size_t by = CH_BY_KERNEL; by < CH_COUNT_OF(words); by++) {
        if (strcmp(word, words[by]) != 0)
            continue;
        request->text.by = (enum ch_grouping)by;
        request->view.options.joins_ranges = by == CH_BY_RANGE;
        return CH_OK;
    }
    return ch_fail(
        CH_EINVAL,
        "--by takes kernel, function, range, line, instruction, op or module, not \"%.80s\"", word);
}

static ch_status take_option(struct request *request, int option, const char *argument)
{
    switch (option) {
    case 'b':
        return parse_grouping(request, optarg);
    case 'd':
        return ch_view_parse_limit("--depth", optarg, &request->view.options.module_depth);
    case 's':
        request->source_root = optarg;
        return access(optarg, X_OK) == 0
                   ? CH_OK
                   : ch_fail(CH_EINVAL, "--source %.200s: %s", optarg, strerror(errno));
    case 'C':
        request->text.shows_all_counters = true;
        return CH_OK;
    case 'l':
        return ch_view_parse_limit("--timeline-limit", optarg, &request->timeline_limit);
    case 'c':
        request->chart_js_path = optarg;
        return CH_OK;
    default:
        return ch_view_take_option(&request->view, option, argument);
    }
}

static ch_status parse(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        CH_VIEW_OPTIONS,
        {"by", required_argument, NULL, 'b'},
        {"depth", required_argument, NULL, 'd'},
        {"source", required_argument, NULL, 's'},
        {"counters", no_argument, NULL, 'C'},
        {"timeline-limit", required_argument, NULL, 'l'},
        {"chart-js", required_argument, NULL, 'c'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":o:h", options, NULL)) != -1;)
        CH_TRY(take_option(request, option, argv[optind - 1]));
    if (request->view.wants_help)
        return CH_OK;
    return ch_view_take_operands(&request->view, argc - optind, argv + optind, 1, &request->folder);
}

static ch_status write_report(void *context, FILE *out)
{
    struct request *request = context;
    const struct ch_view *view = &request->view;
    if (view->format == CH_VIEW_HTML) {
        struct ch_page_options options = {view->title, request->chart_js, ch_view_top(view),
                                          request->timeline_limit};
        return ch_report_write_page(&request->report, &options, out);
    }
    if (view->format == CH_VIEW_JSON) {
        struct ch_json json = {.out.file = out, .indents = true};
        ch_json_open(&json, NULL, '{');
        ch_report_put_json(&request->report, ch_view_top(view), &json);
        ch_json_close(&json, '}');
        return CH_OK;
    }
    struct ch_terminal terminal = ch_view_terminal(view, out);
    ch_report_print(&request->report, request->text, &terminal);
    return CH_OK;
}

/* The wheel brings a copy. */
static ch_status read_chart_js(struct request *request)
{
    char own[PATH_MAX];
    bool has_own = !request->chart_js_path && ch_library_find_beside("chart.min.js", own);
    return ch_page_read_chart_js(has_own ? own : request->chart_js_path, &request->chart_js);
}

/* The output is opened last, so that a mistake leaves an earlier report as it was. */
static ch_status make_report(struct request *request)
{
    const struct ch_view *view = &request->view;
    CH_TRY(ch_report_build(request->folder, view->options, &request->report));
    CH_TRY(ch_report_add_instructions(&request->report, request->folder));
    CH_TRY(ch_report_add_source(&request->report, request->source_root));
    if (view->format == CH_VIEW_HTML)
        CH_TRY(read_chart_js(request));
    if (view->format != CH_VIEW_TEXT)
        ch_run_warn(request->report.run);
    return ch_view_write(view, request->folder, "report.html", write_report, request);
}

static int run(int argc, char **argv, struct request *request)
{
    if (parse(argc, argv, request) != CH_OK) {
        ch_log("%s (see `cudahook report --help`)", ch_error_text());
        return CH_EXIT_USAGE;
    }
    if (request->view.wants_help) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (make_report(request) == CH_OK)
        return EXIT_SUCCESS;
    ch_log("%s", ch_error_text());
    return EXIT_FAILURE;
}

int ch_command_report(int argc, char **argv)
{
    struct request request = {.timeline_limit = TIMELINE_RECORDS};
    int status = run(argc, argv, &request);
    free(request.chart_js);
    ch_report_free(&request.report);
    ch_view_free(&request.view);
    return status;
}
