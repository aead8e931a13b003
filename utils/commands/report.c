#include "commands/command.h"

#include "base/log.h"
#include "write/report.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static const char usage[] =
    "Usage: cudahook report [OPTION]... DIR\n"
    "Explains a run: its kernels, NVTX ranges, counters, occupancy, copies and instructions.\n\n"
    "      --json              write JSON in place of text\n"
    "      --html [FILE]       write one page that works offline (default: DIR/report.html)\n"
    "  -o, --output FILE       write to FILE; - is standard output\n"
    "      --top N             most rows in a table; 0 is all (default: 10 in text, 5000 on the\n"
    "                          page, all in JSON)\n"
    "      --full-names        never cut a name to fit the terminal\n"
    "      --title TEXT        the page's heading (default: the command line)\n"
    "      --timeline-limit N  most records on the page's timeline; 0 is all (default: 4000000)\n"
    "      --chart-js FILE     the Chart.js to put into the page (default: the system's)\n";

enum format { TEXT, JSON, HTML };
enum { TEXT_ROWS = 10, PAGE_ROWS = 5000, TIMELINE_RECORDS = 4000000 };

struct request {
    enum format format;
    const char *folder, *output, *title, *chart_js;
    uint64_t top, timeline_limit; /* 0 for the default */
    bool full_names, wants_help;
};

static ch_status parse_limit(const char *option, const char *text, uint64_t *limit)
{
    char *end;
    errno = 0;
    *limit = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return ch_fail(CH_EINVAL, "%s takes a whole number, not \"%.80s\"", option, text);
    if (!*limit)
        *limit = UINT64_MAX;
    return CH_OK;
}

static ch_status set_format(struct request *request, enum format format)
{
    if (request->format != TEXT && request->format != format)
        return ch_fail(CH_EINVAL, "choose either --json or --html");
    request->format = format;
    return CH_OK;
}

static ch_status take_option(struct request *request, int option, const char *argument)
{
    switch (option) {
    case 'j':
        return set_format(request, JSON);
    case 'H':
        request->output = optarg ? optarg : request->output;
        return set_format(request, HTML);
    case 'o':
        request->output = optarg;
        return CH_OK;
    case 'n':
        return parse_limit("--top", optarg, &request->top);
    case 'l':
        return parse_limit("--timeline-limit", optarg, &request->timeline_limit);
    case 'f':
        request->full_names = true;
        return CH_OK;
    case 't':
        request->title = optarg;
        return CH_OK;
    case 'c':
        request->chart_js = optarg;
        return CH_OK;
    case 'h':
        request->wants_help = true;
        return CH_OK;
    case ':':
        return ch_fail(CH_EINVAL, "%.80s needs a value", argument);
    default:
        return ch_fail(CH_EINVAL, "there is no option \"%.80s\"", argument);
    }
}

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool is_run_file(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && !strcmp(suffix, CH_STORE_SUFFIX);
}

/* After --html, the page's name may stand on either side of the run's. */
static ch_status take_operands(struct request *request, int count, char **operands)
{
    if (count == 2 && request->format == HTML && !request->output) {
        bool is_run_first = is_folder(operands[0]) || is_run_file(operands[0]);
        request->folder = operands[!is_run_first];
        request->output = operands[is_run_first];
    } else if (count == 1) {
        request->folder = operands[0];
    } else {
        return ch_fail(CH_EINVAL, "name one run folder");
    }
    if (request->output && is_run_file(request->output))
        return ch_fail(CH_EINVAL, "%s is the name of a run's file: write the report elsewhere",
                       request->output);
    return CH_OK;
}

static ch_status parse(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"html", optional_argument, NULL, 'H'},
        {"output", required_argument, NULL, 'o'},
        {"top", required_argument, NULL, 'n'},
        {"full-names", no_argument, NULL, 'f'},
        {"title", required_argument, NULL, 't'},
        {"timeline-limit", required_argument, NULL, 'l'},
        {"chart-js", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":o:h", options, NULL)) != -1;)
        CH_TRY(take_option(request, option, argv[optind - 1]));
    return request->wants_help ? CH_OK : take_operands(request, argc - optind, argv + optind);
}

static uint64_t or_default(uint64_t limit, uint64_t fallback)
{
    return limit ? limit : fallback;
}

static ch_status write_report(const struct request *request, struct ch_report *report,
                              const char *chart_js, FILE *out)
{
    if (request->format == HTML) {
        struct ch_page_options options = {request->title, chart_js,
                                          or_default(request->top, PAGE_ROWS),
                                          or_default(request->timeline_limit, TIMELINE_RECORDS)};
        return ch_report_write_page(report, &options, out);
    }
    if (request->format == JSON) {
        struct ch_json json = {.out.file = out, .indents = true};
        ch_json_open(&json, NULL, '{');
        ch_report_put_json(report, or_default(request->top, SIZE_MAX), &json);
        ch_json_close(&json, '}');
        return CH_OK;
    }
    struct ch_terminal terminal = ch_terminal_of(out, or_default(request->top, TEXT_ROWS));
    terminal.full_names = request->full_names;
    ch_report_print(report, &terminal);
    return CH_OK;
}

static ch_status write_output(const struct request *request, struct ch_report *report,
                              const char *chart_js)
{
    char in_folder[PATH_MAX + sizeof "/report.html"];
    const char *path = request->output;
    if (!path && request->format == HTML) {
        snprintf(in_folder, sizeof in_folder, "%s/report.html",
                 is_folder(request->folder) ? request->folder : ".");
        path = in_folder;
    }
    bool is_file = path && strcmp(path, "-") != 0;
    FILE *out = is_file ? fopen(path, "we") : stdout;
    if (!out)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s (-o names another file)", path,
                       strerror(errno));
    ch_status status = write_report(request, report, chart_js, out);
    bool has_failed = ferror(out);
    has_failed |= (is_file ? fclose(out) : fflush(out)) != 0;
    if (status == CH_OK && has_failed)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s", is_file ? path : "the report",
                       strerror(errno));
    if (status == CH_OK && is_file && request->format == HTML)
        ch_log("wrote %s", path);
    return status;
}

/* The output is opened last, so that a mistake leaves an earlier report as it was. */
static ch_status run(const struct request *request)
{
    struct ch_report report;
    char *chart_js = NULL;
    ch_status status = ch_report_build(request->folder, false, &report);
    if (status == CH_OK)
        status = ch_report_add_instructions(&report, request->folder);
    if (status == CH_OK && request->format == HTML)
        status = ch_page_read_chart_js(request->chart_js, &chart_js);
    if (status == CH_OK && request->format != TEXT)
        ch_run_warn(report.run);
    if (status == CH_OK)
        status = write_output(request, &report, chart_js);
    free(chart_js);
    ch_report_free(&report);
    return status;
}

int ch_command_report(int argc, char **argv)
{
    struct request request = {0};
    if (parse(argc, argv, &request) != CH_OK) {
        ch_log("%s (see `cudahook report --help`)", ch_error_text());
        return CH_EXIT_USAGE;
    }
    if (request.wants_help) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (run(&request) == CH_OK)
        return EXIT_SUCCESS;
    ch_log("%s", ch_error_text());
    return EXIT_FAILURE;
}
