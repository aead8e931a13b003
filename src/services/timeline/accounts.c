#include "services/timeline/accounts.h"

#include "base/log.h"
#include "engine/state.h"
#include "services/timeline/buffers.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { MAX_GRAPHS = 64 };

struct account {
    const struct ch_set *set;
    const struct ch_event *const *events;
    size_t count;
    double *sums; /* NULL if the set has no trace event; followed by the values last read */
    uint64_t thread;
    uint32_t number;
    struct ledger {
        uint32_t id; /* new at each reset, so that earlier work finds no account */
        unsigned calls_inside;
        uint64_t marks[CH_WORK_COUNT];
        uint64_t launched, arrived; /* kernels outside graphs, which have one record each */
        uint64_t calls;
        bool is_spoilt;
    } ledger, at_read;
};

struct launched_graph {
    CUgraphExec graph;
    uint64_t mark;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the buffers' */
static CH_VECTOR(struct account) accounts;               /* the longest running first */
static atomic_uint tracing_accounts;
static uint32_t last_id;
static uint64_t excluded_mark;
static struct launched_graph graphs[MAX_GRAPHS];
static size_t graph_count;
static _Thread_local uint64_t thread_calls;

static struct account *account_of(const struct ch_set *set)
{
    for (size_t i = 0; i < accounts.count; i++)
        if (accounts.items[i].set == set)
            return &accounts.items[i];
    return NULL;
}

static struct account *account_with(uint32_t id)
{
    for (size_t i = 0; i < accounts.count; i++)
        if (accounts.items[i].ledger.id == id)
            return &accounts.items[i];
    return NULL;
}

static struct ledger new_ledger(void)
{
    last_id += last_id == UINT32_MAX ? 2 : 1;
    return (struct ledger){.id = last_id};
}

ch_status ch_accounts_open(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count)
{
    static uint32_t last_number;
    struct account account = {set, events, count, NULL, ch_thread_id(), ++last_number, {0}, {0}};
    for (size_t i = 0; i < count && !account.sums; i++) {
        if (events[i]->source != CH_SOURCE_TRACE)
            continue;
        account.sums = calloc(2 * count, sizeof *account.sums);
        if (!account.sums)
            return ch_fail_memory();
    }
    pthread_mutex_lock(&lock);
    account.ledger = new_ledger();
    ch_status status = ch_vector_push(&accounts, account);
    tracing_accounts += status == CH_OK && account.sums;
    pthread_mutex_unlock(&lock);
    if (status != CH_OK)
        free(account.sums);
    return status;
}

/* A value that was not known cannot be taken away. */
static bool take_away_what_was_read(struct account *account)
{
    const double *read = account->sums + account->count;
    for (size_t i = 0; i < account->count; i++)
        if (isnan(read[i]))
            return false;
    for (size_t i = 0; i < account->count; i++)
        account->sums[i] -= read[i];
    return true;
}

uint64_t ch_accounts_reset(const struct ch_set *set, bool keeps_unread)
{
    uint64_t dropped = 0;
    pthread_mutex_lock(&lock);
    struct account *account = account_of(set);
    if (account && account->sums && !(keeps_unread && take_away_what_was_read(account))) {
        dropped = account->ledger.calls - account->at_read.calls + account->ledger.calls_inside;
        account->at_read = account->ledger = new_ledger();
        memset(account->sums, 0, 2 * account->count * sizeof *account->sums);
    }
    pthread_mutex_unlock(&lock);
    return dropped;
}

void ch_accounts_close(const struct ch_set *set)
{
    pthread_mutex_lock(&lock);
    struct account *account = account_of(set);
    if (account) {
        tracing_accounts -= account->sums != NULL;
        free(account->sums);
        size_t later = (size_t)(accounts.items + --accounts.count - account);
        memmove(account, account + 1, later * sizeof *account);
    }
    if (!accounts.count)
        ch_vector_free(&accounts);
    pthread_mutex_unlock(&lock);
}

bool ch_accounts_need_tracing(void)
{
    return tracing_accounts;
}

uint32_t ch_accounts_set_number(const struct ch_set *set)
{
    const struct account *account = account_of(set); /* the gate keeps the list still */
    return account ? account->number : 0;
}

bool ch_accounts_has_sums(const struct ch_set *set)
{
    const struct account *account = account_of(set);
    return account && account->sums;
}

static enum ch_work work_of(const struct ch_event *event)
{
    if (event->field == CH_TRACE_KERNEL_COUNT || event->field == CH_TRACE_KERNEL_NS)
        return CH_WORK_KERNEL;
    return event->field == CH_TRACE_MEMSET_BYTES ? CH_WORK_FILL : CH_WORK_COPY;
}

/* Such an event needs no record of a plain launch, and so is exact beside an excluded kernel. */
static bool counts_launches(const struct ch_event *event)
{
    return event->field == CH_TRACE_KERNEL_COUNT && event->device == CH_ALL_DEVICES;
}

static bool is_pending(const struct account *account, enum ch_work work)
{
    const struct ledger *now = &account->ledger;
    uint64_t mark = account->at_read.marks[work];
    if (work == CH_WORK_KERNEL && !now->calls_inside && now->arrived == now->launched)
        return false;
    return mark && !ch_buffers_are_back(mark);
}

static bool awaits_work(const struct account *account, const struct ch_event *event)
{
    return event->source == CH_SOURCE_TRACE &&
           (is_pending(account, CH_WORK_GRAPH) ||
            (!counts_launches(event) && is_pending(account, work_of(event))));
}

void ch_accounts_begin_read(const struct ch_set *set)
{
    pthread_mutex_lock(&lock);
    struct account *account = account_of(set);
    if (account)
        account->at_read = account->ledger;
    pthread_mutex_unlock(&lock);
}

bool ch_accounts_are_whole(const struct ch_set *set)
{
    bool is_whole = true;
    pthread_mutex_lock(&lock);
    const struct account *account = account_of(set);
    for (size_t i = 0; is_whole && account && account->sums && i < account->count; i++)
        is_whole = !awaits_work(account, account->events[i]);
    pthread_mutex_unlock(&lock);
    return is_whole;
}

static double no_value(const char *cause)
{
    ch_log_once(cause, "a trace event has no value: %s", cause);
    return NAN;
}

static double value_of(const struct account *account, size_t index)
{
    const struct ch_event *event = account->events[index];
    const struct ledger *ledger = &account->ledger;
    if (awaits_work(account, event))
        return no_value("work that it covers has not ended, and is not waited for any longer "
                        "(see PAPI_CUDAHOOK_EXCLUDE and PAPI_CUDAHOOK_TIMEOUT_MS); it has one "
                        "again once that work ends");
    bool lacks_kernels = work_of(event) == CH_WORK_KERNEL && !counts_launches(event) &&
                         ledger->arrived < account->at_read.launched;
    if (ledger->is_spoilt || lacks_kernels)
        return no_value("some of CUPTI's records were lost; reset the set to count again");
    return account->sums[index] + (counts_launches(event) ? (double)ledger->launched : 0);
}

void ch_accounts_values(const struct ch_set *set, double *values)
{
    pthread_mutex_lock(&lock);
    struct account *account = account_of(set);
    for (size_t i = 0; account && account->sums && i < account->count; i++)
        if (account->events[i]->source == CH_SOURCE_TRACE)
            values[i] = account->sums[account->count + i] = value_of(account, i);
    pthread_mutex_unlock(&lock);
}

uint64_t ch_accounts_thread_calls(void)
{
    return thread_calls;
}

uint32_t ch_accounts_enter_call(void)
{
    if (!tracing_accounts)
        return 0;
    thread_calls++;
    uint64_t thread = ch_thread_id();
    pthread_mutex_lock(&lock);
    struct account *owner = accounts.count ? &accounts.items[0] : NULL;
    for (size_t i = accounts.count; i-- > 0;)
        if (accounts.items[i].thread == thread)
            owner = &accounts.items[i];
    uint32_t id = owner && owner->sums ? owner->ledger.id : 0;
    if (id)
        owner->ledger.calls_inside++;
    pthread_mutex_unlock(&lock);
    return id;
}

static void note_graph(CUgraphExec graph, uint64_t mark)
{
    size_t place = 0;
    while (place < graph_count && graphs[place].graph != graph)
        place++;
    if (place == MAX_GRAPHS)
        memmove(graphs, graphs + 1, --place * sizeof *graphs);
    graphs[place] = (struct launched_graph){graph, mark};
    graph_count = CH_MAX(graph_count, place + 1);
}

bool ch_accounts_take_graph(CUgraphExec *graph, uint64_t *mark)
{
    pthread_mutex_lock(&lock);
    bool has_one = graph_count > 0;
    if (has_one) {
        *graph = graphs[--graph_count].graph;
        *mark = graphs[graph_count].mark;
    }
    pthread_mutex_unlock(&lock);
    return has_one;
}

uint64_t ch_accounts_excluded_mark(void)
{
    pthread_mutex_lock(&lock);
    uint64_t mark = excluded_mark;
    pthread_mutex_unlock(&lock);
    return mark;
}

void ch_accounts_exit_call(uint32_t id, const struct ch_queued *queued)
{
    pthread_mutex_lock(&lock);
    uint64_t mark = ch_buffers_mark();
    struct account *account = account_with(id);
    if (account)
        account->ledger.calls_inside--;
    if (account && queued->will_run) {
        account->ledger.marks[queued->work] = mark;
        account->ledger.calls++;
        account->ledger.launched += queued->work == CH_WORK_KERNEL;
    }
    if (queued->will_run && queued->is_excluded)
        excluded_mark = mark;
    if (queued->will_run && queued->graph)
        note_graph(queued->graph, mark);
    pthread_mutex_unlock(&lock);
}

static double share_of(const struct ch_event *event, const struct ch_arrival *arrival)
{
    if (event->source != CH_SOURCE_TRACE || work_of(event) != arrival->work ||
        (event->device != CH_ALL_DEVICES && event->device != arrival->device))
        return 0;
    if (event->kind != CH_KIND_ANY && event->kind != arrival->kind)
        return arrival->kind == CH_KIND_ANY ? NAN : 0;
    if (event->field == CH_TRACE_KERNEL_NS || event->field == CH_TRACE_MEMCPY_NS)
        return arrival->ns;
    if (event->field == CH_TRACE_MEMCPY_BYTES || event->field == CH_TRACE_MEMSET_BYTES)
        return arrival->bytes;
    return counts_launches(event) && !arrival->is_in_graph ? 0 : arrival->count;
}

void ch_accounts_add(uint32_t id, const struct ch_arrival *arrival)
{
    pthread_mutex_lock(&lock);
    struct account *account = account_with(id);
    if (account)
        account->ledger.arrived += arrival->work == CH_WORK_KERNEL && !arrival->is_in_graph;
    for (size_t i = 0; account && i < account->count; i++)
        account->sums[i] += share_of(account->events[i], arrival);
    pthread_mutex_unlock(&lock);
}

void ch_accounts_spoil_all(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accounts.count; i++)
        accounts.items[i].ledger.is_spoilt = true;
    pthread_mutex_unlock(&lock);
}
