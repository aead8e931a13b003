#include "read/process.h"

#include "base/hash.h"
#include "read/recipe.h"
#include "read/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEVICES = 1024, MAX_EVENTS = 1 << 16, MAX_PATH_DEPTH = 256 };

static ch_status check_header(const char *path, const struct ch_file_header *header, size_t length)
{
    static const struct ch_file_header zeros;
    if (!memcmp(header, &zeros, sizeof zeros))
        return ch_fail(CH_EFORMAT, "%s is %s, as after a crash of its node or a full disk", path,
                       length ? "filled with zeros" : "empty");
    if (memcmp(header->magic, CH_STORE_MAGIC, CH_MIN(length, sizeof header->magic)) != 0)
        return ch_fail(CH_EFORMAT, "%s is not a file of a cudahook run", path);
    if (length < sizeof *header)
        return CH_OK;
    if (header->version > CH_STORE_VERSION)
        return ch_fail(CH_ENOSUPPORT,
                       "%s has format version %u, and this cudahook (" CH_VERSION
                       ") reads up to version %d: use a newer cudahook",
                       path, header->version, CH_STORE_VERSION);
    if (!header->version || header->size < sizeof *header || header->size % CH_RECORD_ALIGNMENT)
        return ch_fail(CH_EFORMAT, "the header of %s is damaged", path);
    return CH_OK;
}

/* The size is fixed here, so that a file that is still growing reads the same every time. */
static ch_status read_header(struct ch_process *process)
{
    struct ch_file_header header = {0};
    struct stat found;
    int descriptor = open(process->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = descriptor < 0 || fstat(descriptor, &found)
                         ? -1
                         : pread(descriptor, &header, sizeof header, 0);
    int error = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (length < 0)
        return ch_fail(CH_ESYSTEM, "cannot read %s: %s", process->path, strerror(error));
    CH_TRY(check_header(process->path, &header, (size_t)length));
    if (length == sizeof header) {
        process->data_start = header.size;
        process->data_end = (uint64_t)found.st_size;
    }
    return CH_OK;
}

/* Takes arguments that each end in a NUL. */
static ch_status quote_command(struct ch_process *process, size_t length)
{
    size_t size;
    FILE *out = open_memstream(&process->quoted_command, &size);
    if (!out)
        return ch_fail_memory();
    for (size_t at = 0; at < length; at += strlen(process->command + at) + 1) {
        fputs(at ? " " : "", out);
        ch_print_for_shell(out, process->command + at);
    }
    return fclose(out) == 0 ? CH_OK : ch_fail_memory();
}

static ch_status keep_identity(struct ch_process *process, const struct ch_record *record)
{
    struct ch_record_process *info = &process->info;
    *info = record->process;
    info->host[sizeof info->host - 1] = '\0';
    info->boot_id[sizeof info->boot_id - 1] = '\0';
    info->writer[sizeof info->writer - 1] = '\0';
    process->first_ns = process->last_ns = info->monotonic_ns;
    process->command = calloc(record->tail_size + 1, 1);
    if (!process->command)
        return ch_fail_memory();
    memcpy(process->command, record->tail, record->tail_size);
    CH_TRY(quote_command(process, record->tail_size));
    for (size_t i = 0; i + 1 < record->tail_size; i++)
        if (!process->command[i])
            process->command[i] = ' ';
    return CH_OK;
}

/* Keeps a copy with a NUL after it, in place of any earlier one. */
static ch_status keep(struct ch_map *map, uint64_t key, const void *bytes, size_t size)
{
    free(ch_map_take(map, key));
    char *copy = malloc(size + 1);
    if (!copy || ch_map_put(map, key, copy) != CH_OK) {
        free(copy);
        return ch_fail_memory();
    }
    memcpy(copy, bytes, size);
    copy[size] = '\0';
    return CH_OK;
}

static uint64_t name_key(uint32_t kind, uint32_t id, ch_string_id domain)
{
    return ((uint64_t)domain << 32 | id) ^ (uint64_t)kind << 61;
}

static void merge_field(void *field, const void *update, size_t size)
{
    static const char zeros[16];
    if (memcmp(update, zeros, size) != 0)
        memcpy(field, update, size);
}

static ch_status keep_device(struct ch_process *process, const struct ch_record_device *update)
{
    struct ch_record_device *known =
        (struct ch_record_device *)ch_process_device(process, update->device);
    if (!known)
        return process->devices.count < MAX_DEVICES ? ch_vector_push(&process->devices, *update)
                                                    : CH_OK;
    const size_t wide = offsetof(struct ch_record_device, memory_bytes);
    const size_t uuid = offsetof(struct ch_record_device, uuid);
    for (size_t at = sizeof known->header, size = 0; at < sizeof *known; at += size) {
        size = at < wide ? sizeof(uint32_t) : at < uuid ? sizeof(uint64_t) : sizeof known->uuid;
        merge_field((char *)known + at, (const char *)update + at, size);
    }
    return CH_OK;
}

static ch_status keep_event(struct ch_process *process, const struct ch_record_event *event)
{
    if (event->index >= MAX_EVENTS)
        return CH_OK;
    while (process->events.count <= event->index)
        CH_TRY(ch_vector_push(&process->events, (struct ch_record_event){0}));
    process->events.items[event->index] = *event;
    return CH_OK;
}

/* A time of 0 is one that is not known. */
static void cover(struct ch_process *process, uint64_t start_ns, uint64_t end_ns)
{
    if (start_ns)
        process->first_ns = CH_MIN(process->first_ns, start_ns);
    process->last_ns = CH_MAX(process->last_ns, CH_MAX(start_ns, end_ns));
}

static void note_times(struct ch_process *process, const struct ch_record *record)
{
    switch (record->header.type) {
    case CH_RECORD_CALL:
    case CH_RECORD_KERNEL:
    case CH_RECORD_COPY:
    case CH_RECORD_FILL:
    case CH_RECORD_RANGE:
    case CH_RECORD_PAGING:
    case CH_RECORD_GAUGES:
    case CH_RECORD_OVERHEAD: /* all begin with a start and an end */
        cover(process, record->call.start_ns, record->call.end_ns);
        break;
    case CH_RECORD_END:
    case CH_RECORD_MEMORY:
    case CH_RECORD_CONTROL:
    case CH_RECORD_LAUNCH:
    case CH_RECORD_ERROR:
    case CH_RECORD_DROPPED: /* all begin with a time */
        cover(process, record->end.time_ns, 0);
        break;
    default:
        break;
    }
}

struct scan {
    struct ch_process *process;
    bool has_filter;
    ch_string_id filter;
    CH_VECTOR(ch_string_id) own_work; /* the few kinds of overhead */
    bool omits_ranges;
    struct ch_map wanted; /* if so, the strings that the other records use */
};

/* Where each record but those of NVTX has a string. */
#define STRING_OF(NAME, member)                                                                    \
    {                                                                                              \
        CH_RECORD_##NAME, offsetof(struct ch_record, member)                                       \
    }
static const struct {
    enum ch_record_type type;
    size_t offset;
} string_fields[] = {
    STRING_OF(CALL, call.name),
    STRING_OF(CALL, call.stack),
    STRING_OF(DEVICE, device.name),
    STRING_OF(DROPPED, dropped.cause),
    STRING_OF(ERROR, error.kind),
    STRING_OF(ERROR, error.message),
    STRING_OF(ERROR, error.subject),
    STRING_OF(EVENT, event.name),
    STRING_OF(EVENT, event.unit),
    STRING_OF(FILTER, filter.text),
    STRING_OF(KERNEL, kernel.shape.name),
    STRING_OF(KERNEL, kernel.shape.symbol),
    STRING_OF(LAUNCH, launch.shape.name),
    STRING_OF(LAUNCH, launch.shape.symbol),
    STRING_OF(LAUNCH, launch.why_no_pcs),
    STRING_OF(MEASUREMENT, measurement.cause),
    STRING_OF(MEASUREMENT, measurement.method),
    STRING_OF(OVERHEAD, overhead.what),
    STRING_OF(PC, pc.file),
    STRING_OF(PC, pc.name),
    STRING_OF(PC, pc.symbol),
    STRING_OF(STALL, stall.name),
    STRING_OF(RECIPE, recipe.text),
    STRING_OF(TERM, term.name),
};

static ch_status note_strings(void *scan, const struct ch_process *process,
                              const struct ch_record *record)
{
    (void)process;
    for (size_t i = 0; i < CH_COUNT_OF(string_fields); i++) {
        ch_string_id id;
        if (string_fields[i].type != record->header.type)
            continue;
        memcpy(&id, (const char *)record + string_fields[i].offset, sizeof id);
        CH_TRY(ch_map_put(&((struct scan *)scan)->wanted, id, scan));
    }
    return CH_OK;
}

static ch_status note_own_work(struct scan *scan, ch_string_id what)
{
    for (size_t i = 0; i < scan->own_work.count; i++)
        if (scan->own_work.items[i] == what)
            return CH_OK;
    return ch_vector_push(&scan->own_work, what);
}

static bool has_own_work(const struct scan *scan, const char *what)
{
    for (size_t i = 0; i < scan->own_work.count; i++)
        if (!strcmp(ch_process_string(scan->process, scan->own_work.items[i]), what))
            return true;
    return false;
}

static ch_status note_record(void *context, const struct ch_process *unused,
                             const struct ch_record *record)
{
    struct scan *scan = context;
    struct ch_process *process = scan->process;
    (void)unused;
    if (!process->command && record->header.type != CH_RECORD_PROCESS)
        return ch_fail(CH_EFORMAT, "the start of %s is damaged", process->path);
    process->counts[record->header.type]++;
    process->complete = record->header.type == CH_RECORD_END;
    note_times(process, record);
    switch (record->header.type) {
    case CH_RECORD_PROCESS:
        return process->command ? CH_OK : keep_identity(process, record);
    case CH_RECORD_OVERHEAD:
        return note_own_work(scan, record->overhead.what);
    case CH_RECORD_MEASUREMENT:
        process->has_range_values |= record->measurement.flags & CH_MEASURED_IN_RANGE;
        return CH_OK;
    case CH_RECORD_STRING:
        if (scan->omits_ranges && !ch_map_get(&scan->wanted, record->string.id))
            return CH_OK;
        return keep(&process->strings, record->string.id, record->tail, record->tail_size);
    case CH_RECORD_SCOPE:
        if (scan->omits_ranges || record->scope.parent >= record->scope.id /* could make a loop */)
            return CH_OK;
        return keep(&process->scopes, record->scope.id, &record->scope, sizeof record->scope);
    case CH_RECORD_NAME:
        return keep(&process->names,
                    name_key(record->name.kind, record->name.id, record->name.domain),
                    &record->name, sizeof record->name);
    case CH_RECORD_DEVICE:
        return keep_device(process, &record->device);
    case CH_RECORD_EVENT:
        return keep_event(process, &record->event);
    case CH_RECORD_TERM:
        return ch_vector_push(&process->term_records, record->term);
    case CH_RECORD_RECIPE:
        return ch_vector_push(&process->recipe_records, record->recipe);
    case CH_RECORD_FILTER:
        scan->has_filter = true;
        scan->filter = record->filter.text;
        return CH_OK;
    case CH_RECORD_DROPPED:
        process->dropped += record->dropped.count;
        return CH_OK;
    default:
        return CH_OK;
    }
}

ch_status ch_process_load(struct ch_process *process, bool omits_ranges)
{
    struct scan scan = {.process = process, .omits_ranges = omits_ranges};
    CH_TRY(read_header(process));
    ch_status status = omits_ranges ? ch_process_each(process, 0, note_strings, &scan) : CH_OK;
    if (status == CH_OK)
        status = ch_process_each(process, 0, note_record, &scan);
    process->lacks_page_faults = has_own_work(&scan, CH_MOVED_MANAGED);
    process->has_patched_kernels = has_own_work(&scan, CH_PATCHED_KERNELS);
    ch_vector_free(&scan.own_work);
    ch_map_free(&scan.wanted, NULL);
    CH_TRY(status);
    if (!process->command)
        return ch_fail(CH_EFORMAT, "%s ends before its first record", process->path);
    if (scan.has_filter)
        process->filter = ch_process_string(process, scan.filter);
    return CH_OK;
}

static void free_recipe(void *recipe)
{
    ch_recipe_free(recipe);
    free(recipe);
}

/* A ratio whose recipe cannot be followed still has its least and greatest value. */
static ch_status keep_recipe(struct ch_process *process, const struct ch_record_recipe *record)
{
    if (record->event >= process->event_columns.count)
        return CH_OK;
    size_t column = process->event_columns.items[record->event];
    if (column == SIZE_MAX || ch_process_recipe(process, column))
        return CH_OK;
    struct ch_recipe *recipe = malloc(sizeof *recipe);
    if (!recipe)
        return ch_fail_memory();
    ch_status status = ch_recipe_parse(process, ch_process_string(process, record->text), recipe);
    if (status == CH_OK)
        status = ch_map_put(&process->recipes, column, recipe);
    if (status != CH_OK)
        free_recipe(recipe);
    return status == CH_EFORMAT ? CH_OK : status;
}

ch_status ch_process_parse_recipes(struct ch_process *process)
{
    for (size_t i = 0; i < process->term_records.count; i++) {
        struct ch_record_term *term = &process->term_records.items[i];
        CH_TRY(ch_map_put(&process->terms, ch_hash_text(ch_process_string(process, term->name)),
                          term));
    }
    for (size_t i = 0; i < process->recipe_records.count; i++)
        CH_TRY(keep_recipe(process, &process->recipe_records.items[i]));
    return CH_OK;
}

void ch_process_free(struct ch_process *process)
{
    free(process->path);
    free(process->command);
    free(process->quoted_command);
    ch_vector_free(&process->devices);
    ch_vector_free(&process->events);
    ch_vector_free(&process->event_columns);
    ch_map_free(&process->strings, free);
    ch_map_free(&process->scopes, free);
    ch_map_free(&process->names, free);
    ch_map_free(&process->terms, NULL);
    ch_map_free(&process->recipes, free_recipe);
    ch_vector_free(&process->term_records);
    ch_vector_free(&process->recipe_records);
}

const char *ch_process_string(const struct ch_process *process, ch_string_id id)
{
    const char *text = id ? ch_map_get(&process->strings, id) : NULL;
    return text ? text : "";
}

const struct ch_record_scope *ch_process_scope(const struct ch_process *process, ch_scope_id id)
{
    return id ? ch_map_get(&process->scopes, id) : NULL;
}

const char *ch_process_innermost(const struct ch_process *process, ch_scope_id id,
                                 const char *domain)
{
    for (const struct ch_record_scope *scope; (scope = ch_process_scope(process, id));
         id = scope->parent)
        if (!strcmp(ch_process_string(process, scope->domain), domain))
            return ch_process_string(process, scope->name);
    return "";
}

/* Returns the new length. */
static size_t append(char *path, size_t length, size_t size, const char *text)
{
    size_t added = strnlen(text, size - 1 - length);
    memcpy(path + length, text, added);
    path[length + added] = '\0';
    return length + added;
}

const char *ch_process_scope_path(const struct ch_process *process, ch_scope_id id, char *path,
                                  size_t size)
{
    const struct ch_record_scope *chain[MAX_PATH_DEPTH];
    size_t depth = 0;
    for (; depth < MAX_PATH_DEPTH && (chain[depth] = ch_process_scope(process, id)); depth++)
        id = chain[depth]->parent;
    size_t length = append(path, 0, size, ch_process_scope(process, id) ? ".../" : "");
    while (depth--) {
        const char *domain = ch_process_string(process, chain[depth]->domain);
        length = append(path, length, size, domain);
        length = append(path, length, size, *domain ? "@" : "");
        length = append(path, length, size, ch_process_string(process, chain[depth]->name));
        length = append(path, length, size, depth ? "/" : "");
    }
    return path;
}

const char *ch_process_name(const struct ch_process *process, enum ch_name_kind kind, uint32_t id,
                            ch_string_id domain)
{
    const struct ch_record_name *name = ch_map_get(&process->names, name_key(kind, id, domain));
    return ch_process_string(process, name ? name->name : 0);
}

const struct ch_recipe *ch_process_recipe(const struct ch_process *process, size_t event)
{
    return ch_map_get(&process->recipes, event);
}

const struct ch_record_device *ch_process_device(const struct ch_process *process, int device)
{
    for (size_t i = 0; i < process->devices.count; i++)
        if (process->devices.items[i].device == device)
            return &process->devices.items[i];
    return NULL;
}
