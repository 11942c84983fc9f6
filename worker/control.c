/* The link to the coordinator: dialling, registering, heartbeats and orders. */
#include "worker/worker.h"

#include "common/machine.h"

#include <math.h>
#include <string.h>

#define FIRST_DIAL_PAUSE 0.05
#define LONGEST_DIAL_PAUSE 1.0

/* A coordinator that was merely stopped finds its workers in place. If its machine has vanished,
 * the link notices long before this, because nothing is acknowledged. */
enum {
    TIMEOUT_MILLISECONDS = 600 * 1000
};

void control_report(struct worker *worker, const struct report *report)
{
    if (worker->welcome)
        link_send(worker->control, FRAME_REPORT, &report_schema, report);
}

void control_report_arrival(struct worker *worker, struct block_name name, uint64_t ticket)
{
    control_report(worker,
                   &(struct report){.kind = REPORT_ARRIVED, .ticket = ticket, .name = name});
}

void control_send_traffic(struct worker *worker, const struct traffic *traffic)
{
    if (worker->welcome)
        link_send(worker->control, FRAME_TRAFFIC, &traffic_schema, traffic);
}

static void obey(struct worker *worker, const struct order_message *message)
{
    const struct order *order = &message->order;
    switch (order->kind) {
    case ORDER_TASK:
        agenda_add(worker, &order->task);
        break;
    case ORDER_CANCEL:
        agenda_cancel(worker, order->name.job, order->name.index);
        break;
    case ORDER_RECALL:
        agenda_recall(worker, order);
        break;
    case ORDER_FETCH:
        fetcher_start(worker, message);
        break;
    case ORDER_READ:
        lent_read(worker, message);
        break;
    case ORDER_WRITE:
        lent_write(worker, message);
        break;
    case ORDER_DROP:
        worker_drop(worker, block_store_find(&worker->store, order->name));
        break;
    case ORDER_SHELVE:
        spill_shelve(worker, block_store_find(&worker->store, order->name));
        break;
    case ORDER_END_JOB:
        worker_forget_job(worker, order->name.job);
        break;
    case ORDER_DISMISS:
        log_info(&worker->log, "dismissed by the coordinator");
        worker_stop(worker);
    }
}

void control_offer_inventory(struct worker *worker)
{
    if (!worker->welcome || worker->offered || worker->staged.count > 0)
        return;
    worker->offered = true;
    for (size_t i = 0; i < worker->store.all.count; i++) {
        const struct stored_block *block = worker->store.all.items[i];
        control_report(worker, &(struct report){.kind = REPORT_HOLDING,
                                                .name = block->name,
                                                .stamp = block->stamp,
                                                .outcome = block->outcome});
    }
    control_report(worker, &(struct report){.kind = REPORT_READY});
}

static void take_welcome(struct worker *worker)
{
    worker->welcome = worker->has_joined = true;
    worker->complaint.message[0] = '\0';
    worker->dial_pause = 0;
    log_info(&worker->log, "joined the coordinator at %s",
             address_format(&worker->coordinator).text);
    control_offer_inventory(worker);
    peers_dial(worker, 0, &worker->coordinator);
}

static void forget_coordinator(struct worker *worker)
{
    worker->control = NULL;
    worker->welcome = worker->offered = false;
    lent_forget_writes(worker);
    agenda_clear(worker);
    for (size_t i = worker->store.all.count; i-- > 0;)
        if (worker->store.all.items[i]->fetch != NULL)
            worker_drop(worker, worker->store.all.items[i]);
    peers_close(worker, true);
    worker->dial_pause = fmin(fmax(1.5 * worker->dial_pause, FIRST_DIAL_PAUSE), LONGEST_DIAL_PAUSE);
    worker->dial_at = machine_seconds() + worker->dial_pause;
}

void control_close(struct worker *worker)
{
    if (worker->control != NULL)
        link_close(worker->control);
    forget_coordinator(worker);
}

static void on_frame(void *owner, struct link *link, const struct frame *frame)
{
    (void)link;
    struct worker *worker = owner;
    struct order_message message;
    struct error error = {STATUS_FAILED, "an unexpected message"};
    if (frame->type == FRAME_WELCOME && !worker->welcome) {
        take_welcome(worker);
    } else if (frame->type == FRAME_ORDER && worker->welcome &&
               codec_decode(frame->message, &order_message_schema, &message, &error)) {
        obey(worker, &message);
    } else {
        log_warning(&worker->log, "leaving the coordinator: %s", error.message);
        control_close(worker);
    }
}

static void on_opened(void *owner, struct link *link)
{
    struct worker *worker = owner;
    struct address local = link_local_address(link);
    if (!worker_listen(worker, &local, &worker->fatal)) {
        worker_stop(worker);
        return;
    }
    const struct scratch_space *scratch = &worker->store.scratch;
    worker->registration.disk = scratch_space_room(scratch) + scratch->used;
    worker->registration.disk_id = machine_disk_id(scratch->directory);
    link_send(link, FRAME_REGISTER, &registration_schema, &worker->registration);
}

static void on_closed(void *owner, struct link *link, enum link_end end, const struct error *error)
{
    (void)link;
    struct worker *worker = owner;
    forget_coordinator(worker);
    /* At the start these are mistakes of set-up. Later the worker has blocks to keep. */
    if ((end == LINK_WRONG_KEY || end == LINK_WRONG_VERSION) && !worker->has_joined)
        worker->fatal = *error;
    if (worker->leaving || worker->fatal.status != STATUS_OK) {
        worker_stop(worker);
    } else if (strcmp(error->message, worker->complaint.message) != 0) {
        bool routine = end == LINK_NO_ANSWER || end == LINK_BROKEN;
        (routine ? log_info : log_warning)(&worker->log, "%s; trying again", error->message);
        worker->complaint = *error;
    }
}

void control_pulse(struct worker *worker)
{
    static const struct link_handler handler = {
        .opened = on_opened, .frame = on_frame, .closed = on_closed};
    if (worker->welcome) {
        worker->totals.memory_used = worker->store.buffers.used;
        worker->totals.disk_used = worker->store.scratch.used;
        worker->totals.disk_free = scratch_space_room(&worker->store.scratch);
        worker->totals.memory_peak = worker->store.buffers.most_used;
        worker->totals.disk_peak = worker->store.scratch.peak;
        link_send(worker->control, FRAME_HEARTBEAT, &heartbeat_schema, &worker->totals);
        peers_dial(worker, 0, &worker->coordinator);
    } else if (worker->control == NULL && machine_seconds() >= worker->dial_at) {
        worker->control =
            link_connect(worker->network, &worker->coordinator, &worker->hello, &handler, worker);
        link_keep_alive(worker->control, TIMEOUT_MILLISECONDS);
    }
}
