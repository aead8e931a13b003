#pragma GCC visibility push(default)
#include "cudahook/annotate.h"
#pragma GCC visibility pop

#include "base/log.h"
#include "vendor/driver.h"

#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind { KIND_NONE, KIND_EVENT, KIND_PHASE };

#define EVENT_COLOR 0xff5c7080U
#define MARK_COLOR 0xff8e5ea2U
#define PATH_COLOR 0xff3b6fb6U
static const uint32_t phase_colors[2][2] = {
    /* [is highlighted][is a prefetch] */
    {0xff2e9e5b, 0xffa9dfbf},
    {0xffe8890c, 0xfff9d5a0},
};

struct lane {
    nvtxDomainHandle_t domain;
    atomic_bool has_finished_one;
};

struct cudahook_annotator {
    unsigned flags;
    int lane_count;
    atomic_int lanes_warming_up;
    char **highlighted; /* sorted */
    size_t highlighted_count;
    struct lane lanes[]; /* the global one first */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool copy_highlighted(struct cudahook_annotator *self, const char *const *names)
{
    size_t count = 0;
    while (names && names[count])
        count++;
    self->highlighted = calloc(count + 1, sizeof *self->highlighted);
    if (!self->highlighted)
        return false;
    for (; self->highlighted_count < count; self->highlighted_count++) {
        self->highlighted[self->highlighted_count] = strdup(names[self->highlighted_count]);
        if (!self->highlighted[self->highlighted_count])
            return false;
    }
    qsort(self->highlighted, count, sizeof *self->highlighted, compare_names);
    return true;
}

struct cudahook_annotator *cudahook_annotator_create(int lanes, unsigned flags,
                                                     const char *const *highlighted)
{
    if (lanes < 1 || lanes > CUDAHOOK_MAX_LANES ||
        flags & ~(unsigned)(CUDAHOOK_HIDE_PREFETCH | CUDAHOOK_SKIP_FIRST_EVENT)) {
        errno = EINVAL;
        return NULL;
    }
    struct cudahook_annotator *self =
        calloc(1, sizeof *self + ((size_t)lanes + 1) * sizeof(struct lane));
    if (!self || !copy_highlighted(self, highlighted)) {
        cudahook_annotator_destroy(self);
        errno = ENOMEM;
        return NULL;
    }
    self->flags = flags;
    self->lane_count = lanes;
    self->lanes_warming_up = lanes;
    self->lanes[0].domain = nvtxDomainCreateA("global");
    for (int lane = 0; lane < lanes; lane++) {
        char name[32];
        snprintf(name, sizeof name, "lane %d", lane);
        self->lanes[lane + 1].domain = nvtxDomainCreateA(name);
    }
    return self;
}

/* The domains stay, since another annotator may have the same ones. */
void cudahook_annotator_destroy(struct cudahook_annotator *annotator)
{
    if (!annotator)
        return;
    for (size_t i = 0; i < annotator->highlighted_count; i++)
        free(annotator->highlighted[i]);
    free(annotator->highlighted);
    free(annotator);
}

static struct lane *lane_of(struct cudahook_annotator *self, int lane)
{
    if (lane >= CUDAHOOK_GLOBAL && lane < self->lane_count)
        return &self->lanes[lane + 1];
    ch_log_once("no such lane", "there is no lane %d among %d: its annotations go to \"global\"",
                lane, self->lane_count);
    return &self->lanes[0];
}

static nvtxEventAttributes_t attributes_of(const char *message, uint32_t color)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .colorType = NVTX_COLOR_ARGB,
                                   .color = color,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = message};
}

/* Returns `local` unless the two words need more room. */
static char *join(char *local, size_t size, const char *first, const char *second)
{
    char *text = NULL;
    const char *space = *first && *second ? " " : "";
    if ((size_t)snprintf(local, size, "%s%s%s", first, space, second) < size ||
        asprintf(&text, "%s%s%s", first, space, second) < 0)
        return local;
    return text;
}

/* Opens a range, or makes a mark. */
static uint64_t emit(const struct lane *lane, bool is_range, uint32_t color, const char *first,
                     const char *second)
{
    char local[128];
    uint64_t id = 0;
    if (!lane->domain) /* no tool is listening */
        return 0;
    char *message = join(local, sizeof local, first ? first : "", second ? second : "");
    nvtxEventAttributes_t attributes = attributes_of(message, color);
    if (is_range)
        id = nvtxDomainRangeStartEx(lane->domain, &attributes);
    else
        nvtxDomainMarkEx(lane->domain, &attributes);
    if (message != local)
        free(message);
    return id;
}

struct cudahook_range cudahook_event_begin(struct cudahook_annotator *annotator, int lane,
                                           uint64_t number)
{
    if (!annotator)
        return (struct cudahook_range){0};
    nvtxEventAttributes_t attributes = attributes_of("event", EVENT_COLOR);
    attributes.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    attributes.payload.ullValue = number;
    return (struct cudahook_range){
        nvtxDomainRangeStartEx(lane_of(annotator, lane)->domain, &attributes), lane, KIND_EVENT};
}

struct cudahook_range cudahook_phase_begin(struct cudahook_annotator *annotator, int lane,
                                           const char *module, const char *phase)
{
    bool is_prefetch = phase && !strcmp(phase, CUDAHOOK_PREFETCH);
    if (!annotator || (is_prefetch && annotator->flags & CUDAHOOK_HIDE_PREFETCH))
        return (struct cudahook_range){0};
    bool is_highlighted =
        module && bsearch(&module, annotator->highlighted, annotator->highlighted_count,
                          sizeof module, compare_names);
    uint32_t color = phase_colors[is_highlighted][is_prefetch];
    return (struct cudahook_range){emit(lane_of(annotator, lane), true, color, module, phase), lane,
                                   KIND_PHASE};
}

/* The driver wants a context, and this thread may have none. One that exists is borrowed. */
static void start_profiler(void)
{
    CUcontext own = NULL, borrowed = NULL;
    CUdevice device = 0;
    unsigned flags = 0;
    int is_active = 0;
    if (ch_driver_load() != CH_OK || CH_DRIVER_RAW(cuInit, 0) != CUDA_SUCCESS ||
        !ch_driver.cuProfilerStart)
        return;
    (void)CH_DRIVER_RAW(cuCtxGetCurrent, &own);
    while (!own &&
           CH_DRIVER_RAW(cuDevicePrimaryCtxGetState, device, &flags, &is_active) == CUDA_SUCCESS &&
           !is_active)
        device++;
    if (is_active && CH_DRIVER_RAW(cuDevicePrimaryCtxRetain, &borrowed, device) == CUDA_SUCCESS)
        (void)CH_DRIVER_RAW(cuCtxSetCurrent, borrowed);
    (void)ch_driver.cuProfilerStart();
    if (borrowed) {
        (void)CH_DRIVER_RAW(cuCtxSetCurrent, NULL);
        (void)CH_DRIVER_RAW(cuDevicePrimaryCtxRelease, device);
    }
}

bool cudahook_range_end(struct cudahook_annotator *annotator, struct cudahook_range range)
{
    if (!annotator || range.kind == KIND_NONE)
        return false;
    struct lane *lane = lane_of(annotator, range.lane);
    nvtxDomainRangeEnd(lane->domain, range.id);
    if (range.kind != KIND_EVENT || lane == &annotator->lanes[0] ||
        !(annotator->flags & CUDAHOOK_SKIP_FIRST_EVENT) ||
        atomic_exchange(&lane->has_finished_one, true) || --annotator->lanes_warming_up)
        return false;
    start_profiler();
    return true;
}

void cudahook_path_before(struct cudahook_annotator *annotator, int lane, const char *path)
{
    if (annotator)
        emit(lane_of(annotator, lane), false, PATH_COLOR, "before", path);
}

void cudahook_path_after(struct cudahook_annotator *annotator, int lane, const char *path)
{
    if (annotator)
        emit(lane_of(annotator, lane), false, PATH_COLOR, "after", path);
}

void cudahook_mark(struct cudahook_annotator *annotator, int lane, const char *text)
{
    if (annotator)
        emit(lane_of(annotator, lane), false, MARK_COLOR, text, NULL);
}
