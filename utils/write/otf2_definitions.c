#include "write/otf2_definitions.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "read/words.h"
#include "write/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* The largest record must fit in a chunk. */
enum { MAX_TEXT = 64 << 10, CHUNK_SIZE = OTF2_CHUNK_SIZE_MIN };
enum { ROOT_NODE = 0 };

struct entry {
    uint32_t number, variant;
    char text[];
};

void ch_otf2_check(struct ch_otf2 *otf2, OTF2_ErrorCode code)
{
    if (code != OTF2_SUCCESS && otf2->status == CH_OK)
        otf2->status = ch_fail(CH_ESYSTEM, "cannot write the OTF2 archive: %s",
                               OTF2_Error_GetDescription(code));
}

/* When a write fails, libotf2 3.0 frees the file's buffer, and then uses and frees it again, even
 * within the same call. So the command ends here. */
static OTF2_ErrorCode on_error(void *folder, const char *file, uint64_t line, const char *function,
                               OTF2_ErrorCode code, const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)format, (void)arguments;
    if (code <= OTF2_SUCCESS) /* a warning */
        return code;
    ch_log("cannot write the OTF2 archive in %s: %s", (const char *)folder,
           OTF2_Error_GetDescription(code));
    _exit(EXIT_FAILURE);
}

static struct entry *find(struct ch_otf2 *otf2, struct ch_otf2_table *table, const char *text,
                          uint32_t variant, bool *is_new)
{
    static struct entry none;
    uint64_t hash = ch_hash_text(text) + variant;
    struct entry *entry = NULL;
    *is_new = false;
    for (; (entry = ch_map_get(&table->entries, hash)); hash++)
        if (entry->variant == variant && !strcmp(entry->text, text))
            return entry;
    size_t size = strlen(text) + 1;
    entry = malloc(sizeof *entry + size);
    if (!entry || ch_map_put(&table->entries, hash, entry) != CH_OK) {
        free(entry);
        ch_otf2_check(otf2, OTF2_ERROR_ENOMEM);
        return &none;
    }
    *entry = (struct entry){table->count++, variant};
    memcpy(entry->text, text, size);
    *is_new = true;
    return entry;
}

/* For a text that stays where it is, and so need not be hashed again. */
static uint32_t find_lasting(struct ch_otf2 *otf2, struct ch_otf2_table *table, const char *text,
                             uint32_t variant, bool *is_new)
{
    struct entry *entry = ch_map_get(&table->by_address, (uintptr_t)text);
    *is_new = false;
    if (!entry || entry->variant != variant) {
        entry = find(otf2, table, text, variant, is_new);
        (void)ch_map_put(&table->by_address, (uintptr_t)text, entry); /* only a shortcut */
    }
    return entry->number;
}

OTF2_StringRef ch_otf2_string(struct ch_otf2 *otf2, const char *text)
{
    bool is_new = false;
    OTF2_StringRef string = find(otf2, &otf2->strings, text, 0, &is_new)->number;
    if (is_new) {
        char line[MAX_TEXT];
        ch_text_as_line(text, line, sizeof line);
        ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteString(otf2->writer, string, line));
    }
    return string;
}

OTF2_RegionRef ch_otf2_region(struct ch_otf2 *otf2, const char *name, OTF2_RegionRole role,
                              OTF2_Paradigm paradigm)
{
    bool is_new = false;
    OTF2_RegionRef region =
        find_lasting(otf2, &otf2->regions, name, (uint32_t)role << 8 | paradigm, &is_new);
    if (is_new) {
        OTF2_StringRef text = ch_otf2_string(otf2, name), none = ch_otf2_string(otf2, "");
        ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteRegion(otf2->writer, region, text, text, none,
                                                             role, paradigm, OTF2_REGION_FLAG_NONE,
                                                             none, 0, 0));
    }
    return region;
}

OTF2_AttributeRef ch_otf2_attribute(struct ch_otf2 *otf2, const char *name, OTF2_Type type)
{
    bool is_new = false;
    OTF2_AttributeRef attribute = find_lasting(otf2, &otf2->attributes, name, type, &is_new);
    if (is_new) {
        OTF2_StringRef text = ch_otf2_string(otf2, name), none = ch_otf2_string(otf2, "");
        ch_otf2_check(
            otf2, OTF2_GlobalDefWriter_WriteAttribute(otf2->writer, attribute, text, none, type));
    }
    return attribute;
}

static void define_node(struct ch_otf2 *otf2, OTF2_SystemTreeNodeRef node, const char *name,
                        const char *class, OTF2_SystemTreeNodeRef parent)
{
    OTF2_StringRef name_text = ch_otf2_string(otf2, name), class_text = ch_otf2_string(otf2, class);
    ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteSystemTreeNode(otf2->writer, node, name_text,
                                                                 class_text, parent));
}

static OTF2_LocationGroupRef find_group(struct ch_otf2 *otf2, const char *name, bool is_device)
{
    bool is_new = false;
    OTF2_LocationGroupRef group =
        find(otf2, &otf2->groups, name, (uint32_t)otf2->process->index, &is_new)->number;
    if (!is_new)
        return group;
    OTF2_StringRef text = ch_otf2_string(otf2, name);
#if OTF2_VERSION_MAJOR >= 3
    OTF2_ErrorCode code = OTF2_GlobalDefWriter_WriteLocationGroup(
        otf2->writer, group, text,
        is_device ? OTF2_LOCATION_GROUP_TYPE_ACCELERATOR : OTF2_LOCATION_GROUP_TYPE_PROCESS,
        otf2->node, is_device ? otf2->process_group : OTF2_UNDEFINED_LOCATION_GROUP);
#else
    (void)is_device;
    OTF2_ErrorCode code = OTF2_GlobalDefWriter_WriteLocationGroup(
        otf2->writer, group, text, OTF2_LOCATION_GROUP_TYPE_PROCESS, otf2->node);
#endif
    ch_otf2_check(otf2, code);
    return group;
}

void ch_otf2_process(struct ch_otf2 *otf2, const struct ch_process *process, const char *name)
{
    bool is_new = false;
    otf2->process = process;
    otf2->node = ROOT_NODE + 1 + find(otf2, &otf2->hosts, process->info.host, 0, &is_new)->number;
    if (is_new)
        define_node(otf2, otf2->node, process->info.host, "node", ROOT_NODE);
    otf2->process_group = find_group(otf2, name, false);
}

/* OTF2 2 has no groups but processes. */
OTF2_LocationGroupRef ch_otf2_device(struct ch_otf2 *otf2, int device)
{
    char name[128];
    snprintf(name, sizeof name, "GPU %d of pid %u on %s", device, otf2->process->info.pid,
             otf2->process->info.host);
    return OTF2_VERSION_MAJOR >= 3 ? find_group(otf2, name, true) : otf2->process_group;
}

static void define_clock(struct ch_otf2 *otf2, const struct ch_run *run)
{
#if OTF2_VERSION_MAJOR >= 3
    OTF2_ErrorCode code = OTF2_GlobalDefWriter_WriteClockProperties(
        otf2->writer, CH_NS_PER_SECOND, 0, run->duration_ns, run->start_realtime_ns);
#else
    OTF2_ErrorCode code = OTF2_GlobalDefWriter_WriteClockProperties(otf2->writer, CH_NS_PER_SECOND,
                                                                    0, run->duration_ns);
#endif
    ch_otf2_check(otf2, code);
}

static void define_metric(struct ch_otf2 *otf2, OTF2_MetricMemberRef member, const char *name_text,
                          const char *unit_text, OTF2_Type type)
{
    OTF2_StringRef name = ch_otf2_string(otf2, name_text), unit = ch_otf2_string(otf2, unit_text);
    ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteMetricMember(
                            otf2->writer, member, name, name, OTF2_METRIC_TYPE_OTHER,
                            OTF2_METRIC_ABSOLUTE_NEXT, type, OTF2_BASE_DECIMAL, 0, unit));
    ch_otf2_check(otf2, OTF2_GlobalDefWriter_WriteMetricClass(otf2->writer, member, 1, &member,
                                                              OTF2_METRIC_ASYNCHRONOUS,
                                                              OTF2_RECORDER_KIND_ABSTRACT));
}

static void define_metrics(struct ch_otf2 *otf2, const struct ch_run *run)
{
    uint64_t points = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        points += run->processes.items[i].counts[CH_RECORD_GAUGES];
    define_metric(otf2, CH_OTF2_MEMORY_METRIC, "memory in use", "bytes", OTF2_TYPE_UINT64);
    for (unsigned gauge = 0; points && gauge < CH_GAUGE_COUNT; gauge++)
        define_metric(otf2, CH_OTF2_MEMORY_METRIC + 1 + gauge, ch_gauge_word(gauge),
                      ch_gauge_unit(gauge), OTF2_TYPE_DOUBLE);
}

static OTF2_FlushType always_flush(void *unused, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool is_final)
{
    (void)unused, (void)type, (void)location, (void)caller, (void)is_final;
    return OTF2_FLUSH;
}

/* Left alone, the library holds 128 MB for each location. Refusing a second chunk makes it flush.
 */
static void *allocate_chunk(void *unused, OTF2_FileType type, OTF2_LocationRef location,
                            void **chunk, uint64_t size)
{
    (void)unused, (void)type, (void)location;
    return *chunk ? NULL : (*chunk = malloc(size));
}

static void free_chunk(void *unused, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                       bool is_final)
{
    (void)unused, (void)type, (void)location, (void)is_final;
    free(*chunk);
    *chunk = NULL;
}

static void prepare_archive(struct ch_otf2 *otf2)
{
    static const OTF2_FlushCallbacks flushing = {always_flush, NULL};
    static const OTF2_MemoryCallbacks memory = {allocate_chunk, free_chunk};
    ch_otf2_check(otf2, OTF2_Archive_SetFlushCallbacks(otf2->handle, &flushing, NULL));
    ch_otf2_check(otf2, OTF2_Archive_SetMemoryCallbacks(otf2->handle, &memory, NULL));
    ch_otf2_check(otf2, OTF2_Archive_SetSerialCollectiveCallbacks(otf2->handle));
    if (otf2->status != CH_OK)
        return;
    ch_otf2_check(otf2, OTF2_Archive_SetCreator(otf2->handle, "cudahook " CH_VERSION));
    ch_otf2_check(otf2, OTF2_Archive_OpenEvtFiles(otf2->handle));
    ch_otf2_check(otf2, OTF2_Archive_OpenDefFiles(otf2->handle));
    otf2->writer = OTF2_Archive_GetGlobalDefWriter(otf2->handle);
}

void ch_otf2_open(struct ch_otf2 *otf2, const struct ch_run *run, const char *folder)
{
    OTF2_Error_RegisterCallback(on_error, (void *)folder);
    otf2->handle = OTF2_Archive_Open(folder, "traces", OTF2_FILEMODE_WRITE, CHUNK_SIZE, CHUNK_SIZE,
                                     OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (otf2->handle)
        prepare_archive(otf2);
    if (!otf2->writer) {
        ch_otf2_check(otf2, OTF2_ERROR_FILE_CAN_NOT_OPEN);
        return;
    }
    define_clock(otf2, run);
    define_node(otf2, ROOT_NODE, "machine", "machine", OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    define_metrics(otf2, run);
}

static void free_table(struct ch_otf2_table *table)
{
    ch_map_free(&table->by_address, NULL);
    ch_map_free(&table->entries, free);
}

ch_status ch_otf2_close(struct ch_otf2 *otf2)
{
    if (otf2->status == CH_OK) {
        ch_otf2_check(otf2, OTF2_Archive_CloseEvtFiles(otf2->handle));
        ch_otf2_check(otf2, OTF2_Archive_CloseDefFiles(otf2->handle));
    }
    if (otf2->handle)
        ch_otf2_check(otf2, OTF2_Archive_Close(otf2->handle));
    OTF2_Error_RegisterCallback(NULL, NULL);
    free_table(&otf2->strings);
    free_table(&otf2->regions);
    free_table(&otf2->attributes);
    free_table(&otf2->hosts);
    free_table(&otf2->groups);
    return otf2->status;
}
