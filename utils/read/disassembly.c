#include "read/disassembly.h"

#include "services/sass/listing.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

struct parser {
    struct ch_disassembly *disassembly;
    ch_disassembled_function *function;
    const char *file;
};

void ch_run_folder(const struct ch_run *run, char folder[PATH_MAX])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", run->processes.count ? run->processes.items[0].path : "");
    snprintf(folder, PATH_MAX, "%s", dirname(path));
}

static void free_function(void *function)
{
    if (function)
        ch_vector_free((ch_disassembled_function *)function);
    free(function);
}

static ch_status begin_function(struct parser *parser, const char *code, const char *symbol)
{
    uint64_t key = strtoull(code, NULL, 16) ^ ch_hash_text(symbol);
    free_function(ch_map_take(&parser->disassembly->functions, key));
    parser->function = calloc(1, sizeof *parser->function);
    parser->file = "";
    if (parser->function &&
        ch_map_put(&parser->disassembly->functions, key, parser->function) == CH_OK)
        return CH_OK;
    free(parser->function);
    return ch_fail_memory();
}

/* Passes over what it does not understand. An instruction that is out of its place ends the
 * function, so that none gets another's text. */
static ch_status parse_line(struct parser *parser, char *line)
{
    const char *first = strsep(&line, "\t");
    if (!line)
        return CH_OK;
    if (!strcmp(first, "file")) {
        parser->file = line;
        return CH_OK;
    }
    const char *second = strsep(&line, "\t");
    if (!line)
        return CH_OK;
    if (!strcmp(first, "function"))
        return begin_function(parser, second, line);
    const char *load = strsep(&line, "\t");
    if (!line || !parser->function ||
        strtoull(first, NULL, 16) != parser->function->count * CH_INSTRUCTION_BYTES)
        return CH_OK;
    return ch_vector_push(parser->function,
                          (struct ch_disassembled){line, parser->file,
                                                   (unsigned)strtoul(second, NULL, 10),
                                                   *load ? strtoll(load, NULL, 16) : -1});
}

ch_status ch_disassembly_read(const struct ch_run *run, struct ch_disassembly *disassembly)
{
    *disassembly = (struct ch_disassembly){0};
    char folder[PATH_MAX], path[PATH_MAX + NAME_MAX];
    ch_run_folder(run, folder);
    snprintf(path, sizeof path, "%s/" CH_CODE_SUBFOLDER "/" CH_DISASSEMBLY_FILE, folder);
    FILE *file = fopen(path, "re");
    if (!file && errno == ENOENT)
        return CH_OK;
    if (!file)
        return ch_fail(CH_ESYSTEM, "cannot read %.300s: %s", path, strerror(errno));
    char *rest =
        getdelim(&disassembly->text, &(size_t){0}, '\0', file) > 0 ? disassembly->text : NULL;
    fclose(file);
    struct parser parser = {.disassembly = disassembly};
    for (char *line; (line = strsep(&rest, "\n")) && rest;)
        CH_TRY(parse_line(&parser, line));
    return CH_OK;
}

void ch_disassembly_free(struct ch_disassembly *disassembly)
{
    ch_map_free(&disassembly->functions, free_function);
    free(disassembly->text);
}

const struct ch_disassembled *ch_disassembly_find(const struct ch_disassembly *disassembly,
                                                  uint64_t code, const char *symbol,
                                                  uint64_t offset)
{
    const ch_disassembled_function *function =
        ch_map_get(&disassembly->functions, code ^ ch_hash_text(symbol));
    uint64_t index = offset / CH_INSTRUCTION_BYTES;
    return function && index < function->count ? &function->items[index] : NULL;
}
