#include "engine/site.h"

#include "base/clock.h"
#include "base/settings.h"
#include "engine/event_times.h"
#include "engine/gate.h"

ch_site_list ch_sites;

void *ch_site_state(const struct ch_site *site, const struct ch_method *method)
{
    size_t index = 0;
    while (ch_engine.parts->methods[index] != method)
        index++;
    return site->states[index];
}

unsigned ch_site_batches(const struct ch_site *site)
{
    unsigned state = 0;
    CH_FOR_EACH_METHOD (method)
        state |= method->state(site);
    return state;
}

void ch_site_charge(const struct ch_site *site, const char *what, uint64_t start_ns,
                    const struct ch_claim *also)
{
    uint64_t now = ch_now_ns();
    ch_claims_charge(site->context.device, now - start_ns, also ? *also : (struct ch_claim){0});
    /* In the background, the program loses time only from when it first has to wait for us. */
    start_ns = CH_MAX(start_ns, ch_gate_holds_up_since());
    ch_event_times_charge(site->context.device, now - CH_MIN(now, start_ns));
    ch_services_note(&(struct ch_own_work){what, &site->context, start_ns, now});
}

void ch_site_interrupt(struct ch_site *site, const char *why)
{
    CH_FOR_EACH_METHOD (method)
        method->interrupt(site, why);
}

void ch_sites_interrupt(const char *why)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_site_interrupt(ch_sites.items[i], why);
}

void ch_site_flush(struct ch_site *site, const char *why)
{
    CH_FOR_EACH_METHOD (method)
        method->flush(site, why);
}

void ch_sites_flush(const char *why)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_site_flush(ch_sites.items[i], why);
}

void ch_sites_settle(const char *why)
{
    ch_sites_flush(why);
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (method->settle)
                method->settle(ch_sites.items[i]);
}

void ch_site_give_up(struct ch_site *site, const struct ch_launch *launch, struct ch_claim claim,
                     uint64_t batch, const char *cause)
{
    CH_FOR_EACH_METHOD (method)
        if (method->adopt && ch_setting_is(CH_SETTING_METHOD, "auto") &&
            method->adopt(site, launch, claim, batch, cause))
            return;
    ch_claims_refuse(&(struct ch_range){claim, 1, launch->kernel->name}, site->context.device,
                     cause);
}

void ch_site_end_backup(struct ch_site *site, const char *why)
{
    CH_FOR_EACH_METHOD (method)
        if (method->state(site) & CH_BATCH_NEEDS_BACKUP)
            method->flush(site, why);
}
