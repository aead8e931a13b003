#include "commands/command.h"

#include "base/log.h"
#include "write/export.h"
#include "write/sass_export.h"
#include "write/source.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#define FORMATS "csv, chrome, otf2 or accelsim"
#define TABLES                                                                                     \
    "kernels, copies, ranges, overhead, errors, calls, stacks, memory, paging, processes, lines "  \
    "or "                                                                                          \
    "instructions"

static const char usage[] =
    "Usage: cudahook export [--format FORMAT] [OPTION]... DIR\n"
    "Write the run in DIR, with all its processes on one clock.\n"
    "\n"
    "  -f, --format FORMAT  csv       a table with a header (the default)\n"
    "                       chrome    JSON for Perfetto and chrome://tracing\n"
    "                       otf2      an archive for Vampir and other OTF2 tools\n"
    "                       accelsim  the instruction traces of `run --sass`, for Accel-Sim\n"
    "  -t, --table TABLE    for csv: kernels (the default), copies, ranges, overhead, errors,\n"
    "                       calls, stacks, memory, paging, processes, lines or instructions\n"
    "      --by WHAT        for lines: a row for each line (the default), function or instruction\n"
    "      --all            for kernels: add the launches that the filters of `run` passed over\n"
    "  -o, --output PATH    for csv and chrome, a file (default: standard output);\n"
    "                       for otf2 and accelsim, a folder (default: DIR/otf2, DIR/accelsim)\n"
    "  -h, --help           show this\n";

struct request {
    const char *format, *table, *output, *run, *by;
    bool all, wants_help;
};

static bool is(const char *text, const char *word)
{
    return text && !strcmp(text, word);
}

static ch_status read_options(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"table", required_argument, NULL, 't'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"by", required_argument, NULL, 'b'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":f:t:o:h", options, NULL)) != -1;) {
        if (option == ':')
            return ch_fail(CH_EINVAL, "%s needs a value", argv[optind - 1]);
        if (option == '?' && optopt && optopt != 'a')
            return ch_fail(CH_EINVAL, "export has no option -%c", optopt);
        if (option == '?')
            return ch_fail(CH_EINVAL, "export has no option %s", argv[optind - 1]);
        request->format = option == 'f' ? optarg : request->format;
        request->table = option == 't' ? optarg : request->table;
        request->output = option == 'o' ? optarg : request->output;
        request->by = option == 'b' ? optarg : request->by;
        request->all |= option == 'a';
        request->wants_help |= option == 'h';
    }
    request->run = argv[optind];
    if (optind + 1 != argc && !request->wants_help)
        return ch_fail(CH_EINVAL, "export takes one run folder, and was given %d", argc - optind);
    return CH_OK;
}

static bool writes_folder(const struct request *request)
{
    return is(request->format, "otf2") || is(request->format, "accelsim");
}

/* CH_SOURCE_LEVELS if there is none of that name. */
static enum ch_source_level level_of(const struct request *request)
{
    return !request->by || is(request->by, "line") ? CH_SOURCE_LINES
           : is(request->by, "function")           ? CH_SOURCE_FUNCTIONS
           : is(request->by, "instruction")        ? CH_SOURCE_INSTRUCTIONS
                                                   : CH_SOURCE_LEVELS;
}

static ch_status check_request(struct request *request)
{
    const char *suffix = request->output ? strrchr(request->output, '.') : NULL;
    if (!is(request->format, "csv") && !is(request->format, "chrome") && !writes_folder(request))
        return ch_fail(CH_EINVAL, "there is no format \"%.80s\": use " FORMATS, request->format);
    if (request->table && !is(request->format, "csv"))
        return ch_fail(CH_EINVAL, "--table is only for --format csv");
    if (!request->table)
        request->table = "kernels";
    if (request->by && (!is(request->table, "lines") || level_of(request) == CH_SOURCE_LEVELS))
        return ch_fail(CH_EINVAL,
                       "--by is for --table lines, and takes line, function or instruction");
    if (!ch_csv_table_named(request->table) && !is(request->table, "lines") &&
        !is(request->table, "instructions"))
        return ch_fail(CH_EINVAL, "there is no table \"%.80s\": use " TABLES, request->table);
    if (is(suffix, CH_STORE_SUFFIX))
        return ch_fail(CH_EINVAL, "only the files of a run may end in " CH_STORE_SUFFIX);
    return CH_OK;
}

static ch_status write_lines(const struct request *request, const struct ch_run *run, FILE *file)
{
    struct ch_texts texts = {0};
    struct ch_sass_analysis traces = {0};
    struct ch_sass_gaps gaps = {0};
    struct ch_source source = {0};
    ch_status status = ch_sass_analyse(request->run, &traces, &gaps);
    if (status == CH_OK)
        status = ch_source_build((struct ch_source_request){run, &texts, &traces, NULL}, &source);
    for (size_t i = 0; i < gaps.unreadable.count; i++)
        ch_log("%s", gaps.unreadable.items[i]);
    if (gaps.cut_launches)
        ch_log("some instruction traces are cut, so `executed` is too low: see the report");
    for (size_t i = 0; i < source.notes.count; i++)
        ch_log("%s", source.notes.items[i]);
    if (status == CH_OK && !source.was_asked_for && !source.has_traces)
        ch_log("the run has no PC samples: record it with `cudahook run --lines`");
    if (status == CH_OK)
        status = ch_export_source(&source, level_of(request), file);
    ch_source_free(&source);
    ch_sass_gaps_free(&gaps);
    ch_sass_analysis_free(&traces);
    ch_texts_free(&texts);
    return status;
}

static ch_status write_text(const struct request *request, const struct ch_run *run, FILE *file)
{
    if (is(request->format, "chrome"))
        return ch_export_chrome(run, file);
    if (is(request->table, "instructions"))
        return ch_sass_export_csv(request->run, file);
    if (is(request->table, "lines"))
        return write_lines(request, run, file);
    return ch_export_csv(run, ch_csv_table_named(request->table), request->all, file);
}

static ch_status write_file(const struct request *request, const struct ch_run *run)
{
    bool is_stdout = !request->output || is(request->output, "-");
    const char *name = is_stdout ? "standard output" : request->output;
    FILE *file = is_stdout ? stdout : fopen(request->output, "we");
    if (!file)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s", name, strerror(errno));
    ch_status status = write_text(request, run, file);
    if ((is_stdout ? fflush(file) : fclose(file)) && status == CH_OK)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s", name, strerror(errno));
    return status;
}

/* OTF2 keeps a file open for each track. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static ch_status write_folder(const struct request *request, const struct ch_run *run)
{
    char inside[PATH_MAX];
    snprintf(inside, sizeof inside, "%s/%s", request->run, request->format);
    const char *folder = request->output ? request->output : inside;
    bool is_otf2 = is(request->format, "otf2");
    allow_many_files();
    CH_TRY(is_otf2 ? ch_export_otf2(run, folder) : ch_sass_export_accelsim(request->run, folder));
    printf("%s/%s\n", folder, is_otf2 ? "traces.otf2" : "kernelslist.g");
    return CH_OK;
}

static ch_status export_run(const struct request *request)
{
    struct ch_run *run = NULL;
    CH_TRY(ch_run_open(request->run, &run));
    ch_run_warn(run);
    ch_status status =
        writes_folder(request) ? write_folder(request, run) : write_file(request, run);
    ch_run_close(run);
    return status;
}

int ch_command_export(int argc, char **argv)
{
    struct request request = {.format = "csv"};
    if (read_options(argc, argv, &request) != CH_OK || check_request(&request) != CH_OK) {
        ch_log("%s. See `cudahook export --help`", ch_error_text());
        return CH_EXIT_USAGE;
    }
    if (request.wants_help) {
        fputs(usage, stdout);
    } else if (export_run(&request) != CH_OK) {
        ch_log("%s", ch_error_text());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
