// Values with known answers, live and replayed.
#include "add_one.h"
#include "scenario.h"

constexpr int large = 1 << 20;

static __global__ void gather(const float *x, float *sums)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < 16; k++)
        sum += x[(i * 33 + k) % large];
    sums[i] = sum;
}

static __global__ void take_tickets(unsigned *next, unsigned *order, long long *clocks)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    order[atomicAdd(next, 1)] = i;
    clocks[i] = clock64();
}

// Each run writes to another page.
static __global__ void write_somewhere(unsigned char *pages, unsigned *chosen)
{
    *chosen = (unsigned)(clock64() % 1021);
    pages[(size_t)*chosen << 15] += 1;
}

static void seven_launches(const Names &metrics, const char *name, int passes)
{
    Counters counters(metrics);
    counters.start();
    float *x = zeros();
    launch_add_one(x, 7);
    Values values = counters.stop();
    expect_launches(values, 7, name);
    tap_equal(values[PASSES], passes, "%s: replayed in %d passes", name, passes);
    tap_equal(value_of(x), 7, "%s: x is 7", name);
}

static void copies_and_fills_are_left_out(const Names &metrics, const char *name)
{
    float *x = zeros(large), *y = zeros(large);
    Counters counters(metrics);
    counters.start();
    Values plain = counters.during([&] { launch_add_one(x, 3, large); });
    Values mixed = counters.during([&] {
        launch_add_one(x, 1, large);
        CUDA(cudaMemset(y, 1, large * sizeof *y - 3));
        CUDA(cudaMemset2DAsync(y, 4096, 0, 1000, 100));
        launch_add_one(x, 1, large);
        CUDA(cudaMemcpy(y, x, large * sizeof *y, cudaMemcpyDeviceToDevice));
        CUDA(cudaMemcpy2DAsync(y, 4096, x, 2048, 1000, 100, cudaMemcpyDefault));
        launch_add_one(y, 1, large);
    });
    counters.stop();
    tap_ok(plain[INSTRUCTIONS] > 0 && mixed[MEASURED] == 3,
           "%s: kernels between copies are counted", name);
    tap_equal(mixed[INSTRUCTIONS], plain[INSTRUCTIONS], "%s: copies and fills are not", name);
    tap_ok(value_of(x, large) == 5 && value_of(y, large) == 6, "%s: and have their effect", name);
}

static void ratios_come_from_sums()
{
    const char *ratio = "l1tex__t_sector_hit_rate.pct:scale=1000000";
    const char *hits = "l1tex__t_sectors_lookup_hit.sum", *all = "l1tex__t_sectors.sum";
    const char *lanes = "smsp__thread_inst_executed_per_inst_executed.ratio:scale=1000000";
    const char *threads = "smsp__thread_inst_executed.sum";
    float *x = zeros(large), *sums = zeros(large);
    Counters counters({ratio, hits, all, lanes, threads, INSTRUCTIONS, FADDS});
    for (bool read_between : {false, true}) {
        Values values = counters.count([&] {
            add_one<<<large / 8, 8>>>(x, large);
            if (read_between)
                counters.read();
            gather<<<large / 256, 256>>>(x, sums);
        });
        const char *how = read_between ? "with a read between" : "in one read";
        tap_near(values[lanes], 1e6 * values[threads] / values[INSTRUCTIONS], 1e-7,
                 "lanes a warp is the ratio of the sums, %s", how);
        tap_near(values[ratio], 1e8 * values[hits] / values[all], 1e-3, "so is the L1 hit rate, %s",
                 how);
    }
}

static void accumulate_and_reset()
{
    float *x = zeros();
    Counters counters(set_work() + Names{"overhead_ns"});
    std::vector<long long> sums(counters.names.size());
    size_t fadds =
        std::find(counters.names.begin(), counters.names.end(), FADDS) - counters.names.begin();
    counters.start();
    for (int i = 1; i <= 2; i++) {
        launch_add_one(x, i);
        CUDA(PAPI_accum(counters.set, sums.data()));
    }
    tap_equal(sums[fadds], 3 * small, "PAPI_accum adds up");
    launch_add_one(x);
    Values values = counters.during([&] { launch_add_one(x, 2); });
    expect_launches(values, 2, "after a reset");
    tap_ok(values["overhead_ns"] > 0 && counters.stop() == values,
           "a read with no new launch repeats the last");
}

static void nondeterminism_keeps_the_programs_result()
{
    constexpr int count = 1 << 16;
    auto *next = (unsigned *)zeros(1), *order = (unsigned *)zeros(count),
         *chosen = (unsigned *)zeros(1);
    auto *clocks = (long long *)zeros(2 * count);
    auto *pages = (unsigned char *)zeros(1021 << 13);
    Counters counters(set_work());
    long long replayed = 0;
    Values values = counters.count([&] {
        take_tickets<<<count / 256, 256>>>(next, order, clocks);
        write_somewhere<<<1, 1>>>(pages, chosen);
    });
    std::vector<unsigned char> host(1021 << 15);
    unsigned taken = 0, page = 0;
    CUDA(cudaMemcpy(host.data(), pages, host.size(), cudaMemcpyDefault));
    CUDA(cudaMemcpy(&taken, next, sizeof taken, cudaMemcpyDefault));
    CUDA(cudaMemcpy(&page, chosen, sizeof page, cudaMemcpyDefault));
    for (unsigned char byte : host)
        replayed += byte;
    tap_ok(taken == count && values[MEASURED] == 2,
           "atomics and clocks are measured, and run once");
    tap_ok(replayed == 1 && host[(size_t)page << 15] == 1,
           "pages that only a replay wrote are repaired");
}

// The fill puts the page back as it was, so the window's end does not show that it was written.
static void a_fill_after_the_last_kernel()
{
    constexpr int count = 1 << 20;
    auto *next = (unsigned *)zeros(count), *order = (unsigned *)zeros(count);
    auto *clocks = (long long *)zeros(2 * count);
    Values values = Counters(set_work()).count([&] {
        take_tickets<<<count / 256, 256>>>(next, order, clocks);
        CUDA(cudaMemsetAsync(next, 0, sizeof *next));
    });
    tap_ok(values[MEASURED] == 1 && values[PASSES] == 3, "every pass starts from an empty queue");
}

static void all_known_answers()
{
    seven_launches({FADDS}, "FADDs alone", 0);
    seven_launches(set_work(), "set WORK", 3);
    copies_and_fills_are_left_out({INSTRUCTIONS}, "live");
    copies_and_fills_are_left_out({INSTRUCTIONS, DURATION}, "live, a range a kernel");
    copies_and_fills_are_left_out(set_work(), "set WORK");
    copies_and_fills_are_left_out(set_nine(), "set NINE");
    ratios_come_from_sums();
    accumulate_and_reset();
    a_fill_after_the_last_kernel();
    nondeterminism_keeps_the_programs_result();
}

static void early()
{
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    all_known_answers();
    tap_ok(occurrences(messages(), "tracked backup") && !occurrences(messages(), "checkpoint"),
           "an early attach tracks");
}

static void late()
{
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    zeros();
    all_known_answers();
    tap_ok(occurrences(messages(), "checkpoint backup") && !occurrences(messages(), "tracked"),
           "a late attach takes checkpoints");
}

static void context_first()
{
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    CUDA(cudaSetDevice(0));
    seven_launches(set_work(), "after cudaSetDevice", 3);
    tap_equal(occurrences(messages(), "tracked backup"), 1,
              "a context with nothing in it is no late attach");
}

static Values count_mixed_kernels(float *x, float *sums)
{
    return Counters(set_nine()).count([&] {
        for (int i = 0; i < 3; i++) {
            launch_add_one(x, 1, large);
            gather<<<large / 256, 256>>>(x, sums);
        }
    });
}

static void settings()
{
    float *x = zeros(large), *sums = zeros(large);
    Values whole = count_mixed_kernels(x, sums);
    restart_papi("PAPI_CUDAHOOK_WINDOW", "1");
    Values single = count_mixed_kernels(x, sums);
    tap_equal(single[PASSES], 6 * whole[PASSES], "windows of one launch replay each");
    tap_equal(single[INSTRUCTIONS], whole[INSTRUCTIONS],
              "instructions do not depend on the window");
    tap_equal(single[LOAD_SECTORS], whole[LOAD_SECTORS], "nor do L1 sectors");
    tap_near(single[DURATION], whole[DURATION], 0.1, "nor does the duration, within 10%%");
    tap_near(single["l1tex__t_sector_hit_rate.pct"], whole["l1tex__t_sector_hit_rate.pct"], 0.05,
             "nor the L1 hit rate, within 5%%");
    tap_near(single["lts__t_sector_hit_rate.pct"], whole["lts__t_sector_hit_rate.pct"], 0.1,
             "nor the L2 hit rate, within 10%%");
    unsetenv("PAPI_CUDAHOOK_WINDOW");
    restart_papi("PAPI_CUDAHOOK_CACHE", "flush");
    Values cold = count_mixed_kernels(x, sums);
    tap_equal(cold[INSTRUCTIONS], whole[INSTRUCTIONS], "flushing the caches adds no instruction");
    tap_near(cold[DRAM_READ], 6.0 * large * sizeof *x, 0.05,
             "and each kernel then reads its input from DRAM");
    tap_equal(value_of(x, large), 9, "the result is the same under each setting");
}

static void full_set()
{
    Names names;
    for (int scale = 1; scale <= 512; scale++)
        names.push_back((scale % 2 ? FADDS ":scale=" : LOAD_SECTORS ":device=0:scale=") +
                        std::to_string(scale));
    Counters counters(names, false);
    float *x = zeros();
    Values values = counters.count([&] { launch_add_one(x); });
    tap_ok(values[names[510]] == 511LL * small && values[names[511]] == 512LL * 63,
           "a set of 512 events counts");
    // More ranges than one image of counter data holds.
    Counters timed({DURATION, INSTRUCTIONS});
    Values one = timed.count([&] { launch_add_one(x); }),
           many = timed.count([&] { launch_add_one(x, 300); });
    tap_equal(many[INSTRUCTIONS], 300 * one[INSTRUCTIONS], "300 live ranges add up");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"early", early},
                          {"late", late},
                          {"context_first", context_first},
                          {"settings", settings},
                          {"full_set", full_set}});
}
