#include "run/text_file.h"

#include "base/vector.h"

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

/* NULL for UTF-8 and the 8-bit encodings. With no byte order mark, the zero bytes of the first
 * character tell. */
static const char *find_encoding(const char *bytes, size_t size)
{
    if (size >= 4 && (!memcmp(bytes, "\xff\xfe", 2) || (bytes[0] && !bytes[1])) && !bytes[2] &&
        !bytes[3])
        return "UTF-32LE";
    if (size >= 4 && !bytes[0] && !bytes[1])
        return "UTF-32BE";
    if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !bytes[1]))
        return "UTF-16LE";
    if (size >= 2 && (!memcmp(bytes, "\xfe\xff", 2) || !bytes[0]))
        return "UTF-16BE";
    return NULL;
}

/* `text` has room for twice the bytes. */
static bool convert(const char *encoding, char *bytes, size_t size, char *text, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return false;
    char *end = text;
    size_t room = 2 * size;
    bool is_whole = iconv(converter, &bytes, &size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *length = (size_t)(end - text);
    return is_whole;
}

static bool is_binary(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < '\t')
            return true;
    return false;
}

static ch_status decode(const char *path, char *bytes, size_t size, char *text)
{
    const char *encoding = find_encoding(bytes, size);
    size_t length = size;
    if (!encoding)
        memcpy(text, bytes, size);
    else if (!convert(encoding, bytes, size, text, &length))
        return ch_fail(CH_EFORMAT, "%.300s starts as %s but is not: save it as plain text", path,
                       encoding);
    while (length && !text[length - 1])
        length--;
    if (is_binary(text, length))
        return ch_fail(CH_EFORMAT, "%.300s is not text: save it as plain text, one name a line",
                       path);
    text[length] = '\0';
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
