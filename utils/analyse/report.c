#include "analyse/report.h"

static void release_kernel(void *kernel)
{
    ch_tally_free(&((struct ch_report_kernel *)kernel)->tally);
    free(((struct ch_report_kernel *)kernel)->short_name);
}

static void release_group(void *group)
{
    ch_tally_free(&((struct ch_report_group *)group)->tally);
}

static void release_range(void *range)
{
    ch_tally_free(&((struct ch_report_range *)range)->tally);
}

static void release_class(void *class)
{
    ch_stat_free(&((struct ch_report_class *)class)->achieved);
    ch_tally_free(&((struct ch_report_class *)class)->tally);
}

static void release_conclusion(void *conclusion)
{
    ch_vector_free(&((struct ch_conclusion *)conclusion)->findings);
}

void ch_report_free(struct ch_report *report)
{
    struct ch_keyed *plain[] = {&report->rooflines, &report->transfers,  &report->calls,
                                &report->overheads, &report->devices,    &report->causes,
                                &report->drops,     &report->errors,     &report->sites,
                                &report->findings,  &report->range_parts};
    for (size_t i = 0; i < CH_COUNT_OF(plain); i++)
        ch_keyed_free(plain[i], NULL);
    ch_keyed_free(&report->conclusions, release_conclusion);
    ch_keyed_free(&report->kernels, release_kernel);
    ch_keyed_free(&report->classes, release_class);
    ch_keyed_free(&report->ranges, release_range);
    ch_keyed_free(&report->functions, release_group);
    ch_keyed_free(&report->lines, release_group);
    ch_keyed_free(&report->ops, release_group);
    ch_keyed_free(&report->modules, release_group);
    ch_keyed_free(&report->lacks, NULL);
    ch_vector_free(&report->next_steps);
    ch_vector_free(&report->signal_events);
    ch_source_free(&report->source);
    ch_texts_free(&report->texts);
    ch_tally_free(&report->total);
    free(report->instructions_error);
    ch_sass_analysis_free(&report->instructions);
    ch_sass_gaps_free(&report->instruction_gaps);
    if (report->run)
        ch_run_close(report->run);
}
