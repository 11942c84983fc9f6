#include "coordinator/job.h"

#include "common/machine.h"
#include "common/text.h"
#include "coordinator/round.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const part_kinds[UPLOAD_PARTS] = {"input-a", "input-b", "looks"};

/* Each round's files have names of their own, because the last round's are deleted later on. */
static struct short_text round_kind(const struct job_record *record, const char *kind)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s-%" PRId64, kind, record->round.number);
    return name;
}

bool job_made_file(const struct job_record *record, const char *kind)
{
    for (int part = 0; part < UPLOAD_PARTS; part++)
        if (strcmp(kind, part_kinds[part]) == 0)
            return submission_part_size(&record->submission, part) > 0;
    for (struct job_record past = *record; past.round.number > 0; past.round.number--)
        if (strcmp(kind, round_kind(&past, "survey").text) == 0 ||
            strcmp(kind, round_kind(&past, "results").text) == 0)
            return true;
    return false;
}

bool job_keeps_file(const struct job_record *record, const char *kind)
{
    bool unfinished = !job_record_ended(record);
    bool has_result = record->result == RESULT_STORED || record->result == RESULT_FETCHED;
    for (int part = 0; part < UPLOAD_PARTS; part++)
        if (strcmp(kind, part_kinds[part]) == 0)
            return submission_part_size(&record->submission, part) > 0 &&
                   (unfinished || (part == UPLOAD_LOOKS && has_result));
    if (strcmp(kind, round_kind(record, "survey").text) == 0)
        return unfinished;
    if (strcmp(kind, round_kind(record, "results").text) == 0)
        return unfinished || has_result;
    return strcmp(kind, "tasks") == 0;
}

static struct job_file *open_if_kept(struct job *job, const char *kind)
{
    if (!job_keeps_file(&job->record, kind))
        return NULL;
    struct job_file *file = job_file_open(&job->coordinator->directory, job->record.id, kind);
    if (job->record.submission.detach)
        job_file_write_through(file);
    return file;
}

static void open_round_files(struct job *job)
{
    job->survey = open_if_kept(job, round_kind(&job->record, "survey").text);
    job->results = open_if_kept(job, round_kind(&job->record, "results").text);
}

struct job *job_create(struct coordinator *coordinator, const struct job_record *record)
{
    struct job *job = memory_allocate(1, sizeof *job);
    job->record = *record;
    job->coordinator = coordinator;
    job->uploader_left_at = coordinator_time(coordinator);
    job->tasks_queued = record->ledger.tasks_stored;
    job->durable = job_record_ended(record) ? DURABLE_END : DURABLE_NOTHING;
    for (int part = 0; part < UPLOAD_PARTS; part++) {
        job->parts[part] = open_if_kept(job, part_kinds[part]);
        if (record->uploaded)
            job->received[part] = job->written[part] =
                submission_part_size(&record->submission, part);
        else
            job->record.checksums[part] = 0;
    }
    for (int i = 0; record->submission.lent && i < job_input_count(&record->submission.request);
         i++)
        job->parts[i] = job_file_lend(&coordinator->directory, LENT_FIRST_INPUT + i);
    job->tasks = job_file_open(&coordinator->directory, record->id, "tasks");
    if (record->round.number > 0) {
        open_round_files(job);
        job->blocks = job_store_blocks(coordinator->store, record->id);
    }
    return job;
}

void job_destroy(struct job *job)
{
    for (int part = 0; part < UPLOAD_PARTS; part++)
        job_file_release(&job->parts[part]);
    job_file_release(&job->survey);
    job_file_release(&job->results);
    job_file_release(&job->tasks);
    codec_release(&job_record_schema, &job->record);
    free(job->blocks.items);
    free(job->unwritten_tasks.items);
    free(job);
}

double job_age(const struct job *job)
{
    return coordinator_time(job->coordinator) - job->record.submitted_at;
}

void job_save(struct job *job)
{
    struct database *store = job->coordinator->store;
    const struct job_record *record = &job->record;
    if (job->forgotten) {
        job_store_delete(store, record->id);
    } else {
        job_store_save(store, record);
        if (job_record_ended(record))
            job_store_clear_acceptances(store, record->id);
        if (job->results == NULL)
            job_store_clear_blocks(store, record->id);
    }
    job->saved_at = coordinator_time(job->coordinator);
    job->changed = false;
    job->uncommitted = true;
    coordinator_stir(job->coordinator);
}

void job_discard_results(struct job *job)
{
    job_file_discard(&job->results);
    if (job->blocks.count > 0)
        job->record.edition = machine_random_id();
    job->blocks.count = 0;
    job->record.result_bytes = 0;
}

void job_renew_files(struct job *job)
{
    job_file_discard(&job->survey);
    job_discard_results(job);
    job_store_clear_blocks(job->coordinator->store, job->record.id);
    open_round_files(job);
    job->durable = smaller(job->durable, DURABLE_INPUT);
}

void job_add_block(struct job *job, const struct stored_block *block)
{
    *ARRAY_PUSH(&job->blocks) = *block;
    job->record.result_bytes += shape_bytes(block->shape);
    job_store_add_block(job->coordinator->store, job->record.id, block);
    job->at_stake = job->changed = true;
}

void job_remove_block(struct job *job, uint32_t index)
{
    size_t kept = 0;
    for (size_t i = 0; i < job->blocks.count; i++)
        if (job->blocks.items[i].index == index)
            job->record.result_bytes -= shape_bytes(job->blocks.items[i].shape);
        else
            job->blocks.items[kept++] = job->blocks.items[i];
    job->blocks.count = kept;
    job->record.edition = machine_random_id();
    job_store_remove_block(job->coordinator->store, job->record.id, index);
    job->at_stake = job->changed = true;
}

static void on_tasks_written(void *context, int64_t size, const struct error *error)
{
    struct job *job = context;
    job->references--;
    job->tasks_lost |= error != NULL;
    if (!job->tasks_lost)
        job->record.ledger.tasks_stored += size / (int64_t)sizeof(struct timeline_task);
    job->changed = true;
    coordinator_stir(job->coordinator);
}

void job_write_tasks(struct job *job)
{
    int64_t count = (int64_t)job->unwritten_tasks.count, each = sizeof(struct timeline_task);
    if (count == 0)
        return;
    job->references++;
    job_file_write(job->tasks, job->tasks_queued * each, job->unwritten_tasks.items, count * each,
                   on_tasks_written, job);
    job->tasks_queued += count;
    memset(&job->unwritten_tasks, 0, sizeof job->unwritten_tasks);
}

void job_add_task(struct job *job, struct timeline_task task)
{
    job->changed = true;
    if (!job->tasks_lost)
        *ARRAY_PUSH(&job->unwritten_tasks) = task;
}

const char *job_observe(struct job *job)
{
    if (job_record_ended(&job->record))
        return NULL;
    const char *reason = job->round != NULL ? round_observe(job->round) : job->obstacle;
    if (!job->record.uploaded)
        reason = "the upload";
    else if (job->judged)
        reason = "the result to reach the disk";
    ledger_set_wait(&job->record.ledger, reason, job_age(job));
    return reason;
}

void job_note(struct job *job, const char *text)
{
    ledger_add_note(&job->record.ledger, text, job_age(job));
    coordinator_note(job->coordinator, job->record.id, "%s", text);
}
