#include "common/heap.h"

#include "common/memory.h"

#include <assert.h>
#include <stdbool.h>

static bool before(struct heap_entry first, struct heap_entry second)
{
    return first.key != second.key ? first.key < second.key : first.value < second.value;
}

void heap_push(struct heap *heap, uint64_t key, uint64_t value)
{
    struct heap_entry entry = {key, value};
    size_t place = heap->count;
    *ARRAY_PUSH(heap) = entry;
    for (; place > 0 && before(entry, heap->items[(place - 1) / 2]); place = (place - 1) / 2)
        heap->items[place] = heap->items[(place - 1) / 2];
    heap->items[place] = entry;
}

struct heap_entry heap_pop(struct heap *heap)
{
    assert(heap->count > 0);
    struct heap_entry least = heap->items[0];
    struct heap_entry entry = heap->items[--heap->count];
    size_t place = 0;
    for (size_t child = 1; child < heap->count; child = 2 * place + 1) {
        if (child + 1 < heap->count && before(heap->items[child + 1], heap->items[child]))
            child++;
        if (!before(heap->items[child], entry))
            break;
        heap->items[place] = heap->items[child];
        place = child;
    }
    heap->items[place] = entry;
    return least;
}
