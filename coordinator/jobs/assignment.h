/* Which workers have room for a job, alone or beside others. These are pure and quick functions,
 * which any thread may call. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

#include <stdint.h>

struct worker_room {
    uint32_t number; /* as the scheduler knows it */
    int64_t threads, memory;
    int64_t disk;      /* free at present, and what its blocks take */
    int64_t disk_used; /* the latter */
    uint64_t disk_id;  /* workers that share one report the same free bytes; 0 if unknown */
};

/* The workers that are ready and mean to stay. */
typedef ARRAY(struct worker_room) worker_rooms;

/* What a running job has for its own, in memory and on disk together, and the least it can do with.
 */
struct reservation {
    int64_t workers, bytes, least_bytes;  /* on each of this many equal workers */
    int64_t lone_bytes, lone_least_bytes; /* on one that does it all */
    int64_t task_bytes;                   /* the least memory with which a worker can take part */
};

typedef ARRAY(struct reservation) reservations;

enum fit {
    FIT_NONE,
    FIT_TIGHT, /* between the least and the reservation: the job has its workers to itself */
    FIT_AMPLE,
};

int64_t assignment_largest_memory(const worker_rooms *workers);

/* Their memory and disk together. */
int64_t assignment_total_room(const worker_rooms *workers);

/* The scratch disk that each planned worker needs beside that memory, for a tight or an ample fit.
 */
int64_t assignment_disk(const struct reservation *reservation, enum fit fit, int64_t memory);

/* How the job fits the workers if they are idle. Unless it is NULL, `used` gets a flag for each. */
enum fit assignment_choose(const struct reservation *reservation, const worker_rooms *workers,
                           bool *used);

/* The numbers for a job that does not fit, though some worker has the memory for its tasks. */
void assignment_explain(const struct reservation *reservation, const worker_rooms *workers,
                        struct error *error);

/* Whether a job that fits alone also fits beside the others. */
bool assignment_fits_beside(const struct reservation *reservation, const worker_rooms *workers,
                            const reservations *others);
