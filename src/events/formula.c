#include "events/formula.h"

#include "base/hash.h"
#include "events/metric.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 64 };

/* In the order of enum ch_operation. The last is written "max", and binds as + does. */
static const char operators[] = "+-*/>";

/* Dijkstra's shunting yard: operators wait until one that binds no tighter arrives. */
struct parser {
    struct ch_formula *formula;
    char waiting[MAX_STEPS];
    size_t waiting_count;
    size_t depth; /* of the evaluation stack after the steps so far */
};

static ch_status fail_syntax(void)
{
    return ch_fail(CH_EINVAL, "malformed formula");
}

static ch_status emit(struct parser *parser, struct ch_step step)
{
    bool is_push = step.operation == CH_PUSH_NUMBER || step.operation == CH_PUSH_METRIC;
    if (parser->formula->step_count == MAX_STEPS || (!is_push && parser->depth < 2)) {
        free(step.metric);
        return fail_syntax();
    }
    parser->depth = is_push ? parser->depth + 1 : parser->depth - 1;
    parser->formula->steps[parser->formula->step_count++] = step;
    return CH_OK;
}

static int binding_of(char symbol)
{
    if (symbol == '*' || symbol == '/')
        return 2;
    return symbol == '(' ? 0 : 1;
}

static ch_status release_operators(struct parser *parser, int binding)
{
    while (parser->waiting_count &&
           binding_of(parser->waiting[parser->waiting_count - 1]) >= binding) {
        char symbol = parser->waiting[--parser->waiting_count];
        enum ch_operation operation = CH_ADD + (unsigned)(strchr(operators, symbol) - operators);
        CH_TRY(emit(parser, (struct ch_step){.operation = operation}));
    }
    return CH_OK;
}

static ch_status take_symbol(struct parser *parser, char symbol)
{
    if (symbol != '(')
        CH_TRY(release_operators(parser, binding_of(symbol)));
    if (parser->waiting_count == (symbol == ')' ? 0 : MAX_STEPS))
        return fail_syntax();
    if (symbol == ')')
        parser->waiting_count--;
    else
        parser->waiting[parser->waiting_count++] = symbol;
    return CH_OK;
}

static ch_status take_operand(struct parser *parser, const char *text, size_t length)
{
    if (length == strlen("max") && !strncmp(text, "max", length))
        return take_symbol(parser, '>');
    if (isdigit((unsigned char)*text))
        return emit(parser, (struct ch_step){.operation = CH_PUSH_NUMBER,
                                             .number = (double)strtoul(text, NULL, 10)});
    char *name = strndup(text, length);
    if (!name)
        return ch_fail_memory();
    const struct ch_catalogue *catalogue = parser->formula->catalogue;
    const struct ch_metric *metric = ch_catalogue_find(catalogue, name);
    if (!metric || !ch_catalogue_find_suffix(catalogue, metric, name + strlen(metric->name))) {
        ch_error_set("%s has no %s", catalogue->chip, name);
        free(name);
        return CH_ENOEVENT;
    }
    return emit(parser, (struct ch_step){CH_PUSH_METRIC, 0, name, ch_hash_text(name)});
}

static ch_status parse(struct parser *parser, const char *text)
{
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, CH_FORMULA_SYMBOLS);
        CH_TRY(length ? take_operand(parser, text, length) : take_symbol(parser, *text));
        text += length ? length : 1;
    }
    CH_TRY(release_operators(parser, 1));
    return parser->waiting_count || parser->depth != 1 ? fail_syntax() : CH_OK;
}

/* True for a weighted sum of additive metrics. */
static bool is_additive(const struct ch_formula *formula)
{
    bool varies[MAX_STEPS] = {0};
    size_t depth = 0;
    for (size_t i = 0; i < formula->step_count; i++) {
        const struct ch_step *step = &formula->steps[i];
        if (step->operation == CH_GREATER || (step->metric && !ch_metric_is_additive(step->metric)))
            return false;
        if (step->operation == CH_PUSH_NUMBER || step->metric) {
            varies[depth++] = step->metric != NULL;
            continue;
        }
        bool right = depth > 1 && varies[--depth];
        bool *left = &varies[depth ? depth - 1 : 0];
        if (right && (step->operation == CH_DIVIDE || (step->operation == CH_MULTIPLY && *left)))
            return false;
        *left |= right;
    }
    return true;
}

ch_status ch_formula_create(const struct ch_catalogue *catalogue, const char *text,
                            struct ch_formula **formula)
{
    struct parser parser = {
        .formula = calloc(1, sizeof(struct ch_formula) + MAX_STEPS * sizeof(struct ch_step))};
    if (!parser.formula)
        return ch_fail_memory();
    parser.formula->catalogue = catalogue;
    ch_status status = parse(&parser, text);
    if (status != CH_OK) {
        ch_formula_destroy(parser.formula);
        return status;
    }
    parser.formula->is_additive = is_additive(parser.formula);
    *formula = parser.formula;
    return CH_OK;
}

void ch_formula_destroy(struct ch_formula *formula)
{
    for (size_t i = 0; formula && i < formula->step_count; i++)
        free(formula->steps[i].metric);
    free(formula);
}

static double apply(enum ch_operation operation, double left, double right)
{
    if (operation == CH_ADD)
        return left + right;
    if (operation == CH_SUBTRACT)
        return left - right;
    if (operation == CH_MULTIPLY)
        return left * right;
    if (operation == CH_GREATER)
        return left > right || isnan(left) ? left : right;
    return right == 0 && !isnan(left) ? 0 : left / right;
}

double ch_formula_evaluate(const struct ch_formula *formula,
                           double (*value_of)(const struct ch_step *step, const void *context),
                           const void *context)
{
    double stack[MAX_STEPS];
    size_t depth = 0;
    for (size_t i = 0; i < formula->step_count; i++) {
        const struct ch_step *step = &formula->steps[i];
        if (step->operation == CH_PUSH_NUMBER) {
            stack[depth++] = step->number;
        } else if (step->operation == CH_PUSH_METRIC) {
            stack[depth++] = value_of(step, context);
        } else if (depth >= 2) {
            depth--;
            stack[depth - 1] = apply(step->operation, stack[depth - 1], stack[depth]);
        }
    }
    return depth ? stack[0] : (double)NAN;
}
