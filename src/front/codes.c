/*
 * A code is a slot and, in its low bits, a qualifier plus one, which PAPI lists as an event of its
 * own. The slots from FIRST_NAMED on are names that were asked for; those below are the listing,
 * which is built only for a program that walks it.
 */
#include "front/codes.h"

#include "../../components/cudahook/cudahook_library.h"
#include "base/map.h"
#include "base/vector.h"
#include "events/event.h"
#include "events/listing.h"
#include "events/name.h"

#include <pthread.h>
#include <stdio.h>

enum { QUALIFIER_BITS = 3, QUALIFIER_MASK = 7, FIRST_NAMED = 1 << 20, SLOT_LIMIT = 1 << 27 };

/* Never held across a call into CUDA. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch_listing listing;
static CH_VECTOR(const char *) named;
static struct ch_map codes; /* from an event's address to its code */

static ch_status assign_code(const struct ch_event *event, uint32_t *code)
{
    uint32_t *known = ch_map_get(&codes, (uintptr_t)event);
    if (!known) {
        if (FIRST_NAMED + named.count == SLOT_LIMIT)
            return ch_fail(CH_ENOMEM, "too many different event names");
        CH_TRY(ch_vector_reserve(&named, 1));
        known = malloc(sizeof *known);
        if (!known || ch_map_put(&codes, (uintptr_t)event, known) != CH_OK) {
            free(known);
            return ch_fail_memory();
        }
        *known = (uint32_t)(FIRST_NAMED + named.count) << QUALIFIER_BITS;
        named.items[named.count++] = event->name;
    }
    *code = *known;
    return CH_OK;
}

ch_status ch_code_of_name(const char *name, uint32_t *code)
{
    const struct ch_event *event;
    CH_TRY(ch_event_lookup(name, &event));
    if (event->source == CH_SOURCE_LAUNCH)
        return ch_fail(
            CH_ENOEVENT,
            "%s describes one launch, and an event set covers many: ask `cudahook run` for it",
            event->name);
    pthread_mutex_lock(&lock);
    ch_status status = assign_code(event, code);
    pthread_mutex_unlock(&lock);
    return status;
}

static const char *name_in_slot(size_t slot)
{
    const char *name = NULL;
    pthread_mutex_lock(&lock);
    if (slot < listing.count)
        name = listing.names[slot];
    else if (slot >= FIRST_NAMED && slot - FIRST_NAMED < named.count)
        name = named.items[slot - FIRST_NAMED];
    pthread_mutex_unlock(&lock);
    return name;
}

static ch_status unqualified_event(uint32_t code, const struct ch_event **event)
{
    const char *name = name_in_slot(code >> QUALIFIER_BITS);
    if (!name || (code & QUALIFIER_MASK) > CH_QUALIFIER_COUNT)
        return ch_fail(CH_ENOEVENT, "no event has the code %#x", code);
    return ch_event_lookup(name, event);
}

static enum ch_qualifier qualifier_of(uint32_t code)
{
    return (enum ch_qualifier)((code & QUALIFIER_MASK) - 1);
}

static void write_name(uint32_t code, const struct ch_event *event,
                       const struct ch_description *description, struct cudahook_event_info *info)
{
    if (!(code & QUALIFIER_MASK)) {
        snprintf(info->name, sizeof info->name, "%s", event->name);
        return;
    }
    enum ch_qualifier qualifier = qualifier_of(code);
    bool is_stat = qualifier == CH_QUALIFIER_STAT && description->stat;
    snprintf(info->name, sizeof info->name, "%s:%s=%s", event->name, ch_qualifier_key(qualifier),
             is_stat ? description->stat : ch_qualifier_example(qualifier));
    info->qualifier_help = ch_qualifier_help(qualifier);
    info->is_double = qualifier == CH_QUALIFIER_TYPE;
}

ch_status ch_code_describe(uint32_t code, struct cudahook_event_info *info)
{
    const struct ch_event *event;
    struct ch_description description;
    CH_TRY(unqualified_event(code, &event));
    CH_TRY(ch_event_describe(event, &description));
    *info =
        (struct cudahook_event_info){.is_double = event->as_double, .is_ratio = event->is_ratio};
    write_name(code, event, &description, info);
    snprintf(info->description, sizeof info->description, "%s", description.text);
    snprintf(info->unit, sizeof info->unit, "%s", description.unit);
    return CH_OK;
}

ch_status ch_code_event(uint32_t code, const struct ch_event **event)
{
    if (!(code & QUALIFIER_MASK))
        return unqualified_event(code, event);
    struct cudahook_event_info info;
    CH_TRY(ch_code_describe(code, &info));
    return ch_event_lookup(info.name, event);
}

ch_status ch_code_count(size_t *count)
{
    const struct ch_catalogue *catalogue;
    CH_TRY(ch_catalogue_of_device(0, &catalogue));
    pthread_mutex_lock(&lock);
    ch_status status =
        listing.names ? CH_OK : ch_listing_create(catalogue, CH_FOR_EVENT_SETS, &listing);
    *count = listing.count;
    pthread_mutex_unlock(&lock);
    return status;
}

ch_status ch_code_next(uint32_t *code)
{
    uint32_t slot = (*code >> QUALIFIER_BITS) + 1;
    if (slot >= FIRST_NAMED || !name_in_slot(slot))
        return ch_fail(CH_ENOEVENT, "no more events");
    *code = slot << QUALIFIER_BITS;
    return CH_OK;
}

ch_status ch_code_next_qualifier(uint32_t *code)
{
    const struct ch_event *event;
    struct ch_description description;
    CH_TRY(unqualified_event(*code, &event));
    CH_TRY(ch_event_describe(event, &description));
    for (uint32_t next = *code & QUALIFIER_MASK; next < CH_QUALIFIER_COUNT; next++) {
        if (description.qualifiers & 1U << next) {
            *code = (*code & ~(uint32_t)QUALIFIER_MASK) | (next + 1);
            return CH_OK;
        }
    }
    return ch_fail(CH_ENOEVENT, "no more qualifiers");
}
