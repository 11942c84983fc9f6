/* A growing run of bytes. Zeroed, it is empty; release it with free(bytes.items). */
#pragma once

#include "common/memory.h"

#include <string.h>

struct bytes {
    char *items;
    size_t count, capacity;
};

/* Room for `more` bytes and a terminator after the last one. The count is left as it is. */
static inline char *bytes_room(struct bytes *bytes, size_t more)
{
    if (bytes->count + more >= bytes->capacity)
        bytes->items = memory_reserve(bytes->items, &bytes->capacity, bytes->count + more + 1, 1);
    return bytes->items + bytes->count;
}

/* Leaves the bytes terminated. */
static inline void bytes_append(struct bytes *bytes, const void *items, size_t count)
{
    char *room = bytes_room(bytes, count);
    if (count > 0)
        memcpy(room, items, count);
    room[count] = '\0';
    bytes->count += count;
}

static inline void bytes_append_text(struct bytes *bytes, const char *text)
{
    bytes_append(bytes, text, strlen(text));
}

static inline void bytes_append_byte(struct bytes *bytes, char byte)
{
    bytes_append(bytes, &byte, 1);
}
