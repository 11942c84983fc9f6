#include "coordinator/jobs/admission.h"

#include "common/text.h"
#include "coordinator/schedule/footprint.h"
#include "proto/client.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* In the database: a chain's commit and result blocks, and a column of a block. */
    CHAIN_BYTES = 512,
    COLUMN_BYTES = 16,
    /* For each file's last block, the manifests and the record. */
    OVERHEAD_BYTES = 128 << 10
};

/* A plan of more steps is first sized by its outline, and built only if that fits. */
#define MANY_STEPS 1e6

/* Blocks of this size run at about half the speed of large ones. */
#define HALF_SPEED_BLOCK 100.0

/* Workers that force smaller blocks on all also spill, so they must promise a clear gain. */
#define SPILLING_SPEED 0.8

/* Starting again sends the input again, and speeds are only guessed. */
#define RESTART_GAIN 1.5

static const struct cluster_size boundless = {1, 1, INT64_C(1) << 50};

static int64_t largest_memory(const worker_rooms *workers)
{
    int64_t largest = 0;
    for (size_t i = 0; i < workers->count; i++)
        largest = larger(largest, workers->items[i].memory);
    return largest;
}

/* A worker's part in one job. */
struct part {
    struct worker_room room; /* `disk` is its own share */
    bool used;
    int64_t bytes;
};

static int compare_disks(const void *first, const void *second)
{
    const struct part *a = first, *b = second;
    if (a->room.disk_id != b->room.disk_id)
        return a->room.disk_id < b->room.disk_id ? -1 : 1;
    return (a->room.memory > b->room.memory) - (a->room.memory < b->room.memory);
}

/* Workers on one file system each report all of its free bytes. Here they get equal shares. */
static struct part *list_parts(const worker_rooms *workers)
{
    struct part *parts = memory_allocate(workers->count, sizeof *parts);
    for (size_t i = 0; i < workers->count; i++)
        parts[i].room = workers->items[i];
    qsort(parts, workers->count, sizeof *parts, compare_disks);
    for (size_t first = 0, end = 0; first < workers->count; first = end) {
        uint64_t id = parts[first].room.disk_id;
        int64_t free_bytes = INT64_MAX, used = 0;
        do {
            free_bytes = smaller(free_bytes, parts[end].room.disk - parts[end].room.disk_used);
            used += parts[end++].room.disk_used;
        } while (id != 0 && end < workers->count && parts[end].room.disk_id == id);
        for (size_t i = first; i < end; i++)
            parts[i].room.disk = (free_bytes + used) / (int64_t)(end - first);
    }
    return parts;
}

int64_t admission_disk(const struct reservation *reservation, int64_t memory)
{
    if (reservation->bytes <= memory)
        return 0;
    /* A block leaves memory before another takes its place, and the next task is read ahead. */
    return reservation->bytes - larger(memory - 2 * reservation->task_bytes, 0);
}

int64_t admission_stored_bytes(const struct job_request *request, const struct sizing *sizing)
{
    int64_t bytes = OVERHEAD_BYTES + matrix_bytes(sizing->prescan_layout) +
                    sizing->chains * CHAIN_BYTES +
                    sizing->steps * (int64_t)sizeof(struct timeline_task);
    for (int i = 0; i < job_input_count(request); i++)
        bytes += matrix_bytes(request->inputs[i]);
    struct matrix_layout outputs[JOB_OUTPUTS];
    for (int i = job_outputs(request, outputs); i-- > 0;)
        bytes +=
            matrix_bytes(outputs[i]) + smaller(outputs[i].rows, outputs[i].columns) * COLUMN_BYTES;
    return bytes;
}

static bool has_room(struct worker_room room, int64_t bytes, int64_t task_bytes)
{
    struct reservation all = {.bytes = bytes, .task_bytes = task_bytes};
    return admission_disk(&all, room.memory) <= room.disk;
}

/* Lanes go by threads, so a worker with more than its planned share of them holds more. */
static void share_out(const struct reservation *reservation, struct part *parts, size_t count)
{
    double threads = 0;
    for (size_t i = 0; i < count; i++)
        threads += parts[i].used ? (double)parts[i].room.threads : 0;
    for (size_t i = 0; i < count; i++) {
        double shares = (double)reservation->workers * (double)parts[i].room.threads / threads;
        double bytes = fmin((double)reservation->bytes * shares, (double)reservation->lone_bytes);
        parts[i].bytes = parts[i].used ? larger(reservation->bytes, (int64_t)bytes) : 0;
    }
}

/* Marks the workers that could hold the job if they were idle, and returns whether there are any.
 */
static bool place(const struct reservation *reservation, const worker_rooms *workers,
                  struct part *parts)
{
    int64_t useful = footprint_useful_memory(reservation->task_bytes, largest_memory(workers));
    size_t used = 0;
    for (size_t i = 0; i < workers->count; i++)
        used += parts[i].used = parts[i].room.memory >= useful;
    for (size_t before = 0; used != before && used > 0;) {
        before = used;
        share_out(reservation, parts, workers->count);
        for (size_t i = 0; i < workers->count; i++) {
            if (parts[i].used &&
                !has_room(parts[i].room, parts[i].bytes, reservation->task_bytes)) {
                parts[i].used = false;
                used--;
            }
        }
    }
    return used > 0;
}

static void explain_lack_of_room(const struct reservation *reservation, const worker_rooms *workers,
                                 const struct part *parts, struct error *error)
{
    struct worker_room best = {0};
    for (size_t i = 0; i < workers->count; i++)
        if (parts[i].room.memory >= reservation->task_bytes &&
            parts[i].room.memory + parts[i].room.disk > best.memory + best.disk)
            best = parts[i].room;
    int64_t disk = admission_disk(reservation, best.memory);
    if (disk > best.disk)
        error_format(
            error, STATUS_FAILED,
            "the job needs at least %s of scratch disk each on the workers, beside %s of memory, "
            "and they have at most %s each; add workers, or give them more of either",
            text_bytes(disk).text, text_bytes(best.memory).text, text_bytes(best.disk).text);
    else
        error_format(
            error, STATUS_FAILED,
            "the job needs at least %s of memory and scratch disk each on the workers, and too few "
            "of the %zu have that; add workers, or give them more of either",
            text_bytes(reservation->bytes).text, workers->count);
}

bool admission_refuses(const struct sizing *sizing, const worker_rooms *workers,
                       struct error *error)
{
    const struct reservation *reservation = &sizing->reservation;
    int64_t memory = largest_memory(workers);
    if (sizing->too_many_steps)
        return !error_set(error, STATUS_FAILED,
                          "with %s of memory on the workers, the job would have too many tasks; "
                          "raise --memory",
                          text_bytes(memory).text);
    if (reservation->task_bytes > memory)
        return !error_set(error, STATUS_FAILED,
                          "one task needs %s of memory on the workers, and the largest has %s: "
                          "raise --memory or lower --block-size",
                          text_bytes(reservation->task_bytes).text, text_bytes(memory).text);
    struct part *parts = list_parts(workers);
    bool refused = !place(reservation, workers, parts);
    if (refused)
        explain_lack_of_room(reservation, workers, parts, error);
    free(parts);
    return refused;
}

static bool is_small(const struct reservation *reservation)
{
    return reservation->bytes <= SMALL_JOB_BYTES / larger(reservation->workers, 1);
}

static bool fits_beside(const struct reservation *reservation, const worker_rooms *workers,
                        const reservations *running)
{
    struct part *parts = list_parts(workers), *others = list_parts(workers);
    int64_t task_bytes = reservation->task_bytes, memory = largest_memory(workers);
    place(reservation, workers, parts);
    for (size_t j = 0; j < running->count; j++) {
        int64_t useful = footprint_useful_memory(running->items[j].task_bytes, memory);
        for (size_t i = 0; i < workers->count; i++)
            others[i].used = others[i].room.memory >= useful;
        share_out(&running->items[j], others, workers->count);
        for (size_t i = 0; i < workers->count; i++)
            parts[i].bytes = smaller(parts[i].bytes + others[i].bytes, FOOTPRINT_LIMIT);
        task_bytes = larger(task_bytes, running->items[j].task_bytes);
    }
    bool fits = true;
    for (size_t i = 0; i < workers->count; i++)
        fits &= !parts[i].used || has_room(parts[i].room, parts[i].bytes, task_bytes);
    free(parts);
    free(others);
    return fits;
}

const char *admission_wait_reason(const struct sizing *sizing, const worker_rooms *workers,
                                  const reservations *running)
{
    if (admission_refuses(sizing, workers, &(struct error){0}))
        return "workers with more memory or disk";
    size_t peers = 0;
    for (size_t i = 0; i < running->count; i++)
        peers += is_small(&running->items[i]) == is_small(&sizing->reservation);
    if (peers >= RUNNING_JOB_LIMIT)
        return "other jobs to end";
    return fits_beside(&sizing->reservation, workers, running) ? NULL : "room on the workers";
}

struct reservation admission_reserve(const struct plan_params *params, const struct plan *plan)
{
    struct cluster_size lone = params->cluster;
    lone.workers = 1;
    int64_t bytes = footprint_measure(plan, params->cluster);
    return (struct reservation){
        .workers = params->cluster.workers,
        .bytes = bytes,
        .lone_bytes = params->cluster.workers > 1 ? footprint_measure(plan, lone) : bytes,
        .task_bytes = plan->task_bytes};
}

static void measure(const struct job_request *request, bool outline, struct sizing *sizing)
{
    struct plan plan = {.outline = outline};
    planner_build(request, &sizing->params, &plan);
    sizing->reservation = admission_reserve(&sizing->params, &plan);
    sizing->steps = (int64_t)plan.steps.count;
    sizing->chains = (int64_t)plan.chains.count;
    sizing->prescan_layout = plan.prescan_layout;
    plan_free(&plan);
}

static bool size_for(const struct job_request *request, const worker_rooms *workers,
                     struct cluster_size cluster, uint64_t seed, struct sizing *sizing,
                     struct error *error)
{
    *sizing = (struct sizing){.largest_memory = largest_memory(workers)};
    if (!planner_choose(request, cluster, seed, &sizing->params, error))
        return false;
    bool outline = planner_step_bound(request, &sizing->params) > MANY_STEPS;
    measure(request, outline, sizing);
    if (outline && workers->count > 0 && !admission_refuses(sizing, workers, &(struct error){0}))
        measure(request, false, sizing);
    return true;
}

/* The workers with at least that memory. Returns their threads in all. */
static double gather(const worker_rooms *workers, int64_t memory, struct cluster_size *cluster)
{
    double threads = 0;
    *cluster = (struct cluster_size){0, INT64_MAX, INT64_MAX};
    for (size_t i = 0; i < workers->count; i++) {
        struct worker_room room = workers->items[i];
        if (room.memory < memory)
            continue;
        *cluster =
            (struct cluster_size){cluster->workers + 1, smaller(cluster->threads, room.threads),
                                  smaller(cluster->memory, room.memory)};
        threads += (double)room.threads;
    }
    return threads;
}

/* As a share of the speed of large blocks. */
static double planned_speed(const struct plan_params *params)
{
    return (double)params->block_size / ((double)params->block_size + HALF_SPEED_BLOCK);
}

/* 0 if there is no plan. */
static double block_speed(const struct job_request *request, struct cluster_size cluster)
{
    struct plan_params params;
    return planner_choose(request, cluster, 0, &params, &(struct error){0}) ? planned_speed(&params)
                                                                            : 0;
}

/* Blocks are cut for the smallest worker, so one more worker can make all of them slower. */
static struct cluster_size fastest_cluster(const struct job_request *request,
                                           const worker_rooms *workers, int64_t least_memory)
{
    struct cluster_size best = {0}, cluster;
    int64_t largest = largest_memory(workers);
    double best_speed = -1;
    for (size_t i = 0; i < workers->count; i++) {
        if (workers->items[i].memory < least_memory)
            continue;
        double speed = gather(workers, workers->items[i].memory, &cluster);
        double cramped = block_speed(request, cluster);
        double roomy =
            block_speed(request, (struct cluster_size){cluster.workers, cluster.threads, largest});
        if (cramped < roomy)
            speed *= SPILLING_SPEED * cramped / roomy;
        if (speed > best_speed) {
            best = cluster;
            best_speed = speed;
        }
    }
    return best;
}

/* The tasks' size is known only from a plan, and may show that some workers are of no use. */
static bool size_for_speed(const struct job_request *request, const worker_rooms *workers,
                           uint64_t seed, struct sizing *sizing, struct error *error)
{
    int64_t largest = largest_memory(workers), useful = 0;
    do {
        if (!size_for(request, workers, fastest_cluster(request, workers, useful), seed, sizing,
                      error))
            return false;
        useful = footprint_useful_memory(sizing->reservation.task_bytes, largest);
    } while (sizing->params.cluster.memory < useful && useful <= largest);
    return true;
}

bool admission_size(const struct job_request *request, const worker_rooms *workers, uint64_t seed,
                    struct sizing *sizing, struct error *error)
{
    if (workers->count == 0 || !size_for_speed(request, workers, seed, sizing, error)) {
        bool sized = size_for(request, &(worker_rooms){0}, boundless, seed, sizing, error);
        sizing->too_many_steps = workers->count > 0;
        return sized;
    }
    /* Slowly is better than not at all: all the workers together have more room. */
    struct cluster_size all;
    struct sizing slower;
    struct error ignored;
    gather(workers, 0, &all);
    if (all.workers > sizing->params.cluster.workers &&
        admission_refuses(sizing, workers, &ignored) &&
        size_for(request, workers, all, seed, &slower, &ignored) &&
        !admission_refuses(&slower, workers, &ignored))
        *sizing = slower;
    return true;
}

bool admission_favours_restart(const struct job_request *request, const struct sizing *sizing,
                               const worker_rooms *workers, double share_done)
{
    /* Memory has to double each time, so a job cannot start again and again. */
    if (sizing->largest_memory == 0 || largest_memory(workers) < 2 * sizing->largest_memory)
        return false;
    double speed = block_speed(request, fastest_cluster(request, workers, 0));
    return (1 - share_done) * speed > RESTART_GAIN * planned_speed(&sizing->params);
}
