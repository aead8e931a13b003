// Runs each scenario in a process of its own, since what has happened in a process, and in which
// order, is what many of them are about. Arguments to the test program choose scenarios by name.
#ifndef SCENARIO_H
#define SCENARIO_H

#include "counters.h"

#include <execinfo.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <sstream>

struct Scenario {
    const char *name;
    void (*run)();
    int fatal_signal = 0;               // that it is meant to end with
    const char *last_message = nullptr; // that it must have printed by its end
};

static int message_file = -1;

inline std::string read_all(int file)
{
    std::string text(1 << 16, 0);
    text.resize((size_t)std::max<ssize_t>(0, pread(file, text.data(), text.size(), 0)));
    return text;
}

// What the scenario has written to standard error so far.
inline std::string messages()
{
    return read_all(message_file);
}

inline int occurrences(const std::string &text, const std::string &part)
{
    int count = 0;
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at++)
        count++;
    return count;
}

inline double seconds()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

static int *shared_tally;

inline void share_tally()
{
    shared_tally[0] = tap_count;
    shared_tally[1] = tap_failures;
}

inline void take_tally()
{
    tap_count = shared_tally[0];
    tap_failures = shared_tally[1];
}

// Shows where a scenario crashed or hung, then dies of the same signal.
inline void show_stack(int signal_number)
{
    void *frames[32];
    share_tally();
    backtrace_symbols_fd(frames, backtrace(frames, 32), STDERR_FILENO);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

inline void run_scenario(const Scenario &scenario)
{
    enum { TIME_LIMIT_SECONDS = 15 };
    message_file = memfd_create("messages", 0);
    double start = seconds();
    share_tally();
    pid_t child = fork();
    tap_require(child >= 0);
    if (child == 0) {
        dup2(message_file, STDERR_FILENO);
        signal(SIGSEGV, show_stack);
        signal(SIGALRM, show_stack);
        alarm(TIME_LIMIT_SECONDS);
        atexit(share_tally);
        scenario.run();
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    tap_require(waitpid(child, &status, 0) == child);
    take_tally();
    std::istringstream lines(messages());
    for (std::string line; std::getline(lines, line);)
        if (line.find("window of") == std::string::npos)
            tap_note("%s", line.c_str());
    tap_equal(WIFSIGNALED(status) ? WTERMSIG(status) : 256 * WEXITSTATUS(status),
              scenario.fatal_signal, "%s: ends as it should (%.1f s)", scenario.name,
              seconds() - start);
    if (scenario.last_message)
        tap_contains(messages().c_str(), scenario.last_message, "%s: says why", scenario.name);
    close(message_file);
}

inline int run_scenarios(int argc, char **argv, const std::vector<Scenario> &scenarios)
{
    tap_require_gpu();
    shared_tally = (int *)mmap(nullptr, 2 * sizeof(int), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tap_require(shared_tally != MAP_FAILED);
    for (const Scenario &scenario : scenarios) {
        bool is_chosen = argc == 1;
        for (int i = 1; i < argc; i++)
            is_chosen |= !strcmp(argv[i], scenario.name);
        if (is_chosen)
            run_scenario(scenario);
    }
    return tap_done();
}

#endif
