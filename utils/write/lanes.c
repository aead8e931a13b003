#include "write/lanes.h"

#include "base/hash.h"

#include <string.h>

/* So that thousands of lanes do not make every slice slow, a search looks at the first few, and at
 * as many of the rest in turn. */
enum { SEARCH_WIDTH = 32 };

static bool is_same_key(const struct ch_track_key *a, const struct ch_track_key *b)
{
    return a->kind == b->kind && a->device == b->device && a->id == b->id &&
           (a->domain == b->domain || (a->domain && b->domain && !strcmp(a->domain, b->domain)));
}

static struct ch_track *find_track(struct ch_tracks *tracks, const struct ch_track_key *key)
{
    uint64_t hash = (uint64_t)key->kind << 56 ^ (uint64_t)(uint32_t)key->device << 32 ^ key->id;
    if (key->domain)
        hash ^= ch_hash_text(key->domain);
    struct ch_track *track = NULL;
    for (; (track = ch_map_get(&tracks->by_key, hash)); hash++)
        if (is_same_key(&track->key, key))
            return track;
    track = calloc(1, sizeof *track);
    if (!track || ch_map_put(&tracks->by_key, hash, track) != CH_OK) {
        free(track);
        return NULL;
    }
    track->key = *key;
    return track;
}

static bool may_nest(enum ch_track_kind kind)
{
    return kind == CH_TRACK_THREAD_RANGES || kind == CH_TRACK_DOMAIN_RANGES ||
           kind == CH_TRACK_OVERHEAD;
}

static size_t count_open(const struct ch_lane *lane, uint64_t ns)
{
    size_t count = lane->open_ends.count;
    while (count && lane->open_ends.items[count - 1] <= ns)
        count--;
    return count;
}

static bool fits(const struct ch_lane *lane, uint64_t start_ns, uint64_t end_ns)
{
    if (start_ns < lane->last_ns)
        return false;
    size_t open = count_open(lane, start_ns);
    return !open || (may_nest(lane->track->key.kind) && end_ns <= lane->open_ends.items[open - 1]);
}

static struct ch_lane *find_lane(struct ch_track *track, uint64_t start_ns, uint64_t end_ns)
{
    size_t first = CH_MIN(track->lanes.count, SEARCH_WIDTH), rest = track->lanes.count - first;
    for (size_t i = 0; i < first + CH_MIN(rest, SEARCH_WIDTH); i++) {
        struct ch_lane *lane = track->lanes.items[i < first ? i : first + track->hand++ % rest];
        if (fits(lane, start_ns, end_ns))
            return lane;
    }
    struct ch_lane *lane = calloc(1, sizeof *lane);
    if (!lane || ch_vector_push(&track->lanes, lane) != CH_OK) {
        free(lane);
        return NULL;
    }
    *lane = (struct ch_lane){.track = track, .number = track->lanes.count - 1};
    return lane;
}

ch_status ch_tracks_place(struct ch_tracks *tracks, const struct ch_track_key *key,
                          uint64_t start_ns, uint64_t end_ns, struct ch_lane **lane)
{
    struct ch_track *track = find_track(tracks, key);
    *lane = track ? find_lane(track, start_ns, end_ns) : NULL;
    if (!*lane)
        return ch_fail_memory();
    (*lane)->last_ns = start_ns;
    CH_TRY(ch_vector_reserve(&(*lane)->open_ends, 1));
    size_t open = count_open(*lane, start_ns);
    (*lane)->open_ends.items[open] = end_ns;
    (*lane)->open_ends.count = open + 1;
    return CH_OK;
}

static void free_track(void *value)
{
    struct ch_track *track = value;
    for (size_t i = 0; i < track->lanes.count; i++) {
        ch_vector_free(&track->lanes.items[i]->open_ends);
        free(track->lanes.items[i]);
    }
    ch_vector_free(&track->lanes);
    free(track);
}

void ch_tracks_free(struct ch_tracks *tracks)
{
    ch_map_free(&tracks->by_key, free_track);
}
