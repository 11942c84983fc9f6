/* Keeps memory within the budget, by moving blocks to scratch files and back. */
#include "worker/worker.h"

enum {
    SMALLEST_SHELVED = 1 << 20,
};

static void saved(struct disk_request *request)
{
    struct worker *worker = request->worker;
    struct stored_block *block = request->block;
    worker->saving_bytes -= block->buffer.capacity;
    block->motion = BLOCK_AT_REST;
    if (!request->succeeded) {
        store_close_scratch(&worker->store, block);
        error_prefix(&request->error, "scratch directory %s", worker->store.directory);
        if (request->run != scratch_save_directly && !block->dropped)
            worker_give_up(worker, block->name.job, request->error.message);
        return;
    }
    block->saved = true;
    block->shelved = request->run == scratch_save_directly;
    block->checksum = block->checksum != 0 ? block->checksum : request->checksum;
    if (block->pins == 1)
        buffers_give(&worker->store.buffers, &block->buffer);
}

static bool evict(struct worker *worker, struct stored_block *block,
                  bool (*save)(struct disk_request *), struct error *error)
{
    if (block->saved || block->lent) {
        buffers_give(&worker->store.buffers, &block->buffer);
        return true;
    }
    if (!store_open_scratch(&worker->store, block, error))
        return false;
    block->motion = BLOCK_SAVING;
    worker->saving_bytes += block->buffer.capacity;
    disk_submit(worker, (struct disk_request){.block = block,
                                              .run = save,
                                              .ended = saved,
                                              .size = block->size,
                                              .bytes = block->buffer.bytes});
    return true;
}

static bool can_evict(const struct stored_block *block)
{
    return block->complete && block->buffer.bytes != NULL && block->pins == 0;
}

void spill_shelve(struct worker *worker, struct stored_block *block)
{
    struct error ignored; /* the block just stays in memory */
    if (block != NULL && can_evict(block) && block->size >= SMALLEST_SHELVED &&
        block->checksum != 0)
        evict(worker, block, scratch_save_directly, &ignored);
}

/* Of blocks that no queued task needs: one that is on disk already, then a finished one, then a
 * state, which would be written again after its next step. */
static int dearness(const struct stored_block *block)
{
    return block->saved || block->lent ? 0 : block->name.position == 0 ? 1 : 2;
}

static bool is_better_victim(const struct stored_block *first, const struct stored_block *second)
{
    if (first->rank != second->rank)
        return first->rank > second->rank;
    if (dearness(first) != dearness(second))
        return dearness(first) < dearness(second);
    return first->used_at < second->used_at;
}

bool spill_make_room(struct worker *worker, int64_t bytes, int64_t rank)
{
    struct store *store = &worker->store;
    while (store_room(store) + worker->saving_bytes < bytes) {
        struct stored_block *victim = NULL;
        for (size_t i = 0; i < store->all.count; i++) {
            struct stored_block *block = store->all.items[i];
            if (can_evict(block) && block->rank > rank &&
                (victim == NULL || is_better_victim(block, victim)))
                victim = block;
        }
        struct error error;
        if (victim == NULL) {
            /* Only fetches hold the memory now, and one may wait for an upload, or for a block that
             * this very task is to make again. */
            if (worker->staged.count == 0 && worker->disk_requests == 0)
                fetcher_divert(worker);
            return false;
        }
        if (!evict(worker, victim, scratch_save, &error)) {
            worker_give_up(worker, victim->name.job, error.message);
            return false;
        }
    }
    return store_room(store) >= bytes;
}

static bool load_lent(struct disk_request *request)
{
    const struct stored_block *block = request->block;
    return matrix_file_read(&block->lent_file, block->area, (double *)request->bytes,
                            matrix_area_shape(block->lent_file.layout, block->area).stride,
                            &request->error);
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
        worker_give_up(worker, block->name.job, "the system has no memory left: lower --memory");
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
