#include "events/builtin.h"

#include "base/vector.h"
#include "events/facts.h"
#include "events/name.h"
#include "events/suggest.h"
#include "vendor/driver.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_FORMULA_TEXT = 2048 };

#define COUNTED(name, field, unit, note, source) {name, unit, note, source, field, false, {0}},
#define BOOKKEEPING(...) COUNTED(__VA_ARGS__, CH_SOURCE_BOOKKEEPING)
#define TRACE(...) COUNTED(__VA_ARGS__, CH_SOURCE_TRACE)
#define FACT(name, field, unit, note) COUNTED(#name, CH_FACT_##field, unit, note, CH_SOURCE_LAUNCH)
#define ATTRIBUTE(name, NAME)                                                                      \
    COUNTED("device__attribute_" #name, CH_FACT_ATTRIBUTE + CU_DEVICE_ATTRIBUTE_##NAME, "",        \
            "the driver's CU_DEVICE_ATTRIBUTE_" #NAME, CH_SOURCE_LAUNCH)
#define FORMULA(name, unit, note, ...)                                                             \
    {#name, unit, note, CH_SOURCE_COUNTERS, 0, false, {__VA_ARGS__}},
#define NVPROF(name, unit, note, ...)                                                              \
    {#name, unit, note, CH_SOURCE_COUNTERS, 0, true, {__VA_ARGS__}},
#define NO_EQUIVALENT(name) NVPROF(name, "", "", NULL)

const struct ch_builtin ch_builtins[] = {
#include "events/builtin.def"
#include "events/facts.def"
#include "events/formulas.def"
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
        return ch_fail(
            CH_ENOEVENT,
            "nvprof's %s has no equivalent among today's counters: " CH_WHERE_EVENTS_ARE_LISTED,
            builtin->name);
    return CH_OK;
}

typedef ch_status compiler(const struct ch_catalogue *catalogue, const char *text,
                           struct ch_formula **formula);

static ch_status pick(const struct ch_builtin *builtin, const struct ch_catalogue *catalogue,
                      compiler *compile, struct ch_formula **formula, const char **text)
{
    ch_status status = CH_ENOEVENT;
    for (size_t i = 0;
         status == CH_ENOEVENT && i < CH_COUNT_OF(builtin->formulas) && builtin->formulas[i]; i++) {
        *text = builtin->formulas[i];
        status = compile(catalogue, *text, formula);
    }
    return status;
}

/* Gives the word itself, or if it names an event, the chip's formula for that. */
static ch_status meaning_of(const char *word, const struct ch_catalogue *catalogue,
                            const char **text)
{
    *text = word;
    const struct ch_builtin *named =
        isalpha((unsigned char)*word) && !strstr(word, "__") ? ch_builtin_find(word) : NULL;
    struct ch_formula *formula = NULL;
    ch_status status = named ? pick(named, catalogue, ch_formula_create, &formula, text) : CH_OK;
    ch_formula_destroy(formula);
    return status;
}

static ch_status compile_with_events(const struct ch_catalogue *catalogue, const char *text,
                                     struct ch_formula **formula)
{
    char whole[MAX_FORMULA_TEXT] = "";
    for (size_t used = 0, length; *text; text += length) {
        char word[CH_MAX_METRIC_NAME];
        const char *meaning;
        length = CH_MAX(strcspn(text, CH_FORMULA_SYMBOLS), 1);
        snprintf(word, sizeof word, "%.*s", (int)length, text);
        CH_TRY(meaning_of(word, catalogue, &meaning));
        used += (size_t)snprintf(whole + used, sizeof whole - used, meaning == word ? "%s" : "(%s)",
                                 meaning);
        if (used >= sizeof whole)
            return ch_fail(CH_EINVAL, "a formula is too long");
    }
    return ch_formula_create(catalogue, whole, formula);
}

ch_status ch_builtin_compile(const struct ch_builtin *builtin, const struct ch_catalogue *catalogue,
                             struct ch_formula **formula, const char **text)
{
    CH_TRY(ch_builtin_check(builtin));
    ch_status status = pick(builtin, catalogue, compile_with_events, formula, text);
    if (status != CH_ENOEVENT)
        return status;
    return ch_fail(CH_ENOEVENT, "%s%s %s on this GPU (%s): " CH_WHERE_EVENTS_ARE_LISTED,
                   builtin->is_nvprofs ? "nvprof's " : "", builtin->name,
                   builtin->is_nvprofs ? "has no equivalent" : "cannot be counted",
                   ch_error_text());
}
