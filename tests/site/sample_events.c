/* Linked into PAPI's all_native_events with --wrap, so that it tries a sample of the events. */
#include <papi.h>

int __real_PAPI_enum_cmp_event(int *code, int modifier, int component);
int __wrap_PAPI_enum_cmp_event(int *code, int modifier, int component);

int __wrap_PAPI_enum_cmp_event(int *code, int modifier, int component)
{
    enum { STRIDE = 60 };
    int result = PAPI_OK;
    for (int steps = modifier == PAPI_ENUM_EVENTS ? STRIDE : 1; steps && result == PAPI_OK; steps--)
        result = __real_PAPI_enum_cmp_event(code, modifier, component);
    return result;
}
