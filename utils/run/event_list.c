#include "run/event_list.h"

#include "base/log.h"
#include "engine/engine.h"
#include "run/text_file.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BLANKS " \t\v\f\x1a" /* the last ends a DOS file */
#define SEPARATORS BLANKS ",;|\"'`*"

const struct ch_group ch_groups[] = {
    {"flops", "flop_count_dp,flop_count_sp,flop_count_hp,inst_executed,ipc"},
    {"memory", "dram_read_bytes,dram_write_bytes,lts__t_sector_hit_rate.pct,tex_cache_hit_rate,"
               "gld_transactions_per_request,gst_transactions_per_request,"
               "shared_ld_bank_conflict,shared_st_bank_conflict"},
    {"occupancy", "achieved_occupancy,sm_efficiency,eligible_warps_per_cycle"},
    {"stalls", "stall_memory_dependency,stall_exec_dependency,stall_sync,stall_memory_throttle,"
               "stall_pipe_busy,stall_inst_fetch,stall_constant_memory_dependency,stall_texture,"
               "stall_not_selected,stall_sleeping,stall_other"},
    {"roofline", "flop_count_dp,flop_count_sp,flop_count_hp,dram_read_bytes,dram_write_bytes,"
                 "gpu__time_duration.sum"},
};
const size_t ch_group_count = CH_COUNT_OF(ch_groups);

/* What editors and web pages leave in text: byte order marks, spaces of no width or that do not
 * break, curled quotes and bullets. */
static void blank_typography(char *text)
{
    static const char *const marks[] = {"\ufeff", "\u00a0", "\u200b", "\u200e", "\u200f",
                                        "\u202f", "\u2009", "\u3000", "\u2018", "\u2019",
                                        "\u201c", "\u201d", "\u2022", "\xa0"};
    for (; *text; text++)
        for (size_t i = 0; (unsigned char)*text > 0x7f && i < CH_COUNT_OF(marks); i++)
            if (!strncmp(text, marks[i], strlen(marks[i])))
                memset(text, ' ', strlen(marks[i]));
}

/* As `grep --color` leaves them. */
static void remove_colours(char *text)
{
    char *kept = text;
    while (*text) {
        size_t length = strncmp(text, "\033[", 2) ? 0 : 2 + strspn(text + 2, "0123456789;");
        if (length && (text[length] == 'm' || text[length] == 'K'))
            text += length + 1;
        else
            *kept++ = *text++;
    }
    *kept = '\0';
}

/* "a ; b" may have been meant as two names. */
static void warn_if_name(const char *comment, const struct ch_asked_event *place)
{
    char word[CH_MAX_EVENT_NAME + 1];
    comment += strspn(comment, SEPARATORS);
    snprintf(word, sizeof word, "%.*s", (int)strcspn(comment, SEPARATORS), comment);
    if (!ch_event_name_is_ours(word))
        return;
    ch_error_set("\"; %s\" is taken as a comment: to count it, put a comma before it", word);
    ch_asked_event_log_error(place);
}

/* As in an INI file, a semicolon starts a comment unless it follows a name directly. */
static void cut_comment(char *line, const struct ch_asked_event *place)
{
    const char *first = line + strspn(line, BLANKS);
    for (char *at = line; *at; at++) {
        bool is_ini_comment = *at == ';' && (at == line || strchr(BLANKS, at[-1]));
        if (is_ini_comment && at != first)
            warn_if_name(at, place);
        if (is_ini_comment || *at == '#' || !strncmp(at, "//", 2) || !strncmp(at, "```", 3)) {
            *at = '\0';
            return;
        }
    }
}

/* Passes over a list item's dash, a section's header, and a spreadsheet's "sep=". */
static char *skip_header(char *line)
{
    line += strspn(line, BLANKS "\"-");
    char *end = strchr(line, ']');
    if (*line == '[' && end && !memchr(line, ',', (size_t)(end - line)))
        return end + 1;
    return strncasecmp(line, "sep=", strlen("sep=")) ? line : line + strlen("sep=");
}

static ch_status add_name(ch_event_list *list, struct ch_asked_event event)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcasecmp(list->items[i].name, event.name))
            return CH_OK;
    if (list->count == CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "%.300s: at most %d events can be counted at once", event.source,
                       CH_MAX_SET_EVENTS);
    CH_TRY(ch_vector_reserve(list, 1));
    /* One character more than a name can have is enough for it to be refused. */
    event.name = strndup(event.name, CH_MAX_EVENT_NAME + 1);
    if (!event.name)
        return ch_fail_memory();
    list->items[list->count++] = event;
    return CH_OK;
}

static ch_status add_words(ch_event_list *list, char *words, struct ch_asked_event place,
                           size_t *found)
{
    char *rest;
    while ((place.name = strtok_r(words, SEPARATORS "\r\n", &rest))) {
        CH_TRY(add_name(list, place));
        ++*found;
        words = NULL;
    }
    return CH_OK;
}

static ch_status add_lines(ch_event_list *list, char *text, const char *source, bool is_file,
                           size_t *found)
{
    remove_colours(text);
    blank_typography(text);
    for (unsigned number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        struct ch_asked_event place = {.source = source, .line = is_file ? number : 0};
        cut_comment(line, &place);
        CH_TRY(add_words(list, skip_header(line), place, found));
    }
    return CH_OK;
}

ch_status ch_event_list_add_names(ch_event_list *list, const char *names, const char *flag)
{
    size_t found = 0;
    char *text = strdup(names);
    ch_status status = text ? add_lines(list, text, flag, false, &found) : ch_fail_memory();
    free(text);
    CH_TRY(status);
    return found ? CH_OK : ch_fail(CH_EINVAL, "%s names no event", flag);
}

static ch_status add_file(ch_event_list *list, const char *path, size_t *found)
{
    char *text;
    CH_TRY(ch_text_file_read(path, &text));
    ch_status status = add_lines(list, text, path, true, found);
    free(text);
    return status;
}

ch_status ch_event_list_add_file(ch_event_list *list, const char *path)
{
    size_t found = 0;
    CH_TRY(add_file(list, path, &found));
    return found ? CH_OK : ch_fail(CH_EINVAL, "%.300s names no event", path);
}

ch_status ch_event_list_add_usual_files(ch_event_list *list)
{
    static const char *const paths[] = {"eventNames.ini", "metricNames.ini"};
    for (size_t i = 0; i < CH_COUNT_OF(paths); i++) {
        size_t found = 0;
        if (access(paths[i], F_OK) != 0)
            continue;
        CH_TRY(add_file(list, paths[i], &found));
        ch_log("read %zu name%s from %s", found, found == 1 ? "" : "s", paths[i]);
    }
    return CH_OK;
}

static ch_status add_group(ch_event_list *list, const char *name, size_t length)
{
    char known[128] = "";
    for (size_t i = 0; i < ch_group_count; i++) {
        if (strlen(ch_groups[i].name) == length && !strncasecmp(ch_groups[i].name, name, length))
            return ch_event_list_add_names(list, ch_groups[i].events, "--group");
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", ch_groups[i].name);
    }
    return ch_fail(CH_EINVAL, "there is no group \"%.*s\": give one of %s", (int)CH_MIN(length, 80),
                   name, known);
}

ch_status ch_event_list_add_groups(ch_event_list *list, const char *groups)
{
    groups += strspn(groups, SEPARATORS);
    do {
        size_t length = strcspn(groups, SEPARATORS);
        CH_TRY(add_group(list, groups, length));
        groups += length + strspn(groups + length, SEPARATORS);
    } while (*groups);
    return CH_OK;
}

char *ch_event_list_join(const ch_event_list *list)
{
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i].name) + 1;
    char *text = calloc(size, 1), *end = text;
    for (size_t i = 0; text && i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), list->items[i].name);
    return text;
}

void ch_event_list_free(ch_event_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].name);
    ch_vector_free(list);
}

void ch_asked_event_log_error(const struct ch_asked_event *event)
{
    if (event->line)
        ch_log("%.300s:%u: %s", event->source, event->line, ch_error_text());
    else
        ch_log("%s: %s", event->source, ch_error_text());
}
