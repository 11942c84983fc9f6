#include "coordinator/round.h"

#include "common/machine.h"
#include "coordinator/background.h"
#include "coordinator/groundwork.h"
#include "coordinator/home.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char damage_news[] = "a stored result block is damaged, and is computed again";

static void tell(struct round *round, enum event_kind kind, struct job_offer offer)
{
    coordinator_tell(round->job->coordinator,
                     (struct event){.kind = kind, .job = round->id, .job_offer = offer});
}

static void note(struct job *job, const char *text)
{
    ledger_add_note(&job->record.ledger, text, job_age(job));
    coordinator_note(job->coordinator, job->record.id, "job %" PRIu64 ": %s", job->record.id, text);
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

static void start_over(struct job *job, const struct recipe *recipe, const char *reason)
{
    struct recipe next = *recipe;
    struct error error;
    if (job->record.round.number < ROUND_LIMIT) {
        note(job, reason);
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
            note(job, damage_news);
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
        start_over(round->job, &work->record.recipe,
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
    background_run_long(&round->job->coordinator->loop, work, done, round->groundwork);
}

static void create(struct job *job, bool resumed)
{
    const struct job_record *record = &job->record;
    struct round *round = memory_allocate(1, sizeof *round);
    round->id = record->round.id;
    round->job = job;
    round->resumed = resumed;
    round->working_bytes =
        planner_working_bytes(&record->submission.request, &record->round.recipe);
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

void round_advance(struct round *round)
{
    const struct job *job = round->job;
    const struct submission *submission = &job->record.submission;
    if (!round->planned)
        return;
    if (!round->surveyed && round->groundwork == NULL && job->record.uploaded)
        start_groundwork(round, groundwork_survey, on_surveyed);
    if (!round->offered &&
        (!submission->lent ||
         roster_capacity(job->coordinator->roster).arrivals >= submission->workers))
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

static int ledger_index(struct job *job, const struct member *member)
{
    return member == NULL
               ? LEDGER_COORDINATOR
               : ledger_worker(&job->record.ledger, member->name, member->offer.blas_kernel);
}

void round_count_traffic(struct round *round, uint32_t from, uint32_t to, int64_t bytes)
{
    struct job *job = round->job;
    const struct member *sender = roster_by_number(job->coordinator->roster, from);
    const struct member *receiver = roster_by_number(job->coordinator->roster, to);
    if ((sender == NULL && from != HOME) || (receiver == NULL && to != HOME))
        return;
    int source = ledger_index(job, sender);
    ledger_add_traffic(&job->record.ledger, source, ledger_index(job, receiver), bytes);
    job->changed = true;
}

void round_locate_lent_file(const struct round *round, struct order_message *message)
{
    const struct submission *submission = &round->job->record.submission;
    uint32_t *file = &message->order.placement.file;
    if (message->order.kind == ORDER_READ) {
        message->file.layout = submission->request.inputs[*file];
        *file = groundwork_input_part(&submission->request, *file);
        message->file.offset = submission->input_offsets[*file];
    } else {
        struct matrix_layout outputs[JOB_OUTPUTS];
        job_outputs(&submission->request, outputs);
        message->file.layout = outputs[*file];
        message->file.offset = submission->output_offsets[*file];
    }
}

void round_store_result(struct round *round, struct block_name name, uint64_t checksum)
{
    const struct plan_block *block = &round->plan.blocks.items[name.index];
    round->slots[name.index].version = name.version;
    job_add_block(round->job,
                  &(struct stored_block){name.index, name.version, block->placement.file,
                                         block->placement.area.row, block->shape,
                                         round->slots[name.index].offset, checksum});
}

void round_drop_result(struct round *round, uint32_t index)
{
    if (round->slots[index].version != 0)
        job_remove_block(round->job, index);
    round->slots[index].version = 0;
}

void round_mend(struct job *job, const struct stored_block *block)
{
    struct round *round = job->round;
    if (round == NULL || !round->offered) {
        start_over(job, &job->record.round.recipe, damage_news);
        return;
    }
    struct report report = {.kind = REPORT_LOST,
                            .name = {round->id, block->index, 0, block->version}};
    note(job, damage_news);
    round_drop_result(round, report.name.index);
    coordinator_report(job->coordinator, HOME, &report);
}

static void accept_chain(struct round *round, const struct acceptance *acceptance)
{
    struct job *job = round->job;
    const struct plan_chain *chain = &round->plan.chains.items[acceptance->chain];
    for (uint32_t index = chain->first_output; index < chain->first_output + chain->output_count;
         index++) {
        home_keep_only(job->coordinator->home,
                       (struct block_name){round->id, index, 0, acceptance->version});
        if (round->slots[index].version != acceptance->version)
            round_drop_result(round, index);
    }
    if (job->record.submission.lent)
        return;
    job_store_accept(job->coordinator->store, job->record.id, acceptance);
    job->at_stake = true;
}

static void count_task(struct job *job, uint32_t worker, const struct trace *trace)
{
    const struct member *member = roster_by_number(job->coordinator->roster, worker);
    if (member != NULL)
        job_add_task(job, ledger_add_task(&job->record.ledger, ledger_index(job, member),
                                          member->offer.threads, trace, job_age(job)));
}

static void judge(struct round *round)
{
    struct job *job = round->job;
    struct job_record *record = &job->record;
    struct verdict verdict = {0};
    planner_judge(&record->submission.request, &record->round.recipe, &round->plan,
                  &record->round.survey,
                  scheduler_job_outcomes(job->coordinator->scheduler, round->id), &verdict);
    if (verdict.again) {
        start_over(job, &verdict.next,
                   verdict.next.method != record->round.recipe.method
                       ? "the matrix is not positive definite, so it starts again by LU"
                       : "it starts again with another scaling of the matrix");
        return;
    }
    record->residual = verdict.residual;
    record->rcond = verdict.rcond;
    record->log_abs_det = verdict.log_abs_det;
    record->det_sign = verdict.det_sign;
    record->digits = verdict.digits;
    if (verdict.error.status != STATUS_OK) {
        job_fail(job, &verdict.error);
        return;
    }
    if (!record->submission.lent && record->result_bytes != round->plan.result_bytes) {
        start_over(job, &record->round.recipe, "a result block is missing, so it starts again");
        return;
    }
    round_abandon(round);
    job->judged = true;
    struct ledger *ledger = &record->ledger;
    ledger->flops_done = ledger->flops_planned;
    ledger->tasks_done = ledger->tasks_planned;
    /* Steps that ended while the coordinator was away were never reported. */
    ledger->flops_executed = fmax(ledger->flops_executed, ledger->flops_planned);
}

static void spread_note(struct coordinator *coordinator, struct round *about, const char *text)
{
    coordinator_note(coordinator, about != NULL ? about->job->record.id : 0, "%s", text);
    for (size_t i = 0; i < coordinator->jobs->rounds.count; i++) {
        struct job *job = coordinator->jobs->rounds.items[i]->job;
        if (about == NULL || about->job == job)
            ledger_add_note(&job->record.ledger, text, job_age(job));
    }
}

void round_act(struct coordinator *coordinator, const struct action *action)
{
    struct round *round = jobs_find_round(coordinator->jobs, action->job);
    struct error error;
    if (action->kind == ACTION_NOTE)
        spread_note(coordinator, round, action->text);
    else if (round == NULL)
        return;
    else if (action->kind == ACTION_ACCEPT)
        accept_chain(round, &action->acceptance);
    else if (action->kind == ACTION_TRACE)
        count_task(round->job, action->worker, &action->trace);
    else if (action->kind == ACTION_JOB_ENDED)
        judge(round);
    else if (action->kind == ACTION_JOB_FAILED) {
        error_format(&error, STATUS_FAILED, "%s", action->text);
        job_fail(round->job, &error);
    }
}
