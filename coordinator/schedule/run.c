/* One attempt at a chain: its claims on the blocks that it will read, and its worker's reports. */
#include "coordinator/schedule/state.h"

#include "common/random.h"

#include <stdlib.h>

uint64_t stamp_after_step(const struct sched_job *job, const struct plan_step *step, uint64_t stamp)
{
    for (uint32_t i = 0; i < step->operand_count; i++) {
        uint64_t version = block_version(job, step->operands[i]);
        if (version == 0)
            return 0;
        stamp = random_mix(stamp, version);
    }
    return stamp | 1;
}

uint64_t stamp_at(const struct sched_job *job, uint32_t chain, uint32_t position)
{
    uint64_t stamp = random_mix(job->id, chain) | 1;
    for (uint32_t i = 0; i < position && stamp != 0; i++)
        stamp = stamp_after_step(job, step_plan(job, chain, i), stamp);
    return stamp;
}

static void claim_operands(struct sched_job *job, const struct plan_step *step, uint32_t worker)
{
    for (uint32_t i = 0; i < step->operand_count; i++) {
        uint32_t block = step->operands[i];
        job->blocks[block].uses++;
        if (copy_add(job, block, worker)->uses++ == 0)
            mark_block(job, block);
    }
}

static void release_operands(struct sched_job *job, const struct plan_step *step, uint32_t worker)
{
    for (uint32_t i = 0; i < step->operand_count; i++) {
        uint32_t block = step->operands[i];
        job->blocks[block].uses--;
        if (--copy_find(job, block, worker)->uses == 0)
            mark_block(job, block);
    }
}

static void mark_outputs(struct sched_job *job, uint32_t chain)
{
    for (uint32_t i = 0; i < chain_plan(job, chain)->output_count; i++)
        mark_block(job, chain_plan(job, chain)->first_output + i);
}

struct run *run_create(struct sched_job *job, uint32_t chain, uint32_t worker, uint32_t position)
{
    struct run *run = memory_allocate(1, sizeof *run);
    uint64_t stamp = stamp_at(job, chain, position);
    *run = (struct run){.ticket = ++job->scheduler->last_ticket,
                        .chain = chain,
                        .worker = worker,
                        .done = position,
                        .done_stamp = stamp,
                        .leased_stamp = stamp};
    lease_set_count(job, run, position);
    for (uint32_t i = 0; i < chain_plan(job, chain)->step_count; i++) {
        const struct plan_step *step = step_plan(job, chain, i);
        if (i < position) {
            run->done_flops += step->flops;
        } else {
            run->remaining_cost += step->cost;
            claim_operands(job, step, worker);
        }
    }
    job->scheduler->workers[worker].runs++;
    mark_chain(job, chain);
    return run;
}

struct run *run_on(const struct sched_job *job, uint32_t chain, uint32_t worker)
{
    if (chain == PLAN_NONE)
        return NULL;
    struct run *run = job->chains[chain].run, *former = job->chains[chain].former;
    if (run != NULL && run->worker == worker)
        return run;
    return former != NULL && former->worker == worker ? former : NULL;
}

static void set_started(struct sched_job *job, struct run *run, bool started)
{
    job->scheduler->workers[run->worker].running += started - run->started;
    run->started = started;
    run->started_at = job->scheduler->now;
}

static void destroy(struct sched_job *job, struct run *run)
{
    struct chain *chain = &job->chains[run->chain];
    set_started(job, run, false);
    lease_withdraw_all(job, run);
    lease_set_count(job, run, 0);
    for (uint32_t i = run->done; i < chain_plan(job, run->chain)->step_count; i++)
        release_operands(job, step_plan(job, run->chain, i), run->worker);
    mark_outputs(job, run->chain);
    job->scheduler->workers[run->worker].runs--;
    if (chain->run == run)
        chain->run = NULL;
    else
        chain->former = NULL;
    free(run);
}

static void order_cancel(struct sched_job *job, const struct run *run)
{
    if (run->leased > 0)
        action_order(job, run->worker, ORDER_CANCEL)->name.index = run->chain;
}

void run_forget(struct sched_job *job, struct run *run)
{
    if (run == NULL)
        return;
    struct run *heir = job->chains[run->chain].run;
    if (heir != NULL && heir != run && heir->awaiting) {
        order_cancel(job, heir);
        destroy(job, heir);
    }
    destroy(job, run);
}

void run_cancel(struct sched_job *job, struct run *run)
{
    if (run != NULL)
        order_cancel(job, run);
    run_forget(job, run);
}

static void take_state(struct sched_job *job, struct run *run)
{
    if (!run->awaiting)
        return;
    run->awaiting = false;
    run_cancel(job, job->chains[run->chain].former);
}

static void trace_step(struct sched_job *job, const struct run *run, const struct report *report)
{
    const struct plan_step *step = step_plan(job, run->chain, run->done);
    const struct chain *chain = &job->chains[run->chain];
    enum attempt_kind attempt = run->done < chain->furthest ? ATTEMPT_RECOMPUTED : ATTEMPT_FIRST;
    if (run->speculative && (attempt != ATTEMPT_FIRST || chain->former != NULL))
        attempt = ATTEMPT_SPECULATED;
    action_add(job->scheduler, ACTION_TRACE, job->id, run->worker)->trace =
        (struct trace){run->chain,  run->done,       step->call.kernel,     attempt,
                       step->flops, report->seconds, report->thread_seconds};
}

static void complete_step(struct sched_job *job, struct run *run, const struct report *report)
{
    uint32_t index = run->chain, worker = run->worker;
    struct chain *chain = &job->chains[index];
    const struct plan_step *step = step_plan(job, index, run->done);
    take_state(job, run);
    set_started(job, run, false);
    trace_step(job, run, report);
    health_measure_step(&job->scheduler->workers[worker], step, report->thread_seconds);
    run->done_stamp = lease_complete(job, run);
    release_operands(job, step, worker);
    run->remaining_cost -= step->cost;
    run->done_flops += step->flops;
    deaths_clear_step(job, run);
    run->done++;
    chain->furthest = larger(chain->furthest, run->done);
    if (chain->former != NULL)
        mark_chain(job, index);
    if (run->done == chain_plan(job, index)->step_count) {
        run_forget(job, run);
        lineage_finish(job, index, worker, report->name.version, &report->outcome);
    }
    progress_update(job, index);
}

static void complete_recall(struct sched_job *job, struct run *run)
{
    run->recalling = false;
    set_started(job, run, false);
    lease_withdraw_all(job, run);
    mark_outputs(job, run->chain);
    lease_offer(job, run->chain);
}

static void fail_handover(struct sched_job *job, struct run *run, const struct report *report)
{
    struct run *former = job->chains[run->chain].former;
    if (report->failure == FETCH_UNREACHABLE && seat_usable(job, former->worker))
        paths_failed(job->scheduler, run->worker, former->worker, report->message);
    former->withheld = true;
    run_cancel(job, report->failure == FETCH_CORRUPT ? former : run);
    job->unbalanced = true;
}

void run_report(struct sched_job *job, uint32_t worker, const struct report *report)
{
    struct block_name name = report->name;
    if (name.index >= job->plan->chains.count)
        return;
    struct run *run = run_on(job, name.index, worker);
    if (report->kind == REPORT_LOST) {
        if (run != NULL && !run->awaiting && run->done == name.position) {
            action_note(job->scheduler, job->id, "worker %s found a block damaged: recomputing it",
                        job->scheduler->workers[worker].name);
            run_cancel(job, run);
        }
        return;
    }
    if (run == NULL || run->ticket != report->ticket) {
        if (report->kind == REPORT_DONE &&
            name.position + 1 == chain_plan(job, name.index)->step_count)
            lineage_discard(job, name.index, worker, name.version);
        return;
    }
    bool next_step = name.position == run->done && run->done < run->leased;
    if (report->kind == REPORT_STARTED && next_step)
        set_started(job, run, true);
    else if (report->kind == REPORT_DONE && next_step)
        complete_step(job, run, report);
    else if (report->kind == REPORT_RECALLED && run->recalling)
        complete_recall(job, run);
    else if (report->kind == REPORT_ARRIVED)
        take_state(job, run);
    else if (report->kind == REPORT_FETCH_FAILED && run->awaiting)
        fail_handover(job, run, report);
}
