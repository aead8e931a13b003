/*
 * Reads a run folder. Opening it scans each file once, and keeps only what records refer to: names,
 * devices and events. The records themselves are streamed: see also read/rows.h.
 *
 * A file that was cut short or damaged is read as far as it makes sense, and is not `complete`.
 * Numbers in records are as the file has them: check any before using it as an index.
 */
#ifndef CH_READER_H
#define CH_READER_H

#include "base/hash.h"
#include "base/map.h"
#include "base/status.h"
#include "base/vector.h"
#include "format/records.h"

#include <stdbool.h>

struct ch_record {
    union {
        struct ch_record_header header;
        struct {
            struct ch_record_header span_header;
            struct ch_gpu_span span; /* of a kernel, copy or fill */
        };
#define X(number, NAME, name) struct ch_record_##name name;
        CH_RECORD_TYPES(X)
#undef X
    };
    const void *tail; /* aligned for a double; good until the next record is read */
    size_t tail_size;
    uint64_t offset; /* in the file, for ch_cursor_seek() */
};

struct ch_recipe;

struct ch_run_event {
    const char *name, *unit;
    uint32_t flags;
};

struct ch_process {
    size_t index; /* in the run */
    char *path;
    struct ch_record_process info; /* its texts end in a NUL */
    char *command;                 /* the arguments, with spaces between */
    char *quoted_command;          /* the same, as a shell needs them */
    bool complete;
    bool lacks_page_faults;   /* it has a CH_MOVED_MANAGED */
    bool has_patched_kernels; /* it has a CH_PATCHED_KERNELS */
    bool has_range_values;    /* it has a CH_MEASURED_IN_RANGE */
    const char *filter;       /* NULL unless only some launches were asked for */
    uint64_t dropped;
    uint64_t counts[CH_RECORD_TYPE_COUNT];
    uint64_t first_ns, last_ns; /* the span of its records, on its own clock */
    CH_VECTOR(struct ch_record_device) devices;

    /* The rest is the reader's own. */
    uint64_t clock_shift, data_start, data_end;
    struct ch_map strings, scopes, names, terms;
    struct ch_map recipes; /* by the run's column */
    CH_VECTOR(struct ch_record_event) events;
    CH_VECTOR(size_t) event_columns;
    CH_VECTOR(struct ch_record_term) term_records;
    CH_VECTOR(struct ch_record_recipe) recipe_records;
};

/* Something that belongs to the run, and could not be read at all. */
struct ch_run_gap {
    char *subject; /* a file, or such as "ranks 2, 5-7" */
    char *message; /* a sentence that names it */
};

struct ch_run {
    CH_VECTOR(struct ch_process) processes; /* by rank, host and start */
    CH_VECTOR(struct ch_run_event) events;  /* of all processes, in the order asked for */
    uint64_t start_realtime_ns;             /* the date of time 0 */
    uint64_t duration_ns;
    CH_VECTOR(struct ch_run_gap) gaps;
    bool omits_ranges;
};

/* Takes a folder or one file. Fails if no file can be read, or one is of a newer version. */
ch_status ch_run_open(const char *path, struct ch_run **run);

/* The same, in memory that does not grow with the names of NVTX ranges: those are all "", and every
 * call is outside them. */
ch_status ch_run_open_without_ranges(const char *path, struct ch_run **run);
void ch_run_close(struct ch_run *run);

/* The first that launched a kernel, or else the first. A launcher or a daemon may start CUDA too.
 */
const struct ch_process *ch_run_main_process(const struct ch_run *run);

#define CH_INCOMPLETE_REASON                                                                       \
    "its process is still running, did not exit normally, or could not write"

/* Whether any process has that. */
bool ch_run_lacks_page_faults(const struct ch_run *run);
bool ch_run_has_patched_kernels(const struct ch_run *run);
bool ch_run_has_range_values(const struct ch_run *run);

/* Why the kernels' times are not the program's own, or NULL. */
const char *ch_run_time_caveat(const struct ch_run *run);

/* Logs a line for each gap, each process that is incomplete or dropped records, and for times that
 * are not the program's own. */
void ch_run_warn(const struct ch_run *run);

/* Puts a time on the clock that all processes share, which starts at 0. A time of 0 was not
 * known, and stays 0. */
static inline uint64_t ch_process_time(const struct ch_process *process, uint64_t ns)
{
    return ns ? ns + process->clock_shift : 0;
}

/* Never NULL, and good until the run is closed. It may hold any bytes, UTF-8 or not. */
const char *ch_process_string(const struct ch_process *process, ch_string_id id);

/* The innermost range of a scope, or NULL for none. Following `parent` always ends. */
const struct ch_record_scope *ch_process_scope(const struct ch_process *process, ch_scope_id id);

/* The name of the scope's innermost range in that domain, or "". */
const char *ch_process_innermost(const struct ch_process *process, ch_scope_id id,
                                 const char *domain);

/* The names of a scope's ranges, outermost first, as "step/domain@layer". Cut to fit `size`. */
const char *ch_process_scope_path(const struct ch_process *process, ch_scope_id id, char *path,
                                  size_t size);

/* "" if it has none. `domain` is 0 except for a category. */
const char *ch_process_name(const struct ch_process *process, enum ch_name_kind kind, uint32_t id,
                            ch_string_id domain);

/* NULL if the process has none of that name. */
static inline const struct ch_record_term *ch_process_term(const struct ch_process *process,
                                                           const char *name)
{
    return ch_map_get(&process->terms, ch_hash_text(name));
}

/* For one of the run's events. NULL unless it is a ratio that follows from the process's terms. */
const struct ch_recipe *ch_process_recipe(const struct ch_process *process, size_t event);

/* NULL if it was not recorded. */
const struct ch_record_device *ch_process_device(const struct ch_process *process, int device);

/* Records in the order of the file. Types that this release does not know are passed over. */
struct ch_cursor;
ch_status ch_cursor_open(const struct ch_process *process, struct ch_cursor **cursor);
bool ch_cursor_next(struct ch_cursor *cursor, struct ch_record *record);
void ch_cursor_seek(struct ch_cursor *cursor, uint64_t offset);
/* Reads again the record that had this offset. */
ch_status ch_cursor_read_at(struct ch_cursor *cursor, uint64_t offset, struct ch_record *record);
/* Fails if the records ended early because the file could not be read. */
ch_status ch_cursor_close(struct ch_cursor *cursor);

/* Visits every record of one type, or of all if `type` is 0, one process after another. */
typedef ch_status ch_record_visitor(void *context, const struct ch_process *process,
                                    const struct ch_record *record);
ch_status ch_process_each(const struct ch_process *process, enum ch_record_type type,
                          ch_record_visitor *visit, void *context);
ch_status ch_run_each(const struct ch_run *run, enum ch_record_type type, ch_record_visitor *visit,
                      void *context);

#endif
