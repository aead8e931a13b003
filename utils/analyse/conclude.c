#include "analyse/conclude.h"

#include "analyse/estimates.h"
#include "analyse/findings.h"
#include "analyse/names.h"

static int larger_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int compare_tallies(const struct ch_tally *a, const struct ch_tally *b)
{
    int order = larger_first(a->time.total_ns, b->time.total_ns);
    return order ? order : larger_first(a->launches, b->launches);
}

/* Defines a comparison of `a` and `b`, two items of a type. */
#define ORDER(name, type, expression)                                                              \
    static int name(const void *left, const void *right)                                           \
    {                                                                                              \
        const struct type *a = left, *b = right;                                                   \
        return expression;                                                                         \
    }

ORDER(kernel_order, ch_report_kernel, compare_tallies(&a->tally, &b->tally))
ORDER(class_order, ch_report_class, larger_first(a->tally.time.total_ns, b->tally.time.total_ns))
ORDER(group_order, ch_report_group,
      larger_first(a->tally.time.total_ns + a->copies.ns, b->tally.time.total_ns + b->copies.ns))
ORDER(site_order, ch_report_site, larger_first(a->time.total_ns, b->time.total_ns))
ORDER(roofline_order, ch_report_roofline,
      larger_first(b->key.kernel->number, a->key.kernel->number))
ORDER(range_order, ch_report_range,
      a->tally.time.total_ns == b->tally.time.total_ns
          ? larger_first(a->net_host.total_ns, b->net_host.total_ns)
          : compare_tallies(&a->tally, &b->tally))
ORDER(transfer_order, ch_report_transfer, larger_first(a->total.ns, b->total.ns))
ORDER(activity_order, ch_report_activity, larger_first(a->time.total_ns, b->time.total_ns))
ORDER(problem_order, ch_report_problem, larger_first(a->count, b->count))

static void sort(struct ch_report *report)
{
    ch_keyed_sort(&report->kernels, kernel_order);
    for (size_t i = 0; i < report->kernels.list.count; i++)
        ((struct ch_report_kernel *)report->kernels.list.items[i])->number = i + 1;
    ch_keyed_sort(&report->classes, class_order);
    ch_keyed_sort(&report->functions, group_order);
    ch_keyed_sort(&report->lines, group_order);
    ch_keyed_sort(&report->ops, group_order);
    ch_keyed_sort(&report->modules, group_order);
    ch_keyed_sort(&report->sites, site_order);
    ch_keyed_sort(&report->rooflines, roofline_order);
    ch_keyed_sort(&report->ranges, range_order);
    ch_keyed_sort(&report->transfers, transfer_order);
    ch_keyed_sort(&report->calls, activity_order);
    ch_keyed_sort(&report->overheads, activity_order);
    ch_keyed_sort(&report->causes, problem_order);
    ch_keyed_sort(&report->drops, problem_order);
    ch_keyed_sort(&report->errors, problem_order);
}

void ch_report_sort_problems(struct ch_keyed *problems)
{
    ch_keyed_sort(problems, problem_order);
}

static ch_status distinguish_names(struct ch_report *report)
{
    size_t count = report->kernels.list.count;
    struct ch_named *named = calloc(count + 1, sizeof *named);
    if (!named)
        return ch_fail_memory();
    for (size_t i = 0; i < count; i++) {
        struct ch_report_kernel *kernel = report->kernels.list.items[i];
        named[i] = (struct ch_named){kernel->name, &kernel->short_name};
    }
    ch_status status = ch_names_distinguish(named, count);
    free(named);
    return status;
}

/* The kernels come with the longest first, here and below. */
static void join_group(struct ch_report_group *group, const struct ch_report_kernel *kernel)
{
    if (!group->kernels++)
        group->longest_kernel = kernel;
}

static void link_kernels(struct ch_report *report)
{
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        struct ch_report_kernel *kernel = report->kernels.list.items[i];
        join_group(kernel->function, kernel);
        kernel->variance = ch_durations_variance(&kernel->tally.time);
    }
    for (size_t i = 0; i < report->classes.list.count; i++) {
        const struct ch_report_class *class = report->classes.list.items[i];
        struct ch_report_kernel *kernel = class->key.kernel;
        if (!kernel->longest_class) {
            kernel->longest_class = class;
            kernel->variance = NAN;
        }
        kernel->variance =
            ch_add_known(kernel->variance, ch_durations_variance(&class->tally.time));
    }
    for (size_t i = 0; i < report->sites.list.count; i++) {
        const struct ch_report_site *site = report->sites.list.items[i];
        if (!site->key.kernel)
            continue;
        join_group(site->key.line, site->key.kernel);
        if (!site->key.kernel->longest_site)
            site->key.kernel->longest_site = site;
    }
}

static void add_up_range_parts(struct ch_report *report)
{
    for (size_t i = 0; i < report->ranges.list.count; i++)
        ((struct ch_report_range *)report->ranges.list.items[i])->variance = NAN;
    for (size_t i = 0; i < report->range_parts.list.count; i++) {
        const struct ch_range_part *part = report->range_parts.list.items[i];
        struct ch_report_range *range = part->key.range;
        range->variance = ch_add_known(range->variance, ch_durations_variance(&part->time));
    }
}

ch_status ch_report_conclude(struct ch_report *report)
{
    report->wall.lacks_work =
        report->total.time.count < report->total.launches || report->drops.list.count;
    report->wall.is_counted = report->run->events.count;
    report->wall.has_labels = report->ops.list.count;
    CH_TRY(ch_estimates_make(report));
    sort(report);
    link_kernels(report);
    add_up_range_parts(report);
    CH_TRY(distinguish_names(report));
    return ch_findings_find(report);
}
