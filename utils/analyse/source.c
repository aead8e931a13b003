#include "analyse/source.h"

#include "analyse/names.h"
#include "base/pattern.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_STALL_IDS = 256 };

struct unsampled {
    const char *cause;
    uint64_t launches;
};

/* Whether --kernel lets a function in, and how long its launches took. */
struct choice {
    const char *name;
    bool is_made, is_wanted;
    uint64_t shortest_ns;
};

struct builder {
    struct ch_source_request request;
    struct ch_source *source;
    size_t reason_of[MOST_STALL_IDS]; /* by this process's id, plus 1 */
    struct ch_keyed unsampled, choices;
    bool has_sampled; /* any launch */
};

static struct ch_stall_reason explain(const char *name)
{
    static const struct ch_stall_reason known[] = {
#define STALL(...) {__VA_ARGS__},
#include "analyse/stalls.def"
#undef STALL
    };
    for (size_t i = 0; i < CH_COUNT_OF(known); i++)
        if (!strcmp(known[i].name, name))
            return known[i];
    return (struct ch_stall_reason){.name = name};
}

static ch_status add_reason(void *context, const struct ch_process *process,
                            const struct ch_record *record)
{
    struct builder *builder = context;
    struct ch_source *source = builder->source;
    const char *name = ch_process_string(process, record->stall.name);
    size_t index = 0;
    while (index < source->reasons.count && strcmp(source->reasons.items[index].name, name) != 0)
        index++;
    if (record->stall.id >= MOST_STALL_IDS || index >= MOST_STALL_IDS)
        return CH_OK;
    builder->reason_of[record->stall.id] = index + 1;
    return index < source->reasons.count ? CH_OK : ch_vector_push(&source->reasons, explain(name));
}

static bool matches(const regex_t *pattern, const char *name, const char *symbol)
{
    char *short_name = ch_name_short(name);
    bool is_match = ch_pattern_matches_kernel(pattern, name, symbol) ||
                    (short_name && !regexec(pattern, short_name, 0, NULL, 0));
    free(short_name);
    return is_match;
}

static struct ch_spot *find_spot(struct ch_source *source, enum ch_source_level level,
                                 struct ch_spot_key key)
{
    return ch_keyed_find(&source->spots[level], &key, sizeof key,
                         sizeof(struct ch_spot) + source->reasons.count * sizeof(uint64_t));
}

static struct choice *find_choice(struct builder *builder, const char *name)
{
    name = ch_texts_share(builder->request.texts, name);
    return name ? CH_KEYED_FIND(&builder->choices, name, struct choice) : NULL;
}

/* Leaves NULL for one that is not wanted. */
static ch_status find_function(struct builder *builder, const char *name, const char *symbol,
                               struct ch_spot **function)
{
    *function = NULL;
    struct choice *choice = find_choice(builder, name);
    if (!choice)
        return ch_fail_memory();
    if (!choice->is_made)
        choice->is_wanted =
            !builder->request.kernels || matches(builder->request.kernels, name, symbol);
    choice->is_made = true;
    if (!choice->is_wanted)
        return CH_OK;
    *function = find_spot(builder->source, CH_SOURCE_FUNCTIONS,
                          (struct ch_spot_key){.function = choice->name});
    return *function ? CH_OK : ch_fail_memory();
}

static ch_status find_place(struct builder *builder, const char *path, unsigned line,
                            struct ch_source_place *place)
{
    *place = (struct ch_source_place){0};
    if (!*path)
        return CH_OK;
    path = ch_texts_share(builder->request.texts, path);
    *place = (struct ch_source_place){
        path ? CH_KEYED_FIND(&builder->source->files, path, struct ch_source_file) : NULL, line};
    return place->file ? CH_OK : ch_fail_memory();
}

static void add_samples(const struct builder *builder, struct ch_spot *spot,
                        const struct ch_record *record)
{
    const struct ch_stall_count *counts = record->tail;
    for (size_t i = 0; i < record->tail_size / sizeof *counts; i++) {
        size_t reason = counts[i].id < MOST_STALL_IDS ? builder->reason_of[counts[i].id] : 0;
        if (reason)
            spot->stalls[reason - 1] += counts[i].samples;
        spot->samples += counts[i].samples;
    }
    spot->not_issued += record->pc.not_issued;
}

static uint64_t samples_waiting_for_memory(const struct ch_source *source,
                                           const struct ch_spot *spot)
{
    for (size_t i = 0; i < source->reasons.count; i++)
        if (!strcmp(source->reasons.items[i].name, "long_scoreboard"))
            return spot->stalls[i];
    return 0;
}

static ch_status note_load(struct builder *builder, const struct ch_disassembled *load,
                           struct ch_spot *instruction, struct ch_spot *line)
{
    instruction->load_samples = load ? samples_waiting_for_memory(builder->source, instruction) : 0;
    if (instruction->load_samples)
        CH_TRY(find_place(builder, load->file, load->line, &instruction->load));
    if (instruction->load_samples > line->load_samples) {
        line->load = instruction->load;
        line->load_samples = instruction->load_samples;
    }
    return CH_OK;
}

/* The disassembly knows where inlined code was called from, so its line is the better one. */
static ch_status add_pc(struct builder *builder, const struct ch_process *process,
                        const struct ch_record *record)
{
    struct ch_source *source = builder->source;
    const struct ch_record_pc *pc = &record->pc;
    const char *symbol = ch_process_string(process, pc->symbol);
    struct ch_spot *function;
    CH_TRY(find_function(builder, ch_process_string(process, pc->name), symbol, &function));
    if (!function)
        return CH_OK;
    const struct ch_disassembled *known =
        ch_disassembly_find(&source->disassembly, pc->code, symbol, pc->offset);
    struct ch_spot_key key = {
        .function = function->key.function, .code = pc->code, .pc = pc->offset};
    CH_TRY(known && *known->file
               ? find_place(builder, known->file, known->line, &key.place)
               : find_place(builder, ch_process_string(process, pc->file), pc->line, &key.place));
    struct ch_spot *instruction = find_spot(source, CH_SOURCE_INSTRUCTIONS, key);
    struct ch_spot *line = find_spot(
        source, CH_SOURCE_LINES,
        key.place.file ? (struct ch_spot_key){.function = key.function, .place = key.place} : key);
    if (!instruction || !line)
        return ch_fail_memory();
    instruction->function = line->function = function;
    instruction->text = known ? known->text : NULL;
    instruction->has_pc = true;
    line->has_pc = !key.place.file;
    add_samples(builder, function, record);
    add_samples(builder, line, record);
    add_samples(builder, instruction, record);
    const struct ch_disassembled *load =
        known ? ch_disassembly_find(&source->disassembly, pc->code, symbol, (uint64_t)known->load)
              : NULL;
    return note_load(builder, load, instruction, line);
}

static ch_status add_launch(struct builder *builder, const struct ch_process *process,
                            const struct ch_record_launch *launch)
{
    bool is_sampled = launch->flags & CH_LAUNCH_PCS_SAMPLED;
    if (!is_sampled && !launch->why_no_pcs)
        return CH_OK;
    builder->source->was_asked_for = true;
    if (is_sampled && launch->flags & CH_LAUNCH_WHOLE_GRAPH)
        return CH_OK;
    struct ch_spot *function;
    CH_TRY(find_function(builder, ch_process_string(process, launch->shape.name),
                         ch_process_string(process, launch->shape.symbol), &function));
    if (!function)
        return CH_OK;
    function->launches++;
    function->sampled_launches += is_sampled;
    builder->has_sampled |= is_sampled;
    if (is_sampled)
        return CH_OK;
    const char *cause =
        ch_texts_share(builder->request.texts, ch_process_string(process, launch->why_no_pcs));
    struct unsampled *unsampled =
        cause ? CH_KEYED_FIND(&builder->unsampled, cause, struct unsampled) : NULL;
    if (!unsampled)
        return ch_fail_memory();
    unsampled->launches++;
    return CH_OK;
}

static ch_status add_duration(struct builder *builder, const struct ch_process *process,
                              const struct ch_record_kernel *kernel)
{
    struct choice *choice = find_choice(builder, ch_process_string(process, kernel->shape.name));
    if (!choice)
        return ch_fail_memory();
    uint64_t ns = kernel->span.end_ns - kernel->span.start_ns;
    choice->shortest_ns = choice->shortest_ns ? CH_MIN(choice->shortest_ns, ns) : ns;
    return CH_OK;
}

static ch_status add_record(void *context, const struct ch_process *process,
                            const struct ch_record *record)
{
    struct builder *builder = context;
    if (record->header.type == CH_RECORD_PC)
        return add_pc(builder, process, record);
    if (record->header.type == CH_RECORD_LAUNCH)
        return add_launch(builder, process, &record->launch);
    if (record->header.type == CH_RECORD_KERNEL)
        return add_duration(builder, process, &record->kernel);
    if (record->header.type == CH_RECORD_PC_SAMPLER) {
        builder->source->dropped += record->pc_sampler.dropped;
        builder->source->losses += record->pc_sampler.losses;
        builder->source->period = record->pc_sampler.period;
    }
    return CH_OK;
}

static int compare_reasons(const void *left, const void *right)
{
    return strcmp(((const struct ch_stall_reason *)left)->name,
                  ((const struct ch_stall_reason *)right)->name);
}

static ch_status add_processes(struct builder *builder)
{
    const struct ch_run *run = builder->request.run;
    CH_TRY(ch_run_each(run, CH_RECORD_STALL, add_reason, builder)); /* they decide a spot's size */
    if (builder->source->reasons.count)
        qsort(builder->source->reasons.items, builder->source->reasons.count,
              sizeof(struct ch_stall_reason), compare_reasons);
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        if (!process->counts[CH_RECORD_PC_SAMPLER])
            continue;
        builder->source->was_asked_for = true;
        memset(builder->reason_of, 0, sizeof builder->reason_of);
        CH_TRY(ch_process_each(process, CH_RECORD_STALL, add_reason, builder));
        CH_TRY(ch_process_each(process, 0, add_record, builder));
    }
    return CH_OK;
}

static void add_executions(struct ch_spot *spot, const struct ch_sass_line *traced)
{
    spot->executed += traced->executed;
    spot->active_lanes += traced->active_lanes;
    spot->sectors += traced->sectors;
    spot->ideal_sectors += traced->ideal_sectors;
}

static ch_status add_trace(struct builder *builder, const struct ch_sass_kernel *kernel)
{
    struct ch_spot *function = NULL;
    if (kernel->reported)
        CH_TRY(find_function(builder, kernel->name, kernel->name, &function));
    for (size_t i = 0; function && i < kernel->lines.count; i++) {
        const struct ch_sass_line *traced = &kernel->lines.items[i];
        struct ch_spot_key key = {.function = function->key.function};
        add_executions(function, traced);
        if (!traced->executed || !*traced->file)
            continue;
        CH_TRY(find_place(builder, traced->file, traced->line, &key.place));
        struct ch_spot *line = find_spot(builder->source, CH_SOURCE_LINES, key);
        if (!line)
            return ch_fail_memory();
        line->function = function;
        add_executions(line, traced);
        builder->source->has_traces = true;
    }
    return CH_OK;
}

__attribute__((format(printf, 2, 3))) static ch_status add_note(struct ch_source *source,
                                                                const char *format, ...)
{
    CH_TRY(ch_vector_reserve(&source->notes, 1));
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&source->notes.items[source->notes.count], format, arguments);
    va_end(arguments);
    source->notes.count += length >= 0;
    return length >= 0 ? CH_OK : ch_fail_memory();
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)whole;
}

/* A cycle takes less than a nanosecond, so even one busy SM would have had that many samples. */
static ch_status note_silent_kernels(const struct builder *builder)
{
    enum { SURE_SAMPLES = 10 };
    const struct ch_keyed *functions = &builder->source->spots[CH_SOURCE_FUNCTIONS];
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < functions->list.count; i++) {
        const struct ch_spot *kernel = functions->list.items[i];
        const struct choice *choice =
            ch_keyed_get(&builder->choices, &kernel->key.function, sizeof kernel->key.function);
        if (!kernel->samples &&
            kernel->sampled_launches * choice->shortest_ns >
                SURE_SAMPLES * builder->source->period &&
            !count++)
            first = kernel->key.function;
    }
    return count ? add_note(builder->source,
                            "CUPTI gave no samples of %zu kernel%s that ran long enough, such as "
                            "%.100s. If the run has events, make one without.",
                            count, count == 1 ? "" : "s", first)
                 : CH_OK;
}

static ch_status add_notes(const struct builder *builder)
{
    struct ch_source *source = builder->source;
    uint64_t unplaced = 0;
    for (size_t i = 0; i < source->spots[CH_SOURCE_LINES].list.count; i++) {
        const struct ch_spot *line = source->spots[CH_SOURCE_LINES].list.items[i];
        source->samples += line->samples;
        unplaced += line->has_pc ? line->samples : 0;
    }
    for (size_t i = 0; i < builder->unsampled.list.count; i++) {
        const struct unsampled *unsampled = builder->unsampled.list.items[i];
        CH_TRY(add_note(source, "The PCs of %" PRIu64 " launch%s were not sampled: %s.",
                        unsampled->launches, unsampled->launches == 1 ? "" : "es",
                        unsampled->cause));
    }
    if (builder->unsampled.list.count && source->samples)
        CH_TRY(add_note(source,
                        "Since some launches are missing, compare samples only within a kernel."));
    if (source->losses)
        CH_TRY(add_note(
            source,
            "Some samples were lost, so the counts are too low: the run's errors say why."));
    if (source->dropped)
        CH_TRY(add_note(source,
                        "The GPU dropped %" PRIu64 " samples, and %" PRIu64
                        " are shown: raise PAPI_CUDAHOOK_LINES_PERIOD.",
                        source->dropped, source->samples));
    if (unplaced && percent(unplaced, source->samples) >= 0.5)
        CH_TRY(add_note(source,
                        "%.0f%% of the samples are in code with no line information, and have only "
                        "a kernel and a PC. If that code is yours, compile it with -lineinfo.",
                        percent(unplaced, source->samples)));
    size_t notes = source->notes.count;
    CH_TRY(source->losses ? CH_OK : note_silent_kernels(builder));
    if (builder->has_sampled && !source->samples && !source->losses && notes == source->notes.count)
        return add_note(source, "No sample fell into a selected kernel: select more launches, or "
                                "lower PAPI_CUDAHOOK_LINES_PERIOD.");
    return CH_OK;
}

static int compare_spots(const void *left, const void *right)
{
    const struct ch_spot *a = left, *b = right;
    if (a->samples != b->samples)
        return a->samples > b->samples ? -1 : 1;
    return (a->executed < b->executed) - (a->executed > b->executed);
}

static void put_in_order(struct ch_source *source)
{
    for (size_t level = 0; level < CH_SOURCE_LEVELS; level++)
        ch_keyed_sort(&source->spots[level], compare_spots);
    const struct ch_keyed *functions = &source->spots[CH_SOURCE_FUNCTIONS];
    for (size_t i = 0; i < functions->list.count; i++)
        ((struct ch_spot *)functions->list.items[i])->index = i;
    for (size_t i = 0; i < source->files.list.count; i++)
        ((struct ch_source_file *)source->files.list.items[i])->index = i;
}

static ch_status build(struct builder *builder)
{
    const struct ch_sass_analysis *traces = builder->request.traces;
    CH_TRY(ch_disassembly_read(builder->request.run, &builder->source->disassembly));
    CH_TRY(add_processes(builder));
    for (size_t i = 0; traces && i < traces->kernels.count; i++)
        CH_TRY(add_trace(builder, &traces->kernels.items[i]));
    put_in_order(builder->source);
    return add_notes(builder);
}

ch_status ch_source_build(struct ch_source_request request, struct ch_source *source)
{
    *source = (struct ch_source){0};
    struct builder builder = {.request = request, .source = source};
    ch_status status = build(&builder);
    ch_keyed_free(&builder.unsampled, NULL);
    ch_keyed_free(&builder.choices, NULL);
    return status;
}

ch_status ch_source_read_files(struct ch_source *source, const struct ch_run *run, const char *root)
{
    const char *first_newer = NULL;
    size_t newer = 0;
    for (size_t i = 0; i < source->files.list.count; i++) {
        struct ch_source_file *file = source->files.list.items[i];
        CH_TRY(ch_source_text_read(file->path, root, &file->text));
        /* A compiler that runs inside the program writes its sources during the run. */
        file->is_newer = file->text.changed_realtime_ns > run->start_realtime_ns + run->duration_ns;
        if (file->is_newer && !newer++)
            first_newer = file->path;
    }
    return newer ? add_note(source,
                            "%s%s changed after the run, so the text beside a line's number may be "
                            "another line's.",
                            first_newer, newer > 1 ? " and others" : "")
                 : CH_OK;
}

static void release_file(void *file)
{
    ch_source_text_free(&((struct ch_source_file *)file)->text);
}

void ch_source_free(struct ch_source *source)
{
    for (size_t level = 0; level < CH_SOURCE_LEVELS; level++)
        ch_keyed_free(&source->spots[level], NULL);
    for (size_t i = 0; i < source->notes.count; i++)
        free(source->notes.items[i]);
    ch_vector_free(&source->notes);
    ch_vector_free(&source->reasons);
    ch_keyed_free(&source->files, release_file);
    ch_disassembly_free(&source->disassembly);
}

size_t ch_spot_stall(const struct ch_source *source, const struct ch_spot *spot, size_t rank)
{
    for (size_t i = 0; i < source->reasons.count; i++) {
        size_t ahead = 0;
        for (size_t other = 0; other < source->reasons.count; other++)
            ahead += spot->stalls[other] > spot->stalls[i] ||
                     (spot->stalls[other] == spot->stalls[i] && other < i);
        if (ahead == rank && spot->stalls[i])
            return i;
    }
    return SIZE_MAX;
}

const char *ch_source_place_text(struct ch_source_place place)
{
    return place.file ? ch_source_text_line(&place.file->text, place.line) : NULL;
}
