#include "read/sass_reader.h"

#include "services/sass/listing.h"
#include "vendor/zstd.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 17, MOST_TEXT_BYTES = 1 << 20, MOST_NUMBERS = 256, MOST_WIDTH = 32 };

struct ch_sass_input {
    FILE *file;
    ZSTD_DCtx *decompressor;
    const char *path;
    const char *problem; /* the first; every later read gives 0 */
    bool has_ended;      /* the checksum has been verified */
    CH_VECTOR(char *) texts;
    uint64_t *last_address;
    uint32_t next_index, active;
    uint64_t records;
    ZSTD_inBuffer packed, plain;
    uint8_t packed_bytes[BUFFER_BYTES], plain_bytes[BUFFER_BYTES];
};

static const char damaged[] = "it is damaged";

static bool fail(struct ch_sass_input *in, const char *problem)
{
    if (!in->problem)
        in->problem = problem;
    in->plain.size = in->plain.pos = 0;
    return false;
}

static bool refill(struct ch_sass_input *in)
{
    ZSTD_outBuffer out = {in->plain_bytes, BUFFER_BYTES, 0};
    while (!in->problem && !in->has_ended && !out.pos) {
        if (in->packed.pos == in->packed.size)
            in->packed = (ZSTD_inBuffer){in->packed_bytes,
                                         fread(in->packed_bytes, 1, BUFFER_BYTES, in->file), 0};
        size_t hint = ch_zstd.ZSTD_decompressStream(in->decompressor, &out, &in->packed);
        if (ch_zstd.ZSTD_isError(hint))
            return fail(in, damaged);
        in->has_ended = !hint;
        if (hint && !in->packed.size && !out.pos)
            return fail(in, "it ends too soon");
    }
    in->plain = (ZSTD_inBuffer){in->plain_bytes, out.pos, 0};
    return out.pos;
}

static inline uint8_t get_byte(struct ch_sass_input *in)
{
    if (in->plain.pos == in->plain.size && !refill(in))
        return fail(in, damaged);
    return in->plain_bytes[in->plain.pos++];
}

static inline uint64_t get_number(struct ch_sass_input *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = get_byte(in);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return fail(in, damaged);
}

static uint64_t get_at_most(struct ch_sass_input *in, uint64_t most)
{
    uint64_t number = get_number(in);
    return number <= most ? number : fail(in, damaged);
}

/* Passes over those that a later release has added. */
static void get_numbers(struct ch_sass_input *in, void *numbers, size_t size)
{
    memset(numbers, 0, size);
    size_t count = get_at_most(in, MOST_NUMBERS);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = get_number(in);
        if (i < size / sizeof number)
            memcpy((char *)numbers + i * sizeof number, &number, sizeof number);
    }
}

/* To be freed; NULL only after a failure. */
static char *get_text(struct ch_sass_input *in)
{
    size_t length = get_at_most(in, MOST_TEXT_BYTES);
    char *text = calloc(length + 1, 1);
    if (!text)
        fail(in, strerror(ENOMEM));
    for (size_t i = 0; text && i < length; i++)
        text[i] = (char)get_byte(in);
    return text;
}

static const char *get_kept_text(struct ch_sass_input *in)
{
    char *text = get_text(in);
    if (text && ch_vector_push(&in->texts, text) == CH_OK)
        return text;
    free(text);
    fail(in, strerror(ENOMEM));
    return "";
}

static void get_instruction(struct ch_sass_input *in, struct ch_sass_listing *listing)
{
    struct ch_instruction instruction = {.text = get_text(in), .target = CH_NO_TARGET};
    char *file = get_text(in);
    uint64_t numbers[3];
    get_numbers(in, numbers, sizeof numbers);
    if (numbers[1] > CH_SPACE_GENERIC || numbers[2] > MOST_WIDTH || !numbers[1] != !numbers[2])
        fail(in, damaged);
    instruction.line = (unsigned)numbers[0];
    instruction.space = (enum ch_space)numbers[1];
    instruction.width = (unsigned)numbers[2];
    if (in->problem || ch_sass_listing_add_file(listing, file, &instruction.file) != CH_OK ||
        ch_vector_push(&listing->instructions, instruction) != CH_OK) {
        fail(in, strerror(ENOMEM));
        free(instruction.text);
    }
    free(file);
}

static void get_head(struct ch_sass_reader *reader)
{
    struct ch_sass_input *in = reader->input;
    uint8_t head[CH_SASS_MAGIC_BYTES + 4];
    static const uint8_t version[4] = {CH_SASS_VERSION};
    if (fread(head, sizeof head, 1, in->file) != 1 ||
        memcmp(head, CH_SASS_MAGIC, CH_SASS_MAGIC_BYTES) != 0)
        fail(in, "it is not an instruction trace");
    else if (memcmp(head + CH_SASS_MAGIC_BYTES, version, sizeof version) != 0)
        fail(in, "it was written by a later release of cudahook");
    reader->launch.name = get_kept_text(in);
    reader->launch.symbol = get_kept_text(in);
    reader->launch.host = get_kept_text(in);
    reader->launch.refusal = get_kept_text(in);
    get_numbers(in, &reader->launch.numbers, sizeof reader->launch.numbers);
    for (uint64_t left = get_number(in); left && !in->problem; left--)
        get_instruction(in, &reader->listing);
    in->last_address = calloc(reader->listing.instructions.count + 1, sizeof(uint64_t));
    if (!in->last_address)
        fail(in, strerror(ENOMEM));
}

ch_status ch_sass_reader_open(struct ch_sass_reader *reader, const char *path)
{
    *reader = (struct ch_sass_reader){.totals.cut = ""};
    CH_TRY(ch_zstd_load());
    struct ch_sass_input *in = reader->input = calloc(1, sizeof *in);
    if (!in || !(in->decompressor = ch_zstd.ZSTD_createDCtx()))
        return ch_fail_memory();
    in->path = path;
    in->file = fopen(path, "rbe");
    if (!in->file)
        return ch_fail(CH_ESYSTEM, "cannot read %.400s: %s", path, strerror(errno));
    get_head(reader);
    return ch_sass_reader_status(reader);
}

bool ch_sass_reader_next_warp(struct ch_sass_reader *reader, struct ch_sass_warp *warp)
{
    struct ch_sass_input *in = reader->input;
    if (get_at_most(in, CH_SASS_WARP) == CH_SASS_WARP) {
        get_numbers(in, warp, sizeof *warp);
        in->next_index = 0;
        in->active = (uint32_t)warp->lanes;
        return !in->problem;
    }
    reader->totals.cut = get_kept_text(in);
    get_numbers(in, &reader->totals.numbers, sizeof reader->totals.numbers);
    while (refill(in)) /* up to the checksum */
        continue;
    if (reader->totals.numbers.reported != in->records)
        fail(in, damaged);
    return false;
}

static void get_addresses(struct ch_sass_input *in, struct ch_sass_record *record)
{
    uint64_t *addresses = record->addresses, stride = 0;
    int count = __builtin_popcount(record->accessed);
    addresses[0] = in->last_address[record->index] += ch_unzigzag(get_number(in));
    bool is_scattered = count > 1 && get_at_most(in, CH_SASS_SCATTERED);
    for (int i = 1; i < count; i++) {
        if (i == 1 || is_scattered)
            stride = ch_unzigzag(get_number(in));
        addresses[i] = addresses[i - 1] + stride;
    }
}

bool ch_sass_reader_next_record(struct ch_sass_reader *reader, struct ch_sass_record *record)
{
    struct ch_sass_input *in = reader->input;
    uint64_t head = get_number(in);
    if (head-- == CH_SASS_END)
        return false;
    uint64_t index = in->next_index + ch_unzigzag(head >> CH_SASS_FLAG_BITS);
    if (index >= reader->listing.instructions.count)
        return fail(in, damaged);
    if (head & CH_SASS_NEW_ACTIVE)
        in->active = (uint32_t)get_number(in);
    record->index = (uint32_t)index;
    record->active = in->active;
    record->guarded = head & CH_SASS_OWN_GUARDED ? (uint32_t)get_number(in) : record->active;
    record->accessed = head & CH_SASS_OWN_ACCESSED ? (uint32_t)get_number(in) : record->guarded;
    if (!reader->listing.instructions.items[index].space)
        record->accessed = 0;
    if (record->accessed)
        get_addresses(in, record);
    in->next_index = record->index + 1;
    in->records++;
    return !in->problem;
}

ch_status ch_sass_reader_status(const struct ch_sass_reader *reader)
{
    const struct ch_sass_input *in = reader->input;
    return in->problem ? ch_fail(CH_EFORMAT, "cannot read %.400s: %s", in->path, in->problem)
                       : CH_OK;
}

void ch_sass_reader_close(struct ch_sass_reader *reader)
{
    struct ch_sass_input *in = reader->input;
    ch_sass_listing_free(&reader->listing);
    reader->input = NULL;
    if (!in)
        return;
    for (size_t i = 0; i < in->texts.count; i++)
        free(in->texts.items[i]);
    ch_vector_free(&in->texts);
    if (in->file)
        fclose(in->file);
    ch_zstd.ZSTD_freeDCtx(in->decompressor);
    free(in->last_address);
    free(in);
}
