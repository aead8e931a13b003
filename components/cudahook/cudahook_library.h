/*
 * What libcudahook offers the PAPI component. It holds no CUDA or PAPI type, so that either side
 * can be rebuilt alone. Members are only ever added at the end of a struct, with a new version.
 */
#ifndef CUDAHOOK_LIBRARY_H
#define CUDAHOOK_LIBRARY_H

#include <stddef.h>
#include <stdint.h>

#define CUDAHOOK_LIBRARY_VERSION 2
#define CUDAHOOK_LIBRARY_FILE "libcudahook.so.0"
#define CUDAHOOK_MAX_EVENTS 512

/* Every function that returns int returns one of these. */
enum cudahook_result {
    CUDAHOOK_OK,
    CUDAHOOK_ENOMEM,
    CUDAHOOK_EINVAL,
    CUDAHOOK_ENOEVENT,
    CUDAHOOK_ENOSUPPORT,
    CUDAHOOK_EPERM,
    CUDAHOOK_EBUSY,
    CUDAHOOK_EVENDOR,
    CUDAHOOK_ESYSTEM,
    CUDAHOOK_ETIMEOUT,
    CUDAHOOK_ESTATE,
};

struct cudahook_event_info {
    char name[320];
    char description[1000]; /* never empty */
    char unit[64];
    const char *qualifier_help; /* NULL unless the code is that of a qualifier */
    int is_double, is_ratio;
};

/* Event codes have 30 bits, and last as long as the process. */
struct cudahook_library {
    /* The cause of this thread's last failure, and its remedy. */
    const char *(*error_text)(void);

    /* Prints a line on standard error, unless it has been printed before. */
    void (*report)(const char *text);

    /* Reads the settings, and makes no CUDA call. */
    int (*configure)(void);

    /* Attaches to CUDA if the settings ask for that at initialisation, and says if they do. */
    int (*attach_early)(int *is_wanted);
    void (*shutdown)(void);

    /* Judges by the form of the name alone: nonzero or zero, not a result. */
    int (*owns_name)(const char *name);
    int (*code_of)(const char *name, uint32_t *code);
    int (*describe)(uint32_t code, struct cudahook_event_info *info);

    /* The listing, which starts at code 0. The two steps end with CUDAHOOK_ENOEVENT. */
    int (*count_events)(size_t *count);
    int (*next_event)(uint32_t *code);
    int (*next_qualifier)(uint32_t *code);

    /* Makes the set if `*set` is NULL. On failure the set keeps its events. */
    int (*set_assign)(void **set, const uint32_t *codes, size_t count);
    int (*set_start)(void *set);
    int (*set_read)(void *set, int64_t *values);
    int (*set_reset)(void *set);
    int (*set_stop)(void *set);
    void (*set_destroy)(void *set);
    int (*set_allow_estimates)(void *set, int allows);
};

/* Gives NULL if the library is older than `version`. Every installed PAPI looks this up by name, so
 * the name never changes. */
const struct cudahook_library *cudahook_engine_open(unsigned version);

#endif
