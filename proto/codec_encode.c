#include "proto/codec.h"

#include <msgpack.h>
#include <string.h>

void codec_append(codec_buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (buffer->count + size > buffer->capacity)
        buffer->items = memory_reserve(buffer->items, &buffer->capacity, buffer->count + size, 1);
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

static int write_packed(void *buffer, const char *bytes, size_t size)
{
    codec_append(buffer, bytes, size);
    return 0;
}

static uint64_t load_unsigned(const void *place, size_t size)
{
    return size == 8   ? *(const uint64_t *)place
           : size == 4 ? *(const uint32_t *)place
           : size == 2 ? *(const uint16_t *)place
                       : *(const uint8_t *)place;
}

static int64_t load_signed(const void *place, size_t size)
{
    return size == 8   ? *(const int64_t *)place
           : size == 4 ? *(const int32_t *)place
           : size == 2 ? *(const int16_t *)place
                       : *(const int8_t *)place;
}

/* Whether the first `count` elements of a field need not travel. */
static bool is_zero(const struct field *field, const char *place, size_t count)
{
    return *place == 0 && (field->type == FIELD_TYPE_TEXT ||
                           memcmp(place, place + 1, count * field->size - 1) == 0);
}

static void pack_struct(msgpack_packer *packer, const struct schema *schema, const char *value);

static void pack_element(msgpack_packer *packer, const struct field *field, const void *place)
{
    const struct bytes *bytes = place;
    struct codec_list list;
    switch (field->type) {
    case FIELD_TYPE_UNSIGNED:
        msgpack_pack_uint64(packer, load_unsigned(place, field->size));
        break;
    case FIELD_TYPE_SIGNED:
        msgpack_pack_int64(packer, load_signed(place, field->size));
        break;
    case FIELD_TYPE_BOOL:
        (*(const bool *)place ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case FIELD_TYPE_DOUBLE:
        msgpack_pack_double(packer, *(const double *)place);
        break;
    case FIELD_TYPE_TEXT:
        msgpack_pack_str_with_body(packer, place, strnlen(place, field->size - 1));
        break;
    case FIELD_TYPE_BYTES:
        msgpack_pack_bin_with_body(packer, bytes->data, bytes->size);
        break;
    case FIELD_TYPE_STRUCT:
        pack_struct(packer, field->schema, place);
        break;
    case FIELD_TYPE_LIST:
        memcpy(&list, place, sizeof list);
        msgpack_pack_array(packer, list.count);
        for (size_t i = 0; i < list.count; i++)
            pack_struct(packer, field->schema, list.items + i * field->schema->size);
        break;
    }
}

static void pack_field(msgpack_packer *packer, const struct field *field, const char *place)
{
    size_t count = 1;
    if (field->count > 0) {
        count = field->count;
        while (count > 0 && is_zero(field, place + (count - 1) * field->size, 1))
            count--;
        msgpack_pack_array(packer, count);
    }
    for (size_t i = 0; i < count; i++)
        pack_element(packer, field, place + i * field->size);
}

static void pack_struct(msgpack_packer *packer, const struct schema *schema, const char *value)
{
    size_t count = schema->field_count;
    for (; count > 0; count--) {
        const struct field *last = &schema->fields[count - 1];
        if (!is_zero(last, value + last->offset, last->count > 0 ? last->count : 1))
            break;
    }
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++)
        pack_field(packer, &schema->fields[i], value + schema->fields[i].offset);
}

void codec_encode(codec_buffer *buffer, const struct schema *schema, const void *value)
{
    msgpack_packer packer;
    msgpack_packer_init(&packer, buffer, write_packed);
    pack_struct(&packer, schema, value);
}
