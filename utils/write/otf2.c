/*
 * OTF2: a location for each lane, and an Enter and a Leave for each slice.
 *
 * The library takes 256 KB or more for each location that is being written. So only the first few
 * are written as their events come. The events of the rest are sorted by location, and written when
 * the process has been read.
 */
#include "read/sorter.h"
#include "record/file.h"
#include "write/details.h"
#include "write/export.h"
#include "write/otf2_definitions.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#if OTF2_VERSION_MAJOR >= 3
#define STREAM_LOCATION OTF2_LOCATION_TYPE_ACCELERATOR_STREAM
#else
#define STREAM_LOCATION OTF2_LOCATION_TYPE_GPU
#endif

enum { MOST_OPEN_LOCATIONS = 16 };

/* An Enter's attributes are in the archive's list. */
struct event {
    enum { ENTER, LEAVE, LEVEL, FIRST_GAUGE, LAST_GAUGE = FIRST_GAUGE + CH_GAUGE_COUNT - 1 } kind;
    uint64_t ns, value; /* a region, bytes, or the bits of a double */
};

struct open_region {
    OTF2_RegionRef region;
    uint64_t end_ns;
};

struct location {
    OTF2_LocationRef id;
    OTF2_LocationGroupRef group;
    OTF2_EvtWriter *writer; /* NULL while its events are put off */
    OTF2_StringRef name;
    OTF2_LocationType type;
    CH_VECTOR(struct open_region) open;
};

struct archive {
    const struct ch_run *run;
    struct ch_otf2 otf2;
    OTF2_AttributeList *attributes;
    CH_VECTOR(struct location) locations; /* of the process, in the order of their ids */
    OTF2_LocationRef location_count;
    uint64_t first_lane;
    struct ch_sorter put_off; /* the words of events, by their location's id */
};

static ch_status open_location(struct archive *archive, struct location *location)
{
    location->writer = OTF2_Archive_GetEvtWriter(archive->otf2.handle, location->id);
    ch_otf2_check(&archive->otf2, location->writer ? OTF2_SUCCESS : OTF2_ERROR_FILE_CAN_NOT_OPEN);
    return archive->otf2.status;
}

static ch_status add_location(struct archive *archive, const char *name, OTF2_LocationType type,
                              OTF2_LocationGroupRef group)
{
    struct location location = {.id = archive->location_count++,
                                .group = group,
                                .name = ch_otf2_string(&archive->otf2, name),
                                .type = type};
    if (archive->locations.count < MOST_OPEN_LOCATIONS)
        CH_TRY(open_location(archive, &location));
    return ch_vector_push(&archive->locations, location);
}

static ch_status begin_process(void *context, const struct ch_process *process, const char *name)
{
    struct archive *archive = context;
    ch_otf2_process(&archive->otf2, process, name);
    return archive->otf2.status;
}

static ch_status add_lane(void *context, const struct ch_process *process,
                          const struct ch_lane *lane, const char *name)
{
    struct archive *archive = context;
    enum ch_track_kind kind = lane->track->key.kind;
    (void)process;
    if (!archive->locations.count)
        archive->first_lane = lane->id;
    if (kind == CH_TRACK_STREAM)
        return add_location(archive, name, STREAM_LOCATION,
                            ch_otf2_device(&archive->otf2, lane->track->key.device));
    return add_location(archive, name,
                        kind == CH_TRACK_MEMORY || kind == CH_TRACK_GAUGE
                            ? OTF2_LOCATION_TYPE_METRIC
                            : OTF2_LOCATION_TYPE_CPU_THREAD,
                        archive->otf2.process_group);
}

static struct location *location_of(struct archive *archive, const struct ch_lane *lane)
{
    return &archive->locations.items[lane->id - archive->first_lane];
}

/* Empties the list of attributes. */
static OTF2_ErrorCode write_event(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes,
                                  struct event event)
{
    const OTF2_Type type = event.kind == LEVEL ? OTF2_TYPE_UINT64 : OTF2_TYPE_DOUBLE;
    if (event.kind == ENTER)
        return OTF2_EvtWriter_Enter(writer, attributes, event.ns, (OTF2_RegionRef)event.value);
    if (event.kind == LEAVE)
        return OTF2_EvtWriter_Leave(writer, NULL, event.ns, (OTF2_RegionRef)event.value);
    return OTF2_EvtWriter_Metric(writer, NULL, event.ns, CH_OTF2_MEMORY_METRIC + event.kind - LEVEL,
                                 1, &type, &(OTF2_MetricValue){.unsigned_int = event.value});
}

static ch_status put_event_off(struct archive *archive, OTF2_LocationRef location,
                               struct event event)
{
    uint32_t count = OTF2_AttributeList_GetNumberOfElements(archive->attributes);
    CH_TRY(ch_sorter_add(&archive->put_off, location, (uint64_t)count << 8 | event.kind));
    CH_TRY(ch_sorter_add(&archive->put_off, location, event.ns));
    CH_TRY(ch_sorter_add(&archive->put_off, location, event.value));
    for (uint32_t i = 0; i < count; i++) {
        OTF2_AttributeRef attribute = 0;
        OTF2_Type type = 0;
        OTF2_AttributeValue value = {0};
        OTF2_AttributeList_GetAttributeByIndex(archive->attributes, i, &attribute, &type, &value);
        CH_TRY(ch_sorter_add(&archive->put_off, location, (uint64_t)attribute << 8 | type));
        CH_TRY(ch_sorter_add(&archive->put_off, location, value.uint64));
    }
    OTF2_AttributeList_RemoveAllAttributes(archive->attributes);
    return CH_OK;
}

static uint64_t next_word(struct archive *archive)
{
    struct ch_sort_entry entry = {0};
    ch_sorter_next(&archive->put_off, &entry); /* a failure is kept in the sorter */
    return entry.value;
}

static struct event take_event_up(struct archive *archive, uint64_t first_word)
{
    struct event event = {.kind = (uint8_t)first_word, .ns = next_word(archive)};
    event.value = next_word(archive);
    for (uint64_t left = first_word >> 8; left; left--) {
        uint64_t head = next_word(archive);
        OTF2_AttributeValue value = {.uint64 = next_word(archive)};
        ch_otf2_check(&archive->otf2, OTF2_AttributeList_AddAttribute(
                                          archive->attributes, (OTF2_AttributeRef)(head >> 8),
                                          (OTF2_Type)head, value));
    }
    return event;
}

static void add_event(struct archive *archive, const struct location *location, struct event event)
{
    if (location->writer)
        ch_otf2_check(&archive->otf2, write_event(location->writer, archive->attributes, event));
    else if (archive->otf2.status == CH_OK)
        archive->otf2.status = put_event_off(archive, location->id, event);
}

static void leave_until(struct archive *archive, struct location *location, uint64_t ns)
{
    while (location->open.count && location->open.items[location->open.count - 1].end_ns <= ns) {
        struct open_region open = location->open.items[--location->open.count];
        add_event(archive, location, (struct event){LEAVE, open.end_ns, open.region});
    }
}

static void add_attribute(struct archive *archive, const char *name, OTF2_Type type,
                          OTF2_AttributeValue value)
{
    enum { MAX_ATTRIBUTES = 1024 }; /* the library's limit */
    OTF2_AttributeRef attribute = ch_otf2_attribute(&archive->otf2, name, type);
    if (OTF2_AttributeList_GetNumberOfElements(archive->attributes) < MAX_ATTRIBUTES &&
        !OTF2_AttributeList_TestAttributeByID(archive->attributes, attribute))
        ch_otf2_check(&archive->otf2,
                      OTF2_AttributeList_AddAttribute(archive->attributes, attribute, type, value));
}

static void add_number(void *archive, const char *name, uint64_t value)
{
    add_attribute(archive, name, OTF2_TYPE_UINT64, (OTF2_AttributeValue){.uint64 = value});
}

static void add_integer(void *archive, const char *name, int64_t value)
{
    add_attribute(archive, name, OTF2_TYPE_INT64, (OTF2_AttributeValue){.int64 = value});
}

static void add_real(void *archive, const char *name, double value)
{
    add_attribute(archive, name, OTF2_TYPE_DOUBLE, (OTF2_AttributeValue){.float64 = value});
}

static void add_text(void *context, const char *name, const char *value)
{
    struct archive *archive = context;
    add_attribute(archive, name, OTF2_TYPE_STRING,
                  (OTF2_AttributeValue){.stringRef = ch_otf2_string(&archive->otf2, value)});
}

static void add_triple(void *archive, const char *name, const uint32_t values[3])
{
    static const char *const names[][3] = {{"grid_x", "grid_y", "grid_z"},
                                           {"block_x", "block_y", "block_z"},
                                           {"cluster_x", "cluster_y", "cluster_z"}};
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        for (int axis = 0; axis < 3 && !strncmp(names[i][0], name, strlen(name)); axis++)
            add_number(archive, names[i][axis], values[axis]);
}

static OTF2_RegionRef region_of(struct archive *archive, const struct ch_slice *slice)
{
    OTF2_RegionRole role = slice->transfer ? OTF2_REGION_ROLE_DATA_TRANSFER
                           : slice->call   ? OTF2_REGION_ROLE_WRAPPER
                                           : OTF2_REGION_ROLE_FUNCTION;
    if (!slice->record)
        return ch_otf2_region(&archive->otf2, slice->name, role, OTF2_PARADIGM_CUDA);
    if (slice->record->header.type == CH_RECORD_RANGE)
        return ch_otf2_region(&archive->otf2, slice->name, OTF2_REGION_ROLE_CODE,
                              OTF2_PARADIGM_USER);
    return ch_otf2_region(&archive->otf2, slice->name, OTF2_REGION_ROLE_ARTIFICIAL,
                          OTF2_PARADIGM_MEASUREMENT_SYSTEM);
}

static ch_status add_slice(void *context, const struct ch_slice *slice)
{
    struct archive *archive = context;
    struct ch_detail_sink details = {add_number, add_integer, add_real,
                                     add_triple, add_text,    archive};
    struct location *location = location_of(archive, slice->lane);
    struct open_region open = {region_of(archive, slice), slice->end_ns};
    leave_until(archive, location, slice->start_ns);
    ch_slice_describe(archive->run, slice, &details);
    add_event(archive, location, (struct event){ENTER, slice->start_ns, open.region});
    CH_TRY(archive->otf2.status);
    return ch_vector_push(&location->open, open);
}

static ch_status add_level(void *context, const struct ch_process *process,
                           const struct ch_lane *lane, uint64_t ns, uint64_t bytes)
{
    struct archive *archive = context;
    (void)process;
    add_event(archive, location_of(archive, lane), (struct event){LEVEL, ns, bytes});
    return archive->otf2.status;
}

static ch_status add_gauge(void *context, const struct ch_process *process,
                           const struct ch_lane *lane, uint64_t ns, double value)
{
    struct archive *archive = context;
    struct event event = {FIRST_GAUGE + lane->track->key.id, ns,
                          (OTF2_MetricValue){.floating_point = value}.unsigned_int};
    (void)process;
    add_event(archive, location_of(archive, lane), event);
    return archive->otf2.status;
}

/* Readers expect a file of local definitions for each location, even an empty one. */
static void close_location(struct archive *archive, struct location *location)
{
    struct ch_otf2 *otf2 = &archive->otf2;
    uint64_t events = 0;
    leave_until(archive, location, UINT64_MAX);
    ch_otf2_check(otf2, OTF2_EvtWriter_GetNumberOfEvents(location->writer, &events));
    ch_otf2_check(otf2, OTF2_Archive_CloseEvtWriter(otf2->handle, location->writer));
    ch_otf2_check(otf2, OTF2_Archive_CloseDefWriter(
                            otf2->handle, OTF2_Archive_GetDefWriter(otf2->handle, location->id)));
    ch_otf2_check(otf2,
                  OTF2_GlobalDefWriter_WriteLocation(otf2->writer, location->id, location->name,
                                                     location->type, events, location->group));
}

static void forget_locations(struct archive *archive)
{
    for (size_t i = 0; i < archive->locations.count; i++)
        ch_vector_free(&archive->locations.items[i].open);
    ch_vector_free(&archive->locations);
    ch_sorter_free(&archive->put_off);
}

static ch_status finish_locations(struct archive *archive)
{
    struct ch_sort_entry entry;
    CH_TRY(ch_sorter_sort(&archive->put_off));
    bool has_entry = ch_sorter_next(&archive->put_off, &entry);
    for (size_t i = 0; i < archive->locations.count && archive->otf2.status == CH_OK; i++) {
        struct location *location = &archive->locations.items[i];
        if (!location->writer)
            CH_TRY(open_location(archive, location));
        for (; has_entry && entry.key == location->id;
             has_entry = ch_sorter_next(&archive->put_off, &entry))
            add_event(archive, location, take_event_up(archive, entry.value));
        CH_TRY(archive->put_off.status);
        close_location(archive, location);
    }
    return archive->otf2.status;
}

static ch_status end_process(void *context)
{
    struct archive *archive = context;
    bool has_thread = false;
    for (size_t i = 0; i < archive->locations.count; i++)
        has_thread |= archive->locations.items[i].type == OTF2_LOCATION_TYPE_CPU_THREAD;
    if (!has_thread) /* a process must have one */
        CH_TRY(add_location(archive, "idle", OTF2_LOCATION_TYPE_CPU_THREAD,
                            archive->otf2.process_group));
    CH_TRY(finish_locations(archive));
    forget_locations(archive);
    return CH_OK;
}

static ch_status check_folder(const char *folder)
{
    char path[PATH_MAX];
    CH_TRY(ch_folder_create(folder));
    snprintf(path, sizeof path, "%s/traces", folder);
    if (access(path, F_OK) == 0)
        return ch_fail(
            CH_EINVAL,
            "%s already holds an OTF2 archive: remove it, or name another folder with -o", folder);
    return CH_OK;
}

ch_status ch_export_otf2(const struct ch_run *run, const char *folder)
{
    static const struct ch_timeline_sink sink = {begin_process, add_lane,  add_slice,
                                                 add_level,     add_gauge, end_process};
    CH_TRY(check_folder(folder));
    struct archive archive = {.run = run, .attributes = OTF2_AttributeList_New()};
    if (!archive.attributes)
        return ch_fail_memory();
    ch_otf2_open(&archive.otf2, run, folder);
    if (archive.otf2.status == CH_OK)
        archive.otf2.status = ch_timeline_walk(run, &sink, &archive);
    forget_locations(&archive);
    OTF2_AttributeList_Delete(archive.attributes);
    return ch_otf2_close(&archive.otf2);
}
