/* Bad names and bad surroundings, through the real PAPI, engine and CUPTI, with no GPU visible. */
#include "stderr_capture.h"

#include <papi.h>

static void start_papi(const char *variable, const char *value)
{
    PAPI_shutdown();
    unsetenv("PAPI_CUDAHOOK_CUPTI");
    unsetenv("PAPI_CUDAHOOK_WINDOW");
    unsetenv("PAPI_CUDAHOOK_ATTACH");
    setenv(variable, value, 1);
    tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
}

static void check_refusal(const char *name, int want, const char *words)
{
    int set = PAPI_NULL;
    tap_require(PAPI_create_eventset(&set) == PAPI_OK);
    capture_begin();
    int error = PAPI_add_named_event(set, name);
    const char *text = capture_end();
    if (!tap_ok(error == want && is_one_line(text) && strstr(text, words) &&
                    PAPI_num_events(set) == 0,
                "%.50s: one line with \"%s\"", name, words))
        tap_note("error %d: %s", error, text);
}

static bool is_mapped(const char *library)
{
    char line[1024];
    bool is_found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    tap_require(maps);
    while (fgets(line, sizeof line, maps))
        is_found |= strstr(line, library) != NULL;
    fclose(maps);
    return is_found;
}

static bool cpu_event_counts(void)
{
    int set = PAPI_NULL;
    long long value = 0;
    bool works = PAPI_create_eventset(&set) == PAPI_OK &&
                 PAPI_add_named_event(set, "perf::TASK-CLOCK") == PAPI_OK &&
                 PAPI_start(set) == PAPI_OK;
    return works && is_mapped("libpapi") && PAPI_stop(set, &value) == PAPI_OK && value > 0;
}

static void unused_is_free(void)
{
    int code;
    capture_begin();
    int error = PAPI_event_name_to_code("NOT_AN_EVENT", &code);
    tap_ok(!*capture_end() && error != PAPI_OK, "a name that is not ours is refused in silence");
    check_refusal("cudahook:::nonsense", PAPI_ENOEVNT, "unknown event \"nonsense\"");
    tap_ok(is_mapped("libcudahook") && !is_mapped("libcupti") && !is_mapped("libcuda.so"),
           "and neither the driver nor CUPTI has been loaded");
}

static void bad_surroundings(void)
{
    check_refusal("cudahook:::dram__bytes_read.sum", PAPI_ENOSUPP,
                  tap_has_gpu() ? "CUDA_VISIBLE_DEVICES" : "no ");
    start_papi("PAPI_CUDAHOOK_WINDOW", "many");
    check_refusal("cudahook:::replay_passes", PAPI_EINVAL, "PAPI_CUDAHOOK_WINDOW=many");
    setenv("PAPI_CUDAHOOK_CHIP", "GH100", 1);
    start_papi("PAPI_CUDAHOOK_CUPTI", "/nowhere/libcupti.so");
    check_refusal("cudahook:::dram__bytes_read.sum", PAPI_ENOSUPP, "no CUPTI");
    start_papi("PAPI_CUDAHOOK_CHIP", "GX999");
    check_refusal("cudahook:::dram__bytes_read.sum", PAPI_EINVAL, "unknown chip \"GX999\"");
    start_papi("PAPI_CUDAHOOK_CHIP", "GH100");
}

static void bad_names(void)
{
    check_refusal("cudahook:::dram__byte_read.sum", PAPI_ENOEVNT, "try dram__bytes_read");
    check_refusal("cudahook:::dram__bytes_read:stat=mean", PAPI_EINVAL, "no suffix");
    check_refusal("cudahook:::dram__bytes_read:device=x", PAPI_EINVAL, "bad qualifier");
    check_refusal("cudahook:::ldst_issued", PAPI_ENOEVNT, "no equivalent");
    check_refusal("cudahook:::launch__grid_size", PAPI_ENOEVNT, "`cudahook run`");
    check_refusal("cudahook:::dram__bytes*", PAPI_ENOEVNT, "is a pattern");
    char name[3000] = "cudahook:::dram__";
    memset(name + strlen(name), 'x', 2000);
    check_refusal(name, PAPI_EINVAL, "too long");
}

static PAPI_event_info_t info_of(const char *name)
{
    int code;
    PAPI_event_info_t info = {0};
    tap_require(PAPI_event_name_to_code(name, &code) == PAPI_OK &&
                PAPI_get_event_info(code, &info) == PAPI_OK);
    return info;
}

static void good_names(void)
{
    PAPI_event_info_t info = info_of("cudahook:::dram__bytes_read:stat=sum:device=0");
    tap_ok(!strcmp(info.symbol, "cudahook:::dram__bytes_read:stat=sum:device=0") &&
               !strcmp(info.units, "byte") && info.data_type == PAPI_DATATYPE_INT64,
           "an event keeps its name, and has a unit and an integer type");
    info = info_of("cudahook:::lts__t_sector_hit_rate.pct:type=double");
    tap_ok(info.data_type == PAPI_DATATYPE_FP64 && strstr(info.long_descr, "lts__t_sectors"),
           "a ratio can be a double, and names the counts behind it");
    char name[PAPI_MAX_STR_LEN];
    tap_ok(PAPI_event_code_to_name((int)info.event_code, name) == PAPI_OK &&
               !strcmp(name, info.symbol),
           "a code gives its name back");
    info = info_of("cudahook:::l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss.avg"
                   ".peak_sustained_elapsed.per_second:device=0:scale=1000000:type=double");
    capture_begin();
    int error = PAPI_event_code_to_name((int)info.event_code, name);
    tap_ok(is_one_line(capture_end()) && error == PAPI_EBUF, "a long name is never cut short");
    tap_contains(info_of("cudahook:::metric:flop_count_tensor:device=0").units, "flop",
                 "a tensor event, in PAPI 6's spelling");
    int set = PAPI_NULL;
    tap_require(PAPI_create_eventset(&set) == PAPI_OK);
    tap_equal(PAPI_add_event(set, (int)info.event_code), PAPI_ENOSUPP, "adding needs a GPU");
}

int main(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("PAPI_CUDAHOOK_CHIP");
    tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    bool has_cpu_events = cpu_event_counts();
    unused_is_free();
    bad_surroundings();
    bad_names();
    good_names();
    start_papi("PAPI_CUDAHOOK_ATTACH", "init");
    tap_ok(*info_of("cudahook:::ipc").long_descr, "a failed early attach leaves PAPI working");
    if (has_cpu_events)
        tap_ok(cpu_event_counts(), "CPU events still count");
    else
        tap_skip("CPU events still count", "this machine gives PAPI no perf events");
    PAPI_shutdown();
    return tap_done();
}
