/* The CSV tables, apart from that of kernels. */
#include "analyse/range_totals.h"
#include "read/frames.h"
#include "read/words.h"
#include "write/cells.h"
#include "write/export.h"

static void put_hex_cell(struct ch_csv *csv, const char *prefix, uint64_t value, int digits)
{
    ch_put(&csv->out, prefix);
    ch_put_hex(&csv->out, value, digits);
    ch_cells_empty(csv, 1);
}

static void put_flag(struct ch_csv *csv, bool is_set)
{
    ch_put(&csv->out, is_set ? "yes," : "no,");
}

static void put_copy_ends(struct ch_csv *csv, const struct ch_record_copy *copy)
{
    bool is_peer = copy->direction == CH_DIRECTION_PEER;
    ch_cell_text(csv, ch_storage_word(copy->from_kind));
    ch_cell_text(csv, ch_storage_word(copy->to_kind));
    ch_cell_ordinal(csv, is_peer ? copy->from_device : CH_NO_DEVICE);
    ch_cell_ordinal(csv, is_peer ? copy->to_device : CH_NO_DEVICE);
    put_flag(csv, copy->flags & CH_TRANSFER_ASYNC);
    ch_cells_empty(csv, 1);
}

static void put_fill_ends(struct ch_csv *csv, const struct ch_record_fill *fill)
{
    ch_cells_empty(csv, 1);
    ch_cell_text(csv, ch_storage_word(fill->kind));
    ch_cells_empty(csv, 2);
    put_flag(csv, fill->flags & CH_TRANSFER_ASYNC);
    ch_cell_number(csv, fill->value);
}

static ch_status put_transfer(void *context, const struct ch_transfer_row *row)
{
    struct ch_csv *csv = context;
    struct ch_record_call call = row->call ? *row->call : (struct ch_record_call){0};
    ch_row_begin(csv, row->process);
    ch_cell_text(csv, row->copy ? ch_direction_word(row->copy->direction) : "fill");
    ch_cell_number(csv, row->bytes);
    ch_cells_place(csv, &row->span);
    ch_cell_id(csv, call.thread);
    ch_cell_string(csv, row->process, call.name);
    ch_cell_scope(csv, row->process, call.scope);
    ch_cell_time(csv, row->process, call.start_ns);
    ch_cells_interval(csv, row->process, row->span.start_ns, row->span.end_ns);
    if (row->copy)
        put_copy_ends(csv, row->copy);
    else
        put_fill_ends(csv, row->fill);
    return ch_row_end(csv);
}

static ch_status write_copies(struct ch_csv *csv)
{
    return ch_run_rows(csv->run, &(struct ch_row_visitor){.transfer = put_transfer}, csv);
}

static void put_payload(struct ch_csv *csv, const struct ch_record_range *range)
{
    if (range->payload_kind == CH_PAYLOAD_UNSIGNED)
        ch_put_unsigned(&csv->out, range->payload.as_unsigned);
    else if (range->payload_kind == CH_PAYLOAD_SIGNED)
        ch_put_signed(&csv->out, range->payload.as_signed);
    else if (range->payload_kind == CH_PAYLOAD_REAL)
        ch_put_real(&csv->out, range->payload.as_real);
    ch_cells_empty(csv, 1);
}

static void put_range(struct ch_csv *csv, const struct ch_process *process,
                      const struct ch_record_range *range)
{
    ch_row_begin(csv, process);
    ch_cell_string(csv, process, range->name);
    ch_cell_string(csv, process, range->domain);
    ch_cell_text(csv, ch_range_kind_word(range->kind));
    ch_cell_id(csv, range->thread);
    ch_cell_text(csv, ch_process_name(process, CH_NAME_THREAD, range->thread, 0));
    ch_cell_id(csv, range->end_thread);
    ch_cells_interval(csv, process, range->start_ns, range->end_ns);
    ch_cell_if(csv, range->kind == CH_RANGE_PUSH_POP, range->depth);
    ch_cell_id(csv, range->category);
    ch_cell_text(csv, ch_process_name(process, CH_NAME_CATEGORY, range->category, range->domain));
    if (range->flags & CH_RANGE_HAS_COLOR)
        put_hex_cell(csv, "0x", range->color, 8);
    else
        ch_cells_empty(csv, 1);
    put_payload(csv, range);
    put_flag(csv, !(range->flags & CH_RANGE_UNFINISHED));
}

static void put_control(struct ch_csv *csv, const struct ch_process *process,
                        const struct ch_record_control *control)
{
    ch_row_begin(csv, process);
    ch_cell_text(csv, ch_control_word(control->kind));
    ch_cells_empty(csv, 1);
    ch_cell_text(csv, "control");
    ch_cell_id(csv, control->thread);
    ch_cell_text(csv, ch_process_name(process, CH_NAME_THREAD, control->thread, 0));
    ch_cell_id(csv, control->thread);
    ch_cells_interval(csv, process, control->time_ns, control->time_ns);
    ch_cells_empty(csv, 4);
    ch_cell_id(csv, control->set);
    put_flag(csv, true);
}

/* `tally` may be NULL. */
static void put_totals(struct ch_csv *csv, const struct ch_tally *tally)
{
    ch_cell_if(csv, tally, tally ? tally->launches : 0);
    ch_cell_if(csv, tally, tally ? tally->measured : 0);
    ch_cell_text(csv, tally && tally->measured ? tally->method : "");
    for (size_t i = 0; csv->has_events && i < csv->run->events.count; i++) {
        uint32_t flags = csv->run->events.items[i].flags;
        bool is_known = tally && !(flags & CH_EVENT_FACT);
        ch_cell_real(csv, is_known ? ch_stat_value(ch_tally_stat(tally, i), flags & CH_EVENT_RATIO)
                                   : NAN);
    }
}

struct range_table {
    struct ch_csv *csv;
    struct ch_range_totals totals;
};

static ch_status put_range_or_control(void *context, const struct ch_process *process,
                                      const struct ch_record *record)
{
    struct range_table *table = context;
    if (record->header.type == CH_RECORD_RANGE)
        put_range(table->csv, process, &record->range);
    else if (record->header.type == CH_RECORD_CONTROL)
        put_control(table->csv, process, &record->control);
    else
        return CH_OK;
    put_totals(table->csv, ch_range_totals_of(&table->totals, record));
    return ch_row_end(table->csv);
}

/* Totals take memory for each range, so only a run that has no other values gets them. */
static ch_status write_ranges(struct ch_csv *csv)
{
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < csv->run->processes.count; i++) {
        const struct ch_process *process = &csv->run->processes.items[i];
        struct range_table table = {.csv = csv};
        if (csv->has_events)
            status = ch_range_totals_read(csv->run, process, &table.totals);
        if (status == CH_OK)
            status = ch_process_each(process, 0, put_range_or_control, &table);
        ch_range_totals_free(&table.totals);
    }
    return status;
}

static ch_status put_overhead(void *csv, const struct ch_process *process,
                              const struct ch_record *record)
{
    ch_row_begin(csv, process);
    ch_cell_string(csv, process, record->overhead.what);
    ch_cell_ordinal(csv, record->overhead.device);
    ch_cell_id(csv, record->overhead.thread);
    ch_cells_interval(csv, process, record->overhead.start_ns, record->overhead.end_ns);
    return ch_row_end(csv);
}

static ch_status put_paging(void *csv, const struct ch_process *process,
                            const struct ch_record *record)
{
    const struct ch_record_paging *paging = &record->paging;
    ch_row_begin(csv, process);
    ch_cell_text(csv, ch_paging_word(paging->kind));
    ch_cell_ordinal(csv, paging->device);
    ch_cells_interval(csv, process, paging->start_ns, paging->end_ns);
    put_hex_cell(csv, "0x", paging->address, 1);
    ch_cell_number(csv, paging->amount);
    return ch_row_end(csv);
}

static ch_status write_paging(struct ch_csv *csv)
{
    return ch_run_each(csv->run, CH_RECORD_PAGING, put_paging, csv);
}

static ch_status write_overhead(struct ch_csv *csv)
{
    return ch_run_each(csv->run, CH_RECORD_OVERHEAD, put_overhead, csv);
}

static ch_status put_problem(struct ch_csv *csv, const struct ch_process *process, uint64_t time_ns,
                             const char *kind, const char *subject, uint64_t count,
                             const char *message)
{
    ch_row_begin(csv, process);
    ch_cell_time(csv, process, time_ns);
    ch_cell_text(csv, kind);
    ch_cell_text(csv, subject);
    ch_cell_id(csv, count);
    ch_cell_text(csv, message);
    return ch_row_end(csv);
}

static ch_status put_error(void *csv, const struct ch_process *process,
                           const struct ch_record *record)
{
    const struct ch_record_error *error = &record->error;
    const struct ch_record_dropped *dropped = &record->dropped;
    if (record->header.type == CH_RECORD_ERROR)
        return put_problem(csv, process, error->time_ns, ch_process_string(process, error->kind),
                           ch_process_string(process, error->subject), error->count,
                           ch_process_string(process, error->message));
    if (record->header.type != CH_RECORD_DROPPED)
        return CH_OK;
    return put_problem(csv, process, dropped->time_ns, "dropped", "", dropped->count,
                       dropped->cause ? ch_process_string(process, dropped->cause)
                                      : "the disk did not keep up, or the record was too large");
}

static ch_status write_errors(struct ch_csv *csv)
{
    for (size_t i = 0; i < csv->run->processes.count; i++) {
        const struct ch_process *process = &csv->run->processes.items[i];
        CH_TRY(ch_process_each(process, 0, put_error, csv));
        if (!process->complete)
            CH_TRY(put_problem(csv, process, process->last_ns, "incomplete", "", 0,
                               CH_INCOMPLETE_REASON));
    }
    for (size_t i = 0; i < csv->run->gaps.count; i++) {
        ch_cells_empty(csv, 4); /* of no process, and at no time */
        ch_cell_text(csv, "missing");
        ch_cell_text(csv, csv->run->gaps.items[i].subject);
        ch_cells_empty(csv, 1);
        ch_cell_text(csv, csv->run->gaps.items[i].message);
        CH_TRY(ch_row_end(csv));
    }
    return CH_OK;
}

static ch_status put_call(void *csv, const struct ch_process *process,
                          const struct ch_record *record)
{
    const struct ch_record_call *call = &record->call;
    ch_row_begin(csv, process);
    ch_cell_string(csv, process, call->name);
    ch_cell_text(csv, ch_call_kind_word(call->kind));
    ch_cell_id(csv, call->correlation);
    ch_cell_id(csv, call->thread);
    ch_cell_scope(csv, process, call->scope);
    ch_cells_interval(csv, process, call->start_ns, call->end_ns);
    ch_cell_number(csv, call->result);
    ch_cell_id(csv, call->stack);
    return ch_row_end(csv);
}

static ch_status write_calls(struct ch_csv *csv)
{
    return ch_run_each(csv->run, CH_RECORD_CALL, put_call, csv);
}

static ch_status put_stack(struct ch_csv *csv, const struct ch_process *process,
                           const struct ch_stack *stack)
{
    for (size_t depth = 0; depth < stack->frames.count; depth++) {
        const struct ch_frame *frame = &stack->frames.items[depth];
        ch_row_begin(csv, process);
        ch_cell_number(csv, stack->id);
        ch_cell_number(csv, depth);
        ch_cell_text(csv, frame->object);
        ch_cell_text(csv, frame->function);
        ch_cell_text(csv, frame->file);
        ch_cell_id(csv, frame->line);
        CH_TRY(ch_row_end(csv));
    }
    return CH_OK;
}

static ch_status write_stacks(struct ch_csv *csv)
{
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < csv->run->processes.count; i++) {
        const struct ch_process *process = &csv->run->processes.items[i];
        struct ch_frames frames;
        status = ch_frames_read(process, &frames);
        for (size_t j = 0; status == CH_OK && j < frames.stacks.count; j++)
            status = put_stack(csv, process, frames.stacks.items[j]);
        ch_frames_free(&frames);
    }
    return status;
}

static ch_status put_memory(void *csv, const struct ch_process *process,
                            const struct ch_record *record)
{
    const struct ch_record_memory *memory = &record->memory;
    ch_row_begin(csv, process);
    ch_cell_time(csv, process, memory->time_ns);
    ch_cell_text(csv, memory->flags & CH_ALLOCATION_FREED ? "free" : "allocate");
    ch_cell_text(csv, ch_storage_word(memory->kind));
    ch_cell_ordinal(csv, memory->device);
    put_hex_cell(csv, "0x", memory->address, 1);
    ch_cell_number(csv, memory->bytes);
    ch_cell_id(csv, memory->correlation);
    const char *mapped = memory->flags & CH_ALLOCATION_MAPPED ? "mapped" : "";
    ch_cell_text(csv, memory->flags & CH_ALLOCATION_POOLED ? "pool" : mapped);
    return ch_row_end(csv);
}

static ch_status write_memory(struct ch_csv *csv)
{
    return ch_run_each(csv->run, CH_RECORD_MEMORY, put_memory, csv);
}

static ch_status write_processes(struct ch_csv *csv)
{
    for (size_t i = 0; i < csv->run->processes.count; i++) {
        const struct ch_process *process = &csv->run->processes.items[i];
        ch_row_begin(csv, process);
        ch_cell_text(csv, process->command);
        ch_cells_interval(csv, process, process->first_ns, process->last_ns);
        ch_cell_number(csv,
                       csv->run->start_realtime_ns + ch_process_time(process, process->first_ns));
        put_flag(csv, process->complete);
        ch_cell_number(csv, process->dropped);
        ch_cell_text(csv, process->filter ? process->filter : "");
        CH_TRY(ch_row_end(csv));
    }
    return CH_OK;
}

static const struct ch_csv_table tables[] = {
    {"copies",
     "kind,bytes," CH_PLACE_COLUMNS ",thread,call,ranges,call_ns," CH_INTERVAL_COLUMNS
     ",from_memory,to_memory,from_device,to_device,async,value",
     false, write_copies},
    {"ranges",
     "name,domain,kind,thread,thread_name,end_thread," CH_INTERVAL_COLUMNS
     ",depth,category,category_name,color,payload,finished,launches,measured,method",
     false, write_ranges},
    {"overhead", "what,device,thread," CH_INTERVAL_COLUMNS, false, write_overhead},
    {"errors", "time_ns,kind,subject,count,message", false, write_errors},
    {"calls", "call,kind,correlation,thread,ranges," CH_INTERVAL_COLUMNS ",result,stack", false,
     write_calls},
    {"stacks", "stack,depth,object,function,file,line", false, write_stacks},
    {"memory", "time_ns,action,memory,device,address,bytes,correlation,allocator", false,
     write_memory},
    {"paging", "kind,device," CH_INTERVAL_COLUMNS ",address,amount", false, write_paging},
    {"processes", "command," CH_INTERVAL_COLUMNS ",start_unix_ns,complete,dropped,filter", false,
     write_processes},
};

const struct ch_csv_table *ch_csv_table_named(const char *name)
{
    for (size_t i = 0; i < CH_COUNT_OF(tables); i++)
        if (!strcmp(tables[i].name, name))
            return &tables[i];
    return strcmp(ch_kernels_table.name, name) != 0 ? NULL : &ch_kernels_table;
}

ch_status ch_export_csv(const struct ch_run *run, const struct ch_csv_table *table, bool all,
                        FILE *file)
{
    struct ch_csv csv = {.run = run, .all = all, .out.file = file};
    csv.has_events =
        table->has_events || (table->write == write_ranges && ch_run_has_range_values(run));
    ch_put(&csv.out, CH_PROCESS_COLUMNS ",");
    ch_put(&csv.out, table->header);
    ch_cells_empty(&csv, 1);
    for (size_t i = 0; csv.has_events && i < run->events.count; i++)
        ch_cell_text(&csv, run->events.items[i].name);
    CH_TRY(ch_row_end(&csv));
    CH_TRY(table->write(&csv));
    ch_output_flush(&csv.out);
    return ch_output_status(&csv.out);
}
