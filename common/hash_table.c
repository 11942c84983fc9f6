#include "common/hash_table.h"

#include "common/memory.h"
#include "common/random.h"

#include <stdlib.h>

static struct hash_bucket *bucket_of(const struct hash_table *table, uint64_t key)
{
    /* Scaled, not divided: this is most of a lookup's time. */
    return &table->buckets[(random_next(&key) >> 32) * table->bucket_count >> 32];
}

static void link_entry(struct hash_table *table, struct hash_entry *entry)
{
    struct hash_bucket *bucket = bucket_of(table, entry->key);
    LIST_INSERT_HEAD(bucket, entry, siblings);
}

static void grow(struct hash_table *table)
{
    struct hash_table old = *table;
    table->bucket_count = 4 * table->count + 64;
    table->buckets = memory_allocate(table->bucket_count, sizeof *table->buckets);
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct hash_entry *entry = LIST_FIRST(&old.buckets[i]), *next; entry; entry = next) {
            next = LIST_NEXT(entry, siblings);
            link_entry(table, entry);
        }
    }
    free(old.buckets);
}

void hash_table_add(struct hash_table *table, struct hash_entry *entry, uint64_t key, void *item)
{
    if (table->count >= table->bucket_count)
        grow(table);
    *entry = (struct hash_entry){.key = key, .item = item};
    link_entry(table, entry);
    table->count++;
}

void hash_table_remove(struct hash_table *table, struct hash_entry *entry)
{
    LIST_REMOVE(entry, siblings);
    table->count--;
}

static void *first_with_key(const struct hash_entry *entry, uint64_t key)
{
    while (entry != NULL && entry->key != key)
        entry = LIST_NEXT(entry, siblings);
    return entry != NULL ? entry->item : NULL;
}

void *hash_table_find(const struct hash_table *table, uint64_t key)
{
    return table->count > 0 ? first_with_key(LIST_FIRST(bucket_of(table, key)), key) : NULL;
}

void *hash_table_next(const struct hash_entry *entry)
{
    return first_with_key(LIST_NEXT(entry, siblings), entry->key);
}
