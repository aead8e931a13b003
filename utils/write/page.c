/*
 * The report as one HTML page. All that comes from the run goes in as JSON or base64, and the
 * scripts in page/ show it only as text, so no name can become markup.
 */
#include "base/log.h"
#include "write/page_timeline.h"
#include "write/report.h"

#include <errno.h>
#include <string.h>

/* Made from page/ by Makefile.inc. */
extern const unsigned char ch_page_style[], ch_page_script[];

static const char *const chart_js_places[] = {
    "/usr/share/javascript/chart.js/chart.min.js",
    "/usr/share/javascript/chart.js/chart.umd.js",
};

/* The policy lets the page load nothing and send nothing. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>cudahook report</title>\n";

static const char body[] =
    "<body>\n<main><p class=\"empty\">Loading. If this stays, the page was cut short, or "
    "JavaScript is off.</p></main>\n";

/* Inside a script only "</script" and "<!--" mean anything to HTML. Working JavaScript can have
 * them only in a literal or a comment, and JSON only in a string, where \u003c is the same as <. */
static void write_script_text(const char *text, FILE *out)
{
    for (const char *at; (at = strchr(text, '<')); text = at + 1) {
        bool is_markup = !strncasecmp(at, "</script", 8) || !strncmp(at, "<!--", 4);
        fwrite(text, 1, (size_t)(at - text), out);
        fputs(is_markup ? "\\u003c" : "<", out);
    }
    fputs(text, out);
}

static void write_script(const char *attributes, const char *text, FILE *out)
{
    fprintf(out, "<script%s>", attributes);
    write_script_text(text, out);
    fputs("</script>\n", out);
}

/* Returns the text, to be freed, or NULL with errno set. */
static char *read_text(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    errno = ENODATA;
    bool is_read = getdelim(&text, &capacity, '\0', file) > 0;
    int error = errno;
    fclose(file);
    if (is_read)
        return text;
    free(text);
    errno = error;
    return NULL;
}

ch_status ch_page_read_chart_js(const char *path, char **text)
{
    *text = path ? read_text(path) : NULL;
    if (path && !*text)
        return ch_fail(CH_ESYSTEM, "cannot read %s: %s", path, strerror(errno));
    for (size_t i = 0; !*text && i < CH_COUNT_OF(chart_js_places); i++)
        *text = read_text(chart_js_places[i]);
    if (!*text)
        ch_log("the page has tables in place of its plots: install Chart.js 3 or later (Debian's "
               "libjs-chart.js), or name its file with --chart-js");
    return CH_OK;
}

static ch_status write_data(const struct ch_report *report, const struct ch_timeline *timeline,
                            const struct ch_page_options *options, FILE *out)
{
    char *text = NULL;
    size_t size = 0;
    struct ch_json json = {.out.file = open_memstream(&text, &size)};
    if (!json.out.file)
        return ch_fail_memory();
    ch_json_open(&json, NULL, '{');
    ch_json_put_text(&json, "title", options->title);
    ch_report_put_json(report, options->top, &json);
    ch_json_open(&json, "timeline", '{');
    ch_timeline_put_json(timeline, &json);
    ch_json_close(&json, '}');
    ch_json_close(&json, '}');
    bool has_failed = fclose(json.out.file) != 0 || json.out.error;
    if (!has_failed)
        write_script(" type=\"application/json\" id=\"report\"", text, out);
    free(text);
    return has_failed ? ch_fail_memory() : CH_OK;
}

ch_status ch_report_write_page(struct ch_report *report, const struct ch_page_options *options,
                               FILE *out)
{
    fprintf(out, "%s<style>\n%s</style>\n%s", head, (const char *)ch_page_style, body);
    struct ch_timeline timeline = {0};
    ch_status status = ch_timeline_write_spans(&timeline, report, options->timeline_limit, out);
    if (status == CH_OK)
        status = write_data(report, &timeline, options, out);
    ch_timeline_free(&timeline);
    if (status != CH_OK)
        return status;
    if (options->chart_js)
        write_script(" id=\"chart-js\"", options->chart_js, out);
    write_script("", (const char *)ch_page_script, out);
    fputs("</body>\n</html>\n", out);
    return CH_OK;
}
