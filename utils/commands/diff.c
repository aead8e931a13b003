/* cudahook diff */
#include "write/diff.h"
#include "analyse/build.h"
#include "base/log.h"
#include "commands/command.h"
#include "commands/view.h"

static const char usage[] =
    "Usage: cudahook diff [OPTION]... A B\n"
    "Shows what changed from run A to run B: times, counters and findings.\n\n"
    "      --fail-over PERCENT exit with 3 if kernels got slower by more than this\n"
    "      --html [FILE]       write one page that works offline (default: "
    "B/diff.html)\n" CH_VIEW_OPTIONS_HELP;

enum { EXIT_SLOWER = 3 };

struct request {
    struct ch_view view;
    const char *runs[2];
    double limit; /* in percent, or a NaN */
    struct ch_report reports[2];
    struct ch_diff diff;
};

static ch_status parse_percent(const char *text, double *percent)
{
    char *end;
    *percent = strtod(text, &end);
    if (end == text || end[*end == '%'] || !isfinite(*percent) || *percent < 0)
        return ch_fail(CH_EINVAL, "--fail-over takes a percentage from 0 up, not \"%.80s\"", text);
    return CH_OK;
}

static ch_status parse(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        CH_VIEW_OPTIONS, {"fail-over", required_argument, NULL, 'F'}, {0}};
    for (int option; (option = getopt_long(argc, argv, ":o:h", options, NULL)) != -1;)
        CH_TRY(option == 'F' ? parse_percent(optarg, &request->limit)
                             : ch_view_take_option(&request->view, option, argv[optind - 1]));
    if (request->view.wants_help)
        return CH_OK;
    return ch_view_take_operands(&request->view, argc - optind, argv + optind, 2, request->runs);
}

static ch_status write_diff(void *context, FILE *out)
{
    const struct request *request = context;
    const struct ch_view *view = &request->view;
    if (view->format == CH_VIEW_HTML)
        return ch_diff_write_page(&request->diff, view->title, ch_view_top(view), out);
    if (view->format == CH_VIEW_JSON) {
        struct ch_json json = {.out.file = out, .indents = true};
        ch_json_open(&json, NULL, '{');
        ch_diff_put_json(&request->diff, ch_view_top(view), &json);
        ch_json_close(&json, '}');
        return CH_OK;
    }
    struct ch_terminal terminal = ch_view_terminal(view, out);
    ch_diff_print(&request->diff, &terminal);
    return CH_OK;
}

/* NULL if its times are whole. */
static const char *why_looks_fast(const struct ch_diff *diff, int side)
{
    const struct ch_report *report = diff->reports[side];
    if (!diff->totals[CH_TOTAL_KERNELS].ns[side])
        return report->total.time.count ? "some of its launches have no time"
                                        : "no kernel of it has a time";
    if (ch_run_time_caveat(report->run))
        return "its times are not the program's own, so record it with no events";
    return ch_report_is_complete(report) ? NULL : "the run is incomplete";
}

static ch_status check_can_judge(const struct request *request)
{
    for (int side = 0; side < 2; side++) {
        const char *why = why_looks_fast(&request->diff, side);
        if (why)
            return ch_fail(CH_EINVAL, "--fail-over cannot judge %.300s: %s", request->runs[side],
                           why);
    }
    return CH_OK;
}

static ch_status compare(struct request *request)
{
    for (int side = 0; side < 2; side++)
        CH_TRY(
            ch_report_build(request->runs[side], request->view.options, &request->reports[side]));
    CH_TRY(ch_diff_build(&request->reports[0], &request->reports[1], &request->diff));
    CH_TRY(ch_view_write(&request->view, request->runs[1], "diff.html", write_diff, request));
    return isnan(request->limit) ? CH_OK : check_can_judge(request);
}

static int run(int argc, char **argv, struct request *request)
{
    if (parse(argc, argv, request) != CH_OK) {
        ch_log("%s (see `cudahook diff --help`)", ch_error_text());
        return CH_EXIT_USAGE;
    }
    if (request->view.wants_help) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (compare(request) != CH_OK) {
        ch_log("%s", ch_error_text());
        return EXIT_FAILURE;
    }
    const struct ch_change *slower = ch_diff_find_regression(&request->diff, request->limit);
    if (!slower)
        return EXIT_SUCCESS;
    struct ch_terminal terminal = ch_terminal_of(stderr, 0);
    fprintf(stderr, "cudahook: slower by %.1f%%, which is over %g%%: ", ch_change_percent(slower),
            request->limit);
    ch_terminal_text(&terminal, slower->name);
    fputc('\n', stderr);
    return EXIT_SLOWER;
}

int ch_command_diff(int argc, char **argv)
{
    struct request request = {.view.options.joins_ranges = true, .limit = NAN};
    int status = run(argc, argv, &request);
    ch_diff_free(&request.diff);
    ch_report_free(&request.reports[0]);
    ch_report_free(&request.reports[1]);
    ch_view_free(&request.view);
    return status;
}
