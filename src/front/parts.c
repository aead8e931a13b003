#include "front/parts.h"

#include "methods/live/live.h"
#include "methods/replay/replay.h"
#include "methods/rotate/rotate.h"
#include "methods/sample/sample.h"
#include "services/lines/lines.h"
#include "services/nvtx/nvtx.h"
#include "services/sass/inspection.h"
#include "services/timeline/service.h"

static const struct ch_service *const services[] = {
#if CH_WITH_TRACE
    &ch_timeline_service, &ch_nvtx_service,
#endif
    &ch_sass_service,     &ch_lines_service, NULL,
};

const struct ch_parts ch_parts = {
    {&ch_sample_method, &ch_live_method, &ch_replay_method, &ch_rotate_method}, services};

static ch_status attach(bool for_good)
{
    CH_TRY(ch_engine_enter());
    ch_status status = for_good ? ch_engine_pin(&ch_parts) : ch_engine_attach(&ch_parts);
    ch_engine_leave();
    return status;
}

ch_status ch_library_attach(void)
{
    return attach(false);
}

ch_status ch_library_pin(void)
{
    return attach(true);
}
