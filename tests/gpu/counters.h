// A PAPI event set for tests, whose values are looked up by name.
#ifndef COUNTERS_H
#define COUNTERS_H

#include "metric_sets.h"
#include "tap.h"

#include <papi.h>
#include <pthread.h>

#include <map>

#define CUDA(call) tap_require((call) == 0)

#define MEASURED "launches_measured"
#define UNMEASURED "launches_unmeasured"
#define PASSES "replay_passes"

using Values = std::map<std::string, long long>;

inline void start_papi()
{
    if (PAPI_is_initialized())
        return;
    tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    tap_require(PAPI_thread_init(pthread_self) == PAPI_OK);
}

// Settings are read when PAPI starts. Whatever is allocated by then makes it a late attach.
inline void restart_papi(const char *variable, const char *value)
{
    PAPI_shutdown();
    setenv(variable, value, 1);
    start_papi();
}

struct Counters {
    Names names;
    int set = PAPI_NULL;

    explicit Counters(const Names &metrics, bool with_books = true)
        : names(with_books ? metrics + Names{MEASURED, UNMEASURED, PASSES} : metrics)
    {
        start_papi();
        tap_require(PAPI_create_eventset(&set) == PAPI_OK);
        for (const std::string &name : names)
            tap_require(PAPI_add_named_event(set, ("cudahook:::" + name).c_str()) == PAPI_OK);
    }
    Counters(const Counters &) = delete;
    Counters &operator=(const Counters &) = delete;
    ~Counters()
    {
        PAPI_cleanup_eventset(set);
        PAPI_destroy_eventset(&set);
    }

    void start() const
    {
        tap_require(PAPI_start(set) == PAPI_OK);
    }
    Values read() const
    {
        return fetch(PAPI_read);
    }
    Values stop() const
    {
        return fetch(PAPI_stop);
    }
    // What a running set counts from now until the work is done.
    template <typename Work> Values during(Work work) const
    {
        tap_require(PAPI_reset(set) == PAPI_OK);
        work();
        return read();
    }
    template <typename Work> Values count(Work work) const
    {
        start();
        work();
        return stop();
    }

  private:
    Values fetch(int (*call)(int, long long *)) const
    {
        std::vector<long long> raw(names.size());
        tap_require(call(set, raw.data()) == PAPI_OK);
        Values values;
        for (size_t i = 0; i < names.size(); i++)
            values[names[i]] = raw[i];
        return values;
    }
};

#endif
