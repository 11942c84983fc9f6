/* The scheduler's books, shared by the files of this directory and by nothing else.
 *
 * An event only records a fact and marks what it touches. Marked things are then brought in line
 * with the facts, in this order, so no fault needs a recovery path of its own:
 *
 *   balance.c   which worker owns each lane
 *   lineage.c   which chains must run, and how each gets to its lane's owner
 *   copies.c    where each finished block must be, and where it comes from
 *   lease.c     which steps each worker is given ahead of time */
#pragma once

#include "common/heap.h"
#include "coordinator/schedule/footprint.h"
#include "coordinator/schedule/scheduler.h"

/* From best to worst. Lanes go to the best tier that has a worker. */
enum tier {
    TIER_GOOD,
    TIER_SHUNNED,  /* slow or only just back; its blocks can still be had */
    TIER_CRAMPED,  /* for one job: it has far less memory than that was planned for */
    TIER_LATE,     /* it may be hung, so even a shunned worker is better */
    TIER_DRAINING, /* the last tier whose blocks count as available */
    TIER_ISOLATED, /* it answers the coordinator, but a peer cannot reach it or the reverse */
    TIER_SILENT,
    TIER_ABSENT,
};

/* Sums that fade, so their ratio follows recent work. */
struct rate {
    double amount, seconds;
};

struct broken_path {
    uint32_t source;
    double since, latest;
};

/* A test of the path for which a worker is left out. */
struct probe {
    uint32_t reader, source;
    uint64_t ticket; /* 0 between tries */
    double due_at;   /* when the try has passed, or the next begins */
    bool passed;
};

/* Of one kind, in quick succession. */
struct offences {
    int count;
    double ended_at; /* the last one's penalty */
};

struct holding {
    struct block_name name;
    uint64_t stamp;
    struct outcome outcome;
    uint32_t worker, chain;
};

struct sched_worker {
    char *name; /* NULL while the number is free */
    int64_t threads, memory;
    double offered_speed;
    enum tier tier;
    bool ready, draining, dismissed, silent, late, slow;
    bool proven; /* it has finished a step since it became late */
    double joined_at, heard_at, progressed_at, arrival_at;
    double shunned_until, isolated_until;
    struct offences pauses, slowdowns, isolations;
    struct probe probe;
    struct rate recent, steady, bandwidth;
    struct rate arithmetic; /* of steps that are nearly all dgemm: what forecasts go by */
    int64_t leases, running, runs;
    ARRAY(struct broken_path) broken_paths; /* sources that it cannot reach */
    ARRAY(struct holding) inventory;        /* until it is ready */
};

/* One attempt at a chain, on one worker. */
struct run {
    uint64_t ticket;
    uint32_t chain, worker;
    uint32_t done, leased;             /* counts of steps */
    uint64_t done_stamp, leased_stamp; /* of the state after that many */
    double remaining_cost, done_flops;
    double started_at;  /* of step `done`, if `started` */
    double replaced_at; /* when it became the chain's former run */
    bool started;
    bool recalling;   /* its leases are being taken back */
    bool awaiting;    /* its state is on the way from the former run */
    bool speculative; /* it replays what the former run has done */
    bool withheld;    /* a hand-over from it failed */
};

struct chain {
    struct run *run;    /* on the lane's owner */
    struct run *former; /* on an earlier owner, until `run` has its state or overtakes it */
    uint64_t version;   /* of the accepted outputs, or 0. It outlives their copies. */
    double cost, flops;
    double flops_done; /* these two are its part of the job's */
    int64_t steps_done;
    uint32_t furthest; /* steps that have been done at least once */
    uint32_t fatal_position, fatalities;
    float fatal_seconds; /* into that step, at the last death */
    bool doubtful;       /* something speaks for chance */
    bool marked;
};

enum copy_state {
    COPY_ABSENT,
    COPY_ARRIVING,
    COPY_HELD
};

/* A finished block's dealings with one worker. */
struct copy {
    uint32_t worker, source;
    uint32_t uses, leased; /* steps there that have yet to read it, and the leased among them */
    uint32_t readers;      /* fetches under way from here */
    enum copy_state state;
    bool ordered; /* the worker has it, or has been told to get it */
    bool keeper;  /* it stays for other workers' sake */
    bool spare, shelved, dealt;
    uint64_t ticket, priority;
    double ordered_at, retry_at;
};

struct block {
    ARRAY(struct copy) copies;
    ARRAY(uint32_t) waiters; /* chains whose next step needs it */
    int64_t uses;
    bool marked;
};

struct lane {
    uint32_t owner; /* NODE_COORDINATOR: none */
    double cost, settled_until;
    bool moving; /* only while a move is weighed */
};

struct lease {
    struct run *run;
    uint32_t position;
    uint64_t priority, stamp_after;
    int64_t fetch_bytes; /* that it was the first to ask for */
};

/* A job's dealings with one worker. */
struct seat {
    struct heap ready; /* chains by the priority of their next step; entries may be stale */
    ARRAY(struct lease) leases;
    int64_t sent_bytes, dealt_bytes;
    int64_t state_bytes;  /* of the chains that have begun there */
    int64_t result_bytes; /* on their way from there to the coordinator */
    double load;
    double barred_until; /* 0 unless it has given the job up */
    int refusals;
    bool marked, involved;
};

struct sched_job {
    struct scheduler *scheduler;
    uint64_t id;
    const struct plan *plan;
    struct chain *chains;
    struct outcome *outcomes;
    struct block *blocks;
    struct lane *lanes;
    struct seat *seats; /* by worker number */
    enum tier best_tier;
    uint32_t eligible_workers, expected_workers;
    int64_t
        unstored; /* result blocks, and outcomes of required chains, not yet at the coordinator */
    double flops_done;
    int64_t steps_done;
    int damaged_inputs;
    bool lent, prescanned, halted, over, announce, unbalanced, reshaped;
    double paused_until, balanced_at, accepted_cost;
    /* fitness.c */
    int64_t useful_memory;
    bool refused; /* for a lasting cause, by the last worker that could take part */
    double stranded_seconds, reviewed_at, retry_at;
    char refusal[ERROR_MESSAGE_SIZE]; /* why the last unfit worker was so */
    char waiting_for[ERROR_MESSAGE_SIZE + 32];
    /* deaths.c */
    struct death_record deaths;
    uint32_t spared; /* the worker that it is kept off, or NODE_COORDINATOR */
    bool bereaved;   /* since this coordinator started */
    bool risks_last_worker;
    double wave_at, accompanied_at;

    struct heap marked_chains;
    ARRAY(uint32_t) marked_blocks, marked_seats, waiting_blocks, waiting_chains;
    ARRAY(struct holding) inventory;
};

struct scheduler {
    double now;       /* leaves out the coordinator's own stalls */
    double event_now; /* the driver's time at the last event */
    double pulse;     /* seconds between heartbeats */
    double usual_speed;
    uint64_t last_ticket;
    uint32_t highest_worker;
    struct sched_worker workers[SCHEDULER_WORKER_LIMIT + 1];
    ARRAY(struct sched_job *) jobs;
    ARRAY(struct action) actions;
    size_t taken_actions;
};

static inline const struct plan_chain *chain_plan(const struct sched_job *job, uint32_t chain)
{
    return &job->plan->chains.items[chain];
}

static inline const struct plan_block *block_plan(const struct sched_job *job, uint32_t block)
{
    return &job->plan->blocks.items[block];
}

static inline const struct plan_step *step_plan(const struct sched_job *job, uint32_t chain,
                                                uint32_t position)
{
    return &job->plan->steps.items[chain_plan(job, chain)->first_step + position];
}

static inline uint64_t block_version(const struct sched_job *job, uint32_t block)
{
    uint32_t chain = block_plan(job, block)->chain;
    return chain == PLAN_NONE ? SOURCE_VERSION : job->chains[chain].version;
}

static inline enum tier seat_tier(const struct sched_job *job, uint32_t worker)
{
    if (worker == NODE_COORDINATOR)
        return TIER_GOOD;
    const struct sched_worker *own = &job->scheduler->workers[worker];
    if (job->seats[worker].barred_until > 0 || worker == job->spared ||
        own->memory < job->plan->task_bytes)
        return TIER_ABSENT;
    return own->tier < TIER_CRAMPED && own->memory < job->useful_memory ? TIER_CRAMPED : own->tier;
}

/* Whether the worker may own lanes. */
static inline bool seat_eligible(const struct sched_job *job, uint32_t worker)
{
    return worker != NODE_COORDINATOR && seat_tier(job, worker) == job->best_tier &&
           job->best_tier != TIER_ABSENT;
}

/* Whether its blocks can be counted on. */
static inline bool seat_usable(const struct sched_job *job, uint32_t worker)
{
    return seat_tier(job, worker) <= TIER_DRAINING || seat_eligible(job, worker);
}

/* actions.c. What these return is valid until the next action. */
struct action *action_add(struct scheduler *scheduler, enum action_kind kind, uint64_t job,
                          uint32_t worker);
struct order *action_order(struct sched_job *job, uint32_t worker, enum order_kind kind);
__attribute__((format(printf, 3, 4))) void action_note(struct scheduler *scheduler, uint64_t job,
                                                       const char *format, ...);

/* sched_job.c */
struct sched_job *sched_job_create(struct scheduler *scheduler, uint64_t id,
                                   const struct job_offer *offer);
void sched_job_destroy(struct sched_job *job);
struct sched_job *sched_job_find(const struct scheduler *scheduler, uint64_t id);
/* Ends it with an action of that kind, whose text gives the reason. */
__attribute__((format(printf, 3, 4))) void
sched_job_stop(struct sched_job *job, enum action_kind kind, const char *format, ...);
#define sched_job_fail(job, ...) sched_job_stop(job, ACTION_JOB_FAILED, __VA_ARGS__)
/* Nothing is settled until that many workers are there, or those that can have reconnected. */
void sched_job_pause(struct sched_job *job, uint32_t expected_workers);
/* Forgets, without orders, all that the worker had. Returns how many blocks went with it. */
int64_t sched_job_vacate(struct sched_job *job, uint32_t worker);
void sched_job_tick(struct sched_job *job);
void sched_job_settle(struct sched_job *job);
void mark_chain(struct sched_job *job, uint32_t chain);
void mark_block(struct sched_job *job, uint32_t block); /* and the chain that makes it */
void mark_seat(struct sched_job *job, uint32_t worker);

/* health.c */
void health_heard(struct scheduler *scheduler, uint32_t number);
void health_measure_step(struct sched_worker *worker, const struct plan_step *step,
                         double thread_seconds);
void health_measure_fetch(struct scheduler *scheduler, uint32_t number, int64_t bytes,
                          double ordered_at);
/* Counts an offence, and returns when its penalty ends. */
double health_penalty_end(const struct scheduler *scheduler, struct offences *offences,
                          double pulses);
void health_review(struct scheduler *scheduler);
void health_update_tier(struct scheduler *scheduler, uint32_t number);
double health_speed(const struct scheduler *scheduler, uint32_t number); /* of one thread */
double health_transfer_seconds(const struct scheduler *scheduler, uint32_t number, double bytes);

/* paths.c. paths_failed returns for how many seconds the path has been broken. */
double paths_failed(struct scheduler *scheduler, uint32_t number, uint32_t source,
                    const char *message);
bool paths_broken(const struct scheduler *scheduler, uint32_t number, uint32_t source);
void paths_isolate(struct scheduler *scheduler, uint32_t number, uint32_t source);
void paths_report(struct scheduler *scheduler, const struct report *report);
void paths_review(struct scheduler *scheduler);
void paths_forget(struct scheduler *scheduler, uint32_t source);

/* fitness.c */
void fitness_exclude(struct sched_job *job, uint32_t number); /* frees its part of the job */
void fitness_bar(struct sched_job *job, uint32_t number, const struct report *report);
void fitness_measure(struct sched_job *job); /* when the workers have changed */
void fitness_review(struct sched_job *job);

/* deaths.c */
void deaths_count(struct scheduler *scheduler, uint32_t number); /* before it is vacated */
void deaths_pardon(struct sched_job *job); /* a worker has come back with its blocks */
void deaths_clear_step(struct sched_job *job, const struct run *run); /* step `done` has ended */
void deaths_restore(struct sched_job *job, const struct death_record *record);
void deaths_judge(struct sched_job *job); /* when the workers or the record have changed */
void deaths_review(struct sched_job *job);

/* progress.c */
void progress_update(struct sched_job *job, uint32_t index); /* after the chain has changed */

/* membership.c */
struct head_count {
    uint32_t ready, joining;
};
struct head_count membership_count(const struct scheduler *scheduler);
void membership_join(struct scheduler *scheduler, uint32_t number,
                     const struct worker_offer *offer);
void membership_leave(struct scheduler *scheduler, uint32_t number, bool evicted);
void membership_refuse_stray_writes(struct sched_job *job, uint32_t number);
void membership_review(struct scheduler *scheduler);

/* inventory.c */
void inventory_submit(struct scheduler *scheduler, uint32_t number);
/* A block is lost that may have been offered and not yet adopted. */
void inventory_strike(struct sched_job *job, uint32_t number, struct block_name name);
void inventory_adopt(struct sched_job *job);

/* run.c */
uint64_t stamp_after_step(const struct sched_job *job, const struct plan_step *step,
                          uint64_t stamp);
/* The stamp that the accepted versions give a chain's state; 0 if one of them is missing. */
uint64_t stamp_at(const struct sched_job *job, uint32_t chain, uint32_t position);
struct run *run_create(struct sched_job *job, uint32_t chain, uint32_t worker, uint32_t position);
struct run *run_on(const struct sched_job *job, uint32_t chain, uint32_t worker);
void run_forget(struct sched_job *job, struct run *run);
void run_cancel(struct sched_job *job, struct run *run); /* NULL is fine */
void run_report(struct sched_job *job, uint32_t worker, const struct report *report);

/* lineage.c */
void lineage_reconcile(struct sched_job *job, uint32_t index);
/* Takes the outputs that `worker` holds or, if they come too late, drops them. */
void lineage_finish(struct sched_job *job, uint32_t index, uint32_t worker, uint64_t version,
                    const struct outcome *outcome);
void lineage_accept(struct sched_job *job, uint32_t index, uint64_t version,
                    const struct outcome *outcome);
void lineage_withdraw(struct sched_job *job, uint32_t index);
void lineage_discard(struct sched_job *job, uint32_t index, uint32_t worker, uint64_t version);

/* handover.c */
void handover_reconcile(struct sched_job *job, uint32_t index);
double handover_replay_seconds(const struct sched_job *job, const struct run *run, uint32_t heir);

/* copies.c. A copy's address is valid until another is added to its block or it is reconciled. */
struct copy *copy_find(const struct sched_job *job, uint32_t block, uint32_t worker);
struct copy *copy_add(struct sched_job *job, uint32_t block, uint32_t worker);
void copy_set_state(struct sched_job *job, uint32_t block, struct copy *copy,
                    enum copy_state state);
void copy_drop(struct sched_job *job, uint32_t block, struct copy *copy);
struct block_name copies_name(const struct sched_job *job, uint32_t block);
bool copies_wanted(const struct sched_job *job, uint32_t block);
bool copies_available(const struct sched_job *job, uint32_t block);
bool copies_secure(const struct sched_job *job, uint32_t block); /* on an eligible worker */
/* Whether an order to drop the block could cross with the worker making it again. */
bool copies_in_the_making(const struct sched_job *job, uint32_t block, uint32_t worker);
/* Offers the steps that wait for the block, if it can be had. Returns whether there were any. */
bool copies_wake_waiters(struct sched_job *job, uint32_t index);
void copies_reconcile(struct sched_job *job, uint32_t index);

/* keepers.c */
void keepers_choose(struct sched_job *job, uint32_t index);
void keepers_shelve(struct sched_job *job, uint32_t index);

/* fetch.c */
void fetch_abandon_poor_sources(struct sched_job *job, uint32_t index);
void fetch_order_wanted(struct sched_job *job, uint32_t index);
void fetch_report(struct sched_job *job, uint32_t worker, const struct report *report);

/* lease.c */
void lease_offer(struct sched_job *job, uint32_t chain);
void lease_set_count(struct sched_job *job, struct run *run, uint32_t leased);
void lease_fill(struct sched_job *job, uint32_t worker);
/* Ends the lease of step `run->done`, and returns the stamp after it. */
uint64_t lease_complete(struct sched_job *job, struct run *run);
void lease_withdraw_all(struct sched_job *job, struct run *run);

/* balance.c */
void balance_lanes(struct sched_job *job);
