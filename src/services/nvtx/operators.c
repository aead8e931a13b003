#include "services/nvtx/operators.h"

#include "base/hash.h"
#include "base/vector.h"
#include "record/ranges.h"
#include "record/writer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Around a derivative, and the summing of its results, which no other range covers. */
#define EVALUATION "autograd::engine::evaluate_function: "

enum { MAX_NAME = 512, MAX_NESTED_MODULES = 256 };

/* The operators from this sequence number to that of the next stretch ran in this module. */
struct stretch {
    int64_t first;
    ch_string_id module;
};

static atomic_bool is_following;
static _Atomic ch_string_id op_domain, module_domain;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static CH_VECTOR(struct stretch) stretches;

static _Thread_local struct {
    ch_string_id modules[MAX_NESTED_MODULES]; /* those that it has entered */
    size_t module_count;
    unsigned depth;            /* how many operators are open */
    unsigned evaluation_depth; /* the same, when the outermost evaluation had begun; 0 outside */
    uint64_t awaited;          /* the hash of the derivative's name, until that begins */
    ch_string_id backward_module;
    bool has_backward_module;
} self;

void ch_operators_follow(bool on)
{
    op_domain = ch_store_lasting_string(CH_DOMAIN_OP);
    module_domain = ch_store_lasting_string(CH_DOMAIN_MODULE);
    is_following = on;
    pthread_mutex_lock(&lock);
    ch_vector_free(&stretches);
    pthread_mutex_unlock(&lock);
}

/* The store is not open in a forked child, where the lock may be held for good. */
static bool is_on(void)
{
    return is_following && ch_store_is_open();
}

static ch_string_id module_at(int64_t sequence)
{
    pthread_mutex_lock(&lock);
    size_t low = 0, high = stretches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (stretches.items[middle].first <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    ch_string_id module = low ? stretches.items[low - 1].module : 0;
    pthread_mutex_unlock(&lock);
    return module;
}

static void begin_stretch(int64_t sequence)
{
    if (sequence < 0 || !is_on())
        return;
    size_t count = CH_MIN(self.module_count, MAX_NESTED_MODULES);
    struct stretch stretch = {sequence, count ? self.modules[count - 1] : 0};
    pthread_mutex_lock(&lock);
    while (stretches.count && stretches.items[stretches.count - 1].first >= sequence)
        stretches.count--;
    if (ch_vector_push(&stretches, stretch) != CH_OK)
        stretches.count = 0; /* no module is better than the wrong one */
    pthread_mutex_unlock(&lock);
}

static int push(ch_string_id domain, ch_string_id name)
{
    return ch_ranges_push(&(struct ch_record_range){.domain = domain, .name = name});
}

void ch_operators_enter_module(const char *name, int64_t sequence)
{
    if (!is_on())
        return;
    ch_string_id module = ch_store_lasting_string(name);
    if (self.module_count < MAX_NESTED_MODULES)
        self.modules[self.module_count] = module;
    self.module_count++;
    push(module_domain, module);
    begin_stretch(sequence);
}

void ch_operators_leave_module(int64_t sequence)
{
    if (!self.module_count)
        return;
    self.module_count--;
    ch_ranges_pop(module_domain);
    begin_stretch(sequence);
}

/* A parameter's gradient is stored right after it is made, by a step that has no number. */
static void begin_derivative(const char *name, const char *sequence)
{
    self.awaited = 0;
    if (sequence)
        self.backward_module = module_at(strtoll(sequence, NULL, 10));
    else if (!strstr(name, "AccumulateGrad"))
        self.backward_module = 0;
    self.has_backward_module = self.backward_module != 0;
    if (self.has_backward_module)
        push(module_domain, self.backward_module);
}

int ch_operators_push(const char *text)
{
    const char *end = text && is_on() ? strstr(text, ", op_id = ") : NULL;
    if (!end)
        return -1;
    const char *sequence = memmem(text, (size_t)(end - text), ", seq = ", strlen(", seq = "));
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)((sequence ? sequence : end) - text), text);
    if (self.awaited && self.awaited == ch_hash_text(name))
        begin_derivative(name, sequence ? sequence + strlen(", seq = ") : NULL);
    bool is_evaluation = !strncmp(name, EVALUATION, strlen(EVALUATION));
    const char *shown = is_evaluation ? name + strlen(EVALUATION) : name;
    self.depth++;
    /* The numbers of a backward pass within another are those of another thread. */
    if (is_evaluation && !self.evaluation_depth) {
        self.evaluation_depth = self.depth;
        self.awaited = ch_hash_text(shown);
    }
    return push(op_domain, ch_store_string(shown));
}

bool ch_operators_is_innermost(void)
{
    return self.depth && ch_ranges_is_deeper(op_domain, 0);
}

int ch_operators_pop(void)
{
    if (self.depth-- == self.evaluation_depth) {
        if (self.has_backward_module)
            ch_ranges_pop(module_domain);
        self.evaluation_depth = 0;
        self.awaited = 0;
        self.has_backward_module = false;
    }
    return ch_ranges_pop(op_domain);
}
