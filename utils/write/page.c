/*
 * The report as one HTML page. All that comes from the run goes in as JSON or base64, and the
 * scripts in page/ show it only as text, so no name can become markup.
 */
#include "base/log.h"
#include "write/diff.h"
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

/* The page's data is made in memory, since it must be escaped for HTML. */
struct data {
    struct ch_json json;
    char *text;
    size_t size;
};

static ch_status open_data(struct data *data, const char *title)
{
    *data = (struct data){0};
    if (!(data->json.out.file = open_memstream(&data->text, &data->size)))
        return ch_fail_memory();
    ch_json_open(&data->json, NULL, '{');
    ch_json_put_text(&data->json, "title", title);
    return CH_OK;
}

static void begin_page(FILE *out)
{
    fprintf(out, "%s<style>\n%s</style>\n%s", head, (const char *)ch_page_style, body);
}

static ch_status end_page(struct data *data, const char *chart_js, FILE *out)
{
    ch_json_close(&data->json, '}');
    bool has_failed = fclose(data->json.out.file) != 0 || data->json.out.error;
    if (!has_failed)
        write_script(" type=\"application/json\" id=\"report\"", data->text, out);
    free(data->text);
    if (has_failed)
        return ch_fail_memory();
    if (chart_js)
        write_script(" id=\"chart-js\"", chart_js, out);
    write_script("", (const char *)ch_page_script, out);
    fputs("</body>\n</html>\n", out);
    return CH_OK;
}

static ch_status write_report(struct ch_report *report, struct ch_timeline *timeline,
                              const struct ch_page_options *options, FILE *out)
{
    struct data data;
    begin_page(out);
    CH_TRY(ch_timeline_write_spans(timeline, report, options->timeline_limit, out));
    CH_TRY(open_data(&data, options->title));
    ch_report_put_json(report, options->top, &data.json);
    ch_json_open(&data.json, "timeline", '{');
    ch_timeline_put_json(timeline, &data.json);
    ch_json_close(&data.json, '}');
    return end_page(&data, options->chart_js, out);
}

ch_status ch_report_write_page(struct ch_report *report, const struct ch_page_options *options,
                               FILE *out)
{
    struct ch_timeline timeline = {0};
    ch_status status = write_report(report, &timeline, options, out);
    ch_timeline_free(&timeline);
    return status;
}

ch_status ch_diff_write_page(const struct ch_diff *diff, const char *title, size_t top, FILE *out)
{
    struct data data;
    begin_page(out);
    CH_TRY(open_data(&data, title));
    ch_diff_put_json(diff, top, &data.json);
    return end_page(&data, NULL, out);
}
