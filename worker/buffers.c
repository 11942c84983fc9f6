#include "worker/buffers.h"

#include "common/shape.h"
#include "proto/orders.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct buffer remove_spare(struct buffers *buffers, int index)
{
    struct buffer spare = buffers->spares[index];
    buffers->spare_bytes -= spare.capacity;
    buffers->spare_count--;
    for (int i = index; i < buffers->spare_count; i++)
        buffers->spares[i] = buffers->spares[i + 1];
    return spare;
}

/* The oldest goes first, and no more of it than must. */
static void trim_to(struct buffers *buffers, int64_t bytes)
{
    while (buffers->spare_bytes > bytes) {
        struct buffer *oldest = &buffers->spares[0];
        int64_t left = larger(oldest->capacity - (buffers->spare_bytes - bytes), 0);
        left -= left % HUGE_PAGE;
        munmap(oldest->bytes + left, oldest->capacity - left);
        buffers->spare_bytes -= oldest->capacity - left;
        oldest->capacity = left;
        if (left == 0)
            remove_spare(buffers, 0);
    }
}

void buffers_trim(struct buffers *buffers)
{
    trim_to(buffers, 0);
    buffers->peak = buffers->used;
    malloc_trim(0);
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
    return (struct buffer){.bytes = spare->bytes - capacity, .capacity = capacity, .mapped = true};
}

/* Only aligned ranges get huge pages, and keep them when they move. */
static char *map_aligned(int64_t size)
{
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before > 0)
        munmap(start, before);
    munmap(start + before + size, HUGE_PAGE - before);
    madvise(start + before, size, MADV_HUGEPAGE);
    return start + before;
}

static char *map(struct buffer spare, int64_t capacity)
{
    if (spare.bytes == NULL)
        return map_aligned(capacity);
    if (capacity <= spare.capacity &&
        mremap(spare.bytes, spare.capacity, capacity, 0) != MAP_FAILED)
        return spare.bytes;
    char *place = map_aligned(capacity);
    if (place != NULL && mremap(spare.bytes, spare.capacity, capacity,
                                MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED)
        return place;
    /* A move that fails may have unmapped its target, so that is neither used nor freed. */
    munmap(spare.bytes, spare.capacity);
    return map_aligned(capacity);
}

struct buffer buffers_take(struct buffers *buffers, int64_t size)
{
    int64_t charge = block_charge(size);
    bool mapped = size >= SMALLEST_MAPPED;
    int64_t capacity = mapped ? divide_up(charge, getpagesize()) * getpagesize() : charge;
    struct buffer spare = mapped ? take_spare(buffers, capacity) : (struct buffer){0};
    buffers->peak = larger(buffers->peak, buffers->used + capacity);
    trim_to(buffers, buffers->peak - buffers->used - capacity);
    char *bytes = mapped ? map(spare, capacity) : aligned_alloc(64, capacity);
    if (bytes == NULL)
        return (struct buffer){0};
    buffers->used += charge;
    return (struct buffer){bytes, capacity, charge, mapped};
}

void buffers_give(struct buffers *buffers, struct buffer *buffer)
{
    buffers->used -= buffer->charge;
    if (buffer->mapped) {
        if (buffers->spare_count == SPARE_BUFFER_LIMIT)
            trim_to(buffers, buffers->spare_bytes - buffers->spares[0].capacity);
        buffers->spares[buffers->spare_count++] = *buffer;
        buffers->spare_bytes += buffer->capacity;
    } else {
        free(buffer->bytes);
    }
    *buffer = (struct buffer){0};
}
