#include "write/json_writer.h"

#include "write/text.h"

#include <math.h>

static void break_line(struct ch_json *json)
{
    if (!json->indents)
        return;
    ch_put_char(&json->out, '\n');
    for (int i = 0; i < json->depth; i++)
        ch_put(&json->out, "  ");
}

static void begin_member(struct ch_json *json, const char *key)
{
    if (json->has_member)
        ch_put_char(&json->out, ',');
    if (json->depth)
        break_line(json);
    json->has_member = true;
    if (!key)
        return;
    ch_put_json_text(&json->out, key);
    ch_put(&json->out, json->indents ? ": " : ":");
}

void ch_json_open(struct ch_json *json, const char *key, char bracket)
{
    begin_member(json, key);
    ch_put_char(&json->out, bracket);
    json->depth++;
    json->has_member = false;
}

void ch_json_close(struct ch_json *json, char bracket)
{
    json->depth--;
    if (json->has_member)
        break_line(json);
    ch_put_char(&json->out, bracket);
    json->has_member = true;
    if (json->depth)
        return;
    ch_put_char(&json->out, '\n');
    ch_output_flush(&json->out);
}

void ch_json_put_text(struct ch_json *json, const char *key, const char *text)
{
    begin_member(json, key);
    if (text)
        ch_put_json_text(&json->out, text);
    else
        ch_put(&json->out, "null");
}

void ch_json_put_count(struct ch_json *json, const char *key, uint64_t count)
{
    begin_member(json, key);
    ch_put_unsigned(&json->out, count);
}

void ch_json_put_real(struct ch_json *json, const char *key, double value)
{
    begin_member(json, key);
    if (isfinite(value))
        ch_put_real(&json->out, value);
    else
        ch_put(&json->out, "null");
}

void ch_json_put_flag(struct ch_json *json, const char *key, bool flag)
{
    begin_member(json, key);
    ch_put(&json->out, flag ? "true" : "false");
}
