/* The leased tasks. Jobs take turns, the least served first; within a job, priority decides. */
#include "worker/worker.h"

#include "common/text.h"

#include <stdlib.h>

/* This many tasks beyond those in the pool have their blocks read back from disk. */
enum {
    PREFETCHED_TASKS = 2
};

#define SERVICE_FADE 0.98

static struct worker_job *find_job(const struct worker *worker, uint64_t id)
{
    for (size_t i = 0; i < worker->jobs.count; i++)
        if (worker->jobs.items[i]->id == id)
            return worker->jobs.items[i];
    return NULL;
}

static struct worker_job *add_job(struct worker *worker, uint64_t id)
{
    struct worker_job *job = *ARRAY_PUSH(&worker->jobs) = memory_allocate(1, sizeof *job);
    job->id = id;
    TAILQ_INIT(&job->queue);
    return job;
}

/* The queue may be long, but a task is leased only while few go before it. */
static void enqueue(struct worker_job *job, const struct task *task)
{
    struct queued_task *queued = memory_allocate(1, sizeof *queued),
                       *next = TAILQ_FIRST(&job->queue);
    queued->task = *task;
    while (next != NULL && next->task.priority <= task->priority)
        next = TAILQ_NEXT(next, siblings);
    if (next != NULL)
        TAILQ_INSERT_BEFORE(next, queued, siblings);
    else
        TAILQ_INSERT_TAIL(&job->queue, queued, siblings);
    hash_table_add(&job->by_chain, &queued->by_chain, task->chain, queued);
}

static void dequeue(struct worker_job *job, struct queued_task *queued)
{
    TAILQ_REMOVE(&job->queue, queued, siblings);
    hash_table_remove(&job->by_chain, &queued->by_chain);
    free(queued);
}

static void remove_job(struct worker *worker, size_t index)
{
    struct worker_job *job = worker->jobs.items[index];
    worker->jobs.items[index] = worker->jobs.items[--worker->jobs.count];
    for (struct queued_task *queued = TAILQ_FIRST(&job->queue), *next; queued; queued = next) {
        next = TAILQ_NEXT(queued, siblings);
        free(queued);
    }
    free(job->by_chain.buckets);
    free(job);
}

static int64_t memory_needed(const struct task *task)
{
    int64_t bytes = staging_new_bytes(task);
    bytes += task->position > 0 ? block_charge(shape_bytes(task->state)) : 0;
    for (uint32_t i = 0; i < task->operand_count; i++)
        bytes += block_charge(shape_bytes(task->operands[i].shape));
    return bytes;
}

void agenda_add(struct worker *worker, const struct task *task)
{
    if (memory_needed(task) > worker->store.buffers.budget) {
        struct error error;
        error_format(&error, STATUS_FAILED,
                     "one task needs %s of memory, and it has %s: raise --memory or lower "
                     "--block-size",
                     text_bytes(memory_needed(task)).text,
                     text_bytes(worker->store.buffers.budget).text);
        worker_give_up(worker, task->job, error.message);
        return;
    }
    struct worker_job *job = find_job(worker, task->job);
    enqueue(job != NULL ? job : add_job(worker, task->job), task);
    worker_wake(worker);
}

/* Returns the chain's task that has started, if any. */
static struct staged_task *take_back(struct worker *worker, uint64_t id, uint32_t chain)
{
    struct worker_job *job = find_job(worker, id);
    for (struct queued_task *queued; job && (queued = hash_table_find(&job->by_chain, chain));)
        dequeue(job, queued);
    for (size_t i = 0; i < worker->staged.count; i++) {
        struct staged_task *staged = worker->staged.items[i];
        if (staged->work.task.job == id && staged->work.task.chain == chain && !staged->discarded)
            return staging_withdraw(worker, staged) ? NULL : staged;
    }
    return NULL;
}

void agenda_cancel(struct worker *worker, uint64_t job, uint32_t chain)
{
    struct staged_task *running = take_back(worker, job, chain);
    if (running != NULL)
        running->discarded = true;
    for (struct stored_block *state; (state = block_store_find_state(&worker->store, job, chain));)
        worker_drop(worker, state);
}

void agenda_recall(struct worker *worker, const struct order *order)
{
    struct staged_task *running = take_back(worker, order->name.job, order->name.index);
    if (running != NULL)
        running->recall = order->ticket;
    else
        control_report(worker, &(struct report){.kind = REPORT_RECALLED,
                                                .ticket = order->ticket,
                                                .name = order->name});
}

void agenda_end_job(struct worker *worker, uint64_t id)
{
    for (size_t i = worker->staged.count; i-- > 0;) {
        struct staged_task *staged = worker->staged.items[i];
        if (staged->work.task.job == id && !staging_withdraw(worker, staged))
            staged->discarded = true;
    }
    for (size_t i = worker->jobs.count; i-- > 0;)
        if (worker->jobs.items[i]->id == id)
            remove_job(worker, i);
}

void agenda_clear(struct worker *worker)
{
    for (size_t i = worker->staged.count; i-- > 0;)
        staging_withdraw(worker, worker->staged.items[i]);
    while (worker->jobs.count > 0)
        remove_job(worker, 0);
}

static bool is_at_hand(const struct stored_block *block)
{
    return block != NULL && block->complete && !block->in_task;
}

static bool all_at_hand(const struct task_inputs *inputs, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!is_at_hand(inputs->blocks[i]))
            return false;
    return true;
}

/* Whether it has all its inputs, or will when the step before it leaves the pool. */
static bool is_near(const struct worker *worker, const struct task *task,
                    const struct task_inputs *inputs)
{
    if (!all_at_hand(inputs, task->operand_count))
        return false;
    for (size_t i = 0; i < worker->staged.count; i++) {
        const struct task *before = &worker->staged.items[i]->work.task;
        if (before->ticket == task->ticket && before->position + 1 == task->position)
            return true;
    }
    return all_at_hand(inputs, inputs->count);
}

/* Near tasks get their place in the agenda as their rank; the others come after them all. */
static void rank_blocks(struct worker *worker)
{
    for (size_t i = 0; i < worker->store.all.count; i++)
        worker->store.all.items[i]->rank = RANK_UNNEEDED;
    int64_t place = 0;
    for (size_t j = 0; j < worker->jobs.count; j++) {
        for (const struct queued_task *queued = TAILQ_FIRST(&worker->jobs.items[j]->queue);
             queued != NULL; queued = TAILQ_NEXT(queued, siblings), place++) {
            const struct task *task = &queued->task;
            struct task_inputs inputs = staging_inputs(worker, task);
            int64_t rank = place + (is_near(worker, task, &inputs) ? 0 : RANK_UNNEEDED / 2);
            for (uint32_t i = 0; i < inputs.count; i++)
                if (inputs.blocks[i] != NULL)
                    inputs.blocks[i]->rank = smaller(inputs.blocks[i]->rank, rank);
        }
    }
}

/* One pass over the agenda, in order. */
struct walk {
    int64_t place;
    int64_t promised; /* memory that earlier tasks will need when they start */
    int waiting;      /* near tasks that have been passed */
    bool ranked;
};

enum step_taken {
    WALK_ON,
    WALK_AGAIN,
    WALK_ENDS
};

static bool has_room(struct worker *worker, struct walk *walk, int64_t bytes)
{
    if (bytes == 0 || store_room(&worker->store) >= walk->promised + bytes)
        return true;
    if (!spill_is_short_of(worker, walk->promised + bytes))
        return false;
    if (!walk->ranked)
        rank_blocks(worker);
    walk->ranked = true;
    return spill_make_room(worker, walk->promised + bytes, walk->place);
}

static void count_service(struct worker *worker, struct worker_job *job, double cost)
{
    for (size_t i = 0; i < worker->jobs.count; i++)
        worker->jobs.items[i]->service *= SERVICE_FADE;
    job->service += cost;
}

/* Whatever gives a job up or starts a read changes the agenda or the store: the walk then ends, or
 * begins again. */
static enum step_taken visit(struct worker *worker, struct walk *walk, struct worker_job *job,
                             struct queued_task *queued)
{
    struct task task = queued->task;
    struct task_inputs inputs = staging_inputs(worker, &task);
    if (!is_near(worker, &task, &inputs))
        return WALK_ON;
    bool ready = all_at_hand(&inputs, inputs.count);
    struct stored_block *absent = NULL;
    int64_t bytes = staging_new_bytes(&task);
    for (uint32_t i = 0; i < inputs.count; i++) {
        struct stored_block *block = inputs.blocks[i];
        if (block == NULL)
            continue;
        if (block->buffer.bytes == NULL) {
            absent = block;
            bytes += block_charge(block->size);
        }
        /* A state is changed in place, so nothing may be reading it. */
        ready &= block_in_memory(block) &&
                 (i < task.operand_count ||
                  (block->pins == 0 && !server_is_sending(worker, block->name)));
    }
    if (!has_room(worker, walk, bytes))
        return WALK_ENDS;
    if (absent != NULL) {
        spill_load(worker, absent);
        return WALK_AGAIN;
    }
    if (ready && pool_wants(worker->pool, &task, job->service)) {
        dequeue(job, queued);
        if (staging_begin(worker, &task, job->service))
            count_service(worker, job, task.cost);
        return WALK_AGAIN;
    }
    walk->promised += bytes;
    /* Successors of running steps are passed for free, or a large pool would never fill. */
    walk->waiting += all_at_hand(&inputs, inputs.count);
    return walk->waiting < PREFETCHED_TASKS + worker->settings.threads / 4 ? WALK_ON : WALK_ENDS;
}

static enum step_taken visit_job(struct worker *worker, struct walk *walk, struct worker_job *job)
{
    for (struct queued_task *queued = TAILQ_FIRST(&job->queue); queued != NULL;
         queued = TAILQ_NEXT(queued, siblings), walk->place++) {
        enum step_taken taken = visit(worker, walk, job, queued);
        if (taken != WALK_ON)
            return taken;
    }
    return WALK_ON;
}

static int compare_service(const void *first, const void *second)
{
    const struct worker_job *a = *(struct worker_job *const *)first;
    const struct worker_job *b = *(struct worker_job *const *)second;
    return (a->service > b->service) - (a->service < b->service);
}

void agenda_review(struct worker *worker)
{
    enum step_taken taken = WALK_AGAIN;
    while (taken == WALK_AGAIN && worker->jobs.count > 0) {
        qsort(worker->jobs.items, worker->jobs.count, sizeof *worker->jobs.items, compare_service);
        struct walk walk = {0};
        taken = WALK_ON;
        for (size_t j = 0; taken == WALK_ON && j < worker->jobs.count; j++)
            taken = visit_job(worker, &walk, worker->jobs.items[j]);
    }
}
