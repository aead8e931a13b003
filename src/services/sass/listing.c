#include "services/sass/listing.h"

#include "base/hash.h"
#include "base/map.h"
#include "code/elf.h"
#include "services/sass/syntax.h"

#include <string.h>

struct parser {
    struct ch_sass_listing *listing;
    struct ch_map labels; /* from a name's hash to its instruction's index + 1 */
    const char *file;
    unsigned line;
    bool has_own_source; /* the next instruction's place is settled */
};

static ch_status not_understood(const char *line)
{
    return ch_fail(CH_EFORMAT, "nvdisasm printed a line that is not understood: %.120s", line);
}

ch_status ch_sass_listing_add_file(struct ch_sass_listing *listing, const char *name,
                                   const char **kept)
{
    for (size_t i = 0; i < listing->files.count; i++) {
        *kept = listing->files.items[i];
        if (!strcmp(*kept, name))
            return CH_OK;
    }
    CH_TRY(ch_vector_reserve(&listing->files, 1));
    char *copy = strdup(name);
    if (!copy)
        return ch_fail_memory();
    *kept = listing->files.items[listing->files.count++] = copy;
    return CH_OK;
}

static bool is_toolkit_header(const char *path)
{
    return strstr(path, "-linux/include/") || strstr(path, "/cuda/include/") ||
           strstr(path, "/triton/language/");
}

/* Inlined code has a line for each level, the innermost first. The first that is not the toolkit's
 * is the one that the user can change. */
static ch_status parse_source(struct parser *parser, char *path)
{
    static const char separator[] = "\", line ";
    char *end = strstr(path, separator);
    if (!end || parser->has_own_source)
        return CH_OK;
    *end = 0;
    parser->line = (unsigned)strtoul(end + strlen(separator), NULL, 10);
    parser->has_own_source = !is_toolkit_header(path);
    return ch_sass_listing_add_file(parser->listing, path, &parser->file);
}

/* Drops the remarks and the semicolon, and leaves single spaces. */
static char *tidy(char *text)
{
    char *remark = strstr(text, "(*");
    char *end = remark ? remark : text + strcspn(text, ";");
    char *out = text;
    for (const char *in = text; in < end; in++)
        if (*in != ' ' || (out > text && out[-1] != ' '))
            *out++ = *in;
    out[out > text && out[-1] == ' ' ? -1 : 0] = 0;
    return text;
}

static ch_status parse_instruction(struct parser *parser, char *line)
{
    struct ch_sass_listing *listing = parser->listing;
    char *end;
    uint64_t pc = strtoull(line + 2, &end, 16);
    if (strncmp(end, "*/", 2) != 0 || pc != listing->instructions.count * CH_INSTRUCTION_BYTES)
        return not_understood(line);
    CH_TRY(ch_vector_reserve(&listing->instructions, 1));
    struct ch_instruction instruction = {.text = strdup(tidy(end + 2)),
                                         .file = parser->file,
                                         .line = parser->line,
                                         .target = CH_NO_TARGET};
    if (!instruction.text)
        return ch_fail_memory();
    instruction.space = ch_syntax_space(instruction.text);
    instruction.width = instruction.space ? ch_syntax_width(instruction.text) : 0;
    listing->instructions.items[listing->instructions.count++] = instruction;
    parser->has_own_source = false;
    return CH_OK;
}

static ch_status parse_line(struct parser *parser, char *line)
{
    static const char source[] = "//## File \"";
    size_t indent = strspn(line, " \t"), length = strlen(line);
    if (!strncmp(line + indent, source, strlen(source)))
        return parse_source(parser, line + indent + strlen(source));
    if (!strncmp(line + indent, "/*", 2))
        return parse_instruction(parser, line + indent);
    if (indent || !length || line[length - 1] != ':')
        return CH_OK;
    line[length - 1] = 0;
    if (!strncmp(line, CH_ELF_ROUTINE_PREFIX, strlen(CH_ELF_ROUTINE_PREFIX))) {
        parser->file = NULL;
        parser->line = 0;
    }
    uintptr_t place = parser->listing->instructions.count + 1;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return ch_map_put(&parser->labels, ch_hash_text(line), (void *)place);
}

/* A label of another section leaves the target unknown. */
static void resolve_label(const struct parser *parser, struct ch_instruction *instruction)
{
    char *label = strstr(instruction->text, "`(");
    char *end = label ? strrchr(label, ')') : NULL;
    if (!end)
        return;
    *end = 0;
    uintptr_t place = (uintptr_t)ch_map_get(&parser->labels, ch_hash_text(label + 2));
    *end = ')';
    if (place)
        instruction->target = (int64_t)(place - 1) * CH_INSTRUCTION_BYTES;
}

ch_status ch_sass_listing_parse(struct ch_sass_listing *listing, char *printed)
{
    *listing = (struct ch_sass_listing){0};
    struct parser parser = {.listing = listing};
    ch_status status = CH_OK;
    for (char *line; status == CH_OK && (line = strsep(&printed, "\n"));)
        status = parse_line(&parser, line);
    for (size_t i = 0; i < listing->instructions.count; i++)
        resolve_label(&parser, &listing->instructions.items[i]);
    ch_map_free(&parser.labels, NULL);
    return status;
}

void ch_sass_listing_free(struct ch_sass_listing *listing)
{
    for (size_t i = 0; i < listing->instructions.count; i++)
        free(listing->instructions.items[i].text);
    for (size_t i = 0; i < listing->files.count; i++)
        free(listing->files.items[i]);
    ch_vector_free(&listing->instructions);
    ch_vector_free(&listing->files);
}
