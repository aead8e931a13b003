/* The CSV table of kernels. */
#include "base/log.h"
#include "read/words.h"
#include "write/cells.h"

static void put_triple(struct ch_csv *csv, const uint32_t sizes[3])
{
    for (int i = 0; i < 3; i++)
        ch_cell_id(csv, sizes[i]);
}

static void put_origin(struct ch_csv *csv, const struct ch_kernel_row *row)
{
    uint64_t launch_ns = row->call ? row->call->start_ns : row->launch ? row->launch->time_ns : 0;
    ch_cell_id(csv, row->thread);
    ch_cell_string(csv, row->process, row->call ? row->call->name : 0);
    ch_cell_scope(csv, row->process, row->scope);
    ch_cell_time(csv, row->process, launch_ns);
}

static void put_shape(struct ch_csv *csv, const struct ch_kernel_row *row)
{
    const struct ch_kernel_shape *shape = &row->shape;
    bool is_one_kernel = shape->block[0];
    put_triple(csv, shape->grid);
    put_triple(csv, shape->block);
    put_triple(csv, shape->cluster);
    ch_cell_if(csv, is_one_kernel, shape->registers);
    ch_cell_if(csv, is_one_kernel, shape->static_shared_bytes);
    ch_cell_if(csv, is_one_kernel, shape->dynamic_shared_bytes);
    ch_cell_if(csv, is_one_kernel, shape->local_bytes);
    ch_cell_if(csv, row->kernel, row->kernel ? row->kernel->shared_config_bytes : 0);
    ch_cell_text(csv, row->kernel ? ch_cache_config_word(row->kernel->cache_config) : "");
}

static void put_details(struct ch_csv *csv, const struct ch_record_kernel *kernel)
{
    if (!kernel || !(kernel->flags & CH_KERNEL_HAS_DETAILS)) {
        ch_cells_empty(csv, 4);
        return;
    }
    ch_cell_text(csv, ch_cache_config_word(kernel->requested_cache_config));
    ch_cell_number(csv, kernel->total_local_bytes);
    ch_cell_number(csv, kernel->grid_id);
    ch_cell_text(csv, kernel->flags & CH_KERNEL_IS_PARENT ? "yes" : "");
}

/* Every one that allows no more blocks than an SM gets, as "block_size+registers". */
static void put_limiters(struct ch_csv *csv, const struct ch_stored_occupancy *occupancy)
{
    const char *separator = "";
    for (unsigned i = 0; i < CH_LIMITER_COUNT; i++) {
        if (occupancy->limits[i] != occupancy->blocks_per_sm)
            continue;
        ch_put(&csv->out, separator);
        ch_put(&csv->out, ch_limiter_word(i));
        separator = "+";
    }
    ch_cells_empty(csv, 1);
}

static void put_occupancy(struct ch_csv *csv, const struct ch_kernel_row *row)
{
    static const char *const verdicts[] = {
        [CH_GRID_NOT_JUDGED] = "", [CH_GRID_TOO_SMALL] = "yes", [CH_GRID_LARGE_ENOUGH] = "no"};
    const struct ch_stored_occupancy *occupancy = row->occupancy;
    if (!occupancy) {
        ch_cells_empty(csv, 3 + CH_LIMITER_COUNT + 2);
        return;
    }
    ch_cell_real(csv, occupancy->percent);
    ch_cell_number(csv, occupancy->blocks_per_sm);
    ch_cell_number(csv, occupancy->warps_per_sm);
    for (int i = 0; i < CH_LIMITER_COUNT; i++)
        ch_cell_if(csv, occupancy->limits[i] != CH_NO_LIMIT, occupancy->limits[i]);
    put_limiters(csv, occupancy);
    ch_cell_text(csv, verdicts[row->grid_verdict]);
}

static const char *why_unmeasured(const struct ch_kernel_row *row)
{
    if (row->launch || !row->process->events.count)
        return row->cause;
    return row->is_in_whole_graph ? "its graph has a row of its own" : "not selected";
}

static double own_value(const struct ch_run *run, const struct ch_kernel_row *row, size_t event)
{
    if (row->range_values && run->events.items[event].flags & CH_EVENT_FACT)
        return row->range_values[event];
    return row->values ? row->values[event] : NAN;
}

static ch_status put_kernel(void *context, const struct ch_kernel_row *row)
{
    struct ch_csv *csv = context;
    const struct ch_process *process = row->process;
    if (process->filter && !row->launch && !row->is_in_whole_graph && !csv->all)
        return CH_OK;
    ch_row_begin(csv, process);
    ch_cell_text(csv, row->name);
    ch_cells_place(csv, &row->span);
    put_origin(csv, row);
    ch_cells_interval(csv, process, row->kernel ? row->span.start_ns : 0,
                      row->kernel ? row->span.end_ns : 0);
    put_shape(csv, row);
    put_occupancy(csv, row);
    ch_cell_string(csv, process, row->shape.symbol);
    ch_cell_text(csv, why_unmeasured(row));
    ch_cell_text(csv, row->method);
    ch_cell_real(csv, row->coverage);
    put_details(csv, row->kernel);
    ch_cell_if(csv, row->launch, row->launch ? row->launch->index_in_graph : 0);
    ch_cell_text(csv, ch_process_innermost(process, row->scope, CH_DOMAIN_OP));
    ch_cell_text(csv, ch_process_innermost(process, row->scope, CH_DOMAIN_MODULE));
    for (size_t i = 0; i < csv->run->events.count; i++)
        ch_cell_real(csv, own_value(csv->run, row, i));
    return ch_row_end(csv);
}

static ch_status write_kernels(struct ch_csv *csv)
{
    if (ch_run_has_range_values(csv->run))
        ch_log("this run was counted with --per-range, so its values are in --table ranges");
    return ch_run_rows(csv->run, &(struct ch_row_visitor){.kernel = put_kernel}, csv);
}

const struct ch_csv_table ch_kernels_table = {
    .name = "kernels",
    .header = "kernel," CH_PLACE_COLUMNS ",thread,call,ranges,launch_ns," CH_INTERVAL_COLUMNS ","
              "grid_x,grid_y,grid_z,block_x,block_y,block_z,cluster_x,cluster_y,cluster_z,"
              "registers,static_shared_bytes,dynamic_shared_bytes,local_bytes,"
              "shared_config_bytes,cache_config,"
              "theoretical_occupancy,blocks_per_sm,warps_per_sm,"
              "limit_block_size,limit_registers,limit_shared_memory,limit_blocks,limiter,"
              "grid_too_small,symbol,unmeasured,method,coverage,"
              "requested_cache_config,total_local_bytes,grid_id,launches_kernels,index_in_graph,"
              "op,module",
    .has_events = true,
    .write = write_kernels,
};
