#include "front/run/terms.h"

#include "counters/breakdown.h"
#include "events/denominator.h"
#include "events/event.h"
#include "events/formula.h"
#include "events/metric.h"
#include "format/records.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>

/* Its functions return false if there can be no recipe. Nobody is told why: the report says that it
 * has only the least and the greatest value. */
struct draft {
    struct ch_terms *terms;
    const struct ch_event *ratio;
    FILE *text;
};

static bool is_just(const struct ch_event *event, const char *metric)
{
    const struct ch_formula *formula = event->formula;
    return formula && formula->step_count == 1 && formula->steps[0].metric &&
           !strcmp(formula->steps[0].metric, metric);
}

static void qualify(char name[CH_MAX_EVENT_NAME], const char *metric, int device)
{
    if (device == CH_ALL_DEVICES)
        snprintf(name, CH_MAX_EVENT_NAME, "%s", metric);
    else
        snprintf(name, CH_MAX_EVENT_NAME, "%s:device=%d", metric, device);
}

static bool find_event(struct ch_terms *terms, const char *metric, int device, size_t *index)
{
    for (*index = 0; *index < terms->event_count; ++*index)
        if (terms->events[*index]->device == device && is_just(terms->events[*index], metric))
            return true;
    char name[CH_MAX_EVENT_NAME];
    qualify(name, metric, device);
    if (*index == CH_MAX_SET_EVENTS || ch_event_lookup(name, &terms->events[*index]) != CH_OK)
        return false;
    terms->event_count++;
    return true;
}

/* Gives its name, or NULL. With no operation, `second` is not used. */
static const char *find_term(struct ch_terms *terms, const char *first, char operation,
                             const char *second, int device)
{
    struct ch_term term = {.operation = operation};
    if (!find_event(terms, first, device, &term.events[0]) ||
        (operation && !find_event(terms, second, device, &term.events[1])))
        return NULL;
    for (size_t i = 0; i < terms->list.count; i++)
        if (terms->list.items[i].operation == operation &&
            !memcmp(terms->list.items[i].events, term.events, sizeof term.events))
            return terms->list.items[i].name;
    char last[CH_MAX_EVENT_NAME];
    qualify(last, operation ? second : first, device);
    if (ch_vector_reserve(&terms->list, 1) != CH_OK ||
        asprintf(&term.name, "%s%s%s", operation ? first : "", (char[]){operation, 0}, last) < 0)
        return NULL;
    terms->list.items[terms->list.count++] = term;
    return term.name;
}

static bool put_word(struct draft *draft, const char *word)
{
    return word && fprintf(draft->text, "%s%s", ftell(draft->text) ? " " : "", word) > 0;
}

/* Whatever decimal mark the program has chosen. */
static bool put_number(struct draft *draft, double number)
{
    char word[32];
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    snprintf(word, sizeof word, "%.17g", number);
    uselocale(before);
    freelocale(plain);
    return put_word(draft, word);
}

static bool put_term(struct draft *draft, const char *first, char operation, const char *second)
{
    return put_word(draft, find_term(draft->terms, first, operation, second, draft->ratio->device));
}

/* A quotient times its denominator is its numerator. */
static bool put_quotient(struct draft *draft, const char *metric, const char *denominator)
{
    return put_term(draft, metric, '*', denominator) && put_term(draft, denominator, 0, NULL) &&
           put_word(draft, "/");
}

/* A link cannot be counted in one pass with the kernel's duration, so its own clock tells the time.
 */
static bool put_link_rate(struct draft *draft, const char *metric)
{
    char amount[CH_MAX_METRIC_NAME], cycles[CH_MAX_METRIC_NAME], clock[CH_MAX_METRIC_NAME];
    int unit = (int)strcspn(metric, "_");
    snprintf(amount, sizeof amount, "%.*s", (int)(strrchr(metric, '.') - metric), metric);
    snprintf(cycles, sizeof cycles, "%.*s__cycles_elapsed.avg", unit, metric);
    snprintf(clock, sizeof clock, "%.*s__cycles_elapsed.avg.per_second", unit, metric);
    return ch_metric_is_additive(amount) && put_term(draft, amount, 0, NULL) &&
           put_term(draft, cycles, '/', clock) && put_word(draft, "/");
}

/* Of the parts that have no name only the greatest in each launch is known, and the mean of that is
 * no less than any of their totals. So the greatest named part is the answer if it reaches that. */
static bool put_greatest(struct draft *draft, const ch_metric_list *parts, const char *suffix)
{
    const struct ch_catalogue *catalogue = draft->ratio->formula->catalogue;
    char metric[CH_MAX_METRIC_NAME], cycles[CH_MAX_METRIC_NAME];
    size_t named = 0;
    for (size_t i = 0; i < parts->count; i++) {
        snprintf(metric, sizeof metric, "%s%s", parts->items[i]->name, suffix);
        if (parts->items[i]->type == CH_METRIC_COUNTER &&
            !(ch_metric_denominator(catalogue, metric, cycles) &&
              put_quotient(draft, metric, cycles) && (!named++ || put_word(draft, "max"))))
            return false;
    }
    for (size_t i = 0; named && i < parts->count; i++) {
        snprintf(metric, sizeof metric, "%s%s", parts->items[i]->name, suffix);
        if (parts->items[i]->type != CH_METRIC_COUNTER &&
            !(put_quotient(draft, metric, cycles) && put_word(draft, "atleast")))
            return false;
    }
    return named;
}

static bool put_metric(struct draft *draft, const char *metric)
{
    const struct ch_catalogue *catalogue = draft->ratio->formula->catalogue;
    const struct ch_metric *base = ch_catalogue_find(catalogue, metric);
    char denominator[CH_MAX_METRIC_NAME];
    if (!base)
        return false;
    if (ch_metric_is_additive(metric))
        return put_term(draft, metric, 0, NULL);
    if (ch_metric_is_of_a_link(metric) && strstr(metric, ".per_second"))
        return put_link_rate(draft, metric);
    if (base->type != CH_METRIC_THROUGHPUT)
        return ch_metric_denominator(catalogue, metric, denominator) &&
               put_quotient(draft, metric, denominator);
    ch_metric_list parts = {0};
    bool is_put = ch_throughput_breakdown(catalogue, base, &parts) == CH_OK &&
                  put_greatest(draft, &parts, metric + strlen(base->name));
    ch_vector_free(&parts);
    return is_put;
}

static bool put_step(struct draft *draft, const struct ch_step *step)
{
    switch (step->operation) {
    case CH_PUSH_NUMBER:
        return put_number(draft, step->number);
    case CH_PUSH_METRIC:
        return put_metric(draft, step->metric);
    case CH_ADD:
        return put_word(draft, "+");
    case CH_SUBTRACT:
        return put_word(draft, "-");
    case CH_MULTIPLY:
        return put_word(draft, "*");
    case CH_GREATER:
        return put_word(draft, "max");
    case CH_DIVIDE:
        return put_word(draft, "/");
    }
    return false;
}

static bool put_recipe(struct draft *draft)
{
    const struct ch_event *ratio = draft->ratio;
    for (size_t i = 0; i < ratio->formula->step_count; i++)
        if (!put_step(draft, &ratio->formula->steps[i]))
            return false;
    return ratio->scale == 1 || (put_number(draft, ratio->scale) && put_word(draft, "*"));
}

static void keep_first(struct ch_terms *terms, size_t count)
{
    while (terms->list.count > count)
        free(terms->list.items[--terms->list.count].name);
}

char *ch_terms_add_ratio(struct ch_terms *terms, const struct ch_event *ratio)
{
    char *recipe = NULL;
    size_t size = 0, event_count = terms->event_count, term_count = terms->list.count;
    struct draft draft = {terms, ratio, ratio->formula ? open_memstream(&recipe, &size) : NULL};
    if (!draft.text)
        return NULL;
    bool is_put = put_recipe(&draft);
    if (fclose(draft.text) == 0 && is_put)
        return recipe;
    free(recipe);
    terms->event_count = event_count;
    keep_first(terms, term_count);
    return NULL;
}

/* The peak counts elapsed cycles, which would change how a set with no times in it is counted. */
void ch_terms_add_l2_peak(struct ch_terms *terms)
{
    const struct ch_event *bytes = NULL;
    bool has_time = false;
    for (size_t i = 0; i < terms->event_count; i++) {
        const struct ch_event *event = terms->events[i];
        if (is_just(event, "lts__t_bytes.sum") && event->device == CH_ALL_DEVICES)
            bytes = event;
        has_time |= is_just(event, "gpu__time_duration.sum");
    }
    if (bytes && has_time)
        find_term(terms, CH_TERM_L2_PEAK, 0, NULL, CH_ALL_DEVICES);
}

double ch_term_value(const struct ch_term *term, const double *values)
{
    double first = values[term->events[0]], second = values[term->events[1]];
    if (!term->operation)
        return first;
    /* Where a denominator is 0 the launch adds nothing, whatever CUPTI makes of the quotient. */
    if (second == 0)
        return 0;
    return term->operation == '*' ? first * second : first / second;
}

void ch_terms_free(struct ch_terms *terms)
{
    keep_first(terms, 0);
    ch_vector_free(&terms->list);
}
