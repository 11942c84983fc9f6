/* Structs to msgpack and back, driven by a table of their fields. Any thread may call these.
 *
 *     const struct schema point_schema = SCHEMA(struct point,
 *         FIELD_SIGNED(struct point, x), FIELD_TEXT(struct point, label));
 *
 * A struct travels as an array of its fields, in the table's order and without the zero ones at its
 * end. The decoder follows the table, never the input, so input can neither nest deeper than the
 * table does nor claim more elements than it allows. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

#include <stddef.h>
#include <stdint.h>

/* Borrowed bytes. Once decoded, they point into the input. */
struct bytes {
    const void *data;
    size_t size;
};

/* Release it with free(buffer.items). */
typedef ARRAY(char) codec_buffer;

void codec_append(codec_buffer *buffer, const void *bytes, size_t size);

/* How the codec sees any ARRAY. */
struct codec_list {
    char *items;
    size_t count, capacity;
};

enum field_type {
    FIELD_TYPE_UNSIGNED,
    FIELD_TYPE_SIGNED,
    FIELD_TYPE_BOOL,
    FIELD_TYPE_DOUBLE,
    FIELD_TYPE_TEXT,
    FIELD_TYPE_BYTES,
    FIELD_TYPE_STRUCT,
    FIELD_TYPE_LIST,
};

struct field {
    enum field_type type;
    size_t offset, size; /* the size of one element, if this is an array */
    size_t count;        /* of a fixed array; otherwise 0 */
    uint64_t most;       /* the largest unsigned value, or the most items of a list */
    const struct schema *schema;
};

struct schema {
    size_t size, field_count;
    const struct field *fields;
};

// clang-format off
/* For use at file scope. */
#define SCHEMA(type, ...) \
    {sizeof(type), COUNT_OF(((const struct field[]){__VA_ARGS__})), \
     (const struct field[]){__VA_ARGS__}}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FIELD_ONE(kind, type, member, most, schema) \
    {kind, offsetof(type, member), sizeof(((type *)0)->member), 0, most, schema}
#define FIELD_MANY(kind, type, member, schema) \
    {kind, offsetof(type, member), sizeof(((type *)0)->member[0]), \
     COUNT_OF(((type *)0)->member), UINT64_MAX, schema}
/* NOLINTEND(bugprone-macro-parentheses) */
// clang-format on

/* Integers of any width. FIELD_AT_MOST suits enums and counts. */
#define FIELD_UNSIGNED(type, member) FIELD_AT_MOST(type, member, UINT64_MAX)
#define FIELD_AT_MOST(type, member, most) FIELD_ONE(FIELD_TYPE_UNSIGNED, type, member, most, NULL)
#define FIELD_SIGNED(type, member) FIELD_ONE(FIELD_TYPE_SIGNED, type, member, 0, NULL)
#define FIELD_BOOL(type, member) FIELD_ONE(FIELD_TYPE_BOOL, type, member, 0, NULL)
#define FIELD_DOUBLE(type, member) FIELD_ONE(FIELD_TYPE_DOUBLE, type, member, 0, NULL)
/* A char array that holds a terminated string. */
#define FIELD_TEXT(type, member) FIELD_ONE(FIELD_TYPE_TEXT, type, member, 0, NULL)
/* A struct bytes. */
#define FIELD_BYTES(type, member) FIELD_ONE(FIELD_TYPE_BYTES, type, member, 0, NULL)
#define FIELD_STRUCT(type, member, schema) FIELD_ONE(FIELD_TYPE_STRUCT, type, member, 0, schema)
/* An ARRAY(struct ...) of at most `most` items. */
#define FIELD_LIST(type, member, schema, most)                                                     \
    FIELD_ONE(FIELD_TYPE_LIST, type, member, most, schema)

/* Arrays of a fixed length. */
#define FIELD_UNSIGNED_ARRAY(type, member) FIELD_MANY(FIELD_TYPE_UNSIGNED, type, member, NULL)
#define FIELD_SIGNED_ARRAY(type, member) FIELD_MANY(FIELD_TYPE_SIGNED, type, member, NULL)
#define FIELD_DOUBLE_ARRAY(type, member) FIELD_MANY(FIELD_TYPE_DOUBLE, type, member, NULL)
#define FIELD_STRUCT_ARRAY(type, member, schema) FIELD_MANY(FIELD_TYPE_STRUCT, type, member, schema)

/* Appends `value` to `buffer`. */
void codec_encode(codec_buffer *buffer, const struct schema *schema, const void *value);

/* Overwrites `value`. The input must be one struct and nothing more. After a failure there is
 * nothing to release. */
bool codec_decode(struct bytes input, const struct schema *schema, void *value,
                  struct error *error);

/* Frees the lists of a decoded value. Values without lists do not need it. */
void codec_release(const struct schema *schema, void *value);
