#include "coordinator/admission.h"

#include "common/machine.h"
#include "common/text.h"
#include "coordinator/jobs.h"
#include "coordinator/retention.h"
#include "coordinator/roster.h"
#include "coordinator/round.h"

#include <stdlib.h>

/* Workers tend to come together, and a plan made for the first would not suit them all. */
#define GATHERING_SECONDS 0.1

/* The inputs and the result, which the coordinator holds together just before the end. */
static int64_t disk_need(const struct submission *submission)
{
    int64_t bytes = 0;
    for (int part = 0; part < UPLOAD_PARTS; part++)
        bytes += submission_part_size(submission, part);
    struct matrix_layout outputs[JOB_OUTPUTS];
    for (int i = job_outputs(&submission->request, outputs); i-- > 0;)
        bytes += (outputs[i].rows + 1) * outputs[i].columns * (int64_t)sizeof(double);
    return bytes;
}

/* What unfinished jobs have yet to write. */
static int64_t disk_promised(const struct jobs *jobs)
{
    int64_t promised = 0;
    for (size_t i = 0; i < jobs->open.count; i++) {
        const struct job *job = jobs->open.items[i];
        if (job_record_ended(&job->record))
            continue;
        int64_t left = disk_need(&job->record.submission) - job->record.result_bytes;
        for (int part = 0; part < UPLOAD_PARTS; part++)
            left -= job->written[part];
        promised += larger(left, 0);
    }
    return promised;
}

static bool check_disk(struct coordinator *coordinator, const struct submission *submission,
                       struct error *error)
{
    int64_t need = disk_need(submission), promised = disk_promised(coordinator->jobs);
    int64_t free_bytes = state_directory_free_bytes(&coordinator->directory);
    int64_t lacking = need + promised + DISK_RESERVE_BYTES - free_bytes;
    if (lacking <= 0)
        return true;
    if (coordinator->directory.deleting > 0 || retention_make_room(coordinator, lacking))
        return error_set(error, STATUS_OK, "room is being made");
    return error_set(error, STATUS_FAILED,
                     "the job needs %s on the coordinator's disk, which has %s free, with %s "
                     "promised to other jobs and %s held by unfetched results; fetch or forget "
                     "those, or use a larger --state-dir",
                     text_bytes(need + DISK_RESERVE_BYTES).text, text_bytes(free_bytes).text,
                     text_bytes(promised).text,
                     text_bytes(job_store_result_bytes(coordinator->store, RESULT_STORED)).text);
}

static struct cluster_size announced_size(const struct submission *submission)
{
    return (struct cluster_size){submission->workers, submission->threads, submission->memory};
}

static bool check_lent(const struct submission *submission, struct error *error)
{
    struct recipe recipe;
    if (submission->workers < 1 || submission->workers > SCHEDULER_WORKER_LIMIT ||
        submission->threads < 1 || submission->threads > INT16_MAX || submission->memory < 1 ||
        submission->detach)
        return error_set(error, STATUS_BAD_INPUT,
                         "a private cluster needs 1 to %d workers, with threads and memory",
                         SCHEDULER_WORKER_LIMIT);
    return planner_choose(&submission->request, announced_size(submission), 0, &recipe, error);
}

bool admission_check(struct coordinator *coordinator, const struct submission *submission,
                     struct error *error)
{
    const struct job_request *request = &submission->request;
    if (submission->lent != coordinator->settings.lent_files)
        return error_set(error, STATUS_BAD_INPUT, "%s",
                         submission->lent ? "this coordinator takes no lent files; upload them"
                                          : "this coordinator is private to one `invctl run`");
    if (!job_check(request, error))
        return false;
    if (submission->looks_size > LOOKS_LIMIT)
        return error_set(error, STATUS_BAD_INPUT, "the labels take %s, past the limit of %s",
                         text_bytes(submission->looks_size).text, text_bytes(LOOKS_LIMIT).text);
    if (jobs_count_unfinished(coordinator->jobs) >= UNFINISHED_JOB_LIMIT)
        return error_set(error, STATUS_FAILED,
                         "the coordinator has its limit of %d unfinished jobs; wait for some, or "
                         "cancel them",
                         UNFINISHED_JOB_LIMIT);
    if (submission->lent)
        return check_lent(submission, error);

    /* Without workers, only what no cluster could do is refused. */
    worker_rooms rooms = roster_rooms(coordinator->roster);
    struct sizing sizing;
    bool fits = admission_size(request, &rooms, 0, &sizing, error) &&
                !(rooms.count > 0 && admission_refuses(&sizing, &rooms, error));
    free(rooms.items);
    return fits && check_disk(coordinator, submission, error);
}

static const char *find_obstacle(struct job *job, struct recipe *recipe)
{
    const struct job_request *request = &job->record.submission.request;
    const struct jobs *jobs = job->coordinator->jobs;
    struct capacity capacity = roster_capacity(job->coordinator->roster);
    struct error ignored;
    if (capacity.size.workers == 0)
        return "a worker";
    if (job->obstacle != NULL && capacity.grew_at > job->record.submitted_at &&
        coordinator_time(job->coordinator) - capacity.grew_at < GATHERING_SECONDS)
        return job->obstacle;
    worker_rooms rooms = roster_rooms(job->coordinator->roster);
    reservations running = {0};
    for (size_t i = 0; i < jobs->rounds.count; i++)
        *ARRAY_PUSH(&running) = jobs->rounds.items[i]->reservation;
    struct sizing sizing;
    const char *obstacle = admission_size(request, &rooms, machine_random_id(), &sizing, &ignored)
                               ? admission_obstacle(&sizing, &rooms, &running)
                               : "workers with more memory or disk";
    *recipe = sizing.recipe;
    free(rooms.items);
    free(running.items);
    return obstacle;
}

void admission_try_start(struct job *job)
{
    const struct submission *submission = &job->record.submission;
    struct recipe recipe;
    struct error error;
    if (!submission->lent) {
        job->obstacle = find_obstacle(job, &recipe);
    } else if (!planner_choose(&submission->request, announced_size(submission),
                               machine_random_id(), &recipe, &error)) {
        job_fail(job, &error);
        return;
    }
    if (job->obstacle == NULL)
        round_begin(job, &recipe);
}
