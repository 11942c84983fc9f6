/* What comes of a running round: acceptances, result blocks, counters and the verdict. */
#include "coordinator/round.h"

#include "coordinator/groundwork.h"
#include "coordinator/home.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"

#include <math.h>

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
        round_start_over(job, &verdict.next, verdict.reason);
        return;
    }
    record->judged = true;
    record->verdict = verdict;
    if (verdict.error.status != STATUS_OK) {
        round_reject(round, &verdict.error);
        return;
    }
    if (!record->submission.lent && record->result_bytes != round->plan.result_bytes) {
        round_start_over(job, &record->round.recipe,
                         "a result block is missing, so it starts again");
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
