#include "worker/block_store.h"

#include "common/random.h"

#include <stdlib.h>

static void link_block(struct block_store *store, struct stored_block *block)
{
    hash_table_add(&store->by_index, &block->by_index,
                   random_mix(block->name.job, block->name.index), block);
}

struct stored_block *block_store_find(const struct block_store *store, struct block_name name)
{
    struct stored_block *block =
        hash_table_find(&store->by_index, random_mix(name.job, name.index));
    while (block != NULL && !block_name_equal(block->name, name))
        block = hash_table_next(&block->by_index);
    return block;
}

struct stored_block *block_store_find_state(const struct block_store *store, uint64_t job,
                                            uint32_t chain)
{
    struct stored_block *block = hash_table_find(&store->by_index, random_mix(job, chain));
    while (block != NULL &&
           (block->name.job != job || block->name.index != chain || block->name.position == 0))
        block = hash_table_next(&block->by_index);
    return block;
}

struct stored_block *block_store_add(struct block_store *store, struct block_name name,
                                     int64_t size)
{
    struct stored_block *block = memory_allocate(1, sizeof *block);
    *block = (struct stored_block){
        .name = name, .size = size, .used_at = ++store->clock, .place = store->all.count};
    *ARRAY_PUSH(&store->all) = block;
    link_block(store, block);
    return block;
}

void block_store_rename(struct block_store *store, struct stored_block *block,
                        struct block_name name)
{
    hash_table_remove(&store->by_index, &block->by_index);
    block->name = name;
    link_block(store, block);
}

static void release(struct block_store *store, struct stored_block *block)
{
    if (!block->dropped || block->pins > 0)
        return;
    buffers_give(&store->buffers, &block->buffer);
    block_store_release_scratch(store, block);
    free(block);
}

void block_store_drop(struct block_store *store, struct stored_block *block)
{
    if (block->dropped)
        return;
    hash_table_remove(&store->by_index, &block->by_index);
    struct stored_block *last = store->all.items[--store->all.count];
    store->all.items[block->place] = last;
    last->place = block->place;
    block->dropped = true;
    release(store, block);
}

void block_store_unpin(struct block_store *store, struct stored_block *block)
{
    block->pins--;
    block->used_at = ++store->clock;
    release(store, block);
}

void block_store_release_scratch(struct block_store *store, struct stored_block *block)
{
    scratch_space_release(&store->scratch, &block->scratch);
    block->saved = block->shelved = false;
}

void block_store_clear(struct block_store *store)
{
    while (store->all.count > 0)
        block_store_drop(store, store->all.items[0]);
    buffers_trim(&store->buffers);
    free(store->all.items);
    free(store->by_index.buckets);
}
