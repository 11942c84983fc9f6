#include "coordinator/jobs/admission.h"

#include "common/text.h"

static struct worker_room total_room(const worker_rooms *workers)
{
    struct worker_room total = {0};
    for (size_t i = 0; i < workers->count; i++) {
        total.memory += workers->items[i].memory;
        total.disk += workers->items[i].disk;
    }
    return total;
}

bool admission_size(const struct job_request *request, const worker_rooms *workers, uint64_t seed,
                    struct sizing *sizing, struct error *error)
{
    struct cluster_size size = {(int64_t)workers->count, workers->count > 0 ? INT64_MAX : 1,
                                INT64_C(1) << 50};
    for (size_t i = 0; i < workers->count; i++) {
        size.threads = smaller(size.threads, workers->items[i].threads);
        size.memory = smaller(size.memory, workers->items[i].memory);
    }
    *sizing = (struct sizing){0};
    if (!planner_choose(request, size, seed, &sizing->recipe, error))
        return false;
    sizing->reservation = admission_reserve(request, &sizing->recipe, NULL);
    return true;
}

struct reservation admission_reserve(const struct job_request *request, const struct recipe *recipe,
                                     const struct plan *plan)
{
    (void)plan;
    return (struct reservation){planner_working_bytes(request, recipe)};
}

bool admission_refuses(const struct sizing *sizing, const worker_rooms *workers,
                       struct error *error)
{
    struct worker_room total = total_room(workers);
    if (sizing->reservation.bytes <= total.memory + total.disk)
        return false;
    error_format(error, STATUS_FAILED,
                 "the job needs %s on the workers, and the %zu there are have %s of memory and %s "
                 "of disk in all; add workers, or give them more of either",
                 text_bytes(sizing->reservation.bytes).text, workers->count,
                 text_bytes(total.memory).text, text_bytes(total.disk).text);
    return true;
}

const char *admission_obstacle(const struct sizing *sizing, const worker_rooms *workers,
                               const reservations *running)
{
    if (admission_refuses(sizing, workers, &(struct error){0}))
        return "workers with more memory or disk";
    int64_t need = sizing->reservation.bytes;
    bool small = need <= SMALL_JOB_BYTES;
    size_t peers = 0;
    for (size_t i = 0; i < running->count; i++) {
        need += running->items[i].bytes;
        peers += (running->items[i].bytes <= SMALL_JOB_BYTES) == small;
    }
    if (peers >= RUNNING_JOB_LIMIT)
        return "other jobs to end";
    struct worker_room total = total_room(workers);
    return small || need <= total.memory + total.disk ? NULL : "room on the workers";
}
