/* The count of job ids, which must never fall. It is kept twice: in the database, and as the name
 * of an empty file, which no damage to any file's content can touch. */
#pragma once

#include "coordinator/store/database.h"

/* As the database has it. */
struct id_counter {
    uint64_t last;
    char boot[64]; /* of the machine, while a coordinator runs; empty after a clean stop */
};

struct job_ids {
    const char *directory; /* borrowed; NULL if there is none */
    struct id_counter counter;
    bool has_marker;
    uint64_t marked;
};

void id_counter_put(struct database *database, const struct id_counter *counter);
bool id_counter_decode(struct bytes value, struct id_counter *counter);

/* Takes note of a name in the state directory, if it is the marker's. */
void job_ids_see_name(struct job_ids *ids, const char *name);

/* Goes on from all that is known. `stored` is NULL if the database has no counter; `highest` is of
 * the ids that records and files have. */
void job_ids_recover(struct job_ids *ids, const struct id_counter *stored, uint64_t highest,
                     const char *boot);

/* Brings the marker up to the counter. */
bool job_ids_mark(struct job_ids *ids, struct error *error);
