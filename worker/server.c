/* Blocks going out, as far as they have come in. A request pins nothing: each chunk is looked up
 * afresh, and one that is on disk is read from there without loading the block. */
#include "worker/worker.h"

#include "common/random.h"

#include <stdlib.h>

enum {
    WINDOW = 4 * CHUNK_SIZE
};

/* Part of a spilled block. */
struct window {
    struct serving *serving; /* NULL if it ended during the read */
    int64_t offset, size;
    bool reading;
    char bytes[];
};

/* The context of a serving. */
struct sending {
    struct serving *serving;
    struct window *window;
    struct hash_entry by_name;
};

static uint64_t key_of(struct block_name name)
{
    return random_mix(name.job ^ name.version, (uint64_t)name.index << 32 | name.position);
}

/* The first sending of that block from `sending` on. */
static struct sending *next_of(struct sending *sending, struct block_name name)
{
    while (sending != NULL && !block_name_equal(sending->serving->name, name))
        sending = hash_table_next(&sending->by_name);
    return sending;
}

static struct sending *first_of(const struct worker *worker, struct block_name name)
{
    return next_of(hash_table_find(&worker->sendings, key_of(name)), name);
}

void server_offer(struct worker *worker, struct block_name name)
{
    for (struct sending *sending = first_of(worker, name); sending != NULL;
         sending = next_of(hash_table_next(&sending->by_name), name))
        serving_wake(sending->serving);
}

bool server_is_sending(const struct worker *worker, struct block_name name)
{
    return first_of(worker, name) != NULL;
}

void server_requested(void *owner, struct serving *serving)
{
    struct worker *worker = owner;
    struct sending *sending = serving->context = memory_allocate(1, sizeof *sending);
    sending->serving = serving;
    hash_table_add(&worker->sendings, &sending->by_name, key_of(serving->name), sending);
}

void server_served(void *owner, struct serving *serving)
{
    struct worker *worker = owner;
    struct sending *sending = serving->context;
    hash_table_remove(&worker->sendings, &sending->by_name);
    if (sending->window != NULL && sending->window->reading)
        sending->window->serving = NULL;
    else
        free(sending->window);
    free(sending);
    if (serving->name.position > 0 && !worker->stopping)
        worker_wake(worker); /* a task may have waited to change the state */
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
    struct sending *sending = serving->context;
    if (sending->window == NULL)
        sending->window = memory_allocate(1, sizeof(struct window) + smaller(WINDOW, block->size));
    struct window *window = sending->window;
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
                                      .run = scratch_load_part,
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
    struct stored_block *block = block_store_find(&worker->store, serving->name);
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
