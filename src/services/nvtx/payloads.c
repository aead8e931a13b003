#include "services/nvtx/payloads.h"

/* The toolkit has this header from CUDA 13 on. */
#if __has_include(<nvtx3/nvToolsExtPayload.h>)

#include "base/vector.h"
#include "record/ranges.h"
#include "record/writer.h"

#include <nvtx3/nvToolsExtPayload.h>
#include <stdatomic.h>
#include <string.h>

/* What a range can keep of an entry. */
enum meaning { OTHER, SIGNED, UNSIGNED, REAL, TEXT, REGISTERED_TEXT, COLOR, CATEGORY };

#define TYPE(NAME, meaning, c_type) [NVTX_PAYLOAD_ENTRY_TYPE_##NAME] = {meaning, sizeof(c_type)}
static const struct type {
    enum meaning meaning;
    size_t size; /* and alignment; 0 if it is not known */
} types[] = {
    TYPE(CHAR, OTHER, char),
    TYPE(UCHAR, UNSIGNED, char),
    TYPE(SHORT, SIGNED, short),
    TYPE(USHORT, UNSIGNED, short),
    TYPE(INT, SIGNED, int),
    TYPE(UINT, UNSIGNED, int),
    TYPE(LONG, SIGNED, long),
    TYPE(ULONG, UNSIGNED, long),
    TYPE(LONGLONG, SIGNED, long long),
    TYPE(ULONGLONG, UNSIGNED, long long),
    TYPE(INT8, SIGNED, int8_t),
    TYPE(UINT8, UNSIGNED, int8_t),
    TYPE(INT16, SIGNED, int16_t),
    TYPE(UINT16, UNSIGNED, int16_t),
    TYPE(INT32, SIGNED, int32_t),
    TYPE(UINT32, UNSIGNED, int32_t),
    TYPE(INT64, SIGNED, int64_t),
    TYPE(UINT64, UNSIGNED, int64_t),
    TYPE(FLOAT, REAL, float),
    TYPE(DOUBLE, REAL, double),
    TYPE(FLOAT32, REAL, float),
    TYPE(FLOAT64, REAL, double),
    TYPE(SIZE, UNSIGNED, size_t),
    TYPE(ADDRESS, OTHER, void *),
    TYPE(BYTE, OTHER, char),
    TYPE(CATEGORY, CATEGORY, uint32_t),
    TYPE(COLOR_ARGB, COLOR, uint32_t),
    TYPE(CSTRING, TEXT, char),
    TYPE(CSTRING_UTF8, TEXT, char),
    TYPE(NVTX_REGISTERED_STRING_HANDLE, REGISTERED_TEXT, void *),
};

struct field {
    enum meaning meaning;
    bool is_pointer;
    size_t offset, size; /* embedded text that ends only at its NUL has the size 0 */
};

enum { MESSAGE_FIELD, NUMBER_FIELD, COLOR_FIELD, CATEGORY_FIELD, FIELD_COUNT };

struct schema {
    const struct schema *next;
    uint64_t id;
    ch_string_id domain, name;
    struct field fields[FIELD_COUNT];
};

/* Lists that only grow, so that no lock can be held across a fork or a signal. */
static _Atomic(const struct schema *) schemas[256];

static struct type type_of(uint64_t id)
{
    return id < CH_COUNT_OF(types) ? types[id] : (struct type){OTHER, 0};
}

/* Its offset is left at 0, and so is its size if that is not the same in every payload. */
static struct field field_of(const nvtxPayloadSchemaEntry_t *entry, size_t *alignment)
{
    const uint64_t elsewhere =
        NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE;
    uint64_t array = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_TYPE(entry->flags);
    uint64_t length = entry->arrayOrUnionDetail;
    struct type type = type_of(entry->type);
    bool is_text = type.meaning == TEXT;
    bool ends_at_nul =
        is_text && !length && (!array || array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED);
    *alignment = type.size;
    if (entry->flags & elsewhere)
        return (struct field){.meaning = OTHER};
    if (entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER || (ends_at_nul && !array))
        return (struct field){ends_at_nul ? TEXT : OTHER, true, 0, *alignment = sizeof(void *)};
    if (array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE || (is_text && !array))
        return (struct field){is_text ? TEXT : OTHER, .size = length * type.size};
    if (array)
        return (struct field){.meaning = ends_at_nul ? TEXT : OTHER};
    return (struct field){type.meaning, .size = type.size};
}

static void keep_field(struct schema *schema, struct field field, bool is_message,
                       unsigned *numbers)
{
    if (field.meaning == COLOR)
        schema->fields[COLOR_FIELD] = field;
    else if (field.meaning == CATEGORY)
        schema->fields[CATEGORY_FIELD] = field;
    else if (is_message && (field.meaning == TEXT || field.meaning == REGISTERED_TEXT))
        schema->fields[MESSAGE_FIELD] = field;
    else if (field.meaning >= SIGNED && field.meaning <= REAL) /* of several, none is the payload */
        schema->fields[NUMBER_FIELD] = ++*numbers == 1 ? field : (struct field){.meaning = OTHER};
}

/* An entry with no offset follows the one before, as in a C struct. */
static void find_fields(const nvtxPayloadSchemaAttr_t *given, struct schema *schema)
{
    bool has_count =
        given->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES && given->numEntries;
    bool is_packed =
        given->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT && given->packAlign;
    bool knows_end = true;
    size_t end = 0;
    unsigned numbers = 0;
    for (size_t i = 0; has_count ? i < given->numEntries : given->entries[i].type != 0; i++) {
        const nvtxPayloadSchemaEntry_t *entry = &given->entries[i];
        size_t alignment;
        struct field field = field_of(entry, &alignment);
        alignment = CH_MAX(is_packed ? CH_MIN(alignment, given->packAlign) : alignment, 1);
        field.offset =
            entry->offset ? entry->offset : (end + alignment - 1) / alignment * alignment;
        bool is_placed = entry->offset || knows_end;
        if (is_placed)
            keep_field(schema, field, entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
                       &numbers);
        knows_end = is_placed && field.size;
        end = field.offset + field.size;
    }
}

static uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *given)
{
    static _Atomic uint64_t next_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;
    struct schema *schema = given ? calloc(1, sizeof *schema) : NULL;
    if (!schema)
        return 0;
    bool has_id = given->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID && given->schemaId;
    schema->id = has_id ? given->schemaId : next_id++;
    schema->domain = ch_nvtx_id_of(domain);
    if (given->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME)
        schema->name = ch_store_lasting_string(given->name);
    if (given->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES && given->entries &&
        given->type <= NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC)
        find_fields(given, schema);
    _Atomic(const struct schema *) *list = &schemas[schema->id % CH_COUNT_OF(schemas)];
    schema->next = *list;
    while (!atomic_compare_exchange_weak(list, &schema->next, schema))
        continue;
    return schema->id;
}

/* A type can stand for a schema of one entry. */
static struct schema find_schema(ch_string_id domain, uint64_t id)
{
    for (const struct schema *at = schemas[id % CH_COUNT_OF(schemas)]; at; at = at->next)
        if (at->id == id && at->domain == domain)
            return *at;
    struct schema schema = {0};
    struct type type = type_of(id);
    keep_field(&schema, (struct field){type.meaning, .size = type.meaning == TEXT ? 0 : type.size},
               true, &(unsigned){0});
    return schema;
}

static ch_string_id read_text(const char *text, size_t most)
{
    char *copy = text ? strndup(text, most) : NULL;
    ch_string_id id = ch_store_string(copy);
    free(copy);
    return id;
}

static void read_field(const struct field *field, const nvtxPayloadData_t *data,
                       struct ch_record_range *range)
{
    if (field->meaning == OTHER || field->offset >= data->size ||
        field->size > data->size - field->offset)
        return;
    const char *bytes = (const char *)data->payload + field->offset;
    union {
        uint64_t whole;
        float single;
        double real;
        const void *pointer;
    } value = {0};
    memcpy(&value, bytes, CH_MIN(field->size, sizeof value));
    if (field->meaning == TEXT && !range->name) {
        range->name =
            field->is_pointer
                ? ch_store_string(value.pointer)
                : read_text(bytes, field->size ? field->size : data->size - field->offset);
    } else if (field->meaning == REGISTERED_TEXT && !range->name) {
        range->name = ch_nvtx_id_of(value.pointer);
    } else if (field->meaning == COLOR) {
        range->color = (uint32_t)value.whole;
        range->flags |= CH_RANGE_HAS_COLOR;
    } else if (field->meaning == CATEGORY) {
        range->category = (uint32_t)value.whole;
    } else if (field->meaning == REAL) {
        range->payload_kind = CH_PAYLOAD_REAL;
        range->payload.as_real = field->size == sizeof(float) ? value.single : value.real;
    } else if (field->meaning == SIGNED || field->meaning == UNSIGNED) {
        uint64_t sign = field->meaning == SIGNED ? UINT64_C(1) << (8 * field->size - 1) : 0;
        range->payload_kind = sign ? CH_PAYLOAD_SIGNED : CH_PAYLOAD_UNSIGNED;
        range->payload.as_unsigned = (value.whole ^ sign) - sign;
    }
}

static void read_payloads(const nvtxPayloadData_t *data, size_t count,
                          struct ch_record_range *range)
{
    ch_string_id schema_name = 0;
    for (size_t i = 0; data && i < count; i++) {
        struct schema schema = find_schema(range->domain, data[i].schemaId);
        for (size_t j = 0; data[i].payload && j < FIELD_COUNT; j++)
            read_field(&schema.fields[j], &data[i], range);
        schema_name = schema_name ? schema_name : schema.name;
    }
    range->name = range->name ? range->name : schema_name;
}

void ch_nvtx_payloads_read(const nvtxEventAttributes_t *given, struct ch_record_range *range)
{
    if (given->payloadType == NVTX_PAYLOAD_TYPE_EXT && given->reserved0 > 0)
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        read_payloads((const void *)(uintptr_t)given->payload.ullValue, (size_t)given->reserved0,
                      range);
}

static struct ch_record_range described(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data,
                                        size_t count)
{
    struct ch_record_range range = {.domain = ch_nvtx_id_of(domain)};
    read_payloads(data, count, &range);
    return range;
}

static void mark(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    struct ch_record_range range = described(domain, data, count);
    ch_ranges_mark(&range);
}

static int push(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    struct ch_record_range range = described(domain, data, count);
    return ch_ranges_push(&range);
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    struct ch_record_range range = described(domain, data, count);
    return ch_ranges_start(&range);
}

/* A range keeps the name that its launches were recorded under, so these payloads are not read. */
static int pop(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    (void)data, (void)count;
    return ch_ranges_pop(ch_nvtx_id_of(domain));
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id, const nvtxPayloadData_t *data,
                size_t count)
{
    (void)domain, (void)data, (void)count;
    ch_ranges_end(id);
}

void ch_nvtx_payloads_install(void *module)
{
    enum { FIRST_WITH_THESE_CALLS = 0x0103 };
    const nvtxExtModuleInfo_t *info = module;
    if (info->moduleId != NVTX_EXT_PAYLOAD_MODULEID || info->compatId < FIRST_WITH_THESE_CALLS ||
        info->compatId >> 8 != NVTX_EXT_PAYLOAD_COMPATID >> 8 || !info->segmentsCount ||
        info->segments->slotCount <= NVTX3EXT_CBID_nvtxRangeEndPayload)
        return;
    intptr_t *slots = info->segments->functionSlots;
    slots[NVTX3EXT_CBID_nvtxPayloadSchemaRegister] = (intptr_t)register_schema;
    slots[NVTX3EXT_CBID_nvtxMarkPayload] = (intptr_t)mark;
    slots[NVTX3EXT_CBID_nvtxRangePushPayload] = (intptr_t)push;
    slots[NVTX3EXT_CBID_nvtxRangePopPayload] = (intptr_t)pop;
    slots[NVTX3EXT_CBID_nvtxRangeStartPayload] = (intptr_t)start;
    slots[NVTX3EXT_CBID_nvtxRangeEndPayload] = (intptr_t)end;
}

#else

#include "base/log.h"

void ch_nvtx_payloads_install(void *module)
{
    (void)module;
    ch_log_once("nvtx extension",
                "the calls of NVTX's extensions are not recorded, and a range that one opens can "
                "end another early: build cudahook with CUDA 13 or later");
}

void ch_nvtx_payloads_read(const nvtxEventAttributes_t *given, struct ch_record_range *range)
{
    (void)given, (void)range;
}

#endif
