#include "methods/sample/pieces.h"

#include "base/log.h"
#include "counters/combiner.h"

struct run {
    struct ch_piece piece;
    size_t first, count;
};

static ch_status sum_run(struct ch_cutter *cutter, struct ch_image image, const struct run *run)
{
    double ns = (double)(run->piece.end_ns - run->piece.start_ns);
    if (run->count == 1)
        return ch_sampling_sum(cutter->sampling, image, run->first, ns, cutter->sums);
    struct ch_sum sum;
    CH_TRY(ch_combiner.create(image.bytes, image.size, &sum));
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < run->count; i++)
        status = ch_combiner.add(&sum, image.bytes, image.size, run->first + i);
    if (status == CH_OK)
        status = ch_sampling_sum(cutter->sampling, (struct ch_image){sum.image, sum.size}, 0, ns,
                                 cutter->sums);
    ch_combiner.destroy(&sum);
    return status;
}

static ch_status end_run(struct ch_cutter *cutter, struct ch_image image, struct run *run)
{
    if (!run->count)
        return CH_OK;
    CH_TRY(sum_run(cutter, image, run));
    run->piece.sums = cutter->sums;
    cutter->longest_ns = cutter->take(cutter->user, &run->piece);
    run->count = 0;
    return CH_OK;
}

/* A gap is longer than a sample, so the two samples that it is cut between are together idle for
 * at least as long as one lasts. */
static bool can_be_joined(double first_busy_percent, double second_busy_percent)
{
    const double sure_percent = 110;
    double sum = first_busy_percent + second_busy_percent;
    return sum == 0 || sum > sure_percent;
}

static ch_status add_sample(struct ch_cutter *cutter, struct ch_image image, struct run *run,
                            struct run sample)
{
    double busy_percent = 0;
    if (cutter->use == CH_SAMPLE_LAUNCHES)
        CH_TRY(
            ch_sampling_peek(cutter->sampling, image, sample.first, CH_EXTRA_BUSY, &busy_percent));
    sample.piece.is_idle = busy_percent == 0;
    sample.piece.continues = sample.piece.start_ns == cutter->end_ns &&
                             can_be_joined(cutter->busy_percent, busy_percent);
    sample.piece.follows_loss = cutter->end_ns && sample.piece.start_ns != cutter->end_ns;
    if (sample.piece.follows_loss)
        ch_log_debug("no whole sample covers the %.1f us before number %zu of an image",
                     (double)(int64_t)(sample.piece.start_ns - cutter->end_ns) / 1e3, sample.first);
    cutter->end_ns = sample.piece.end_ns;
    cutter->busy_percent = busy_percent;
    if (!sample.piece.is_idle)
        cutter->busy_until_ns = sample.piece.end_ns;
    if (!sample.piece.continues || run->piece.end_ns - run->piece.start_ns >= cutter->longest_ns)
        CH_TRY(end_run(cutter, image, run));
    if (!run->count) {
        *run = sample;
        return CH_OK;
    }
    run->piece.end_ns = sample.piece.end_ns;
    run->count++;
    return CH_OK;
}

/* After a loss, the first sample has only a part of its counters, and a start that is long past. */
static bool is_whole(const struct ch_piece *sample, uint64_t interval_ns)
{
    uint64_t ns = sample->end_ns - sample->start_ns;
    return ns > interval_ns / 2 && ns < interval_ns * 3 / 2;
}

static struct run sample_at(const struct ch_samples *samples, size_t index)
{
    return (struct run){.piece.start_ns = samples->times[index].start_ns,
                        .piece.end_ns = samples->times[index].end_ns,
                        .first = index,
                        .count = 1};
}

ch_status ch_pieces_cut(struct ch_cutter *cutter, const struct ch_samples *samples)
{
    enum { MOST_STALE = 16 };
    struct ch_image image = {samples->image, samples->image_size};
    struct run run = {0};
    for (size_t i = 0; i < samples->count; i++) {
        struct run sample = sample_at(samples, i);
        if (!cutter->is_stale && is_whole(&sample.piece, samples->interval_ns))
            CH_TRY(add_sample(cutter, image, &run, sample));
        cutter->is_stale = false;
    }
    if (!cutter->end_ns && samples->count > MOST_STALE)
        return ch_fail(CH_ENOSUPPORT,
                       "the program has given CUPTI a clock that is not in nanoseconds");
    cutter->is_stale |= samples->count + samples->unfinished == CH_IMAGE_SAMPLES;
    return end_run(cutter, image, &run);
}

void ch_pieces_restart(struct ch_cutter *cutter)
{
    cutter->end_ns = 0;
    cutter->is_stale = true;
}
