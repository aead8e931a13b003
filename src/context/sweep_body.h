/*
 * What the sweep kernel does, in the common subset of C and CUDA C++, so that it can be tested on a
 * CPU as a grid of one thread. The includer defines:
 *   CH_DEVICE               the qualifiers of a device function
 *   CH_THREAD, CH_THREADS   this thread's index in its block, and the block's size
 *   CH_BLOCK, CH_BLOCKS     the same for the block in the grid
 *   CH_BLOCK_ANY(x)         a barrier that tells whether x holds in any thread of the block
 *   CH_BLOCK_SUM(x)         a barrier that gives thread 0 the sum of the block's uint64_t x
 *   CH_ADD(p, n)            atomic add and
 *   CH_SWAP(p, n)           atomic exchange on a uint32_t, both giving the old value
 */
#ifndef CH_SWEEP_BODY_H
#define CH_SWEEP_BODY_H

#include "context/sweep_job.h"

#define CH_AT(type, address) ((type *)(uintptr_t)(address))

struct __attribute__((aligned(CH_SWEEP_ALIGN), may_alias)) ch_sweep_pair {
    uint64_t low, high;
};

struct ch_sweep_page {
    uint64_t live, saved;
    uint32_t bytes, pairs; /* the bytes that come after the pairs are handled singly */
    uint32_t span;
};

CH_DEVICE struct ch_sweep_page ch_sweep_locate(const struct ch_sweep_job *job, uint64_t number)
{
    const struct ch_sweep_span *spans = CH_AT(const struct ch_sweep_span, job->spans);
    uint32_t low = 0, high = job->span_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (spans[middle].first_page <= number)
            low = middle;
        else
            high = middle;
    }
    uint64_t offset = (number - spans[low].first_page) * CH_SWEEP_PAGE;
    uint64_t left = spans[low].bytes - offset;
    struct ch_sweep_page page;
    page.live = spans[low].live + offset;
    page.saved = spans[low].saved + offset;
    page.bytes = left < CH_SWEEP_PAGE ? (uint32_t)left : (uint32_t)CH_SWEEP_PAGE;
    page.pairs = page.live % CH_SWEEP_ALIGN ? 0 : page.bytes / CH_SWEEP_ALIGN;
    page.span = low;
    return page;
}

CH_DEVICE void ch_sweep_list(const struct ch_sweep_job *job, uint32_t index)
{
    uint32_t *mark = CH_AT(uint32_t, job->marks) + index;
    if (!*mark && !CH_SWAP(mark, 1U))
        CH_AT(uint32_t, job->list)[CH_ADD(CH_AT(uint32_t, job->list_length), 1U)] = index;
}

CH_DEVICE void ch_sweep_follow(const struct ch_sweep_job *job, struct ch_sweep_target all,
                               uint32_t span, uint64_t word)
{
    if (word < all.base || word >= all.end)
        return;
    const struct ch_sweep_target *targets = CH_AT(const struct ch_sweep_target, job->targets);
    uint32_t low = 0, high = job->target_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (targets[middle].base <= word)
            low = middle;
        else
            high = middle;
    }
    if (word < targets[low].end)
        CH_AT(uint8_t, job->finds)[(uint64_t)span * CH_SWEEP_FINDS + targets[low].find] = 1;
}

CH_DEVICE void ch_sweep_copy_tail(struct ch_sweep_page page, uint64_t to, uint64_t from)
{
    for (uint32_t i = page.pairs * CH_SWEEP_ALIGN + CH_THREAD; i < page.bytes; i += CH_THREADS)
        CH_AT(uint8_t, to)[i] = CH_AT(const uint8_t, from)[i];
}

CH_DEVICE void ch_sweep_copy(struct ch_sweep_page page, uint64_t to, uint64_t from)
{
    for (uint32_t i = CH_THREAD; i < page.pairs; i += CH_THREADS)
        CH_AT(struct ch_sweep_pair, to)[i] = CH_AT(const struct ch_sweep_pair, from)[i];
    ch_sweep_copy_tail(page, to, from);
}

CH_DEVICE void ch_sweep_save(const struct ch_sweep_job *job, struct ch_sweep_page page)
{
    if (!job->target_count) {
        ch_sweep_copy(page, page.saved, page.live);
        return;
    }
    const struct ch_sweep_target *targets = CH_AT(const struct ch_sweep_target, job->targets);
    struct ch_sweep_target all = {targets[0].base, targets[job->target_count - 1].end, 0};
    for (uint32_t i = CH_THREAD; i < page.pairs; i += CH_THREADS) {
        struct ch_sweep_pair pair = CH_AT(const struct ch_sweep_pair, page.live)[i];
        CH_AT(struct ch_sweep_pair, page.saved)[i] = pair;
        ch_sweep_follow(job, all, page.span, pair.low);
        ch_sweep_follow(job, all, page.span, pair.high);
    }
    ch_sweep_copy_tail(page, page.saved, page.live);
    uint64_t word = (page.live + (uint64_t)page.pairs * CH_SWEEP_ALIGN + 7) / 8 + CH_THREAD;
    for (; word * 8 + 8 <= page.live + page.bytes; word += CH_THREADS)
        ch_sweep_follow(job, all, page.span, *CH_AT(const uint64_t, word * 8));
}

/* SplitMix64's finaliser, which is one to one: a change to one word always changes the sum. */
CH_DEVICE uint64_t ch_sweep_mix(uint64_t word, uint64_t offset)
{
    word += (offset + 1) * UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

CH_DEVICE void ch_sweep_hash(const struct ch_sweep_job *job, uint64_t number)
{
    struct ch_sweep_page page = ch_sweep_locate(job, number);
    uint64_t sum = 0, *hash = CH_AT(uint64_t, job->side) + number;
    for (uint32_t i = CH_THREAD; i < page.pairs; i += CH_THREADS) {
        struct ch_sweep_pair pair = CH_AT(const struct ch_sweep_pair, page.live)[i];
        uint64_t offset = (uint64_t)i * CH_SWEEP_ALIGN;
        sum += ch_sweep_mix(pair.low, offset) + ch_sweep_mix(pair.high, offset + 8);
    }
    for (uint32_t i = page.pairs * CH_SWEEP_ALIGN + CH_THREAD; i < page.bytes; i += CH_THREADS)
        sum += ch_sweep_mix(CH_AT(const uint8_t, page.live)[i], i);
    sum = CH_BLOCK_SUM(sum);
    if (CH_THREAD == 0 && job->mode == CH_SWEEP_HASH)
        *hash = sum;
    else if (CH_THREAD == 0 && *hash != sum)
        ch_sweep_list(job, page.span);
}

CH_DEVICE int ch_sweep_differs(struct ch_sweep_page page)
{
    uint64_t difference = 0;
    for (uint32_t i = CH_THREAD; i < page.pairs; i += CH_THREADS) {
        struct ch_sweep_pair live = CH_AT(const struct ch_sweep_pair, page.live)[i];
        struct ch_sweep_pair saved = CH_AT(const struct ch_sweep_pair, page.saved)[i];
        difference |= (live.low ^ saved.low) | (live.high ^ saved.high);
    }
    for (uint32_t i = page.pairs * CH_SWEEP_ALIGN + CH_THREAD; i < page.bytes; i += CH_THREADS)
        difference |= CH_AT(const uint8_t, page.live)[i] ^ CH_AT(const uint8_t, page.saved)[i];
    return CH_BLOCK_ANY(difference != 0);
}

CH_DEVICE void ch_sweep_repair(const struct ch_sweep_job *job, uint64_t number)
{
    struct ch_sweep_page page = ch_sweep_locate(job, number);
    if (CH_AT(const uint32_t, job->marks)[number] || !ch_sweep_differs(page))
        return;
    ch_sweep_copy(page, page.live, page.saved);
    if (CH_THREAD == 0)
        (void)CH_ADD(CH_AT(uint32_t, job->list_length), 1U);
}

CH_DEVICE void ch_sweep_move_listed(const struct ch_sweep_job *job, uint64_t i)
{
    uint32_t number = CH_AT(const uint32_t, job->list)[job->first_page + i];
    struct ch_sweep_page page = ch_sweep_locate(job, number);
    uint64_t end_state = job->side + i * CH_SWEEP_PAGE;
    if (job->mode == CH_SWEEP_KEEP_END)
        ch_sweep_copy(page, end_state, page.live);
    else
        ch_sweep_copy(page, page.live, job->mode == CH_SWEEP_REWIND ? page.saved : end_state);
}

CH_DEVICE void ch_sweep_evict(uint64_t address)
{
    /* One word brings in its whole 32-byte sector. */
    uint64_t sum = 0;
    for (uint32_t i = CH_THREAD; i < CH_SWEEP_PAGE / 32; i += CH_THREADS)
        sum += *CH_AT(const volatile uint64_t, address + (uint64_t)i * 32);
    (void)CH_BLOCK_ANY(sum != 0);
}

CH_DEVICE void ch_sweep_run(const struct ch_sweep_job *job)
{
    for (uint64_t i = CH_BLOCK; i < job->page_count; i += CH_BLOCKS) {
        uint64_t number = job->first_page + i;
        if (job->mode == CH_SWEEP_SAVE) {
            ch_sweep_save(job, ch_sweep_locate(job, number));
        } else if (job->mode == CH_SWEEP_DIFF) {
            if (ch_sweep_differs(ch_sweep_locate(job, number)) && CH_THREAD == 0)
                ch_sweep_list(job, (uint32_t)number);
        } else if (job->mode == CH_SWEEP_REPAIR) {
            ch_sweep_repair(job, number);
        } else if (job->mode == CH_SWEEP_HASH || job->mode == CH_SWEEP_CHECK_HASH) {
            ch_sweep_hash(job, number);
        } else if (job->mode == CH_SWEEP_EVICT) {
            ch_sweep_evict(job->side + i * CH_SWEEP_PAGE);
        } else {
            ch_sweep_move_listed(job, i);
        }
    }
}

#endif
