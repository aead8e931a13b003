#include "commands/event_list.h"

#include "base/log.h"
#include "commands/text_file.h"
#include "events/groups.h"
#include "events/name.h"
#include "front/control.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BLANKS " \t\v\f\x1a" /* the last ends a DOS file */
#define QUOTES "\"'`"
#define SEPARATORS BLANKS QUOTES ",;|"

/* What editors and web pages leave in text: byte order marks, spaces of no width or that do not
 * break, curled quotes and bullets. */
static void blank_typography(char *text)
{
    static const char *const marks[] = {"\ufeff", "\u00a0", "\u200b", "\u200e", "\u200f",
                                        "\u202f", "\u2009", "\u3000", "\u2018", "\u2019",
                                        "\u201c", "\u201d", "\u2022"};
    for (; *text; text++)
        for (size_t i = 0; (unsigned char)*text > 0x7f && i < CH_COUNT_OF(marks); i++)
            if (!strncmp(text, marks[i], strlen(marks[i])))
                memset(text, ' ', strlen(marks[i]));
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

/* As in a shell script, where a list goes on in the next line. */
static void cut_backslash(char *line)
{
    char *last = strrchr(line, '\\');
    if (last && !last[1 + strspn(last + 1, SEPARATORS)])
        *last = '\0';
}

/* Passes over a list item's dash or star, a section's header, and a spreadsheet's "sep=". */
static char *skip_header(char *line)
{
    line += strspn(line, BLANKS "\"-");
    if (*line == '*' && strspn(line + 1, BLANKS) && line[1 + strspn(line + 1, BLANKS)])
        line++;
    char *end = strchr(line, ']');
    if (*line == '[' && end && !memchr(line, ',', (size_t)(end - line)))
        return end + 1;
    return strncasecmp(line, "sep=", strlen("sep=")) ? line : line + strlen("sep=");
}

ch_status ch_event_list_add(ch_event_list *list, const char *name, struct ch_asked_event event)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!strcasecmp(list->items[i].name, name)) {
            list->items[i].group = event.group ? list->items[i].group : NULL;
            return CH_OK;
        }
    }
    if (list->count == CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "%.300s: at most %d events can be counted at once", event.source,
                       CH_MAX_SET_EVENTS);
    CH_TRY(ch_vector_reserve(list, 1));
    /* One character more than a name can have is enough for it to be refused. */
    event.name = strndup(name, CH_MAX_EVENT_NAME + 1);
    if (!event.name)
        return ch_fail_memory();
    list->items[list->count++] = event;
    return CH_OK;
}

/* Takes off Markdown's stars for bold, and PAPI 6's prefixes, behind which a report would not know
 * the event. */
static const char *plain_name(char *word)
{
    size_t length = strlen(word);
    if (length > 4 && !strncmp(word, "**", 2) && !strcmp(word + length - 2, "**")) {
        word[length - 2] = '\0';
        word += 2;
    }
    const char *bare = ch_name_without_prefix(word);
    return bare - word > 1 && bare[-2] != ':' && *bare ? bare : word;
}

static ch_status add_words(ch_event_list *list, char *words, struct ch_asked_event place,
                           size_t *found)
{
    while (*(words += strspn(words, SEPARATORS))) {
        bool is_regex = !strncasecmp(words, CH_REGEX_PREFIX, strlen(CH_REGEX_PREFIX));
        char *word = words;
        words += strcspn(words, is_regex ? BLANKS QUOTES ",;" : SEPARATORS);
        if (*words)
            *words++ = '\0';
        CH_TRY(ch_event_list_add(list, plain_name(word), place));
        ++*found;
    }
    return CH_OK;
}

static ch_status add_lines(ch_event_list *list, char *text, const char *source, bool is_file,
                           size_t *found)
{
    blank_typography(text);
    for (unsigned number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        struct ch_asked_event place = {.source = source, .line = is_file ? number : 0};
        cut_comment(line, &place);
        cut_backslash(line);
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

static ch_status add_members(ch_event_list *list, const struct ch_group *group)
{
    struct ch_asked_event place = {.source = "--group", .group = group->name};
    for (const char *const *name = group->events; *name; name++)
        CH_TRY(ch_event_list_add(list, *name, place));
    return CH_OK;
}

static ch_status add_group(ch_event_list *list, const char *name, size_t length)
{
    char known[128] = "";
    for (size_t i = 0; i < ch_group_count; i++) {
        if (strlen(ch_groups[i].name) == length && !strncasecmp(ch_groups[i].name, name, length))
            return add_members(list, &ch_groups[i]);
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
