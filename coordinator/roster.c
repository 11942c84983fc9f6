#include "coordinator/roster.h"

#include "common/text.h"
#include "coordinator/home.h"
#include "coordinator/jobs.h"
#include "coordinator/round.h"
#include "coordinator/visit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    AVERAGING_SECONDS = 1,
    THREAD_LIMIT = 1 << 16
};

/* Of one worker's memory or disk: the sum over all workers stays inside 64 bits. */
#define ROOM_LIMIT (INT64_C(1) << 51)

struct roster {
    struct coordinator *coordinator;
    ARRAY(struct member *) members;
    struct member *by_number[SCHEDULER_WORKER_LIMIT + 1];
    double grew_at;
    int64_t arrivals;
};

struct roster *roster_create(struct coordinator *coordinator)
{
    struct roster *roster = memory_allocate(1, sizeof *roster);
    roster->coordinator = coordinator;
    return roster;
}

/* With a reason, the worker hears it. */
static void hang_up(struct member *member, const char *reason)
{
    if (member->link != NULL && reason != NULL)
        link_refuse(member->link, reason);
    else if (member->link != NULL)
        link_close(member->link);
    member->link = NULL;
    coordinator_stir(member->coordinator);
}

void roster_close(struct roster *roster)
{
    for (size_t i = 0; i < roster->members.count; i++)
        hang_up(roster->members.items[i], NULL);
}

void roster_destroy(struct roster *roster)
{
    for (size_t i = 0; i < roster->members.count; i++)
        free(roster->members.items[i]);
    free(roster->members.items);
    free(roster);
}

struct member *roster_by_number(const struct roster *roster, uint32_t number)
{
    return number <= SCHEDULER_WORKER_LIMIT ? roster->by_number[number] : NULL;
}

struct member *roster_by_name(const struct roster *roster, const char *name)
{
    for (size_t i = 0; i < roster->members.count; i++) {
        struct member *member = roster->members.items[i];
        if (member->number != 0 && strcmp(member->name, name) == 0)
            return member;
    }
    return NULL;
}

struct capacity roster_capacity(const struct roster *roster)
{
    struct capacity all = {.size = {0, INT64_MAX, INT64_MAX},
                           .grew_at = roster->grew_at,
                           .arrivals = roster->arrivals};
    for (size_t i = 0; i < roster->members.count; i++) {
        const struct member *member = roster->members.items[i];
        if (!member->ready || member->draining || member->link == NULL)
            continue;
        all.size.workers++;
        all.size.threads = smaller(all.size.threads, member->offer.threads);
        all.size.memory = smaller(all.size.memory, member->offer.memory);
        all.memory += smaller(member->offer.memory, ROOM_LIMIT);
        all.disk += smaller(member->offer.disk, ROOM_LIMIT);
    }
    return all;
}

worker_rooms roster_rooms(const struct roster *roster)
{
    worker_rooms rooms = {0};
    for (size_t i = 0; i < roster->members.count; i++) {
        const struct member *member = roster->members.items[i];
        if (member->ready && !member->draining && member->link != NULL)
            *ARRAY_PUSH(&rooms) = (struct worker_room){member->offer.threads,
                                                       smaller(member->offer.memory, ROOM_LIMIT),
                                                       smaller(member->offer.disk, ROOM_LIMIT)};
    }
    return rooms;
}

static bool take_registration(struct member *member, struct bytes message, struct error *error)
{
    struct registration *offer = &member->offer;
    if (!codec_decode(message, &registration_schema, offer, error))
        return false;
    if (offer->threads < 1 || offer->threads > THREAD_LIMIT || offer->memory < 1 ||
        offer->disk < 0 || !(offer->speed > 0 && isfinite(offer->speed)))
        return error_set(error, STATUS_FAILED,
                         "the offer of threads, memory or speed is not valid");
    if (offer->lent_files != member->coordinator->settings.lent_files)
        return error_set(error, STATUS_FAILED, "only one of the two runs with --lent-files");
    const struct roster *roster = member->coordinator->roster;
    for (size_t i = 0; i < roster->members.count; i++) {
        struct member *other = roster->members.items[i];
        if (other != member && other->registered && other->instance == member->instance)
            hang_up(other, NULL);
    }
    member->registered = true;
    coordinator_stir(member->coordinator);
    return true;
}

static void average(double *mean, double amount, double seconds)
{
    double weight = -expm1(-seconds / AVERAGING_SECONDS);
    *mean += weight * (amount / seconds - *mean);
}

static bool take_heartbeat(struct member *member, struct bytes message, struct error *error)
{
    struct heartbeat before = member->heartbeat, *after = &member->heartbeat;
    if (!codec_decode(message, &heartbeat_schema, after, error))
        return false;
    double now = coordinator_time(member->coordinator), seconds = now - member->heard_at;
    if (member->heard_at > 0 && seconds > 0) {
        average(&member->send_rate, (double)after->bytes_sent - (double)before.bytes_sent, seconds);
        average(&member->receive_rate,
                (double)after->bytes_received - (double)before.bytes_received, seconds);
        average(&member->load, member->unsampled_thread_seconds / (double)member->offer.threads,
                seconds);
    }
    member->heard_at = now;
    member->unsampled_thread_seconds = 0;
    coordinator_report(member->coordinator, member->number,
                       &(struct report){.kind = REPORT_HEARTBEAT});
    return true;
}

static bool take_report(struct member *member, struct bytes message, struct error *error)
{
    struct report report;
    if (!codec_decode(message, &report_schema, &report, error))
        return false;
    if (report.kind == REPORT_READY && !member->ready) {
        struct roster *roster = member->coordinator->roster;
        member->ready = true;
        roster->arrivals++;
        coordinator_note(member->coordinator, 0, "worker %s joined", member->name);
        roster->grew_at = coordinator_time(member->coordinator);
    }
    if (report.kind == REPORT_DONE)
        member->unsampled_thread_seconds += report.thread_seconds;
    member->draining |= report.kind == REPORT_LEAVING;
    coordinator_report(member->coordinator, member->number, &report);
    return true;
}

static bool take_traffic(struct member *member, struct bytes message, struct error *error)
{
    struct traffic traffic;
    if (!codec_decode(message, &traffic_schema, &traffic, error))
        return false;
    struct round *round = jobs_find_round(member->coordinator->jobs, traffic.job);
    if (round != NULL && traffic.bytes > 0 && traffic.bytes < ROOM_LIMIT)
        round_count_traffic(round, traffic.source, member->number, traffic.bytes);
    return true;
}

static bool take_frame(struct member *member, const struct frame *frame, struct error *error)
{
    if (frame->type == FRAME_REGISTER && !member->registered)
        return take_registration(member, frame->message, error);
    if (frame->type == FRAME_HEARTBEAT)
        return member->number == 0 || take_heartbeat(member, frame->message, error);
    if (frame->type == FRAME_REPORT && member->number != 0)
        return take_report(member, frame->message, error);
    if (frame->type == FRAME_TRAFFIC && member->number != 0)
        return take_traffic(member, frame->message, error);
    return error_set(error, STATUS_FAILED, "a frame of type %u is out of place", frame->type);
}

static void on_frame(void *owner, struct link *link, const struct frame *frame)
{
    (void)link;
    struct member *member = owner;
    struct error error;
    if (take_frame(member, frame, &error))
        return;
    log_warning(&member->coordinator->log, "refused worker %s: %s", member->name, error.message);
    hang_up(member, error.message);
}

static void on_closed(void *owner, struct link *link, enum link_end end, const struct error *error)
{
    (void)link, (void)end, (void)error;
    struct member *member = owner;
    member->link = NULL;
    coordinator_stir(member->coordinator);
}

void roster_accept(struct roster *roster, struct link *link)
{
    static const struct link_handler handler = {.frame = on_frame, .closed = on_closed};
    struct member *member = memory_allocate(1, sizeof *member);
    member->coordinator = roster->coordinator;
    member->link = link;
    member->instance = link_peer(link)->instance;
    text_copy(member->name, sizeof member->name, link_peer(link)->name);
    text_make_printable(member->name);
    *ARRAY_PUSH(&roster->members) = member;
    link_adopt(link, &handler, member);
    link_keep_alive(link, 0);
}

static void see_out(struct roster *roster, struct member *member)
{
    struct coordinator *coordinator = roster->coordinator;
    if (member->number != 0) {
        if (member->ready && !member->evicted)
            coordinator_note(coordinator, 0, "worker %s %s", member->name,
                             member->dismissed ? "handed over and left" : "disconnected");
        if (!member->evicted)
            coordinator_tell(coordinator,
                             (struct event){.kind = EVENT_WORKER_LEFT, .worker = member->number});
        /* No action may still name the number when it is given out again. */
        coordinator_act(coordinator);
        roster->by_number[member->number] = NULL;
        visits_see_off(coordinator->visits, member->instance, member->dismissed);
    }
    free(member);
}

/* Workers on one host share a default name: the second becomes NAME-2. */
static void make_name_unique(const struct roster *roster, struct member *member)
{
    char given[NAME_SIZE - 16];
    text_copy(given, sizeof given, member->name);
    for (int copy = 2; roster_by_name(roster, member->name) != NULL; copy++)
        snprintf(member->name, sizeof member->name, "%s-%d", given, copy);
}

static void welcome(struct roster *roster, struct member *member)
{
    uint32_t number = 1;
    while (number <= SCHEDULER_WORKER_LIMIT && roster->by_number[number] != NULL)
        number++;
    if (number > SCHEDULER_WORKER_LIMIT) {
        char reason[64];
        snprintf(reason, sizeof reason, "the cluster has its limit of %d workers",
                 SCHEDULER_WORKER_LIMIT);
        hang_up(member, reason);
        return;
    }
    make_name_unique(roster, member);
    member->number = number;
    roster->by_number[number] = member;
    link_send(member->link, FRAME_WELCOME, &welcome_schema, &(struct welcome){number});
    struct worker_offer offer = {member->name, member->offer.threads, member->offer.memory,
                                 member->offer.speed};
    coordinator_tell(
        roster->coordinator,
        (struct event){.kind = EVENT_WORKER_JOINED, .worker = number, .worker_offer = offer});
    coordinator_act(roster->coordinator);
}

void roster_advance(struct roster *roster)
{
    for (size_t i = 0; i < roster->members.count;) {
        struct member *member = roster->members.items[i];
        if (member->link != NULL) {
            i++;
            continue;
        }
        roster->members.items[i] = roster->members.items[--roster->members.count];
        see_out(roster, member);
    }
    for (size_t i = 0; i < roster->members.count; i++) {
        struct member *member = roster->members.items[i];
        /* The scheduler must know the stored jobs before it hears what workers hold of them. */
        if (member->number == 0 && member->registered && member->link != NULL &&
            !jobs_recovering(roster->coordinator->jobs))
            welcome(roster, member);
    }
}

void roster_order(struct roster *roster, uint32_t number, const struct order *order)
{
    struct member *member = roster_by_number(roster, number);
    if (member == NULL || member->link == NULL)
        return;
    struct order_message message = {.order = *order};
    const struct member *source = roster_by_number(roster, order->source);
    if (order->kind == ORDER_FETCH && source != NULL) {
        message.source.instance = source->instance;
        message.source.address = source->offer.address;
        text_copy(message.source.name, sizeof message.source.name, source->name);
    }
    if (order->kind == ORDER_READ || order->kind == ORDER_WRITE) {
        const struct round *round = jobs_find_round(roster->coordinator->jobs, order->name.job);
        if (round == NULL)
            return;
        round_locate_lent_file(round, &message);
    }
    member->dismissed |= order->kind == ORDER_DISMISS;
    link_send(member->link, FRAME_ORDER, &order_message_schema, &message);
}

void roster_evict(struct roster *roster, uint32_t number)
{
    struct member *member = roster_by_number(roster, number);
    if (member == NULL)
        return;
    member->evicted = true;
    hang_up(member, NULL);
    home_hang_up(roster->coordinator->home, member->instance);
}

void roster_drain(struct member *member)
{
    member->draining = true;
    coordinator_report(member->coordinator, member->number,
                       &(struct report){.kind = REPORT_LEAVING});
}

void roster_dismiss_all(struct roster *roster)
{
    for (size_t i = 0; i < roster->members.count; i++) {
        struct member *member = roster->members.items[i];
        if (member->number == 0 || member->link == NULL)
            continue;
        roster_order(roster, member->number, &(struct order){.kind = ORDER_DISMISS});
        link_finish(member->link);
        member->link = NULL;
    }
}
