/* The component inside the real PAPI, over a scripted engine that this program exports. */
#include "../../components/cudahook/cudahook_library.h"
#include "tap.h"
#include "unit/seeded.h"

#include <papi.h>

/* Its events are "e__N", with the code N; each reads as N times the ticks since the last reset. */
struct set {
    uint32_t codes[CUDAHOOK_MAX_EVENTS];
    size_t count;
    int64_t origin;
};

static struct {
    int assign, start, read, stop;
} fault;
static int sets, running, reports, shutdowns, lookups;
static int64_t ticks;

static const char *error_text(void)
{
    return "scripted";
}

static void report(const char *text)
{
    (void)text;
    reports++;
}

static int configure(void)
{
    return CUDAHOOK_OK;
}

static int attach_early(int *is_wanted)
{
    *is_wanted = 0;
    return CUDAHOOK_OK;
}

static void shut_down(void)
{
    shutdowns++;
}

static int owns_name(const char *name)
{
    return !strncmp(name, "e__", 3);
}

static int code_of(const char *name, uint32_t *code)
{
    lookups++;
    if (!owns_name(name))
        return CUDAHOOK_ENOEVENT;
    *code = (uint32_t)strtoul(name + 3, NULL, 10);
    return CUDAHOOK_OK;
}

static int describe(uint32_t code, struct cudahook_event_info *info)
{
    *info = (struct cudahook_event_info){.description = "scripted"};
    snprintf(info->name, sizeof info->name, "e__%u", code);
    return CUDAHOOK_OK;
}

static int set_assign(void **handle, const uint32_t *codes, size_t count)
{
    if (!*handle) {
        *handle = calloc(1, sizeof(struct set));
        sets++;
    }
    struct set *set = *handle;
    if (!set || fault.assign)
        return fault.assign;
    memcpy(set->codes, codes, count * sizeof *codes);
    set->count = count;
    return CUDAHOOK_OK;
}

static int set_reset(void *set)
{
    ((struct set *)set)->origin = ticks;
    return CUDAHOOK_OK;
}

static int set_start(void *set)
{
    running += !fault.start;
    return fault.start ? fault.start : set_reset(set);
}

static int set_allow_estimates(void *set, int allows)
{
    (void)set, (void)allows;
    return CUDAHOOK_OK;
}

static int set_read(void *handle, int64_t *values)
{
    const struct set *set = handle;
    for (size_t i = 0; i < set->count; i++)
        values[i] = set->codes[i] * (ticks - set->origin);
    return fault.read;
}

static int set_stop(void *set)
{
    (void)set;
    running--;
    return fault.stop;
}

static void set_destroy(void *set)
{
    free(set);
    sets--;
}

__attribute__((visibility("default"))) const struct cudahook_library *
cudahook_engine_open(unsigned version)
{
    static const struct cudahook_library engine = {
        .error_text = error_text,
        .report = report,
        .configure = configure,
        .attach_early = attach_early,
        .shutdown = shut_down,
        .owns_name = owns_name,
        .code_of = code_of,
        .describe = describe,
        .set_assign = set_assign,
        .set_start = set_start,
        .set_read = set_read,
        .set_reset = set_reset,
        .set_stop = set_stop,
        .set_destroy = set_destroy,
        .set_allow_estimates = set_allow_estimates,
    };
    return version == CUDAHOOK_LIBRARY_VERSION ? &engine : NULL;
}

static int add(int set, int number)
{
    char name[40];
    snprintf(name, sizeof name, "cudahook:::e__%d", number);
    return PAPI_add_named_event(set, name);
}

static int set_of(int count)
{
    int set = PAPI_NULL;
    tap_require(PAPI_create_eventset(&set) == PAPI_OK);
    for (int number = 1; number <= count; number++)
        tap_require(add(set, number) == PAPI_OK);
    return set;
}

static void discard(int set)
{
    tap_ok(PAPI_cleanup_eventset(set) == PAPI_OK && PAPI_destroy_eventset(&set) == PAPI_OK &&
               !sets && !running,
           "cleaning up frees the engine's set");
}

static void counting(void)
{
    long long values[3] = {0};
    int set = set_of(3);
    tap_equal(PAPI_reset(set), PAPI_OK, "a stopped set can be reset");
    tap_require(PAPI_start(set) == PAPI_OK);
    ticks += 10;
    tap_ok(PAPI_read(set, values) == PAPI_OK && values[0] == 10 && values[2] == 30, "read");
    tap_ok(PAPI_accum(set, values) == PAPI_OK && values[2] == 60, "accum adds");
    ticks += 1;
    tap_ok(PAPI_read(set, values) == PAPI_OK && values[2] == 3, "and resets");
    tap_ok(PAPI_reset(set) == PAPI_OK && PAPI_stop(set, values) == PAPI_OK && !values[2], "reset");
    tap_require(PAPI_remove_named_event(set, "cudahook:::e__1") == PAPI_OK);
    tap_require(PAPI_start(set) == PAPI_OK);
    ticks += 5;
    tap_ok(PAPI_stop(set, values) == PAPI_OK && values[0] == 10 && values[1] == 15,
           "after a removal the values keep their order");
    discard(set);
}

/* Adds the event if the list lacks it, and else removes it. */
static void toggle(int set, int number, int *numbers, int *count)
{
    int place = 0;
    while (place < *count && numbers[place] != number)
        place++;
    if (place == *count) {
        tap_require(add(set, number) == PAPI_OK);
        numbers[(*count)++] = number;
        return;
    }
    char name[40];
    snprintf(name, sizeof name, "cudahook:::e__%d", number);
    tap_require(PAPI_remove_named_event(set, name) == PAPI_OK);
    memmove(&numbers[place], &numbers[place + 1], (size_t)(--*count - place) * sizeof *numbers);
}

static void random_edits(void)
{
    enum { CHOICES = 7 };
    int numbers[CHOICES] = {0};
    int count = 0;
    int wrong = 0;
    int set = set_of(0);
    for (int step = 0; step < 2000; step++) {
        long long values[CHOICES];
        toggle(set, 1 + (int)seeded_below(CHOICES), numbers, &count);
        if (!count || seeded_below(2))
            continue;
        tap_require(PAPI_start(set) == PAPI_OK);
        ticks += 1;
        tap_require(PAPI_stop(set, values) == PAPI_OK);
        for (int i = 0; i < count; i++)
            wrong += values[i] != numbers[i];
    }
    tap_equal(wrong, 0, "after random additions and removals each value is its own event's");
    discard(set);
}

static void on_overflow(int set, void *address, long long vector, void *context)
{
    (void)set;
    (void)address;
    (void)vector;
    (void)context;
}

static void limits(void)
{
    static long long values[CUDAHOOK_MAX_EVENTS];
    int set = set_of(CUDAHOOK_MAX_EVENTS);
    tap_ok(add(set, 1000) != PAPI_OK, "a set holds 512 events and no more");
    tap_require(PAPI_start(set) == PAPI_OK);
    ticks += 1;
    tap_ok(PAPI_stop(set, values) == PAPI_OK && values[511] == 512, "and reads them all");
    int code;
    tap_require(PAPI_event_name_to_code("cudahook:::e__1", &code) == PAPI_OK);
    tap_equal(PAPI_overflow(set, code, 10, 0, on_overflow), PAPI_ENOSUPP, "overflow is refused");
    tap_ok(PAPI_start(set) == PAPI_OK && PAPI_stop(set, values) == PAPI_OK,
           "and the set still counts");
    tap_require(PAPI_overflow(set, code, 10, PAPI_OVERFLOW_FORCE_SW, on_overflow) == PAPI_OK);
    tap_equal(PAPI_start(set), PAPI_ENOSUPP, "overflow in software is refused at the start");
    tap_require(PAPI_overflow(set, code, 0, PAPI_OVERFLOW_FORCE_SW, on_overflow) == PAPI_OK);
    tap_ok(PAPI_start(set) == PAPI_OK && PAPI_stop(set, values) == PAPI_OK,
           "until it is taken back");
    PAPI_option_t option = {.domain = {.eventset = set, .domain = PAPI_DOM_ALL}};
    tap_equal(PAPI_set_opt(PAPI_DOMAIN, &option), PAPI_OK, "any domain is accepted");
    discard(set);
}

static void multiplexing(void)
{
    int set = PAPI_NULL;
    long long values[2] = {0};
    tap_require(PAPI_multiplex_init() == PAPI_OK && PAPI_create_eventset(&set) == PAPI_OK &&
                PAPI_assign_eventset_component(set, PAPI_get_component_index("cudahook")) ==
                    PAPI_OK);
    tap_ok(PAPI_set_multiplex(set) == PAPI_OK &&
               PAPI_add_named_event(set, "cudahook:::e__1") == PAPI_OK &&
               PAPI_add_named_event(set, "cudahook:::e__2") == PAPI_OK &&
               PAPI_start(set) == PAPI_OK,
           "a multiplexed set takes events, and starts");
    ticks++;
    tap_ok(PAPI_stop(set, values) == PAPI_OK && values[0] == 1 && values[1] == 2,
           "and its values are whole, not estimates");
    discard(set);
}

static void failures(void)
{
    long long values[2] = {0};
    int set = set_of(1);
    reports = 0;
    fault.assign = CUDAHOOK_EPERM;
    tap_equal(add(set, 2), PAPI_EPERM, "no permission is PAPI_EPERM");
    fault.assign = CUDAHOOK_OK;
    fault.start = CUDAHOOK_EBUSY;
    tap_equal(PAPI_start(set), PAPI_ECNFLCT, "held counters are PAPI_ECNFLCT");
    tap_ok(reports == 2 && !running, "each failure is reported once");
    fault.start = CUDAHOOK_OK;
    tap_require(PAPI_start(set) == PAPI_OK);
    ticks += 4;
    fault.read = fault.stop = CUDAHOOK_EVENDOR;
    tap_equal(PAPI_read(set, values), PAPI_EMISC, "a failed read is an error");
    tap_ok(PAPI_stop(set, values) == PAPI_OK && values[0] == -1 && !running,
           "the set can still be stopped, with its values marked");
    fault.read = fault.stop = CUDAHOOK_OK;
    tap_require(PAPI_start(set) == PAPI_OK);
    ticks += 4;
    tap_ok(PAPI_stop(set, values) == PAPI_OK && values[0] == 4, "and it counts again");
    discard(set);
}

int main(void)
{
    int code;
    tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    tap_ok(PAPI_event_name_to_code("NOT_AN_EVENT", &code) != PAPI_OK && !lookups && !reports,
           "other components' names never reach the engine");
    PAPI_shutdown();
    for (int round = 1; round <= 2; round++) {
        tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
        counting();
        if (round == 2) {
            random_edits();
            limits();
            multiplexing();
            failures();
        }
        tap_require(PAPI_start(set_of(1)) == PAPI_OK);
        PAPI_shutdown();
        tap_ok(shutdowns == round && !sets && !running, "shutdown %d stops what runs", round);
    }
    return tap_done();
}
