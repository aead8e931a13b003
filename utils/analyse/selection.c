#include "analyse/selection.h"

#include "analyse/names.h"
#include "base/pattern.h"

#include <string.h>

static bool yes = true, no = false;

/* An answer that there is no memory for is worked out again. */
static bool remember(struct ch_map *answers, uint64_t key, bool answer)
{
    (void)ch_map_put(answers, key, answer ? &yes : &no);
    return answer;
}

static bool is_named(const char *wanted, const char *name)
{
    char *plain = ch_name_without_numbers(name);
    bool is_it = !strcmp(wanted, name) || (plain && !strcmp(wanted, plain));
    free(plain);
    return is_it;
}

static bool is_range(const char *wanted, const struct ch_process *process,
                     const struct ch_record_scope *scope)
{
    const char *domain = ch_process_string(process, scope->domain);
    const char *name = ch_process_string(process, scope->name);
    size_t length = strlen(domain);
    return is_named(wanted, name) || (!strncmp(wanted, domain, length) && wanted[length] == '@' &&
                                      is_named(wanted + length + 1, name));
}

static bool has_scope(struct ch_selection *selection, const struct ch_process *process,
                      ch_scope_id innermost)
{
    if (!selection->options->range)
        return true;
    const bool *known = NULL;
    const struct ch_record_scope *scope = ch_process_scope(process, innermost);
    while (scope && !(known = ch_map_get(&selection->scopes, scope->id)) &&
           !is_range(selection->options->range, process, scope))
        scope = ch_process_scope(process, scope->parent);
    if (known && scope->id == innermost)
        return *known;
    return innermost && remember(&selection->scopes, innermost, known ? *known : scope != NULL);
}

static bool has_name(struct ch_selection *selection, const struct ch_kernel_row *row)
{
    const regex_t *pattern = selection->options->kernel_regex;
    const bool *known = pattern ? ch_map_get(&selection->kernels, (uintptr_t)row->name) : &yes;
    if (known)
        return *known;
    const char *symbol = ch_process_string(row->process, row->shape.symbol);
    char *short_name = ch_name_short(row->name);
    bool matches = ch_pattern_matches_kernel(pattern, row->name, *symbol ? symbol : row->name) ||
                   (short_name && !regexec(pattern, short_name, 0, NULL, 0));
    free(short_name);
    return remember(&selection->kernels, (uintptr_t)row->name, matches);
}

bool ch_selection_has_kernel(struct ch_selection *selection, const struct ch_kernel_row *row)
{
    return has_name(selection, row) && has_scope(selection, row->process, row->scope);
}

bool ch_selection_has_call(struct ch_selection *selection, const struct ch_process *process,
                           const struct ch_record_call *call)
{
    return !selection->options->kernel && has_scope(selection, process, call ? call->scope : 0);
}

void ch_selection_free(struct ch_selection *selection)
{
    ch_map_free(&selection->kernels, NULL);
    ch_map_free(&selection->scopes, NULL);
}
