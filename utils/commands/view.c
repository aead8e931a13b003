#include "commands/view.h"

#include "base/log.h"
#include "commands/options.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

ch_status ch_view_parse_limit(const char *option, const char *text, uint64_t *limit)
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

static ch_status set_format(struct ch_view *view, enum ch_view_format format)
{
    if (view->format != CH_VIEW_TEXT && view->format != format)
        return ch_fail(CH_EINVAL, "choose either --json or --html");
    view->format = format;
    return CH_OK;
}

static ch_status set_once(const char *option, const char **value)
{
    if (*value)
        return ch_fail(CH_EINVAL, "%s can be given only once", option);
    *value = optarg;
    return CH_OK;
}

static ch_status set_kernel(struct ch_view *view)
{
    CH_TRY(set_once("--kernel", &view->options.kernel));
    CH_TRY(ch_option_compile("--kernel", ch_option_kernel_pattern(optarg), 0, &view->kernel_regex));
    view->options.kernel_regex = &view->kernel_regex;
    return CH_OK;
}

static ch_status set_range(struct ch_view *view)
{
    CH_TRY(set_once("--nvtx", &view->options.range));
    CH_TRY(ch_option_range_name(optarg, &view->range));
    view->options.range = view->range;
    return CH_OK;
}

ch_status ch_view_take_option(struct ch_view *view, int option, const char *argument)
{
    switch (option) {
    case 'j':
        return set_format(view, CH_VIEW_JSON);
    case 'H':
        view->output = optarg ? optarg : view->output;
        return set_format(view, CH_VIEW_HTML);
    case 'o':
        view->output = optarg;
        return CH_OK;
    case 'n':
        return ch_view_parse_limit("--top", optarg, &view->top);
    case 'k':
        return set_kernel(view);
    case 'r':
        return set_range(view);
    case 'f':
        view->full_names = true;
        return CH_OK;
    case 't':
        view->title = optarg;
        return CH_OK;
    case 'h':
        view->wants_help = true;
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

ch_status ch_view_take_operands(struct ch_view *view, int count, char **operands, int run_count,
                                const char **runs)
{
    if (count == run_count + 1 && view->format == CH_VIEW_HTML && !view->output) {
        bool is_run_first = is_folder(operands[0]) || is_run_file(operands[0]);
        view->output = is_run_first ? operands[run_count] : *operands++;
    } else if (count != run_count) {
        return ch_fail(CH_EINVAL, "name %s", run_count == 1 ? "one run folder" : "two run folders");
    }
    for (int i = 0; i < run_count; i++)
        runs[i] = operands[i];
    if (view->output && is_run_file(view->output))
        return ch_fail(CH_EINVAL, "%s is the name of a run's file: write the report elsewhere",
                       view->output);
    return CH_OK;
}

void ch_view_free(struct ch_view *view)
{
    free(view->range);
    if (view->options.kernel_regex)
        regfree(&view->kernel_regex);
}

size_t ch_view_top(const struct ch_view *view)
{
    static const size_t usual[] = {
        [CH_VIEW_TEXT] = 10, [CH_VIEW_JSON] = SIZE_MAX, [CH_VIEW_HTML] = 5000};
    return view->top ? view->top : usual[view->format];
}

struct ch_terminal ch_view_terminal(const struct ch_view *view, FILE *out)
{
    struct ch_terminal terminal = ch_terminal_of(out, ch_view_top(view));
    terminal.full_names = view->full_names;
    return terminal;
}

ch_status ch_view_write(const struct ch_view *view, const char *run, const char *page_name,
                        ch_status (*write)(void *context, FILE *out), void *context)
{
    char in_folder[PATH_MAX + NAME_MAX];
    const char *path = view->output;
    if (!path && view->format == CH_VIEW_HTML) {
        snprintf(in_folder, sizeof in_folder, "%s/%s", is_folder(run) ? run : ".", page_name);
        path = in_folder;
    }
    bool is_file = path && strcmp(path, "-") != 0;
    FILE *out = is_file ? fopen(path, "we") : stdout;
    if (!out)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s (-o names another file)", path,
                       strerror(errno));
    ch_status status = write(context, out);
    bool has_failed = ferror(out);
    has_failed |= (is_file ? fclose(out) : fflush(out)) != 0;
    if (status == CH_OK && has_failed)
        return ch_fail(CH_ESYSTEM, "cannot write %s: %s", is_file ? path : "the report",
                       strerror(errno));
    if (status == CH_OK && is_file && view->format == CH_VIEW_HTML)
        ch_log("wrote %s", path);
    return status;
}
