/* What every fake function shares: the one lock, callbacks, injected faults and handles. */
#ifndef FAKE_CALL_H
#define FAKE_CALL_H

#include "fake/driver/fake.h"

#include "base/vector.h"
#include "vendor/cupti.h"

#include <cupti.h>

/* Guards all of the fake. It is not held during callbacks or while a call waits. */
void fake_lock(void);
void fake_unlock(void);
bool fake_holds_lock(void);

extern struct fake_usage fake_used;

/* Counts a call of the engine, and tells whether it is to fail. Needs no lock. */
bool fake_should_fail(enum fake_call_kind kind, const char *function);
bool fake_caller_is_engine(void);
const char *fake_current_function(void);
/* What is done within a callback has the id of the call that the callback is for. */
uint32_t fake_outermost_correlation(void);

enum fake_needs {
    FAKE_ANY_TIME = 0,
    FAKE_DRIVER = 1,     /* after cuInit() */
    FAKE_CONTEXT = 2,    /* a current context with no fault */
    FAKE_NO_CAPTURE = 4, /* forbidden by captures in the strict modes */
    FAKE_RELEASES = 8,   /* takes effect even when made to fail, so that leaks are the caller's */
};

struct fake_call {
    CUpti_CallbackId id;
    const char *function;
    const void *parameters;
    unsigned needs;
    const char *symbol;
    struct fake_call *outer;
    bool by_engine, is_reported, is_failing;
    uint32_t correlation;
    uint64_t correlation_data;
    CUresult result;
};

/* The first takes the lock, and tells whether to go ahead; the second releases it. */
CUresult fake_enter(struct fake_call *call);
CUresult fake_leave(struct fake_call *call, CUresult result);
CUptiResult fake_cupti_enter(struct fake_call *call);
CUptiResult fake_cupti_leave(struct fake_call *call, CUptiResult result);
/* Releases the lock for the time of the callback. */
void fake_report_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor);

#define FAKE_EACH_1(f, type, a) f(type, a)
#define FAKE_EACH_2(f, type, a, ...) f(type, a), FAKE_EACH_1(f, type, __VA_ARGS__)
#define FAKE_EACH_3(f, type, a, ...) f(type, a), FAKE_EACH_2(f, type, __VA_ARGS__)
#define FAKE_EACH_4(f, type, a, ...) f(type, a), FAKE_EACH_3(f, type, __VA_ARGS__)
#define FAKE_EACH_5(f, type, a, ...) f(type, a), FAKE_EACH_4(f, type, __VA_ARGS__)
#define FAKE_EACH_6(f, type, a, ...) f(type, a), FAKE_EACH_5(f, type, __VA_ARGS__)
#define FAKE_EACH_7(f, type, a, ...) f(type, a), FAKE_EACH_6(f, type, __VA_ARGS__)
#define FAKE_EACH_8(f, type, a, ...) f(type, a), FAKE_EACH_7(f, type, __VA_ARGS__)
#define FAKE_EACH_9(f, type, a, ...) f(type, a), FAKE_EACH_8(f, type, __VA_ARGS__)
#define FAKE_EACH_10(f, type, a, ...) f(type, a), FAKE_EACH_9(f, type, __VA_ARGS__)
#define FAKE_EACH_11(f, type, a, ...) f(type, a), FAKE_EACH_10(f, type, __VA_ARGS__)
#define FAKE_PICK(a, b, c, d, e, f, g, h, i, j, k, n, ...) FAKE_EACH_##n
#define FAKE_EACH(f, type, ...)                                                                    \
    FAKE_PICK(__VA_ARGS__, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, type, __VA_ARGS__)
#define FAKE_PARAMETER(type, field) __typeof__(((type *)0)->field)(field)

/*
 * Defines a driver function from the names of its parameters, whose types come from CUPTI's struct
 * for it. The body follows, runs under the lock, and finds that struct at `p`.
 */
#define FAKE_API(name, what_it_needs, ...)                                                         \
    static CUresult run_##name(const name##_params *p);                                            \
    CUresult name(FAKE_EACH(FAKE_PARAMETER, name##_params, __VA_ARGS__))                           \
    {                                                                                              \
        name##_params block = {__VA_ARGS__};                                                       \
        struct fake_call call = {.id = CUPTI_DRIVER_TRACE_CBID_##name,                             \
                                 .function = #name,                                                \
                                 .parameters = &block,                                             \
                                 .needs = (what_it_needs)};                                        \
        CUresult refusal = fake_enter(&call);                                                      \
        return fake_leave(&call, refusal ? refusal : run_##name(&block));                          \
    }                                                                                              \
    static CUresult run_##name(const name##_params *p __attribute__((unused)))

/* Likewise fake_NAME for a CUPTI function that takes one parameter block. */
#define FAKE_CUPTI(name, what_it_needs, type)                                                      \
    static CUptiResult run_##name(__typeof__(type) *p);                                            \
    static CUptiResult fake_##name(__typeof__(type) *block)                                        \
    {                                                                                              \
        struct fake_call call = {.function = #name, .needs = (what_it_needs)};                     \
        CUptiResult refusal = fake_cupti_enter(&call);                                             \
        return fake_cupti_leave(&call, refusal ? refusal : run_##name(block));                     \
    }                                                                                              \
    static CUptiResult run_##name(__typeof__(type) *p __attribute__((unused)))

#define FAKE_TRY(expression)                                                                       \
    do {                                                                                           \
        __typeof__(expression) tried_ = (expression);                                              \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

enum fake_type {
    FAKE_TYPE_CONTEXT,
    FAKE_TYPE_STREAM,
    FAKE_TYPE_EVENT,
    FAKE_TYPE_MODULE,
    FAKE_TYPE_FUNCTION,
    FAKE_TYPE_LIBRARY,
    FAKE_TYPE_KERNEL,
    FAKE_TYPE_ARRAY,
    FAKE_TYPE_PHYSICAL,
    FAKE_TYPE_POOL,
    FAKE_TYPE_GRAPH,
    FAKE_TYPE_EXEC,
    FAKE_TYPE_PROFILER,
    FAKE_TYPE_SAMPLER,
    FAKE_TYPE_CHECKPOINT,
    FAKE_TYPES
};

/* The start of whatever a handle points to. */
struct fake_object {
    enum fake_type type;
    bool is_alive, by_engine;
    CUcontext context; /* with which it ends, or NULL */
    struct fake_object *next_dead;
};

/* Zeroed, and at the address of the last one of its type that was destroyed. */
void *fake_create(enum fake_type type, size_t bytes, CUcontext context);
void fake_destroy(void *handle);
void fake_destroy_all_of(CUcontext context);
bool fake_is(const void *handle, enum fake_type type);
/* Ends the test unless the handle is a live one of that type: the real driver may crash. */
void *fake_checked(const void *handle, enum fake_type type);
void *fake_zeroed(size_t bytes);

void fake_install_callbacks(void);
void fake_install_profiler(void);
void fake_install_sampler(void);
void fake_install_counter_data(void);
void fake_install_checkpoints(void);
void fake_install_activity(void);
void fake_install_pc_sampler(void);

#endif
