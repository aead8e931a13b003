#include "code/polling.h"

#include <stdint.h>
#include <string.h>

enum { VOLTA = 70, AMPERE = 80, HOPPER = 90, FIRST_UNKNOWN = 130 };

/* The low nine bits of an instruction, which are the same from Volta to Blackwell. */
enum opcode {
    CALL_ABSOLUTE = 0x143,
    CALL_RELATIVE = 0x144,
    BRA = 0x147,
    BRX = 0x149,
    JMP = 0x14a,
    JMX = 0x14c,
    BRXU = 0x158,
    JMXU = 0x159,
    LD = 0x180,
    LDG = 0x181,
    ATOM = 0x18a,
    ATOM_CAS = 0x18b,
    CCTL = 0x18f,
    FIRST_SURFACE = 0x194,
    LAST_SURFACE_READ = 0x19a,
    ATOM_FLOAT = 0x1a2,
    ATOMG_FLOAT = 0x1a3,
    ATOMG = 0x1a8,
    ATOMG_CAS = 0x1a9,
};

struct instruction {
    uint64_t low, high;
};

static unsigned opcode_of(struct instruction instruction)
{
    return instruction.low & 0x1ff;
}

static bool polls(struct instruction instruction, unsigned architecture)
{
    enum { NO_RESULT = 0xff };
    unsigned opcode = opcode_of(instruction), least_wide_scope = architecture < AMPERE ? 10 : 6;
    switch (opcode) {
    case LD:
    case LDG:
        return (instruction.high >> 13 & 0xf) >= least_wide_scope;
    case ATOM:
    case ATOM_CAS:
    case ATOM_FLOAT:
    case ATOMG:
    case ATOMG_CAS:
    case ATOMG_FLOAT:
        return (instruction.low >> 16 & 0xff) != NO_RESULT;
    default:
        return opcode == CCTL || (opcode >= FIRST_SURFACE && opcode <= LAST_SURFACE_READ);
    }
}

/* In bytes from the next instruction. The field's sign is bit 81, so these bits hold it too. */
static int64_t distance_of(struct instruction branch, unsigned architecture)
{
    int64_t upper = (int64_t)(int32_t)(uint32_t)(branch.low >> 34 | branch.high << 30);
    return 4 * (architecture < HOPPER ? upper : upper * 256 + (int64_t)(branch.low >> 16 & 0xff));
}

static bool is_call(unsigned opcode)
{
    return opcode == CALL_ABSOLUTE || opcode == CALL_RELATIVE || opcode == BRX || opcode == JMP ||
           opcode == JMX || opcode == BRXU || opcode == JMXU;
}

struct ch_polling ch_polling_scan(const char *code, size_t size, unsigned architecture)
{
    if (architecture < VOLTA || architecture >= FIRST_UNKNOWN)
        return (struct ch_polling){true, true, true, true};
    struct ch_polling found = {0};
    struct instruction instruction;
    int64_t last_poll = 0;
    for (size_t at = 0; at + sizeof instruction <= size; at += sizeof instruction) {
        memcpy(&instruction, code + at, sizeof instruction);
        unsigned opcode = opcode_of(instruction);
        if (polls(instruction, architecture)) {
            found.polls = true;
            last_poll = (int64_t)at;
        } else if (opcode == BRA && found.polls) {
            int64_t next = (int64_t)(at + sizeof instruction);
            found.loops |= next + distance_of(instruction, architecture) <= last_poll;
        }
        found.calls |= is_call(opcode);
        found.calls_out |= opcode == CALL_ABSOLUTE;
    }
    return found;
}
