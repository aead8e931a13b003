/* Exports and sums traces that it makes up, after the kernels of tests/gpu/sass_kernels.cu. */
#include "analyse/instructions.h"
#include "services/sass/listing.h"
#include "services/sass/writer.h"
#include "stderr_capture.h"
#include "store/folder.h"
#include "tap.h"
#include "unit/seeded.h"
#include "vendor/zstd.h"
#include "write/sass_export.h"

#include <glob.h>
#include <limits.h>

enum { STRIDED_WARPS = 16 };

static const char run[] = "run";
static char scratch[] = "/tmp/cudahook-traces-XXXXXX";

static const uint64_t global = 0x7f0000000000, shared = 0x7f1000000000, local = 0x7f2000000000;

struct made_up {
    const char *name;
    unsigned blocks, warps;
    const char *printed;
    /* Gives the lane's address, or 0 if it is not active. */
    uint64_t (*lane)(unsigned index, unsigned thread);
};

static uint64_t strided(unsigned index, unsigned thread)
{
    return global + (index == 2 ? 32 * thread + 12 : 4 * thread);
}

static uint64_t divergence(unsigned index, unsigned thread)
{
    return index && thread % 7 == 6 ? 0 : global + 4 * thread;
}

static uint64_t generic(unsigned index, unsigned thread)
{
    uint64_t places[] = {global + 4 * thread, shared + 4 * thread, local + 0xfffc00};
    return places[index ? 0 : thread % 3];
}

static void write_warp(struct ch_sass_writer *writer, const struct made_up *kernel, unsigned warp,
                       size_t instructions)
{
    ch_sass_writer_begin_warp(
        writer,
        &(struct ch_sass_warp){{warp / kernel->warps}, warp % kernel->warps, .lanes = UINT32_MAX});
    for (unsigned index = 0; index < instructions; index++) {
        struct ch_sass_record record = {.index = index};
        for (unsigned lane = 0; lane < CH_LANES; lane++) {
            uint64_t address = kernel->lane(index, warp * CH_LANES + lane);
            record.addresses[__builtin_popcount(record.active)] = address;
            record.accessed = record.guarded = record.active |= address ? 1U << lane : 0;
        }
        ch_sass_writer_add(writer, &record);
    }
    tap_require(ch_sass_writer_end_warp(writer) == CH_OK);
}

static void write_launch(const struct made_up *kernel, uint64_t id)
{
    struct ch_sass_launch launch = {kernel->name,
                                    kernel->name,
                                    "host",
                                    kernel->lane ? "" : "no free registers",
                                    {.launch = id,
                                     .time_ns = id,
                                     .correlation = 10 * id,
                                     .grid = {kernel->blocks, 1, 1},
                                     .block = {kernel->warps * CH_LANES, 1, 1},
                                     .shared_window = shared,
                                     .local_window = local}};
    struct ch_sass_listing listing;
    struct ch_sass_writer *writer;
    char *printed = strdup(kernel->printed);
    tap_require(printed && ch_sass_listing_parse(&listing, printed) == CH_OK);
    tap_require(ch_sass_writer_open(run, &launch, &listing, &writer) == CH_OK);
    uint64_t warps = kernel->blocks * kernel->warps, records = warps * listing.instructions.count;
    for (unsigned warp = 0; warp < warps; warp++)
        write_warp(writer, kernel, warp, listing.instructions.count);
    tap_require(
        ch_sass_writer_close(writer, &(struct ch_sass_totals){
                                         "", {.executed = records, .reported = records}}) == CH_OK);
    ch_sass_listing_free(&listing);
    free(printed);
}

static void write_copy(FILE *file, uint64_t correlation, enum ch_direction direction)
{
    PUT(file, call, .correlation = correlation, .destination = global + correlation);
    PUT(file, copy, .span.correlation = correlation, .bytes = 100 * correlation,
        .direction = direction);
}

/* The launches have the correlations 10, 20, 30 and 40, in the process whose id is 0. */
static void write_copies(void)
{
    for (uint32_t pid = 0; pid < 2; pid++) {
        FILE *file = file_new(run, pid ? "other" : "traced", CH_STORE_VERSION);
        PUT(file, process, .pid = pid, .rank = CH_NO_RANK, .host = "host");
        write_copy(file, 25 + pid, CH_DIRECTION_HTOD);
        write_copy(file, 1 + pid, CH_DIRECTION_HTOD);
        write_copy(file, 15, CH_DIRECTION_DTOD);
        write_copy(file, 35, CH_DIRECTION_HTOD);
        tap_require(!fclose(file));
    }
}

static void write_run(void)
{
    static const struct made_up kernels[] = {
        {"strided", 4, 4,
         "/*0000*/ LDC R1, c[0x0][0x28] ;\n//## File \"sass_kernels.cu\", line 3\n"
         "/*0010*/ LDG.E R2, desc[UR4][R2.64] ;\n//## File \"sass_kernels.cu\", line 4\n"
         "/*0020*/ LDG.E R5, desc[UR4][R4.64+0xc] ;\n/*0030*/ EXIT ;\n",
         strided},
        {"divergence", 4, 3,
         "/*0000*/ LDG.E.S8 R2, desc[UR4][R2.64] ;\n/*0010*/ STG.E desc[UR4][R2.64], RZ ;\n"
         "/*0020*/ REDG.E.ADD.F64.RN desc[UR4][R2.64], R4 ;\n/*0030*/ DEPBAR.LE SB0, 0x1 ;\n",
         divergence},
        {"generic", 2, 8, "/*0000*/ ST.E desc[UR4][R2.64], R5 ;\n/*0010*/ EXIT ;\n", generic},
        {"crowded", 0, 0, "", NULL},
    };
    tap_require(!mkdir(run, 0777));
    for (size_t i = 0; i < CH_COUNT_OF(kernels); i++)
        write_launch(&kernels[i], i + 1);
    write_copies();
}

static char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    tap_require(file && !fseek(file, 0, SEEK_END));
    *size = (size_t)ftell(file);
    char *bytes = calloc(*size + 1, 1);
    rewind(file);
    tap_require(bytes && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}

static char *read_text(const char *path)
{
    size_t size;
    return read_file(path, &size);
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static const struct ch_sass_line *find_line(const struct ch_sass_kernel *kernel, const char *opcode,
                                            int skipped)
{
    for (size_t i = 0; i < kernel->lines.count; i++)
        if (!strcmp(kernel->lines.items[i].opcode, opcode) && !skipped--)
            return &kernel->lines.items[i];
    tap_require(!"the kernel has the opcode");
    abort();
}

static void test_strided(const struct ch_sass_kernel *kernel)
{
    const struct ch_sass_line *loads[] = {find_line(kernel, "LDG.E", 0),
                                          find_line(kernel, "LDG.E", 1)};
    bool is_swapped = loads[0]->line > loads[1]->line;
    const struct ch_sass_line *near = loads[is_swapped], *far = loads[!is_swapped];
    tap_ok(near->requests == STRIDED_WARPS && near->sectors == 4 * near->requests,
           "a coalesced load takes 4 sectors");
    tap_ok(far->sectors == 32 * far->requests && far->ideal_sectors == near->sectors,
           "a strided one takes 32");
    tap_ok(far->line == near->line + 1 && strstr(far->file, "sass_kernels.cu"),
           "and has its source line");
    tap_equal(kernel->executed, (find_line(kernel, "EXIT", 0)->pc / 16 + 1) * STRIDED_WARPS,
              "each warp runs to its EXIT");
    uint64_t sum = 0, last = UINT64_MAX;
    for (size_t i = 0; i < kernel->opcodes.count && kernel->opcodes.items[i].executed <= last; i++)
        sum += last = kernel->opcodes.items[i].executed;
    tap_equal(sum, kernel->executed, "the opcodes are sorted, and add up");
}

/* Fails with the cause if a file was left out. */
static ch_status analyse_whole(const char *folder, struct ch_sass_analysis *analysis)
{
    struct ch_sass_gaps gaps;
    ch_status status = ch_sass_analyse(folder, analysis, &gaps);
    if (status == CH_OK && gaps.unreadable.count)
        status = ch_fail(CH_EFORMAT, "%s", gaps.unreadable.items[0]);
    ch_sass_gaps_free(&gaps);
    return status;
}

/* Returns the number of records. */
static uint64_t test_analysis(void)
{
    struct ch_sass_analysis analysis;
    tap_require(analyse_whole(run, &analysis) == CH_OK && analysis.kernels.count == 4);
    const struct ch_sass_kernel *kernels = analysis.kernels.items;
    test_strided(&kernels[0]);
    const struct ch_sass_line *store = find_line(&kernels[1], "STG.E", 0);
    tap_equal(store->guarded_lanes, 384 - 384 / 7, "one thread in seven leaves before the store");
    tap_equal(store->idle_lanes + store->active_lanes, 32 * store->executed, "and is idle there");
    /* In each of 2 blocks, a third of the lanes of each of 8 warps store to 128 bytes. */
    tap_equal(find_line(&kernels[2], "ST.E", 0)->sectors, 2 * 8 * 4,
              "only global lanes of a generic store count");
    tap_contains(kernels[3].refusal, "no free registers", "a refused kernel has its reason");
    uint64_t records = kernels[0].reported + kernels[1].reported + kernels[2].reported;
    ch_sass_analysis_free(&analysis);
    return records;
}

static char *export_table(void)
{
    char *table = NULL;
    size_t size;
    FILE *out = open_memstream(&table, &size);
    tap_require(out && ch_sass_export_csv(run, out) == CH_OK && !fclose(out));
    return table;
}

static void test_table(uint64_t records)
{
    char *table = export_table();
    tap_equal(count_of(table, "\n"), records + 1, "the table has a row for each record");
    tap_contains(
        table,
        "host,pid,launch,correlation,index_in_graph,kernel,"
        "block_x,block_y,block_z,warp,sm,warp_slot,pc,active_mask,guard_mask,"
        "address_mask,addresses,opcode,destinations,sources,space,width,file,line,instruction\n",
        "its columns");
    tap_contains(table, ",0x0000,0xffffffff,0xffffffff,0x00000000,,LDC,R1,,,,",
                 "a first instruction");
    tap_equal(count_of(table, ",1,10,0,strided,3,0,0,3,") * STRIDED_WARPS,
              count_of(table, ",1,10,0,strided,"), "the last warp's rows");
    free(table);
}

/* Whether a line has the words that its own counts, mask and mode call for. */
static bool is_well_formed(char *line)
{
    char *words[64] = {0};
    size_t count = 0, at = 2;
    for (char *word; count < 64 && (word = strsep(&line, " "));)
        words[count++] = word;
    if (count < 9 || strcmp(words[count - 1], "NoVal") != 0 || strtoul(words[at], NULL, 10) > 1)
        return false;
    count -= 2; /* that, and the second immediate */
    uint32_t mask = (uint32_t)strtoul(words[1], NULL, 16);
    at += strtoul(words[at], NULL, 10) + 2;
    if (strtoul(words[at], NULL, 10) > 4)
        return false;
    at += strtoul(words[at], NULL, 10) + 1;
    if (at + 2 > count || !strcmp(words[at], "0"))
        return count == at + 2;
    if (!strcmp(words[at + 1], "1"))
        return count == at + 5 && mask && !((mask + (mask & -mask)) & mask);
    return !strcmp(words[at + 1], "0") && count == at + 3 + (size_t)__builtin_popcount(mask);
}

/* Counts the lines that follow each `insts`, if they are well formed and as many as it says. */
static uint64_t count_instructions(const char *path)
{
    char *text = read_text(path), *rest = text;
    uint64_t count = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "insts = ", 8) != 0)
            continue;
        for (unsigned long left = strtoul(line + 8, NULL, 10); left && rest; left--)
            count += is_well_formed(strsep(&rest, "\n"));
        count -= !rest || *rest != '\n';
    }
    free(text);
    return count;
}

static void test_accelsim(uint64_t records)
{
    tap_require(ch_sass_export_accelsim(run, "out") == CH_OK);
    char *list = read_text("out/kernelslist.g"), *stats = read_text("out/stats.csv");
    char *first = read_text("out/kernel-1.traceg");
    tap_ok(!strcmp(list, "MemcpyHtoD,0x00007f0000000001,100\nkernel-1.traceg\nkernel-2.traceg\n"
                         "MemcpyHtoD,0x00007f0000000019,2500\nkernel-3.traceg\n"),
           "the list has each kernel after its process's copies to the GPU");
    tap_contains(stats, "\nkernel-1.traceg, strided, 4, 1, 1, 4, 128, 1, 1, 128, ",
                 "their statistics");
    tap_contains(
        first,
        "-kernel name = strided\n-kernel id = 1\n-grid dim = (4,1,1)\n-block dim = (128,1,1)\n",
        "a header");
    tap_contains(first, "#BEGIN_TB\n\nthread block = 3,0,0\n\nwarp = 0\ninsts = ", "a block");
    tap_ok(count_of(first, "#BEGIN_TB") == 4 && count_of(first, "#END_TB") == 4, "four of them");
    tap_equal(count_of(first, " 32 0 0 NoVal\n"), STRIDED_WARPS, "each warp's stride of 32 bytes");
    tap_equal(count_instructions("out/kernel-1.traceg") +
                  count_instructions("out/kernel-2.traceg") +
                  count_instructions("out/kernel-3.traceg"),
              records, "each record has a well-formed line");
    char *second = read_text("out/kernel-2.traceg");
    tap_contains(second, "0000 ffffffff 1 R2 LDG.E.U8 1 R2 1 1 0x7f0000000000 4 0 0 NoVal\n",
                 "a signed byte");
    tap_contains(second, " 0 STG.E 2 R2 R255 4 0 0x00007f0000000000 0x",
                 "a mask with gaps gets a list");
    tap_contains(second, " REDG.E.ADD.F64.RN.64 2 R2 R4 8 0 ", "a double's width");
    tap_contains(second, " 0 DEPBAR.LE 0 0 1 0 NoVal\n", "an immediate");
    free(second);
    free(list);
    free(stats);
    free(first);
}

static void test_hopper(void)
{
    static const struct made_up kernels[] = {
        {"bulk", 1, 1, "/*0000*/ UBLKCP.S.G [UR4], [UR6], UR8 ;\n", strided},
        {"waits", 1, 1, "/*0000*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;\n", strided},
        {"any_barrier", 1, 1, "/*0000*/ BAR.SYNC.DEFER_BLOCKING R0, 0x40 ;\n", strided},
        {"any_count", 1, 1, "/*0000*/ BAR.ARV 0x1, R3 ;\n", strided},
        {"fits", 1, 1,
         "/*0000*/ @P0 BAR.SYNC.DEFER_BLOCKING 0x1, 0x80 ;\n/*0010*/ BAR.RED.POPC 0x0, P1 ;\n"
         "/*0020*/ HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT ;\n"
         "/*0030*/ HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0 ;\n",
         strided},
    };
    tap_require(!mkdir("hopper", 0777) && !chdir("hopper") && !mkdir(run, 0777));
    for (size_t i = 0; i < 4; i++)
        write_launch(&kernels[i], i + 1);
    capture_begin();
    ch_status status = ch_sass_export_accelsim(run, "out");
    const char *said = capture_end();
    tap_equal(status, CH_ENOSUPPORT, "an export of no kernel fails");
    tap_contains(said, "bulk is left out: Accel-Sim needs the addresses of bulk", "a bulk copy");
    tap_contains(said, "waits is left out: Accel-Sim needs the addresses and counts",
                 "an mbarrier");
    tap_equal(count_of(said, "the value of a register"), 2, "barriers that registers describe");
    write_launch(&kernels[4], 5);
    tap_require(ch_sass_export_accelsim(run, "out") == CH_OK);
    char *trace = read_text("out/kernel-1.traceg");
    tap_contains(trace, " BAR.SYNC.DEFER_BLOCKING 0 0 1 128 NoVal\n", "a barrier's id and threads");
    tap_contains(trace, " BAR.RED.POPC 0 0 0 0 NoVal\n", "one for the whole block");
    tap_contains(trace, ".F32 1 R255 0 0 0 0 NoVal\n", "a product within a group");
    tap_contains(trace, ".F32 1 R24 1 0 0 0 NoVal\n", "and the one that commits it");
    free(trace);
    tap_require(!chdir(".."));
}

static void test_awkward_names(void)
{
    static const struct made_up kernel = {
        "=1+2\xff", 1, 1,
        "//## File \"-a\xff;.cu\", line 3\n/*0000*/ @P0 MOV R1, R2 ;\n/*0010*/ @!P1 EXIT ;\n",
        strided};
    tap_require(!mkdir("awkward", 0777) && !chdir("awkward") && !mkdir(run, 0777));
    write_launch(&kernel, 1);
    char *table = export_table();
    tap_contains(table, ",1,10,0,'=1+2\\xff,0,", "a name stays text");
    tap_contains(table, ",\"'-a\\xff;.cu\",3,\"@P0 MOV R1, R2\"\n", "so does a path");
    tap_contains(table, ",3,@!P1 EXIT\n", "a guard is left alone");
    tap_require(ch_sass_export_accelsim(run, "out") == CH_OK);
    char *trace = read_text("out/kernel-1.traceg"), *stats = read_text("out/stats.csv");
    tap_contains(trace, "-kernel name = =1+2\\xff\n", "Accel-Sim's trace is UTF-8");
    tap_contains(stats, ".traceg, '=1+2\\xff, 1, ", "and its statistics stay text");
    free(table);
    free(trace);
    free(stats);
    tap_require(!chdir(".."));
}

static ch_status analyse_bytes(const char *bytes, size_t size)
{
    FILE *file = fopen("instructions/a.sass", "wb");
    tap_require(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
    struct ch_sass_analysis analysis;
    ch_status status = analyse_whole(".", &analysis);
    ch_sass_analysis_free(&analysis);
    return status;
}

static void test_repeated_process_id(void)
{
    struct ch_sass_launch launch = {"kernel", "kernel", "host", .refusal = "a reason"};
    for (int i = 0; i < 2; i++) {
        struct ch_sass_writer *writer;
        tap_require(!mkdir("twice", 0777) || i);
        tap_require(ch_sass_writer_open("twice", &launch, NULL, &writer) == CH_OK);
        tap_require(ch_sass_writer_close(writer, &(struct ch_sass_totals){0}) == CH_OK);
    }
    struct ch_sass_analysis analysis;
    tap_require(analyse_whole("twice", &analysis) == CH_OK && analysis.kernels.count);
    tap_equal(analysis.kernels.items->launches, 2, "a trace never replaces one of the same name");
    ch_sass_analysis_free(&analysis);
}

static void test_damage(void)
{
    enum { ROUNDS = 200 };
    char pattern[PATH_MAX + 32];
    glob_t found;
    size_t size, refused = 0;
    snprintf(pattern, sizeof pattern, "%s/instructions/*-2.sass", run);
    tap_require(!glob(pattern, 0, NULL, &found) && !mkdir("instructions", 0777));
    char *bytes = read_file(found.gl_pathv[0], &size);
    tap_equal(analyse_bytes(bytes, size), CH_OK, "a sound file is read");
    for (int round = 0; round < ROUNDS; round++) {
        size_t place = seeded_below(size);
        refused += analyse_bytes(bytes, place) == CH_EFORMAT;
        bytes[place] = (char)~bytes[place];
        refused += analyse_bytes(bytes, size) == CH_EFORMAT;
        bytes[place] = (char)~bytes[place];
    }
    tap_equal(refused, 2 * ROUNDS, "no shortened or changed file is");
    bytes[CH_SASS_MAGIC_BYTES]++;
    tap_contains(analyse_bytes(bytes, size) ? ch_error_text() : "", "later release",
                 "nor a later version");
    free(bytes);
    globfree(&found);
}

int main(void)
{
    if (ch_zstd_load() != CH_OK)
        tap_skip_all("no libzstd");
    tap_require(mkdtemp(scratch) && !chdir(scratch));
    write_run();
    uint64_t records = test_analysis();
    test_table(records);
    test_accelsim(records);
    tap_contains(ch_sass_export_csv(".", stdout) ? ch_error_text() : "", "run --sass",
                 "a folder with no trace");
    test_hopper();
    test_awkward_names();
    test_repeated_process_id();
    test_damage();
    folder_remove(scratch);
    return tap_done();
}
