#include "front/run/progress.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The note stands behind the cursor, so that a line which the program has begun is kept. */
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_REST "\033[K"
#define NO_WRAP "\033[?7l"
#define WRAP "\033[?7h"

static uint64_t replay_start_ns, replayed_ns, shown_ns;
static size_t settled;
static bool is_shown;

/* Fails for a file or a pipe, and a job in the background would be stopped for writing. */
static bool owns_terminal(void)
{
    return tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static bool put(const char *text)
{
    return owns_terminal() && write(STDERR_FILENO, text, strlen(text)) > 0;
}

void ch_progress_show(size_t launches, unsigned pass, unsigned passes)
{
    uint64_t now = ch_now_ns();
    replay_start_ns = replay_start_ns ? replay_start_ns : now;
    if (replayed_ns + now - replay_start_ns < CH_NS_PER_SECOND ||
        (is_shown && now - shown_ns < CH_NS_PER_SECOND / 10))
        return;
    char text[160];
    snprintf(text, sizeof text,
             SAVE_CURSOR NO_WRAP
             " cudahook: %zu launches counted; replaying %zu, pass %u of %u" ERASE_REST WRAP
                 RESTORE_CURSOR,
             settled, launches, pass + 1, passes);
    is_shown = put(text);
    shown_ns = now;
}

void ch_progress_settle(void)
{
    settled++;
    if (replay_start_ns)
        replayed_ns += ch_now_ns() - replay_start_ns;
    replay_start_ns = 0;
    if (is_shown)
        (void)put(ERASE_REST);
    is_shown = false;
}

static bool has_advice(void)
{
    enum { MANY_LAUNCHES = 200 };
    return settled >= MANY_LAUNCHES && ch_setting_number(CH_SETTING_PER_CLASS) < 0 &&
           ch_setting_number(CH_SETTING_LAUNCHES) < 0;
}

void ch_progress_charge(uint64_t ns)
{
    enum { ADVICE_SECONDS = 3, NEWS_SECONDS = 30 };
    static uint64_t charged_ns, news_given;
    static bool has_advised;
    charged_ns += ns;
    uint64_t seconds = charged_ns / CH_NS_PER_SECOND;
    if (seconds >= ADVICE_SECONDS && !has_advised && has_advice()) {
        has_advised = true;
        ch_log("counting has taken %" PRIu64
               " s for %zu launches so far. `--per-class 1` counts only one "
               "launch of each kernel and shape, and `--group overview` samples all at nearly full "
               "speed",
               seconds, settled);
    } else if (seconds / NEWS_SECONDS > news_given && !owns_terminal()) {
        news_given = seconds / NEWS_SECONDS;
        ch_log("%zu launches counted in %" PRIu64 " s", settled, seconds);
    }
}
