#include "coordinator/groundwork.h"

#include "common/machine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Beyond this, memory bandwidth limits the survey and its buffers would add up. */
    SURVEY_THREAD_LIMIT = 8
};

struct groundwork *groundwork_create(const struct job *job, void *owner)
{
    struct groundwork *work = memory_allocate(1, sizeof *work);
    work->submission = job->record.submission;
    work->record = job->record.round;
    work->input_doubted = job->input_doubted;
    work->owner = owner;
    for (int part = 0; part < UPLOAD_PARTS; part++) {
        work->checksums[part] = job->record.checksums[part];
        work->parts[part] = job_file_retain(job->parts[part]);
    }
    work->survey_file = job_file_retain(job->survey);
    work->results_file = job_file_retain(job->results);
    for (size_t i = 0; i < job->blocks.count; i++)
        *ARRAY_PUSH(&work->blocks) = job->blocks.items[i];
    return work;
}

void groundwork_destroy(struct groundwork *work)
{
    for (int part = 0; part < UPLOAD_PARTS; part++)
        job_file_release(&work->parts[part]);
    job_file_release(&work->survey_file);
    job_file_release(&work->results_file);
    plan_free(&work->plan);
    free(work->blocks.items);
    free(work);
}

static int64_t layout_bytes(struct matrix_layout layout)
{
    return layout.rows * layout.columns * (int64_t)sizeof(double);
}

/* A round writes only the areas that it makes, so what an earlier one wrote has to go. */
static bool clear_lent_outputs(const struct submission *submission, struct error *error)
{
    struct matrix_layout outputs[JOB_OUTPUTS];
    for (int i = job_outputs(&submission->request, outputs); i-- > 0;) {
        int descriptor = LENT_FIRST_OUTPUT + i;
        struct stat status;
        if (fstat(descriptor, &status) != 0 ||
            ftruncate(descriptor, submission->output_offsets[i]) != 0 ||
            ftruncate(descriptor, status.st_size) != 0)
            return error_set(error, STATUS_FAILED, "cannot clear the output for another round: %s",
                             strerror(errno));
    }
    return true;
}

void groundwork_plan(void *context)
{
    struct groundwork *work = context;
    struct round_record *record = &work->record;
    if (work->submission.lent && record->number > 1 &&
        !clear_lent_outputs(&work->submission, &work->error))
        return;
    planner_build(&work->submission.request, &record->recipe, &work->plan);
    work->stale = record->fingerprint != 0 && record->fingerprint != work->plan.fingerprint;
    record->fingerprint = work->plan.fingerprint;
    if (!work->stale && record->survey_checksum != 0)
        work->stale = record->survey_checksum !=
                      job_file_checksum(work->survey_file, 0,
                                        layout_bytes(work->plan.survey_layout), &work->stop);
    for (size_t i = 0; !work->stale && i < work->blocks.count; i++) {
        struct stored_block *block = &work->blocks.items[i];
        if (block->checksum != job_file_checksum(work->results_file, block->offset,
                                                 shape_bytes(block->shape), &work->stop))
            block->version = 0;
    }
}

static bool verify_upload(struct groundwork *work)
{
    for (int part = 0; part < UPLOAD_PARTS; part++) {
        int64_t size = submission_part_size(&work->submission, part);
        if (size > 0 &&
            job_file_checksum(work->parts[part], 0, size, &work->stop) != work->checksums[part])
            return error_set(
                &work->error, STATUS_FAILED,
                "the input is damaged on the coordinator's disk; submit the job again");
    }
    return true;
}

static bool open_survey_file(struct groundwork *work, struct matrix_file *output)
{
    *output = (struct matrix_file){job_file_descriptor(work->survey_file, &work->error), 0,
                                   work->survey_layout};
    if (output->descriptor < 0)
        return false;
    return ftruncate(output->descriptor, layout_bytes(output->layout)) == 0 ||
           error_set(&work->error, STATUS_FAILED, "the coordinator cannot store the survey: %s",
                     strerror(errno));
}

static bool survey(struct groundwork *work)
{
    const struct submission *submission = &work->submission;
    struct matrix_file inputs[JOB_INPUTS], output;
    for (uint32_t i = 0; i < JOB_INPUTS; i++) {
        int part = groundwork_input_part(&submission->request, i);
        inputs[i] = (struct matrix_file){job_file_descriptor(work->parts[part], &work->error),
                                         submission->lent ? submission->input_offsets[part] : 0,
                                         submission->request.inputs[i]};
        if (inputs[i].descriptor < 0)
            return false;
    }
    int64_t threads = submission->lent ? submission->workers * submission->threads : INT64_MAX;
    threads = smaller(smaller(threads, machine_cores()), SURVEY_THREAD_LIMIT);
    if (!open_survey_file(work, &output) ||
        !planner_survey(&submission->request, &work->record.recipe, inputs, &output, (int)threads,
                        &work->stop, &work->record.survey, &work->error))
        return false;
    work->record.survey_checksum =
        job_file_checksum(work->survey_file, 0, layout_bytes(output.layout), &work->stop);
    return true;
}

void groundwork_survey(void *context)
{
    struct groundwork *work = context;
    if ((!work->input_doubted || verify_upload(work)) &&
        (work->record.survey_checksum != 0 || survey(work)))
        work->error.status = STATUS_OK;
}

void groundwork_verify(void *context)
{
    verify_upload(context);
}
