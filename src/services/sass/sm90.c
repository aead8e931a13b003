/*
 * Probes for sm_90.
 *
 * The kernel is written out again after its own end, with a probe before each instruction. Each old
 * place becomes a branch to its probe, and every jump keeps its old target, so return addresses,
 * jump tables and function pointers stay right without being found.
 *
 * A probe uses registers above the kernel's, and uniform registers that the kernel never names. A
 * warp's divergent paths share the latter, so they count its records with no atomic. It changes no
 * predicate. The hardware has no interlocks, so these rules matter:
 * - A probe first waits for all that its instruction waits for: the address may be in flight.
 * - A store reads its registers late. It holds a scoreboard until then, and they are not written
 *   before a wait for that. Sharing the scoreboard with the kernel only lengthens waits.
 * - A result can be used after the stalls named below.
 */
#include "services/sass/arch.h"
#include "services/sass/sm90_encoding.h"

#include <stddef.h>
#include <string.h>

enum {
    NEXT_CYCLE = 1,
    SCOREBOARD_SET = 2,
    RESULT_READY = 6,
    UNIFORM_READY = 13,
};

enum {
    SR_LANE = 0,
    SR_VIRTUAL_ID = 3,
    SR_THREAD = 0x21,
    SR_BLOCK = 0x25,
    SR_SHARED_WINDOW_HIGH = 0x2f,
    SR_SM = 0x43,
    LOCAL_WINDOW_CONSTANT = 0x20,
};

enum { RESERVED_REGISTERS = 2, MOST_REGISTERS = 255, SECTION_ALIGNMENT = 128 };

struct builder {
    const struct ch_code *code;
    const struct ch_probe_plan *plan;
    struct ch_probed_code *out;
    ch_status status;
    unsigned pending_waits; /* for the next instruction */
    unsigned scoreboard;
    unsigned quad, pointer, region; /* four registers, and two pairs */
    unsigned capacity, lane, entry;
    unsigned slots, executed, uniform_scratch; /* uniform registers */
};

static void append(struct builder *b, ch_sm90_word word)
{
    if (b->status == CH_OK)
        b->status = ch_vector_reserve(&b->out->bytes, sizeof word);
    if (b->status != CH_OK)
        return;
    memcpy(b->out->bytes.items + b->out->bytes.count, &word, sizeof word);
    b->out->bytes.count += sizeof word;
}

static void emit(struct builder *b, unsigned stall, ch_sm90_word word)
{
    word = ch_sm90_set(word, SM90_WAIT_MASK, b->pending_waits);
    append(b, ch_sm90_set(word, SM90_STALL, stall));
    b->pending_waits = 0;
}

static void await(struct builder *b)
{
    b->pending_waits |= 1U << b->scoreboard;
}

/* For a result that must be awaited. */
static void emit_load(struct builder *b, ch_sm90_word word)
{
    emit(b, SCOREBOARD_SET, ch_sm90_set(word, SM90_WRITE_SCOREBOARD, b->scoreboard));
}

static uint64_t size_bits(unsigned bytes)
{
    return bytes == 16 ? 0xd00 : bytes == 8 ? 0xb00 : 0x900;
}

static void emit_store(struct builder *b, unsigned offset, unsigned data, unsigned bytes)
{
    ch_sm90_word word =
        ch_sm90_encode(0x386, 0, b->pointer, offset << 8 | data, 0x100000 | size_bits(bytes));
    emit(b, SCOREBOARD_SET, ch_sm90_set(word, SM90_READ_SCOREBOARD, b->scoreboard));
}

static ch_sm90_word load(unsigned d, unsigned address, unsigned offset, unsigned bytes)
{
    return ch_sm90_encode(0x381, d, address, offset << 8, 0x1e0000 | size_bits(bytes));
}

static ch_sm90_word load_constant(unsigned d, unsigned offset)
{
    return ch_sm90_encode(0xb82, d, SM90_RZ, offset << 6, 0x800);
}

static ch_sm90_word read_special(unsigned d, unsigned source)
{
    return ch_sm90_encode(0x919, d, 0, 0, source << 8);
}

static ch_sm90_word move_number(unsigned d, uint32_t number)
{
    return ch_sm90_encode(0x802, d, 0, number, 0xf00);
}

static ch_sm90_word move_uniform(unsigned d, unsigned uniform)
{
    return ch_sm90_encode(0xc02, d, 0, uniform, 0x08000f00);
}

static ch_sm90_word vote(unsigned d, unsigned predicate)
{
    return ch_sm90_encode(0x806, d, 0, 0, 0x000e0100 | predicate << 23);
}

static ch_sm90_word multiply_add(unsigned d, unsigned a, uint32_t number, unsigned c)
{
    return ch_sm90_encode(0x824, d, a, number, 0x078e0200 | c);
}

static ch_sm90_word multiply_add_wide(unsigned d, unsigned a, uint32_t number, unsigned c)
{
    return ch_sm90_encode(0x825, d, a, number, 0x078e0000 | c);
}

static ch_sm90_word shift_right(unsigned d, unsigned source, unsigned bits)
{
    return ch_sm90_encode(0x819, d, SM90_RZ, bits, 0x11600 | source);
}

static ch_sm90_word keep_low_bits(unsigned d, unsigned a, unsigned bits)
{
    return ch_sm90_encode(0x81a, d, a, bits, 0);
}

static ch_sm90_word minimum(unsigned d, unsigned a, unsigned b)
{
    return ch_sm90_encode(0x248, d, a, b, 0x03fe0000);
}

static ch_sm90_word and_uniform(unsigned d, unsigned a, unsigned uniform)
{
    return ch_sm90_encode(0xc12, d, a, uniform, 0x0f8ec0ff);
}

static ch_sm90_word uniform_set(unsigned uniform, uint32_t number)
{
    return ch_sm90_encode(0x882, uniform, 0, number, 0);
}

static ch_sm90_word uniform_add(unsigned uniform, uint32_t number)
{
    return ch_sm90_encode(0x890, uniform, uniform, number, 0x0fffe03f);
}

static ch_sm90_word no_operation(void)
{
    return ch_sm90_encode(0x918, 0, 0, 0, 0);
}

/* Turns three special registers into one index, x running fastest. Uses the quad. */
static void emit_flatten(struct builder *b, unsigned d, unsigned source, const uint32_t size[3])
{
    for (unsigned axis = 0; axis < 3; axis++)
        emit_load(b, read_special(b->quad + axis, source + axis));
    await(b);
    emit(b, RESULT_READY, multiply_add(d, b->quad + 2, size[1], b->quad + 1));
    emit(b, RESULT_READY, multiply_add(d, d, size[0], b->quad));
}

static void emit_find_entry(struct builder *b)
{
    const struct ch_probe_plan *plan = b->plan;
    uint32_t threads = plan->block[0] * plan->block[1] * plan->block[2];
    unsigned warp = b->pointer, number = b->pointer + 1;
    emit_flatten(b, warp, SR_THREAD, plan->block);
    emit(b, RESULT_READY, shift_right(warp, warp, 5));
    emit_flatten(b, b->entry, SR_BLOCK, plan->grid);
    emit(b, NEXT_CYCLE, move_number(number, -plan->first_warp));
    emit(b, RESULT_READY, multiply_add(b->entry, b->entry, (threads - 1) / CH_LANES + 1, warp));
    emit(b, RESULT_READY, multiply_add(b->entry, b->entry, 1, number));
    /* Warps outside the window are spread over the sinks, or their stores would queue. */
    emit(b, RESULT_READY, move_number(number, plan->warp_count));
    emit(b, RESULT_READY, keep_low_bits(warp, b->entry, __builtin_ctz(CH_SINK_ENTRIES)));
    emit(b, RESULT_READY, multiply_add(number, warp, 1, number));
    emit(b, RESULT_READY, minimum(b->entry, b->entry, number));
}

static void emit_point_at_entry(struct builder *b)
{
    emit(b, NEXT_CYCLE, move_number(b->pointer, (uint32_t)b->plan->table));
    emit(b, RESULT_READY, move_number(b->pointer + 1, (uint32_t)(b->plan->table >> 32)));
    emit(b, RESULT_READY,
         multiply_add_wide(b->pointer, b->entry, sizeof(struct ch_warp_entry), b->pointer));
}

static void emit_prologue(struct builder *b)
{
    emit(b, NEXT_CYCLE, uniform_set(b->slots, 0));
    emit(b, NEXT_CYCLE, uniform_set(b->executed, 0));
    emit_find_entry(b);
    emit_point_at_entry(b);
    emit_load(b, load(b->region, b->pointer, offsetof(struct ch_warp_entry, region), 8));
    emit_load(b, load(b->capacity, b->pointer, offsetof(struct ch_warp_entry, capacity), 4));
    emit_load(b, read_special(b->lane, SR_LANE));
    emit_load(b, load_constant(b->quad, LOCAL_WINDOW_CONSTANT));
    emit_load(b, load_constant(b->quad + 1, LOCAL_WINDOW_CONSTANT + 4));
    emit_load(b, read_special(b->quad + 2, SR_SHARED_WINDOW_HIGH));
    emit(b, UNIFORM_READY, vote(b->quad + 3, SM90_ALWAYS));
    await(b);
    emit_store(b, offsetof(struct ch_warp_entry, local_window), b->quad, 16);
    await(b);
    emit_load(b, read_special(b->quad, SR_SM));
    emit_load(b, read_special(b->quad + 1, SR_VIRTUAL_ID));
    await(b);
    emit(b, RESULT_READY, shift_right(b->quad + 1, b->quad + 1, 8));
    emit(b, RESULT_READY, keep_low_bits(b->quad + 1, b->quad + 1, 7));
    emit_store(b, offsetof(struct ch_warp_entry, sm), b->quad, 8);
}

/* Before every EXIT, taken or not: the last store holds the totals. */
static void emit_totals(struct builder *b)
{
    await(b);
    emit_point_at_entry(b);
    emit(b, NEXT_CYCLE, move_uniform(b->quad, b->slots));
    emit(b, RESULT_READY, move_uniform(b->quad + 1, b->executed));
    emit_store(b, offsetof(struct ch_warp_entry, slots), b->quad, 8);
}

static bool has_uniform_guard(const char *text)
{
    return !strncmp(text, "@UP", 3) || !strncmp(text, "@!UP", 4);
}

/* Expects the active mask in the quad. */
static void emit_guard_mask(struct builder *b, ch_sm90_word word, const char *text)
{
    unsigned guard = (unsigned)ch_sm90_get(word, SM90_GUARD);
    if (!has_uniform_guard(text)) {
        emit(b, NEXT_CYCLE, vote(b->quad + 2, guard));
        return;
    }
    emit(b, UNIFORM_READY, uniform_set(b->uniform_scratch, 0));
    emit(b, UNIFORM_READY, ch_sm90_set(uniform_set(b->uniform_scratch, ~0U), SM90_GUARD, guard));
    emit(b, NEXT_CYCLE, and_uniform(b->quad + 2, b->quad + 1, b->uniform_scratch));
}

static void emit_extra(struct builder *b, const struct ch_address_form *form)
{
    if (form->uniform != CH_NO_REGISTER)
        emit(b, NEXT_CYCLE, move_uniform(b->quad + 3, (unsigned)form->uniform));
    else if (form->predicate != CH_NO_REGISTER)
        emit(b, RESULT_READY,
             vote(b->quad + 3,
                  (unsigned)form->predicate | (form->is_predicate_negated ? SM90_NEGATED : 0)));
}

static void emit_lanes(struct builder *b, const struct ch_address_form *form)
{
    unsigned bytes = form->is_wide ? 8 : 4;
    await(b);
    emit(b, RESULT_READY, multiply_add_wide(b->pointer, b->lane, bytes, b->pointer));
    emit_store(b, sizeof(struct ch_raw_record), (unsigned)form->base, bytes);
    /* The instruction, or one after it, may overwrite its base register. */
    await(b);
    emit(b, NEXT_CYCLE, no_operation());
}

static ch_status emit_record(struct builder *b, size_t index, ch_sm90_word word)
{
    const struct ch_instruction *instruction = &b->code->listing->instructions.items[index];
    struct ch_address_form address;
    const struct ch_address_form *form = instruction->space ? &address : NULL;
    if (form)
        CH_TRY(ch_syntax_address(instruction->text, &address));
    b->pending_waits = (unsigned)ch_sm90_get(word, SM90_WAIT_MASK);
    await(b);
    emit(b, 2, move_uniform(b->pointer, b->slots));
    emit(b, NEXT_CYCLE, uniform_add(b->slots, ch_record_slots(form)));
    emit(b, NEXT_CYCLE, uniform_add(b->executed, 1));
    emit(b, NEXT_CYCLE, vote(b->quad + 1, SM90_ALWAYS));
    emit_guard_mask(b, word, instruction->text);
    emit(b, 2, minimum(b->pointer, b->pointer, b->capacity));
    emit(b, RESULT_READY - 2, move_number(b->quad, CH_RECORD_MARK + (uint32_t)index));
    if (form)
        emit_extra(b, form);
    emit(b, RESULT_READY, multiply_add_wide(b->pointer, b->pointer, CH_SLOT_BYTES, b->region));
    emit_store(b, 0, b->quad, sizeof(struct ch_raw_record));
    if (ch_record_slots(form) > 1)
        emit_lanes(b, form);
    return CH_OK;
}

static ch_status check_instruction(const struct ch_code *code, size_t index)
{
    const char *text = code->listing->instructions.items[index].text;
    if (ch_syntax_is(text, "USETMAXREG"))
        return ch_fail(CH_ENOSUPPORT, "it changes its register count as it runs (setmaxnreg)");
    if (ch_syntax_is(text, "CALL") && ch_syntax_has_modifier(text, "ABS") &&
        !code->calls_driver[index])
        return ch_fail(CH_ENOSUPPORT, "it calls a function that was compiled separately");
    return CH_OK;
}

static ch_sm90_word word_at(const struct ch_code *code, size_t index)
{
    ch_sm90_word word;
    memcpy(&word, code->bytes + index * sizeof word, sizeof word);
    return word;
}

static ch_status emit_instruction(struct builder *b, size_t index)
{
    const struct ch_instruction *instruction = &b->code->listing->instructions.items[index];
    struct ch_probed_code *out = b->out;
    size_t home = index * CH_INSTRUCTION_BYTES;
    ch_sm90_word word = word_at(b->code, index);
    ch_sm90_word branch = ch_sm90_branch(home, out->bytes.count);
    CH_TRY(check_instruction(b->code, index));
    memcpy(out->bytes.items + home, &branch, sizeof branch);
    if (index == 0)
        emit_prologue(b);
    if (index >= b->plan->begin && index < b->plan->end)
        CH_TRY(emit_record(b, index, word));
    else
        emit(b, UNIFORM_READY, uniform_add(b->executed, 1));
    if (ch_syntax_is(instruction->text, "EXIT"))
        emit_totals(b);
    CH_TRY(ch_sm90_move(&word, instruction, home, out->bytes.count));
    CH_TRY(ch_vector_push(&out->moved_to, (uint32_t)out->bytes.count));
    append(b, word);
    return b->status;
}

/* The instruction cache reads ahead. */
static void emit_padding(struct builder *b)
{
    append(b, ch_sm90_branch(b->out->bytes.count, b->out->bytes.count));
    size_t end = (b->out->bytes.count / SECTION_ALIGNMENT + 2) * SECTION_ALIGNMENT;
    while (b->status == CH_OK && b->out->bytes.count < end)
        append(b, no_operation());
}

static ch_status choose_registers(struct builder *b)
{
    unsigned count = b->code->registers;
    unsigned first = (CH_MAX(count, RESERVED_REGISTERS) - RESERVED_REGISTERS + 1) & ~1U;
    b->pointer = first % 4 ? first : first + 4;
    b->quad = first % 4 ? first + 2 : first;
    b->region = first + 6;
    b->capacity = first + 8;
    b->lane = first + 9;
    b->entry = first + 10;
    b->out->registers = b->entry + 1 + RESERVED_REGISTERS;
    if (count > MOST_REGISTERS || b->out->registers > MOST_REGISTERS)
        return ch_fail(CH_ENOSUPPORT,
                       "no free registers: it has %u, and with probes needs %u of %d", count,
                       b->out->registers, MOST_REGISTERS);
    return CH_OK;
}

/* A name may stand for several registers, but any that matters is also written, at most four at a
 * time. */
static uint64_t uniform_registers_of(const char *text)
{
    uint64_t used = 0;
    for (unsigned number; ch_syntax_next_register(&text, "UR", &number);)
        used |= UINT64_C(0xf) << (number % 64);
    return used;
}

static ch_status choose_uniform_registers(struct builder *b)
{
    const struct ch_sass_listing *listing = b->code->listing;
    uint64_t used = UINT64_C(1) << SM90_URZ | 0xf; /* the first four belong to the driver */
    size_t needed = 2;
    for (size_t i = 0; i < listing->instructions.count; i++) {
        used |= uniform_registers_of(listing->instructions.items[i].text);
        if (has_uniform_guard(listing->instructions.items[i].text))
            needed = 3;
    }
    unsigned *chosen[] = {&b->slots, &b->executed, &b->uniform_scratch};
    for (size_t i = 0; i < needed; i++) {
        if (!~used)
            return ch_fail(CH_ENOSUPPORT, "no free uniform registers: probes need %zu", needed);
        *chosen[i] = 63 - (unsigned)__builtin_clzll(~used);
        used |= UINT64_C(1) << *chosen[i];
    }
    return CH_OK;
}

static unsigned least_used_scoreboard(const struct ch_code *code)
{
    size_t uses[SM90_NO_SCOREBOARD + 1] = {0};
    for (size_t i = 0; i < code->listing->instructions.count; i++) {
        uses[ch_sm90_get(word_at(code, i), SM90_WRITE_SCOREBOARD)]++;
        uses[ch_sm90_get(word_at(code, i), SM90_READ_SCOREBOARD)]++;
    }
    unsigned best = 0;
    for (unsigned i = 1; i < SM90_SCOREBOARDS; i++)
        best = uses[i] <= uses[best] ? i : best;
    return best;
}

static ch_status add_probes(const struct ch_code *code, const struct ch_probe_plan *plan,
                            struct ch_probed_code *probed)
{
    size_t count = code->listing->instructions.count;
    struct builder builder = {code, plan, probed, .scoreboard = least_used_scoreboard(code)};
    CH_TRY(choose_registers(&builder));
    CH_TRY(choose_uniform_registers(&builder));
    CH_TRY(ch_vector_reserve(&probed->bytes, count * CH_INSTRUCTION_BYTES));
    probed->bytes.count = count * CH_INSTRUCTION_BYTES;
    for (size_t i = 0; i < count; i++)
        CH_TRY(emit_instruction(&builder, i));
    emit_padding(&builder);
    return builder.status;
}

const struct ch_arch ch_sm90 = {90, add_probes};
