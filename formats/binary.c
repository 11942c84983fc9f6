#include "formats/binary.h"

#include "formats/encoder.h"
#include "formats/entries.h"
#include "formats/pipeline.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

enum {
    PIECE_ENTRIES = 32 << 10
};

struct unpacking {
    struct reading *reading;
    struct binary_type type;
    int64_t entries;
    double roundoff;     /* of a type narrower than float64; else 0 */
    atomic_bool rounded; /* some entry is not an integer that the type holds exactly */
};

bool binary_type_supported(struct binary_type type)
{
    bool usual = type.size == 2 || type.size == 4 || type.size == 8;
    if (type.kind == 'f')
        return usual || type.size == sizeof(long double);
    if (type.kind == 'i' || type.kind == 'u')
        return usual || type.size == 1;
    return type.kind == 'b' && type.size == 1;
}

static double widen_half(uint16_t bits)
{
    int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    double magnitude = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                       : exponent == 0  ? ldexp(fraction, -24)
                                        : ldexp(0x400 | fraction, exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static void swap_bytes(struct bytes *bytes, int size)
{
    for (char *entry = bytes->items; entry < bytes->items + bytes->count; entry += size)
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char byte = entry[low];
            entry[low] = entry[high];
            entry[high] = byte;
        }
}

#define WIDEN_IF(kind_, stored, convert)                                                           \
    if (type.kind == (kind_) && type.size == sizeof(stored)) {                                     \
        for (int64_t i = 0; i < count; i++)                                                        \
            values[i] = (double)convert(((const stored *)packed)[i]);                              \
        return;                                                                                    \
    }

static void widen(struct binary_type type, const void *packed, int64_t count, double *values)
{
    WIDEN_IF('f', double, +)
    WIDEN_IF('f', float, +)
    WIDEN_IF('f', uint16_t, widen_half)
    WIDEN_IF('f', long double, +)
    WIDEN_IF('i', int8_t, +)
    WIDEN_IF('i', int16_t, +)
    WIDEN_IF('i', int32_t, +)
    WIDEN_IF('i', int64_t, +)
    WIDEN_IF('u', uint8_t, +)
    WIDEN_IF('u', uint16_t, +)
    WIDEN_IF('u', uint32_t, +)
    WIDEN_IF('u', uint64_t, +)
    WIDEN_IF('b', uint8_t, !!)
}

static bool wrong_size(const struct unpacking *unpacking, int64_t found, struct error *error)
{
    struct matrix_layout layout = unpacking->reading->input->file.layout;
    int64_t needed = unpacking->entries * unpacking->type.size;
    const char *advice = unpacking->reading->format->bare
                             ? "check --shape, and use the format raw32 for float32"
                         : found < needed ? "get a whole copy of it"
                                          : "save one array to a file";
    if (found > needed)
        return error_set(error, STATUS_BAD_INPUT,
                         "the file is longer than the %" PRId64 " bytes of its %" PRId64
                         " x %" PRId64 " entries; %s",
                         needed, layout.rows, layout.columns, advice);
    return error_set(error, STATUS_BAD_INPUT,
                     "the file is truncated: %" PRId64 " x %" PRId64 " entries need %" PRId64
                     " bytes, but it holds %" PRId64 "; %s",
                     layout.rows, layout.columns, needed, found, advice);
}

/* The last piece asks for a byte too many, which also has zlib test its checksum. */
static bool take_packed(void *context, struct piece *piece, struct error *error)
{
    const struct unpacking *unpacking = context;
    int64_t first = piece->index * PIECE_ENTRIES, entry = unpacking->type.size;
    size_t size = smaller(PIECE_ENTRIES, unpacking->entries - first) * entry;
    return source_read(&unpacking->reading->source, &piece->input, size + piece->last, error) &&
           (piece->input.count == size ||
            wrong_size(unpacking, first * entry + (int64_t)piece->input.count, error));
}

static bool are_exact_integers(const double *values, int64_t count, double roundoff)
{
    const double limit = 1 / roundoff, shifter = 0x1.8p52; /* adding it rounds to an integer */
    double misses = 0;
#pragma omp simd reduction(+ : misses)
    for (int64_t i = 0; i < count; i++)
        misses +=
            fabs(values[i] + shifter - shifter - values[i]) + (fabs(values[i]) > limit ? 1.0 : 0.0);
    return misses == 0;
}

static bool unpack(void *context, struct piece *piece, struct error *error)
{
    struct unpacking *unpacking = context;
    int64_t first = piece->index * PIECE_ENTRIES;
    int64_t count = (int64_t)piece->input.count / unpacking->type.size;
    double *values = (double *)bytes_room(&piece->output, count * sizeof(double));
    if (unpacking->type.swapped)
        swap_bytes(&piece->input, unpacking->type.size);
    widen(unpacking->type, piece->input.items, count, values);
    if (unpacking->roundoff > 0 && !unpacking->rounded &&
        !are_exact_integers(values, count, unpacking->roundoff))
        unpacking->rounded = true;
    return entries_check(unpacking->reading->input->file.layout, first, count, values, false,
                         error) &&
           reading_store(unpacking->reading, first, values, count, error);
}

bool binary_read(struct reading *reading, struct binary_type type, struct error *error)
{
    struct matrix_file *file = &reading->input->file;
    struct unpacking unpacking = {
        .reading = reading, .type = type, .entries = file->layout.rows * file->layout.columns};
    int64_t remaining = source_remaining(&reading->source);
    if (remaining >= 0 && remaining != unpacking.entries * type.size)
        return wrong_size(&unpacking, remaining, error);
    reading->input->single_precision = type.kind == 'f' && type.size < (int)sizeof(double);
    if (reading->input->single_precision)
        unpacking.roundoff = type.size == 2 ? 0x1p-11 : 0x1p-24;
    unpacking.rounded = reading->options->computed;
    if (remaining >= 0 && type.kind == 'f' && type.size == sizeof(double) && !type.swapped &&
        reading->source.position % sizeof(double) == 0) {
        file->offset = reading->source.position;
        file->descriptor = fcntl(reading->source.descriptor, F_DUPFD_CLOEXEC, 0);
        return file->descriptor >= 0 || error_set(error, STATUS_FAILED, "too many files are open");
    }
    struct pipeline pipeline = {.context = &unpacking,
                                .threads = reading->options->threads,
                                .pieces = divide_up(unpacking.entries, PIECE_ENTRIES),
                                .take = take_packed,
                                .work = unpack};
    if (!reading_spool(reading, error) || !pipeline_run(&pipeline, error))
        return false;
    /* The absolute bound is half the spacing of the subnormal numbers. */
    if (unpacking.roundoff > 0 && unpacking.rounded)
        reading->input->rounding =
            (struct rounding){unpacking.roundoff, type.size == 2 ? 0x1p-25 : 0x1p-150};
    return true;
}

static void pack(const struct encoder *encoder, int64_t first, int64_t count, const double *values,
                 struct bytes *output)
{
    (void)first;
    const struct writing *writing = encoder->writing;
    void *room = bytes_room(output, count * sizeof(double));
    if (writing->integers)
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)room)[i] = llrint(values[i]);
    else if (writing->float32)
        for (int64_t i = 0; i < count; i++)
            ((float *)room)[i] = (float)values[i];
    else
        memcpy(room, values, count * sizeof(double));
    output->count += count * (writing->float32 ? sizeof(float) : sizeof(double));
}

bool binary_write(const struct writing *writing, bool row_major, const char *header,
                  size_t header_size, struct error *error)
{
    struct encoder encoder = {writing, row_major, header, header_size, pack, NULL};
    return encoder_run(&encoder, error);
}

bool raw_read(struct reading *reading, struct error *error)
{
    const struct input_options *options = reading->options;
    if (options->rows == 0)
        return error_set(error, STATUS_BAD_INPUT,
                         "raw binary does not state its shape; give it with --shape RxC");
    struct binary_type type = {'f', reading->format->float32 ? sizeof(float) : sizeof(double),
                               false};
    return reading_set_layout(
               reading,
               (struct matrix_layout){options->rows, options->columns, true, ELEMENT_FLOAT64},
               error) &&
           binary_read(reading, type, error);
}

bool raw_write(const struct writing *writing, struct error *error)
{
    return binary_write(writing, true, "", 0, error);
}
