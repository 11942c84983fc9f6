#include "worker/buffers.h"

#include "common/shape.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    SMALLEST_MAPPED = 128 << 10,
    HUGE_PAGE = 2 << 20,
    /* From here on, rounding up to whole huge pages wastes under a quarter. */
    SMALLEST_ROUNDED = 4 * HUGE_PAGE,
    /* Spares come to three times the latest one, or this much if that is more. */
    SPARE_BYTES = 16 << 20,
};

int64_t buffers_charge(int64_t size)
{
    int64_t unit = size < SMALLEST_MAPPED    ? 64
                   : size < SMALLEST_ROUNDED ? PAGE_SIZE_BYTES
                                             : HUGE_PAGE;
    return divide_up(larger(size, 1), unit) * unit;
}

static struct buffer remove_spare(struct buffers *buffers, int index)
{
    struct buffer spare = buffers->spares[index];
    buffers->spare_bytes -= spare.capacity;
    buffers->spare_count--;
    for (int i = index; i < buffers->spare_count; i++)
        buffers->spares[i] = buffers->spares[i + 1];
    return spare;
}

static void trim_to(struct buffers *buffers, int64_t bytes)
{
    while (buffers->spare_count > 0 && buffers->spare_bytes > bytes) {
        struct buffer oldest = remove_spare(buffers, 0);
        munmap(oldest.bytes, oldest.capacity);
    }
}

void buffers_trim(struct buffers *buffers)
{
    trim_to(buffers, 0);
}

/* The smallest spare that is large enough, or else the largest. What it has too much stays spare:
 * a panel's pages then serve both of the factors that it is split into. */
static struct buffer take_spare(struct buffers *buffers, int64_t capacity)
{
    int best = -1;
    for (int i = 0; i < buffers->spare_count; i++) {
        int64_t size = buffers->spares[i].capacity;
        int64_t best_size = best < 0 ? 0 : buffers->spares[best].capacity;
        /* A small cut would leave a large spare out of step with its huge pages. */
        if (capacity % HUGE_PAGE != 0 && size >= SMALLEST_ROUNDED)
            continue;
        if (best_size < capacity ? size > best_size : size >= capacity && size <= best_size)
            best = i;
    }
    if (best < 0)
        return (struct buffer){0};
    struct buffer *spare = &buffers->spares[best];
    if (spare->capacity < capacity + SMALLEST_MAPPED)
        return remove_spare(buffers, best);
    spare->bytes += capacity;
    spare->capacity -= capacity;
    buffers->spare_bytes -= capacity;
    return (struct buffer){spare->bytes - capacity, capacity, true};
}

static char *map(struct buffer spare, int64_t capacity)
{
    if (spare.capacity == capacity)
        return spare.bytes;
    char *bytes =
        spare.bytes != NULL
            ? mremap(spare.bytes, spare.capacity, capacity, MREMAP_MAYMOVE)
            : mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes != MAP_FAILED) {
        madvise(bytes, capacity, MADV_HUGEPAGE);
        return bytes;
    }
    if (spare.bytes != NULL)
        munmap(spare.bytes, spare.capacity);
    return NULL;
}

struct buffer buffers_take(struct buffers *buffers, int64_t size)
{
    int64_t capacity = buffers_charge(size);
    assert(capacity <= buffers->budget - buffers->used);
    bool mapped = size >= SMALLEST_MAPPED;
    struct buffer spare = mapped ? take_spare(buffers, capacity) : (struct buffer){0};
    trim_to(buffers, buffers->budget - buffers->used - capacity);
    char *bytes = mapped ? map(spare, capacity) : aligned_alloc(64, capacity);
    if (bytes == NULL)
        return (struct buffer){0};
    buffers->used += capacity;
    return (struct buffer){bytes, capacity, mapped};
}

void buffers_give(struct buffers *buffers, struct buffer *buffer)
{
    buffers->used -= buffer->capacity;
    if (buffer->mapped) {
        trim_to(buffers, buffers->spare_count < SPARE_BUFFER_LIMIT
                             ? larger(2 * buffer->capacity, SPARE_BYTES - buffer->capacity)
                             : smaller(buffers->spare_bytes - 1, SPARE_BYTES));
        buffers->spares[buffers->spare_count++] = *buffer;
        buffers->spare_bytes += buffer->capacity;
    } else {
        free(buffer->bytes);
    }
    *buffer = (struct buffer){0};
}
