/* Gives each worker its next steps ahead of time, so it never waits for the coordinator and its
 * fetches overlap its arithmetic.
 *
 * A step is leased once its operands exist, unless enough work that outranks it is already out.
 * Work that it outranks does not count, so an urgent step never waits behind a full window. */
#include "coordinator/schedule/state.h"

static uint64_t next_priority(const struct sched_job *job, const struct run *run)
{
    uint32_t step = chain_plan(job, run->chain)->first_step + run->leased;
    return (uint64_t)job->plan->steps.items[step].priority << 32 | step;
}

static bool has_step_to_lease(const struct sched_job *job, const struct run *run)
{
    return run != NULL && !run->recalling && run->leased < chain_plan(job, run->chain)->step_count;
}

/* If an operand of the run's next step is missing, the run waits for it. */
static bool wait_for_operands(struct sched_job *job, const struct run *run)
{
    const struct plan_step *step = step_plan(job, run->chain, run->leased);
    for (uint32_t i = 0; i < step->operand_count; i++) {
        if (!job->prescanned || !copies_available(job, step->operands[i])) {
            *ARRAY_PUSH(&job->blocks[step->operands[i]].waiters) = run->chain;
            return true;
        }
    }
    return false;
}

void lease_offer(struct sched_job *job, uint32_t chain)
{
    const struct run *run = job->chains[chain].run;
    if (!has_step_to_lease(job, run) || wait_for_operands(job, run))
        return;
    heap_push(&job->seats[run->worker].ready, next_priority(job, run), chain);
    mark_seat(job, run->worker);
}

static int64_t bytes_to_fetch(const struct sched_job *job, const struct run *run)
{
    const struct plan_step *step = step_plan(job, run->chain, run->leased);
    int64_t bytes = 0;
    for (uint32_t i = 0; i < step->operand_count; i++) {
        const struct copy *copy = copy_find(job, step->operands[i], run->worker);
        if (copy->leased == 0 && (copy->state == COPY_ABSENT || copy->shelved))
            bytes += shape_bytes(block_plan(job, step->operands[i])->shape);
    }
    return bytes;
}

static bool window_has_room(const struct sched_job *job, uint32_t worker, uint64_t priority,
                            int64_t fetch_bytes)
{
    const struct seat *seat = &job->seats[worker];
    int64_t threads = job->scheduler->workers[worker].threads;
    int64_t steps = 0, fetches = 0, bytes = 0;
    for (size_t i = 0; i < seat->leases.count; i++) {
        const struct lease *lease = &seat->leases.items[i];
        if (lease->priority < priority) {
            steps++;
            fetches += lease->fetch_bytes > 0;
            bytes += lease->fetch_bytes;
        }
    }
    /* When few steps share an operand, each thread needs one of its own in hand. */
    return steps < WINDOW_STEPS + WINDOW_STEPS_PER_THREAD * threads &&
           (fetch_bytes == 0 || fetches < WINDOW_FETCHES || bytes < WINDOW_BYTES ||
            steps <= threads);
}

/* A chain that begins adds its state to what the worker holds. It waits while results pile up, and
 * it does not jump the queue if it would only be spilled. */
static bool may_begin(const struct sched_job *job, uint32_t worker, uint64_t priority)
{
    const struct seat *seat = &job->seats[worker];
    int64_t memory = job->scheduler->workers[worker].memory;
    if (seat->result_bytes > footprint_backlog(memory))
        return false;
    for (size_t i = 0; seat->state_bytes > memory && i < seat->leases.count; i++)
        if (seat->leases.items[i].priority < priority)
            return false;
    return true;
}

void lease_set_count(struct sched_job *job, struct run *run, uint32_t leased)
{
    job->seats[run->worker].state_bytes +=
        ((leased > 0) - (run->leased > 0)) * shape_bytes(chain_plan(job, run->chain)->state);
    run->leased = leased;
}

static void describe_task(const struct sched_job *job, const struct lease *lease, struct task *task)
{
    const struct run *run = lease->run;
    const struct plan_chain *chain = chain_plan(job, run->chain);
    const struct plan_step *step = step_plan(job, run->chain, lease->position);
    bool last = lease->position + 1 == chain->step_count;
    *task = (struct task){.job = job->id,
                          .ticket = run->ticket,
                          .chain = run->chain,
                          .position = lease->position,
                          .stamp_before = run->leased_stamp,
                          .stamp_after = lease->stamp_after,
                          .priority = lease->priority,
                          .cost = step->cost,
                          .call = step->call,
                          .state = chain->state,
                          .operand_count = step->operand_count,
                          .output_count = last ? chain->output_count : 0,
                          .state_is_output = last && chain->state_is_output,
                          .announce = job->announce};
    for (uint32_t i = 0; i < task->operand_count; i++) {
        uint32_t block = step->operands[i];
        task->operands[i] =
            (struct task_block){block, block_version(job, block), block_plan(job, block)->shape};
    }
    for (uint32_t i = 0; i < task->output_count; i++) {
        uint32_t block = chain->first_output + i;
        task->outputs[i] = (struct task_block){block, 0, block_plan(job, block)->shape};
    }
}

static void grant(struct sched_job *job, struct run *run, int64_t fetch_bytes)
{
    const struct plan_step *step = step_plan(job, run->chain, run->leased);
    struct sched_worker *worker = &job->scheduler->workers[run->worker];
    struct lease lease = {run, run->leased, next_priority(job, run),
                          stamp_after_step(job, step, run->leased_stamp), fetch_bytes};
    *ARRAY_PUSH(&job->seats[run->worker].leases) = lease;
    if (worker->leases++ == 0)
        worker->progressed_at = job->scheduler->now;
    describe_task(job, &lease, &action_order(job, run->worker, ORDER_TASK)->task);
    for (uint32_t i = 0; i < step->operand_count; i++) {
        struct copy *copy = copy_find(job, step->operands[i], run->worker);
        if (copy->leased++ == 0 || lease.priority < copy->priority)
            copy->priority = lease.priority;
        copy->shelved = false;
        if (copy->state == COPY_ABSENT)
            mark_block(job, step->operands[i]);
    }
    lease_set_count(job, run, run->leased + 1);
    run->leased_stamp = lease.stamp_after;
}

void lease_fill(struct sched_job *job, uint32_t worker)
{
    struct heap *ready = &job->seats[worker].ready;
    while (job->prescanned && ready->count > 0) {
        struct heap_entry next = ready->items[0];
        struct run *run = job->chains[next.value].run;
        if (!has_step_to_lease(job, run) || run->worker != worker ||
            next_priority(job, run) != next.key || wait_for_operands(job, run)) {
            heap_pop(ready);
            continue;
        }
        int64_t fetch_bytes = bytes_to_fetch(job, run);
        if (!window_has_room(job, worker, next.key, fetch_bytes) ||
            (run->leased == 0 && !may_begin(job, worker, next.key)))
            return;
        heap_pop(ready);
        grant(job, run, fetch_bytes);
        lease_offer(job, run->chain);
    }
}

static void remove_lease(struct sched_job *job, struct seat *seat, size_t place)
{
    struct lease lease = seat->leases.items[place];
    const struct plan_step *step = step_plan(job, lease.run->chain, lease.position);
    seat->leases.items[place] = seat->leases.items[--seat->leases.count];
    for (uint32_t i = 0; i < step->operand_count; i++)
        copy_find(job, step->operands[i], lease.run->worker)->leased--;
    job->scheduler->workers[lease.run->worker].leases--;
    mark_seat(job, lease.run->worker);
}

uint64_t lease_complete(struct sched_job *job, struct run *run)
{
    struct seat *seat = &job->seats[run->worker];
    size_t place = 0;
    while (seat->leases.items[place].run != run || seat->leases.items[place].position != run->done)
        place++;
    uint64_t stamp = seat->leases.items[place].stamp_after;
    remove_lease(job, seat, place);
    return stamp;
}

void lease_withdraw_all(struct sched_job *job, struct run *run)
{
    struct seat *seat = &job->seats[run->worker];
    for (size_t place = seat->leases.count; run->leased > run->done && place-- > 0;) {
        if (seat->leases.items[place].run == run) {
            remove_lease(job, seat, place);
            lease_set_count(job, run, run->leased - 1);
        }
    }
    run->leased_stamp = run->done_stamp;
}
