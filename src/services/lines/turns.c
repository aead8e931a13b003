#include "services/lines/turns.h"

#include "base/clock.h"
#include "base/map.h"

enum { FREE_TURNS = 4, REST_NS = 1500000000 };

static struct ch_map launched; /* a set of kernels */
static unsigned turns;
static uint64_t next_turn_ns;

enum ch_need ch_turns_need(uint64_t kernel, bool has_hardware)
{
    if (!ch_map_get(&launched, kernel))
        return CH_NEEDS_ITS_TURN;
    bool is_due = has_hardware || turns < FREE_TURNS || ch_now_ns() >= next_turn_ns;
    return is_due ? CH_NEEDS_OWN_RUN : CH_NEEDS_NO_HARDWARE;
}

/* One that there is no memory for stays new. */
void ch_turns_note_launch(uint64_t kernel)
{
    (void)ch_map_put(&launched, kernel, &launched);
}

void ch_turns_note_yield(void)
{
    turns++;
    next_turn_ns = ch_now_ns() + REST_NS;
}
