/* A binary min-heap of integer pairs, ordered by key and then by value. Zeroed, it is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct heap_entry {
    uint64_t key, value;
};

struct heap {
    struct heap_entry *items; /* items[0] is the least; release with free() */
    size_t count, capacity;
};

void heap_push(struct heap *heap, uint64_t key, uint64_t value);

/* The heap must not be empty. */
struct heap_entry heap_pop(struct heap *heap);
