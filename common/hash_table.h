/* Finds items by a 64-bit key in constant time. Each item holds its own entry, and several may have
 * one key. Zeroed, a table is empty; release it with free(table.buckets). */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct hash_entry {
    uint64_t key;
    void *item;
    LIST_ENTRY(hash_entry) siblings;
};

struct hash_table {
    LIST_HEAD(hash_bucket, hash_entry) * buckets;
    size_t bucket_count, count;
};

/* `entry` must stay where it is until it is removed. */
void hash_table_add(struct hash_table *table, struct hash_entry *entry, uint64_t key, void *item);
void hash_table_remove(struct hash_table *table, struct hash_entry *entry);

/* An item with that key, or NULL. */
void *hash_table_find(const struct hash_table *table, uint64_t key);

/* The next item with the key of `entry`, or NULL. Adding to the table changes their order. */
void *hash_table_next(const struct hash_entry *entry);
