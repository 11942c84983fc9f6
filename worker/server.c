/* Blocks going out, as far as they have come in. A request pins nothing: each chunk is looked up
 * afresh, and one that is on disk is read from there without loading the block. */
#include "worker/worker.h"

#include "common/file.h"

#include <stdlib.h>

enum {
    WINDOW = 4 * CHUNK_SIZE
};

/* Part of a spilled block. */
struct window {
    struct serving *serving; /* NULL if it ended during the read */
    int64_t offset, size;
    bool reading;
    char bytes[WINDOW];
};

void server_offer(struct worker *worker, struct block_name name)
{
    for (size_t i = 0; i < worker->servings.count; i++)
        if (block_name_equal(worker->servings.items[i]->name, name))
            serving_wake(worker->servings.items[i]);
}

bool server_is_sending(const struct worker *worker, struct block_name name)
{
    for (size_t i = 0; i < worker->servings.count; i++)
        if (block_name_equal(worker->servings.items[i]->name, name))
            return true;
    return false;
}

void server_requested(void *owner, struct serving *serving)
{
    struct worker *worker = owner;
    *ARRAY_PUSH(&worker->servings) = serving;
}

static void close_window(struct serving *serving)
{
    struct window *window = serving->context;
    if (window != NULL && window->reading)
        window->serving = NULL;
    else
        free(window);
    serving->context = NULL;
}

void server_served(void *owner, struct serving *serving)
{
    struct worker *worker = owner;
    for (size_t i = 0; i < worker->servings.count; i++)
        if (worker->servings.items[i] == serving)
            worker->servings.items[i] = worker->servings.items[--worker->servings.count];
    close_window(serving);
    if (serving->name.position > 0 && !worker->stopping)
        worker_wake(worker); /* a task may have waited to change the state */
}

static bool read_window(struct disk_request *request)
{
    return file_read_at(request->block->scratch, request->bytes, request->size, request->offset,
                        &request->error);
}

static void window_read(struct disk_request *request)
{
    struct window *window = request->context;
    window->reading = false;
    window->size = request->succeeded ? request->size : 0;
    if (window->serving != NULL)
        serving_wake(window->serving);
    else
        free(window);
    if (!request->succeeded && !request->block->dropped)
        worker_lose(request->worker, request->block, request->error.message);
}

static enum supply supply_from_disk(struct worker *worker, struct stored_block *block,
                                    struct serving *serving, int64_t size, const void **bytes)
{
    if (serving->context == NULL)
        serving->context = memory_allocate(1, sizeof(struct window));
    struct window *window = serving->context;
    if (window->reading)
        return SUPPLY_SOON;
    if (serving->sent + size <= window->offset + window->size) {
        *bytes = window->bytes + (serving->sent - window->offset);
        return SUPPLY_READY;
    }
    window->serving = serving;
    window->offset = serving->sent;
    window->reading = true;
    disk_submit(worker,
                (struct disk_request){.block = block,
                                      .run = read_window,
                                      .ended = window_read,
                                      .context = window,
                                      .offset = serving->sent,
                                      .size = smaller(WINDOW, block->received - serving->sent),
                                      .bytes = window->bytes});
    return SUPPLY_SOON;
}

enum supply server_supply(void *owner, struct serving *serving, int64_t size, const void **bytes)
{
    struct worker *worker = owner;
    struct stored_block *block = store_find(&worker->store, serving->name);
    if (block == NULL)
        return serving->sent > 0 ? SUPPLY_FAILED : SUPPLY_LATER;
    if (block->size != serving->size || block->in_task || block->lent)
        return SUPPLY_FAILED;
    if (serving->sent + size > block->received)
        return SUPPLY_LATER;
    serving->checksum = block->checksum;
    enum supply supply = SUPPLY_READY;
    if (block_in_memory(block))
        *bytes = block->buffer.bytes + serving->sent;
    else
        supply = supply_from_disk(worker, block, serving, size, bytes);
    worker->totals.bytes_sent += supply == SUPPLY_READY ? size : 0;
    return supply;
}
