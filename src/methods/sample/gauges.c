#include "methods/sample/gauges.h"

#include "base/vector.h"
#include "record/writer.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_NS = 150 * 1000, LONGEST_NS = 10 * 1000 * 1000, POINTS_A_RUN = 500 };

void ch_gauges_end_point(struct ch_gauges *gauges)
{
    if (gauges->start_ns == gauges->end_ns)
        return;
    struct ch_record_gauges point = {
        .start_ns = gauges->start_ns, .end_ns = gauges->end_ns, .device = gauges->device};
    _Static_assert(CH_EXTRA_COUNT - CH_EXTRA_DRAM == CH_GAUGE_COUNT, "an extra for each track");
    for (int i = 0; i < CH_GAUGE_COUNT; i++)
        point.values[i] = (float)ch_sampling_extra(gauges->sampling, gauges->sums,
                                                   (enum ch_extra)(CH_EXTRA_DRAM + i));
    if (!isnan(point.values[CH_GAUGE_SM]))
        ch_store_write(&point);
    memset(gauges->sums, 0, gauges->sampling->sum_count * sizeof *gauges->sums);
    gauges->written_ns += gauges->end_ns - gauges->start_ns;
    gauges->start_ns = gauges->end_ns;
}

uint64_t ch_gauges_add(struct ch_gauges *gauges, const struct ch_piece *piece)
{
    uint64_t length = CH_MIN(CH_MAX(gauges->written_ns / POINTS_A_RUN, SHORTEST_NS), LONGEST_NS);
    if (piece->start_ns != gauges->end_ns) {
        ch_gauges_end_point(gauges);
        gauges->start_ns = piece->start_ns;
    }
    ch_sampling_add(gauges->sampling, gauges->sums, piece->sums);
    gauges->end_ns = piece->end_ns;
    if (gauges->end_ns - gauges->start_ns >= length)
        ch_gauges_end_point(gauges);
    return length - (gauges->end_ns - gauges->start_ns);
}
