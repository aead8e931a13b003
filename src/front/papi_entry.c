/* libcudahook's entry point for the PAPI component. */
#include "../../components/cudahook/cudahook_library.h"
#include "base/log.h"
#include "base/settings.h"
#include "front/codes.h"
#include "front/control.h"
#include "front/parts.h"

#include <stdlib.h>
#include <string.h>

#define SAME(name) ((int)CUDAHOOK_##name == (int)CH_##name)
_Static_assert(SAME(OK) && SAME(ENOMEM) && SAME(EINVAL) && SAME(ENOEVENT) && SAME(ENOSUPPORT) &&
                   SAME(EPERM) && SAME(EBUSY) && SAME(EVENDOR) && SAME(ESYSTEM) && SAME(ETIMEOUT) &&
                   SAME(ESTATE),
               "a status is passed on as a result");
_Static_assert(CUDAHOOK_MAX_EVENTS == CH_MAX_SET_EVENTS, "both sides have one limit");

static void report(const char *text)
{
    ch_log_once(text, "%s", text);
}

/* Under the cudahook command the engine is counting already, and reading the same settings again
 * would free text that it uses. */
static int configure(void)
{
    for (int i = 0; i < CH_SETTING_COUNT; i++) {
        const char *given = getenv(ch_setting_variable((enum ch_setting)i));
        if (strcmp(given ? given : "", ch_setting_text((enum ch_setting)i)) != 0)
            return (int)ch_settings_load();
    }
    return CUDAHOOK_OK;
}

static int attach_early(int *is_wanted)
{
    *is_wanted = ch_setting_is(CH_SETTING_ATTACH, "init");
    return *is_wanted ? (int)ch_library_attach() : CUDAHOOK_OK;
}

static int owns_name(const char *name)
{
    return ch_event_name_is_ours(name);
}

static int code_of(const char *name, uint32_t *code)
{
    return (int)ch_code_of_name(name, code);
}

static int describe(uint32_t code, struct cudahook_event_info *info)
{
    return (int)ch_code_describe(code, info);
}

static int count_events(size_t *count)
{
    return (int)ch_code_count(count);
}

static int next_event(uint32_t *code)
{
    return (int)ch_code_next(code);
}

static int next_qualifier(uint32_t *code)
{
    return (int)ch_code_next_qualifier(code);
}

static ch_status assign(struct ch_set **set, const uint32_t *codes, size_t count)
{
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    if (count > CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "a set holds at most %d events", CH_MAX_SET_EVENTS);
    for (size_t i = 0; i < count; i++)
        CH_TRY(ch_code_event(codes[i], &events[i]));
    /* PAPI adds events one at a time, at the end, so the others have been checked. */
    if (count)
        CH_TRY(ch_event_check_machine(events[count - 1]));
    if (!*set)
        CH_TRY(ch_set_create(set));
    return ch_set_assign(*set, events, count);
}

static int set_assign(void **handle, const uint32_t *codes, size_t count)
{
    struct ch_set *set = *handle;
    ch_status status = assign(&set, codes, count);
    *handle = set;
    return (int)status;
}

static int set_start(void *set)
{
    return (int)ch_set_start(set);
}

static int set_allow_estimates(void *set, int allows)
{
    return (int)ch_set_allow_estimates(set, allows);
}

static int set_read(void *set, int64_t *values)
{
    return (int)ch_set_read(set, values);
}

static int set_reset(void *set)
{
    return (int)ch_set_reset(set);
}

static int set_stop(void *set)
{
    return (int)ch_set_stop(set);
}

static void set_destroy(void *set)
{
    ch_set_destroy(set);
}

__attribute__((visibility("default"))) const struct cudahook_library *
cudahook_engine_open(unsigned version)
{
    static const struct cudahook_library library = {
        .error_text = ch_error_text,
        .report = report,
        .configure = configure,
        .attach_early = attach_early,
        .shutdown = ch_library_shutdown,
        .owns_name = owns_name,
        .code_of = code_of,
        .describe = describe,
        .count_events = count_events,
        .next_event = next_event,
        .next_qualifier = next_qualifier,
        .set_assign = set_assign,
        .set_start = set_start,
        .set_read = set_read,
        .set_reset = set_reset,
        .set_stop = set_stop,
        .set_destroy = set_destroy,
        .set_allow_estimates = set_allow_estimates,
    };
    return version <= CUDAHOOK_LIBRARY_VERSION ? &library : NULL;
}
