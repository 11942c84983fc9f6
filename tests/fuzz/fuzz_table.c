/* An input that ends with a NUL and one more byte takes its options from that byte. */
#include "tests/fuzz/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_options options = reader_options("csv");
    if (size >= 2 && data[size - 2] == '\0') {
        int bits = data[size - 1];
        size -= 2;
        options.header_rows = (bits & 3) - 1;
        options.label_columns = (bits >> 2 & 3) - 1;
        options.delimiter = "\0; :"[bits >> 4 & 3];
        options.decimal_mark = "\0\0.,"[bits >> 6];
        options.missing_zero = options.computed = bits >> 6 == 1;
        options.skip_rows = bits == 0x4f;
    }
    reader_try(data, size, &options);
    return 0;
}
