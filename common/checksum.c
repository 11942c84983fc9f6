#include "common/checksum.h"

#include "common/random.h"
#include "common/shape.h"

#include <xxhash.h>
/* Where the library has it, this makes XXH3 use the processor's widest vectors. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

uint64_t checksum_chunk(const void *bytes, int64_t size)
{
    return XXH3_64bits(bytes, (size_t)size);
}

uint64_t checksum_fold(uint64_t block, uint64_t chunk)
{
    return random_mix(block, chunk) | 1;
}

uint64_t checksum_extend(uint64_t block, const void *bytes, int64_t size)
{
    int64_t done = 0;
    do {
        int64_t part = smaller(CHUNK_SIZE, size - done);
        block = checksum_fold(block, checksum_chunk((const char *)bytes + done, part));
        done += part;
    } while (done < size);
    return block;
}
