/* The blocks that a worker holds, in memory, on disk or both. For the loop's thread. */
#pragma once

#include "common/matrix_file.h"
#include "common/memory.h"
#include "proto/task.h"
#include "worker/buffers.h"

#include <uv.h>

enum block_motion {
    BLOCK_AT_REST,
    BLOCK_SAVING,
    BLOCK_LOADING
};

struct stored_block {
    struct block_name name;
    int64_t size;
    int64_t received; /* bytes that are valid */
    bool complete;
    uint64_t checksum; /* 0 if not known */
    uint64_t stamp;    /* these two only if it was made here */
    struct outcome outcome;

    struct buffer buffer;
    int scratch;  /* its nameless file, or -1 */
    bool saved;   /* the scratch file has the `received` bytes */
    bool shelved; /* and the page cache has none of them */
    bool lent;    /* it is `area` of `lent_file` */
    struct matrix_file lent_file;
    struct rectangle area;
    enum block_motion motion;

    int pins;     /* while there are any, it stays in memory and is not freed */
    bool dropped; /* it has left the store, and goes with its last pin */
    bool in_task; /* a task is changing it */
    uint64_t used_at;
    int64_t rank; /* of the first queued task that needs it; set while looking for room */
    struct fetch *fetch;
    struct stored_block *next; /* in its bucket */
    size_t place;              /* in `all` */
};

struct store {
    uv_loop_t *loop;
    const char *directory;
    struct buffers buffers;
    int64_t disk_used, disk_peak;
    uint64_t clock;
    ARRAY(struct stored_block *) all;
    struct stored_block **buckets;
    size_t bucket_count;
};

static inline bool block_name_equal(struct block_name first, struct block_name second)
{
    return first.job == second.job && first.index == second.index &&
           first.position == second.position && first.version == second.version;
}

static inline bool block_in_memory(const struct stored_block *block)
{
    return block->buffer.bytes != NULL && block->motion != BLOCK_LOADING;
}

static inline int64_t store_room(const struct store *store)
{
    return store->buffers.budget - store->buffers.used;
}

struct stored_block *store_find(const struct store *store, struct block_name name);

/* A block without content. No other may have its name. */
struct stored_block *store_add(struct store *store, struct block_name name, int64_t size);

void store_rename(struct store *store, struct stored_block *block, struct block_name name);
void store_drop(struct store *store, struct stored_block *block);
void store_unpin(struct store *store, struct stored_block *block);

/* Opens the block's scratch file. Being nameless, it cannot outlive the process. */
bool store_open_scratch(struct store *store, struct stored_block *block, struct error *error);
void store_close_scratch(struct store *store, struct stored_block *block);

/* No pins may be left. */
void store_clear(struct store *store);
