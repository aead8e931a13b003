/* Random programs give the same memory, and the same counts at each read, as a plain run. */
#include "fake/counting.h"
#include "fake/program.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { PROGRAMS = 10, MOST_LAUNCHES = 50000 };
#else
enum { PROGRAMS = 30, MOST_LAUNCHES = 1000000 };
#endif

enum { STEPS = 200, STREAMS = 3, BUFFERS = 6 };

/* No two streams use a buffer at once, so a program has one right outcome. */
struct buffer {
    CUdeviceptr base, words, cell; /* which points to the words */
    enum { PLAIN, POOLED, PINNED } kind;
    CUstream last_user;
    uint32_t *staging; /* two pinned words, to upload and to download */
};

static struct {
    uint64_t random;
    struct ch_set *set; /* NULL in the plain run */
    CUstream streams[STREAMS];
    CUevent event;
    struct buffer buffers[BUFFERS];
    CUdeviceptr pointer;
    struct buffer outgrown; /* and not yet freed, if it has a base */
    bool may_lose_values;   /* but never a result */
    bool may_estimate;
    uint64_t seen; /* a hash of all that the program has learnt */
} run;

static unsigned below(unsigned limit)
{
    run.random = run.random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(run.random >> 33) % limit;
}

static void note(uint64_t value)
{
    run.seen = (run.seen ^ value) * 0x100000001b3U;
}

static void note_words(const uint32_t *words)
{
    for (size_t i = 0; i < WORDS; i++)
        note(words[i]);
}

static CUstream any_stream(void)
{
    return run.streams[below(STREAMS)];
}

static CUdeviceptr take(struct buffer *buffer, CUstream stream)
{
    if (buffer->last_user != stream) {
        OK(cuEventRecord(run.event, buffer->last_user));
        OK(cuStreamWaitEvent(stream, run.event, 0));
    }
    buffer->last_user = stream;
    return buffer->words;
}

static CUdeviceptr take_any(CUstream stream)
{
    return take(&run.buffers[below(BUFFERS)], stream);
}

static void allocate(struct buffer *buffer)
{
    size_t offset = below(2) ? 0 : 4 * below(20000);
    buffer->kind = below(8) ? below(2) : PINNED;
    buffer->last_user = any_stream();
    if (buffer->kind == PINNED)
        buffer->base = (uintptr_t)allocate_pinned(offset + BYTES);
    else if (buffer->kind == POOLED)
        OK(cuMemAllocAsync(&buffer->base, offset + BYTES, buffer->last_user));
    else
        OK(cuMemAlloc(&buffer->base, offset + BYTES));
    buffer->words = buffer->base + offset;
    OK(cuMemcpyHtoDAsync(buffer->cell, &buffer->words, sizeof buffer->words, buffer->last_user));
    OK(cuMemsetD32Async(buffer->words, below(1000), WORDS, buffer->last_user));
}

static void release(const struct buffer *buffer)
{
    if (buffer->kind == PINNED)
        OK(cuMemFreeHost(fake_pointer(buffer->base)));
    else
        OK(buffer->kind == POOLED ? cuMemFreeAsync(buffer->base, buffer->last_user)
                                  : cuMemFree(buffer->base));
}

static void step_increment(CUstream stream)
{
    CUdeviceptr x = take_any(stream);
    expect(!try_to_launch(kernels.increment, stream, (struct arguments){x, 1 + below(WORDS), 0}));
}

static void step_mix(CUstream stream)
{
    CUdeviceptr x = take_any(stream);
    launch(kernels.mix, stream, x, take_any(stream));
}

/* Pinned memory behind such a pointer costs a window its values. */
static void step_hidden(CUstream stream)
{
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    CUdeviceptr x = take(buffer, stream);
    if (buffer->kind != PINNED || run.may_lose_values)
        launch(kernels.hidden, stream, ~x, 0);
}

static void step_chase(CUstream stream)
{
    stream = run.streams[0];
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    take(buffer, stream);
    if (buffer->kind == PINNED && !run.may_lose_values)
        return;
    OK(cuMemcpyDtoDAsync(run.pointer, buffer->cell, sizeof run.pointer, stream));
    launch(kernels.chase, stream, run.pointer, 0);
}

static void step_copy(CUstream stream)
{
    CUdeviceptr to = take_any(stream), from = take_any(stream);
    OK(cuMemcpyAsync(to, from, 1 + below(BYTES), stream));
}

static void step_fill(CUstream stream)
{
    CUdeviceptr x = take_any(stream);
    unsigned char value = (unsigned char)below(256);
    OK(cuMemsetD8Async(x, value, 1 + below(BYTES), stream));
}

static void step_upload(CUstream stream)
{
    uint32_t word = below(1000);
    OK(cuMemcpyHtoDAsync(take_any(stream), &word, sizeof word, stream));
    *(volatile uint32_t *)&word = 0;
}

/* The host has the staging words to itself when this returns. */
static struct buffer *take_staged(CUstream stream)
{
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    take(buffer, stream);
    OK(cuStreamSynchronize(stream));
    note(buffer->staging[1]);
    buffer->staging[0] = below(1000);
    buffer->staging[1] = 0;
    return buffer;
}

static void upload_word(const struct buffer *buffer, size_t index, CUstream stream)
{
    OK(cuMemcpyHtoDAsync(buffer->words, &buffer->staging[index], sizeof(uint32_t), stream));
}

static void download_word(const struct buffer *buffer, CUstream stream)
{
    OK(cuMemcpyDtoHAsync(&buffer->staging[1], buffer->words + 4, sizeof(uint32_t), stream));
}

static void step_pinned_copies(CUstream stream)
{
    const struct buffer *buffer = take_staged(stream);
    unsigned way = below(3);
    if (way)
        download_word(buffer, stream);
    if (way < 2)
        upload_word(buffer, way, stream);
}

static void download(CUdeviceptr address, CUstream stream)
{
    uint32_t words[WORDS];
    OK(cuMemcpyDtoHAsync(words, address, BYTES, stream));
    note_words(words);
}

static void step_download(CUstream stream)
{
    download(take_any(stream), stream);
}

static void step_sync(CUstream stream)
{
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    take(buffer, stream);
    OK(cuStreamSynchronize(stream));
    if (buffer->kind != PINNED)
        return;
    uint32_t *words = fake_pointer(buffer->words);
    note_words(words);
    words[0] = below(1000);
}

static void step_reallocate(CUstream stream)
{
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    take(buffer, stream);
    release(buffer);
    allocate(buffer);
}

static void free_outgrown(void)
{
    if (run.outgrown.base)
        release(&run.outgrown);
    run.outgrown.base = 0;
}

/* An allocation with no free before it, which would close the window. */
static void step_grow(CUstream stream)
{
    struct buffer *buffer = &run.buffers[below(BUFFERS)];
    take(buffer, stream);
    if (run.outgrown.base) {
        free_outgrown();
        return;
    }
    OK(cuStreamSynchronize(stream));
    run.outgrown = *buffer;
    allocate(buffer);
}

static void step_graph(CUstream stream)
{
    const struct buffer *x = take_staged(stream), *y = take_staged(stream);
    /* Kernels on pinned memory cost a graph with copies its values. */
    bool has_copies = below(2) && (run.may_lose_values || (x->kind != PINNED && y->kind != PINNED));
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (has_copies)
        upload_word(y, 0, stream);
    launch(kernels.increment, stream, y->words, 0);
    launch(kernels.mix, stream, x->words, y->words);
    if (has_copies)
        download_word(x, stream);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (unsigned launches = 1 + below(3); launches; launches--) {
        OK(cuGraphLaunch(exec, stream));
        if (has_copies) {
            OK(cuStreamSynchronize(stream));
            y->staging[0] = x->staging[1] % 1000;
        }
    }
    OK(cuGraphExecDestroy(exec));
    OK(cuGraphDestroy(graph));
}

static void read_counts(void)
{
    struct reading reading = run.set ? read_set(run.set) : (struct reading){0};
    fake_let_time_pass();
    if (!run.set)
        return;
    expect(run.may_lose_values || !reading.unmeasured);
    expect_equal(reading.kernels + reading.unmeasured, ran.kernels);
    expect(run.may_estimate ||
           (reading.unmeasured ? reading.work < ran.work : reading.work == ran.work));
}

static void step_read(CUstream stream)
{
    (void)stream;
    read_counts();
}

static void step_reset(CUstream stream)
{
    (void)stream;
    if (run.set)
        ENGINE_OK(ch_set_reset(run.set));
    fake_let_time_pass();
    ran = (struct ran){0};
}

static void step(void)
{
    static const struct {
        void (*take)(CUstream stream);
        unsigned percent;
    } steps[] = {{step_increment, 18},    {step_mix, 18},       {step_hidden, 8},
                 {step_chase, 5},         {step_copy, 8},       {step_fill, 6},
                 {step_upload, 5},        {step_sync, 6},       {step_download, 4},
                 {step_pinned_copies, 8}, {step_reallocate, 2}, {step_grow, 4},
                 {step_graph, 3},         {step_read, 4},       {step_reset, 1}};
    size_t i = 0;
    for (unsigned left = below(100); left >= steps[i].percent; i++)
        left -= steps[i].percent;
    steps[i].take(any_stream());
}

static void play(uint64_t seed, uint64_t seen[STEPS + 1])
{
    run.random = seed;
    run.seen = 0;
    ran = (struct ran){0};
    for (size_t i = 0; i < BUFFERS; i++) {
        run.buffers[i].staging[1] = 0;
        allocate(&run.buffers[i]);
    }
    for (size_t i = 0; i < STEPS; i++) {
        step();
        seen[i] = run.seen;
    }
    read_counts();
    for (size_t i = 0; i < BUFFERS; i++) {
        download(run.buffers[i].words, run.buffers[i].last_user);
        release(&run.buffers[i]);
    }
    free_outgrown();
    seen[STEPS] = run.seen;
}

static void set_up(enum attach attach)
{
    start_program(attach);
    for (size_t i = 0; i < STREAMS; i++)
        run.streams[i] = make_stream();
    for (size_t i = 0; i < BUFFERS; i++) {
        run.buffers[i].cell = allocate_zeroed(sizeof(CUdeviceptr));
        run.buffers[i].staging = allocate_pinned(2 * sizeof(uint32_t));
    }
    OK(cuEventCreate(&run.event, 0));
    run.pointer = allocate_zeroed(sizeof(CUdeviceptr));
}

static uint64_t first_seed = 1;

/* A host thread counts in pinned memory of its own, and a handler checks that and the device's. */
static struct {
    pthread_t thread;
    uint32_t *count;
    atomic_uint writes, signals;
    atomic_bool is_done, is_wrong;
} company;

static void *write_beside(void *unused)
{
    for (uint32_t writes = 0; !company.is_done; usleep(200)) {
        company.is_wrong |= __atomic_fetch_add(company.count, 1, __ATOMIC_RELAXED) != writes++;
        company.writes = writes;
    }
    return unused;
}

static void count_in_handler(int number)
{
    (void)number;
    company.is_wrong |= company.count[1]++ != company.signals++;
}

static void signal_in_pass(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (!strcmp(function, "cuptiRangeProfilerStart"))
        raise(SIGUSR1);
}

static void start_company(bool has_thread)
{
    company.count = allocate_pinned(2 * sizeof *company.count);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_in_handler}, NULL);
    fake_machine.on_engine_call = signal_in_pass;
    if (has_thread)
        expect_equal(pthread_create(&company.thread, NULL, write_beside, NULL), 0);
}

static void end_company(bool has_thread)
{
    company.is_done = true;
    if (has_thread)
        pthread_join(company.thread, NULL);
    expect(!company.is_wrong && (company.signals || has_thread));
    expect_equal(company.count[0], company.writes);
    expect_equal(company.count[1], company.signals);
}

enum hazard { NONE, HIDDEN_HOST_POINTERS, HOST_WRITER, ROTATION, HAZARDS };

static void random_programs(int variant)
{
    enum hazard hazard = variant / (COUNTINGS * ATTACHES);
    variant %= COUNTINGS * ATTACHES;
    run.may_lose_values = hazard != NONE;
    static const char *const windows[] = {"1", "2", "3", "7", "4096"};
    static uint64_t plain[PROGRAMS][STEPS + 1], counted[STEPS + 1];
    set_up(LATE);
    for (size_t i = 0; i < PROGRAMS; i++)
        play(first_seed + i, plain[i]);
    OK(cuDevicePrimaryCtxReset(0));

    set_up(ATTACH(variant));
    ENGINE_OK(try_to_create_set(COUNTING(variant), &run.set));
    OK(cuCtxSynchronize()); /* as the plain runs have made graphs */
    run.may_estimate = hazard == ROTATION;
    ENGINE_OK(ch_set_allow_estimates(run.set, run.may_estimate));
    start_company(hazard >= HOST_WRITER);
    for (size_t i = 0; i < PROGRAMS; i++) {
        unsigned long long seed = first_seed + i;
        set_setting("WINDOW", windows[seed % CH_COUNT_OF(windows)]);
        ENGINE_OK(ch_set_start(run.set));
        play(seed, counted);
        ENGINE_OK(ch_set_stop(run.set));
        for (size_t j = 0; j <= STEPS; j++)
            if (counted[j] != plain[i][j])
                fail_at(HERE, "SEED=%llu differs from the plain run at step %zu", seed, j);
    }
    end_company(hazard >= HOST_WRITER);
    expect_equal(count_messages("is estimated by rotation") > 0, run.may_estimate);
}

static size_t footprint(void)
{
    struct fake_usage usage = fake_usage();
    return fake_heap_usage().peak_bytes + usage.peak_device_bytes + usage.peak_pinned_bytes +
           usage.objects;
}

static void memory_is_flat(int counting)
{
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    CUstream stream = make_stream();
    fake_track_heap();
    struct ch_set *set = start_counting(counting);
    size_t after_a_tenth = 0;
    int launches = counting == REPLAYED ? MOST_LAUNCHES : 50000;
    for (int i = 1; i <= launches; i++) {
        expect(!try_to_launch(kernels.increment, stream, (struct arguments){x, 1, 0}));
        if (i == launches / 10)
            after_a_tenth = footprint();
    }
    expect_equal(footprint(), after_a_tenth);
    expect_exact(set);
}

int main(int argc, char **argv)
{
    static const char *const companies[HAZARDS] = {"", "", " beside a thread",
                                                   " beside a thread, with estimates"};
    const char *seed = getenv("SEED");
    if (seed)
        first_seed = strtoull(seed, NULL, 10);
    cases_begin(argc, argv);
    run_each_way(&(struct named_case){random_programs, "random programs"}, 1);
    for (int hazard = HIDDEN_HOST_POINTERS; hazard < HAZARDS; hazard++)
        for (int attach = 0; attach < ATTACHES; attach++)
            run_case(random_programs, (hazard * ATTACHES + attach) * COUNTINGS + REPLAYED,
                     "random programs that hide pointers to the host%s, %s", companies[hazard],
                     attach_names[attach]);
    run_each_counting(
        &(struct named_case){memory_is_flat, "memory is flat over ten times the launches"}, 1);
    return cases_end();
}
