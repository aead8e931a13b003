/* Short names that keep the telling part. Each result is to be freed, and NULL if out of memory. */
#ifndef CH_ANALYSE_NAMES_H
#define CH_ANALYSE_NAMES_H

#include "base/status.h"

#include <stddef.h>

/* A demangled name without namespaces and parameters. Of long template arguments, only the lambda
 * or functor stays: "Solver::step::lambda#2 via cuda_parallel_launch_local_memory". */
char *ch_name_short(const char *name);

/* The same with no template arguments at all; also of a name with no parameters. */
char *ch_name_bare(const char *name);

/* What a kernel's lambdas and instances have in common, with its namespaces: the function that its
 * lambda is written in, or else a library's functor, or else the kernel. */
char *ch_name_function(const char *name);

/* A range's name without its running numbers: "step #". */
char *ch_name_without_numbers(const char *name);

struct ch_named {
    const char *name; /* no two are the same */
    char **short_name;
};

/* Adds to equal short names the words in which their full names differ: "fill [float]". */
ch_status ch_names_distinguish(struct ch_named *items, size_t count);

#endif
