/* The network between workers: which paths are broken, whom to leave out, and when to let it back.
 *
 * A worker that is left out has no work by which a healed path would show. So the path is probed
 * with a fetch of a block that nobody has: over a sound path, that just waits. */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

#define ISOLATION_HEARTBEATS 300 /* until a worker is tried again even if no probe has passed */
#define BROKEN_PATH_HEARTBEATS 100
#define PROBE_HEARTBEATS 50 /* well past the time in which a worker finds a peer unreachable */
#define PROBE_PAUSE_HEARTBEATS 10

static struct broken_path *find_path(const struct scheduler *scheduler, uint32_t number,
                                     uint32_t source)
{
    const struct sched_worker *worker = &scheduler->workers[number];
    for (size_t i = 0; i < worker->broken_paths.count; i++)
        if (worker->broken_paths.items[i].source == source)
            return &worker->broken_paths.items[i];
    return NULL;
}

bool paths_broken(const struct scheduler *scheduler, uint32_t number, uint32_t source)
{
    return find_path(scheduler, number, source) != NULL;
}

double paths_failed(struct scheduler *scheduler, uint32_t number, uint32_t source,
                    const char *message)
{
    struct broken_path *path = find_path(scheduler, number, source);
    if (path == NULL) {
        path = ARRAY_PUSH(&scheduler->workers[number].broken_paths);
        *path = (struct broken_path){.source = source, .since = scheduler->now};
        action_note(scheduler, 0, "%s", message);
    }
    path->latest = scheduler->now;
    return path->latest - path->since;
}

static void forget_old_paths(const struct scheduler *scheduler, struct sched_worker *worker)
{
    for (size_t i = worker->broken_paths.count; i-- > 0;)
        if (scheduler->now - worker->broken_paths.items[i].latest >
            BROKEN_PATH_HEARTBEATS * scheduler->heartbeat)
            worker->broken_paths.items[i] =
                worker->broken_paths.items[--worker->broken_paths.count];
}

static struct order *order_probe(struct scheduler *scheduler, const struct probe *probe,
                                 enum order_kind kind)
{
    struct order *order = &action_add(scheduler, ACTION_ORDER, 0, probe->reader)->order;
    *order = (struct order){.kind = kind, .name.version = probe->ticket};
    return order;
}

static void begin_probe(struct scheduler *scheduler, struct probe *probe)
{
    probe->ticket = ++scheduler->last_ticket;
    probe->due_at = scheduler->now + PROBE_HEARTBEATS * scheduler->heartbeat;
    struct order *order = order_probe(scheduler, probe, ORDER_FETCH);
    order->ticket = probe->ticket;
    order->shape = (struct shape){ELEMENT_FLOAT64, 1, 1, 1};
    order->source = probe->source;
}

static void end_probe(struct scheduler *scheduler, struct probe *probe)
{
    if (probe->ticket != 0 && scheduler->workers[probe->reader].ready)
        order_probe(scheduler, probe, ORDER_DROP);
    probe->ticket = 0;
}

/* One end of the path has to go. A worker that reaches several peers badly is the likelier one. */
void paths_isolate(struct scheduler *scheduler, uint32_t number, uint32_t source)
{
    bool blame_reader =
        source == NODE_COORDINATOR ||
        (number != NODE_COORDINATOR && scheduler->workers[number].broken_paths.count > 1);
    uint32_t culprit = blame_reader ? number : source, other = blame_reader ? source : number;
    struct sched_worker *worker = &scheduler->workers[culprit];
    if (worker->health == HEALTH_ISOLATED && scheduler->workers[other].health != HEALTH_ISOLATED)
        return;
    worker->isolated_until =
        health_penalty_end(scheduler, &worker->isolations, ISOLATION_HEARTBEATS);
    double seconds = worker->isolated_until - scheduler->now;
    /* A path may pass probes and still carry no blocks. Such a one is believed less and less. */
    double doubt = worker->probe.passed && worker->isolations.count > 1 ? seconds / 4 : 0;
    end_probe(scheduler, &worker->probe);
    /* A worker's one link to the coordinator carries blocks both ways. */
    worker->probe = (struct probe){.reader = number == NODE_COORDINATOR ? source : number,
                                   .source = number == NODE_COORDINATOR ? NODE_COORDINATOR : source,
                                   .due_at = scheduler->now + doubt};
    health_update(scheduler, culprit);
    if (other != NODE_COORDINATOR) {
        scheduler->workers[other].isolated_until = 0;
        health_update(scheduler, other);
    }
    action_note(scheduler, 0,
                "worker %s is left out for %.0f s, or until blocks can cross its network again",
                worker->name, seconds);
}

static void lift_isolation(struct scheduler *scheduler, struct sched_worker *worker)
{
    worker->isolated_until = 0;
    worker->isolations.ended_at = scheduler->now;
    worker->probe.passed = true;
    action_note(scheduler, 0, "worker %s can be reached again", worker->name);
}

static void review_probe(struct scheduler *scheduler, struct sched_worker *worker)
{
    struct probe *probe = &worker->probe;
    /* A reader that is silent could not report that the probe has failed. */
    if (scheduler->now >= worker->isolated_until || scheduler->workers[probe->reader].silent) {
        end_probe(scheduler, probe);
    } else if (scheduler->now >= probe->due_at && probe->ticket == 0) {
        begin_probe(scheduler, probe);
    } else if (scheduler->now >= probe->due_at) {
        end_probe(scheduler, probe);
        lift_isolation(scheduler, worker);
    }
}

void paths_report(struct scheduler *scheduler, const struct report *report)
{
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
        struct probe *probe = &scheduler->workers[number].probe;
        /* Any other answer has come over the path. */
        if (probe->ticket != 0 && probe->ticket == report->ticket &&
            report->kind == REPORT_FETCH_FAILED && report->failure == FETCH_UNREACHABLE) {
            probe->ticket = 0;
            probe->due_at = scheduler->now + PROBE_PAUSE_HEARTBEATS * scheduler->heartbeat;
        }
    }
}

void paths_review(struct scheduler *scheduler)
{
    for (uint32_t number = NODE_COORDINATOR; number <= scheduler->highest_worker; number++) {
        forget_old_paths(scheduler, &scheduler->workers[number]);
        review_probe(scheduler, &scheduler->workers[number]);
    }
}

void paths_forget(struct scheduler *scheduler, uint32_t source)
{
    for (uint32_t number = NODE_COORDINATOR; number <= scheduler->highest_worker; number++) {
        struct sched_worker *worker = &scheduler->workers[number];
        if (worker->isolated_until > 0 &&
            (worker->probe.reader == source || worker->probe.source == source)) {
            end_probe(scheduler, &worker->probe);
            worker->isolated_until = 0;
        }
        for (size_t i = worker->broken_paths.count; i-- > 0;)
            if (worker->broken_paths.items[i].source == source)
                worker->broken_paths.items[i] =
                    worker->broken_paths.items[--worker->broken_paths.count];
        if (worker->broken_paths.count == 0) {
            free(worker->broken_paths.items);
            worker->broken_paths.items = NULL;
        }
    }
}
