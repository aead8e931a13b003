#include "write/text.h"

#include <iconv.h>
#include <stdbool.h>
#include <stddef.h>

static bool is_printable(unsigned char byte)
{
    return byte >= ' ' && byte <= '~';
}

/* The length of the printable character at `text`, or 0 if there is none. */
static size_t character_length(const char *text)
{
    static iconv_t decoder;
    if ((unsigned char)*text < 0x80)
        return is_printable((unsigned char)*text);
    if (!decoder)
        decoder = iconv_open("WCHAR_T", "UTF-8"); /* built into libc, whatever the locale */
    wchar_t character = 0;
    char *from = (char *)text, *to = (char *)&character;
    size_t left = strnlen(text, 4), room = sizeof character;
    iconv(decoder, &from, &left, &to, &room);
    return character <= 0x10ffff ? (size_t)(from - text) : 0; /* libc allows more than Unicode */
}

/* Whether any of a word's bytes is not printable ASCII, or is a quote or a backslash. */
static bool needs_care(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t low = word - ones * ' ', high = word + ones;
    uint64_t quote = (word ^ ones * '"') - ones, backslash = (word ^ ones * '\\') - ones;
    return (word | low | high | quote | backslash) & ones * 0x80;
}

/* How many bytes every format takes as they are. Kernel names are long, so it looks at 8 at once.
 */
static size_t plain_length(const char *text, const char *end)
{
    const char *at = text;
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        if (needs_care(word))
            break;
    }
    while (is_printable((unsigned char)*at) && *at != '"' && *at != '\\')
        at++;
    return (size_t)(at - text);
}

/* Returns what to write for a character that the format treats specially, or NULL. */
typedef const char *escaper(char character);

static void put_escaped(struct ch_output *out, const char *text, const char *end, escaper *escape)
{
    while (text < end) {
        size_t length = plain_length(text, end);
        const char *escaped = length ? NULL : escape(*text);
        if (escaped) {
            ch_put(out, escaped);
        } else if (length || (length = character_length(text))) {
            ch_put_bytes(out, text, length);
        } else {
            ch_put(out, escape('\\'));
            ch_put_char(out, 'x');
            ch_put_hex(out, (unsigned char)*text, 2);
        }
        text += length ? length : 1;
    }
}

static const char *escape_for_csv(char character)
{
    static const char *const escapes[0x80] = {
        ['"'] = "\"\"", ['\\'] = "\\", ['\n'] = "\n", ['\r'] = "\r", ['\t'] = "\t"};
    return (unsigned char)character < 0x80 ? escapes[(unsigned char)character] : NULL;
}

static const char *escape_for_json(char character)
{
    static const char *const escapes[0x80] = {
        ['"'] = "\\\"", ['\\'] = "\\\\", ['\n'] = "\\n", ['\r'] = "\\r", ['\t'] = "\\t"};
    return (unsigned char)character < 0x80 ? escapes[(unsigned char)character] : NULL;
}

static bool looks_like_formula(const char *text)
{
    while (*text == ' ')
        text++;
    return *text && strchr("=+-@\t\r\n", *text);
}

static void put_csv_cell(struct ch_output *out, const char *text, bool is_defused)
{
    /* Some spreadsheets split cells at semicolons or tabs. */
    bool needs_quotes = strpbrk(text, "\",;\t\r\n");
    if (needs_quotes)
        ch_put_char(out, '"');
    if (is_defused)
        ch_put_char(out, '\'');
    put_escaped(out, text, text + strlen(text), escape_for_csv);
    if (needs_quotes)
        ch_put_char(out, '"');
}

void ch_put_csv_text(struct ch_output *out, const char *text)
{
    put_csv_cell(out, text, looks_like_formula(text));
}

void ch_put_csv_code(struct ch_output *out, const char *text)
{
    put_csv_cell(out, text, *text != '@' && looks_like_formula(text));
}

void ch_put_json_text(struct ch_output *out, const char *text)
{
    ch_put_char(out, '"');
    put_escaped(out, text, text + strlen(text), escape_for_json);
    ch_put_char(out, '"');
}

char *ch_text_as_line(const char *text, char *line, size_t size)
{
    const size_t longest = sizeof "\\xNN";
    size_t used = 0;
    while (*text && size - used >= longest) {
        size_t length = character_length(text);
        memcpy(line + used, text, length);
        used += length ? length
                       : (size_t)snprintf(line + used, longest, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    line[used] = '\0';
    return line;
}
