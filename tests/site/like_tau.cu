// The calls that TAU makes: a set for each thread, started before any CUDA context exists, read and
// reset at each timer's start and stop, and never stopped.
#include "gpu/scenario.h"
#include "regions.h"

#include <atomic>

namespace
{

// Whether the thread is in the tool, whose own threads are not followed.
thread_local bool is_inside;

struct Tau : Tool {
    Names names;
    std::vector<int> codes;
    std::atomic<int> failed_calls{0};
    // A thread that sets up keeps all others from reading.
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    static inline thread_local int set = PAPI_NULL;
    static inline thread_local std::array<long long, 25> totals;

    explicit Tau(Names metrics) : names(std::move(metrics)), codes(names.size())
    {
        start_papi();
        for (size_t i = 0; i < names.size(); i++) {
            tap_require(PAPI_event_name_to_code(("cudahook:::" + names[i]).c_str(), &codes[i]) ==
                        PAPI_OK);
            tap_require(PAPI_query_event(codes[i]) == PAPI_OK);
        }
    }

    bool succeeds(int result)
    {
        failed_calls += result != PAPI_OK;
        return result == PAPI_OK;
    }

    void begin_thread() override
    {
        if (set != PAPI_NULL)
            return;
        is_inside = true;
        pthread_rwlock_wrlock(&lock);
        succeeds(PAPI_create_eventset(&set));
        succeeds(PAPI_assign_eventset_component(set, PAPI_get_event_component(codes[0])));
        for (int code : codes)
            succeeds(PAPI_add_event(set, code));
        succeeds(PAPI_start(set));
        pthread_rwlock_unlock(&lock);
        is_inside = false;
    }

    void end_thread() override
    {
    }

    Values sample() override
    {
        std::vector<long long> counts(names.size());
        is_inside = true;
        pthread_rwlock_rdlock(&lock);
        bool is_read = succeeds(PAPI_read(set, counts.data())) && succeeds(PAPI_reset(set));
        pthread_rwlock_unlock(&lock);
        is_inside = false;
        Values values;
        for (size_t i = 0; i < names.size(); i++)
            values[names[i]] = totals.at(i) += is_read ? counts[i] : 0;
        return values;
    }
};

// Never freed: the driver's threads, and the exit handler, outlast main().
Tau *tau;
bool follows_threads;

struct Body {
    void *(*function)(void *);
    void *argument;
};

void *run_followed(void *argument)
{
    auto *body = static_cast<Body *>(argument);
    void *result = nullptr;
    tau->begin_thread();
    tau->region([&] { result = body->function(body->argument); });
    delete body;
    return result;
}

void count(const Names &names, bool is_replayed)
{
    tau = new Tau(names);
    tau->begin_thread();
    expect_exact_regions(*tau, is_replayed);
    tap_equal(tau->failed_calls.load(), 0, "no PAPI call fails");
    tap_equal(occurrences(messages(), "cudahook:"), 0, "nothing is printed");
}

void single_pass()
{
    count(single_pass_counts(), false);
}

void multi_pass()
{
    count(multi_pass_counts(), true);
}

void every_thread()
{
    follows_threads = true;
    multi_pass();
}

// The handler is registered before CUDA's own, so it runs after them.
void read_at_exit()
{
    atexit([] { expect_launches(tau->sample(), 3, "a read after the driver has shut down"); });
    tau = new Tau(multi_pass_counts());
    tau->begin_thread();
    launch_add_one(zeros(), 3);
}

} // namespace

// TAU times this call, and gives each new thread a set: also the driver's, and cudahook's own.
extern "C" int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
                              void *(*start_routine)(void *), void *arg) noexcept
{
    static auto create = (decltype(&pthread_create))dlsym(RTLD_NEXT, "pthread_create");
    if (!follows_threads || !tau || is_inside || Tau::set == PAPI_NULL)
        return create(thread, attr, start_routine, arg);
    int result = 0, failed_before = tau->failed_calls;
    auto *body = new (std::nothrow) Body{start_routine, arg};
    if (!body)
        return EAGAIN;
    tau->region([&] { result = create(thread, attr, run_followed, body); });
    Dl_info creator;
    if (tau->failed_calls > failed_before && dladdr(__builtin_return_address(0), &creator))
        tap_note("a read failed while %s created a thread", creator.dli_fname);
    return result;
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"single_pass", single_pass},
                          {"multi_pass", multi_pass},
                          {"every_thread", every_thread},
                          {"read_at_exit", read_at_exit}});
}
