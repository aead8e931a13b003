#include "services/nvtx/nvtx.h"

#include "base/log.h"
#include "base/proc.h"
#include "base/process.h"
#include "base/vector.h"
#include "hook/subscriber.h"
#include "record/collection.h"
#include "record/ranges.h"
#include "record/writer.h"
#include "services/nvtx/operators.h"
#include "services/nvtx/payloads.h"
#include "vendor/activity.h"

#include <nvtx3/nvToolsExtCuda.h>

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <wchar.h>

/* nvToolsExtCudaRt.h would bring in the runtime's headers for these. */
enum { RUNTIME_DEVICE = 5 << 16, RUNTIME_STREAM };

static void *handle_of(ch_string_id id)
{
    return (void *)((uintptr_t)id + 1); // NOLINT(performance-no-int-to-ptr)
}

static char *put_utf8(char *out, uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = 0xfffd;
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* Not wcstombs(), which depends on the program's locale. */
static ch_string_id intern_wide(const wchar_t *wide, ch_string_id (*intern)(const char *))
{
    char *text = wide ? malloc(4 * wcslen(wide) + 1) : NULL, *end = text;
    if (!text)
        return 0;
    while (*wide)
        end = put_utf8(end, (uint32_t)*wide++);
    *end = '\0';
    ch_string_id id = intern(text);
    free(text);
    return id;
}

static ch_string_id wide_string(const wchar_t *wide)
{
    return intern_wide(wide, ch_store_string);
}

/* A domain's id is compared with others, so its name must always give the same one. */
static ch_string_id lasting_wide_string(const wchar_t *wide)
{
    return intern_wide(wide, ch_store_lasting_string);
}

static ch_string_id message_of(int32_t type, nvtxMessageValue_t message)
{
    if (type == NVTX_MESSAGE_TYPE_ASCII)
        return ch_store_string(message.ascii);
    if (type == NVTX_MESSAGE_TYPE_UNICODE)
        return wide_string(message.unicode);
    return type == NVTX_MESSAGE_TYPE_REGISTERED ? ch_nvtx_id_of(message.registered) : 0;
}

static void read_payload(const nvtxEventAttributes_t *given, struct ch_record_range *range)
{
    int32_t type = given->payloadType;
    if (type == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 || type == NVTX_PAYLOAD_TYPE_UNSIGNED_INT32) {
        range->payload_kind = CH_PAYLOAD_UNSIGNED;
        range->payload.as_unsigned = type == NVTX_PAYLOAD_TYPE_UNSIGNED_INT32
                                         ? given->payload.uiValue
                                         : given->payload.ullValue;
    } else if (type == NVTX_PAYLOAD_TYPE_INT64 || type == NVTX_PAYLOAD_TYPE_INT32) {
        range->payload_kind = CH_PAYLOAD_SIGNED;
        range->payload.as_signed =
            type == NVTX_PAYLOAD_TYPE_INT32 ? given->payload.iValue : given->payload.llValue;
    } else if (type == NVTX_PAYLOAD_TYPE_DOUBLE || type == NVTX_PAYLOAD_TYPE_FLOAT) {
        range->payload_kind = CH_PAYLOAD_REAL;
        range->payload.as_real =
            type == NVTX_PAYLOAD_TYPE_FLOAT ? given->payload.fValue : given->payload.dValue;
    }
}

static struct ch_record_range described(nvtxDomainHandle_t domain,
                                        const nvtxEventAttributes_t *given)
{
    struct ch_record_range range = {.domain = ch_nvtx_id_of(domain)};
    if (!given || (given->size && given->size < sizeof *given)) /* some leave the size at 0 */
        return range;
    range.name = message_of(given->messageType, given->message);
    range.category = given->category;
    if (given->colorType == NVTX_COLOR_ARGB) {
        range.color = given->color;
        range.flags = CH_RANGE_HAS_COLOR;
    }
    read_payload(given, &range);
    ch_nvtx_payloads_read(given, &range);
    return range;
}

static void domain_mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *given)
{
    struct ch_record_range range = described(domain, given);
    ch_ranges_mark(&range);
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *given)
{
    struct ch_record_range range = described(domain, given);
    return ch_ranges_start(&range);
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    ch_ranges_end(id);
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *given)
{
    struct ch_record_range range = described(domain, given);
    return ch_ranges_push(&range);
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    return ch_ranges_pop(ch_nvtx_id_of(domain));
}

static void mark(const nvtxEventAttributes_t *given)
{
    domain_mark(NULL, given);
}

static nvtxRangeId_t start(const nvtxEventAttributes_t *given)
{
    return domain_start(NULL, given);
}

static int push(const nvtxEventAttributes_t *given)
{
    return domain_push(NULL, given);
}

static int pop(void)
{
    return ch_operators_is_innermost() ? ch_operators_pop() : ch_ranges_pop(0);
}

static void give_name(enum ch_name_kind kind, uint32_t id, ch_string_id domain, ch_string_id name)
{
    struct ch_record_name record = {.kind = kind, .id = id, .domain = domain, .name = name};
    ch_store_write(&record);
}

static nvtxDomainHandle_t create_domain(ch_string_id name)
{
    give_name(CH_NAME_DOMAIN, 0, name, name);
    return handle_of(name);
}

static bool can_ask_cupti(void)
{
    return ch_activity.cuptiGetStreamIdEx && !ch_process_forked_after(CH_FACILITY_TRACING);
}

static void name_stream(CUstream stream, ch_string_id name)
{
    CUcontext context = NULL;
    uint32_t id = 0;
    ch_hook_mute();
    if (can_ask_cupti() && CH_DRIVER_RAW(cuStreamGetCtx, stream, &context) == CUDA_SUCCESS &&
        ch_activity.cuptiGetStreamIdEx(context, stream, stream == CU_STREAM_PER_THREAD, &id) ==
            CUPTI_SUCCESS)
        give_name(CH_NAME_STREAM, id, 0, name);
    ch_hook_unmute();
}

static void name_context(CUcontext context, ch_string_id name)
{
    uint32_t id = 0;
    if (can_ask_cupti() && context && ch_activity.cuptiGetContextId(context, &id) == CUPTI_SUCCESS)
        give_name(CH_NAME_CONTEXT, id, 0, name);
}

static nvtxResourceHandle_t name_resource(nvtxDomainHandle_t domain,
                                          nvtxResourceAttributes_t *given)
{
    (void)domain;
    if (!given)
        return NULL;
    ch_string_id name = message_of(given->messageType, given->message);
    int32_t type = given->identifierType;
    if (type == NVTX_RESOURCE_TYPE_CUDA_STREAM || type == RUNTIME_STREAM)
        name_stream((CUstream)given->identifier.pValue, name);
    else if (type == NVTX_RESOURCE_TYPE_CUDA_CONTEXT)
        name_context((CUcontext)given->identifier.pValue, name);
    else if (type == NVTX_RESOURCE_TYPE_CUDA_DEVICE || type == RUNTIME_DEVICE)
        give_name(CH_NAME_DEVICE, (uint32_t)given->identifier.ullValue, 0, name);
    else if (type == NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE)
        give_name(CH_NAME_THREAD, (uint32_t)given->identifier.ullValue, 0, name);
    return handle_of(name);
}

/* Every call that takes text comes in a narrow form and a wide one. */
#define NAMED(text, intern) (&(struct ch_record_range){.name = intern(text)})
#define TEXT_FUNCTIONS(form, Char, intern, intern_lasting)                                         \
    static void mark_##form(const Char *text)                                                      \
    {                                                                                              \
        ch_ranges_mark(NAMED(text, intern));                                                       \
    }                                                                                              \
    static nvtxRangeId_t start_##form(const Char *text)                                            \
    {                                                                                              \
        return ch_ranges_start(NAMED(text, intern));                                               \
    }                                                                                              \
    static int push_##form(const Char *text)                                                       \
    {                                                                                              \
        return ch_ranges_push(NAMED(text, intern));                                                \
    }                                                                                              \
    static void domain_category_##form(nvtxDomainHandle_t domain, uint32_t id, const Char *text)   \
    {                                                                                              \
        give_name(CH_NAME_CATEGORY, id, ch_nvtx_id_of(domain), intern(text));                      \
    }                                                                                              \
    static void category_##form(uint32_t id, const Char *text)                                     \
    {                                                                                              \
        domain_category_##form(NULL, id, text);                                                    \
    }                                                                                              \
    static void thread_##form(uint32_t id, const Char *text)                                       \
    {                                                                                              \
        give_name(CH_NAME_THREAD, id, 0, intern(text));                                            \
    }                                                                                              \
    static void device_##form(int device, const Char *text)                                        \
    {                                                                                              \
        give_name(CH_NAME_DEVICE, (uint32_t)device, 0, intern(text));                              \
    }                                                                                              \
    static void context_##form(CUcontext context, const Char *text)                                \
    {                                                                                              \
        name_context(context, intern(text));                                                       \
    }                                                                                              \
    static void stream_##form(CUstream stream, const Char *text)                                   \
    {                                                                                              \
        name_stream(stream, intern(text));                                                         \
    }                                                                                              \
    static nvtxStringHandle_t string_##form(nvtxDomainHandle_t domain, const Char *text)           \
    {                                                                                              \
        (void)domain;                                                                              \
        return handle_of(intern(text));                                                            \
    }                                                                                              \
    static nvtxDomainHandle_t domain_##form(const Char *text)                                      \
    {                                                                                              \
        return create_domain(intern_lasting(text));                                                \
    }

TEXT_FUNCTIONS(A, char, ch_store_string, ch_store_lasting_string)
TEXT_FUNCTIONS(W, wchar_t, wide_string, lasting_wide_string)

static int push_plain_or_operator(const char *text)
{
    int depth = ch_operators_push(text);
    return depth >= 0 ? depth : push_A(text);
}

#define ENTRY(module, name, function)                                                              \
    {                                                                                              \
        NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name, (NvtxFunctionPointer)(function)      \
    }
#define BOTH(module, name, function)                                                               \
    ENTRY(module, name##A, function##_A), ENTRY(module, name##W, function##_W)

static const struct entry {
    NvtxCallbackModule module;
    unsigned id;
    NvtxFunctionPointer function;
} entries[] = {
    ENTRY(CORE, MarkEx, mark),
    ENTRY(CORE, RangeStartEx, start),
    ENTRY(CORE, RangeEnd, ch_ranges_end),
    ENTRY(CORE, RangePushEx, push),
    ENTRY(CORE, RangePop, pop),
    BOTH(CORE, Mark, mark),
    BOTH(CORE, RangeStart, start),
    ENTRY(CORE, RangePushA, push_plain_or_operator),
    ENTRY(CORE, RangePushW, push_W),
    BOTH(CORE, NameCategory, category),
    BOTH(CORE, NameOsThread, thread),
    ENTRY(CORE2, DomainMarkEx, domain_mark),
    ENTRY(CORE2, DomainRangeStartEx, domain_start),
    ENTRY(CORE2, DomainRangeEnd, domain_end),
    ENTRY(CORE2, DomainRangePushEx, domain_push),
    ENTRY(CORE2, DomainRangePop, domain_pop),
    ENTRY(CORE2, DomainResourceCreate, name_resource),
    BOTH(CORE2, DomainNameCategory, domain_category),
    BOTH(CORE2, DomainRegisterString, string),
    BOTH(CORE2, DomainCreate, domain),
    BOTH(CUDA, NameCuDevice, device),
    BOTH(CUDA, NameCuContext, context),
    BOTH(CUDA, NameCuStream, stream),
    BOTH(CUDART, NameCudaDevice, device),
    BOTH(CUDART, NameCudaStream, stream),
};

static void install(const NvtxExportTableCallbacks *callbacks, const struct entry *entry)
{
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    /* Some releases count the unused first entry in `size` and some do not; all end in a NULL. */
    if (callbacks->GetModuleFunctionTable(entry->module, &table, &size) && entry->id <= size &&
        table[entry->id])
        *table[entry->id] = entry->function;
}

static atomic_bool stands_by;

static bool open_timeline(void)
{
    if (stands_by && !ch_timeline_is_wanted())
        return true;
    if (!ch_timeline_is_wanted() || ch_process_forked_after(CH_FACILITY_TRACING))
        return false;
    if (ch_timeline_open() == CH_OK)
        return true;
    ch_log_once("nvtx", "NVTX ranges are not recorded: %s", ch_error_text());
    return false;
}

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get)
{
    int saved_errno = errno;
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    bool is_on = callbacks && open_timeline();
    ch_ranges_expect_search(ch_timeline_setting(CH_SETTING_NVTX));
    for (size_t i = 0; is_on && i < CH_COUNT_OF(entries); i++)
        install(callbacks, &entries[i]);
    errno = saved_errno;
    return is_on;
}

__attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(void *module);

/* NVTX makes the calls that are not filled in do nothing. After a failure it would also tell the
 * program that its domains are disabled. */
int InitializeInjectionNvtxExtension(void *module)
{
    int saved_errno = errno;
    if (open_timeline())
        ch_nvtx_payloads_install(module);
    errno = saved_errno;
    return true;
}

static void invite(void)
{
    char *path = ch_proc_own_library();
    if (path)
        setenv("NVTX_INJECTION64_PATH", path, 0);
    free(path);
}

void ch_nvtx_stand_by(void)
{
    if (!atomic_exchange(&stands_by, true))
        invite();
}

static ch_status attach(void)
{
    if (ch_timeline_is_wanted())
        invite();
    return CH_OK;
}

const struct ch_service ch_nvtx_service = {.attach = attach};
