#include "proto/transfer_private.h"

#include <stdlib.h>

static void end_serving(struct transfer *transfer, struct outgoing *outgoing)
{
    TAILQ_REMOVE(&transfer->outgoing, outgoing, siblings);
    transfer->outgoing_count--;
    transfer->handler->served(transfer->owner, &outgoing->serving);
    free(outgoing);
}

static void give_up(struct transfer *transfer, uint64_t id)
{
    link_send(transfer->link, FRAME_GIVE_UP, &block_chunk_schema, &(struct block_chunk){.id = id});
}

void transfer_take_request(struct transfer *transfer, const struct block_request *request)
{
    if (transfer->outgoing_count >= TRANSFER_REQUEST_LIMIT) {
        give_up(transfer, request->id);
        return;
    }
    struct outgoing *outgoing = memory_allocate(1, sizeof *outgoing);
    *outgoing = (struct outgoing){
        .serving = {.name = request->name, .size = request->size, .priority = request->priority},
        .transfer = transfer,
        .id = request->id};
    struct outgoing *before = TAILQ_LAST(&transfer->outgoing, outgoing_list);
    while (before != NULL && before->serving.priority > request->priority)
        before = TAILQ_PREV(before, outgoing_list, siblings);
    if (before != NULL)
        TAILQ_INSERT_AFTER(&transfer->outgoing, before, outgoing, siblings);
    else
        TAILQ_INSERT_HEAD(&transfer->outgoing, outgoing, siblings);
    transfer->outgoing_count++;
    link_request_drained(transfer->link);
    transfer->handler->requested(transfer->owner, &outgoing->serving);
}

void transfer_take_withdrawal(struct transfer *transfer, uint64_t id)
{
    struct outgoing *outgoing = TAILQ_FIRST(&transfer->outgoing);
    while (outgoing != NULL && outgoing->id != id)
        outgoing = TAILQ_NEXT(outgoing, siblings);
    if (outgoing != NULL) {
        end_serving(transfer, outgoing);
        link_request_drained(transfer->link); /* others may have waited behind it */
    }
}

/* The most urgent block of the job whose id follows, cyclically, the one served last. */
static struct outgoing *choose(const struct transfer *transfer)
{
    struct outgoing *best = NULL;
    uint64_t first_job = transfer->last_job + 1;
    for (struct outgoing *next = TAILQ_FIRST(&transfer->outgoing); next != NULL;
         next = TAILQ_NEXT(next, siblings))
        if (next->supply != SUPPLY_LATER &&
            (best == NULL ||
             next->serving.name.job - first_job < best->serving.name.job - first_job))
            best = next;
    return best;
}

static void send_chunk(struct transfer *transfer, struct outgoing *outgoing)
{
    struct serving *serving = &outgoing->serving;
    int64_t size = smaller(CHUNK_SIZE, serving->size - serving->sent);
    const void *bytes = NULL;
    outgoing->supply = transfer->handler->supply(transfer->owner, serving, size, &bytes);
    if (outgoing->supply == SUPPLY_FAILED) {
        give_up(transfer, outgoing->id);
        end_serving(transfer, outgoing);
    } else if (outgoing->supply == SUPPLY_READY) {
        serving->sent += size;
        bool last = serving->sent == serving->size;
        struct block_chunk chunk = {outgoing->id, checksum_chunk(bytes, size),
                                    last ? serving->checksum : 0};
        link_send_payload(transfer->link, FRAME_CHUNK, &block_chunk_schema, &chunk,
                          (struct bytes){bytes, (size_t)size});
        transfer->last_job = serving->name.job;
        if (last)
            end_serving(transfer, outgoing);
    }
}

void transfer_send_chunks(struct transfer *transfer)
{
    for (struct outgoing *next; (next = choose(transfer)) != NULL && next->supply != SUPPLY_SOON;) {
        if (link_congested(transfer->link)) {
            link_request_drained(transfer->link);
            return;
        }
        send_chunk(transfer, next);
    }
}

void serving_wake(struct serving *serving)
{
    struct outgoing *outgoing = (struct outgoing *)serving;
    outgoing->supply = SUPPLY_READY;
    link_request_drained(outgoing->transfer->link);
}

void transfer_end_servings(struct transfer *transfer)
{
    while (transfer->outgoing_count > 0)
        end_serving(transfer, TAILQ_FIRST(&transfer->outgoing));
}
