/* cudahook list */
#include "commands/command.h"
#include "commands/options.h"
#include "events/event.h"
#include "events/formula.h"
#include "events/groups.h"
#include "events/listing.h"
#include "events/sampling.h"

#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: cudahook list [OPTION]... [PATTERN]\n"
    "Shows the events whose name or description matches PATTERN, which is plain text or an\n"
    "extended regular expression, in any letter case.\n\n"
    "      --chip CHIP  list for this chip, such as GH100, with no GPU present\n"
    "      --names      print the names alone\n"
    "      --sampled    only the events that --method sample can count\n"
    "      --groups     show the ready sets of --group instead\n";

enum { OPTION_NAMES = CH_FIRST_OWN_OPTION, OPTION_GROUPS, OPTION_SAMPLED };

struct search {
    const char *pattern;
    regex_t regex;
    bool names_only, sampled_only;
    size_t found;
};

static bool matches(const struct search *search, const char *text)
{
    return strcasestr(text, search->pattern) || !regexec(&search->regex, text, 0, NULL, 0);
}

static void print_wrapped(const char *text)
{
    enum { WIDTH = 96 };
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > WIDTH ? memrchr(text, ' ', WIDTH + 1) : NULL;
        length = space ? (size_t)(space - text) : length;
        printf("    %.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

/* The advice and the suffixes are alike in thousands of descriptions, so they are not searched. */
static bool description_matches(const struct search *search, struct ch_description description)
{
    static const char *const endings[] = {" Not additive, ", " Suffixes (default "};
    for (size_t i = 0; i < CH_COUNT_OF(endings); i++) {
        char *ending = strstr(description.text, endings[i]);
        if (ending)
            *ending = '\0';
    }
    return matches(search, description.text);
}

static ch_status show(struct search *search, const char *name, bool always)
{
    const struct ch_event *event;
    struct ch_description description;
    CH_TRY(ch_event_lookup(name, &event));
    CH_TRY(ch_event_describe(event, &description));
    if (!always && !matches(search, name) && !description_matches(search, description))
        return CH_OK;
    if (search->sampled_only && !event->formula)
        return always ? ch_fail(CH_ENOSUPPORT, "%s needs no counters", name) : CH_OK;
    if (search->sampled_only &&
        ch_sampling_check(event->formula->catalogue->chip, &event, 1, CH_SAMPLE_LAUNCHES) != CH_OK)
        return always ? CH_ENOSUPPORT : CH_OK;
    search->found++;
    if (search->names_only || !*description.unit)
        puts(name);
    else
        printf("%s  [%s]\n", name, description.unit);
    if (!search->names_only)
        print_wrapped(description.text);
    return CH_OK;
}

static ch_status show_matches(struct search *search)
{
    const struct ch_catalogue *catalogue;
    struct ch_listing listing;
    CH_TRY(ch_option_catalogue(&catalogue));
    CH_TRY(ch_listing_create(catalogue, CH_FOR_THE_COMMAND, &listing));
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < listing.count; i++)
        status = show(search, listing.names[i], false);
    ch_listing_free(&listing);
    /* A name with its suffixes is not listed, and looking up a wrong one gives the nearest. */
    if (status != CH_OK || search->found || show(search, search->pattern, true) == CH_OK)
        return status;
    return ch_fail(CH_ENOSUPPORT, "nothing matches on %s; %s", catalogue->chip, ch_error_text());
}

static int list_groups(void)
{
    for (const struct ch_group *group = ch_groups; group < ch_groups + ch_group_count; group++) {
        printf("%-10s", group->name);
        for (const char *const *name = group->events; *name; name++)
            printf("%c%s", name == group->events ? ' ' : ',', *name);
        putchar('\n');
    }
    return ch_option_finish_output();
}

static int list_events(struct search *search)
{
    ch_status status = ch_option_compile("the pattern", search->pattern, REG_ICASE, &search->regex);
    if (status != CH_OK)
        return ch_option_fail(status);
    status = show_matches(search);
    regfree(&search->regex);
    return status == CH_OK ? ch_option_finish_output() : ch_option_fail(status);
}

int ch_command_list(int argc, char **argv)
{
    static const struct option options[] = {CH_COMMON_OPTIONS,
                                            {"names", no_argument, NULL, OPTION_NAMES},
                                            {"groups", no_argument, NULL, OPTION_GROUPS},
                                            {"sampled", no_argument, NULL, OPTION_SAMPLED},
                                            {0}};
    struct search search = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return ch_option_finish_output();
        }
        if (option == OPTION_GROUPS)
            return list_groups();
        if (option == OPTION_NAMES)
            search.names_only = true;
        else if (option == OPTION_SAMPLED)
            search.sampled_only = true;
        else if (ch_option_take(option, argv, NULL) != CH_OK)
            return ch_option_fail(CH_EINVAL);
    }
    if (argc - optind > 1)
        return ch_option_fail(ch_fail(CH_EINVAL, "give one pattern, in quotes if it has spaces"));
    search.pattern = optind < argc ? argv[optind] : "";
    return list_events(&search);
}
