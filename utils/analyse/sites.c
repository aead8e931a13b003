#include "analyse/sites.h"

#include "analyse/names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* What lies between the program's line and the driver. */
static const char their_objects[] =
    "*/lib@(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl)*";
static const char their_functions[] =
    "@(cuda[A-Z]*|__cuda*|libcudart_static*|*__device_stub_*|?(void )@(thrust|cub|Kokkos|RAJA)::*)";
static const char their_files[] =
    "@(/usr/@(include|lib|local/cuda)*|*/include/@(crt|cuda|cccl|thrust|"
    "cub|RAJA)[/_]*|*/Kokkos_*|*.stub.c)";

struct known_site {
    struct known_key {
        const struct ch_stack *stack;
        const struct ch_report_kernel *kernel;
    } key;
    bool is_found;
    struct ch_report_site *site;
};

static bool is_theirs(const struct ch_frame *frame)
{
    return (!*frame->function && !*frame->file) ||
           !fnmatch(their_objects, frame->object, FNM_EXTMATCH) ||
           !fnmatch(their_functions, frame->function, FNM_EXTMATCH) ||
           !fnmatch(their_files, frame->file, FNM_EXTMATCH);
}

/* An inlined function has only the last word of its name. */
static bool is_named(const struct ch_frame *frame, const char *bare_name)
{
    char *bare = ch_name_bare(frame->function);
    bool is_it = bare && !strcmp(bare, bare_name);
    free(bare);
    return is_it;
}

/* nvcc makes a host function with the kernel's name. */
static bool is_launcher_of(const struct ch_frame *frame, const struct ch_report_kernel *kernel)
{
    char *bare = ch_name_bare(kernel->name);
    bool is_inlined = bare && !strchr(frame->function, '(') && is_named(frame, bare);
    free(bare);
    return is_inlined || !strcmp(frame->function, kernel->name);
}

/* The function that a kernel's lambda is written in says more than the helper that launches it. */
static const struct ch_frame *choose(const struct ch_stack *stack,
                                     const struct ch_report_kernel *kernel)
{
    const char *function = kernel ? kernel->function->name : "";
    const char *colon = strrchr(function, ':');
    bool has_lambda = kernel && strstr(kernel->short_name, "::lambda");
    const struct ch_frame *innermost = NULL;
    for (size_t i = 0; i < stack->frames.count; i++) {
        const struct ch_frame *frame = &stack->frames.items[i];
        if (is_theirs(frame) || (kernel && is_launcher_of(frame, kernel)))
            continue;
        if (!has_lambda || is_named(frame, colon ? colon + 1 : function))
            return frame;
        innermost = innermost ? innermost : frame;
    }
    return innermost;
}

static char *describe(const struct ch_frame *frame)
{
    char *function = ch_name_bare(frame->function), *text = NULL;
    if (!function)
        return NULL;
    bool tells = *function && strcmp(function, "operator") != 0;
    int length = *frame->file ? asprintf(&text, "%s:%u%s%s", frame->file, frame->line,
                                         tells ? " in " : "", tells ? function : "")
                              : asprintf(&text, "%s in %s", function, basename(frame->object));
    free(function);
    return length < 0 ? NULL : text;
}

static struct ch_report_site *add_site(struct ch_report *report, const struct ch_frame *frame,
                                       struct ch_report_kernel *kernel)
{
    const char *name = ch_texts_adopt(&report->texts, describe(frame));
    struct ch_site_key key = {
        name ? CH_KEYED_FIND(&report->lines, name, struct ch_report_group) : NULL, kernel};
    return key.line ? CH_KEYED_FIND(&report->sites, key, struct ch_report_site) : NULL;
}

ch_status ch_sites_find(struct ch_site_finder *finder, struct ch_report *report,
                        const struct ch_record_call *call, struct ch_report_kernel *kernel,
                        struct ch_report_site **site)
{
    *site = NULL;
    struct known_key key = {call ? ch_map_get(&finder->frames.by_id, call->stack) : NULL, kernel};
    if (!key.stack)
        return CH_OK;
    struct known_site *known = CH_KEYED_FIND(&finder->known, key, struct known_site);
    if (!known)
        return ch_fail_memory();
    const struct ch_frame *frame = known->is_found ? NULL : choose(key.stack, kernel);
    if (frame && !(known->site = add_site(report, frame, kernel)))
        return ch_fail_memory();
    known->is_found = true;
    *site = known->site;
    return CH_OK;
}

void ch_site_finder_free(struct ch_site_finder *finder)
{
    ch_frames_free(&finder->frames);
    ch_keyed_free(&finder->known, NULL);
}
