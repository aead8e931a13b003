/*
 * The one error convention: a function that can fail returns ch_status, and the function that
 * first sees the failure words it with ch_fail(). Callers pass the status up untouched; whoever
 * talks to the user prints ch_error_text().
 */
#ifndef CH_STATUS_H
#define CH_STATUS_H

/* The values cross to the PAPI component, so they never change. */
typedef enum {
    CH_OK = 0,
    CH_ENOMEM = 1,
    CH_EINVAL = 2,     /* a bad argument, qualifier or setting */
    CH_ENOEVENT = 3,   /* no such event */
    CH_ENOSUPPORT = 4, /* no driver, GPU or CUPTI, or they cannot do this */
    CH_EPERM = 5,      /* no counter permission */
    CH_EBUSY = 6,      /* another process or tool holds the counters or the subscriber slot */
    CH_EVENDOR = 7,    /* any other failure of the driver or CUPTI */
    CH_ESYSTEM = 8,    /* a failed system call */
    CH_ETIMEOUT = 9,
    CH_ESTATE = 10,  /* not now: a forked child, a set that is not running */
    CH_EFORMAT = 11, /* a file that cannot be understood */
} ch_status;

/* Records one line for this thread, naming the cause and if possible the remedy. The arguments may
 * include ch_error_text(). */
void ch_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *ch_error_text(void);

/* Macros, so that static analysis sees which status comes back. */
#define ch_fail(status, ...) (ch_error_set(__VA_ARGS__), (ch_status)(status))
#define ch_fail_memory() ch_fail(CH_ENOMEM, "out of host memory")

/* Only for functions that own nothing at that point. */
#define CH_TRY(expression)                                                                         \
    do {                                                                                           \
        ch_status tried_ = (expression);                                                           \
        if (tried_ != CH_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

#endif
