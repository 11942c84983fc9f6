/* Checksums of blocks. A block is cut into chunks of CHUNK_SIZE bytes, the last one shorter; an
 * empty block is one empty chunk. Any thread may call these. */
#pragma once

#include <stdint.h>

enum {
    CHUNK_SIZE = 256 << 10
};

/* XXH3. */
uint64_t checksum_chunk(const void *bytes, int64_t size);

/* Adds the next chunk's checksum to a block's, which starts as 0. The result is never 0. */
uint64_t checksum_fold(uint64_t block, uint64_t chunk);

/* Folds in the chunks of `size` bytes that begin at a chunk's boundary. */
uint64_t checksum_extend(uint64_t block, const void *bytes, int64_t size);
