/*
 * The Trace Event Format. Real process and thread ids repeat across hosts, so those in the file are
 * ours, and the real ones are in the names.
 */
#include "read/words.h"
#include "write/details.h"
#include "write/export.h"
#include "write/text.h"

#include <math.h>

/* Viewers take a thread whose id is its process's for the main one, so the two never meet. */
enum { FIRST_THREAD_ID = 1000000, LANES_IN_SORT_INDEX = 100000 };

struct chrome {
    const struct ch_run *run;
    uint64_t arrow_count;
    bool has_event, has_argument;
    struct ch_output out;
};

static void begin_event(struct chrome *chrome, char phase, const struct ch_process *process,
                        const struct ch_lane *lane, const char *name)
{
    struct ch_output *out = &chrome->out;
    if (chrome->has_event)
        ch_put_char(out, ',');
    chrome->has_event = true;
    chrome->has_argument = false;
    ch_put(out, "\n{\"ph\":\"");
    ch_put_char(out, phase);
    ch_put(out, "\",\"pid\":");
    ch_put_unsigned(out, process->index + 1);
    if (lane) {
        ch_put(out, ",\"tid\":");
        ch_put_unsigned(out, FIRST_THREAD_ID + lane->id);
    }
    ch_put(out, ",\"name\":");
    ch_put_json_text(out, *name ? name : "(no name)");
}

static ch_status end_event(struct chrome *chrome)
{
    if (chrome->has_argument)
        ch_put_char(&chrome->out, '}');
    ch_put_char(&chrome->out, '}');
    return ch_output_status(&chrome->out);
}

static void put_microseconds(struct chrome *chrome, const char *key, uint64_t ns)
{
    ch_put(&chrome->out, key);
    ch_put_fixed(&chrome->out, ns, 3);
}

static struct ch_output *begin_argument(struct chrome *chrome, const char *name)
{
    if (chrome->has_argument)
        ch_put_char(&chrome->out, ',');
    else
        ch_put(&chrome->out, ",\"args\":{");
    chrome->has_argument = true;
    ch_put_json_text(&chrome->out, name);
    ch_put_char(&chrome->out, ':');
    return &chrome->out;
}

static void put_number(void *chrome, const char *name, uint64_t value)
{
    ch_put_unsigned(begin_argument(chrome, name), value);
}

static void put_integer(void *chrome, const char *name, int64_t value)
{
    ch_put_signed(begin_argument(chrome, name), value);
}

static void put_text(void *chrome, const char *name, const char *value)
{
    ch_put_json_text(begin_argument(chrome, name), value);
}

static void put_real(void *chrome, const char *name, double value)
{
    if (isfinite(value))
        ch_put_real(begin_argument(chrome, name), value);
    else
        put_text(chrome, name, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
}

static void put_triple(void *chrome, const char *name, const uint32_t values[3])
{
    struct ch_output *out = begin_argument(chrome, name);
    for (int i = 0; i < 3; i++) {
        ch_put_char(out, i ? ',' : '[');
        ch_put_unsigned(out, values[i]);
    }
    ch_put_char(out, ']');
}

static ch_status put_process(void *chrome, const struct ch_process *process, const char *name)
{
    begin_event(chrome, 'M', process, NULL, "process_name");
    put_text(chrome, "name", name);
    CH_TRY(end_event(chrome));
    begin_event(chrome, 'M', process, NULL, "process_sort_index");
    put_number(chrome, "sort_index", process->index);
    return end_event(chrome);
}

static ch_status put_lane(void *chrome, const struct ch_process *process,
                          const struct ch_lane *lane, const char *name)
{
    enum ch_track_kind kind = lane->track->key.kind;
    if (kind == CH_TRACK_MEMORY || kind == CH_TRACK_GAUGE) /* a counter, which is not a thread's */
        return CH_OK;
    begin_event(chrome, 'M', process, lane, "thread_name");
    put_text(chrome, "name", name);
    CH_TRY(end_event(chrome));
    begin_event(chrome, 'M', process, lane, "thread_sort_index");
    put_number(chrome, "sort_index",
               (uint64_t)lane->track->key.kind * LANES_IN_SORT_INDEX +
                   lane->track->lanes.items[0]->id);
    return end_event(chrome);
}

static ch_status put_arrow_end(struct chrome *chrome, char phase, const struct ch_process *process,
                               const struct ch_lane *lane, uint64_t ns)
{
    begin_event(chrome, phase, process, lane, "launch");
    ch_put(&chrome->out, ",\"cat\":\"launch\",\"id\":");
    ch_put_unsigned(&chrome->out, chrome->arrow_count);
    put_microseconds(chrome, ",\"ts\":", ns);
    if (phase == 'f')
        ch_put(&chrome->out, ",\"bp\":\"e\"");
    return end_event(chrome);
}

/* Both ends lie inside their slices, since a slice's first instant may be its neighbour's last. The
 * GPU's clock is only fitted to the host's, and an arrow cannot point back in time. */
static ch_status put_arrow(struct chrome *chrome, const struct ch_slice *slice)
{
    uint64_t from_ns = slice->caller_ns + 1;
    uint64_t to_ns = CH_MAX(slice->start_ns + 1, from_ns + 1);
    if (!slice->caller_lane || to_ns >= slice->end_ns)
        return CH_OK;
    chrome->arrow_count++;
    CH_TRY(put_arrow_end(chrome, 's', slice->process, slice->caller_lane, from_ns));
    return put_arrow_end(chrome, 'f', slice->process, slice->lane, to_ns);
}

static ch_status put_slice(void *context, const struct ch_slice *slice)
{
    struct chrome *chrome = context;
    struct ch_detail_sink details = {put_number, put_integer, put_real,
                                     put_triple, put_text,    chrome};
    begin_event(chrome, slice->is_instant ? 'i' : 'X', slice->process, slice->lane, slice->name);
    ch_put(&chrome->out, ",\"cat\":\"");
    ch_put(&chrome->out, slice->category);
    put_microseconds(chrome, "\",\"ts\":", slice->start_ns);
    if (slice->is_instant)
        ch_put(&chrome->out, ",\"s\":\"t\"");
    else
        put_microseconds(chrome, ",\"dur\":", slice->end_ns - slice->start_ns);
    ch_slice_describe(chrome->run, slice, &details);
    CH_TRY(end_event(chrome));
    return put_arrow(chrome, slice);
}

static void begin_level(struct chrome *chrome, const struct ch_process *process,
                        const struct ch_lane *lane, uint64_t ns)
{
    char name[CH_MAX_TRACK_NAME];
    ch_timeline_name_lane(process, lane, name);
    begin_event(chrome, 'C', process, NULL, name);
    put_microseconds(chrome, ",\"ts\":", ns);
}

static ch_status put_level(void *chrome, const struct ch_process *process,
                           const struct ch_lane *lane, uint64_t ns, uint64_t bytes)
{
    begin_level(chrome, process, lane, ns);
    put_number(chrome, "bytes", bytes);
    return end_event(chrome);
}

static ch_status put_gauge(void *chrome, const struct ch_process *process,
                           const struct ch_lane *lane, uint64_t ns, double value)
{
    begin_level(chrome, process, lane, ns);
    put_real(chrome, ch_gauge_unit(lane->track->key.id), value);
    return end_event(chrome);
}

ch_status ch_export_chrome(const struct ch_run *run, FILE *file)
{
    static const struct ch_timeline_sink sink = {put_process, put_lane,  put_slice,
                                                 put_level,   put_gauge, NULL};
    struct chrome chrome = {.run = run, .out.file = file};
    ch_put(&chrome.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    CH_TRY(ch_timeline_walk(run, &sink, &chrome));
    ch_put(&chrome.out, "\n]}\n");
    ch_output_flush(&chrome.out);
    return ch_output_status(&chrome.out);
}
