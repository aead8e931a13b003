#include "base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum kind { KIND_TEXT, KIND_NUMBER, KIND_CHOICE };

static const struct definition {
    const char *variable;
    enum kind kind;
    const char *text;
    int64_t number, least, most;
    const char *help;
} definitions[] = {
#define TEXT(name, text, help) {"PAPI_CUDAHOOK_" #name, KIND_TEXT, text, 0, 0, 0, help},
#define NUMBER(name, number, least, most, help)                                                    \
    {"PAPI_CUDAHOOK_" #name, KIND_NUMBER, "", number, least, most, help},
#define CHOICE(name, choices, help) {"PAPI_CUDAHOOK_" #name, KIND_CHOICE, choices, 0, 0, 0, help},
#include "base/settings.def"
};

static struct value {
    bool is_set;
    char *text;
    int64_t number;
} values[CH_SETTING_COUNT];

static char *overrides[CH_SETTING_COUNT];

static ch_status parse_number(const struct definition *definition, const char *text, int64_t *out)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < definition->least || number > definition->most)
        return ch_fail(CH_EINVAL, "%s=%.80s: give a whole number from %" PRId64 " to %" PRId64,
                       definition->variable, text, definition->least, definition->most);
    *out = number;
    return CH_OK;
}

static int64_t index_of_choice(const char *choices, const char *word)
{
    for (int64_t index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && !strncasecmp(choices, word, length))
            return index;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

static ch_status load(const struct definition *definition, struct value *value)
{
    const char *text = overrides[value - values];
    text = text ? text : getenv(definition->variable);
    /* The component, the injection and NVTX each load them, while the others use the text. */
    if (value->is_set && text && !strcmp(text, value->text))
        return CH_OK;
    free(value->text);
    *value = (struct value){0};
    if (!text || !*text)
        return CH_OK;
    int64_t number = 0;
    if (definition->kind == KIND_NUMBER)
        CH_TRY(parse_number(definition, text, &number));
    if (definition->kind == KIND_CHOICE)
        number = index_of_choice(definition->text, text);
    if (definition->kind == KIND_CHOICE && number < 0)
        return ch_fail(CH_EINVAL, "%s=%.80s: give one of %s", definition->variable, text,
                       definition->text);
    value->text = strdup(text);
    if (!value->text)
        return ch_fail_memory();
    value->number = number;
    value->is_set = true;
    return CH_OK;
}

ch_status ch_settings_load(void)
{
    ch_status worst = CH_OK;
    for (size_t i = 0; i < CH_SETTING_COUNT; i++) {
        ch_status status = load(&definitions[i], &values[i]);
        if (status != CH_OK)
            worst = status;
    }
    return worst;
}

ch_status ch_setting_override(enum ch_setting setting, const char *text)
{
    free(overrides[setting]);
    overrides[setting] = text ? strdup(text) : NULL;
    if (text && !overrides[setting])
        return ch_fail_memory();
    return load(&definitions[setting], &values[setting]);
}

const char *ch_setting_text(enum ch_setting setting)
{
    if (values[setting].is_set)
        return values[setting].text;
    return definitions[setting].kind == KIND_TEXT ? definitions[setting].text : "";
}

int64_t ch_setting_number(enum ch_setting setting)
{
    return values[setting].is_set ? values[setting].number : definitions[setting].number;
}

uint64_t ch_setting_ns(enum ch_setting milliseconds)
{
    return (uint64_t)ch_setting_number(milliseconds) * 1000000;
}

bool ch_setting_is(enum ch_setting setting, const char *choice)
{
    return ch_setting_number(setting) == index_of_choice(definitions[setting].text, choice);
}

const char *ch_setting_variable(enum ch_setting setting)
{
    return definitions[setting].variable;
}

void ch_setting_print(enum ch_setting setting, FILE *out)
{
    enum { PRACTICALLY_UNLIMITED = 1 << 30 };
    const struct definition *it = &definitions[setting];
    fprintf(out, "%s\n    %s\n    ", it->variable, it->help);
    if (it->kind == KIND_TEXT)
        fprintf(out, "Takes text. Default: %s.\n", *it->text ? it->text : "none");
    else if (it->kind == KIND_CHOICE)
        fprintf(out, "Takes %s. Default: %.*s.\n", it->text, (int)strcspn(it->text, "|"), it->text);
    else if (it->most >= PRACTICALLY_UNLIMITED)
        fprintf(out, "Takes %" PRId64 " or more. Default: %" PRId64 ".\n", it->least, it->number);
    else
        fprintf(out, "Takes %" PRId64 " to %" PRId64 ". Default: %" PRId64 ".\n", it->least,
                it->most, it->number);
}
