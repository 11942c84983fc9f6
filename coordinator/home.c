#include "coordinator/home_port.h"

#include "common/text.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"
#include "coordinator/round.h"

#include <stdlib.h>

/* A result block on its way in. It lasts as long as it is listed or has chunks to be written. */
struct inflow {
    struct home *home;
    struct block_name name;
    uint64_t ticket, priority, instance;
    uint32_t source;
    int64_t size, written, writing;
    struct port *port;         /* NULL until the worker's data link is there */
    struct fetching *fetching; /* NULL before that, and after the last chunk */
    uint64_t checksum;
    double ordered_at;
    bool listed;
};

struct home {
    struct coordinator *coordinator;
    ARRAY(struct port *) ports;
    ARRAY(struct inflow *) inflows;
};

struct home *home_create(struct coordinator *coordinator)
{
    struct home *home = memory_allocate(1, sizeof *home);
    home->coordinator = coordinator;
    return home;
}

static void end_inflow(struct inflow *inflow)
{
    struct home *home = inflow->home;
    if (inflow->fetching != NULL)
        fetching_cancel(inflow->fetching);
    inflow->fetching = NULL;
    for (size_t i = 0; inflow->listed; i++)
        if (home->inflows.items[i] == inflow) {
            home->inflows.items[i] = home->inflows.items[--home->inflows.count];
            inflow->listed = false;
        }
    if (inflow->writing == 0)
        free(inflow);
}

static void fail_inflow(struct inflow *inflow, enum fetch_failure failure, const char *cause)
{
    struct report report = {.kind = REPORT_FETCH_FAILED,
                            .ticket = inflow->ticket,
                            .name = inflow->name,
                            .failure = failure};
    text_copy(report.message, sizeof report.message, cause);
    coordinator_report(inflow->home->coordinator, HOME, &report);
    end_inflow(inflow);
}

static void report_arrival(struct home *home, struct block_name name, uint64_t ticket)
{
    coordinator_report(home->coordinator, HOME,
                       &(struct report){.kind = REPORT_ARRIVED, .ticket = ticket, .name = name});
}

static void regulate(struct port *port)
{
    int64_t allowance = state_directory_allowance(&port->coordinator->directory);
    if (port->transfer != NULL)
        transfer_pause(port->transfer, port->write_bytes >= allowance);
}

static void on_written(void *context, int64_t size, const struct error *error)
{
    struct inflow *inflow = context;
    struct round *round = jobs_find_round(inflow->home->coordinator->jobs, inflow->name.job);
    inflow->port->write_bytes -= size;
    regulate(inflow->port);
    if (error != NULL && inflow->listed)
        job_fail_on_disk(round->job, "the result", error);
    inflow->writing -= size;
    inflow->written += size;
    if (inflow->listed && inflow->written == inflow->size) {
        round_store_result(round, inflow->name, inflow->checksum);
        report_arrival(inflow->home, inflow->name, inflow->ticket);
    }
    if (!inflow->listed || inflow->written == inflow->size)
        end_inflow(inflow);
}

static void *on_place(void *owner, struct fetching *fetching, int64_t size)
{
    (void)fetching;
    struct port *port = owner;
    free(port->landing);
    port->landing = memory_allocate_raw(size);
    return port->landing;
}

static void on_received(void *owner, struct fetching *fetching, int64_t size)
{
    struct port *port = owner;
    struct inflow *inflow = fetching->context;
    struct round *round = jobs_find_round(port->coordinator->jobs, inflow->name.job);
    if (fetching->received == fetching->size) {
        inflow->checksum = fetching->checksum;
        inflow->fetching = NULL;
    }
    int64_t offset = round->slots[inflow->name.index].offset + fetching->received - size;
    job_file_write(round->job->results, offset, port->landing, size, on_written, inflow);
    port->landing = NULL;
    port->write_bytes += size;
    inflow->writing += size;
    round_count_traffic(round, inflow->source, HOME, size);
    regulate(port);
}

static void on_failed(void *owner, struct fetching *fetching, enum fetch_failure failure,
                      const char *cause)
{
    (void)owner;
    struct inflow *inflow = fetching->context;
    inflow->fetching = NULL;
    fail_inflow(inflow, failure, cause);
}

static void on_closed(void *owner, struct transfer *transfer)
{
    (void)transfer;
    ((struct port *)owner)->transfer = NULL;
}

static struct port *find_port(const struct home *home, uint64_t instance)
{
    for (size_t i = 0; i < home->ports.count; i++)
        if (home->ports.items[i]->instance == instance && home->ports.items[i]->transfer != NULL)
            return home->ports.items[i];
    return NULL;
}

static void start_inflow(struct inflow *inflow)
{
    inflow->port = find_port(inflow->home, inflow->instance);
    if (inflow->port != NULL)
        inflow->fetching = transfer_fetch(inflow->port->transfer, inflow->name, inflow->size,
                                          inflow->priority, inflow);
}

void home_hang_up(struct home *home, uint64_t instance)
{
    struct port *port = find_port(home, instance);
    if (port != NULL)
        transfer_close(port->transfer);
}

void home_accept(struct home *home, struct link *link)
{
    static const struct transfer_handler handler = {source_requested, source_supply, source_served,
                                                    on_place,         on_received,   on_failed,
                                                    on_closed};
    struct port *port = memory_allocate(1, sizeof *port);
    port->coordinator = home->coordinator;
    port->instance = link_peer(link)->instance;
    home_hang_up(home, port->instance);
    port->transfer = transfer_accept(link, &handler, port);
    *ARRAY_PUSH(&home->ports) = port;
    for (size_t i = 0; i < home->inflows.count; i++)
        if (home->inflows.items[i]->port == NULL)
            start_inflow(home->inflows.items[i]);
}

static void free_closed_ports(struct home *home)
{
    for (size_t i = home->ports.count; i-- > 0;) {
        struct port *port = home->ports.items[i];
        if (port->transfer != NULL || port->write_bytes > 0)
            continue;
        home->ports.items[i] = home->ports.items[--home->ports.count];
        free(port->outflows.items);
        free(port->landing);
        free(port);
    }
}

void home_tick(struct home *home)
{
    double overdue = coordinator_time(home->coordinator) - TRANSFER_PATIENCE_MILLISECONDS / 1e3;
    for (size_t i = home->inflows.count; i-- > 0;) {
        struct inflow *inflow = home->inflows.items[i];
        if (inflow->port == NULL && inflow->ordered_at < overdue)
            fail_inflow(inflow, FETCH_UNREACHABLE, "it has no data connection");
    }
    free_closed_ports(home);
}

static struct inflow *find_inflow(const struct home *home, struct block_name name)
{
    for (size_t i = 0; i < home->inflows.count; i++) {
        struct inflow *inflow = home->inflows.items[i];
        if (inflow->name.job == name.job && inflow->name.index == name.index)
            return inflow;
    }
    return NULL;
}

void home_keep_only(struct home *home, struct block_name name)
{
    struct inflow *inflow = find_inflow(home, name);
    if (inflow != NULL && inflow->name.version != name.version)
        end_inflow(inflow);
}

static void fetch(struct home *home, struct round *round, const struct order *order)
{
    const struct member *source = roster_by_number(home->coordinator->roster, order->source);
    round_drop_result(round, order->name.index);
    struct inflow *inflow = memory_allocate(1, sizeof *inflow);
    *inflow =
        (struct inflow){.home = home,
                        .name = order->name,
                        .ticket = order->ticket,
                        .priority = order->priority,
                        .instance = source != NULL ? source->instance : 0,
                        .source = order->source,
                        .size = shape_bytes(round->plan.blocks.items[order->name.index].shape),
                        .ordered_at = coordinator_time(home->coordinator),
                        .listed = true};
    *ARRAY_PUSH(&home->inflows) = inflow;
    start_inflow(inflow);
}

void home_obey(struct home *home, const struct order *order)
{
    struct round *round = jobs_find_round(home->coordinator->jobs, order->name.job);
    if (round == NULL || (order->kind != ORDER_FETCH && order->kind != ORDER_DROP))
        return;
    struct inflow *earlier = find_inflow(home, order->name);
    if (earlier != NULL &&
        (order->kind == ORDER_FETCH || earlier->name.version == order->name.version))
        end_inflow(earlier);
    bool here = round->slots[order->name.index].version == order->name.version;
    if (order->kind == ORDER_DROP && here)
        round_drop_result(round, order->name.index);
    else if (order->kind == ORDER_FETCH && here)
        report_arrival(home, order->name, order->ticket);
    else if (order->kind == ORDER_FETCH)
        fetch(home, round, order);
}

void home_supply(struct home *home, const struct round *round)
{
    for (size_t i = 0; i < home->ports.count; i++)
        source_wake(home->ports.items[i], round->id, round);
}

void home_end_round(struct home *home, uint64_t round)
{
    for (size_t i = home->inflows.count; i-- > 0;)
        if (home->inflows.items[i]->name.job == round)
            end_inflow(home->inflows.items[i]);
    for (size_t i = 0; i < home->ports.count; i++)
        source_wake(home->ports.items[i], round, NULL);
}

void home_close(struct home *home)
{
    for (size_t i = 0; i < home->ports.count; i++)
        if (home->ports.items[i]->transfer != NULL)
            transfer_close(home->ports.items[i]->transfer);
}

void home_destroy(struct home *home)
{
    free_closed_ports(home);
    free(home->ports.items);
    free(home->inflows.items);
    free(home);
}
