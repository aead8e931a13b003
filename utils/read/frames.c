#include "read/frames.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static ch_status add_stack(struct ch_frames *frames, uint64_t id, struct ch_stack **stack)
{
    CH_TRY(ch_vector_reserve(&frames->stacks, 1));
    if (!(*stack = calloc(1, sizeof **stack)))
        return ch_fail_memory();
    (*stack)->id = id;
    frames->stacks.items[frames->stacks.count++] = *stack;
    return ch_map_put(&frames->by_id, id, *stack);
}

/* Passes over a line that was cut short. */
static ch_status add_frame(struct ch_frames *frames, char *line)
{
    uint64_t id = strtoull(line, NULL, 10);
    strsep(&line, "\t");
    struct ch_frame frame = {0};
    frame.object = strsep(&line, "\t");
    frame.function = strsep(&line, "\t");
    frame.file = strsep(&line, "\t");
    if (!id || !line)
        return CH_OK;
    frame.line = (unsigned)strtoul(line, NULL, 10);
    struct ch_stack *stack = ch_map_get(&frames->by_id, id);
    if (!stack)
        CH_TRY(add_stack(frames, id, &stack));
    return ch_vector_push(&stack->frames, frame);
}

ch_status ch_frames_read(const struct ch_process *process, struct ch_frames *frames)
{
    *frames = (struct ch_frames){0};
    char path[PATH_MAX + sizeof CH_FRAMES_SUFFIX];
    snprintf(path, sizeof path, "%s" CH_FRAMES_SUFFIX, process->path);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT
                   ? CH_OK
                   : ch_fail(CH_ESYSTEM, "cannot read %.300s: %s", path, strerror(errno));
    size_t capacity = 0;
    char *rest = getdelim(&frames->text, &capacity, '\0', file) > 0 ? frames->text : NULL;
    fclose(file);
    for (char *line = strsep(&rest, "\n"); line && rest; line = strsep(&rest, "\n"))
        CH_TRY(add_frame(frames, line));
    return CH_OK;
}

void ch_frames_free(struct ch_frames *frames)
{
    for (size_t i = 0; i < frames->stacks.count; i++) {
        ch_vector_free(&frames->stacks.items[i]->frames);
        free(frames->stacks.items[i]);
    }
    ch_vector_free(&frames->stacks);
    ch_map_free(&frames->by_id, NULL);
    free(frames->text);
}
