/* The blocks that a worker holds, in memory, on disk or both. For the loop's thread. */
#pragma once

#include "common/hash_table.h"
#include "common/matrix_file.h"
#include "common/memory.h"
#include "linalg/task.h"
#include "worker/buffers.h"
#include "worker/scratch_space.h"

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
    struct scratch_extent scratch;
    bool saved;   /* the extent has the `received` bytes */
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
    struct hash_entry by_index;
    size_t place; /* in `all` */
};

struct block_store {
    struct buffers buffers;
    struct scratch_space scratch;
    uint64_t clock;
    ARRAY(struct stored_block *) all;
    struct hash_table by_index; /* and job */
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

static inline int64_t store_room(const struct block_store *store)
{
    return store->buffers.budget - store->buffers.used;
}

struct stored_block *block_store_find(const struct block_store *store, struct block_name name);

/* Any state of that chain, or NULL. */
struct stored_block *block_store_find_state(const struct block_store *store, uint64_t job,
                                            uint32_t chain);

/* A block without content. No other may have its name. */
struct stored_block *block_store_add(struct block_store *store, struct block_name name,
                                     int64_t size);

void block_store_rename(struct block_store *store, struct stored_block *block,
                        struct block_name name);
void block_store_drop(struct block_store *store, struct stored_block *block);
void block_store_unpin(struct block_store *store, struct stored_block *block);

void block_store_release_scratch(struct block_store *store, struct stored_block *block);

/* No pins may be left. */
void block_store_clear(struct block_store *store);
