#include "commands/trial.h"

#include "counters/session.h"
#include "vendor/driver.h"

static ch_status run_pass(CUcontext context, const struct ch_plan *plan)
{
    struct ch_session session = {0};
    CH_TRY(CH_DRIVER(cuCtxPushCurrent, context));
    ch_status status = ch_session_prepare(&session, context, plan, false, 1);
    if (status == CH_OK)
        status = ch_session_start(&session);
    ch_session_release(&session);
    (void)CH_DRIVER_RAW(cuCtxPopCurrent, &context);
    return status;
}

ch_status ch_trial_run(int ordinal, const struct ch_plan *plan)
{
    CUdevice device = 0;
    CUcontext context = NULL;
    CH_TRY(CH_DRIVER(cuDeviceGet, &device, ordinal));
    if (CH_DRIVER_RAW(cuDevicePrimaryCtxRetain, &context, device) != CUDA_SUCCESS)
        return ch_fail(CH_EVENDOR, "no context can be made: check with nvidia-smi that it has free "
                                   "memory, and that no process has it to itself");
    ch_status status = run_pass(context, plan);
    (void)CH_DRIVER_RAW(cuDevicePrimaryCtxRelease, device);
    return status;
}
