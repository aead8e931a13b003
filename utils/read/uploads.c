#include "read/uploads.h"

#include "read/rows.h"

#include <inttypes.h>
#include <string.h>

static ch_status add_upload(void *context, const struct ch_transfer_row *row)
{
    struct ch_uploads *uploads = context;
    if (!row->copy || row->copy->direction != CH_DIRECTION_HTOD)
        return CH_OK;
    struct ch_upload upload = {row->span.correlation, row->call ? row->call->destination : 0,
                               row->bytes};
    uploads->omitted += !upload.address;
    return upload.address ? ch_vector_push(&uploads->queues[row->process->index].list, upload)
                          : CH_OK;
}

ch_status ch_uploads_load(const char *folder, struct ch_uploads *uploads)
{
    *uploads = (struct ch_uploads){0};
    CH_TRY(ch_run_open_without_ranges(folder, &uploads->run));
    uploads->queues = calloc(uploads->run->processes.count, sizeof *uploads->queues);
    if (!uploads->queues)
        return ch_fail_memory();
    return ch_run_rows(uploads->run, &(struct ch_row_visitor){.transfer = add_upload}, uploads);
}

void ch_uploads_free(struct ch_uploads *uploads)
{
    for (size_t i = 0; uploads->queues && i < uploads->run->processes.count; i++)
        ch_vector_free(&uploads->queues[i].list);
    free(uploads->queues);
    ch_run_close(uploads->run);
}

/* Process ids repeat, as after exec, so it is the last with that id that began before the launch.
 */
static struct ch_upload_queue *find_queue(const struct ch_uploads *uploads,
                                          const struct ch_sass_launch *launch)
{
    struct ch_upload_queue *queue = NULL;
    for (size_t i = 0; uploads->queues && i < uploads->run->processes.count; i++) {
        const struct ch_record_process *info = &uploads->run->processes.items[i].info;
        if (info->pid == launch->numbers.pid && !strcmp(info->host, launch->host) &&
            (!queue || info->realtime_ns <= launch->numbers.time_ns))
            queue = &uploads->queues[i];
    }
    return queue;
}

void ch_uploads_write_before(struct ch_uploads *uploads, const struct ch_sass_launch *launch,
                             FILE *out)
{
    struct ch_upload_queue *queue = find_queue(uploads, launch);
    for (; queue && queue->written < queue->list.count; queue->written++) {
        const struct ch_upload *upload = &queue->list.items[queue->written];
        if (upload->correlation >= launch->numbers.correlation)
            return;
        fprintf(out, "MemcpyHtoD,0x%016" PRIx64 ",%" PRIu64 "\n", upload->address, upload->bytes);
    }
}
