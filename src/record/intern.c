/*
 * A program can make names without end ("step 81923"), so the table is emptied when it is full. Ids
 * are never used again: a name that comes back is written a second time, with a new one.
 */
#include "record/intern.h"

#include "base/hash.h"
#include "base/map.h"
#include "record/spool.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TABLE_BYTES = 16 << 20, ENTRY_OVERHEAD = 96, MAX_TEXT = 256 << 10 };

struct entry {
    enum ch_record_type type;
    uint32_t id;
    bool is_lasting;
    size_t size;
    _Alignas(uint32_t) char key[]; /* the text, or a struct scope_key */
};

struct scope_key {
    uint32_t parent, domain, name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* taken before the spool's */
static struct ch_map table;
static size_t table_bytes;
static uint32_t last_id;

static bool write_entry(const struct entry *entry)
{
    if (entry->type == CH_RECORD_STRING) {
        struct ch_record_string string = {.id = entry->id};
        return ch_spool_append(CH_RECORD_STRING, &string, sizeof string, entry->key, entry->size);
    }
    struct scope_key key;
    memcpy(&key, entry->key, sizeof key);
    struct ch_record_scope scope = {
        .id = entry->id, .parent = key.parent, .domain = key.domain, .name = key.name};
    return ch_spool_append(CH_RECORD_SCOPE, &scope, sizeof scope, NULL, 0);
}

static void empty_table(void)
{
    struct ch_map kept = {0};
    for (size_t i = 0; i < table.capacity; i++) {
        struct entry *entry = table.slots[i].value;
        if (entry && (!entry->is_lasting || ch_map_put(&kept, table.slots[i].key, entry) != CH_OK))
            free(entry);
    }
    ch_map_free(&table, NULL);
    table = kept;
    table_bytes = 0;
}

static struct entry *add(uint64_t hash, enum ch_record_type type, const void *key, size_t size)
{
    if (table_bytes > MAX_TABLE_BYTES)
        empty_table();
    free(ch_map_take(&table, hash));
    struct entry *entry = last_id < UINT32_MAX ? malloc(sizeof *entry + size) : NULL;
    if (!entry)
        return NULL;
    *entry = (struct entry){.type = type, .id = ++last_id, .size = size};
    memcpy(entry->key, key, size);
    bool was_open = ch_spool_is_open();
    bool is_lost = !write_entry(entry) && was_open;
    if (is_lost || ch_map_put(&table, hash, entry) != CH_OK) {
        free(entry);
        return NULL;
    }
    table_bytes += ENTRY_OVERHEAD + size;
    return entry;
}

static uint32_t intern(uint64_t hash, enum ch_record_type type, const void *key, size_t size,
                       bool is_lasting)
{
    static _Thread_local volatile sig_atomic_t is_inside; /* as in the spool */
    if (is_inside || ch_spool_is_entered())
        return 0;
    int saved_errno = errno;
    is_inside = true;
    pthread_mutex_lock(&lock);
    struct entry *entry = ch_map_get(&table, hash);
    if (!entry || entry->type != type || entry->size != size || memcmp(entry->key, key, size) != 0)
        entry = add(hash, type, key, size);
    if (entry && is_lasting)
        entry->is_lasting = true;
    uint32_t id = entry ? entry->id : 0;
    pthread_mutex_unlock(&lock);
    is_inside = false;
    errno = saved_errno;
    return id;
}

static ch_string_id intern_text(const char *text, bool is_lasting)
{
    if (!text || !*text)
        return 0;
    return intern(ch_hash_text(text), CH_RECORD_STRING, text, strnlen(text, MAX_TEXT), is_lasting);
}

ch_string_id ch_store_string(const char *text)
{
    return intern_text(text, false);
}

ch_string_id ch_store_lasting_string(const char *text)
{
    return intern_text(text, true);
}

ch_scope_id ch_store_scope(ch_scope_id parent, ch_string_id domain, ch_string_id name)
{
    struct scope_key key = {parent, domain, name};
    uint64_t hash = ((uint64_t)parent << 32 | name) ^ domain * 0x9e3779b97f4a7c15U;
    return intern(hash, CH_RECORD_SCOPE, &key, sizeof key, false);
}

void ch_intern_write_all(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < table.capacity; i++)
        if (table.slots[i].value)
            write_entry(table.slots[i].value);
    pthread_mutex_unlock(&lock);
}

void ch_intern_after_fork(void)
{
    if (pthread_mutex_trylock(&lock) == 0) {
        pthread_mutex_unlock(&lock);
        return;
    }
    /* A thread that is gone may have been changing the table. */
    table = (struct ch_map){0};
    table_bytes = 0;
    pthread_mutex_init(&lock, NULL);
}
