/* A virtual worker's compute pool. Each running task has a thread, and shares the idle ones as far
 * as it splits into pieces. */
#include "coordinator/simulation/world.h"

#include "linalg/kernel_call.h"

/* The cost of one piece of a task that is split across the pool. */
#define PIECE_FLOPS 3e8

/* What a large pool loses to each column of a leaf: the serial part, uneven pieces, and waking the
 * threads. `make bench-scaling` holds the real kernel against it. */
#define LEAF_SECONDS_PER_COLUMN 250e-6

double simulation_lost_seconds(const struct task *task, int64_t threads)
{
    uint16_t kernel = task->call.kernel;
    bool leaf = kernel == KERNEL_GETRF || kernel == KERNEL_POTRF || kernel == KERNEL_INVERT_TILE;
    return leaf && threads >= LARGE_POOL ? LEAF_SECONDS_PER_COLUMN * (double)task->state.columns
                                         : 0;
}

static struct block_name state_name(const struct task *task, uint32_t position, uint64_t stamp)
{
    return (struct block_name){task->attempt, task->chain, position, stamp};
}

/* The task's operands, then its state. */
static uint32_t list_inputs(const struct task *task, struct block_name names[STEP_OPERANDS + 1])
{
    uint32_t count = 0;
    for (; count < task->operand_count; count++)
        names[count] = (struct block_name){task->attempt, task->operands[count].index, 0,
                                           task->operands[count].version};
    if (task->position > 0)
        names[count++] = state_name(task, task->position, task->stamp_before);
    return count;
}

static bool can_start(struct simulation *world, uint32_t number, const struct task *task)
{
    struct block_name names[STEP_OPERANDS + 1];
    for (uint32_t i = list_inputs(task, names); i-- > 0;) {
        struct virtual_block *block = virtual_store_find(world, number, names[i]);
        if (block == NULL || !block->complete || !virtual_store_verify(world, number, block))
            return false;
    }
    return true;
}

static void report_step(struct simulation *world, uint32_t number, const struct task *task,
                        struct report report)
{
    report.ticket = task->ticket;
    report.name = state_name(task, task->position, report.name.version);
    world_report(world, number, &report);
}

static void start(struct simulation *world, uint32_t number, const struct task *task)
{
    struct machine *machine = world_machine(world, number);
    struct block_name names[STEP_OPERANDS + 1];
    uint32_t count = list_inputs(task, names);
    uint64_t content = content_mix(task->attempt, task->chain);
    if (task->position > 0) {
        struct virtual_block *state = virtual_store_find(world, number, names[count - 1]);
        virtual_store_use(world, number, state);
        content = state->content;
        virtual_store_drop(world, number, state);
    }
    content = content_mix(content, task->position);
    for (uint32_t i = 0; i < task->operand_count; i++) {
        struct virtual_block *operand = virtual_store_find(world, number, names[i]);
        virtual_store_use(world, number, operand);
        content = content_mix(content, operand->content);
    }
    *ARRAY_PUSH(&machine->running) = (struct virtual_task){.task = *task,
                                                           .content = content,
                                                           .left = world_stretch(world, task->cost),
                                                           .started_at = world->now};
    report_step(world, number, task, (struct report){.kind = REPORT_STARTED});
}

static struct virtual_block *produce(struct simulation *world, uint32_t number,
                                     struct block_name name, struct shape shape, uint64_t content)
{
    struct virtual_block *block = virtual_store_find(world, number, name);
    if (block == NULL)
        block = virtual_store_add(world, number, name, shape_bytes(shape));
    virtual_store_end_fetch(world_machine(world, number), block);
    block->content = content;
    block->received = block->bytes;
    block->complete = true;
    block->damaged = false;
    return block;
}

static void finish(struct simulation *world, uint32_t number, const struct virtual_task *done)
{
    const struct task *task = &done->task;
    struct report report = {.kind = REPORT_DONE,
                            .seconds = world->now - done->started_at,
                            .thread_seconds = done->thread_seconds};
    uint64_t bits = content_mix(done->content, world_machine(world, number)->hardware.rounding);
    if (task->output_count == 0) {
        produce(world, number, state_name(task, task->position + 1, task->stamp_after), task->state,
                done->content);
    } else {
        report.name.version = content_mix(task->stamp_after, bits);
        report.outcome = (struct outcome){.numbers = {(double)done->content, (double)bits}};
    }
    for (uint32_t i = 0; i < task->output_count; i++) {
        struct block_name name = {task->attempt, task->outputs[i].index, 0, report.name.version};
        struct virtual_block *output =
            produce(world, number, name, task->outputs[i].shape, content_mix(bits, name.index));
        output->stamp = task->stamp_after;
        output->outcome = report.outcome;
        virtual_network_offer(world, number, name);
    }
    report_step(world, number, task, report);
    if (done->recall != 0)
        report_step(world, number, task, (struct report){.kind = REPORT_RECALLED});
}

void virtual_compute_catch_up(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    double seconds = world->now - machine->computed_at;
    double speed = machine->stopped ? 0 : machine->hardware.speed * machine->pace;
    machine->computed_at = world->now;
    for (size_t i = 0; i < machine->running.count; i++) {
        struct virtual_task *task = &machine->running.items[i];
        task->left -= seconds * speed * task->threads;
        task->thread_seconds += seconds * task->threads;
        machine->usage.busy_seconds += seconds * task->threads;
    }
}

static double useful_threads(const struct task *task, struct hardware hardware)
{
    double lost = simulation_lost_seconds(task, hardware.threads) * hardware.speed;
    double shared = task->cost / (task->cost / (double)hardware.threads + lost);
    return fmax(1, fmin(shared, task->cost / PIECE_FLOPS));
}

bool virtual_compute_is_full(const struct machine *machine)
{
    for (size_t i = 0; i < machine->running.count; i++)
        if (task_takes_whole_pool(&machine->running.items[i].task, machine->hardware.threads))
            return true;
    return (int64_t)machine->running.count >= machine->hardware.threads;
}

static bool goes_before(const struct task *first, const struct task *second)
{
    return first->attempt != second->attempt ? first->attempt > second->attempt
                                             : first->priority < second->priority;
}

static bool kills_worker(const struct simulation *world, const struct task *task)
{
    const struct simulated_job *job = world_job(world, task->attempt)->public;
    return job->plan->chains.items[task->chain].first_step + task->position + 1 == job->fatal_step;
}

/* Returns false if a task killed the worker. */
static bool start_tasks(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    while (!virtual_compute_is_full(machine)) {
        struct task *best = NULL;
        for (size_t i = 0; i < machine->queue.count; i++) {
            struct task *task = &machine->queue.items[i];
            if ((best == NULL || goes_before(task, best)) && can_start(world, number, task))
                best = task;
        }
        if (best == NULL)
            break;
        struct task task = *best;
        *best = machine->queue.items[--machine->queue.count];
        start(world, number, &task);
        if (kills_worker(world, &task)) {
            simulation_inject(world, (struct fault){.kind = FAULT_KILL, .machine = number});
            return false;
        }
    }
    return true;
}

void virtual_compute_update(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    virtual_compute_catch_up(world, number);
    double speed = machine->hardware.speed * machine->pace;
    for (size_t i = machine->running.count; i-- > 0;) {
        struct virtual_task done = machine->running.items[i];
        if (done.left > speed * 1e-8)
            continue;
        machine->running.items[i] = machine->running.items[--machine->running.count];
        if (!done.discarded)
            finish(world, number, &done);
    }
    if (!start_tasks(world, number))
        return;
    double soonest = INFINITY;
    for (size_t i = 0; i < machine->running.count; i++) {
        struct virtual_task *task = &machine->running.items[i];
        task->threads = fmin((double)machine->hardware.threads / (double)machine->running.count,
                             useful_threads(&task->task, machine->hardware));
        soonest = fmin(soonest, task->left / (speed * task->threads));
    }
    machine->computation = ++world->last_token;
    if (isfinite(soonest))
        world_schedule(world, world->now + soonest, HAPPEN_COMPUTED, number, machine->computation);
}
