#include "write/details.h"

#include "read/words.h"

#include <math.h>
#include <stdio.h>

static void number(const struct ch_detail_sink *sink, const char *name, uint64_t value)
{
    sink->number(sink->context, name, value);
}

static void number_if_any(const struct ch_detail_sink *sink, const char *name, uint64_t value)
{
    if (value)
        number(sink, name, value);
}

static void text_if_any(const struct ch_detail_sink *sink, const char *name, const char *value)
{
    if (*value)
        sink->text(sink->context, name, value);
}

static void describe_scope(const struct ch_detail_sink *sink, const struct ch_process *process,
                           ch_scope_id scope)
{
    char path[4096];
    if (scope)
        text_if_any(sink, "ranges", ch_process_scope_path(process, scope, path, sizeof path));
}

static void describe_span(const struct ch_detail_sink *sink, const struct ch_gpu_span *span)
{
    number_if_any(sink, "correlation", span->correlation);
    number_if_any(sink, "context", span->context);
    number_if_any(sink, "graph", span->graph);
    number_if_any(sink, "graph_node", span->graph_node);
}

static void describe_shape(const struct ch_detail_sink *sink, const struct ch_kernel_shape *shape)
{
    sink->triple(sink->context, "grid", shape->grid);
    sink->triple(sink->context, "block", shape->block);
    if (shape->cluster[0])
        sink->triple(sink->context, "cluster", shape->cluster);
    number(sink, "registers", shape->registers);
    number_if_any(sink, "static_shared_bytes", shape->static_shared_bytes);
    number_if_any(sink, "dynamic_shared_bytes", shape->dynamic_shared_bytes);
    number_if_any(sink, "local_bytes", shape->local_bytes);
}

static void describe_kernel(const struct ch_detail_sink *sink, const struct ch_run *run,
                            const struct ch_kernel_row *row)
{
    describe_span(sink, &row->span);
    describe_shape(sink, &row->shape);
    describe_scope(sink, row->process, row->scope);
    if (row->kernel)
        number_if_any(sink, "shared_config_bytes", row->kernel->shared_config_bytes);
    if (row->kernel && row->kernel->cache_config)
        text_if_any(sink, "cache_config", ch_cache_config_word(row->kernel->cache_config));
    if (row->kernel && row->kernel->flags & CH_KERNEL_IS_PARENT)
        text_if_any(sink, "launches_kernels", "yes");
    if (row->occupancy)
        sink->real(sink->context, "theoretical_occupancy", row->occupancy->percent);
    text_if_any(sink, "unmeasured", row->cause);
    text_if_any(sink, "method", row->method);
    if (row->coverage < 1)
        sink->real(sink->context, "coverage", row->coverage);
    for (size_t i = 0; row->values && i < run->events.count; i++)
        if (!isnan(row->values[i]))
            sink->real(sink->context, run->events.items[i].name, row->values[i]);
}

static void describe_transfer(const struct ch_detail_sink *sink, const struct ch_transfer_row *row)
{
    const struct ch_record_copy *copy = row->copy;
    describe_span(sink, &row->span);
    number(sink, "bytes", row->bytes);
    describe_scope(sink, row->process, row->call ? row->call->scope : 0);
    text_if_any(sink, "to_memory", ch_storage_word(copy ? copy->to_kind : row->fill->kind));
    if (!copy) {
        number(sink, "value", row->fill->value);
        return;
    }
    text_if_any(sink, "from_memory", ch_storage_word(copy->from_kind));
    if (copy->direction == CH_DIRECTION_PEER) {
        sink->integer(sink->context, "from_device", copy->from_device);
        sink->integer(sink->context, "to_device", copy->to_device);
    }
}

static void describe_range(const struct ch_detail_sink *sink, const struct ch_process *process,
                           const struct ch_record_range *range)
{
    if (range->kind == CH_RANGE_START_END) {
        number(sink, "thread", range->thread);
        number(sink, "end_thread", range->end_thread);
    }
    number_if_any(sink, "category", range->category);
    text_if_any(sink, "category_name",
                ch_process_name(process, CH_NAME_CATEGORY, range->category, range->domain));
    if (range->flags & CH_RANGE_HAS_COLOR) {
        char color[sizeof "0xAARRGGBB"];
        snprintf(color, sizeof color, "0x%08x", range->color);
        text_if_any(sink, "color", color);
    }
    if (range->payload_kind == CH_PAYLOAD_UNSIGNED)
        number(sink, "payload", range->payload.as_unsigned);
    else if (range->payload_kind == CH_PAYLOAD_SIGNED)
        sink->integer(sink->context, "payload", range->payload.as_signed);
    else if (range->payload_kind == CH_PAYLOAD_REAL)
        sink->real(sink->context, "payload", range->payload.as_real);
    text_if_any(sink, "finished", range->flags & CH_RANGE_UNFINISHED ? "no" : "");
}

static void describe_record(const struct ch_detail_sink *sink, const struct ch_process *process,
                            const struct ch_record *record)
{
    if (record->header.type == CH_RECORD_RANGE) {
        describe_range(sink, process, &record->range);
    } else if (record->header.type == CH_RECORD_CONTROL) {
        number_if_any(sink, "thread", record->control.thread);
        number_if_any(sink, "set", record->control.set);
    } else if (record->header.type == CH_RECORD_ERROR) {
        text_if_any(sink, "subject", ch_process_string(process, record->error.subject));
        text_if_any(sink, "message", ch_process_string(process, record->error.message));
        number_if_any(sink, "count", record->error.count);
    } else if (record->header.type == CH_RECORD_PAGING) {
        number(sink, record->paging.kind < CH_PAGING_TO_DEVICE ? "count" : "bytes",
               record->paging.amount);
    } else if (record->overhead.device >= 0) {
        sink->integer(sink->context, "device", record->overhead.device);
    }
}

void ch_slice_describe(const struct ch_run *run, const struct ch_slice *slice,
                       const struct ch_detail_sink *sink)
{
    if (slice->kernel) {
        describe_kernel(sink, run, slice->kernel);
    } else if (slice->transfer) {
        describe_transfer(sink, slice->transfer);
    } else if (slice->call) {
        number_if_any(sink, "correlation", slice->call->correlation);
        number_if_any(sink, "result", slice->call->result);
    } else {
        describe_record(sink, slice->process, slice->record);
    }
}
