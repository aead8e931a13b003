#include "front/run/columns.h"

#include "base/settings.h"
#include "events/event.h"
#include "events/listing.h"
#include "front/run/facts.h"
#include "record/writer.h"
#include "vendor/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ch_status ch_column_lookup(const char *name, const struct ch_event **event)
{
    CH_TRY(ch_event_lookup(name, event));
    if ((*event)->source == CH_SOURCE_COUNTERS || (*event)->source == CH_SOURCE_LAUNCH)
        return CH_OK;
    return ch_fail(CH_ENOEVENT,
                   "%s is a total of a PAPI event set, with no value for one launch: leave it out, "
                   "as a run's times, copies and overhead are always recorded",
                   name);
}

/* One metric that CUPTI lists but refuses must not cost the others their values. */
static ch_status find_countable(const char *name, const struct ch_event **event)
{
    CH_TRY(ch_column_lookup(name, event));
    int devices; /* with --chip there may be none */
    ch_status status = ch_device_count(&devices) == CH_OK ? ch_event_check_machine(*event) : CH_OK;
    return status == CH_EPERM ? CH_OK : status; /* each launch will say so */
}

static void place(struct ch_columns *columns, size_t column, const struct ch_event *event)
{
    if (event->source == CH_SOURCE_LAUNCH) {
        columns->facts[column] = event;
        columns->has_facts = true;
        return;
    }
    columns->places[columns->event_count] = column;
    columns->events[columns->event_count++] = event;
}

static void add_column(struct ch_columns *columns, const char *name)
{
    struct ch_record_event record = {.index = (uint32_t)columns->count++,
                                     .name = ch_store_string(name)};
    const struct ch_event *event;
    struct ch_description description;
    if (find_countable(name, &event) == CH_OK) {
        place(columns, record.index, event);
        record.flags = (event->is_ratio ? CH_EVENT_RATIO : 0) |
                       (columns->facts[record.index] ? CH_EVENT_FACT : 0);
        if (ch_event_describe(event, &description) == CH_OK)
            record.unit = ch_store_string(description.unit);
    } else {
        record.flags = CH_EVENT_UNKNOWN;
        ch_store_error("unknown event", name, 0, ch_error_text());
    }
    ch_store_write(&record);
}

void ch_columns_load(struct ch_columns *columns)
{
    const char *names = ch_setting_text(CH_SETTING_EVENTS);
    while (*names && columns->count < CH_MAX_SET_EVENTS) {
        char name[CH_MAX_EVENT_NAME + 2];
        size_t length = strcspn(names, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        if (length)
            add_column(columns, name);
        names += length + (names[length] == ',');
    }
}

/* With no memory to keep it in, the launch's facts stay empty, and it may lack its times. */
void ch_columns_expect(struct ch_columns *columns, uint64_t ticket,
                       const struct ch_record_launch *launch)
{
    if (!columns->event_count)
        return;
    struct ch_record_launch *kept = malloc(sizeof *kept);
    if (kept && ch_map_put(&columns->launches, ticket, kept) == CH_OK)
        *kept = *launch;
    else
        free(kept);
}

void ch_columns_forget(struct ch_columns *columns, uint64_t ticket)
{
    free(ch_map_take(&columns->launches, ticket));
}

void ch_columns_fill_facts(const struct ch_columns *columns, const struct ch_record_launch *launch,
                           double *row)
{
    for (size_t i = 0; i < columns->count; i++) {
        const struct ch_event *fact = columns->facts[i];
        row[i] = fact && launch ? ch_fact_value(fact, launch) * fact->scale : NAN;
    }
}

void ch_columns_fill(struct ch_columns *columns, uint64_t ticket, const double *values, double *row)
{
    ch_columns_fill_facts(columns, ch_map_get(&columns->launches, ticket), row);
    ch_columns_forget(columns, ticket);
    for (size_t i = 0; i < columns->event_count; i++)
        row[columns->places[i]] = values[i] * columns->events[i]->scale;
}
