#include "services/lines/code.h"

#include "base/settings.h"
#include "code/cubins.h"
#include "record/file.h"
#include "record/writer.h"
#include "vendor/pc_sampling.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the registry's */
static struct ch_map cubins;                             /* held, by checksum */
static struct ch_map saved;   /* a set of checksums, guarded as the sums are */
static char folder[PATH_MAX]; /* absolute: the program may move */

static bool has_lines(const struct ch_elf *elf)
{
    for (size_t i = 0; i < elf->header.e_shnum; i++)
        if (!strcmp(ch_elf_section_name(elf, i), ".debug_line"))
            return true;
    return false;
}

static ch_status keep(struct ch_cubin *cubin, const struct ch_elf *elf, uint64_t checksum)
{
    if (ch_map_get(&cubins, checksum))
        return CH_OK;
    CH_TRY(ch_cubin_keep_bytes(cubin, elf));
    CH_TRY(ch_map_put(&cubins, checksum, cubin));
    ch_cubins_hold(cubin);
    return CH_OK;
}

static void on_load(struct ch_cubin *cubin, const struct ch_elf *elf)
{
    if (!has_lines(elf))
        return;
    CH_PC_PARAMS(CUpti_GetCubinCrcParams, request, .cubin = elf->bytes, .cubinSize = elf->size);
    ch_status status = CH_PC_SAMPLING(cuptiGetCubinCrc, &request);
    pthread_mutex_lock(&lock);
    if (status == CH_OK)
        status = keep(cubin, elf, request.cubinCrc);
    pthread_mutex_unlock(&lock);
    if (status != CH_OK)
        ch_store_error("no source lines", "", 0, ch_error_text());
}

ch_status ch_lines_code_watch(void)
{
    const char *given = ch_setting_text(CH_SETTING_TRACE);
    if (!realpath(given, folder))
        return ch_fail(CH_ESYSTEM, "cannot use the folder %.300s: %m", given);
    return ch_cubins_watch(on_load);
}

/* Several processes may have the same cubin, so it gets its name only when it is whole. */
static ch_status save(const struct ch_elf *elf, uint64_t checksum)
{
    char subfolder[PATH_MAX + NAME_MAX], path[PATH_MAX + NAME_MAX];
    snprintf(subfolder, sizeof subfolder, "%s/" CH_CODE_SUBFOLDER, folder);
    snprintf(path, sizeof path, CH_CODE_PATH_FORMAT, folder, checksum);
    if (access(path, F_OK) == 0)
        return CH_OK;
    struct ch_file file;
    CH_TRY(ch_file_create(&file, subfolder, ".part"));
    int error = ch_file_append(&file, (const char *)elf->bytes, elf->size);
    ch_file_close(&file);
    if (!error && rename(file.path, path) == 0)
        return CH_OK;
    ch_error_set("cannot write %.300s: %s", path, strerror(error ? error : errno));
    unlink(file.path);
    return CH_ESYSTEM;
}

static ch_string_id store_path(const char *directory, const char *name)
{
    char *path = NULL;
    if (*name == '/' || !directory || !*directory || asprintf(&path, "%s/%s", directory, name) < 0)
        return ch_store_string(name);
    ch_string_id id = ch_store_string(path);
    free(path);
    return id;
}

/* The compiler's routine that the instruction is in, or NULL. */
static const char *find_routine(const struct ch_elf *elf, const char *function, uint64_t offset)
{
    for (size_t i = 0; i < elf->symbol_count; i++) {
        Elf64_Sym routine = ch_elf_symbol(elf, i);
        if (ELF64_ST_TYPE(routine.st_info) != STT_FUNC || !routine.st_value ||
            offset - routine.st_value >= routine.st_size)
            continue;
        const char *name = ch_elf_symbol_name(elf, i),
                   *section = ch_elf_section_name(elf, routine.st_shndx);
        if (!strncmp(name, CH_ELF_ROUTINE_PREFIX, strlen(CH_ELF_ROUTINE_PREFIX)) &&
            !strncmp(section, ".text.", strlen(".text.")) &&
            !strcmp(section + strlen(".text."), function))
            return strrchr(name, '$') + 1;
    }
    return NULL;
}

static void find_line(const struct ch_elf *elf, const char *symbol, struct ch_record_pc *pc)
{
    const char *routine = find_routine(elf, symbol, pc->offset);
    if (routine) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, "<%s>", routine);
        pc->file = ch_store_string(name);
        return;
    }
    CH_PC_PARAMS(CUpti_GetSassToSourceCorrelationParams, place, .cubin = elf->bytes,
                 .cubinSize = elf->size, .functionName = symbol, .pcOffset = pc->offset);
    if (ch_pc_sampling.cuptiGetSassToSourceCorrelation(&place) == CUPTI_SUCCESS && place.fileName) {
        pc->file = store_path(place.dirName, place.fileName);
        pc->line = place.lineNumber;
    }
    free(place.fileName);
    free(place.dirName);
}

void ch_lines_code_locate(const char *symbol, struct ch_record_pc *pc)
{
    pthread_mutex_lock(&lock);
    struct ch_cubin *cubin = ch_map_get(&cubins, pc->code);
    pthread_mutex_unlock(&lock);
    if (!cubin)
        return;
    find_line(&cubin->elf, symbol, pc);
    if (pc->file && !ch_map_get(&saved, pc->code) && ch_map_put(&saved, pc->code, cubin) == CH_OK &&
        save(&cubin->elf, pc->code) != CH_OK)
        ch_store_error("no disassembly", "", 0, ch_error_text());
}
