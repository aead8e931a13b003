#include "services/sass/writer.h"

#include "vendor/zstd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 18, MOST_ITEM_BYTES = 512, PATTERNS = 256, SHORT_PATTERN = 48 };

/* How the lanes' addresses lay around the first. An instruction mostly repeats its last pattern. */
struct pattern {
    uint64_t offsets[CH_LANES];
    int count;
    size_t size;
    uint8_t bytes[MOST_ITEM_BYTES]; /* as it is written */
};

struct ch_sass_writer {
    int file, error;
    ZSTD_CCtx *compressor;
    const struct ch_sass_listing *listing;
    uint64_t *last_address; /* of each static instruction */
    struct pattern patterns[PATTERNS];
    uint32_t next_index, active;
    size_t used;
    char path[PATH_MAX], unfinished_path[PATH_MAX + 8];
    uint8_t plain[BUFFER_BYTES + MOST_ITEM_BYTES], packed[BUFFER_BYTES];
};

static void write_all(struct ch_sass_writer *writer, const void *bytes, size_t size)
{
    for (size_t done = 0; !writer->error && done < size;) {
        ssize_t written = write(writer->file, (const char *)bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            writer->error = errno;
    }
}

static void compress_buffer(struct ch_sass_writer *writer, ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {writer->plain, writer->used, 0};
    for (bool is_done = false; !is_done && !writer->error;) {
        ZSTD_outBuffer out = {writer->packed, sizeof writer->packed, 0};
        size_t left = ch_zstd.ZSTD_compressStream2(writer->compressor, &out, &in, directive);
        if (ch_zstd.ZSTD_isError(left))
            writer->error = ENOMEM;
        write_all(writer, writer->packed, out.pos);
        is_done = directive == ZSTD_e_end ? !left : in.pos == in.size;
    }
    writer->used = 0;
}

/* Where up to MOST_ITEM_BYTES can be put. */
static uint8_t *reserve(struct ch_sass_writer *writer)
{
    if (writer->used >= BUFFER_BYTES)
        compress_buffer(writer, ZSTD_e_continue);
    return writer->plain + writer->used;
}

static uint8_t *encode(uint8_t *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out = (uint8_t)number;
    return out + 1;
}

static void put_number(struct ch_sass_writer *writer, uint64_t number)
{
    writer->used = (size_t)(encode(reserve(writer), number) - writer->plain);
}

/* With their count, so that a later release can add more. */
static void put_numbers(struct ch_sass_writer *writer, const void *numbers, size_t size)
{
    put_number(writer, size / sizeof(uint64_t));
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t number;
        memcpy(&number, (const char *)numbers + at, sizeof number);
        put_number(writer, number);
    }
}

static void put_text(struct ch_sass_writer *writer, const char *text)
{
    put_number(writer, text ? strlen(text) : 0);
    for (; text && *text; text++) {
        *reserve(writer) = (uint8_t)*text;
        writer->used++;
    }
}

static void put_head(struct ch_sass_writer *writer, const struct ch_sass_launch *launch)
{
    static const uint8_t version[4] = {CH_SASS_VERSION};
    write_all(writer, CH_SASS_MAGIC, CH_SASS_MAGIC_BYTES);
    write_all(writer, version, sizeof version);
    put_text(writer, launch->name);
    put_text(writer, launch->symbol);
    put_text(writer, launch->host);
    put_text(writer, launch->refusal);
    put_numbers(writer, &launch->numbers, sizeof launch->numbers);
    size_t count = writer->listing ? writer->listing->instructions.count : 0;
    put_number(writer, count);
    for (size_t i = 0; i < count; i++) {
        const struct ch_instruction *instruction = &writer->listing->instructions.items[i];
        uint64_t numbers[] = {instruction->line, instruction->space, instruction->width};
        put_text(writer, instruction->text);
        put_text(writer, instruction->file);
        put_numbers(writer, numbers, sizeof numbers);
    }
}

static ch_status status_of(const struct ch_sass_writer *writer)
{
    if (!writer->error)
        return CH_OK;
    return ch_fail(CH_ESYSTEM, "cannot write %.400s: %s", writer->path, strerror(writer->error));
}

/* The unfinished file reserves the name. */
static int create_numbered(struct ch_sass_writer *writer, const char *folder,
                           const struct ch_sass_launch *launch, unsigned number)
{
    char suffix[16] = "";
    if (number > 1)
        snprintf(suffix, sizeof suffix, ".%u", number);
    snprintf(writer->path, sizeof writer->path,
             "%s/" CH_SASS_SUBFOLDER "/%s-%" PRIu64 "-%" PRIu64 "%s" CH_SASS_SUFFIX, folder,
             launch->host, launch->numbers.pid, launch->numbers.launch, suffix);
    snprintf(writer->unfinished_path, sizeof writer->unfinished_path, "%s.part", writer->path);
    writer->file = open(writer->unfinished_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->file < 0)
        return errno;
    if (access(writer->path, F_OK) != 0)
        return 0;
    close(writer->file);
    unlink(writer->unfinished_path);
    return EEXIST;
}

/* Process ids repeat, as in containers and after exec. */
static void create_file(struct ch_sass_writer *writer, const char *folder,
                        const struct ch_sass_launch *launch)
{
    snprintf(writer->path, sizeof writer->path, "%s/" CH_SASS_SUBFOLDER, folder);
    (void)mkdir(writer->path, 0777); /* a failure that matters shows below */
    unsigned number = 1;
    do
        writer->error = create_numbered(writer, folder, launch, number++);
    while (writer->error == EEXIST);
}

static void free_writer(struct ch_sass_writer *writer)
{
    ch_zstd.ZSTD_freeCCtx(writer->compressor);
    free(writer->last_address);
    free(writer);
}

ch_status ch_sass_writer_open(const char *folder, const struct ch_sass_launch *launch,
                              const struct ch_sass_listing *listing, struct ch_sass_writer **opened)
{
    CH_TRY(ch_zstd_load());
    struct ch_sass_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return ch_fail_memory();
    writer->listing = listing;
    writer->last_address = calloc(listing ? listing->instructions.count + 1 : 1, sizeof(uint64_t));
    writer->compressor = ch_zstd.ZSTD_createCCtx();
    if (writer->last_address && writer->compressor)
        create_file(writer, folder, launch);
    else
        writer->error = ENOMEM;
    ch_status status = status_of(writer);
    if (status != CH_OK) {
        free_writer(writer);
        return status;
    }
    ch_zstd.ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, 1);
    ch_zstd.ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    put_head(writer, launch);
    *opened = writer;
    return CH_OK;
}

void ch_sass_writer_begin_warp(struct ch_sass_writer *writer, const struct ch_sass_warp *warp)
{
    put_number(writer, CH_SASS_WARP);
    put_numbers(writer, warp, sizeof *warp);
    writer->next_index = 0;
    writer->active = (uint32_t)warp->lanes;
}

static void encode_pattern(struct pattern *pattern, const uint64_t *addresses, int count)
{
    uint64_t stride = addresses[1] - addresses[0], differences = 0;
    for (int i = 0; i < count; i++)
        pattern->offsets[i] = addresses[i] - addresses[0];
    for (int i = 2; i < count; i++)
        differences |= (addresses[i] - addresses[i - 1]) ^ stride;
    uint8_t *out = encode(pattern->bytes, differences ? CH_SASS_SCATTERED : CH_SASS_STRIDED);
    for (int i = 1; i < (differences ? count : 2); i++)
        out = encode(out, ch_zigzag(addresses[i] - addresses[i - 1]));
    pattern->count = count;
    pattern->size = (size_t)(out - pattern->bytes);
}

/* Only whole warps are compared: a loop of fixed length becomes vector code. */
static bool has_pattern(const struct pattern *pattern, const uint64_t *addresses, int count)
{
    uint64_t differences = 0;
    if (count != CH_LANES || pattern->count != CH_LANES)
        return false;
#pragma GCC unroll 16
    for (int i = 0; i < CH_LANES; i++)
        differences |= (addresses[i] - addresses[0]) ^ pattern->offsets[i];
    return !differences;
}

static uint8_t *encode_addresses(struct ch_sass_writer *writer, uint8_t *out,
                                 const struct ch_sass_record *record)
{
    int count = record->accessed == UINT32_MAX ? CH_LANES : __builtin_popcount(record->accessed);
    uint64_t *last = &writer->last_address[record->index];
    out = encode(out, ch_zigzag(record->addresses[0] - *last));
    *last = record->addresses[0];
    if (count == 1)
        return out;
    struct pattern *pattern = &writer->patterns[record->index % PATTERNS];
    if (!has_pattern(pattern, record->addresses, count))
        encode_pattern(pattern, record->addresses, count);
    /* Nearly all are this short, and a copy of fixed length needs no call. */
    if (pattern->size <= SHORT_PATTERN)
        memcpy(out, pattern->bytes, SHORT_PATTERN);
    else
        memcpy(out, pattern->bytes, pattern->size);
    return out + pattern->size;
}

void ch_sass_writer_add(struct ch_sass_writer *writer, const struct ch_sass_record *record)
{
    bool has_space = writer->listing->instructions.items[record->index].space;
    unsigned flags = (record->active != writer->active ? CH_SASS_NEW_ACTIVE : 0) |
                     (record->guarded != record->active ? CH_SASS_OWN_GUARDED : 0) |
                     (has_space && record->accessed != record->guarded ? CH_SASS_OWN_ACCESSED : 0);
    uint64_t jump = ch_zigzag((uint64_t)record->index - writer->next_index);
    uint8_t *out = encode(reserve(writer), (jump << CH_SASS_FLAG_BITS | flags) + 1);
    if (flags & CH_SASS_NEW_ACTIVE)
        out = encode(out, record->active);
    if (flags & CH_SASS_OWN_GUARDED)
        out = encode(out, record->guarded);
    if (flags & CH_SASS_OWN_ACCESSED)
        out = encode(out, record->accessed);
    if (has_space && record->accessed)
        out = encode_addresses(writer, out, record);
    writer->used = (size_t)(out - writer->plain);
    writer->next_index = record->index + 1;
    writer->active = record->active;
}

ch_status ch_sass_writer_end_warp(struct ch_sass_writer *writer)
{
    put_number(writer, CH_SASS_END);
    return status_of(writer);
}

ch_status ch_sass_writer_close(struct ch_sass_writer *writer, const struct ch_sass_totals *totals)
{
    put_number(writer, CH_SASS_END);
    put_text(writer, totals->cut);
    put_numbers(writer, &totals->numbers, sizeof totals->numbers);
    compress_buffer(writer, ZSTD_e_end);
    if (close(writer->file) != 0 && !writer->error)
        writer->error = errno;
    if (!writer->error && rename(writer->unfinished_path, writer->path) != 0)
        writer->error = errno;
    if (writer->error)
        unlink(writer->unfinished_path);
    ch_status status = status_of(writer);
    free_writer(writer);
    return status;
}
