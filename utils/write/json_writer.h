/* Writes nested JSON as it goes. `key` is NULL inside an array. */
#ifndef CH_WRITE_JSON_WRITER_H
#define CH_WRITE_JSON_WRITER_H

#include "write/output.h"

#include <stdbool.h>

struct ch_json {
    struct ch_output out;
    bool indents;
    int depth;
    bool has_member; /* the innermost object or array */
};

/* `bracket` is one of {}[]. Closing the outermost one ends the line and flushes. */
void ch_json_open(struct ch_json *json, const char *key, char bracket);
void ch_json_close(struct ch_json *json, char bracket);

void ch_json_put_text(struct ch_json *json, const char *key, const char *text); /* NULL is null */
void ch_json_put_count(struct ch_json *json, const char *key, uint64_t count);
void ch_json_put_real(struct ch_json *json, const char *key, double value); /* null unless finite */
void ch_json_put_flag(struct ch_json *json, const char *key, bool flag);

#endif
