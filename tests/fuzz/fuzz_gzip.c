/* Compressed input of no stated format, whose size is not known beforehand. Mutated gzip seldom
 * passes its checksum, so other inputs are compressed here, less as many last bytes as the first
 * byte's two high bits say. */
#include "common/memory.h"
#include "tests/fuzz/reader.h"

#include <stdlib.h>
#include <zlib.h>

enum {
    GZIP_FIRST_BYTE = 0x1f,
    GZIP_SMALL_WINDOW = 9 + 16
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_options options = reader_options(NULL);
    if (size == 0 || data[0] == GZIP_FIRST_BYTE) {
        reader_try(data, size, &options);
        return 0;
    }
    z_stream stream = {.next_in = (Bytef *)data + 1, .avail_in = (uInt)size - 1};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_SMALL_WINDOW, 1, Z_FIXED) != Z_OK)
        abort();
    stream.avail_out = (uInt)deflateBound(&stream, size);
    uint8_t *packed = stream.next_out = memory_allocate(stream.avail_out, 1);
    deflate(&stream, Z_FINISH);
    reader_try(packed, stream.total_out - (data[0] >> 6), &options);
    deflateEnd(&stream);
    free(packed);
    return 0;
}
