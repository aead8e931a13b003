#include "services/lines/sums.h"

#include "base/clock.h"
#include "base/demangle.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/vector.h"
#include "record/writer.h"
#include "services/lines/code.h"

#include <string.h>

struct instruction {
    struct ch_record_pc record;
    CH_VECTOR(struct ch_stall_count) stalls; /* few, and none once they are written */
};

struct function {
    ch_string_id name, symbol;
    struct ch_map instructions; /* by offset */
};

static struct ch_map functions; /* by checksum and symbol */
static CH_VECTOR(struct instruction *) unwritten;
static uint64_t first_ns, written_ns;

static void *add_zeroed(struct ch_map *map, uint64_t key, size_t size)
{
    void *item = calloc(1, size);
    if (item && ch_map_put(map, key, item) == CH_OK)
        return item;
    free(item);
    return NULL;
}

static struct function *find_function(const struct ch_pc_samples *samples)
{
    uint64_t key = samples->code ^ ch_hash_text(samples->symbol);
    struct function *function = ch_map_get(&functions, key);
    if (function || !(function = add_zeroed(&functions, key, sizeof *function)))
        return function;
    char *name = ch_demangle(samples->symbol);
    function->symbol = ch_store_string(samples->symbol);
    function->name = name ? ch_store_string(name) : function->symbol;
    free(name);
    return function;
}

static struct instruction *find_instruction(const struct ch_pc_samples *samples)
{
    struct function *function = find_function(samples);
    if (!function)
        return NULL;
    struct instruction *found = ch_map_get(&function->instructions, samples->offset);
    if (found || !(found = add_zeroed(&function->instructions, samples->offset, sizeof *found)))
        return found;
    found->record = (struct ch_record_pc){.code = samples->code,
                                          .offset = samples->offset,
                                          .name = function->name,
                                          .symbol = function->symbol};
    ch_lines_code_locate(samples->symbol, &found->record);
    return found;
}

static ch_status add_stall(struct instruction *instruction, uint32_t id, uint64_t samples)
{
    for (size_t i = 0; i < instruction->stalls.count; i++) {
        if (instruction->stalls.items[i].id == id) {
            instruction->stalls.items[i].samples += samples;
            return CH_OK;
        }
    }
    CH_TRY(ch_vector_reserve(&instruction->stalls, 1));
    if (!instruction->stalls.count)
        CH_TRY(ch_vector_push(&unwritten, instruction));
    return ch_vector_push(&instruction->stalls,
                          (struct ch_stall_count){.id = id, .samples = samples});
}

void ch_lines_sums_add(const struct ch_pc_samples *samples)
{
    struct instruction *instruction = find_instruction(samples);
    for (uint32_t id = 0; id < CH_MOST_STALLS; id++)
        if (samples->stalls[id] &&
            (!instruction || add_stall(instruction, id, samples->stalls[id]) != CH_OK))
            ch_store_dropped("out of host memory for PC samples", samples->stalls[id]);
    if (instruction)
        instruction->record.not_issued += samples->not_issued;
}

void ch_lines_sums_write(void)
{
    for (size_t i = 0; i < unwritten.count; i++) {
        struct instruction *instruction = unwritten.items[i];
        ch_store_write_with(&instruction->record, instruction->stalls.items,
                            instruction->stalls.count * sizeof *instruction->stalls.items);
        instruction->record.not_issued = 0;
        ch_vector_free(&instruction->stalls);
    }
    written_ns = unwritten.count ? ch_now_ns() : written_ns;
    first_ns = first_ns ? first_ns : written_ns;
    unwritten.count = 0;
}

/* A process that is killed loses at most this share of its samples. */
void ch_lines_sums_write_if_due(void)
{
    enum { ONE_IN = 10 };
    if (ch_now_ns() - written_ns >= (written_ns - first_ns) / ONE_IN)
        ch_lines_sums_write();
}
