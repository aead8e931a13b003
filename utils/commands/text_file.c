#include "commands/text_file.h"

#include "base/vector.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* `bytes` has room for one more than the limit, which shows that a pipe or device is past it. */
static ch_status read_bytes(const char *path, char *bytes, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return ch_fail(CH_ESYSTEM, "cannot read %.300s: %s", path, strerror(errno));
    *size = fread(bytes, 1, CH_MAX_TEXT_FILE + 1, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return ch_fail(CH_ESYSTEM, "cannot read %.300s: %s", path, strerror(failure));
    if (*size > CH_MAX_TEXT_FILE)
        return ch_fail(CH_EFORMAT, "%.300s is over 1 MB, too large for a list of events", path);
    return CH_OK;
}

/* iconv takes the byte order from the mark itself. */
static const char *encoding_of(const char *bytes, size_t size)
{
    if (size >= 4 && (!memcmp(bytes, "\xff\xfe\0\0", 4) || !memcmp(bytes, "\0\0\xfe\xff", 4)))
        return "UTF-32";
    if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
        return "UTF-16";
    return "UTF-8";
}

static bool is_text(unsigned char byte)
{
    return byte >= ' ' || isspace(byte) || byte == '\x1a'; /* the last ends a DOS file */
}

/* `text` has room for twice the bytes. */
static ch_status decode(const char *path, char *bytes, size_t size, char *text)
{
    const char *encoding = encoding_of(bytes, size);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return ch_fail(CH_ESYSTEM, "cannot read %s: %s", encoding, strerror(errno));
    char *end = text;
    size_t room = 2 * size;
    bool is_whole = iconv(converter, &bytes, &size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *end = '\0';
    unsigned line = 1;
    for (; text < end && is_text((unsigned char)*text); text++)
        line += *text == '\n';
    if (text < end || !is_whole)
        return ch_fail(CH_EFORMAT,
                       "%.300s:%u is not plain %s text: save the file as UTF-8, one name a line",
                       path, line, encoding);
    return CH_OK;
}

ch_status ch_text_file_read(const char *path, char **text)
{
    size_t size = 0;
    char *bytes = malloc(CH_MAX_TEXT_FILE + 1);
    *text = malloc(2 * CH_MAX_TEXT_FILE + 1);
    ch_status status = bytes && *text ? read_bytes(path, bytes, &size) : ch_fail_memory();
    if (status == CH_OK)
        status = decode(path, bytes, size, *text);
    free(bytes);
    if (status != CH_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}
