/* Memory for blocks. Large buffers are mapped on huge pages and used again, because
 * the first touch of a page costs more than copying it. Spares never raise the process above the
 * most that was in use at once. For the loop's thread. */
#pragma once

#include "worker/core/port.h"

enum {
    PAGE_SIZE_BYTES = 4096,
    SPARE_BUFFER_LIMIT = 128
};

struct buffers {
    int64_t used, spare_bytes;
    int64_t peak; /* of `used`, since the last trim; used + spare_bytes never passes it */
    struct buffer spares[SPARE_BUFFER_LIMIT];
    int spare_count;
};

/* The bytes are NULL if the system refuses. */
struct buffer buffers_take(struct buffers *buffers, int64_t size);

/* Empties `buffer`, which may be empty already. */
void buffers_give(struct buffers *buffers, struct buffer *buffer);

/* Returns the spares to the system. */
void buffers_trim(struct buffers *buffers);
