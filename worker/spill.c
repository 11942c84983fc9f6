/* Keeps memory within the budget, by moving blocks to scratch extents and back. */
#include "worker/worker.h"

#include <errno.h>
#include <stdlib.h>

enum {
    SMALLEST_SHELVED = 1 << 20,
    /* Finding victims takes a pass over all blocks, so one block in this many goes at once, */
    BLOCKS_PER_VICTIM = 256,
    DISTANT_RANKS = 256, /* but none that is needed within so many tasks. */
};

static bool can_evict(const struct stored_block *block)
{
    return block->complete && block->buffer.bytes != NULL && block->pins == 0;
}

void spill_release_copies(struct worker *worker)
{
    for (size_t i = 0; i < worker->store.all.count; i++)
        if (can_evict(worker->store.all.items[i]))
            block_store_release_scratch(&worker->store, worker->store.all.items[i]);
}

int spill_reserve(struct worker *worker, struct stored_block *block)
{
    if (scratch_space_room(&worker->store.scratch) < block->size)
        spill_release_copies(worker);
    return scratch_space_reserve(&worker->store.scratch, block->size, &block->scratch);
}

static void saved(struct disk_request *request)
{
    struct worker *worker = request->worker;
    struct stored_block *block = request->block;
    worker->saving_bytes -= block->buffer.charge;
    block->motion = BLOCK_AT_REST;
    if (!request->succeeded) {
        block_store_release_scratch(&worker->store, block);
        if (!request->optional && !block->dropped)
            worker_give_up_spilling(worker, block->name.job, request->cause);
        return;
    }
    block->saved = true;
    block->shelved = request->run == scratch_save_directly;
    block->checksum = block->checksum != 0 ? block->checksum : request->checksum;
    if (block->pins == 1)
        buffers_give(&worker->store.buffers, &block->buffer);
}

/* Returns 0 or an errno. */
static int evict(struct worker *worker, struct stored_block *block, bool shelving)
{
    if (block->saved || block->lent) {
        buffers_give(&worker->store.buffers, &block->buffer);
        return 0;
    }
    int cause = spill_reserve(worker, block);
    if (cause != 0)
        return cause;
    block->motion = BLOCK_SAVING;
    worker->saving_bytes += block->buffer.charge;
    disk_submit(worker,
                (struct disk_request){.block = block,
                                      .run = shelving ? scratch_save_directly : scratch_save,
                                      .optional = shelving,
                                      .ended = saved,
                                      .size = block->size,
                                      .bytes = block->buffer.bytes});
    return 0;
}

void spill_shelve(struct worker *worker, struct stored_block *block)
{
    /* If this fails, the block just stays in memory. */
    if (block != NULL && can_evict(block) && block->size >= SMALLEST_SHELVED &&
        block->checksum != 0 &&
        (block->saved || block->size <= scratch_space_room(&worker->store.scratch)))
        evict(worker, block, true);
}

/* Of blocks that no queued task needs: one that is on disk already, then a finished one, then a
 * state, which would be written again after its next step. */
static int dearness(const struct stored_block *block)
{
    return block->saved || block->lent ? 0 : block->name.position == 0 ? 1 : 2;
}

/* The best victim comes first. */
static int compare_victims(const void *first, const void *second)
{
    const struct stored_block *a = *(struct stored_block *const *)first;
    const struct stored_block *b = *(struct stored_block *const *)second;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    if (dearness(a) != dearness(b))
        return dearness(a) - dearness(b);
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

bool spill_is_short_of(const struct worker *worker, int64_t bytes)
{
    return store_room(&worker->store) + worker->saving_bytes < bytes;
}

/* Returns false if it had to give a job up. */
static bool evict_for(struct worker *worker, int64_t bytes, int64_t rank)
{
    const struct block_store *store = &worker->store;
    struct stored_block **victims = memory_allocate(store->all.count, sizeof *victims);
    size_t count = 0;
    for (size_t i = 0; i < store->all.count; i++)
        if (can_evict(store->all.items[i]) && store->all.items[i]->rank > rank)
            victims[count++] = store->all.items[i];
    qsort(victims, count, sizeof *victims, compare_victims);
    size_t batch = store->all.count / BLOCKS_PER_VICTIM;
    int cause = 0;
    for (size_t i = 0; cause == 0 && i < count; i++) {
        if (!spill_is_short_of(worker, bytes) &&
            (i >= batch || victims[i]->rank < rank + DISTANT_RANKS))
            break;
        cause = evict(worker, victims[i], false);
        if (cause != 0)
            worker_give_up_spilling(worker, victims[i]->name.job, cause);
    }
    free(victims);
    return cause == 0;
}

bool spill_make_room(struct worker *worker, int64_t bytes, int64_t rank)
{
    if (!evict_for(worker, bytes, rank))
        return false;
    /* Only fetches hold the memory now, and one may wait for an upload, or for a block that this
     * very task is to make again. */
    if (spill_is_short_of(worker, bytes) && worker->staged.count == 0 &&
        worker->disk_requests == 0) {
        fetcher_divert(worker);
        return false;
    }
    return store_room(&worker->store) >= bytes;
}

static bool load_lent(struct disk_request *request)
{
    const struct stored_block *block = request->block;
    errno = 0; /* a file that ends too early sets none */
    bool done = matrix_file_read(&block->lent_file, block->area, (double *)request->bytes,
                                 matrix_area_shape(block->lent_file.layout, block->area).stride,
                                 &request->error);
    request->cause = done ? 0 : errno;
    return done;
}

static void loaded(struct disk_request *request)
{
    struct stored_block *block = request->block;
    if (request->succeeded || block->dropped) {
        block->motion = BLOCK_AT_REST;
    } else if (block->lent) {
        error_prefix(&request->error, "the input");
        worker_give_up(request->worker, block->name.job, request->error.message);
    } else {
        worker_lose(request->worker, block, request->error.message);
    }
}

void spill_load(struct worker *worker, struct stored_block *block)
{
    block->buffer = buffers_take(&worker->store.buffers, block->size);
    if (block->buffer.bytes == NULL) {
        worker_give_up_for_memory(worker, block->name.job);
        return;
    }
    /* A block that is wanted a second time is worth its place in the page cache. */
    bool (*load)(struct disk_request *) = block->lent      ? load_lent
                                          : block->shelved ? scratch_load_directly
                                                           : scratch_load;
    block->shelved = false;
    block->motion = BLOCK_LOADING;
    disk_submit(worker, (struct disk_request){.block = block,
                                              .run = load,
                                              .ended = loaded,
                                              .size = block->size,
                                              .bytes = block->buffer.bytes});
}
