/* The cudahook component: PAPI's calls in, PAPI's error codes out. libcudahook does the work. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "papi.h"
#include "papi_internal.h"
#include "papi_vector.h"
#include "threads.h"

#include "cudahook_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define PREFIX "cudahook:::"
#define COPY_TEXT(array, text) snprintf(array, sizeof(array), "%.*s", (int)sizeof(array) - 1, text)

/* The events of a set, in the order that both PAPI's native array and the library have them. */
struct layout {
    int count;
    uint32_t codes[CUDAHOOK_MAX_EVENTS];
    int papi_codes[CUDAHOOK_MAX_EVENTS];
    int positions[CUDAHOOK_MAX_EVENTS]; /* where PAPI looks for each value */
};

struct control {
    void *set;
    int is_running;
    int has_failed; /* the last read did */
    struct layout layout;
    int64_t from_library[CUDAHOOK_MAX_EVENTS];
    long long for_papi[CUDAHOOK_MAX_EVENTS];
};

papi_vector_t _cudahook_vector;

static const struct cudahook_library *library;
static char load_failure[PAPI_2MAX_STR_LEN * 2]; /* why there is no library */
static int is_in_use;

static int papi_error_of(int result)
{
    switch (result) {
    case CUDAHOOK_OK:
        return PAPI_OK;
    case CUDAHOOK_ENOMEM:
        return PAPI_ENOMEM;
    case CUDAHOOK_EINVAL:
        return PAPI_EINVAL;
    case CUDAHOOK_ENOEVENT:
        return PAPI_ENOEVNT;
    case CUDAHOOK_ENOSUPPORT:
        return PAPI_ENOSUPP;
    case CUDAHOOK_EPERM:
        return PAPI_EPERM;
    case CUDAHOOK_EBUSY:
        return PAPI_ECNFLCT;
    case CUDAHOOK_ESYSTEM:
        return PAPI_ESYS;
    case CUDAHOOK_ETIMEOUT:
        return PAPI_ECLOST;
    case CUDAHOOK_ESTATE:
        return PAPI_ENOTRUN;
    default:
        /* Never PAPI_ECMP, which PAPI takes to mean that a function is missing. */
        return PAPI_EMISC;
    }
}

/* PAPI carries no text with an error, and TAU drops even the code, so the cause is printed here. */
static int checked(int result)
{
    if (result != CUDAHOOK_OK)
        library->report(library->error_text());
    return papi_error_of(result);
}

/* Beside libpapi, or for a static libpapi in the lib folder beside the program's. */
static void *open_beside_papi(void)
{
    static const char *const folders[] = {"", "../lib/"};
    Dl_info papi;
    char own_path[PATH_MAX];
    if (!dladdr(&_cudahook_vector, &papi) || !papi.dli_fname)
        return NULL;
    if (!realpath(strstr(papi.dli_fname, ".so") ? papi.dli_fname : "/proc/self/exe", own_path))
        return NULL;
    int length = (int)(strrchr(own_path, '/') - own_path);
    void *handle = NULL;
    for (size_t i = 0; i < sizeof folders / sizeof *folders && !handle; i++) {
        char path[PATH_MAX + sizeof "/../lib/" CUDAHOOK_LIBRARY_FILE];
        snprintf(path, sizeof path, "%.*s/%s" CUDAHOOK_LIBRARY_FILE, length, own_path, folders[i]);
        handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return handle;
}

/* A process has one libcudahook, since CUPTI has one subscriber: a copy that is there comes first.
 */
static void *find_entry_point(void)
{
    void *entry = dlsym(RTLD_DEFAULT, "cudahook_engine_open");
    if (entry)
        return entry;
    void *handle = dlopen(CUDAHOOK_LIBRARY_FILE, RTLD_NOW | RTLD_NOLOAD);
    /* Under `cudahook run`, the driver is about to load the command's copy. */
    const char *injected = secure_getenv("CUDA_INJECTION64_PATH");
    if (!handle && injected && strstr(injected, CUDAHOOK_LIBRARY_FILE))
        handle = dlopen(injected, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        handle = open_beside_papi();
    if (!handle)
        handle = dlopen(CUDAHOOK_LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
    return handle ? dlsym(handle, "cudahook_engine_open") : NULL;
}

static void load_library(void)
{
    __typeof__(cudahook_engine_open) *open_library =
        __extension__(__typeof__(open_library)) find_entry_point();
    const char *reason = open_library ? "it is older than this component" : dlerror();
    library = open_library ? open_library(CUDAHOOK_LIBRARY_VERSION) : NULL;
    if (!library)
        snprintf(load_failure, sizeof load_failure,
                 "cannot use " CUDAHOOK_LIBRARY_FILE
                 " (%.300s): install it beside libpapi, or add its folder to LD_LIBRARY_PATH",
                 reason ? reason : "not found");
}

static int fail_no_library(void)
{
    static int has_printed;
    if (!__atomic_exchange_n(&has_printed, 1, __ATOMIC_RELAXED))
        fprintf(stderr, "cudahook: %s\n", load_failure);
    return PAPI_ENOSUPP;
}

/* While initialisation is delayed PAPI calls neither init_component again nor shutdown_component,
 * so the settings are read at each request until one has succeeded. */
static int configure(void)
{
    _papi_hwi_lock(COMPONENT_LOCK);
    int result = is_in_use ? CUDAHOOK_OK : library->configure();
    _papi_hwi_unlock(COMPONENT_LOCK);
    return result;
}

static void mark_active(void)
{
    _cudahook_vector.cmp_info.initialized = 1;
    _cudahook_vector.cmp_info.disabled = PAPI_OK;
    _cudahook_vector.cmp_info.disabled_reason[0] = '\0';
}

static void mark_in_use(void)
{
    _papi_hwi_lock(COMPONENT_LOCK);
    is_in_use = 1;
    mark_active();
    _papi_hwi_unlock(COMPONENT_LOCK);
}

static int init_component(int index)
{
    PAPI_component_info_t *info = &_cudahook_vector.cmp_info;
    info->CmpIdx = index;
    info->disabled = PAPI_EDELAY_INIT;
    COPY_TEXT(info->disabled_reason, "Not initialized. Access component events to initialize it.");
    if (!library)
        load_library();
    if (!library)
        return PAPI_EDELAY_INIT;
    /* A bad setting is reported to the programs that use the component, not to all. */
    (void)library->configure();
    int is_wanted = 0;
    if (checked(library->attach_early(&is_wanted)) == PAPI_OK && is_wanted)
        mark_active();
    return info->disabled;
}

static int shutdown_component(void)
{
    library->shutdown();
    is_in_use = 0;
    _cudahook_vector.cmp_info.initialized = 0;
    return PAPI_OK;
}

/* This is how papi_component_avail learns the number of events, or why there are none. */
static int open_listing(void)
{
    PAPI_component_info_t *info = &_cudahook_vector.cmp_info;
    size_t count = 0;
    int error = library ? checked(configure()) : fail_no_library();
    if (error == PAPI_OK)
        error = checked(library->count_events(&count));
    if (error == PAPI_OK) {
        info->num_native_events = (int)count;
        mark_in_use();
    } else if (info->disabled == PAPI_EDELAY_INIT) {
        info->disabled = error;
        COPY_TEXT(info->disabled_reason, library ? library->error_text() : load_failure);
    }
    return error;
}

static int ntv_enum_events(unsigned int *code, int modifier)
{
    if (modifier == PAPI_ENUM_FIRST) {
        *code = 0;
        return open_listing();
    }
    if (library && modifier == PAPI_ENUM_EVENTS)
        return papi_error_of(library->next_event(code));
    if (library && modifier == PAPI_NTV_ENUM_UMASKS)
        return papi_error_of(library->next_qualifier(code));
    return PAPI_EINVAL;
}

/* PAPI offers every component the names that have no prefix, and passes those that have ours as a
 * pointer just past it. Only the second kind deserves a message when it is unknown. The kernel does
 * the looking, as the bytes before a name of the first kind may not be ours to read. */
static int had_our_prefix(const char *name)
{
    char before[sizeof PREFIX - 1];
    struct iovec to = {before, sizeof before};
    struct iovec from = {(char *)name - sizeof before, sizeof before};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)sizeof before &&
           !memcmp(before, PREFIX, sizeof before);
}

static int ntv_name_to_code(const char *name, unsigned int *code)
{
    if (!(library && library->owns_name(name)) && !had_our_prefix(name))
        return PAPI_ENOEVNT;
    if (!library)
        return fail_no_library();
    int result = configure();
    if (result == CUDAHOOK_OK)
        result = library->code_of(name, code);
    if (result == CUDAHOOK_OK)
        mark_in_use();
    return checked(result);
}

static int ntv_code_to_name(unsigned int code, char *name, int size)
{
    struct cudahook_event_info event;
    int error = checked(library->describe(code, &event));
    if (error != PAPI_OK)
        return error;
    if (strlen(event.name) + strlen(PREFIX) >= (size_t)size) {
        library->report("an event's name is too long for PAPI_event_code_to_name: take it from "
                        "PAPI_get_event_info");
        return PAPI_EBUF;
    }
    snprintf(name, (size_t)size, "%s", event.name);
    return PAPI_OK;
}

static int ntv_code_to_descr(unsigned int code, char *description, int size)
{
    struct cudahook_event_info event;
    int error = checked(library->describe(code, &event));
    if (error == PAPI_OK)
        snprintf(description, (size_t)size, "%s", event.description);
    return error;
}

static int ntv_code_to_info(unsigned int code, PAPI_event_info_t *info)
{
    struct cudahook_event_info event;
    int error = checked(library->describe(code, &event));
    if (error != PAPI_OK)
        return error;
    COPY_TEXT(info->symbol, event.name);
    COPY_TEXT(info->short_descr, event.description);
    COPY_TEXT(info->units, event.unit);
    if (event.qualifier_help)
        snprintf(info->long_descr, sizeof info->long_descr, "%.900s masks:%.100s",
                 event.description, event.qualifier_help);
    else
        COPY_TEXT(info->long_descr, event.description);
    info->data_type = event.is_double ? PAPI_DATATYPE_FP64 : PAPI_DATATYPE_INT64;
    info->value_type = event.is_ratio ? PAPI_VALUETYPE_ABSOLUTE : PAPI_VALUETYPE_RUNNING_SUM;
    return PAPI_OK;
}

static int init_control_state(hwd_control_state_t *state)
{
    memset(state, 0, sizeof(struct control));
    return PAPI_OK;
}

static int cleanup_eventset(hwd_control_state_t *state)
{
    struct control *control = state;
    if (control->set)
        library->set_destroy(control->set);
    return init_control_state(state);
}

static int index_in(const struct layout *layout, const NativeInfo_t *native)
{
    for (int i = 0; i < layout->count; i++)
        if (layout->positions[i] == native->ni_position &&
            layout->codes[i] == (uint32_t)native->ni_event)
            return i;
    return -1;
}

/* To remove an event, PAPI moves the last one into its place without its ni_papi_code, and goes on
 * reading every value from where it was. So an event keeps its position for as long as it is in the
 * set, and is given its PAPI code back. */
static void lay_out(const struct layout *old, NativeInfo_t *native, struct layout *layout)
{
    char is_taken[CUDAHOOK_MAX_EVENTS] = {0};
    for (int i = 0; i < layout->count; i++) {
        int known = index_in(old, &native[i]);
        if (known < 0 || is_taken[old->positions[known]]) {
            native[i].ni_position = -1;
            continue;
        }
        is_taken[old->positions[known]] = 1;
        native[i].ni_papi_code = old->papi_codes[known];
    }
    for (int i = 0, vacant = 0; i < layout->count; i++) {
        for (; native[i].ni_position < 0; vacant++)
            if (!is_taken[vacant])
                native[i].ni_position = vacant;
        layout->codes[i] = (uint32_t)native[i].ni_event;
        layout->papi_codes[i] = native[i].ni_papi_code;
        layout->positions[i] = native[i].ni_position;
    }
}

static int update_control_state(hwd_control_state_t *state, NativeInfo_t *native, int count,
                                hwd_context_t *context)
{
    (void)context;
    struct control *control = state;
    if (!count)
        return cleanup_eventset(state);
    if (count > CUDAHOOK_MAX_EVENTS)
        return PAPI_ECOUNT;
    struct layout layout = {.count = count};
    lay_out(&control->layout, native, &layout);
    if (!memcmp(&layout, &control->layout, sizeof layout))
        return PAPI_OK;
    int error = checked(library->set_assign(&control->set, layout.codes, (size_t)count));
    if (error == PAPI_OK)
        control->layout = layout;
    return error;
}

static int refuse_overflow(void)
{
    library->report("PAPI_overflow and PAPI_profil cannot fire, as a GPU's counters are not known "
                    "until they are read: call PAPI_read instead");
    return PAPI_ENOSUPP;
}

static int set_overflow(EventSetInfo_t *set, int index, int threshold)
{
    (void)set;
    (void)index;
    return threshold ? refuse_overflow() : PAPI_OK;
}

/* PAPI_OVERFLOW_FORCE_SW asks no component, so the start is the first chance to refuse it. */
static int starts_with_flag(const hwd_control_state_t *state, int flag)
{
    const ThreadInfo_t *thread = _papi_hwi_lookup_thread(0);
    const EventSetInfo_t *set =
        thread ? thread->running_eventset[_cudahook_vector.cmp_info.CmpIdx] : NULL;
    return set && set->ctl_state == state && (set->state & flag);
}

static int start_set(hwd_context_t *context, hwd_control_state_t *state)
{
    (void)context;
    if (starts_with_flag(state, PAPI_OVERFLOWING))
        return refuse_overflow();
    struct control *control = state;
    if (!control->set)
        return PAPI_EINVAL;
    int is_multiplexed = starts_with_flag(state, PAPI_MULTIPLEXING);
    int error = checked(library->set_allow_estimates(control->set, is_multiplexed));
    if (error == PAPI_OK)
        error = checked(library->set_start(control->set));
    control->is_running = error == PAPI_OK;
    control->has_failed = 0;
    return error;
}

/* PAPI_stop reads first, and leaves the set running if that fails. So only the first failure in a
 * row is an error: from then on every value is -1, and the set can be stopped. */
static int read_set(hwd_context_t *context, hwd_control_state_t *state, long long **values,
                    int flags)
{
    (void)context;
    (void)flags;
    struct control *control = state;
    int error = checked(library->set_read(control->set, control->from_library));
    int had_failed = control->has_failed;
    control->has_failed = error != PAPI_OK;
    if (control->has_failed && !had_failed)
        return error;
    if (control->has_failed)
        library->report("an event set still cannot be read, so its values are given as -1");
    for (int i = 0; i < control->layout.count; i++)
        control->for_papi[control->layout.positions[i]] =
            control->has_failed ? -1 : control->from_library[i];
    *values = control->for_papi;
    return PAPI_OK;
}

static int reset_set(hwd_context_t *context, hwd_control_state_t *state)
{
    (void)context;
    struct control *control = state;
    return control->is_running ? checked(library->set_reset(control->set)) : PAPI_OK;
}

/* The values have been read by now, and an error would only keep PAPI from letting go of the set.
 */
static int stop_set(hwd_context_t *context, hwd_control_state_t *state)
{
    (void)context;
    struct control *control = state;
    if (control->is_running)
        (void)checked(library->set_stop(control->set));
    control->is_running = 0;
    return PAPI_OK;
}

static int touch_thread(hwd_context_t *context)
{
    (void)context;
    return PAPI_OK;
}

/* Domains and granularities describe the CPU. Tools set them on every event set. */
static int set_domain(hwd_control_state_t *state, int domain)
{
    (void)state;
    (void)domain;
    return PAPI_OK;
}

static int set_option(hwd_context_t *context, int code, _papi_int_option_t *option)
{
    (void)context;
    (void)option;
    int is_harmless = code == PAPI_DOMAIN || code == PAPI_DEFDOM || code == PAPI_GRANUL ||
                      code == PAPI_DEFGRN || code == PAPI_MULTIPLEX;
    return is_harmless ? PAPI_OK : PAPI_ENOSUPP;
}

papi_vector_t _cudahook_vector = {
    .cmp_info =
        {
            .name = "cudahook",
            .short_name = "cudahook",
            .description = "NVIDIA GPU counters, with any number of passes",
            .version = "1",
            .num_cntrs = CUDAHOOK_MAX_EVENTS,
            .num_mpx_cntrs = CUDAHOOK_MAX_EVENTS,
            .default_domain = PAPI_DOM_USER,
            .available_domains = PAPI_DOM_ALL,
            .default_granularity = PAPI_GRN_THR,
            .available_granularities = PAPI_GRN_THR,
            .hardware_intr_sig = PAPI_INT_SIGNAL,
            .hardware_intr = 1,    /* so that PAPI_overflow asks us */
            .kernel_multiplex = 1, /* PAPI need not share time out, as the library does */
        },
    .size = {.context = 1, .control_state = sizeof(struct control), .reg_value = 1, .reg_alloc = 1},
    .init_component = init_component,
    .shutdown_component = shutdown_component,
    .init_thread = touch_thread,
    .shutdown_thread = touch_thread,
    .init_control_state = init_control_state,
    .update_control_state = update_control_state,
    .cleanup_eventset = cleanup_eventset,
    .start = start_set,
    .read = read_set,
    .reset = reset_set,
    .stop = stop_set,
    .ctl = set_option,
    .set_overflow = set_overflow,
    .set_domain = set_domain,
    .ntv_enum_events = ntv_enum_events,
    .ntv_name_to_code = ntv_name_to_code,
    .ntv_code_to_name = ntv_code_to_name,
    .ntv_code_to_descr = ntv_code_to_descr,
    .ntv_code_to_info = ntv_code_to_info,
};
