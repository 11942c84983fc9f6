/* Data links: dialled when first needed, and kept until they break or fall idle. */
#include "worker/worker.h"

enum {
    CHUNKS_IN_HAND = 4,
    /* An idle link costs pings and buffers at both ends. */
    IDLE_PULSES = 10000 / HEARTBEAT_MILLISECONDS,
};

static struct peer *find_peer(const struct worker *worker, const struct transfer *transfer)
{
    for (size_t i = 0; i < worker->peers.count; i++)
        if (worker->peers.items[i].transfer == transfer)
            return &worker->peers.items[i];
    return NULL;
}

static void on_closed(void *owner, struct transfer *transfer)
{
    struct worker *worker = owner;
    struct peer *peer = find_peer(worker, transfer);
    *peer = worker->peers.items[--worker->peers.count];
}

static const struct transfer_handler handler = {server_requested, server_supply,    server_served,
                                                fetcher_place,    fetcher_received, fetcher_failed,
                                                on_closed};

struct transfer *peers_dial(struct worker *worker, uint64_t instance, const struct address *address)
{
    for (size_t i = 0; i < worker->peers.count; i++) {
        struct peer *peer = &worker->peers.items[i];
        if (peer->dialled && peer->instance == instance) {
            peer->idle_pulses = 0;
            return peer->transfer;
        }
    }
    struct hello hello = worker->hello;
    hello.role = LINK_DATA;
    struct transfer *transfer =
        transfer_connect(worker->network, address, &hello, instance, &handler, worker);
    *ARRAY_PUSH(&worker->peers) =
        (struct peer){.transfer = transfer, .instance = instance, .dialled = true};
    return transfer;
}

void peers_pulse(struct worker *worker)
{
    for (size_t i = worker->peers.count; i-- > 0;) {
        struct peer *peer = &worker->peers.items[i];
        if (!peer->dialled || peer->instance == 0 || transfer_is_fetching(peer->transfer))
            peer->idle_pulses = 0;
        else if (++peer->idle_pulses > IDLE_PULSES)
            transfer_close(peer->transfer);
    }
}

void peers_close(struct worker *worker, bool only_coordinator)
{
    for (size_t i = worker->peers.count; i-- > 0;)
        if (!only_coordinator ||
            (worker->peers.items[i].dialled && worker->peers.items[i].instance == 0))
            transfer_close(worker->peers.items[i].transfer);
}

void peers_throttle(struct worker *worker, const struct transfer *transfer, int change)
{
    struct peer *peer = find_peer(worker, transfer);
    if (peer == NULL)
        return;
    peer->chunks_to_save = (int)larger(peer->chunks_to_save + change, 0);
    transfer_pause(peer->transfer, peer->chunks_to_save >= CHUNKS_IN_HAND);
}

static void on_accepted(void *owner, struct link *link)
{
    struct worker *worker = owner;
    if (link_peer(link)->role != LINK_DATA) {
        link_refuse(link, "this is a worker: give the coordinator's address");
        return;
    }
    struct peer peer = {.instance = link_peer(link)->instance};
    peer.transfer = transfer_accept(link, &handler, worker);
    *ARRAY_PUSH(&worker->peers) = peer;
}

static void on_rejected(void *owner, const struct error *error)
{
    const struct worker *worker = owner;
    log_warning(&worker->log, "%s", error->message);
}

const struct listener_handler peers_listener_handler = {on_accepted, on_rejected};
