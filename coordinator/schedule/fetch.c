/* Moving finished blocks: from where, in what order, and what to do when that fails.
 *
 * Each fetch takes the source with the fewest readers, and a copy that is still arriving can be a
 * source. So a block that many need passes along one line of workers, the most urgent first. */
#include "coordinator/schedule/state.h"

/* A smaller block is sent straight from its holder: a relay would only add delay. */
enum {
    RELAY_BYTES = 256 << 10
};

enum {
    DAMAGED_INPUT_LIMIT = 5
};

#define RETRY_PULSES 1
#define PATH_TIMEOUT_PULSES 10

enum quality {
    SOURCE_GOOD,
    SOURCE_SHUNNED,
    SOURCE_UNREACHABLE,
    SOURCE_USELESS
};

static enum quality quality_of(const struct sched_job *job, uint32_t index,
                               const struct copy *source, uint32_t reader)
{
    if (source->worker == reader || source->state == COPY_ABSENT ||
        !seat_usable(job, source->worker))
        return SOURCE_USELESS;
    bool is_input = block_plan(job, index)->chain == PLAN_NONE;
    if (source->worker == NODE_COORDINATOR && !is_input)
        return SOURCE_USELESS;
    bool favoured = source->worker == NODE_COORDINATOR || seat_eligible(job, source->worker);
    if (source->state == COPY_ARRIVING && (!favoured || reader == NODE_COORDINATOR))
        return SOURCE_USELESS;
    if (paths_broken(job->scheduler, reader, source->worker))
        return source->state == COPY_HELD ? SOURCE_UNREACHABLE : SOURCE_USELESS;
    return favoured ? SOURCE_GOOD : SOURCE_SHUNNED;
}

static bool is_less_busy(const struct sched_job *job, const struct copy *first,
                         const struct copy *second)
{
    if (first->readers != second->readers)
        return first->readers < second->readers;
    if (first->worker == NODE_COORDINATOR || second->worker == NODE_COORDINATOR)
        return second->worker == NODE_COORDINATOR;
    if (first->state != second->state)
        return first->state == COPY_HELD;
    return job->seats[first->worker].sent_bytes < job->seats[second->worker].sent_bytes;
}

static struct copy *best_source(const struct sched_job *job, uint32_t index, uint32_t reader,
                                bool relay, enum quality *quality)
{
    struct copy *best = NULL;
    *quality = SOURCE_USELESS;
    for (size_t i = 0; i < job->blocks[index].copies.count; i++) {
        struct copy *source = &job->blocks[index].copies.items[i];
        if (source->state != COPY_HELD && !relay)
            continue;
        enum quality own = quality_of(job, index, source, reader);
        if (own < *quality ||
            (own == *quality && best != NULL && is_less_busy(job, source, best))) {
            best = source;
            *quality = own;
        }
    }
    return best;
}

void fetch_abandon_poor_sources(struct sched_job *job, uint32_t index)
{
    for (size_t i = 0; i < job->blocks[index].copies.count; i++) {
        struct copy *copy = &job->blocks[index].copies.items[i];
        /* A write to a lent file cannot be called off. */
        if (copy->state != COPY_ARRIVING || (copy->worker == NODE_COORDINATOR && job->lent))
            continue;
        enum quality best = SOURCE_GOOD;
        enum quality own =
            quality_of(job, index, copy_find(job, index, copy->source), copy->worker);
        if (own != SOURCE_GOOD)
            best_source(job, index, copy->worker, false, &best);
        if (own == SOURCE_USELESS || best < own)
            copy_set_state(job, index, copy, COPY_ABSENT);
    }
}

static void order_fetch(struct sched_job *job, uint32_t index, struct copy *copy)
{
    const struct plan_block *plan = block_plan(job, index);
    int64_t bytes = shape_bytes(plan->shape);
    bool read = job->lent && plan->chain == PLAN_NONE && plan->placement.file != PLAN_PRESCAN_FILE;
    bool write = job->lent && copy->worker == NODE_COORDINATOR;
    enum quality quality;
    struct copy *source =
        read ? copy_find(job, index, NODE_COORDINATOR)
             : best_source(job, index, copy->worker, bytes >= RELAY_BYTES, &quality);
    copy_set_state(job, index, copy, COPY_ARRIVING);
    copy->source = source->worker;
    copy->ticket = ++job->scheduler->last_ticket;
    copy->ordered_at = job->scheduler->now;
    source->readers++;
    source->shelved = false;
    job->seats[source->worker].sent_bytes += bytes;
    job->seats[source->worker].result_bytes += copy->worker == NODE_COORDINATOR ? bytes : 0;

    struct order *order = write ? action_order(job, source->worker, ORDER_WRITE)
                                : action_order(job, copy->worker, read ? ORDER_READ : ORDER_FETCH);
    order->ticket = copy->ticket;
    order->name = copies_name(job, index);
    order->shape = plan->shape;
    order->source = source->worker;
    order->priority = copy->priority;
    order->placement = plan->placement;
}

void fetch_order_wanted(struct sched_job *job, uint32_t index)
{
    const struct block *block = &job->blocks[index];
    for (bool first_pass = true;; first_pass = false) {
        struct copy *next = NULL;
        for (size_t i = 0; i < block->copies.count; i++) {
            struct copy *copy = &block->copies.items[i];
            bool wanted = copy->leased > 0 || copy->keeper || (copy->dealt && copy->uses > 0);
            if (copy->state != COPY_ABSENT || !wanted || !seat_usable(job, copy->worker))
                continue;
            if (copy->retry_at > job->scheduler->now) {
                if (first_pass)
                    *ARRAY_PUSH(&job->waiting_blocks) = index;
            } else if (next == NULL || copy->priority < next->priority) {
                next = copy;
            }
        }
        if (next == NULL)
            return;
        order_fetch(job, index, next);
    }
}

static void discard_damaged(struct sched_job *job, uint32_t index, struct copy *copy)
{
    struct scheduler *scheduler = job->scheduler;
    if (copy->worker == NODE_COORDINATOR && block_plan(job, index)->chain == PLAN_NONE) {
        if (++job->damaged_inputs >= DAMAGED_INPUT_LIMIT)
            sched_job_fail(job, "the coordinator's copy of the input is damaged: submit it again");
        return;
    }
    action_note(scheduler, job->id, "a block on %s was damaged: getting it again",
                copy->worker == NODE_COORDINATOR ? "the coordinator"
                                                 : scheduler->workers[copy->worker].name);
    if (copies_in_the_making(job, index, copy->worker))
        run_cancel(job, run_on(job, block_plan(job, index)->chain, copy->worker));
    copy_drop(job, index, copy);
}

static void take_failure(struct sched_job *job, uint32_t index, struct copy *copy,
                         const struct report *report)
{
    struct scheduler *scheduler = job->scheduler;
    struct copy *source = copy_find(job, index, copy->source);
    copy_set_state(job, index, copy, COPY_ABSENT);
    copy->retry_at = scheduler->now + RETRY_PULSES * scheduler->pulse;
    if (report->failure == FETCH_CORRUPT && source->state == COPY_HELD)
        discard_damaged(job, index, source);
    if (report->failure != FETCH_UNREACHABLE || seat_tier(job, source->worker) >= TIER_SILENT)
        return;
    double seconds = paths_failed(scheduler, copy->worker, source->worker, report->message);
    enum quality quality;
    best_source(job, index, copy->worker, false, &quality);
    if (quality == SOURCE_UNREACHABLE && seconds >= PATH_TIMEOUT_PULSES * scheduler->pulse)
        paths_isolate(scheduler, copy->worker, source->worker);
}

void fetch_report(struct sched_job *job, uint32_t worker, const struct report *report)
{
    uint32_t index = report->name.index;
    if (index >= job->plan->blocks.count || report->name.version != block_version(job, index))
        return;
    struct copy *copy = copy_find(job, index, NODE_COORDINATOR);
    if (!job->lent || copy == NULL || copy->ticket != report->ticket || report->kind == REPORT_LOST)
        copy = copy_find(job, index, worker);
    if (copy == NULL)
        return;
    if (report->kind == REPORT_LOST) {
        if (copy->state == COPY_HELD)
            discard_damaged(job, index, copy);
        return;
    }
    if (copy->ticket != report->ticket || !copy->ordered || copy->state == COPY_HELD)
        return;
    if (report->kind == REPORT_ARRIVED) {
        /* An input may be held up at the coordinator even if it comes by way of a peer. */
        if (copy->state == COPY_ARRIVING && block_plan(job, index)->chain != PLAN_NONE &&
            copy->worker != NODE_COORDINATOR)
            health_measure_fetch(job->scheduler, worker, shape_bytes(block_plan(job, index)->shape),
                                 copy->ordered_at);
        copy_set_state(job, index, copy, COPY_HELD);
    } else if (copy->state == COPY_ARRIVING) {
        take_failure(job, index, copy, report);
    }
}
