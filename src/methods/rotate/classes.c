#include "methods/rotate/classes.h"

#include "base/hash.h"
#include "base/log.h"
#include "events/plans.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_CLASSES = 1024, /* each holds up to two ranges of counter data */
    LEAST_COVERAGE = 32, /* one launch in so many */
    FIRST_RETRY = 4,
};

static uint64_t key_of(const struct ch_launch *launch)
{
    const CUlaunchConfig *c = &launch->config;
    const unsigned shape[] = {c->gridDimX,  c->gridDimY,  c->gridDimZ,      c->blockDimX,
                              c->blockDimY, c->blockDimZ, c->sharedMemBytes};
    uint64_t key = launch->kernel->symbol_hash;
    for (size_t i = 0; i < CH_COUNT_OF(shape); i++)
        key = ch_hash_add(key, shape[i]);
    return key;
}

struct ch_class *ch_classes_find(const struct ch_classes *classes, const struct ch_launch *launch)
{
    return ch_map_get(&classes->by_key, key_of(launch));
}

static void drop(struct ch_sum *sum)
{
    if (sum->image)
        ch_combiner.destroy(sum);
    *sum = (struct ch_sum){0};
}

static void free_class(void *item)
{
    struct ch_class *class = item;
    drop(&class->cycle);
    drop(&class->estimate);
    ch_vector_free(&class->waiting);
    free(class->kernel);
    free(class->cause);
    free(class);
}

ch_status ch_classes_add(struct ch_classes *classes, const struct ch_launch *launch,
                         const char *cause, struct ch_class **class)
{
    if (classes->all.count == MOST_CLASSES)
        return ch_fail(CH_ENOMEM,
                       "%s; nor can it be estimated, as %d other classes of launches are", cause,
                       MOST_CLASSES);
    CH_TRY(ch_vector_reserve(&classes->all, 1));
    struct ch_class *new = calloc(1, sizeof *new);
    if (!new)
        return ch_fail_memory();
    *new = (struct ch_class){.kernel = strdup(launch->kernel->name),
                             .cause = strdup(cause),
                             .next_retry_at = FIRST_RETRY};
    if (!new->kernel || !new->cause || ch_map_put(&classes->by_key, key_of(launch), new) != CH_OK) {
        free_class(new);
        return ch_fail_memory();
    }
    *class = classes->all.items[classes->all.count++] = new;
    return CH_OK;
}

void ch_class_wait(struct ch_classes *classes, struct ch_class *class, struct ch_claim claim)
{
    ch_range_list *waiting = &class->waiting;
    if (!waiting->count || !ch_claims_are_alike(waiting->items[waiting->count - 1].claim, claim))
        waiting->items[waiting->count++] = (struct ch_range){claim, 0, class->kernel};
    waiting->items[waiting->count - 1].launches++;
    classes->waiting++;
    class->launches++;
}

static void clear_waiting(struct ch_classes *classes, struct ch_class *class)
{
    for (size_t i = 0; i < class->waiting.count; i++)
        classes->waiting -= class->waiting.items[i].launches;
    class->waiting.count = 0;
}

ch_status ch_class_take(struct ch_class *class, struct ch_image image, size_t range)
{
    if (!class->cycle.image)
        CH_TRY(ch_combiner.create(image.bytes, image.size, &class->cycle));
    return ch_combiner.average(&class->cycle, image.bytes, range);
}

void ch_class_restart(struct ch_class *class)
{
    drop(&class->cycle);
    class->passes_seen = 0;
}

void ch_classes_count_tensors(struct ch_classes *classes)
{
    classes->layout = ch_plans_layouts(classes->plan)->items;
    for (size_t i = 0; i < classes->all.count; i++)
        ch_class_restart(classes->all.items[i]);
}

void ch_class_deliver(struct ch_classes *classes, struct ch_class *class)
{
    if (!class->estimate.image || !class->waiting.count)
        return;
    char key[96];
    snprintf(key, sizeof key, "estimated: %s", class->cause);
    ch_log_once(key,
                "%.200s, and any later launch for the same cause, is estimated by rotation: %s",
                class->kernel, class->cause);
    ch_claims_deliver(&(struct ch_delivery){
        .ranges = &class->waiting,
        .image = {class->estimate.image, class->estimate.size},
        .plan = classes->plan,
        .device = classes->device,
        .method = "rotate",
        .coverage = (double)class->cycles /
                    (double)CH_MAX(class->launches, class->cycles * classes->layout->plan.passes)});
    clear_waiting(classes, class);
}

static void end_cycle(struct ch_classes *classes, struct ch_class *class)
{
    drop(&class->estimate);
    class->estimate = class->cycle;
    class->cycle = (struct ch_sum){0};
    class->passes_seen = 0;
    class->cycles++;
    class->next_cycle_at = class->launches + CH_MIN(class->launches, LEAST_COVERAGE);
    ch_class_deliver(classes, class);
}

void ch_classes_end_cycles(struct ch_classes *classes)
{
    uint64_t every_pass = UINT64_MAX >> (64 - classes->layout->plan.passes);
    for (size_t i = 0; i < classes->all.count; i++) {
        struct ch_class *class = classes->all.items[i];
        if (class->passes_seen != every_pass)
            continue;
        struct ch_image mean = {class->cycle.image, class->cycle.size};
        if (classes->layout->skips_tensors && ch_plan_has_tensor_work(classes->plan, mean, 0)) {
            ch_classes_count_tensors(classes);
            return;
        }
        end_cycle(classes, class);
    }
}

static void refuse(struct ch_classes *classes, struct ch_class *class)
{
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", class->cause);
    if (class->is_taken)
        snprintf(
            cause, sizeof cause,
            "%s; nor could it be estimated, as launches like it had not yet come once for each "
            "of the %u passes%s",
            class->cause, classes->layout->plan.passes,
            class->own_ns ? ", and once to be timed" : "");
    for (size_t i = 0; i < class->waiting.count; i++)
        ch_claims_refuse(&class->waiting.items[i], classes->device, cause);
    clear_waiting(classes, class);
}

void ch_classes_settle(struct ch_classes *classes)
{
    for (size_t i = 0; classes->waiting && i < classes->all.count; i++) {
        ch_class_deliver(classes, classes->all.items[i]);
        refuse(classes, classes->all.items[i]);
    }
}

void ch_classes_free(struct ch_classes *classes)
{
    ch_map_free(&classes->by_key, free_class);
    ch_vector_free(&classes->all);
    *classes = (struct ch_classes){0};
}
