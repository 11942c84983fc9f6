/* Pins a task's blocks for the pool, and turns what comes back into blocks and reports. */
#include "worker/worker.h"

#include "common/random.h"

#include <stdlib.h>

static struct block_name state_before(const struct task *task)
{
    return (struct block_name){task->job, task->chain, task->position, task->stamp_before};
}

struct task_inputs staging_inputs(const struct worker *worker, const struct task *task)
{
    struct task_inputs inputs = {0};
    for (uint32_t i = 0; i < task->operand_count; i++) {
        struct block_name name = {task->job, task->operands[i].index, 0, task->operands[i].version};
        inputs.blocks[inputs.count++] = block_store_find(&worker->store, name);
    }
    if (task->position > 0)
        inputs.blocks[inputs.count++] = block_store_find(&worker->store, state_before(task));
    return inputs;
}

int64_t staging_new_bytes(const struct task *task)
{
    int64_t bytes = task->position == 0 ? block_charge(shape_bytes(task->state)) : 0;
    for (uint32_t i = task->state_is_output; i < task->output_count; i++)
        bytes += block_charge(shape_bytes(task->outputs[i].shape));
    return bytes;
}

static void release(struct worker *worker, struct staged_task *staged)
{
    for (size_t i = 0; i < worker->staged.count; i++)
        if (worker->staged.items[i] == staged)
            worker->staged.items[i] = worker->staged.items[--worker->staged.count];
    for (uint32_t i = 0; i < staged->work.task.operand_count; i++)
        block_store_unpin(&worker->store, staged->operands[i]);
    for (int i = 0; i < CHAIN_OUTPUTS; i++)
        buffers_give(&worker->store.buffers, &staged->outputs[i]);
    staged->state->in_task = false;
    block_store_unpin(&worker->store, staged->state);
    free(staged);
    worker_wake(worker);
}

static bool sizes_agree(const struct task *task, const struct task_inputs *inputs)
{
    for (uint32_t i = 0; i < inputs->count; i++)
        if (inputs->blocks[i]->size !=
            shape_bytes(i < task->operand_count ? task->operands[i].shape : task->state))
            return false;
    return !task->state_is_output ||
           (task->output_count > 0 &&
            shape_bytes(task->outputs[0].shape) == shape_bytes(task->state));
}

/* Until its first step has ended, a state goes under a position that no order names. */
static struct stored_block *new_state(struct worker *worker, const struct task *task)
{
    struct block_name name = {task->job, task->chain, UINT32_MAX, ++worker->store.clock};
    struct stored_block *state = block_store_add(&worker->store, name, shape_bytes(task->state));
    state->buffer = buffers_take(&worker->store.buffers, state->size);
    return state;
}

bool staging_begin(struct worker *worker, const struct task *task, double service)
{
    struct task_inputs inputs = staging_inputs(worker, task);
    if (!sizes_agree(task, &inputs)) {
        worker_give_up(worker, task->job, "a task's shapes do not match its blocks");
        return false;
    }
    struct staged_task *staged = memory_allocate(1, sizeof *staged);
    struct kernel_blocks *blocks = &staged->work.blocks;
    staged->work.task = *task;
    staged->work.service = service;
    *ARRAY_PUSH(&worker->staged) = staged;
    for (uint32_t i = 0; i < task->operand_count; i++) {
        staged->operands[i] = inputs.blocks[i];
        staged->operands[i]->pins++;
        blocks->operands[i] = (const double *)inputs.blocks[i]->buffer.bytes;
    }
    staged->state = task->position > 0 ? inputs.blocks[inputs.count - 1] : new_state(worker, task);
    staged->state->pins++;
    staged->state->in_task = true;
    staged->state->checksum = 0;
    block_store_release_scratch(&worker->store, staged->state);
    blocks->state = blocks->outputs[0] = (double *)staged->state->buffer.bytes;
    bool allocated = blocks->state != NULL;
    for (uint32_t i = task->state_is_output; i < task->output_count; i++) {
        staged->outputs[i] =
            buffers_take(&worker->store.buffers, shape_bytes(task->outputs[i].shape));
        blocks->outputs[i] = (double *)staged->outputs[i].bytes;
        allocated &= blocks->outputs[i] != NULL;
    }
    if (allocated) {
        pool_submit(worker->pool, &staged->work);
    } else {
        release(worker, staged);
        worker_give_up_for_memory(worker, task->job);
    }
    return allocated;
}

bool staging_withdraw(struct worker *worker, struct staged_task *staged)
{
    if (!pool_withdraw(worker->pool, &staged->work))
        return false;
    if (staged->work.task.position == 0)
        worker_drop(worker, staged->state);
    release(worker, staged);
    return true;
}

static struct report report_of(const struct task *task, enum report_kind kind)
{
    return (struct report){
        .kind = kind, .ticket = task->ticket, .name = {task->job, task->chain, task->position, 0}};
}

static void on_started(void *owner, struct work *work)
{
    struct worker *worker = owner;
    struct report report = report_of(&work->task, REPORT_STARTED);
    if (!((struct staged_task *)work)->discarded)
        control_report(worker, &report);
    if (work->task.announce && worker->welcome)
        link_flush(worker->control);
    worker_wake(worker);
}

static uint64_t publish_outputs(struct worker *worker, struct staged_task *staged)
{
    const struct task *task = &staged->work.task;
    uint64_t version = task->stamp_after;
    for (uint32_t i = 0; i < task->output_count; i++)
        version = random_mix(version, staged->work.checksums[i]) | 1;
    if (task->state_is_output) {
        staged->outputs[0] = staged->state->buffer;
        staged->state->buffer = (struct buffer){0};
    }
    for (uint32_t i = 0; i < task->output_count; i++) {
        struct block_name name = {task->job, task->outputs[i].index, 0, version};
        worker_drop(worker, block_store_find(&worker->store, name));
        struct stored_block *block =
            block_store_add(&worker->store, name, shape_bytes(task->outputs[i].shape));
        block->buffer = staged->outputs[i];
        staged->outputs[i] = (struct buffer){0};
        block->received = block->size;
        block->complete = true;
        block->checksum = staged->work.checksums[i];
        block->stamp = task->stamp_after;
        block->outcome = staged->work.outcome;
        server_offer(worker, name);
    }
    worker_drop(worker, staged->state);
    return version;
}

static void advance_state(struct worker *worker, struct stored_block *state,
                          const struct task *task)
{
    struct block_name name = {task->job, task->chain, task->position + 1, task->stamp_after};
    worker_drop(worker, block_store_find(&worker->store, name));
    block_store_rename(&worker->store, state, name);
    state->received = state->size;
    state->complete = true;
    server_offer(worker, name);
}

static void on_finished(void *owner, struct work *work)
{
    struct worker *worker = owner;
    struct staged_task *staged = (struct staged_task *)work;
    if (!work->succeeded && !staged->discarded)
        worker_give_up(worker, work->task.job, work->error.message);
    if (!staged->discarded && !staged->state->dropped) {
        struct report report = report_of(&work->task, REPORT_DONE);
        report.seconds = work->seconds;
        report.thread_seconds = work->thread_seconds;
        report.outcome = work->outcome;
        if (work->task.output_count > 0)
            report.name.version = publish_outputs(worker, staged);
        else
            advance_state(worker, staged->state, &work->task);
        control_report(worker, &report);
        report = report_of(&work->task, REPORT_RECALLED);
        report.ticket = staged->recall;
        if (staged->recall != 0)
            control_report(worker, &report);
    }
    release(worker, staged);
}

const struct pool_handler staging_handler = {on_started, on_finished};
