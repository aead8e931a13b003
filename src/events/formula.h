/* Arithmetic over CUPTI metrics: numbers, whole metric names, + - * /, max and parentheses. */
#ifndef CH_FORMULA_H
#define CH_FORMULA_H

#include "events/catalogue.h"

#include <stdint.h>

#define CH_FORMULA_SYMBOLS " +-*/()"

enum ch_operation {
    CH_PUSH_NUMBER,
    CH_PUSH_METRIC,
    CH_ADD,
    CH_SUBTRACT,
    CH_MULTIPLY,
    CH_DIVIDE,
    CH_GREATER
};

struct ch_step {
    enum ch_operation operation;
    double number;
    char *metric;
    uint64_t key; /* ch_hash_text() of the metric */
};

struct ch_formula {
    const struct ch_catalogue *catalogue; /* the one it was checked against */
    bool is_additive;
    size_t step_count;
    struct ch_step steps[]; /* in postfix order */
};

/* Fails with CH_ENOEVENT if the chip lacks one of the metrics. */
ch_status ch_formula_create(const struct ch_catalogue *catalogue, const char *text,
                            struct ch_formula **formula);
void ch_formula_destroy(struct ch_formula *formula);

/* A division by zero gives zero, as in Nsight Compute: nothing happened that could be rated. */
double ch_formula_evaluate(const struct ch_formula *formula,
                           double (*value_of)(const struct ch_step *step, const void *context),
                           const void *context);

#endif
