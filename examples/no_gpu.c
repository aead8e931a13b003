#include "no_gpu.h"

#include "base/settings.h"
#include "events/event.h"
#include "events/plan.h"

#include <papi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool describe(const char *name)
{
    char full_name[PAPI_MAX_STR_LEN];
    snprintf(full_name, sizeof full_name, "cudahook:::%s", name);
    int code;
    PAPI_event_info_t info;
    if (PAPI_event_name_to_code(full_name, &code) != PAPI_OK ||
        PAPI_get_event_info(code, &info) != PAPI_OK) {
        fprintf(stderr, "PAPI cannot describe %s\n", full_name);
        return false;
    }
    printf("  %-24s %.*s\n", name, (int)strcspn(info.long_descr, "."), info.long_descr);
    return true;
}

bool show_catalogue(const char *chip)
{
    int component = PAPI_get_component_index("cudahook");
    int code = PAPI_NATIVE_MASK, count = 0;
    int result = component < 0 ? component : PAPI_enum_cmp_event(&code, PAPI_ENUM_FIRST, component);
    if (result != PAPI_OK) {
        fprintf(stderr, "PAPI lists no cudahook events: %s\n",
                component < 0 ? "it was built without the component"
                              : PAPI_get_component_info(component)->disabled_reason);
        return false;
    }
    do
        count++;
    while (PAPI_enum_cmp_event(&code, PAPI_ENUM_EVENTS, component) == PAPI_OK);

    printf("PAPI lists %d events for %s, such as:\n", count, chip);
    return describe("lts__t_bytes") && describe("lts__t_sector_hit_rate") &&
           describe("smsp__inst_executed");
}

/* PAPI has no call for the number of passes, so this asks the engine. */
static bool print_passes(const char *chip, const char *label, const struct ch_event *const *events,
                         size_t count)
{
    struct ch_plan *plan;
    if (ch_plan_create(chip, events, count, &plan) != CH_OK)
        return false;
    printf("  %-52s %2u\n", label, plan->passes);
    ch_plan_destroy(plan);
    return true;
}

bool show_plan(const char *chip, const char *const *names, size_t count)
{
    const struct ch_event **events = calloc(count, sizeof *events);
    if (!events) {
        perror("calloc");
        return false;
    }
    printf("\nWhat this example counts where there is a GPU, and the passes on %s:\n", chip);
    bool planned = ch_settings_load() == CH_OK;
    for (size_t i = 0; planned && i < count; i++) {
        planned = ch_event_lookup(names[i], &events[i]) == CH_OK;
        if (planned && events[i]->source == CH_SOURCE_COUNTERS)
            planned = print_passes(chip, names[i], &events[i], 1);
    }
    planned = planned && print_passes(chip, "all of them in one event set", events, count);
    if (!planned)
        fprintf(stderr, "no plan: %s\n", ch_error_text());
    free(events);
    return planned;
}
