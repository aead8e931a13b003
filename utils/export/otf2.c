/* OTF2: a location for each lane, and an Enter and a Leave for each slice. */
#include "export/details.h"
#include "export/export.h"
#include "export/otf2_definitions.h"
#include "store/file.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#if OTF2_VERSION_MAJOR >= 3
#define STREAM_LOCATION OTF2_LOCATION_TYPE_ACCELERATOR_STREAM
#else
#define STREAM_LOCATION OTF2_LOCATION_TYPE_GPU
#endif

struct open_region {
    OTF2_RegionRef region;
    uint64_t end_ns;
};

struct location {
    OTF2_LocationRef id;
    OTF2_EvtWriter *writer;
    OTF2_StringRef name;
    OTF2_LocationType type;
    CH_VECTOR(struct open_region) open;
};

struct archive {
    const struct ch_run *run;
    const struct ch_process *process;
    struct ch_otf2 otf2;
    OTF2_AttributeList *attributes;
    CH_VECTOR(struct location) locations; /* of the process, in the order of their ids */
    OTF2_LocationRef location_count;
    uint64_t first_lane;
};

static ch_status add_location(struct archive *archive, const char *name, OTF2_LocationType type)
{
    struct location location = {.id = archive->location_count++,
                                .name = ch_otf2_string(&archive->otf2, name),
                                .type = type};
    location.writer = OTF2_Archive_GetEvtWriter(archive->otf2.handle, location.id);
    ch_otf2_check(&archive->otf2, location.writer ? OTF2_SUCCESS : OTF2_ERROR_FILE_CAN_NOT_OPEN);
    CH_TRY(archive->otf2.status);
    return ch_vector_push(&archive->locations, location);
}

static ch_status begin_process(void *context, const struct ch_process *process, const char *name)
{
    struct archive *archive = context;
    archive->process = process;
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
    return add_location(archive, name,
                        kind == CH_TRACK_STREAM   ? STREAM_LOCATION
                        : kind == CH_TRACK_MEMORY ? OTF2_LOCATION_TYPE_METRIC
                                                  : OTF2_LOCATION_TYPE_CPU_THREAD);
}

static struct location *location_of(struct archive *archive, const struct ch_lane *lane)
{
    return &archive->locations.items[lane->id - archive->first_lane];
}

static void leave_until(struct archive *archive, struct location *location, uint64_t ns)
{
    while (location->open.count && location->open.items[location->open.count - 1].end_ns <= ns) {
        struct open_region open = location->open.items[--location->open.count];
        ch_otf2_check(&archive->otf2,
                      OTF2_EvtWriter_Leave(location->writer, NULL, open.end_ns, open.region));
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
    ch_otf2_check(&archive->otf2, OTF2_EvtWriter_Enter(location->writer, archive->attributes,
                                                       slice->start_ns, open.region));
    CH_TRY(archive->otf2.status);
    return ch_vector_push(&location->open, open);
}

static ch_status add_level(void *context, const struct ch_process *process,
                           const struct ch_lane *lane, uint64_t ns, uint64_t bytes)
{
    struct archive *archive = context;
    const OTF2_Type type = OTF2_TYPE_UINT64;
    const OTF2_MetricValue value = {.unsigned_int = bytes};
    (void)process;
    ch_otf2_check(&archive->otf2,
                  OTF2_EvtWriter_Metric(location_of(archive, lane)->writer, NULL, ns,
                                        CH_OTF2_MEMORY_METRIC, 1, &type, &value));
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
    ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteLocation(
                            otf2->writer, location->id, location->name, location->type, events,
                            (OTF2_LocationGroupRef)archive->process->index));
}

static void forget_locations(struct archive *archive)
{
    for (size_t i = 0; i < archive->locations.count; i++)
        ch_vector_free(&archive->locations.items[i].open);
    ch_vector_free(&archive->locations);
}

static ch_status end_process(void *context)
{
    struct archive *archive = context;
    if (!archive->locations.count) /* a group must have a location */
        CH_TRY(add_location(archive, "idle", OTF2_LOCATION_TYPE_CPU_THREAD));
    for (size_t i = 0; i < archive->locations.count && archive->otf2.status == CH_OK; i++)
        close_location(archive, &archive->locations.items[i]);
    forget_locations(archive);
    return archive->otf2.status;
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
    static const struct ch_timeline_sink sink = {begin_process, add_lane, add_slice, add_level,
                                                 end_process};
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
