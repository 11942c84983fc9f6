/* Blocks coming in. One that finds no room goes straight to the scratch disk: a fetch that waited
 * for memory could hold up a relay that another worker's memory waits for. */
#include "worker/worker.h"

#include <stdlib.h>

struct fetch {
    struct stored_block *block;
    struct transfer *transfer;
    struct fetching *fetching; /* NULL once the last chunk has landed */
    uint64_t ticket, priority;
    uint32_t source;
    struct fetch_source from;
    int64_t landed;
    /* On the way to disk: */
    char *chunk;
    int unsaved;
};

void fetcher_end(struct worker *worker, struct stored_block *block)
{
    struct fetch *fetch = block->fetch;
    if (fetch == NULL)
        return;
    if (fetch->fetching != NULL)
        fetching_cancel(fetch->fetching);
    if (fetch->landed > 0)
        control_send_traffic(worker,
                             &(struct traffic){block->name.job, fetch->source, fetch->landed});
    worker->arriving_bytes -= block->buffer.charge;
    block->fetch = NULL;
    free(fetch->chunk);
    free(fetch);
}

static void advance(struct worker *worker, struct stored_block *block, int64_t received)
{
    block->received = received;
    server_offer(worker, block->name);
    if (received < block->size)
        return;
    uint64_t ticket = block->fetch->ticket;
    fetcher_end(worker, block);
    block->complete = true;
    control_report_arrival(worker, block->name, ticket);
    worker_wake(worker);
}

/* `wish` has the ticket, priority and source. It replaces an incomplete block of that name. */
static void begin(struct worker *worker, struct block_name name, int64_t size, struct fetch wish,
                  bool to_disk)
{
    struct block_store *store = &worker->store;
    worker_drop(worker, block_store_find(store, name));
    struct stored_block *block = block_store_add(store, name, size);
    int64_t charge = block_charge(size);
    if (!to_disk && charge <= store_room(store) &&
        worker->arriving_bytes + charge <= store->buffers.budget / 2)
        block->buffer = buffers_take(&store->buffers, size);
    block->saved = block->buffer.bytes == NULL;
    int cause = block->saved ? spill_reserve(worker, block) : 0;
    if (cause != 0) {
        worker_give_up_spilling(worker, name.job, cause);
        return;
    }
    worker->arriving_bytes += block->buffer.charge;
    struct fetch *fetch = block->fetch = memory_allocate(1, sizeof *fetch);
    *fetch = (struct fetch){.block = block,
                            .ticket = wish.ticket,
                            .priority = wish.priority,
                            .source = wish.source,
                            .from = wish.from};
    fetch->transfer = peers_dial(worker, fetch->from.instance, &fetch->from.address);
    fetch->fetching = transfer_fetch(fetch->transfer, name, size, fetch->priority, fetch);
}

void fetcher_start(struct worker *worker, const struct order_message *message)
{
    const struct order *order = &message->order;
    const struct stored_block *block = block_store_find(&worker->store, order->name);
    if (block != NULL && block->complete) {
        control_report_arrival(worker, order->name, order->ticket);
        return;
    }
    struct fetch wish = {.ticket = order->ticket,
                         .priority = order->priority,
                         .source = order->source,
                         .from = message->source};
    if (order->source == NODE_COORDINATOR)
        wish.from = (struct fetch_source){0, "the coordinator", worker->coordinator};
    begin(worker, order->name, shape_bytes(order->shape), wish, false);
}

void fetcher_divert(struct worker *worker)
{
    const struct stored_block *least = NULL;
    for (size_t i = 0; i < worker->store.all.count; i++) {
        const struct stored_block *block = worker->store.all.items[i];
        if (block->fetch != NULL && block->buffer.bytes != NULL &&
            (least == NULL || block->received < least->received))
            least = block;
    }
    if (least != NULL)
        begin(worker, least->name, least->size, *least->fetch, true);
}

void *fetcher_place(void *owner, struct fetching *fetching, int64_t size)
{
    (void)owner;
    struct fetch *fetch = fetching->context;
    if (fetch->block->buffer.bytes != NULL)
        return fetch->block->buffer.bytes + fetching->received;
    size_t capacity = 0;
    return fetch->chunk = memory_reserve(fetch->chunk, &capacity, size, 1);
}

/* Chunks reach the file in any order, so its length counts only when none is outstanding. */
static void chunk_saved(struct disk_request *request)
{
    struct worker *worker = request->worker;
    struct stored_block *block = request->block;
    free(request->bytes);
    peers_throttle(worker, request->context, -1);
    if (block->dropped)
        return;
    if (!request->succeeded)
        worker_give_up_spilling(worker, block->name.job, request->cause);
    else if (--block->fetch->unsaved == 0)
        advance(worker, block, block->fetch->landed);
}

void fetcher_received(void *owner, struct fetching *fetching, int64_t size)
{
    struct worker *worker = owner;
    struct fetch *fetch = fetching->context;
    struct stored_block *block = fetch->block;
    worker->totals.bytes_received += size;
    fetch->landed = fetching->received;
    if (fetch->landed == block->size) {
        block->checksum = fetching->checksum;
        fetch->fetching = NULL;
    }
    if (block->buffer.bytes != NULL) {
        advance(worker, block, fetch->landed);
        return;
    }
    fetch->unsaved++;
    peers_throttle(worker, fetch->transfer, 1);
    disk_submit(worker, (struct disk_request){.block = block,
                                              .run = scratch_save_part,
                                              .ended = chunk_saved,
                                              .context = fetch->transfer,
                                              .offset = fetch->landed - size,
                                              .size = size,
                                              .bytes = fetch->chunk});
    fetch->chunk = NULL;
}

void fetcher_failed(void *owner, struct fetching *fetching, enum fetch_failure failure,
                    const char *cause)
{
    struct worker *worker = owner;
    struct fetch *fetch = fetching->context;
    struct report report = {.kind = REPORT_FETCH_FAILED,
                            .ticket = fetch->ticket,
                            .name = fetch->block->name,
                            .failure = failure};
    snprintf(report.message, sizeof report.message, "%.40s cannot %s %.40s at %.80s: %.60s",
             worker->hello.name, failure == FETCH_UNREACHABLE ? "reach" : "get a block from",
             fetch->from.name, address_format(&fetch->from.address).text, cause);
    if (worker->welcome)
        log_info(&worker->log, "%s", report.message);
    fetch->fetching = NULL;
    worker_drop(worker, fetch->block);
    control_report(worker, &report);
}
