#include "methods/sample/tracks.h"

#include "base/vector.h"
#include "record/writer.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_NS = 150 * 1000, LONGEST_NS = 10 * 1000 * 1000, POINTS_A_RUN = 500 };

void ch_tracks_end_point(struct ch_tracks *tracks)
{
    if (tracks->start_ns == tracks->end_ns)
        return;
    struct ch_record_tracks point = {
        .start_ns = tracks->start_ns, .end_ns = tracks->end_ns, .device = tracks->device};
    _Static_assert(CH_EXTRA_COUNT - CH_EXTRA_DRAM == CH_GAUGE_COUNT, "an extra for each track");
    for (int i = 0; i < CH_GAUGE_COUNT; i++)
        point.values[i] = (float)ch_sampling_extra(tracks->sampling, tracks->sums,
                                                   (enum ch_extra)(CH_EXTRA_DRAM + i));
    if (!isnan(point.values[CH_GAUGE_SM]))
        ch_store_write(&point);
    memset(tracks->sums, 0, tracks->sampling->sum_count * sizeof *tracks->sums);
    tracks->written_ns += tracks->end_ns - tracks->start_ns;
    tracks->start_ns = tracks->end_ns;
}

uint64_t ch_tracks_add(struct ch_tracks *tracks, const struct ch_piece *piece)
{
    uint64_t length = CH_MIN(CH_MAX(tracks->written_ns / POINTS_A_RUN, SHORTEST_NS), LONGEST_NS);
    if (piece->start_ns != tracks->end_ns) {
        ch_tracks_end_point(tracks);
        tracks->start_ns = piece->start_ns;
    }
    ch_sampling_add(tracks->sampling, tracks->sums, piece->sums);
    tracks->end_ns = piece->end_ns;
    if (tracks->end_ns - tracks->start_ns >= length)
        ch_tracks_end_point(tracks);
    return length - (tracks->end_ns - tracks->start_ns);
}
