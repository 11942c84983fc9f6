#include "worker/store.h"

#include "common/paths.h"
#include "common/random.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct stored_block **bucket_of(const struct store *store, struct block_name name)
{
    uint64_t hash = random_mix(name.job ^ name.version, (uint64_t)name.index << 32 | name.position);
    return &store->buckets[hash % store->bucket_count];
}

static void link_block(struct store *store, struct stored_block *block)
{
    struct stored_block **bucket = bucket_of(store, block->name);
    block->next = *bucket;
    *bucket = block;
}

static void unlink_block(struct store *store, const struct stored_block *block)
{
    struct stored_block **link = bucket_of(store, block->name);
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
}

struct stored_block *store_find(const struct store *store, struct block_name name)
{
    struct stored_block *block = store->all.count > 0 ? *bucket_of(store, name) : NULL;
    while (block != NULL && !block_name_equal(block->name, name))
        block = block->next;
    return block;
}

struct stored_block *store_add(struct store *store, struct block_name name, int64_t size)
{
    if (store->all.count >= store->bucket_count) {
        free(store->buckets);
        store->bucket_count = 4 * store->all.count + 64;
        store->buckets = memory_allocate(store->bucket_count, sizeof *store->buckets);
        for (size_t i = 0; i < store->all.count; i++)
            link_block(store, store->all.items[i]);
    }
    struct stored_block *block = memory_allocate(1, sizeof *block);
    *block = (struct stored_block){.name = name,
                                   .size = size,
                                   .scratch = -1,
                                   .used_at = ++store->clock,
                                   .place = store->all.count};
    *ARRAY_PUSH(&store->all) = block;
    link_block(store, block);
    return block;
}

void store_rename(struct store *store, struct stored_block *block, struct block_name name)
{
    unlink_block(store, block);
    block->name = name;
    link_block(store, block);
}

static void release(struct store *store, struct stored_block *block)
{
    if (!block->dropped || block->pins > 0)
        return;
    buffers_give(&store->buffers, &block->buffer);
    store_close_scratch(store, block);
    free(block);
}

void store_drop(struct store *store, struct stored_block *block)
{
    if (block->dropped)
        return;
    unlink_block(store, block);
    struct stored_block *last = store->all.items[--store->all.count];
    store->all.items[block->place] = last;
    last->place = block->place;
    block->dropped = true;
    release(store, block);
}

void store_unpin(struct store *store, struct stored_block *block)
{
    block->pins--;
    block->used_at = ++store->clock;
    release(store, block);
}

bool store_open_scratch(struct store *store, struct stored_block *block, struct error *error)
{
    if (!paths_make_directory(store->directory, error))
        return error_wrap(error, "no scratch directory");
    /* Named for an instant, because network file systems lack O_TMPFILE. */
    char *path = memory_format("%s/block-XXXXXX", store->directory);
    block->scratch = mkostemp(path, O_CLOEXEC);
    bool opened =
        block->scratch >= 0 ||
        error_set(error, STATUS_FAILED, "cannot make a scratch file in %s: %s%s", store->directory,
                  strerror(errno), errno == EMFILE ? "; raise `ulimit -Hn` or --block-size" : "");
    if (opened) {
        unlink(path);
        store->disk_used += block->size;
        store->disk_peak = larger(store->disk_peak, store->disk_used);
    }
    free(path);
    return opened;
}

static void closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(request);
}

void store_close_scratch(struct store *store, struct stored_block *block)
{
    if (block->scratch < 0)
        return;
    /* Freeing a large file's pages takes a while. */
    uv_fs_close(store->loop, memory_allocate(1, sizeof(uv_fs_t)), block->scratch, closed);
    store->disk_used -= block->size;
    block->scratch = -1;
    block->saved = block->shelved = false;
}

void store_clear(struct store *store)
{
    while (store->all.count > 0)
        store_drop(store, store->all.items[0]);
    buffers_trim(&store->buffers);
    free(store->all.items);
    free(store->buckets);
    *store = (struct store){.loop = store->loop};
}
