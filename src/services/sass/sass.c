#include "services/sass/sass.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/settings.h"
#include "services/sass/nvdisasm.h"
#include "services/sass/passes.h"
#include "vendor/zstd.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { REASON_BYTES = 512 };

/* Leaves `index` as it is if there is no number. */
static const char *parse_index(const char *text, size_t *index)
{
    if (!isdigit((unsigned char)*text))
        return text;
    char *end;
    *index = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    return end;
}

static ch_status parse_range(size_t *begin, size_t *end)
{
    const char *text = ch_setting_text(CH_SETTING_SASS_RANGE);
    *begin = 0;
    *end = SIZE_MAX;
    const char *colon = parse_index(text, begin);
    if (!*text || (*colon == ':' && !*parse_index(colon + 1, end) && *begin < *end))
        return CH_OK;
    return ch_fail(CH_EINVAL,
                   "--sass-range (PAPI_CUDAHOOK_SASS_RANGE) is %.80s: give BEGIN:END, the indices "
                   "of the first static instruction to trace and of the one after the last",
                   text);
}

ch_status ch_sass_check_settings(void)
{
    size_t begin, end;
    char path[PATH_MAX];
    if (!ch_setting_number(CH_SETTING_SASS))
        return CH_OK;
    CH_TRY(parse_range(&begin, &end));
    CH_TRY(ch_nvdisasm_find(path));
    return ch_zstd_load();
}

ch_status ch_sass_start(void)
{
    CH_TRY(ch_sass_check_settings());
    return ch_sass_modules_listen();
}

static struct ch_sass_launch describe_job(const struct ch_sass_job *job, const char *name,
                                          char host[HOST_NAME_MAX + 1])
{
    if (gethostname(host, HOST_NAME_MAX + 1) != 0)
        *host = 0;
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (struct ch_sass_launch){
        .name = name,
        .host = host,
        .numbers = {.pid = (uint64_t)getpid(),
                    .launch = job->launch,
                    .device = (uint64_t)job->device,
                    .stream = job->stream,
                    .correlation = job->correlation,
                    .index_in_graph = job->index_in_graph,
                    .time_ns = (uint64_t)now.tv_sec * CH_NS_PER_SECOND + (uint64_t)now.tv_nsec}};
}

static ch_status describe_launch(const struct ch_launch *launch, struct ch_sass_launch *traced)
{
    const CUlaunchConfig *config = &launch->config;
    CUfunction function = launch->kernel->function;
    uint64_t grid[] = {config->gridDimX, config->gridDimY, config->gridDimZ};
    uint64_t block[] = {config->blockDimX, config->blockDimY, config->blockDimZ};
    int shared = 0, registers = 0, architecture = 0;
    traced->symbol = launch->kernel->symbol;
    memcpy(traced->numbers.grid, grid, sizeof grid);
    memcpy(traced->numbers.block, block, sizeof block);
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
    CH_TRY(
        CH_DRIVER(cuFuncGetAttribute, &architecture, CU_FUNC_ATTRIBUTE_BINARY_VERSION, function));
    traced->numbers.shared_bytes = (uint64_t)shared + config->sharedMemBytes;
    traced->numbers.registers = (uint64_t)registers;
    traced->numbers.architecture = (uint64_t)architecture;
    return CH_OK;
}

static void tell_once(const char *name, const char *what, const char *reason)
{
    char key[32];
    snprintf(key, sizeof key, "sass %" PRIx64, ch_hash_text(name) ^ ch_hash_text(reason));
    ch_log_once(key, "%.160s %s: %s", name, what, reason);
}

static ch_status store_refusal(const char *folder, struct ch_sass_launch launch, const char *reason)
{
    char kept[REASON_BYTES]; /* it may be the error text */
    snprintf(kept, sizeof kept, "%s", *reason ? reason : "the cause is not known");
    tell_once(launch.name, "has no instruction trace", kept);
    launch.refusal = kept;
    struct ch_sass_writer *writer;
    CH_TRY(ch_sass_writer_open(folder, &launch, NULL, &writer));
    return ch_sass_writer_close(writer, &(struct ch_sass_totals){0});
}

static const char *why_cut(const struct ch_sass_outcome *outcome)
{
    if (outcome->has_overflowed)
        return "a warp's records did not fit; raise PAPI_CUDAHOOK_SASS_BUFFER_MB";
    if (outcome->totals.reported == outcome->totals.executed)
        return "";
    if (outcome->is_limited)
        return "--sass-limit was reached";
    if (*ch_setting_text(CH_SETTING_SASS_RANGE))
        return "--sass-range leaves instructions out";
    return "the records do not add up to the instructions executed";
}

static ch_status finish(const struct ch_sass_outcome *outcome, ch_status status)
{
    char cut[REASON_BYTES];
    snprintf(cut, sizeof cut, "%s", status == CH_OK ? why_cut(outcome) : ch_error_text());
    CH_TRY(ch_sass_writer_close(outcome->writer, &(struct ch_sass_totals){cut, outcome->totals}));
    if (*cut)
        tell_once(outcome->launch.name, "has a cut instruction trace", cut);
    return CH_OK;
}

ch_status ch_sass_trace(const struct ch_sass_job *job, const struct ch_launch *launch,
                        const struct ch_rerun *rerun)
{
    char host[HOST_NAME_MAX + 1];
    uint64_t limit = (uint64_t)ch_setting_number(CH_SETTING_SASS_LIMIT);
    struct ch_kernel_code code = {0};
    struct ch_sass_outcome outcome = {.launch = describe_job(job, launch->kernel->name, host)};
    struct ch_sass_request request = {
        .folder = job->folder,
        .launch = launch,
        .rerun = rerun,
        .code = &code,
        .limit = limit ? limit : UINT64_MAX,
        .buffer_bytes = (size_t)ch_setting_number(CH_SETTING_SASS_BUFFER_MB) << 20};
    ch_status status = parse_range(&request.begin, &request.end);
    if (status == CH_OK)
        status = describe_launch(launch, &outcome.launch);
    if (status == CH_OK)
        status = ch_sass_modules_find(launch->kernel, &code);
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = ch_sass_run_passes(&request, &outcome);
    if (outcome.writer) {
        status = finish(&outcome, status);
        const struct ch_total_numbers *totals = &outcome.totals;
        ch_log_debug("traced %.160s: records=%" PRIu64 " passes=%" PRIu64 " kernel_ns=%" PRIu64
                     " pass_ns=%" PRIu64 " total_ns=%" PRIu64,
                     launch->kernel->name, totals->reported, totals->passes, totals->kernel_ns,
                     totals->pass_ns, ch_now_ns() - start);
    } else {
        status = store_refusal(job->folder, outcome.launch, ch_error_text());
    }
    ch_sass_modules_release(&code);
    return status;
}

ch_status ch_sass_refuse(const struct ch_sass_job *job, const char *name, const char *reason)
{
    char host[HOST_NAME_MAX + 1];
    return store_refusal(job->folder, describe_job(job, name, host), reason);
}
