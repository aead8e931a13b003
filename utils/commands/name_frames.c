#include "commands/name_frames.h"

#include "analyse/keyed.h"
#include "base/demangle.h"
#include "read/frames.h"

#include <ctype.h>
#include <dirent.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

/* An executable or a library. */
struct object {
    uint64_t path_hash;
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
};

/* The lines of one return address, each without the id of its stack. */
struct named_address {
    uint64_t hash;
    char *lines;
};

struct namer {
    struct ch_keyed objects, addresses;
    struct ch_map stacks; /* those of this process that were written */
    FILE *out;
};

ch_status ch_name_frames_check(void)
{
    return CH_OK;
}

static Dwfl_Module *open_object(struct namer *namer, const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo};
    uint64_t hash = ch_hash_text(path);
    struct object *object = CH_KEYED_FIND(&namer->objects, hash, struct object);
    if (object && !object->session && (object->session = dwfl_begin(&callbacks))) {
        object->module = dwfl_report_elf(object->session, path, path, -1, 0, true);
        dwfl_report_end(object->session, NULL, NULL);
    }
    return object ? object->module : NULL;
}

static void print_field(FILE *out, const char *text)
{
    for (fputc('\t', out); text && *text; text++)
        fputc(iscntrl((unsigned char)*text) ? '?' : *text, out);
}

static void print_frame(FILE *out, const struct ch_frame *frame)
{
    print_field(out, frame->object);
    print_field(out, frame->function);
    print_field(out, frame->file);
    fprintf(out, "\t%u\n", frame->line);
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

/* Prints a frame for each function that was inlined there, and leaves `frame` at their caller. */
static void print_inlined(FILE *out, Dwarf_Die *unit, Dwarf_Addr address, struct ch_frame *frame)
{
    Dwarf_Files *files;
    Dwarf_Die *inner = NULL, *scopes = NULL;
    if (dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    /* The first list goes on to where an inlined function was defined, the second to its callers.
     */
    int count =
        dwarf_getscopes(unit, address, &inner) > 0 ? dwarf_getscopes_die(inner, &scopes) : 0;
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        print_frame(out, &(struct ch_frame){frame->object, dwarf_diename(&scopes[i]), frame->file,
                                            frame->line});
        frame->file = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        frame->line = (unsigned)number_of(&scopes[i], DW_AT_call_line);
    }
    free(inner);
    free(scopes);
}

/* Takes a line of a recorded stack. */
static void print_address(struct namer *namer, const char *recorded, FILE *out)
{
    char *path;
    Dwarf_Addr address = strtoull(recorded, &path, 16) - 1; /* inside the call, not after it */
    path += *path == ' ';
    Dwfl_Module *module = open_object(namer, path);
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name =
        module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;
    /* In a stripped file, the nearest symbol may be that of another function. */
    char *function = name && offset < symbol.st_size ? ch_demangle(name) : NULL;
    struct ch_frame frame = {.object = path, .function = function};
    /* So may the nearest unit, where only some were compiled with -g. */
    Dwarf_Addr bias;
    Dwarf_Die *unit = module ? dwfl_module_addrdie(module, address, &bias) : NULL;
    bool has_lines = unit && dwarf_haspc(unit, address - bias) > 0;
    Dwarf_Line *source = has_lines ? dwarf_getsrc_die(unit, address - bias) : NULL;
    if (source) {
        int line = 0;
        dwarf_lineno(source, &line);
        frame.file = dwarf_linesrc(source, NULL, NULL);
        frame.line = (unsigned)line;
        print_inlined(out, unit, address - bias, &frame);
    }
    print_frame(out, &frame);
    free(function);
}

static const char *lines_of(struct namer *namer, const char *recorded)
{
    uint64_t hash = ch_hash_text(recorded);
    struct named_address *named = CH_KEYED_FIND(&namer->addresses, hash, struct named_address);
    size_t size;
    FILE *out = named && !named->lines ? open_memstream(&named->lines, &size) : NULL;
    if (out) {
        print_address(namer, recorded, out);
        fclose(out);
    }
    return named ? named->lines : NULL;
}

/* The frames of the driver, CUPTI and cudahook lie above the program's in every stack. */
static bool is_below_the_program(const char *recorded)
{
    return strstr(recorded, "/libcudahook.so") || strstr(recorded, "/libcupti.so") ||
           strstr(recorded, "/libcuda.so");
}

static ch_status write_stack(struct namer *namer, ch_string_id id, char *stack)
{
    for (char *recorded; (recorded = strtok_r(stack, "\n", &stack));) {
        const char *line = is_below_the_program(recorded) ? "" : lines_of(namer, recorded);
        if (!line)
            return ch_fail_memory();
        for (int length; (length = (int)strcspn(line, "\n")); line += length + 1)
            fprintf(namer->out, "%" PRIu32 "%.*s\n", id, length, line);
    }
    return CH_OK;
}

static ch_status visit_call(void *context, const struct ch_process *process,
                            const struct ch_record *record)
{
    struct namer *namer = context;
    ch_string_id id = record->call.stack;
    if (!id || ch_map_get(&namer->stacks, id))
        return CH_OK;
    CH_TRY(ch_map_put(&namer->stacks, id, namer));
    char *stack = strdup(ch_process_string(process, id));
    ch_status status = stack ? write_stack(namer, id, stack) : ch_fail_memory();
    free(stack);
    return status;
}

static ch_status name_process(struct namer *namer, const struct ch_process *process)
{
    char path[PATH_MAX + sizeof CH_FRAMES_SUFFIX];
    snprintf(path, sizeof path, "%s" CH_FRAMES_SUFFIX, process->path);
    if (!(namer->out = fopen(path, "we")))
        return ch_fail(CH_ESYSTEM, "cannot write %.300s: %s", path, strerror(errno));
    ch_status status = ch_process_each(process, CH_RECORD_CALL, visit_call, namer);
    ch_map_free(&namer->stacks, NULL);
    if (fclose(namer->out) != 0)
        return ch_fail(CH_ESYSTEM, "cannot write %.300s: %s", path, strerror(errno));
    return status;
}

static ch_status name_file(struct namer *namer, const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    struct ch_run *run;
    CH_TRY(ch_run_open_without_ranges(path, &run));
    ch_status status = name_process(namer, run->processes.items);
    ch_run_close(run);
    return status;
}

static void release_object(void *object)
{
    dwfl_end(((struct object *)object)->session);
}

static void release_address(void *address)
{
    free(((struct named_address *)address)->lines);
}

ch_status ch_name_frames(const char *folder, int rank)
{
    char pattern[64] = "*" CH_STORE_SUFFIX;
    if (rank != CH_NO_RANK)
        snprintf(pattern, sizeof pattern, "*-rank%d?(.*)" CH_STORE_SUFFIX, rank);
    DIR *listing = opendir(folder);
    if (!listing)
        return ch_fail(CH_ESYSTEM, "cannot read %.300s: %s", folder, strerror(errno));
    struct namer namer = {0};
    ch_status status = CH_OK;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH | FNM_PERIOD) != 0)
            continue;
        ch_status named = name_file(&namer, folder, entry->d_name);
        status = named == CH_OK ? status : named;
    }
    closedir(listing);
    ch_keyed_free(&namer.objects, release_object);
    ch_keyed_free(&namer.addresses, release_address);
    return status;
}
