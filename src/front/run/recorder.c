#include "front/run/recorder.h"

#include "base/log.h"
#include "base/settings.h"
#include "front/run/columns.h"
#include "front/run/describe.h"
#include "front/run/filter.h"
#include "front/run/progress.h"
#include "front/run/stretches.h"
#include "front/run/terms.h"
#include "record/writer.h"
#include "services/lines/lines.h"
#include "services/sass/inspection.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

struct offered {
    struct ch_verdict verdict;
    struct ch_record_launch launch;
    unsigned recording;
    uint64_t stretch; /* 0 if it is in none */
};

static struct ch_columns columns;
static struct ch_terms terms;
static double *row;           /* a measurement's tail; the gate guards it */
static atomic_uint recording; /* changes at each stop, which a call in flight may outlast */
static char why_not_counting[768];
static pthread_mutex_t filter_lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */

/* A launch counts only once the driver has taken it. A graph's call has several. */
static _Thread_local CH_VECTOR(struct offered) this_call;

/* Set in the ticket that the launches of a stretch share. No graph has so many kernels. */
#define OF_STRETCH (UINT64_C(1) << 31)

static uint64_t ticket_of(const struct ch_record_launch *launch)
{
    return (launch->correlation << 32 | launch->index_in_graph) + 1;
}

static struct ch_record_measurement measurement_of(uint64_t ticket)
{
    return (struct ch_record_measurement){.correlation = (ticket - 1) >> 32,
                                          .index_in_graph = (uint32_t)(ticket - 1)};
}

static void write_cause(uint64_t ticket, const char *cause)
{
    struct ch_record_measurement measurement = measurement_of(ticket);
    measurement.cause = ch_store_string(cause);
    ch_store_write(&measurement);
}

/* For a run that has no counters to wait for. */
static void write_facts(const struct ch_record_launch *launch)
{
    double facts[CH_MAX_SET_EVENTS];
    struct ch_record_measurement measurement = measurement_of(ticket_of(launch));
    measurement.coverage = 1; /* and no method, as nothing was counted */
    ch_columns_fill_facts(&columns, launch, facts);
    ch_store_write_with(&measurement, facts, columns.count * sizeof *facts);
}

static struct ch_verdict judge(const struct ch_offer *offer, const struct ch_kernel *kernel,
                               struct ch_kernel_shape *shape)
{
    if (!ch_filter_is_in_scope() ||
        !ch_filter_wants_kernel(kernel ? kernel->name : NULL, kernel ? kernel->symbol : NULL))
        return (struct ch_verdict){.outcome = CH_PASSED_OVER};
    *shape = ch_describe_shape(offer);
    pthread_mutex_lock(&filter_lock);
    struct ch_verdict verdict = ch_filter_count(offer->device, shape);
    pthread_mutex_unlock(&filter_lock);
    return verdict;
}

/* A graph that cannot be looked into is one row for several kernels, so it stays apart. */
static struct ch_selection select_offered(struct offered *offered, const struct ch_kernel *kernel)
{
    uint64_t ticket = ticket_of(&offered->launch);
    ch_columns_expect(&columns, ticket, &offered->launch);
    bool inspects =
        ch_inspection_expect(ticket, &offered->launch, kernel ? kernel->name : "a graph");
    if (inspects || !columns.event_count)
        return (struct ch_selection){.ticket = inspects ? ticket : 0, .wants_inspection = inspects};
    if (kernel && ch_setting_number(CH_SETTING_PER_RANGE))
        offered->stretch = ch_stretches_join(ticket, offered->launch.device);
    if (offered->stretch)
        return (struct ch_selection){.ticket = offered->stretch | OF_STRETCH, .is_shared = true};
    return (struct ch_selection){.ticket = ticket};
}

static struct ch_selection select_launch(const struct ch_offer *offer)
{
    const struct ch_kernel *kernel =
        offer->op->kind == CH_OP_KERNEL ? offer->op->launch.kernel : NULL;
    struct ch_kernel_shape shape;
    struct ch_verdict verdict = judge(offer, kernel, &shape);
    ch_lines_expect(offer, verdict.outcome == CH_SELECTED);
    if (verdict.outcome == CH_PASSED_OVER)
        return (struct ch_selection){0};
    if (ch_vector_push(&this_call, (struct offered){.verdict = verdict, .recording = recording}) !=
        CH_OK) {
        ch_store_dropped("out of host memory", 1);
        return (struct ch_selection){0};
    }
    if (verdict.outcome != CH_SELECTED)
        return (struct ch_selection){0};
    struct offered *offered = &this_call.items[this_call.count - 1];
    offered->launch = ch_describe_launch(offer, &shape);
    return select_offered(offered, kernel);
}

void ch_recorder_end_call(bool succeeded)
{
    for (size_t i = 0; i < this_call.count; i++) {
        struct offered *offered = &this_call.items[i];
        if (!succeeded) {
            ch_stretches_leave(offered->stretch, ticket_of(&offered->launch));
            pthread_mutex_lock(&filter_lock);
            if (offered->recording == recording)
                ch_filter_undo(offered->verdict);
            pthread_mutex_unlock(&filter_lock);
        } else if (offered->verdict.outcome == CH_SELECTED && offered->recording == recording) {
            ch_lines_mark(&offered->launch);
            ch_store_write(&offered->launch);
            if (*why_not_counting)
                write_cause(ticket_of(&offered->launch), why_not_counting);
            else if (columns.has_facts && !columns.event_count)
                write_facts(&offered->launch);
        }
    }
    ch_vector_free(&this_call);
}

static void write_values(uint64_t ticket, const struct ch_values *values, const double *items,
                         uint32_t flags)
{
    struct ch_record_measurement measurement = measurement_of(ticket);
    measurement.method = ch_store_string(values->method);
    measurement.coverage = values->coverage;
    measurement.flags = flags;
    ch_columns_fill(&columns, ticket, items, row);
    for (size_t i = 0; i < terms.list.count; i++)
        row[columns.count + i] = ch_term_value(&terms.list.items[i], items);
    ch_store_write_with(&measurement, row, (columns.count + terms.list.count) * sizeof *row);
}

static void write_stretch(uint64_t stretch, const struct ch_values *values)
{
    double nothing[CH_MAX_SET_EVENTS];
    for (size_t i = 0; i < terms.event_count; i++)
        nothing[i] = terms.events[i]->is_ratio || isnan(values->items[i]) ? NAN : 0;
    uint64_t ticket = 0;
    for (size_t i = 0; i < values->launches && (ticket = ch_stretches_take(stretch)); i++) {
        ch_progress_settle();
        write_values(ticket, values, i ? nothing : values->items, CH_MEASURED_IN_RANGE);
    }
}

static void on_measured(uint64_t ticket, const struct ch_values *values)
{
    if (ticket & OF_STRETCH) {
        write_stretch(ticket & ~OF_STRETCH, values);
        return;
    }
    ch_progress_settle();
    if (columns.event_count)
        write_values(ticket, values, values->items, 0);
}

static void leave_unmeasured(uint64_t ticket, const char *cause)
{
    ch_progress_settle();
    ch_columns_forget(&columns, ticket);
    if (!*why_not_counting && (columns.event_count || !columns.has_facts))
        write_cause(ticket, cause);
    ch_inspection_abandon(ticket, cause);
}

static void on_timed(uint64_t ticket, uint64_t start_ns, uint64_t end_ns)
{
    const struct ch_record_launch *launch = ch_map_get(&columns.launches, ticket);
    if (!launch)
        return;
    struct ch_record_kernel kernel = {.span = {start_ns, end_ns, launch->correlation,
                                               .device = launch->device, launch->context,
                                               launch->stream},
                                      .shape = launch->shape};
    ch_store_write(&kernel);
}

static void on_unmeasured(uint64_t ticket, size_t launches, const char *cause)
{
    uint64_t own = 0;
    if (!(ticket & OF_STRETCH))
        leave_unmeasured(ticket, cause);
    while (ticket & OF_STRETCH && launches-- && (own = ch_stretches_take(ticket & ~OF_STRETCH)))
        leave_unmeasured(own, cause);
}

static void on_cancelled(uint64_t ticket)
{
    ch_columns_forget(&columns, ticket);
    ch_inspection_abandon(ticket, NULL);
}

static struct ch_observer observer = {.events = terms.events,
                                      .select = select_launch,
                                      .inspect = ch_inspection_run,
                                      .measured = on_measured,
                                      .unmeasured = on_unmeasured,
                                      .cancelled = on_cancelled,
                                      .timed = on_timed,
                                      .progress = ch_progress_show};

static void write_recipe(size_t index)
{
    const struct ch_event *event = columns.events[index];
    char *text = event->is_ratio ? ch_terms_add_ratio(&terms, event) : NULL;
    struct ch_record_recipe recipe = {.event = (uint32_t)columns.places[index],
                                      .text = ch_store_string(text)};
    if (text)
        ch_store_write(&recipe);
    free(text);
}

static ch_status add_terms(void)
{
    for (size_t i = 0; i < columns.event_count; i++)
        terms.events[terms.event_count++] = columns.events[i];
    for (size_t i = 0; i < columns.event_count; i++)
        write_recipe(i);
    ch_terms_add_l2_peak(&terms);
    for (size_t i = 0; i < terms.list.count; i++) {
        struct ch_record_term term = {.index = (uint32_t)(columns.count + i),
                                      .name = ch_store_string(terms.list.items[i].name)};
        ch_store_write(&term);
    }
    row = calloc(columns.count + terms.list.count + 1, sizeof *row);
    return row ? CH_OK : ch_fail_memory();
}

/* If the counters cannot be used at all, the launches still get their rows, with the cause. */
static ch_status observe(void)
{
    CH_TRY(add_terms());
    observer.event_count = terms.event_count;
    ch_status status = ch_observer_start(&observer);
    if (status == CH_OK || !columns.event_count)
        return status;
    snprintf(why_not_counting, sizeof why_not_counting, "%s", ch_error_text());
    ch_log("every launch is unmeasured: %s", why_not_counting);
    observer.event_count = columns.event_count = 0;
    return ch_observer_start(&observer);
}

bool ch_recorder_start(void)
{
    ch_columns_load(&columns);
    ch_status status = ch_filter_load();
    observer.charge = ch_progress_charge;
    bool trace_suffices = CH_WITH_TRACE && !columns.count && !ch_filter_is_set() &&
                          !ch_inspection_is_on() && !ch_lines_is_on();
    if (status == CH_OK && !trace_suffices)
        status = observe();
    if (status != CH_OK) {
        ch_store_error("no launch selected", "", 0, ch_error_text());
        ch_log("no launch is selected: %s", ch_error_text());
    }
    return status == CH_OK && !trace_suffices;
}

ch_status ch_recorder_start_or_fail(void)
{
    ch_columns_load(&columns);
    CH_TRY(ch_filter_load());
    CH_TRY(add_terms());
    observer.event_count = terms.event_count;
    return ch_observer_start(&observer);
}

void ch_recorder_stop(void)
{
    ch_observer_stop();
    pthread_mutex_lock(&filter_lock);
    recording++;
    pthread_mutex_unlock(&filter_lock);
    ch_map_free(&columns.launches, free);
    ch_stretches_clear();
    ch_terms_free(&terms);
    free(row);
    row = NULL;
    columns = (struct ch_columns){0};
    terms = (struct ch_terms){0};
    why_not_counting[0] = '\0';
}
