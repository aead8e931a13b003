/* `cudahook report`, with a made-up instruction trace in every run. `summary FOLDER` prints what
 * ends `cudahook run`. */
#include "analyse/instructions.h"
#include "commands/command.h"
#include "commands/summary.h"

#include <string.h>

static struct ch_sass_line lines[] = {
    {.pc = 0x10,
     .text = "LDG.E R0, [R2.64]",
     .file = "/src/copy.cu",
     .line = 7,
     .space = "global",
     .width = 4,
     .executed = 100,
     .active_lanes = 3200,
     .requests = 100,
     .sectors = 400,
     .ideal_sectors = 400},
    {.pc = 0x20,
     .text = "FADD R0, R0, 1",
     .file = "",
     .space = "",
     .executed = 850,
     .active_lanes = 6800,
     .idle_lanes = 20400},
    {.pc = 0x30,
     .text = "STG.E [R4.64], R0",
     .file = "/src/<b>\033.cu",
     .line = 9,
     .space = "global",
     .width = 4,
     .executed = 50,
     .active_lanes = 1600,
     .requests = 50,
     .sectors = 1600,
     .ideal_sectors = 200},
    {.pc = 0x40, .text = "NOP", .file = "", .space = ""},
};

static struct ch_sass_opcode opcodes[] = {{"FADD", 850}, {"LDG", 100}, {"STG", 50}};

static struct ch_sass_kernel kernels[] = {
    {.name = "strided",
     .cut = "the limit was reached",
     .launches = 1,
     .executed = 4000,
     .reported = 1000,
     .lines = {lines, CH_COUNT_OF(lines), 0},
     .opcodes = {opcodes, CH_COUNT_OF(opcodes), 0}},
    {.name = "crowded", .refusal = "it has no free registers", .launches = 2},
};

ch_status ch_sass_analyse(const char *folder, struct ch_sass_analysis *analysis,
                          struct ch_sass_gaps *gaps)
{
    (void)folder;
    *analysis = (struct ch_sass_analysis){{kernels, CH_COUNT_OF(kernels), 0}};
    *gaps = (struct ch_sass_gaps){.cut_launches = 1};
    return CH_OK;
}

void ch_sass_gaps_free(struct ch_sass_gaps *gaps)
{
    (void)gaps;
}

void ch_sass_analysis_free(struct ch_sass_analysis *analysis)
{
    (void)analysis;
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "summary"))
        return ch_report_print_summary(argv[2], stdout) != CH_OK;
    return ch_command_report(argc - 1, argv + 1);
}
