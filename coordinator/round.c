#include "coordinator/round.h"

#include "common/machine.h"
#include "coordinator/groundwork.h"
#include "coordinator/home.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"

#include <stdlib.h>

static const char damage_news[] = "a stored result block is damaged, and is computed again";

static void tell(struct round *round, enum event_kind kind, struct job_offer offer)
{
    coordinator_tell(round->job->coordinator,
                     (struct event){.kind = kind, .job = round->id, .job_offer = offer});
}

void round_abandon(struct round *round)
{
    struct job *job = round->job;
    struct jobs *jobs = job->coordinator->jobs;
    round_observe(round);
    if (round->groundwork != NULL) {
        round->groundwork->stop = true;
        round->groundwork->owner = NULL;
    }
    if (round->offered)
        tell(round, EVENT_JOB_REMOVED, (struct job_offer){0});
    size_t place = 0;
    while (jobs->rounds.items[place] != round)
        place++;
    jobs->rounds.items[place] = jobs->rounds.items[--jobs->rounds.count];
    jobs->review_queue = true;
    job->round = NULL;
    home_end_round(job->coordinator->home, round->id);
    plan_free(&round->plan);
    free(round->slots);
    free(round);
}

void round_start_over(struct job *job, const struct recipe *recipe, const char *reason)
{
    struct recipe next = *recipe;
    struct error error;
    if (job->record.round.number < ROUND_LIMIT) {
        job_note(job, reason);
        round_begin(job, &next);
        return;
    }
    error_format(&error, STATUS_FAILED, "gave up after %d rounds: %s", ROUND_LIMIT, reason);
    job_fail(job, &error);
}

/* Returns the round if it still wants what the groundwork found. */
static struct round *collect(struct groundwork *work)
{
    struct round *round = work->owner;
    if (round == NULL)
        return NULL;
    round->groundwork = NULL;
    coordinator_stir(round->job->coordinator);
    if (work->error.status == STATUS_OK)
        return round;
    job_fail(round->job, &work->error);
    return NULL;
}

static void adopt_plan(struct round *round, struct groundwork *work)
{
    struct job *job = round->job;
    round->plan = work->plan;
    work->plan = (struct plan){0};
    round->planned = true;
    round->reservation =
        admission_reserve(&job->record.submission.request, &job->record.round.recipe, &round->plan);
    round->slots = memory_allocate(round->plan.blocks.count, sizeof *round->slots);
    int64_t offset = 0;
    for (size_t i = 0; i < round->plan.blocks.count; i++) {
        round->slots[i].offset = offset;
        if (round->plan.blocks.items[i].flags & BLOCK_RESULT)
            offset += shape_bytes(round->plan.blocks.items[i].shape);
    }
    for (size_t i = 0; i < work->blocks.count; i++) {
        const struct stored_block *block = &work->blocks.items[i];
        if (block->version != 0 && block->index < round->plan.blocks.count &&
            block->offset == round->slots[block->index].offset) {
            round->slots[block->index].version = block->version;
        } else {
            job_remove_block(job, block->index);
            job_note(job, damage_news);
        }
    }
    job->record.round.fingerprint = work->record.fingerprint;
    job->record.ledger.flops_planned = round->plan.flops;
    job->record.ledger.tasks_planned = (int64_t)round->plan.steps.count;
    job->changed = true;
}

static void on_planned(void *context)
{
    struct groundwork *work = context;
    struct round *round = collect(work);
    if (round != NULL && work->stale)
        round_start_over(round->job, &work->record.recipe,
                         "what was stored of it does not fit its plan, so it starts again");
    else if (round != NULL)
        adopt_plan(round, work);
    groundwork_destroy(work);
}

static void on_surveyed(void *context)
{
    struct groundwork *work = context;
    struct round *round = collect(work);
    if (round != NULL) {
        struct job *job = round->job;
        job->record.round.survey = work->record.survey;
        job->record.round.survey_checksum = work->record.survey_checksum;
        job->input_doubted = !job->record.submission.lent;
        round->surveyed = job->at_stake = true;
        job_save(job);
        round_supply(round);
    }
    groundwork_destroy(work);
}

static void start_groundwork(struct round *round, background_step *work, background_step *done)
{
    round->groundwork = groundwork_create(round->job, round);
    round->groundwork->survey_layout = round->plan.survey_layout;
    background_run(round->job->coordinator->directory.lengthy, work, done, round->groundwork);
}

static void on_verified(void *context)
{
    struct round *round = collect(context);
    if (round != NULL) {
        struct error verdict = round->verdict;
        job_fail(round->job, &verdict);
    }
    groundwork_destroy(context);
}

void round_reject(struct round *round, const struct error *verdict)
{
    round->verdict = *verdict;
    if (round->job->record.submission.lent)
        job_fail(round->job, verdict);
    else
        start_groundwork(round, groundwork_verify, on_verified);
}

static void create(struct job *job, bool resumed)
{
    const struct job_record *record = &job->record;
    struct round *round = memory_allocate(1, sizeof *round);
    round->id = record->round.id;
    round->job = job;
    round->resumed = resumed;
    job->round = round;
    *ARRAY_PUSH(&job->coordinator->jobs->rounds) = round;
    start_groundwork(round, groundwork_plan, on_planned);
}

void round_resume(struct job *job)
{
    create(job, true);
}

void round_begin(struct job *job, const struct recipe *recipe)
{
    struct job_record *record = &job->record;
    if (job->round != NULL)
        round_abandon(job->round);
    record->round = (struct round_record){
        .id = machine_random_id(), .number = record->round.number + 1, .recipe = *recipe};
    record->state = JOB_RUNNING;
    job->judged = false;
    ledger_begin_round(&record->ledger);
    job_store_clear_acceptances(job->coordinator->store, record->id);
    job_renew_files(job);
    job->at_stake = true;
    job_save(job);
    create(job, false);
}

static void offer(struct round *round)
{
    struct job *job = round->job;
    acceptances accepted = {0};
    ARRAY(uint32_t) stored = {0};
    if (round->resumed)
        accepted = job_store_acceptances(job->coordinator->store, job->record.id);
    for (size_t i = 0; i < job->blocks.count; i++)
        *ARRAY_PUSH(&stored) = job->blocks.items[i].index;
    round->offered = true;
    tell(round, EVENT_JOB_ADDED,
         (struct job_offer){.plan = &round->plan,
                            .lent = job->record.submission.lent,
                            .accepted = accepted.items,
                            .accepted_count = accepted.count,
                            .stored = stored.items,
                            .stored_count = stored.count,
                            .expected_workers = job->record.round.workers});
    free(accepted.items);
    free(stored.items);
}

/* A private cluster's worker may die before it arrives, so the rest do not wait for ever. */
static bool workers_have_gathered(const struct job *job)
{
    const double patience_seconds = 1;
    struct capacity capacity = roster_capacity(job->coordinator->roster);
    return capacity.arrivals >= job->record.submission.workers ||
           (capacity.arrivals > 0 &&
            coordinator_time(job->coordinator) - capacity.grew_at > patience_seconds);
}

void round_advance(struct round *round)
{
    const struct job *job = round->job;
    const struct submission *submission = &job->record.submission;
    if (!round->planned)
        return;
    if (!round->surveyed && round->groundwork == NULL && job->record.uploaded)
        start_groundwork(round, groundwork_survey, on_surveyed);
    if (!round->offered && (!submission->lent || workers_have_gathered(job)))
        offer(round);
    if (round->offered && round->surveyed && !round->survey_told) {
        round->survey_told = true;
        tell(round, EVENT_JOB_SURVEYED, (struct job_offer){0});
        job_observe(round->job);
    }
}

const char *round_observe(struct round *round)
{
    struct coordinator *coordinator = round->job->coordinator;
    struct job_record *record = &round->job->record;
    if (!round->offered)
        return round->planned ? "the workers to start" : "the plan";
    struct job_progress progress = scheduler_job_progress(coordinator->scheduler, round->id);
    record->ledger.flops_done = progress.flops_done;
    record->ledger.tasks_done = progress.steps_done;
    int64_t workers = roster_capacity(coordinator->roster).size.workers;
    if (workers > 0)
        record->round.workers = workers;
    return round->surveyed ? progress.waiting_for : "the survey of the input";
}

void round_supply(struct round *round)
{
    home_supply(round->job->coordinator->home, round);
}

void round_mend(struct job *job, const struct stored_block *block)
{
    struct round *round = job->round;
    if (round == NULL || !round->offered) {
        round_start_over(job, &job->record.round.recipe, damage_news);
        return;
    }
    struct report report = {.kind = REPORT_LOST,
                            .name = {round->id, block->index, 0, block->version}};
    job_note(job, damage_news);
    round_drop_result(round, report.name.index);
    coordinator_report(job->coordinator, HOME, &report);
}
