#include "events/builtin.h"

#include "base/vector.h"
#include "events/name.h"

#include <string.h>
#include <strings.h>

#define BOOKKEEPING(name, field, unit, note) {name, unit, note, CH_SOURCE_BOOKKEEPING, field, {0}},
#define TRACE(name, field, unit, note) {name, unit, note, CH_SOURCE_TRACE, field, {0}},
#define NVPROF(name, unit, note, ...) {#name, unit, note, CH_SOURCE_COUNTERS, 0, {__VA_ARGS__}},
#define NO_EQUIVALENT(name) NVPROF(name, "", "", NULL)

const struct ch_builtin ch_builtins[] = {
#include "events/builtin.def"
#include "events/nvprof.def"
};

const size_t ch_builtin_count = CH_COUNT_OF(ch_builtins);

const struct ch_builtin *ch_builtin_find(const char *name)
{
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < ch_builtin_count; i++)
        if (!strncasecmp(ch_builtins[i].name, name, length) && !ch_builtins[i].name[length])
            return &ch_builtins[i];
    return NULL;
}

unsigned ch_builtin_qualifiers(const struct ch_builtin *builtin)
{
    bool is_copy = builtin->source == CH_SOURCE_TRACE && strstr(builtin->name, "memcpy");
    return 1U << CH_QUALIFIER_DEVICE | 1U << CH_QUALIFIER_SCALE | 1U << CH_QUALIFIER_TYPE |
           (unsigned)is_copy << CH_QUALIFIER_KIND;
}

ch_status ch_builtin_check(const struct ch_builtin *builtin)
{
#if !CH_WITH_TRACE
    if (builtin->source == CH_SOURCE_TRACE)
        return ch_fail(CH_ENOSUPPORT,
                       "%s needs tracing: configure cudahook without --disable-trace",
                       builtin->name);
#endif
    if (builtin->source == CH_SOURCE_COUNTERS && !builtin->formulas[0])
        return ch_fail(CH_ENOEVENT,
                       "nvprof's %s has no equivalent among today's counters: papi_native_avail "
                       "lists the events that exist",
                       builtin->name);
    return CH_OK;
}

ch_status ch_builtin_compile(const struct ch_builtin *builtin, const struct ch_catalogue *catalogue,
                             struct ch_formula **formula, const char **text)
{
    CH_TRY(ch_builtin_check(builtin));
    for (size_t i = 0; i < CH_COUNT_OF(builtin->formulas) && builtin->formulas[i]; i++) {
        *text = builtin->formulas[i];
        ch_status status = ch_formula_create(catalogue, *text, formula);
        if (status != CH_ENOEVENT)
            return status;
    }
    return ch_fail(CH_ENOEVENT,
                   "nvprof's %s has no equivalent on this GPU (%s): papi_native_avail lists the "
                   "events that exist",
                   builtin->name, ch_error_text());
}
