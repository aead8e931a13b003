/* The containers, settings and log of src/base. */
#include "base/log.h"
#include "base/map.h"
#include "base/settings.h"
#include "base/vector.h"
#include "seeded.h"
#include "stderr_capture.h"

#include <errno.h>

enum { KEYS = 300, STEPS = 100000 };

static size_t released;

static void count_release(void *value)
{
    (void)value;
    released++;
}

static void map_agrees_with_an_array(void)
{
    static char cells[2];
    void *model[KEYS] = {0};
    struct ch_map map = {0};
    size_t wrong = 0;
    size_t count = 0;
    for (size_t step = 0; step < STEPS; step++) {
        size_t index = seeded_below(KEYS);
        uint64_t key = (uint64_t)index << 21; /* like the addresses of allocations, and one is 0 */
        wrong += ch_map_get(&map, key) != model[index];
        void *value = seeded_below(2) ? &cells[seeded_below(2)] : NULL;
        if (value)
            wrong += ch_map_put(&map, key, value) != CH_OK;
        else
            wrong += ch_map_take(&map, key) != model[index];
        count = count - (model[index] != NULL) + (value != NULL);
        model[index] = value;
        wrong += map.count != count;
    }
    tap_equal(wrong, 0, "a map agrees with an array over random puts and takes");
    ch_map_free(&map, count_release);
    tap_ok(released == count && !ch_map_get(&map, 0), "freeing releases each value once");
}

static void vector_keeps_its_items(void)
{
    CH_VECTOR(int) vector = {0};
    for (int i = 0; i < 1000; i++)
        tap_require(ch_vector_push(&vector, i) == CH_OK);
    ch_vector_remove(&vector, 5);
    tap_ok(vector.count == 999 && vector.items[5] == 999 && vector.items[998] == 998,
           "removing fills the gap with the last item");
    tap_equal(ch_vector_reserve(&vector, SIZE_MAX / 2), CH_ENOMEM, "an absurd size is refused");
    tap_equal(vector.items[998], 998, "and nothing is lost");
    ch_vector_free(&vector);
}

static ch_status load_with(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    ch_status status = ch_settings_load();
    unsetenv(variable);
    return status;
}

static void settings_are_checked(void)
{
    tap_require(load_with("PAPI_CUDAHOOK_WINDOW", "") == CH_OK);
    int64_t standard = ch_setting_number(CH_SETTING_WINDOW);
    tap_ok(standard > 1 && ch_setting_is(CH_SETTING_ATTACH, "event"), "empty means the default");
    tap_ok(load_with("PAPI_CUDAHOOK_WINDOW", "7") == CH_OK &&
               ch_setting_number(CH_SETTING_WINDOW) == 7,
           "a number is read");
    const char *const bad[] = {"0", "-1", "7x", "many", "99999999999999999999"};
    for (size_t i = 0; i < CH_COUNT_OF(bad); i++)
        tap_ok(load_with("PAPI_CUDAHOOK_WINDOW", bad[i]) == CH_EINVAL &&
                   strstr(ch_error_text(), "PAPI_CUDAHOOK_WINDOW") &&
                   ch_setting_number(CH_SETTING_WINDOW) == standard,
               "the window \"%s\" is refused by name, and the default stays", bad[i]);
    tap_ok(load_with("PAPI_CUDAHOOK_ATTACH", "INIT") == CH_OK &&
               ch_setting_is(CH_SETTING_ATTACH, "init"),
           "a choice is read in any case");
    tap_ok(load_with("PAPI_CUDAHOOK_ATTACH", "ini") == CH_EINVAL &&
               strstr(ch_error_text(), "event|init"),
           "a bad choice lists the good ones");
}

static void log_writes_lines(void)
{
    capture_begin();
    errno = EDOM;
    ch_log("a\nb %d", 1);
    int after = errno;
    ch_log_once("key", "first");
    ch_log_once("key", "second");
    ch_log_debug("hidden");
    tap_ok(!strcmp(capture_end(), "cudahook: a?b 1\ncudahook: first\n"),
           "lines are whole, a key prints once, and debugging is off");
    tap_equal(after, EDOM, "errno is kept");
    tap_require(load_with("PAPI_CUDAHOOK_VERBOSE", "1") == CH_OK);
    capture_begin();
    ch_log_debug("%5000s", "long");
    tap_ok(is_one_line(capture_end()), "a long debugging message is still one line");
    ch_error_set("inner");
    ch_error_set("outer (%s)", ch_error_text());
    tap_ok(!strcmp(ch_error_text(), "outer (inner)"), "an error can quote the last one");
}

int main(void)
{
    map_agrees_with_an_array();
    vector_keeps_its_items();
    settings_are_checked();
    log_writes_lines();
    return tap_done();
}
