// The calls that Score-P makes: a trial set that is never started, then a set for each thread or
// one for the process, read with no reset. It takes differences as unsigned numbers, and ends the
// process at any error.
#include "gpu/scenario.h"
#include "regions.h"

#include <atomic>

namespace
{

struct ScoreP : Tool {
    Names names;
    std::vector<int> codes;
    std::atomic<int> decreases{0};
    static inline thread_local int set = PAPI_NULL;
    static inline thread_local Values last;

    // Threads are numbered from 0.
    static unsigned long location()
    {
        static std::atomic<unsigned long> next;
        static thread_local unsigned long own = next++;
        return own;
    }

    explicit ScoreP(Names metrics) : names(std::move(metrics)), codes(names.size())
    {
        tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
        tap_require(PAPI_thread_init(location) == PAPI_OK);
        for (size_t i = 0; i < names.size(); i++) {
            PAPI_event_info_t info;
            tap_require(PAPI_event_name_to_code(("cudahook:::" + names[i]).c_str(), &codes[i]) ==
                        PAPI_OK);
            tap_require(PAPI_get_event_info(codes[i], &info) == PAPI_OK && info.long_descr[0]);
        }
        create_set();
        destroy_set();
    }

    void create_set()
    {
        tap_require(PAPI_create_eventset(&set) == PAPI_OK);
        for (int code : codes)
            tap_require(PAPI_add_event(set, code) == PAPI_OK);
    }

    static void destroy_set()
    {
        tap_require(PAPI_cleanup_eventset(set) == PAPI_OK);
        tap_require(PAPI_destroy_eventset(&set) == PAPI_OK);
    }

    void begin_thread() override
    {
        create_set();
        tap_require(PAPI_start(set) == PAPI_OK);
    }

    void end_thread() override
    {
        std::vector<long long> counts(names.size());
        tap_require(PAPI_stop(set, counts.data()) == PAPI_OK);
        destroy_set();
        PAPI_unregister_thread();
    }

    Values sample() override
    {
        std::vector<long long> counts(names.size());
        tap_require(PAPI_read(set, counts.data()) == PAPI_OK);
        for (size_t i = 0; i < names.size(); i++) {
            decreases += counts[i] < last[names[i]];
            last[names[i]] = counts[i];
        }
        return last;
    }

    void finish()
    {
        end_thread();
        PAPI_shutdown();
        tap_equal(decreases.load(), 0, "no count ever decreases");
        tap_equal(occurrences(messages(), "cudahook:"), 0, "nothing is printed");
    }
};

// What the other threads have under SCOREP_METRIC_PAPI_PER_PROCESS.
struct NoSet : Tool {
    void begin_thread() override
    {
    }
    void end_thread() override
    {
    }
    Values sample() override
    {
        return {};
    }
};

void count_each_thread(const Names &names, bool is_replayed)
{
    ScoreP scorep(names);
    scorep.begin_thread();
    expect_exact_regions(scorep, is_replayed);
    scorep.finish();
}

void single_pass()
{
    count_each_thread(single_pass_counts(), false);
}

void multi_pass_with_time()
{
    count_each_thread(multi_pass_counts() + Names{DURATION}, true);
}

void per_process()
{
    ScoreP scorep(multi_pass_counts());
    scorep.begin_thread();
    NoSet no_set;
    Workers workers;
    Values values = scorep.region([&] { run_workers(no_set, workers); });
    int launches = 0;
    for (const Worker &worker : workers)
        launches += worker.outer_launches();
    expect_launches(values, launches, "one set for all threads");
    expect_right_results(workers);
    scorep.finish();
}

} // namespace

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"single_pass", single_pass},
                          {"multi_pass_with_time", multi_pass_with_time},
                          {"per_process", per_process}});
}
