#include "events/name.h"

#include "vendor/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PREFIX "cudahook:::"
#define DIGITS "0123456789"

static bool parse_device(const char *value, struct ch_name *name)
{
    long ordinal = strtol(value, NULL, 10);
    if (value[strspn(value, DIGITS)] || ordinal >= CH_MAX_DEVICES)
        return false;
    name->device = (int)ordinal;
    return true;
}

static bool parse_stat(const char *value, struct ch_name *name)
{
    snprintf(name->stat, sizeof name->stat, "%s", value);
    return true;
}

/* By hand, because strtod follows the program's locale and also takes "nan" and hexadecimal. */
static bool parse_scale(const char *value, struct ch_name *name)
{
    double digits = 0;
    double divisor = 1;
    bool in_fraction = false;
    for (; *value; value++) {
        if (*value == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (*value < '0' || *value > '9')
            return false;
        digits = digits * 10 + (*value - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    name->scale = digits / divisor;
    return name->scale >= 1e-18 && name->scale <= 1e18;
}

static bool parse_type(const char *value, struct ch_name *name)
{
    name->as_double = !strcasecmp(value, "double");
    return name->as_double;
}

static bool parse_kind(const char *value, struct ch_name *name)
{
    static const char *const kinds[CH_KIND_COUNT] = {"", "htod", "dtoh", "dtod", "htoh", "peer"};
    for (int kind = CH_KIND_HTOD; kind < CH_KIND_COUNT; kind++)
        if (!strcasecmp(value, kinds[kind]))
            name->kind = (enum ch_event_kind)kind;
    return name->kind != CH_KIND_ANY;
}

static const struct qualifier {
    const char *key, *example, *help;
    bool (*parse)(const char *value, struct ch_name *name);
} qualifiers[CH_QUALIFIER_COUNT] = {
    {"device", "0", "a CUDA ordinal below 64; all devices by default", parse_device},
    {"stat", "sum", "sum, avg, min or max over units; pct or ratio for a ratio", parse_stat},
    {"scale", "1000", "a positive decimal factor, applied before rounding", parse_scale},
    {"type", "double", "double, for a floating-point value", parse_type},
    {"kind", "htod", "htod, dtoh, dtod, htoh or peer; all copies by default", parse_kind},
};

static ch_status parse_qualifier(char *key, struct ch_name *name)
{
    char *value = key + strcspn(key, "=");
    if (*value)
        *value++ = '\0';
    for (unsigned i = 0; i < CH_QUALIFIER_COUNT; i++) {
        const struct qualifier *qualifier = &qualifiers[i];
        if (strcasecmp(key, qualifier->key) != 0)
            continue;
        if (name->given & 1U << i)
            return ch_fail(CH_EINVAL, "%s: give :%s only once", name->stem, qualifier->key);
        name->given |= 1U << i;
        if (!*value || !qualifier->parse(value, name))
            return ch_fail(CH_EINVAL, "%s: bad qualifier \":%s=%s\": give %s", name->stem, key,
                           value, qualifier->help);
        return CH_OK;
    }
    return ch_fail(CH_EINVAL,
                   "%s: unknown qualifier \":%s\": give :device, :stat, :scale, :type or :kind",
                   name->stem, key);
}

static const char *skip(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) != 0 ? text : text + strlen(prefix);
}

const char *ch_name_without_prefix(const char *text)
{
    return skip(skip(skip(text, PREFIX), "event:"), "metric:");
}

ch_status ch_name_parse(const char *text, struct ch_name *name)
{
    *name = (struct ch_name){.device = CH_ALL_DEVICES, .scale = 1};
    if (strlen(text) > CH_MAX_EVENT_NAME)
        return ch_fail(CH_EINVAL, "the event name \"%.40s...\" is too long: give at most %d bytes",
                       text, CH_MAX_EVENT_NAME);
    size_t length = strcspn(text, ":");
    memcpy(name->stem, text, length);
    while (text[length]) {
        char qualifier[CH_MAX_EVENT_NAME + 1] = "";
        text += length + 1;
        length = strcspn(text, ":");
        memcpy(qualifier, text, length);
        CH_TRY(parse_qualifier(qualifier, name));
    }
    return CH_OK;
}

ch_status ch_name_check_qualifiers(const struct ch_name *name, unsigned allowed)
{
    for (unsigned i = 0; i < CH_QUALIFIER_COUNT; i++)
        if (name->given & ~allowed & 1U << i)
            return ch_fail(CH_EINVAL, "%s does not take the qualifier :%s: leave it out",
                           name->stem, qualifiers[i].key);
    return CH_OK;
}

const char *ch_qualifier_key(enum ch_qualifier qualifier)
{
    return qualifiers[qualifier].key;
}

const char *ch_qualifier_example(enum ch_qualifier qualifier)
{
    return qualifiers[qualifier].example;
}

const char *ch_qualifier_help(enum ch_qualifier qualifier)
{
    return qualifiers[qualifier].help;
}
