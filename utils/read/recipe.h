/*
 * How a ratio follows from terms that were summed over launches. Its text is words in postfix
 * order: numbers, the names of terms, and + - * / max atleast.
 */
#ifndef CH_RECIPE_H
#define CH_RECIPE_H

#include "read/reader.h"

struct ch_recipe_step {
    enum {
        CH_RECIPE_ADD,
        CH_RECIPE_SUBTRACT,
        CH_RECIPE_MULTIPLY,
        CH_RECIPE_DIVIDE,
        CH_RECIPE_MAX,
        CH_RECIPE_AT_LEAST,
        CH_RECIPE_NUMBER,
        CH_RECIPE_TERM
    } kind;
    double number;
};

struct ch_recipe {
    const char *text;
    CH_VECTOR(struct ch_recipe_step) steps;
    CH_VECTOR(uint32_t) places; /* of each term that it reads, in a measurement's tail */
};

/* Fails with CH_EFORMAT for one that this release cannot follow. The text must outlast it. Free it
 * after a failure too. */
ch_status ch_recipe_parse(const struct ch_process *process, const char *text,
                          struct ch_recipe *recipe);
void ch_recipe_free(struct ch_recipe *recipe);

/* Takes a sum for each of `places`. Gives a NaN if the sums do not settle the value. */
double ch_recipe_evaluate(const struct ch_recipe *recipe, const double *sums);

#endif
