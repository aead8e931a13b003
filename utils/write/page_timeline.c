#include "write/page_timeline.h"

#include "analyse/build.h"
#include "analyse/wording.h"
#include "read/words.h"
#include "write/timeline.h"

#include <string.h>

/* In the order in which a process shows them. */
#define TRACK_KINDS(X)                                                                             \
    X(RANGES, "ranges")                                                                            \
    X(CALLS, "calls")                                                                              \
    X(CONTROL, "control")                                                                          \
    X(STREAM, "stream")                                                                            \
    X(GAUGE, "gauge")                                                                              \
    X(PAGING, "paging")                                                                            \
    X(MEMORY, "memory")                                                                            \
    X(OVERHEAD, "overhead")

enum track_kind {
#define X(NAME, word) TRACK_##NAME,
    TRACK_KINDS(X)
#undef X
};

struct track {
    struct track_key {
        const struct ch_process *process;
        uint32_t kind;
        uint32_t id; /* a thread, a stream or a gauge */
        int32_t device;
        ch_string_id domain;
    } key;
    size_t index;
};

struct label {
    struct label_key {
        const char *kind, *name, *detail; /* only `name` may be the program's */
        uint32_t grid[3], block[3];
        uint32_t registers, shared_bytes;
        uint64_t color; /* RGB with bit 24 set, or 0 */
    } key;
    size_t index, name_index;
};

struct name {
    const char *text;
    size_t index;
};

struct span {
    struct track_key track;
    struct label_key label;
    uint64_t start_ns, end_ns, correlation, bytes;
};

enum { CHUNK_BYTES = 3 << 16, MOST_RECORD_BYTES = 6 * 10, BINS = 1 << 14, HAS_COLOR = 1 << 24 };

struct encoder {
    struct ch_timeline *timeline;
    struct ch_texts *texts;
    FILE *out;
    uint64_t last_start_ns, last_correlation;
    uint64_t first_bin_ns, bin_ns, bins[BINS];
    size_t used;
    unsigned char chunk[CHUNK_BYTES];
};

static struct span on_stream(const struct ch_gpu_span *gpu, struct label_key label, uint64_t bytes)
{
    return (struct span){{.kind = TRACK_STREAM, .id = gpu->stream, .device = gpu->device},
                         label,
                         gpu->start_ns,
                         gpu->end_ns,
                         gpu->correlation,
                         bytes};
}

static struct span kernel_span(const struct ch_process *process,
                               const struct ch_record_kernel *kernel)
{
    const struct ch_kernel_shape *shape = &kernel->shape;
    struct label_key label = {
        .kind = "kernel",
        .name = ch_process_string(process, shape->name ? shape->name : shape->symbol),
        .registers = shape->registers,
        .shared_bytes = shape->static_shared_bytes + shape->dynamic_shared_bytes,
    };
    memcpy(label.grid, shape->grid, sizeof label.grid);
    memcpy(label.block, shape->block, sizeof label.block);
    return on_stream(&kernel->span, label, 0);
}

static struct span copy_span(const struct ch_record_copy *copy)
{
    struct ch_transfer_key key = ch_transfer_key_of(copy);
    struct label_key label = {.kind = "copy", .name = key.direction, .detail = key.memory};
    return on_stream(&copy->span, label, copy->bytes);
}

static struct span call_span(const struct ch_process *process, const struct ch_record_call *call)
{
    return (struct span){
        .track = {.kind = TRACK_CALLS, .id = call->thread},
        .label = {.kind = call->kind == CH_CALL_SYNC ? "sync" : "call",
                  .name = ch_process_string(process, call->name),
                  .detail = call->result ? "failed" : NULL},
        .start_ns = call->start_ns,
        .end_ns = call->end_ns,
        .correlation = call->correlation,
    };
}

/* A range that may end on another thread belongs to its domain alone. */
static struct span range_span(const struct ch_process *process, const struct ch_record_range *range)
{
    bool has_color = range->flags & CH_RANGE_HAS_COLOR;
    return (struct span){
        .track = {.kind = TRACK_RANGES,
                  .id = range->kind == CH_RANGE_START_END ? 0 : range->thread,
                  .domain = range->domain},
        .label = {.kind = range->kind == CH_RANGE_MARK ? "mark" : "range",
                  .name = ch_process_string(process, range->name),
                  .detail = range->flags & CH_RANGE_UNFINISHED ? "left open" : NULL,
                  .color = has_color ? HAS_COLOR | (range->color & (HAS_COLOR - 1)) : 0},
        .start_ns = range->start_ns,
        .end_ns = range->end_ns,
    };
}

static struct span memory_span(const struct ch_record_memory *memory)
{
    bool is_on_host = memory->kind == CH_STORAGE_PINNED || memory->kind == CH_STORAGE_PAGEABLE;
    return (struct span){
        .track = {.kind = TRACK_MEMORY, .device = is_on_host ? CH_NO_DEVICE : memory->device},
        .label = {.kind = memory->flags & CH_ALLOCATION_FREED ? "free" : "allocation", .name = ""},
        .start_ns = memory->time_ns,
        .end_ns = memory->time_ns,
        .bytes = memory->bytes,
    };
}

static struct span paging_span(const struct ch_record_paging *paging)
{
    bool is_fault = paging->kind < CH_PAGING_TO_DEVICE;
    return (struct span){
        .track = {.kind = TRACK_PAGING, .id = !is_fault, .device = paging->device},
        .label = {.kind = is_fault ? "fault" : "copy", .name = ch_paging_word(paging->kind)},
        .start_ns = paging->start_ns,
        .end_ns = paging->end_ns,
        .bytes = is_fault ? 0 : paging->amount,
    };
}

/* Its bytes are the value in hundredths. */
static struct span gauge_span(const struct ch_record_gauges *point, uint32_t gauge)
{
    const double most = 1e15;
    return (struct span){
        .track = {.kind = TRACK_GAUGE, .id = gauge, .device = point->device},
        .label = {.kind = "gauge", .name = ch_gauge_word(gauge), .detail = ch_gauge_unit(gauge)},
        .start_ns = point->start_ns,
        .end_ns = point->end_ns,
        .bytes = (uint64_t)CH_MIN(point->values[gauge] * 100.0 + 0.5, most),
    };
}

static struct span plain_span(enum track_kind track, const char *kind, const char *name,
                              uint64_t start_ns, uint64_t end_ns)
{
    return (struct span){{.kind = track}, {.kind = kind, .name = name}, start_ns, end_ns, 0, 0};
}

/* On its process's clock. Its label has no kind if the record is not shown. */
static struct span span_of(const struct ch_process *process, const struct ch_record *record)
{
    switch (record->header.type) {
    case CH_RECORD_KERNEL:
        return kernel_span(process, &record->kernel);
    case CH_RECORD_COPY:
        return copy_span(&record->copy);
    case CH_RECORD_FILL:
        return on_stream(&record->span, (struct label_key){.kind = "copy", .name = "fill"},
                         record->fill.bytes);
    case CH_RECORD_CALL:
        return call_span(process, &record->call);
    case CH_RECORD_RANGE:
        return range_span(process, &record->range);
    case CH_RECORD_MEMORY:
        return memory_span(&record->memory);
    case CH_RECORD_PAGING:
        return paging_span(&record->paging);
    case CH_RECORD_CONTROL:
        return plain_span(TRACK_CONTROL, "mark", ch_control_word(record->control.kind),
                          record->control.time_ns, record->control.time_ns);
    case CH_RECORD_OVERHEAD:
        return plain_span(TRACK_OVERHEAD, "overhead",
                          ch_process_string(process, record->overhead.what),
                          record->overhead.start_ns, record->overhead.end_ns);
    default:
        return (struct span){0};
    }
}

/* Returns how many the record has. The driver gives a time of 0 to work that it could not time. */
static size_t spans_of(const struct ch_process *process, const struct ch_record *record,
                       struct span spans[CH_GAUGE_COUNT])
{
    size_t count = 0;
    if (record->header.type != CH_RECORD_GAUGES) {
        spans[0] = span_of(process, record);
        return spans[0].label.kind && spans[0].start_ns;
    }
    for (uint32_t gauge = 0; gauge < CH_GAUGE_COUNT; gauge++)
        if (ch_gauge_is_shown(&record->gauges, gauge))
            spans[count++] = gauge_span(&record->gauges, gauge);
    return count;
}

static void flush_chunk(struct encoder *encoder)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    fputs("<script type=\"text/plain\" class=\"spans\">", encoder->out);
    for (size_t at = 0; at < encoder->used; at += 3) {
        size_t count = CH_MIN(3, encoder->used - at);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)encoder->chunk[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=', encoder->out);
    }
    fputs("</script>\n", encoder->out);
    encoder->used = 0;
}

static void put_number(struct encoder *encoder, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        encoder->chunk[encoder->used++] = (unsigned char)(number | 0x80);
    encoder->chunk[encoder->used++] = (unsigned char)number;
}

/* JavaScript holds only 53 bits, and one rounded difference would shift all that follow. */
static void put_difference(struct encoder *encoder, uint64_t *last, uint64_t number)
{
    number = CH_MIN(number, UINT64_C(1) << 51);
    put_number(encoder, number >= *last ? (number - *last) * 2 : (*last - number) * 2 - 1);
    *last = number;
}

/* In these three tables an index counts from 1, so that 0 shows an item to be new. */
static struct label *find_label(struct encoder *encoder, struct label_key key)
{
    struct ch_timeline *timeline = encoder->timeline;
    key.name = ch_texts_share(encoder->texts, key.name);
    struct label *label = key.name ? CH_KEYED_FIND(&timeline->labels, key, struct label) : NULL;
    if (!label || label->index)
        return label;
    struct name *name = CH_KEYED_FIND(&timeline->names, key.name, struct name);
    if (!name)
        return NULL;
    if (!name->index)
        name->index = timeline->names.list.count;
    label->index = timeline->labels.list.count;
    label->name_index = name->index;
    return label;
}

static ch_status encode_span(struct encoder *encoder, const struct ch_process *process,
                             struct span span)
{
    struct ch_timeline *timeline = encoder->timeline;
    timeline->records++;
    if (ch_process_time(process, span.start_ns) >= timeline->cut_ns)
        return CH_OK;
    span.track.process = process;
    struct track *track = CH_KEYED_FIND(&timeline->tracks, span.track, struct track);
    const struct label *label = find_label(encoder, span.label);
    if (!track || !label)
        return ch_fail_memory();
    if (!track->index)
        track->index = timeline->tracks.list.count;

    if (encoder->used + MOST_RECORD_BYTES > CHUNK_BYTES)
        flush_chunk(encoder);
    put_number(encoder, track->index - 1);
    put_number(encoder, label->index - 1);
    put_difference(encoder, &encoder->last_start_ns, ch_process_time(process, span.start_ns));
    put_difference(encoder, &encoder->last_correlation, span.correlation);
    put_number(encoder, ch_elapsed(span.start_ns, span.end_ns));
    put_number(encoder, span.bytes);
    timeline->shown++;
    return CH_OK;
}

static ch_status encode(void *encoder, const struct ch_process *process,
                        const struct ch_record *record)
{
    struct span spans[CH_GAUGE_COUNT];
    for (size_t i = 0, count = spans_of(process, record, spans); i < count; i++)
        CH_TRY(encode_span(encoder, process, spans[i]));
    return CH_OK;
}

static ch_status count_in_bin(void *context, const struct ch_process *process,
                              const struct ch_record *record)
{
    struct encoder *encoder = context;
    struct span spans[CH_GAUGE_COUNT];
    size_t count = spans_of(process, record, spans);
    if (!count)
        return CH_OK;
    uint64_t ns = ch_elapsed(encoder->first_bin_ns, ch_process_time(process, spans[0].start_ns));
    encoder->bins[CH_MIN(ns / encoder->bin_ns, BINS - 1)] += count;
    return CH_OK;
}

static uint64_t count_records(const struct ch_run *run)
{
    uint64_t count = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        for (int type = 0; type < CH_RECORD_TYPE_COUNT; type++)
            count += run->processes.items[i].counts[type] *
                     (type == CH_RECORD_GAUGES ? CH_GAUGE_COUNT : 1);
    return count;
}

/* Cutting at one instant keeps all that is shown whole, on every track of every process. The second
 * round looks inside the bin that the first one ended in. */
static ch_status find_cut(struct encoder *encoder, const struct ch_run *run, uint64_t limit)
{
    encoder->timeline->cut_ns = UINT64_MAX;
    if (count_records(run) <= limit)
        return CH_OK;
    encoder->bin_ns = run->duration_ns;
    for (int round = 0; round < 2; round++) {
        encoder->bin_ns = encoder->bin_ns / (BINS - 1) + 1;
        memset(encoder->bins, 0, sizeof encoder->bins);
        CH_TRY(ch_run_each(run, 0, count_in_bin, encoder));
        size_t bin = 0;
        for (uint64_t count = 0; bin < BINS && (count += encoder->bins[bin]) <= limit;)
            bin++;
        if (bin == BINS)
            return CH_OK;
        encoder->first_bin_ns += bin * encoder->bin_ns;
        encoder->timeline->cut_ns = encoder->first_bin_ns;
    }
    return CH_OK;
}

ch_status ch_timeline_write_spans(struct ch_timeline *timeline, struct ch_report *report,
                                  uint64_t limit, FILE *out)
{
    struct encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder)
        return ch_fail_memory();
    encoder->timeline = timeline;
    encoder->texts = &report->texts;
    encoder->out = out;
    ch_status status = find_cut(encoder, report->run, limit);
    if (status == CH_OK)
        status = ch_run_each(report->run, 0, encode, encoder);
    flush_chunk(encoder);
    free(encoder);
    return status;
}

static void put_track(struct ch_json *json, const struct track_key *key)
{
#define X(NAME, word) word,
    static const char *const kinds[] = { TRACK_KINDS(X) };
#undef X
    enum ch_name_kind name_kind = key->kind == TRACK_STREAM ? CH_NAME_STREAM : CH_NAME_THREAD;
    ch_json_open(json, NULL, '{');
    ch_json_put_count(json, "process", key->process->index);
    ch_json_put_text(json, "kind", kinds[key->kind]);
    ch_json_put_count(json, "id", key->id);
    ch_json_put_real(json, "device", key->device);
    ch_json_put_text(json, "domain", ch_process_string(key->process, key->domain));
    ch_json_put_text(json, "name", ch_process_name(key->process, name_kind, key->id, 0));
    ch_json_close(json, '}');
}

static struct ch_words say_detail(const struct label_key *key)
{
    if (strcmp(key->kind, "kernel") != 0)
        return ch_say("%s", key->detail ? key->detail : "");
    return ch_say("grid %s, block %s, %u registers, %s of shared memory",
                  ch_say_extent(key->grid).text, ch_say_extent(key->block).text, key->registers,
                  ch_say_scaled(key->shared_bytes, "B").text);
}

static void put_label(struct ch_json *json, const struct label *label)
{
    ch_json_open(json, NULL, '[');
    ch_json_put_text(json, NULL, label->key.kind);
    ch_json_put_count(json, NULL, label->name_index - 1);
    ch_json_put_text(json, NULL, say_detail(&label->key).text);
    if (label->key.color)
        ch_json_put_count(json, NULL, label->key.color - HAS_COLOR);
    ch_json_close(json, ']');
}

void ch_timeline_put_json(const struct ch_timeline *timeline, struct ch_json *json)
{
    ch_json_put_count(json, "records", timeline->records);
    ch_json_put_count(json, "shown", timeline->shown);
    ch_json_put_count(json, "cut_ns", timeline->cut_ns);
    ch_json_open(json, "tracks", '[');
    for (size_t i = 0; i < timeline->tracks.list.count; i++)
        put_track(json, timeline->tracks.list.items[i]);
    ch_json_close(json, ']');
    ch_json_open(json, "labels", '[');
    for (size_t i = 0; i < timeline->labels.list.count; i++)
        put_label(json, timeline->labels.list.items[i]);
    ch_json_close(json, ']');
    ch_json_open(json, "names", '[');
    for (size_t i = 0; i < timeline->names.list.count; i++)
        ch_json_put_text(json, NULL, ((const struct name *)timeline->names.list.items[i])->text);
    ch_json_close(json, ']');
}

void ch_timeline_free(struct ch_timeline *timeline)
{
    ch_keyed_free(&timeline->tracks, NULL);
    ch_keyed_free(&timeline->labels, NULL);
    ch_keyed_free(&timeline->names, NULL);
}
