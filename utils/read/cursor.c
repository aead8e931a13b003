/*
 * Records from a file, through a cache of its blocks. The file is not mapped: that would count
 * against memory, and turn a file that shrinks, or a network's fault, into SIGBUS.
 */
#include "read/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_SIZE = 16 << 10, BLOCK_COUNT = 512 };

struct block {
    uint64_t start, size;
    char bytes[BLOCK_SIZE];
};

struct ch_cursor {
    const struct ch_process *process;
    int descriptor, error;
    uint64_t offset;
    bool has_sought; /* until then, one block is enough */
    struct block *blocks;
    CH_VECTOR(char) joined; /* a record that lies across blocks */
};

static const uint16_t known_sizes[CH_RECORD_TYPE_COUNT] = {
#define X(number, NAME, name) [number] = sizeof(struct ch_record_##name),
    CH_RECORD_TYPES(X)
#undef X
};

ch_status ch_cursor_open(const struct ch_process *process, struct ch_cursor **cursor)
{
    int descriptor = open(process->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return ch_fail(CH_ESYSTEM, "cannot read %s: %s", process->path, strerror(errno));
    size_t block_count = CH_MIN(process->data_end / BLOCK_SIZE + 1, BLOCK_COUNT);
    struct block *blocks = calloc(block_count, sizeof *blocks);
    *cursor = blocks ? malloc(sizeof **cursor) : NULL;
    if (!*cursor) {
        free(blocks);
        close(descriptor);
        return ch_fail_memory();
    }
    **cursor = (struct ch_cursor){.process = process,
                                  .descriptor = descriptor,
                                  .offset = process->data_start,
                                  .blocks = blocks};
    return CH_OK;
}

ch_status ch_cursor_close(struct ch_cursor *cursor)
{
    if (!cursor)
        return CH_OK;
    ch_status status = CH_OK;
    if (cursor->error)
        status = ch_fail(CH_ESYSTEM, "cannot read %s: %s", cursor->process->path,
                         strerror(cursor->error));
    close(cursor->descriptor);
    ch_vector_free(&cursor->joined);
    free(cursor->blocks);
    free(cursor);
    return status;
}

void ch_cursor_seek(struct ch_cursor *cursor, uint64_t offset)
{
    cursor->offset = offset & ~(uint64_t)(CH_RECORD_ALIGNMENT - 1);
    cursor->has_sought = true;
}

static bool read_exactly(struct ch_cursor *cursor, char *to, size_t size, uint64_t offset)
{
    while (size) {
        ssize_t length = pread(cursor->descriptor, to, size, (off_t)offset);
        if (length < 0 && errno == EINTR)
            continue;
        if (length <= 0) {
            cursor->error = length ? errno : ENODATA;
            return false;
        }
        to += length;
        offset += (size_t)length;
        size -= (size_t)length;
    }
    return true;
}

static const char *read_across_blocks(struct ch_cursor *cursor, size_t size)
{
    if (ch_vector_reserve(&cursor->joined, size) != CH_OK)
        cursor->error = ENOMEM;
    else if (read_exactly(cursor, cursor->joined.items, size, cursor->offset))
        return cursor->joined.items;
    return NULL;
}

/* The bytes at the cursor, or NULL if the data end before them. */
static const char *peek(struct ch_cursor *cursor, size_t size)
{
    uint64_t end = cursor->process->data_end;
    if (cursor->offset > end || size > end - cursor->offset)
        return NULL;
    size_t within = cursor->offset % BLOCK_SIZE;
    if (within + size > BLOCK_SIZE)
        return read_across_blocks(cursor, size);
    uint64_t start = cursor->offset - within;
    struct block *block =
        &cursor->blocks[cursor->has_sought ? start / BLOCK_SIZE % BLOCK_COUNT : 0];
    if (block->start != start || !block->size) {
        size_t wanted = CH_MIN(end - start, BLOCK_SIZE);
        block->start = start;
        block->size = read_exactly(cursor, block->bytes, wanted, start) ? wanted : 0;
    }
    return block->size ? block->bytes + within : NULL;
}

static const char *peek_record(struct ch_cursor *cursor, struct ch_record_header *header)
{
    const char *bytes = peek(cursor, sizeof *header);
    if (!bytes)
        return NULL;
    memcpy(header, bytes, sizeof *header);
    bool is_sound = header->type && header->fixed_size >= sizeof *header &&
                    header->fixed_size % CH_RECORD_ALIGNMENT == 0 &&
                    header->fixed_size <= header->size && header->size <= CH_MAX_RECORD_SIZE;
    return is_sound ? peek(cursor, header->size) : NULL;
}

bool ch_cursor_next(struct ch_cursor *cursor, struct ch_record *record)
{
    struct ch_record_header header;
    const char *bytes = NULL;
    do {
        bytes = peek_record(cursor, &header);
        if (!bytes)
            return false;
        record->offset = cursor->offset;
        cursor->offset += (header.size + CH_RECORD_ALIGNMENT - 1) & -CH_RECORD_ALIGNMENT;
    } while (header.type >= CH_RECORD_TYPE_COUNT || !known_sizes[header.type]);

    /* A later release's fields are left out, and those that an earlier one lacked are 0. */
    size_t known = known_sizes[header.type], present = CH_MIN(known, header.fixed_size);
    memcpy(record, bytes, present);
    if (present < known)
        memset((char *)record + present, 0, known - present);
    record->tail = bytes + header.fixed_size;
    record->tail_size = header.size - header.fixed_size;
    return true;
}

ch_status ch_cursor_read_at(struct ch_cursor *cursor, uint64_t offset, struct ch_record *record)
{
    ch_cursor_seek(cursor, offset);
    if (!ch_cursor_next(cursor, record))
        return ch_fail(CH_ESYSTEM, "%s changed while it was read", cursor->process->path);
    return CH_OK;
}

ch_status ch_process_each(const struct ch_process *process, enum ch_record_type type,
                          ch_record_visitor *visit, void *context)
{
    if (type && !process->counts[type])
        return CH_OK;
    struct ch_cursor *cursor = NULL;
    struct ch_record record;
    ch_status status = ch_cursor_open(process, &cursor);
    while (status == CH_OK && ch_cursor_next(cursor, &record))
        if (!type || record.header.type == type)
            status = visit(context, process, &record);
    ch_status closed = ch_cursor_close(cursor);
    return status == CH_OK ? closed : status;
}

ch_status ch_run_each(const struct ch_run *run, enum ch_record_type type, ch_record_visitor *visit,
                      void *context)
{
    for (size_t i = 0; i < run->processes.count; i++)
        CH_TRY(ch_process_each(&run->processes.items[i], type, visit, context));
    return CH_OK;
}
