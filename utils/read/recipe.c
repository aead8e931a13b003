#include "read/recipe.h"

#include <math.h>
#include <string.h>

enum { MAX_DEPTH = 64 };

static const char *const operators[CH_RECIPE_NUMBER] = {
    [CH_RECIPE_ADD] = "+",    [CH_RECIPE_SUBTRACT] = "-", [CH_RECIPE_MULTIPLY] = "*",
    [CH_RECIPE_DIVIDE] = "/", [CH_RECIPE_MAX] = "max",    [CH_RECIPE_AT_LEAST] = "atleast",
};

static ch_status fail_to_follow(void)
{
    return ch_fail(CH_EFORMAT, "a ratio's recipe is damaged, or of a later release");
}

static ch_status add_word(const struct ch_process *process, const char *word,
                          struct ch_recipe *recipe, size_t *depth)
{
    for (unsigned kind = 0; kind < CH_COUNT_OF(operators); kind++)
        if (!strcmp(word, operators[kind]))
            return (*depth)-- < 2
                       ? fail_to_follow()
                       : ch_vector_push(&recipe->steps, (struct ch_recipe_step){.kind = kind});
    char *end;
    double number = strtod(word, &end);
    const struct ch_record_term *term = ch_process_term(process, word);
    if (++*depth > MAX_DEPTH || (!term && *end))
        return fail_to_follow();
    if (term)
        CH_TRY(ch_vector_push(&recipe->places, term->index));
    return ch_vector_push(
        &recipe->steps, (struct ch_recipe_step){term ? CH_RECIPE_TERM : CH_RECIPE_NUMBER, number});
}

ch_status ch_recipe_parse(const struct ch_process *process, const char *text,
                          struct ch_recipe *recipe)
{
    *recipe = (struct ch_recipe){.text = text};
    char *words = strdup(text), *rest = words;
    size_t depth = 0;
    ch_status status = words ? CH_OK : ch_fail_memory();
    for (char *word; status == CH_OK && (word = strtok_r(rest, " ", &rest));)
        status = add_word(process, word, recipe, &depth);
    free(words);
    return status == CH_OK && (depth != 1 || !recipe->places.count) ? fail_to_follow() : status;
}

void ch_recipe_free(struct ch_recipe *recipe)
{
    ch_vector_free(&recipe->steps);
    ch_vector_free(&recipe->places);
}

static double apply(const struct ch_recipe_step *step, double left, double right)
{
    if (isnan(left) || isnan(right))
        return NAN;
    switch (step->kind) {
    case CH_RECIPE_ADD:
        return left + right;
    case CH_RECIPE_SUBTRACT:
        return left - right;
    case CH_RECIPE_MULTIPLY:
        return left * right;
    case CH_RECIPE_DIVIDE:
        return right == 0 ? 0 : left / right; /* as for one launch */
    case CH_RECIPE_MAX:
        return fmax(left, right);
    default:
        return left >= right ? left : NAN;
    }
}

double ch_recipe_evaluate(const struct ch_recipe *recipe, const double *sums)
{
    double stack[MAX_DEPTH] = {0};
    size_t depth = 0;
    for (size_t i = 0; i < recipe->steps.count; i++) {
        const struct ch_recipe_step *step = &recipe->steps.items[i];
        if (step->kind >= CH_RECIPE_NUMBER) {
            stack[depth++] = step->kind == CH_RECIPE_TERM ? *sums++ : step->number;
        } else if (depth >= 2) {
            depth--;
            stack[depth - 1] = apply(step, stack[depth - 1], stack[depth]);
        }
    }
    return stack[0];
}
