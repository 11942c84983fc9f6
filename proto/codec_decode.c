/* msgpack-c's unpacker allocates whatever an element count claims, so the input is read here,
 * straight into the struct. */
#include "proto/codec.h"

#include <stdlib.h>
#include <string.h>

enum {
    TAG_SHORT_ARRAY = 0x90,
    TAG_SHORT_TEXT = 0xa0,
    TAG_FALSE = 0xc2,
    TAG_TRUE = 0xc3,
    TAG_BYTES = 0xc4,
    TAG_DOUBLE = 0xcb,
    TAG_UNSIGNED = 0xcc,
    TAG_SIGNED = 0xd0,
    TAG_TEXT = 0xd9,
    TAG_ARRAY = 0xdc,
    TAG_SHORT_NEGATIVE = 0xe0,
};

/* Reading past the end, or anything unexpected, yields zeros and clears `valid`. */
struct reader {
    const unsigned char *next, *end;
    bool valid;
};

static uint64_t require(struct reader *reader, bool condition, uint64_t value)
{
    reader->valid &= condition;
    return reader->valid ? value : 0;
}

static const unsigned char *take(struct reader *reader, size_t *size)
{
    *size = require(reader, *size <= (size_t)(reader->end - reader->next), *size);
    reader->next += *size;
    return reader->next - *size;
}

static uint64_t read_big_endian(struct reader *reader, size_t size)
{
    const unsigned char *bytes = take(reader, &size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* The number after one of the `tags` tags from `first`, whose widths double from `width` bytes. */
static uint64_t read_after_tag(struct reader *reader, uint64_t tag, uint64_t first, uint64_t tags,
                               size_t width)
{
    return require(reader, tag - first < tags, 1) ? read_big_endian(reader, width << (tag - first))
                                                  : 0;
}

static size_t read_array_length(struct reader *reader, uint64_t most)
{
    uint64_t tag = read_big_endian(reader, 1), length = tag - TAG_SHORT_ARRAY;
    if (length >= 16)
        length = read_after_tag(reader, tag, TAG_ARRAY, 2, 2);
    return require(reader, length <= most, length);
}

static void read_integer(struct reader *reader, const struct field *field, void *place)
{
    uint64_t tag = read_big_endian(reader, 1), value = tag;
    bool negative = tag >= TAG_SHORT_NEGATIVE;
    if (negative) {
        value -= 256;
    } else if (tag - TAG_SIGNED < 4) {
        uint64_t sign = UINT64_C(1) << ((8 << (tag - TAG_SIGNED)) - 1);
        value = read_after_tag(reader, tag, TAG_SIGNED, 4, 1);
        negative = (value & sign) != 0;
        value = (value ^ sign) - sign;
    } else if (tag >= 128) {
        value = read_after_tag(reader, tag, TAG_UNSIGNED, 4, 1);
    }
    uint64_t widest = UINT64_MAX >> (64 - 8 * field->size);
    bool fits = field->type == FIELD_TYPE_SIGNED
                    ? (negative ? ~value : value) <= widest / 2
                    : !negative && value <= widest && value <= field->most;
    value = require(reader, fits, value);
    if (field->size == 8)
        *(uint64_t *)place = value;
    else if (field->size == 4)
        *(uint32_t *)place = (uint32_t)value;
    else if (field->size == 2)
        *(uint16_t *)place = (uint16_t)value;
    else
        *(uint8_t *)place = (uint8_t)value;
}

static void read_text(struct reader *reader, const struct field *field, char *place)
{
    uint64_t tag = read_big_endian(reader, 1);
    size_t length = tag - TAG_SHORT_TEXT;
    if (length >= 32)
        length = read_after_tag(reader, tag, TAG_TEXT, 3, 1);
    length = require(reader, length < field->size, length);
    const unsigned char *text = take(reader, &length);
    memcpy(place, text, length);
    require(reader, strlen(place) == length, 0);
}

static void read_struct(struct reader *reader, const struct schema *schema, char *value);

static void read_list(struct reader *reader, const struct field *field, void *place)
{
    struct codec_list list = {0};
    size_t length = read_array_length(reader, field->most), size = field->schema->size;
    while (list.count < length && reader->valid) {
        list.items = memory_reserve(list.items, &list.capacity, list.count + 1, size);
        read_struct(reader, field->schema, memset(list.items + list.count++ * size, 0, size));
    }
    memcpy(place, &list, sizeof list);
}

static void read_element(struct reader *reader, const struct field *field, void *place)
{
    struct bytes *bytes = place;
    uint64_t bits;
    switch (field->type) {
    case FIELD_TYPE_UNSIGNED:
    case FIELD_TYPE_SIGNED:
        read_integer(reader, field, place);
        break;
    case FIELD_TYPE_BOOL:
        bits = read_big_endian(reader, 1);
        *(bool *)place = require(reader, bits == TAG_FALSE || bits == TAG_TRUE, bits == TAG_TRUE);
        break;
    case FIELD_TYPE_DOUBLE:
        bits = read_after_tag(reader, read_big_endian(reader, 1), TAG_DOUBLE, 1, 8);
        memcpy(place, &bits, sizeof bits);
        break;
    case FIELD_TYPE_TEXT:
        read_text(reader, field, place);
        break;
    case FIELD_TYPE_BYTES:
        bytes->size = read_after_tag(reader, read_big_endian(reader, 1), TAG_BYTES, 3, 1);
        bytes->data = take(reader, &bytes->size);
        break;
    case FIELD_TYPE_STRUCT:
        read_struct(reader, field->schema, place);
        break;
    case FIELD_TYPE_LIST:
        read_list(reader, field, place);
        break;
    }
}

static void read_struct(struct reader *reader, const struct schema *schema, char *value)
{
    size_t present = read_array_length(reader, schema->field_count);
    for (const struct field *field = schema->fields; field < schema->fields + present; field++) {
        size_t count = field->count > 0 ? read_array_length(reader, field->count) : 1;
        for (size_t i = 0; i < count; i++)
            read_element(reader, field, value + field->offset + i * field->size);
    }
}

bool codec_decode(struct bytes input, const struct schema *schema, void *value, struct error *error)
{
    memset(value, 0, schema->size);
    if (input.size > 0) {
        const unsigned char *start = input.data;
        struct reader reader = {start, start + input.size, true};
        read_struct(&reader, schema, value);
        if (reader.valid && reader.next == reader.end)
            return true;
        codec_release(schema, value);
    }
    return error_set(error, STATUS_FAILED, "malformed message");
}

void codec_release(const struct schema *schema, void *value)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        char *place = (char *)value + field->offset;
        if (field->type == FIELD_TYPE_STRUCT) {
            for (size_t k = 0; k == 0 || k < field->count; k++)
                codec_release(field->schema, place + k * field->size);
        } else if (field->type == FIELD_TYPE_LIST) {
            struct codec_list list;
            memcpy(&list, place, sizeof list);
            for (size_t k = 0; k < list.count; k++)
                codec_release(field->schema, list.items + k * field->schema->size);
            free(list.items);
            memset(place, 0, sizeof list);
        }
    }
}
