#include "methods/sample/ledger.h"
#include "base/log.h"

#include <string.h>

enum { MOST_PIECES = 1 << 16, OVERDUE_NS = 1000 * 1000 * 1000 };

#define TRY_REPLAY ": count it with --method replay"

static double *sums_of(const struct ch_ledger *self, size_t piece)
{
    return self->sums.items + piece * self->sampling->sum_count;
}

size_t ch_ledger_count(const struct ch_ledger *ledger)
{
    return ledger->awaited.count - ledger->first_awaited;
}

/* Each queue moves up only once half of it is spent, so that taking from it is cheap. */
static void move_launches_up(struct ch_ledger *self)
{
    if (self->first_awaited < ch_ledger_count(self))
        return;
    self->awaited.count -= self->first_awaited;
    memmove(self->awaited.items, self->awaited.items + self->first_awaited,
            self->awaited.count * sizeof *self->awaited.items);
    self->first_awaited = self->last_timed = 0;
}

static void move_pieces_up(struct ch_ledger *self)
{
    if (!self->first_piece || self->first_piece < self->pieces.count - self->first_piece)
        return;
    self->pieces.count -= self->first_piece;
    self->sums.count = self->pieces.count * self->sampling->sum_count;
    memmove(self->pieces.items, self->pieces.items + self->first_piece,
            self->pieces.count * sizeof *self->pieces.items);
    memmove(self->sums.items, sums_of(self, self->first_piece),
            self->sums.count * sizeof *self->sums.items);
    self->first_piece = 0;
}

/* No kernel runs before it is queued. */
static void drop_spent_pieces(struct ch_ledger *self)
{
    uint64_t needed_ns =
        ch_ledger_count(self) ? self->awaited.items[self->first_awaited].queued_ns : UINT64_MAX;
    while (self->first_piece < self->pieces.count &&
           (self->pieces.items[self->first_piece].end_ns + CH_CLOCK_SLACK_NS < needed_ns ||
            self->pieces.count - self->first_piece >= MOST_PIECES))
        self->first_piece++;
    move_pieces_up(self);
}

ch_status ch_ledger_await(struct ch_ledger *ledger, const struct ch_awaited *launch)
{
    return ch_vector_push(&ledger->awaited, *launch);
}

void ch_ledger_cancel_last(struct ch_ledger *ledger)
{
    ledger->awaited.count--;
}

/* One that there is no memory for leaves a hole, which is noticed. */
void ch_ledger_add_piece(struct ch_ledger *ledger, const struct ch_piece *piece)
{
    size_t width = ledger->sampling->sum_count;
    drop_spent_pieces(ledger);
    size_t count = ledger->pieces.count;
    if (piece->continues && count > ledger->first_piece &&
        ledger->pieces.items[count - 1].end_ns == piece->start_ns) {
        ledger->pieces.items[count - 1].end_ns = piece->end_ns;
        ch_sampling_add(ledger->sampling, sums_of(ledger, count - 1), piece->sums);
    } else if (ch_ledger_count(ledger) && ch_vector_reserve(&ledger->sums, width) == CH_OK &&
               ch_vector_push(&ledger->pieces,
                              (struct ch_kept_piece){piece->start_ns, piece->end_ns,
                                                     piece->is_idle}) == CH_OK) {
        memcpy(sums_of(ledger, count), piece->sums, width * sizeof *piece->sums);
        ledger->sums.count += width;
    }
}

/* Times mostly come in order, so the search starts behind the last. */
void ch_ledger_add_times(struct ch_ledger *ledger, uint32_t correlation, uint64_t start_ns,
                         uint64_t end_ns)
{
    size_t count = ch_ledger_count(ledger);
    size_t from = ledger->last_timed - CH_MIN(ledger->last_timed, ledger->first_awaited);
    for (size_t i = 0; i < count; i++) {
        size_t index = ledger->first_awaited + (from + i) % count;
        struct ch_awaited *launch = &ledger->awaited.items[index];
        if (launch->correlation == correlation) {
            launch->start_ns = start_ns;
            launch->end_ns = end_ns;
            ledger->last_timed = index;
            return;
        }
    }
}

bool ch_ledger_lacks_times(const struct ch_ledger *ledger)
{
    for (size_t i = ledger->first_awaited; i < ledger->awaited.count; i++)
        if (!ledger->awaited.items[i].end_ns && !ledger->awaited.items[i].is_untraced)
            return true;
    return false;
}

static size_t first_ending_after(const struct ch_ledger *self, uint64_t ns)
{
    size_t low = self->first_piece, high = self->pieces.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->pieces.items[middle].end_ns > ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* False if some of its time is in no piece. Idle pieces are not its own, and may hold a copy. */
static bool gather(const struct ch_ledger *self, const struct ch_awaited *launch, double *sums)
{
    uint64_t reached_ns = launch->start_ns - CH_CLOCK_SLACK_NS;
    memset(sums, 0, self->sampling->sum_count * sizeof *sums);
    for (size_t i = first_ending_after(self, reached_ns);
         reached_ns < launch->end_ns + CH_CLOCK_SLACK_NS; i++) {
        if (i == self->pieces.count || self->pieces.items[i].start_ns > reached_ns)
            return false;
        if (!self->pieces.items[i].is_idle)
            ch_sampling_add(self->sampling, sums, sums_of(self, i));
        reached_ns = self->pieces.items[i].end_ns;
    }
    return true;
}

static double extra_of(const struct ch_ledger *self, size_t piece, enum ch_extra extra)
{
    return ch_sampling_extra(self->sampling, sums_of(self, piece), extra);
}

static double busy_ns_of(const struct ch_sampling *sampling, const double *sums)
{
    return ch_sampling_extra(sampling, sums, CH_EXTRA_BUSY) / 100 * ch_sampling_ns(sampling, sums);
}

/* Gives the piece after that in which so many blocks have ended, if there is one yet. */
static bool find_end(const struct ch_ledger *self, const struct ch_awaited *launch, size_t *end)
{
    double blocks = 0;
    *end = first_ending_after(self, launch->queued_ns - CH_CLOCK_SLACK_NS);
    while (*end < self->pieces.count && blocks < (double)launch->blocks)
        blocks += extra_of(self, (*end)++, CH_EXTRA_BLOCKS);
    return *end < self->pieces.count;
}

/* As gather(), for a launch that has no times, and gives it some. Its length is that of the work in
 * its pieces, and its start is true to within a sample. */
static bool gather_untraced(const struct ch_ledger *self, struct ch_awaited *launch, double *sums)
{
    size_t end, first = first_ending_after(self, launch->queued_ns - CH_CLOCK_SLACK_NS);
    if (!find_end(self, launch, &end) || self->pieces.items[first].start_ns > launch->queued_ns)
        return false;
    bool has_tail = !self->pieces.items[end].is_idle && extra_of(self, end, CH_EXTRA_LAUNCHES) == 0;
    uint64_t start_ns = 0;
    memset(sums, 0, self->sampling->sum_count * sizeof *sums);
    for (size_t i = first; i < end + has_tail; i++) {
        const struct ch_kept_piece *piece = &self->pieces.items[i];
        if (i > first && piece->start_ns != piece[-1].end_ns)
            return false;
        if (piece->is_idle)
            continue;
        start_ns = start_ns ? start_ns : CH_MAX(piece->start_ns, launch->queued_ns);
        ch_sampling_add(self->sampling, sums, sums_of(self, i));
    }
    launch->start_ns = start_ns;
    launch->end_ns = start_ns + (uint64_t)busy_ns_of(self->sampling, sums);
    return true;
}

/* The stream's commands, the gaps and the driver's own work also come from no SM. */
static bool saw_copy(const struct ch_sampling *sampling, const double *sums)
{
    const double own_sectors_an_ns = 0.02, own_sectors = 8192, harmless_share = 0.01;
    double sectors = ch_sampling_extra(sampling, sums, CH_EXTRA_L2_SECTORS);
    double copied = sectors * ch_sampling_extra(sampling, sums, CH_EXTRA_COPIED) / 100;
    return copied > own_sectors + own_sectors_an_ns * ch_sampling_ns(sampling, sums) +
                        harmless_share * sectors;
}

static const char *find_intruder(const struct ch_sampling *sampling,
                                 const struct ch_awaited *launch, const double *sums)
{
    double own_ns = (double)(launch->end_ns - launch->start_ns);
    double busy_ns = busy_ns_of(sampling, sums);
    if (ch_sampling_extra(sampling, sums, CH_EXTRA_SWITCHING) > 0)
        return "another process or context used the GPU beside it: give the program the GPU to "
               "itself, or use --method replay";
    if (ch_sampling_extra(sampling, sums, CH_EXTRA_BLOCKS) != (double)launch->blocks ||
        ch_sampling_extra(sampling, sums, CH_EXTRA_LAUNCHES) > 1 ||
        !(busy_ns <= own_ns * 1.01 + 2 * CH_CLOCK_SLACK_NS))
        return "its samples hold more than this one kernel" TRY_REPLAY;
    if (saw_copy(sampling, sums))
        return "a copy or fill ran within its samples" TRY_REPLAY;
    if (!ch_sampling_is_whole(sampling, sums))
        return "one of the sampler's counters gave no value, as that of an unused link does";
    return NULL;
}

static void log_evidence(const struct ch_sampling *sampling, const struct ch_awaited *launch,
                         const double *sums)
{
    double seen[CH_EXTRA_DRAM];
    for (int i = 0; i < CH_EXTRA_DRAM; i++)
        seen[i] = ch_sampling_extra(sampling, sums, (enum ch_extra)i);
    ch_log_debug("%.60s, of %.0f blocks and %.0f ns, has samples of %.0f ns: %.1f%% busy, %.0f "
                 "blocks, %.0f launches, %.0f cycles of switching, %.0f sectors, %.1f%% copied",
                 launch->range.kernel, (double)launch->blocks,
                 (double)(launch->end_ns - launch->start_ns), ch_sampling_ns(sampling, sums),
                 seen[CH_EXTRA_BUSY], seen[CH_EXTRA_BLOCKS], seen[CH_EXTRA_LAUNCHES],
                 seen[CH_EXTRA_SWITCHING], seen[CH_EXTRA_L2_SECTORS], seen[CH_EXTRA_COPIED]);
}

static const char *judge(const struct ch_ledger *self, struct ch_awaited *launch, double *sums)
{
    if (!launch->end_ns && !launch->is_untraced)
        return "its times were not known when its values were due: synchronise before then";
    if (!(launch->is_untraced ? gather_untraced(self, launch, sums) : gather(self, launch, sums)))
        return "the samples around it were lost, or it had not ended" TRY_REPLAY;
    const char *cause = find_intruder(self->sampling, launch, sums);
    if (cause)
        log_evidence(self->sampling, launch, sums);
    if (cause && launch->is_untraced)
        launch->start_ns = launch->end_ns = 0;
    return cause;
}

/* Launches run in order, so the record of one is lost if it is long overdue beside the next's. */
static bool is_known(const struct ch_ledger *self, const struct ch_awaited *launch)
{
    size_t end;
    if (launch->is_untraced)
        return find_end(self, launch, &end);
    uint64_t read_ns = self->pieces.count ? self->pieces.items[self->pieces.count - 1].end_ns : 0;
    if (launch->end_ns)
        return read_ns >= launch->end_ns + CH_CLOCK_SLACK_NS;
    return ch_ledger_count(self) > 1 && launch[1].end_ns && read_ns > launch[1].end_ns + OVERDUE_NS;
}

bool ch_ledger_settle(struct ch_ledger *ledger, bool is_final, struct ch_outcome *outcome)
{
    if (!ch_ledger_count(ledger))
        return false;
    const struct ch_awaited *launch = &ledger->awaited.items[ledger->first_awaited];
    if (!is_final && !is_known(ledger, launch))
        return false;
    outcome->launch = *launch;
    outcome->cause = judge(ledger, &outcome->launch, outcome->sums);
    ledger->first_awaited++;
    move_launches_up(ledger);
    return true;
}

void ch_ledger_free(struct ch_ledger *ledger)
{
    ch_vector_free(&ledger->awaited);
    ch_vector_free(&ledger->pieces);
    ch_vector_free(&ledger->sums);
    *ledger = (struct ch_ledger){0};
}
