/* The calls of NVTX's payload extension as a program makes them, with libcudahook injected. */
#include "recorded.h"
#include "tap.h"

#if __has_include(<nvtx3/nvToolsExtPayload.h>)

#include <nvtx3/nvToolsExtPayload.h>
#include <sys/wait.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), _exit(1)))
#define TYPE(NAME) .type = NVTX_PAYLOAD_ENTRY_TYPE_##NAME
#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE
#define DATA(schema, value) (&(nvtxPayloadData_t){schema, sizeof(value), &(value)})

static uint64_t schema_of(nvtxDomainHandle_t domain, const char *name, uint64_t id,
                          const nvtxPayloadSchemaEntry_t *entries, size_t count)
{
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
        .name = name,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .entries = entries,
        .numEntries = count,
        .schemaId = id};
    return nvtxPayloadSchemaRegister(domain, &schema);
}

static void nest_in_plain_calls(void)
{
    static const nvtxPayloadSchemaEntry_t entries[] = {
        {TYPE(INT16)},
        {MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_POINTER, TYPE(CSTRING)},
        {TYPE(COLOR_ARGB)}};
    struct {
        int16_t step;
        const char *message;
        uint32_t color;
    } inner = {-7, "inner", 0xff010203};
    uint64_t schema = schema_of(NULL, "steps", 0, entries, 3);
    nvtxRangePushA("outer");
    REQUIRE(nvtxRangePushPayload(NULL, DATA(schema, inner), 1) == 1 && nvtxRangePop() == 1);
    nvtxMarkPayload(NULL, DATA(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "between"), 1);
    REQUIRE(nvtxRangePopPayload(NULL, NULL, 0) == 0);
    nvtxMarkPayload(NULL, &(nvtxPayloadData_t){schema, sizeof inner.step, &inner}, 1);
}

static void use_a_domain(void)
{
    enum { ID = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START };
    static const nvtxPayloadSchemaEntry_t entries[] = {
        {MESSAGE, TYPE(CSTRING), .arrayOrUnionDetail = 4}, {TYPE(DOUBLE), .offset = 16}};
    static const nvtxPayloadSchemaEntry_t two[] = {{TYPE(INT)}, {TYPE(INT)}};
    struct {
        char message[4], rest[12];
        double residual;
    } solve = {{'f', 'u', 'l', 'l'}, "no end", 0.25};
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    REQUIRE(schema_of(domain, NULL, ID, entries, 2) == ID && nvtxDomainIsEnabled(domain));
    REQUIRE(schema_of(NULL, "pair", ID, two, 2) == ID);
    nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, DATA(ID, solve), 1), NULL, 0);
    nvtxMarkPayload(NULL, DATA(ID, solve), 1);

    nvtxPayloadData_t data = {ID, sizeof solve, &solve};
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                        .payloadType = NVTX_PAYLOAD_TYPE_EXT,
                                        .reserved0 = 1,
                                        .payload.ullValue = (uintptr_t)&data,
                                        .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                        .message.ascii = "attributes"};
    nvtxDomainMarkEx(domain, &attributes);
    nvtxMarkPayload(domain, DATA(12345678, solve), 1);
}

int main(void)
{
    char library[4096];
    int status = -1;
    const char *top = getenv("TOP_BUILDDIR");
    snprintf(library, sizeof library, "%s/.libs/libcudahook.so.0", top ? top : ".");
    setenv("NVTX_INJECTION64_PATH", library, 1);
    recorded_folder();
    if (fork() == 0) {
        nest_in_plain_calls();
        use_a_domain();
        exit(EXIT_SUCCESS);
    }
    tap_ok(wait(&status) > 0 && status == 0 && recorded_load() == 1, "the program is recorded");
    tap_equal(recorded_count(CH_RECORD_RANGE), 8, "with every range and mark, also of no schema");
    const struct ch_record_range *outer = recorded_range("outer"), *inner = recorded_range("inner");
    const struct ch_record_range *between = recorded_range("between"),
                                 *full = recorded_range("full");
    tap_ok(inner->depth == 1 && inner->end_ns <= between->start_ns &&
               between->start_ns <= outer->end_ns && !outer->flags,
           "a plain pop ends the payload's range, and not the outer one");
    tap_ok(inner->payload_kind == CH_PAYLOAD_SIGNED && inner->payload.as_signed == -7 &&
               inner->color == 0xff010203,
           "entries with no offsets lie as in a struct");
    tap_equal(recorded_range("steps")->payload.as_signed, -7,
              "nothing is read past a payload's size, and the schema lends its name");
    tap_ok(full->kind == CH_RANGE_START_END && !full->flags && full->payload.as_real == 0.25 &&
               !strcmp(recorded_string(full->domain), "solver"),
           "a started range, with a message that fills its array");
    tap_ok(recorded_range("pair")->end_ns && !recorded_range("pair")->payload_kind,
           "each domain has its own ids, and neither of two numbers is the payload");
    tap_ok(recorded_range("attributes")->payload.as_real == 0.25, "a payload in plain attributes");
    return tap_done();
}

#else

int main(void)
{
    tap_skip_all("this toolkit's NVTX has no payload calls");
}

#endif
