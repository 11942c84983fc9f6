#include "tests/fuzz/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_options options = reader_options("mtx");
    reader_try(data, size, &options);
    return 0;
}
