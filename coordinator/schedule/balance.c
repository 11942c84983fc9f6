/* Which worker owns each lane. Every placement decision is made here: the first deal, the shares of
 * workers that fail or join, and moves by measured speed. handover.c carries them out. */
#include "coordinator/schedule/state.h"

#include <math.h>
#include <stdlib.h>

/* A move must gain this share of the time that is left, beside paying for itself, because speeds
 * are noisy. */
#define GAIN_SHARE 0.03
#define GAIN_SECONDS 0.02

/* A transfer holds up the lane and both workers' links, which others are waiting on too. */
#define TRANSFER_WEIGHT 3

/* Speeds this close to the usual one count as equal. */
#define SPEED_NOISE 1.12
#define DEALING_NOISE 1.4

/* Weighing a move reads the whole plan, so lanes that are a small share of the imbalance move
 * together, up to a larger share. */
#define SMALL_LANE_SHARE (1.0 / 64)
#define BATCH_SHARE (1.0 / 4)

#define SETTLE_PULSES 5
#define WITHHELD_PULSES 100

static double rate_of(const struct sched_job *job, uint32_t worker, double noise)
{
    const struct scheduler *scheduler = job->scheduler;
    double speed = health_speed(scheduler, worker), usual = scheduler->usual_speed;
    if (speed < usual * noise && speed > usual / noise)
        speed = usual;
    return speed * (double)scheduler->workers[worker].threads;
}

static double remaining_cost(const struct sched_job *job, uint32_t index)
{
    const struct chain *chain = &job->chains[index];
    if (chain->run != NULL)
        return chain->run->remaining_cost;
    if (chain->former != NULL && seat_usable(job, chain->former->worker))
        return chain->former->remaining_cost;
    uint32_t output = chain_plan(job, index)->first_output;
    bool to_do =
        chain->version == 0 || (copies_wanted(job, output) && !copies_available(job, output));
    return to_do ? chain->cost : 0;
}

static void give(struct sched_job *job, struct lane *lane, uint32_t worker, double pulses)
{
    job->seats[lane->owner].load -= lane->cost;
    job->seats[worker].load += lane->cost;
    lane->owner = worker;
    lane->settled_until = job->scheduler->now + pulses * job->scheduler->pulse;
}

/* A twin is called off when the worker that it doubles is well again and still ahead. */
static void recall_twins(struct sched_job *job)
{
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct run *run = job->chains[index].run, *former = job->chains[index].former;
        if (former == NULL || !seat_eligible(job, former->worker))
            continue;
        struct lane *lane = &job->lanes[chain_plan(job, index)->lane];
        if (former->withheld)
            give(job, lane, former->worker, WITHHELD_PULSES);
        else if (run != NULL && former->done > run->done)
            give(job, lane, former->worker, SETTLE_PULSES);
    }
}

static void weigh_lanes(struct sched_job *job)
{
    for (uint32_t lane = 0; lane < job->plan->lane_count; lane++)
        job->lanes[lane].cost = 0;
    for (uint32_t worker = NODE_COORDINATOR; worker <= job->scheduler->highest_worker; worker++)
        job->seats[worker].load = 0;
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct chain *chain = &job->chains[index];
        struct lane *lane = &job->lanes[chain_plan(job, index)->lane];
        double cost = remaining_cost(job, index);
        if (chain->run != NULL && !seat_usable(job, chain->run->worker))
            cost = chain->cost;
        else if (chain->former != NULL && chain->former->worker == lane->owner)
            cost = chain->former->remaining_cost;
        lane->cost += cost;
        job->seats[lane->owner].load += cost;
    }
}

/* The worker that would finish first with `cost` more. Between equals, the less busy with other
 * jobs. */
static uint32_t soonest_worker(const struct sched_job *job, double cost, double noise)
{
    const struct sched_worker *workers = job->scheduler->workers;
    uint32_t best = NODE_COORDINATOR;
    double best_time = INFINITY;
    for (uint32_t worker = 1; worker <= job->scheduler->highest_worker; worker++) {
        if (!seat_eligible(job, worker))
            continue;
        double time = (job->seats[worker].load + cost) / rate_of(job, worker, noise);
        if (time < best_time || (time == best_time && workers[worker].runs < workers[best].runs)) {
            best = worker;
            best_time = time;
        }
    }
    return best;
}

static void deal_orphans(struct sched_job *job)
{
    for (uint32_t index = 0; index < job->plan->lane_count; index++) {
        struct lane *lane = &job->lanes[index];
        if (!seat_eligible(job, lane->owner))
            give(job, lane, soonest_worker(job, lane->cost, DEALING_NOISE), 0);
    }
}

struct heir_traffic {
    double at_once; /* the lanes' states, and operands that their owner has in hand */
    double in_all;  /* with all else that the heir has yet to fetch */
};

static struct heir_traffic traffic_to_move(const struct sched_job *job, uint32_t giver,
                                           uint32_t heir)
{
    struct heir_traffic traffic = {0};
    bool *needed = memory_allocate(job->plan->blocks.count, sizeof *needed);
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct run *run = job->chains[index].run;
        if (run == NULL || !job->lanes[chain_plan(job, index)->lane].moving)
            continue;
        if (run->leased > 0)
            traffic.at_once += (double)shape_bytes(chain_plan(job, index)->state);
        for (uint32_t i = run->done; i < chain_plan(job, index)->step_count; i++)
            for (uint32_t j = 0; j < step_plan(job, index, i)->operand_count; j++)
                needed[step_plan(job, index, i)->operands[j]] = true;
    }
    traffic.in_all = traffic.at_once;
    for (uint32_t block = 0; block < job->plan->blocks.count; block++) {
        const struct copy *copy = copy_find(job, block, heir);
        uint32_t maker = block_plan(job, block)->chain;
        uint32_t maker_lane = maker == PLAN_NONE ? PLAN_NONE : chain_plan(job, maker)->lane;
        bool own = maker != PLAN_NONE && job->chains[maker].run != NULL &&
                   (job->lanes[maker_lane].moving || job->lanes[maker_lane].owner == heir);
        bool used = copy != NULL && copy->uses > 0;
        if (own || !(needed[block] || used) || (copy != NULL && copy->state == COPY_HELD))
            continue;
        double bytes = (double)shape_bytes(block_plan(job, block)->shape);
        const struct copy *owners = copy_find(job, block, giver);
        traffic.in_all += bytes;
        if (!used && job->seats[heir].load > 0 && owners != NULL && owners->leased > 0 &&
            job->scheduler->workers[heir].runs > 0)
            traffic.at_once += bytes;
    }
    free(needed);
    return traffic;
}

static uint32_t latest_worker(const struct sched_job *job)
{
    uint32_t latest = NODE_COORDINATOR;
    double latest_time = -1;
    for (uint32_t worker = 1; worker <= job->scheduler->highest_worker; worker++) {
        if (!seat_eligible(job, worker))
            continue;
        double time = job->seats[worker].load / rate_of(job, worker, SPEED_NOISE);
        if (time > latest_time) {
            latest = worker;
            latest_time = time;
        }
    }
    return latest;
}

/* Marks lane `first` as moving, with small lanes of its owner. Returns their cost. */
static double choose_batch(struct sched_job *job, uint32_t first, double imbalance)
{
    uint32_t giver = job->lanes[first].owner;
    double cost = job->lanes[first].cost;
    for (uint32_t index = 0; index < job->plan->lane_count; index++) {
        struct lane *lane = &job->lanes[index];
        bool joins = index != first && lane->owner == giver && lane->cost > 0 &&
                     lane->settled_until <= job->scheduler->now &&
                     lane->cost <= SMALL_LANE_SHARE * imbalance &&
                     cost + lane->cost <= BATCH_SHARE * imbalance;
        lane->moving = joins || index == first;
        cost += joins ? lane->cost : 0;
    }
    return cost;
}

/* Moves a lane from the worker that would finish last, if that is worth it. */
static bool relieve_latest(struct sched_job *job)
{
    struct scheduler *scheduler = job->scheduler;
    uint32_t giver = latest_worker(job), heir = soonest_worker(job, 0, SPEED_NOISE);
    if (giver == heir || paths_broken(scheduler, heir, giver) ||
        paths_broken(scheduler, giver, heir))
        return false;
    double giver_rate = rate_of(job, giver, SPEED_NOISE),
           heir_rate = rate_of(job, heir, SPEED_NOISE);
    double before = job->seats[giver].load / giver_rate, after = before;
    uint32_t best = PLAN_NONE;
    for (uint32_t index = 0; index < job->plan->lane_count; index++) {
        const struct lane *lane = &job->lanes[index];
        if (lane->owner != giver || lane->settled_until > scheduler->now)
            continue;
        double heir_time = (job->seats[heir].load + lane->cost) / heir_rate;
        double time = fmax(before - lane->cost / giver_rate, heir_time);
        if (time < after) {
            best = index;
            after = time;
        }
    }
    if (best == PLAN_NONE)
        return false;
    double imbalance =
        (before - job->seats[heir].load / heir_rate) / (1 / giver_rate + 1 / heir_rate);
    double heir_after = (job->seats[heir].load + choose_batch(job, best, imbalance)) / heir_rate;
    double deadline = (1 - GAIN_SHARE) * before - GAIN_SECONDS;
    if (heir_after >= deadline)
        return false;
    /* On slow links it is the heir's fetching, not its arithmetic, that decides when it ends. */
    struct heir_traffic traffic = traffic_to_move(job, giver, heir);
    if (heir_after + TRANSFER_WEIGHT * health_transfer_seconds(scheduler, heir, traffic.at_once) >=
            deadline ||
        health_transfer_seconds(scheduler, heir, traffic.in_all) >= deadline)
        return false;
    for (uint32_t index = 0; index < job->plan->lane_count; index++)
        if (job->lanes[index].moving)
            give(job, &job->lanes[index], heir, SETTLE_PULSES);
    return true;
}

void balance_lanes(struct sched_job *job)
{
    job->balanced_at = job->scheduler->now;
    if (job->eligible_workers == 0)
        return;
    recall_twins(job);
    weigh_lanes(job);
    deal_orphans(job);
    while (relieve_latest(job))
        continue;
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct chain *chain = &job->chains[index];
        uint32_t owner = job->lanes[chain_plan(job, index)->lane].owner;
        if (chain->run != NULL ? chain->run->worker != owner : chain->former != NULL)
            mark_chain(job, index);
    }
}
