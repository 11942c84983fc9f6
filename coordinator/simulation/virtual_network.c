/* Block transfers. Each machine has one link, which carries a chunk at a time each way. */
#include "coordinator/simulation/world.h"

#include <stdio.h>

/* A large job has large chunks, to keep the number of happenings down. All its blocks have the
 * same, so that transfers that take turns on a link share it evenly. */
enum {
    CHUNK_BYTES = 1 << 20,
    CHUNKS_OF_TASK = 128
};

#define TIMEOUT_HEARTBEATS 30

/* The source of an ORDER_READ. */
#define DIRECT_FILE UINT32_MAX

static void report_failure(struct simulation *world, uint32_t number, uint32_t source,
                           struct report report)
{
    report.kind = REPORT_FETCH_FAILED;
    snprintf(report.message, sizeof report.message, "w%u cannot reach w%u", number, source);
    world_report(world, number, &report);
}

static void fail(struct simulation *world, uint32_t number, struct virtual_block *block,
                 enum fetch_failure failure)
{
    report_failure(
        world, number, block->source,
        (struct report){.ticket = block->ticket, .name = block->name, .failure = failure});
    virtual_store_drop(world, number, block);
}

static bool is_cut_off(const struct simulation *world, uint32_t number, uint32_t source)
{
    const struct machine *machine = world_machine(world, number);
    for (size_t i = 0; i < machine->unreachable.count; i++)
        if (machine->unreachable.items[i] == source)
            return true;
    return world_machine(world, source)->stopped || !world_machine(world, source)->usage.running;
}

static void transmit(struct simulation *world, uint32_t number, struct virtual_block *block,
                     int64_t bytes)
{
    struct machine *reader = world_machine(world, number);
    double sent_at = world->now + (double)bytes / world->settings.file_speed, arrival = sent_at;
    if (block->source != DIRECT_FILE) {
        struct machine *source = world_machine(world, block->source);
        double seconds = (double)bytes / world->settings.bandwidth;
        double start = fmax(world->now, source->uplink_free);
        source->uplink_free = start + seconds;
        arrival = reader->downlink_free =
            fmax(start + world->settings.latency, reader->downlink_free) + seconds;
        sent_at = fmax(source->uplink_free, arrival - seconds);
        source->usage.bytes_sent += (double)bytes;
        reader->usage.bytes_received += (double)bytes;
    }
    block->sent += bytes;
    block->sending = true;
    world_schedule(world, sent_at, HAPPEN_SEND_MORE, number, block->fetch)->order.name =
        block->name;
    struct order *chunk =
        &world_schedule(world, arrival, HAPPEN_CHUNK, number, block->fetch)->order;
    chunk->name = block->name;
    chunk->shape.rows = block->sent;
}

static int64_t uploaded_bytes(const struct simulation *world, const struct virtual_block *block)
{
    const struct simulated_job *job = world_job(world, block->name.attempt)->public;
    double seconds = world->now - job->submitted_at;
    return block->source == DIRECT_FILE || seconds >= job->input_seconds
               ? block->bytes
               : (int64_t)((double)block->bytes * seconds / job->input_seconds);
}

/* Between two machines, a job's most urgent block that has a chunk goes first. */
static bool is_outranked(const struct machine *reader, const struct virtual_block *block)
{
    for (size_t i = 0; i < reader->fetches.count; i++) {
        const struct virtual_block *other = reader->fetches.items[i];
        if (other->sending && other->source == block->source &&
            other->name.attempt == block->name.attempt && other->priority < block->priority)
            return true;
    }
    return false;
}

/* Sends the next chunk, if the source has it. */
static void pump(struct simulation *world, uint32_t number, struct virtual_block *block)
{
    if (block->source != DIRECT_FILE && is_cut_off(world, number, block->source)) {
        if (!world_machine(world, block->source)->usage.running ||
            world->now - block->moved_at > TIMEOUT_HEARTBEATS * world_heartbeat(world))
            fail(world, number, block, FETCH_UNREACHABLE);
        return;
    }
    block->moved_at = world->now;
    block->deferred = false;
    const struct machine *coordinator = world_machine(world, NODE_COORDINATOR);
    if (block->sending || block->sent == block->bytes ||
        (block->source == NODE_COORDINATOR && world->now < coordinator->unreadable_until) ||
        (number == NODE_COORDINATOR && world->now < coordinator->full_until))
        return;
    int64_t available = 0;
    if (block->source == NODE_COORDINATOR || block->source == DIRECT_FILE) {
        available = uploaded_bytes(world, block);
        block->content = content_of_source(block->name.index);
    } else {
        struct virtual_block *origin = virtual_store_find(world, block->source, block->name);
        if (origin == NULL || !virtual_store_verify(world, block->source, origin)) {
            if (block->sent > 0)
                fail(world, number, block, FETCH_INTERRUPTED);
            return;
        }
        virtual_store_use(world, block->source, origin);
        available = origin->received;
        block->content = origin->content;
    }
    const struct plan *plan = world_job(world, block->name.attempt)->public->plan;
    int64_t bytes =
        smaller(larger(CHUNK_BYTES, plan->task_bytes / CHUNKS_OF_TASK), block->bytes - block->sent);
    if (block->sent + bytes > available)
        return;
    block->deferred = is_outranked(world_machine(world, number), block);
    if (!block->deferred)
        transmit(world, number, block, bytes);
}

static void pump_deferred(struct simulation *world, uint32_t number, uint32_t source)
{
    const struct machine *reader = world_machine(world, number);
    struct virtual_block *next = NULL;
    for (size_t i = 0; i < reader->fetches.count; i++) {
        struct virtual_block *block = reader->fetches.items[i];
        if (block->deferred && block->source == source &&
            (next == NULL || block->priority < next->priority))
            next = block;
    }
    if (next != NULL)
        pump(world, number, next);
}

static void arrive(struct simulation *world, uint32_t number, struct virtual_block *block)
{
    virtual_store_end_fetch(world_machine(world, number), block);
    block->complete = true;
    world_report(
        world, number,
        &(struct report){.kind = REPORT_ARRIVED, .ticket = block->ticket, .name = block->name});
    if (number == NODE_COORDINATOR) {
        virtual_records_store(world, world_job(world, block->name.attempt), block->name.index,
                              block->content);
        virtual_store_drop(world, NODE_COORDINATOR, block);
    } else {
        virtual_compute_update(world, number);
    }
}

void virtual_network_fetch(struct simulation *world, uint32_t number, const struct order *order)
{
    struct virtual_block *block = virtual_store_find(world, number, order->name);
    /* As on a real worker, a new order starts from the first byte, and breaks off any relay. */
    if (block != NULL && !block->complete) {
        virtual_store_drop(world, number, block);
        virtual_network_offer(world, number, order->name);
        block = NULL;
    }
    if (block == NULL)
        block = virtual_store_add(world, number, order->name, shape_bytes(order->shape));
    block->ticket = order->ticket;
    if (block->complete) {
        arrive(world, number, block);
        return;
    }
    *ARRAY_PUSH(&world_machine(world, number)->fetches) = block;
    block->fetch = ++world->last_token;
    block->source = order->kind == ORDER_READ ? DIRECT_FILE : order->source;
    block->priority = order->priority;
    block->moved_at = world->now;
    pump(world, number, block);
}

void virtual_network_offer(struct simulation *world, uint32_t source, struct block_name name)
{
    for (uint32_t number = NODE_COORDINATOR; number < world->machines.count; number++) {
        if (world_machine(world, number)->fetches.count == 0 ||
            world_machine(world, number)->stopped)
            continue;
        struct virtual_block *block = virtual_store_find(world, number, name);
        if (block != NULL && block->fetch != 0 && block->source == source)
            pump(world, number, block);
    }
}

void virtual_network_handle(struct simulation *world, const struct happening *happening)
{
    uint32_t number = happening->machine;
    struct virtual_block *block = virtual_store_find(world, number, happening->order.name);
    if (block == NULL || block->fetch != happening->token)
        return;
    if (happening->kind == HAPPEN_SEND_MORE) {
        uint32_t source = block->source;
        block->sending = false;
        pump(world, number, block);
        pump_deferred(world, number, source);
        return;
    }
    if (number == NODE_COORDINATOR &&
        world->now < world_machine(world, NODE_COORDINATOR)->full_until) {
        /* The write fails. The fetch starts again, without a word, when there is room. */
        block->fetch = ++world->last_token;
        block->sent = block->received = 0;
        block->sending = false;
        return;
    }
    block->received = happening->order.shape.rows;
    if (block->received == block->bytes)
        arrive(world, number, block);
    if (number != NODE_COORDINATOR)
        virtual_network_offer(world, number, happening->order.name);
}

void virtual_network_probe(struct simulation *world, uint32_t number, const struct order *order)
{
    struct machine *machine = world_machine(world, number);
    if (order->kind == ORDER_FETCH)
        *ARRAY_PUSH(&machine->probes) =
            (struct virtual_probe){order->ticket, order->source, world->now};
    for (size_t i = machine->probes.count; order->kind == ORDER_DROP && i-- > 0;)
        if (machine->probes.items[i].ticket == order->name.version)
            machine->probes.items[i] = machine->probes.items[--machine->probes.count];
}

void virtual_network_review(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    for (size_t i = machine->fetches.count; i-- > 0;)
        pump(world, number, machine->fetches.items[i]);
    for (size_t i = machine->probes.count; i-- > 0;) {
        struct virtual_probe *probe = &machine->probes.items[i];
        if (!is_cut_off(world, number, probe->source)) {
            probe->answered_at = world->now;
        } else if (world->now - probe->answered_at > TIMEOUT_HEARTBEATS * world_heartbeat(world)) {
            report_failure(world, number, probe->source,
                           (struct report){.ticket = probe->ticket, .failure = FETCH_UNREACHABLE});
            *probe = machine->probes.items[--machine->probes.count];
        }
    }
}
