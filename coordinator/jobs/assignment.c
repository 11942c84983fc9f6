#include "coordinator/jobs/assignment.h"

#include "common/text.h"
#include "coordinator/schedule/footprint.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* A tight fit is slower and less sure, so it must bring over this many times the threads. */
    TIGHT_GAIN = 2,
    /* Beside a tight job, tiny ones may still have one part in this many of a worker's memory. */
    TINY_SHARE = 64
};

/* A worker's part in a job, or in several. */
struct part {
    struct worker_room room;
    size_t index; /* among the workers */
    bool used;
    int64_t bytes;
};

/* Those that share a disk are neighbours, with the most memory first. */
struct parts {
    struct part *items;
    size_t count;
};

int64_t assignment_largest_memory(const worker_rooms *workers)
{
    int64_t largest = 0;
    for (size_t i = 0; i < workers->count; i++)
        largest = larger(largest, workers->items[i].memory);
    return largest;
}

static int64_t add(int64_t first, int64_t second)
{
    return smaller(first + second, FOOTPRINT_LIMIT);
}

static int compare_parts(const void *first, const void *second)
{
    const struct part *a = first, *b = second;
    if (a->room.disk_id != b->room.disk_id)
        return a->room.disk_id < b->room.disk_id ? -1 : 1;
    if (a->room.memory != b->room.memory)
        return a->room.memory > b->room.memory ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static struct parts list_parts(const worker_rooms *workers)
{
    struct parts parts = {memory_allocate(workers->count, sizeof *parts.items), workers->count};
    for (size_t i = 0; i < parts.count; i++)
        parts.items[i] = (struct part){.room = workers->items[i], .index = i};
    qsort(parts.items, parts.count, sizeof *parts.items, compare_parts);
    return parts;
}

/* A file system, and the parts from `first` to before `end` that are on it. */
struct disk {
    size_t first, end;
    int64_t bytes;
};

/* Moves on to the next one; start from zero. Each of its workers reports all of its free bytes. */
static bool next_disk(struct parts parts, struct disk *disk)
{
    if (disk->end == parts.count)
        return false;
    disk->first = disk->end;
    uint64_t id = parts.items[disk->first].room.disk_id;
    int64_t free_bytes = FOOTPRINT_LIMIT, used = 0;
    do {
        struct worker_room room = parts.items[disk->end++].room;
        free_bytes = smaller(free_bytes, room.disk - room.disk_used);
        used = add(used, room.disk_used);
    } while (id != 0 && disk->end < parts.count && parts.items[disk->end].room.disk_id == id);
    disk->bytes = add(free_bytes, used);
    return true;
}

int64_t assignment_total_room(const worker_rooms *workers)
{
    struct parts parts = list_parts(workers);
    int64_t total = 0;
    for (struct disk disk = {0}; next_disk(parts, &disk);)
        total = add(total, disk.bytes);
    for (size_t i = 0; i < parts.count; i++)
        total = add(total, parts.items[i].room.memory);
    free(parts.items);
    return total;
}

/* Once a worker spills, a task's blocks are on disk while they are read back, and the blocks that
 * make way for them have to be there first. */
static int64_t disk_need(int64_t bytes, int64_t task_bytes, int64_t memory)
{
    return bytes <= memory ? 0 : bytes - larger(memory - task_bytes, 0);
}

int64_t assignment_disk(const struct reservation *reservation, enum fit fit, int64_t memory)
{
    return disk_need(fit == FIT_AMPLE ? reservation->bytes : reservation->least_bytes,
                     reservation->task_bytes, memory);
}

static bool overflows(struct parts parts, struct disk disk, int64_t task_bytes)
{
    int64_t need = 0;
    for (size_t i = disk.first; i < disk.end; i++)
        need = add(need, disk_need(parts.items[i].bytes, task_bytes, parts.items[i].room.memory));
    return need > disk.bytes;
}

static int64_t count_threads(struct parts parts)
{
    int64_t threads = 0;
    for (size_t i = 0; i < parts.count; i++)
        threads += parts.items[i].used ? parts.items[i].room.threads : 0;
    return threads;
}

/* Lanes go by threads, so a worker with more than its planned share of them holds more. */
static void share_out(const struct reservation *reservation, enum fit fit, struct parts parts)
{
    int64_t each = fit == FIT_AMPLE ? reservation->bytes : reservation->least_bytes;
    int64_t lone = fit == FIT_AMPLE ? reservation->lone_bytes : reservation->lone_least_bytes;
    double threads = (double)count_threads(parts);
    for (struct part *part = parts.items; part < parts.items + parts.count; part++) {
        part->bytes = 0;
        if (!part->used)
            continue;
        double shares = (double)(reservation->workers * part->room.threads) / threads;
        part->bytes = larger(each, (int64_t)fmin((double)each * shares, (double)lone));
    }
}

static void use_all(const struct reservation *reservation, int64_t largest, struct parts parts)
{
    int64_t useful = footprint_useful_memory(reservation->task_bytes, largest);
    for (size_t i = 0; i < parts.count; i++)
        parts.items[i].used = parts.items[i].room.memory >= useful;
}

/* Leaves out workers until the rest have room, and returns their threads. From a disk that
 * overflows, the one with the least memory goes first. */
static int64_t try_fit(const struct reservation *reservation, enum fit fit, int64_t largest,
                       struct parts parts)
{
    use_all(reservation, largest, parts);
    for (bool changed = true; changed;) {
        changed = false;
        share_out(reservation, fit, parts);
        for (struct disk disk = {0}; next_disk(parts, &disk);) {
            if (!overflows(parts, disk, reservation->task_bytes))
                continue;
            size_t last = disk.end - 1;
            while (!parts.items[last].used)
                last--;
            parts.items[last].used = false;
            changed = true;
        }
    }
    return count_threads(parts);
}

/* A job that fits nowhere may be running all the same, and then uses whom it can. */
static enum fit assign(const struct reservation *reservation, int64_t largest, struct parts parts)
{
    int64_t tight = try_fit(reservation, FIT_TIGHT, largest, parts);
    int64_t ample = try_fit(reservation, FIT_AMPLE, largest, parts);
    if (ample > 0 && TIGHT_GAIN * ample >= tight)
        return FIT_AMPLE;
    if (try_fit(reservation, FIT_TIGHT, largest, parts) > 0)
        return FIT_TIGHT;
    use_all(reservation, largest, parts);
    share_out(reservation, FIT_TIGHT, parts);
    return FIT_NONE;
}

enum fit assignment_choose(const struct reservation *reservation, const worker_rooms *workers,
                           bool *used)
{
    struct parts parts = list_parts(workers);
    enum fit fit = assign(reservation, assignment_largest_memory(workers), parts);
    for (size_t i = 0; used != NULL && i < parts.count; i++)
        used[parts.items[i].index] = parts.items[i].used;
    free(parts.items);
    return fit;
}

/* Of the workers that could take part, with an equal share of a disk that several of them use. */
static struct worker_room find_roomiest(const struct reservation *reservation,
                                        const worker_rooms *workers)
{
    struct parts parts = list_parts(workers);
    struct worker_room best = {0};
    use_all(reservation, assignment_largest_memory(workers), parts);
    for (struct disk disk = {0}; next_disk(parts, &disk);) {
        int64_t users = 0, memory = parts.items[disk.first].room.memory;
        for (size_t i = disk.first; i < disk.end; i++)
            users += parts.items[i].used;
        if (users > 0 && memory + disk.bytes / users > best.memory + best.disk)
            best = (struct worker_room){.memory = memory, .disk = disk.bytes / users};
    }
    free(parts.items);
    return best;
}

void assignment_explain(const struct reservation *reservation, const worker_rooms *workers,
                        struct error *error)
{
    struct worker_room best = find_roomiest(reservation, workers);
    int64_t disk = assignment_disk(reservation, FIT_TIGHT, best.memory);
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
            text_bytes(reservation->least_bytes).text, workers->count);
}

bool assignment_fits_beside(const struct reservation *reservation, const worker_rooms *workers,
                            const reservations *others)
{
    struct parts sums = list_parts(workers), parts = list_parts(workers);
    /* On each worker, the largest part of a job that has no room to spare. */
    int64_t *tight = memory_allocate(workers->count, sizeof *tight);
    int64_t task_bytes = 0, largest = assignment_largest_memory(workers);
    for (size_t j = 0; j <= others->count; j++) {
        const struct reservation *job = j < others->count ? &others->items[j] : reservation;
        bool ample = assign(job, largest, parts) == FIT_AMPLE;
        task_bytes = larger(task_bytes, job->task_bytes);
        for (size_t i = 0; i < parts.count; i++) {
            sums.items[i].bytes = add(sums.items[i].bytes, parts.items[i].bytes);
            tight[i] = larger(tight[i], ample ? 0 : parts.items[i].bytes);
        }
    }
    bool fits = true;
    for (struct disk disk = {0}; next_disk(sums, &disk);) {
        bool full = overflows(sums, disk, task_bytes);
        for (size_t i = disk.first; i < disk.end; i++) {
            struct part sum = sums.items[i];
            bool crowded = tight[i] > 0 && sum.bytes - tight[i] > sum.room.memory / TINY_SHARE;
            fits &= !parts.items[i].used || !(crowded || (full && sum.bytes > sum.room.memory));
        }
    }
    free(tight);
    free(sums.items);
    free(parts.items);
    return fits;
}
