/* NVTX and the annotation API as a program uses them, with libcudahook injected and no GPU. Each
 * program runs in a child, and its file is then read back. */
#include "cudahook/annotate.h"
#include "record/ranges.h"
#include "recorded.h"
#include "tap.h"

#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), _exit(1)))

static const char *built(const char *name)
{
    static char path[4096];
    const char *top = getenv("TOP_BUILDDIR");
    snprintf(path, sizeof path, "%s/%s", top ? top : ".", name);
    return path;
}

static pid_t run(const char *name, void (*program)(void), int fatal_signal)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        program();
        exit(EXIT_SUCCESS);
    }
    waitpid(child, &status, 0);
    tap_equal(status, fatal_signal, "%s: the program ends as it should", name);
    return child;
}

static pid_t record(const char *name, void (*program)(void), int fatal_signal)
{
    recorded_folder();
    pid_t child = run(name, program, fatal_signal);
    tap_ok(recorded_load() == 1 && recorded_is_complete() == !fatal_signal,
           "%s: it leaves one file, which says whether it is complete", name);
    return child;
}

static void on_another_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, function, argument) && !pthread_join(thread, NULL));
}

static void *end_range(void *id)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    nvtxRangePushA("outlives its thread");
    return NULL;
}

static nvtxEventAttributes_t named(const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

static void use_a_domain(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"solver");
    nvtxEventAttributes_t attributes = named(NULL);
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    attributes.category = 7;
    attributes.colorType = NVTX_COLOR_ARGB;
    attributes.color = 0xff123456;
    attributes.payloadType = NVTX_PAYLOAD_TYPE_INT32;
    attributes.payload.iValue = -5;
    nvtxDomainNameCategoryA(domain, 7, "seven");
    REQUIRE(nvtxDomainRangePushEx(domain, &attributes) == 0);
    REQUIRE(nvtxRangePop() == 1); /* of the default domain, whose stack is its own */
    REQUIRE(nvtxDomainRangePop(domain) == 0);
    REQUIRE(nvtxDomainRangePop(domain) < 0);
    attributes = named("real");
    attributes.payloadType = NVTX_PAYLOAD_TYPE_FLOAT;
    attributes.payload.fValue = 0.5F;
    nvtxDomainMarkEx(domain, &attributes);
    nvtxDomainDestroy(domain);
}

static void use_everything(void)
{
    void *module = dlopen(built("tests/unit/.libs/libnvtx_module.so"), RTLD_NOW);
    int (*push_in_module)(void) = __extension__(int (*)(void)) dlsym(module, "push_in_module");
    REQUIRE(nvtxRangePushA("outer") == 0 && push_in_module && push_in_module() == 1);
    use_a_domain();
    nvtxMarkW(L"\u00e9\u20ac\U0001F600");
    nvtxNameOsThreadA((uint32_t)getpid(), "main");
    nvtxRangeId_t id = nvtxRangeStartA("handed over");
    on_another_thread(end_range, &id);
    nvtxRangeEnd(id);
    nvtxRangeEnd(123456);
    REQUIRE(nvtxRangePop() == 0);
    REQUIRE(nvtxRangePop() < 0);
    nvtxMarkA(NULL);
    nvtxMarkEx(NULL);
    nvtxRangeStartA("never ended");
}

static void test_everything(void)
{
    uint32_t child = (uint32_t)record("NVTX", use_everything, 0);
    const struct ch_record_range *outer = recorded_range("outer");
    const struct ch_record_range *inner = recorded_range("from a module");
    const struct ch_record_range *rich = recorded_range("registered");
    const struct ch_record_range *handed = recorded_range("handed over");
    tap_equal(recorded_count(CH_RECORD_RANGE), 10, "each range and mark is there once");
    tap_ok(inner->depth == 1 && outer->start_ns <= inner->start_ns &&
               inner->end_ns <= outer->end_ns && inner->thread == child && !inner->flags,
           "two shared objects have one stack");
    tap_ok(!strcmp(recorded_string(rich->domain), "solver") && !rich->depth && !outer->domain,
           "a domain, and a registered string");
    tap_ok(rich->color == 0xff123456 && rich->flags == CH_RANGE_HAS_COLOR, "a colour");
    tap_contains(recorded_name(CH_NAME_CATEGORY, rich->category, rich->domain), "seven",
                 "a category");
    tap_ok(rich->payload_kind == CH_PAYLOAD_SIGNED && rich->payload.as_signed == -5 &&
               recorded_range("real")->payload.as_real == 0.5,
           "payloads");
    tap_equal(recorded_range("\u00e9\u20ac\U0001F600")->kind, CH_RANGE_MARK,
              "a wide mark, in UTF-8");
    tap_contains(recorded_name(CH_NAME_THREAD, child, 0), "main", "a thread's name");
    tap_ok(handed->kind == CH_RANGE_START_END && handed->thread == child &&
               handed->end_thread != child,
           "a range that ends on another thread");
    tap_ok(recorded_range("never ended")->flags & recorded_range("outlives its thread")->flags &
               CH_RANGE_UNFINISHED,
           "ranges left open are marked");
}

static void fork_and_die(void)
{
    int status = -1;
    nvtxMarkA("before");
    nvtxRangePushA("around");
    if (fork() == 0) {
        nvtxRangePop();
        exit(EXIT_SUCCESS);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    nvtxRangePop();
    sleep(1);
    raise(SIGKILL);
}

static void open_too_many(void)
{
    for (int i = 0; i < CH_MAX_PUSHED_RANGES + 3; i++)
        nvtxRangePushA("deep");
    for (int i = 0; i < CH_MAX_PUSHED_RANGES + 3; i++)
        REQUIRE(nvtxRangePop() >= 0);
    REQUIRE(nvtxRangePop() < 0);
    for (int i = 0; i < CH_MAX_STARTED_RANGES + 2; i++)
        nvtxRangeStartA("leaked");
}

static void use_many_names(void)
{
    char name[1000];
    nvtxEventAttributes_t attributes = named("long-lived");
    nvtxDomainRangePushEx(nvtxDomainCreateA("solver"), &attributes);
    for (int i = 0; i < 20000; i++) {
        snprintf(name, sizeof name, "%999d", i);
        nvtxDomainRegisterStringA(NULL, name);
    }
    REQUIRE(nvtxDomainRangePop(nvtxDomainCreateW(L"solver")) == 0);
}

static void exit_from_a_handler(void)
{
    nvtxRangePushA("open");
    signal(SIGVTALRM, exit); // NOLINT(bugprone-signal-handler,cert-sig30-c): as programs do
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL);
    alarm(10);
    for (;;)
        nvtxMarkA("busy");
}

static void test_trouble(void)
{
    record("fork and SIGKILL", fork_and_die, SIGKILL);
    tap_equal(recorded_count(CH_RECORD_RANGE), 2, "nothing is lost, and nothing repeated");
    record("too many ranges", open_too_many, 0);
    tap_equal(recorded_count(CH_RECORD_RANGE), CH_MAX_PUSHED_RANGES + CH_MAX_STARTED_RANGES,
              "those that fit are kept");
    tap_equal(recorded_dropped(), 5, "the rest are counted");
    record("a domain after 20 MB of other names", use_many_names, 0);
    for (int i = 0; i < 8; i++)
        run("exit() from a signal handler", exit_from_a_handler, SIGVTALRM << 8);
}

enum { LANES = 4, EVENTS = 50 };

static struct cudahook_annotator *annotator;
static atomic_int next_lane, lanes_started, profiler_starts;

static void *end_phase(void *range)
{
    cudahook_range_end(annotator, *(struct cudahook_range *)range);
    return NULL;
}

static void *run_lane(void *unused)
{
    int lane = next_lane++;
    for (int i = 0; i < EVENTS; i++) {
        struct cudahook_range event = cudahook_event_begin(annotator, lane, 1000 + lane);
        lanes_started += i == 0;
        cudahook_path_before(annotator, lane, "path");
        cudahook_range_end(annotator,
                           cudahook_phase_begin(annotator, lane, "fit", CUDAHOOK_PREFETCH));
        struct cudahook_range phase = cudahook_phase_begin(annotator, lane, "fit", "acquire");
        on_another_thread(end_phase, &phase);
        cudahook_path_after(annotator, lane, "path");
        bool has_started = cudahook_range_end(annotator, event);
        REQUIRE(!has_started || (i == 0 && lanes_started == LANES));
        profiler_starts += has_started;
    }
    return unused;
}

static void run_lanes(unsigned flags)
{
    pthread_t threads[LANES];
    char long_name[300];
    annotator = cudahook_annotator_create(LANES, flags, (const char *[]){"z", "fit", "a", NULL});
    for (int i = 0; i < LANES; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, run_lane, NULL));
    for (int i = 0; i < LANES; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(profiler_starts == (flags & CUDAHOOK_SKIP_FIRST_EVENT ? 1 : 0));
    snprintf(long_name, sizeof long_name, "%299s", "x");
    cudahook_range_end(annotator, cudahook_phase_begin(annotator, 0, long_name, "y"));
    cudahook_range_end(annotator, cudahook_phase_begin(annotator, CUDAHOOK_GLOBAL, "source", NULL));
    cudahook_path_before(annotator, LANES, "astray");
    cudahook_mark(annotator, 2, "100% free");
    cudahook_mark(NULL, 2, "nowhere");
    cudahook_annotator_destroy(annotator);
}

static void skip_first_event(void)
{
    run_lanes(CUDAHOOK_SKIP_FIRST_EVENT);
}

static void hide_prefetch(void)
{
    run_lanes(CUDAHOOK_HIDE_PREFETCH);
}

static unsigned brightness(const char *name)
{
    uint32_t color = recorded_range(name)->color;
    return (color >> 16 & 0xff) + (color >> 8 & 0xff) + (color & 0xff);
}

static void test_annotations(void)
{
    char name[320];
    int misplaced = 0;
    record("lanes", skip_first_event, 0);
    tap_equal(recorded_count(CH_RECORD_RANGE), LANES * EVENTS * 5 + 4, "everything is there");
    for (size_t i = 0; i < recorded_count(CH_RECORD_RANGE); i++) {
        const struct ch_record_range *range = recorded_at(CH_RECORD_RANGE, i);
        snprintf(name, sizeof name, "lane %d", (int)range->payload.as_unsigned - 1000);
        misplaced += !strcmp(recorded_string(range->name), "event") &&
                     strcmp(recorded_string(range->domain), name) != 0;
    }
    tap_ok(!misplaced && recorded_range("event")->end_ns, "each event is in its lane's domain");
    tap_contains(recorded_string(recorded_range("source")->domain), "global", "the global domain");
    tap_contains(recorded_string(recorded_range("before astray")->domain), "global",
                 "which also takes what names no lane");
    tap_ok(recorded_range("fit acquire")->thread != recorded_range("fit acquire")->end_thread,
           "a phase ends on another thread");
    tap_equal(recorded_range("after path")->kind, CH_RANGE_MARK, "a path has marks");
    tap_ok(recorded_range("100% free")->kind == CH_RANGE_MARK &&
               !strcmp(recorded_string(recorded_range("100% free")->domain), "lane 2"),
           "a free mark has its text and lane");
    tap_ok(recorded_range("fit acquire")->color != recorded_range("source")->color &&
               brightness("fit prefetch") > brightness("fit acquire"),
           "a highlighted module has its own colour, lighter for prefetch");
    snprintf(name, sizeof name, "%299s y", "x");
    tap_ok(recorded_range(name)->end_ns, "a long name is whole");

    record("no prefetch", hide_prefetch, 0);
    tap_ok(recorded_count(CH_RECORD_RANGE) == LANES * EVENTS * 4 + 4 &&
               !recorded_range("fit prefetch")->end_ns,
           "prefetch can be hidden");
}

static void test_no_timeline(void)
{
    recorded_folder();
    unsetenv("PAPI_CUDAHOOK_TRACE");
    run("with no folder named", skip_first_event, 0);
    setenv("PAPI_CUDAHOOK_TRACE", "/dev/null/run", 1);
    run("with a folder that cannot be made", skip_first_event, 0);
    tap_ok(!cudahook_annotator_create(0, 0, NULL) && !cudahook_annotator_create(1, 4, NULL) &&
               errno == EINVAL,
           "no lanes, or an unknown flag, is refused");
    tap_ok(!cudahook_range_end(NULL, cudahook_event_begin(NULL, 0, 0)), "NULL annotates nothing");
}

static void run_example(void)
{
    REQUIRE(freopen("/dev/null", "w", stdout));
    execl(built("examples/cudahook-lanes-example"), "example", (char *)NULL);
    _exit(1);
}

int main(void)
{
    setenv("NVTX_INJECTION64_PATH", built(".libs/libcudahook.so.0"), 1);
    test_everything();
    test_trouble();
    test_annotations();
    record("the example", run_example, 0);
    tap_ok(recorded_count(CH_RECORD_RANGE) > 24 * 7, "it annotates its 24 events");
    test_no_timeline();
    return tap_done();
}
