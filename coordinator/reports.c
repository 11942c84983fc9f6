#include "coordinator/reports.h"

#include "common/text.h"
#include "common/version.h"
#include "coordinator/clients/json.h"
#include "coordinator/clients/report_answer.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

static void put_progress(json_t *report, const struct job_record *record, double now)
{
    const struct ledger *ledger = &record->ledger;
    bool ended = job_record_ended(record);
    double progress = ledger->flops_planned > 0 ? ledger->flops_done / ledger->flops_planned : 0;
    double compute = ledger->compute_end - ledger->compute_start;
    double total = (ended ? record->ended_at : now) - record->submitted_at;
    double rate = ledger->flops_executed / (total - ledger->compute_start);
    put_real(report, "progress", record->state == JOB_DONE ? 1 : fmin(progress, 1));
    put_real(report, "seconds_left",
             ended || !(rate > 0) ? NAN
                                  : fmax(0, ledger->flops_planned - ledger->flops_done) / rate);
    put_real(report, "compute_seconds", compute);
    put_real(report, "total_seconds", total);
    put_real(report, "gflops", compute > 0 ? ledger->flops_done / compute / 1e9 : 0);
    put_real(report, "flops_planned", ledger->flops_planned);
    put_real(report, "flops_executed", ledger->flops_executed);
    put_integer(report, "rounds", record->round.number);
}

/* `job` is NULL if the job is not in memory. */
static json_t *summarize(const struct job_record *record, struct job *job, double now)
{
    const struct ledger *ledger = &record->ledger;
    json_t *report = json_object();
    put_id(report, "job", record->id);
    put_text(report, "name", record->submission.name);
    put_text(report, "user", record->submission.user);
    report_request(report, &record->submission.request,
                   record->round.number > 0 ? &record->round.recipe : NULL);
    put_text(report, "state", job_state_names[record->state]);
    put_text(report, "waiting_for", job != NULL ? job_observe(job) : NULL);
    put_text(report, "error", record->error.status != STATUS_OK ? record->error.message : NULL);
    put_integer_if(report, "exit_code", job_record_ended(record), record->error.status);
    put_text(report, "result", result_state_names[record->result]);
    put_integer(report, "result_bytes", record->result_bytes);
    put_time(report, "submitted_at", record->submitted_at);
    put_real(report, "uploaded", job != NULL ? job_uploaded_share(job) : record->uploaded);
    put_progress(report, record, now);
    report_verdict(report, record->judged ? &record->verdict : NULL);
    json_t *tasks = put_new(report, "tasks", json_object());
    put_integer(tasks, "total", ledger->tasks_before + ledger->tasks_planned);
    put_integer(tasks, "done", ledger->tasks_before + ledger->tasks_done);
    put_integer(tasks, "recomputed", ledger->recomputed);
    put_integer(tasks, "speculated", ledger->speculated);
    return report;
}

json_t *reports_job(struct job *job)
{
    const struct ledger *ledger = &job->record.ledger;
    json_t *report = summarize(&job->record, job, coordinator_time(job->coordinator));
    json_t *workers = put_new(report, "workers", json_array());
    for (size_t i = 0; i < ledger->workers.count; i++) {
        const struct ledger_worker *worker = &ledger->workers.items[i];
        json_t *entry = append_object(workers);
        put_text(entry, "name", worker->name);
        put_integer(entry, "tasks", worker->tasks);
        put_real(entry, "flops", worker->flops);
        put_real(entry, "busy_seconds", worker->busy_seconds);
        put_integer(entry, "bytes_sent", worker->bytes_sent);
        put_integer(entry, "bytes_received", worker->bytes_received);
        put_text(entry, "blas_kernel", worker->blas_kernel);
    }
    return report;
}

static void append_traffic(json_t *traffic, const ledger_sources *sources, int64_t receiver)
{
    for (size_t i = 0; i < sources->count; i++) {
        json_t *entry = append_object(traffic);
        put_integer(entry, "from", sources->items[i].worker);
        put_integer(entry, "to", receiver);
        put_integer(entry, "bytes", sources->items[i].bytes);
    }
}

json_t *reports_timeline(struct job *job)
{
    const struct ledger *ledger = &job->record.ledger;
    json_t *timeline = json_object();
    put_new(timeline, "report", reports_job(job));
    json_t *traffic = put_new(timeline, "traffic", json_array());
    append_traffic(traffic, &ledger->coordinator_sources, LEDGER_COORDINATOR);
    for (size_t i = 0; i < ledger->workers.count; i++)
        append_traffic(traffic, &ledger->workers.items[i].sources, (int64_t)i);
    json_t *waits = put_new(timeline, "waits", json_array());
    for (size_t i = 0; i < ledger->waits.count; i++) {
        json_t *entry = append_object(waits);
        put_real(entry, "start", ledger->waits.items[i].start);
        put_real(entry, "end", ledger->waits.items[i].end);
        put_text(entry, "for", ledger->waits.items[i].reason);
    }
    json_t *events = put_new(timeline, "events", json_array());
    for (size_t i = 0; i < ledger->notes.count; i++) {
        json_t *entry = append_object(events);
        put_real(entry, "time", ledger->notes.items[i].time);
        put_text(entry, "text", ledger->notes.items[i].text);
    }
    return timeline;
}

static void append_jobs(json_t *list, struct coordinator *coordinator)
{
    double now = coordinator_time(coordinator);
    job_ids ids = job_store_list(coordinator->store, LIST_STATUS, 0);
    for (size_t i = 0; i < ids.count; i++) {
        struct job *job = jobs_find(coordinator->jobs, ids.items[i]);
        struct job_record record;
        struct error ignored;
        if (job != NULL) {
            json_array_append_new(list, summarize(&job->record, job, now));
        } else if (job_store_load(coordinator->store, ids.items[i], &record, &ignored)) {
            json_array_append_new(list, summarize(&record, NULL, now));
            codec_release(&job_record_schema, &record);
        }
    }
    free(ids.items);
}

static void describe_worker(json_t *entry, const struct member *member)
{
    const struct registration *offer = &member->offer;
    struct worker_progress progress =
        scheduler_worker_progress(member->coordinator->scheduler, member->number);
    double threads = (double)offer->threads;
    put_text(entry, "name", member->name);
    put_text(entry, "address", address_format(&offer->address).text);
    put_text(entry, "standing", progress.standing);
    put_integer(entry, "threads", offer->threads);
    put_integer(entry, "running", progress.running);
    put_integer(entry, "leases", progress.leases);
    /* A task's time is known only at its end, so a long one counts as one busy thread till then. */
    put_real(entry, "load", fmin(1, fmax(member->load, (double)progress.running / threads)));
    put_integer(entry, "memory_bytes", offer->memory);
    put_integer(entry, "memory_used_bytes", member->heartbeat.memory_used);
    put_integer(entry, "disk_bytes", offer->disk);
    put_integer(entry, "disk_used_bytes", member->heartbeat.disk_used);
    put_integer(entry, "bytes_sent", member->heartbeat.bytes_sent);
    put_integer(entry, "bytes_received", member->heartbeat.bytes_received);
    put_real(entry, "send_rate", round(member->send_rate));
    put_real(entry, "receive_rate", round(member->receive_rate));
    put_text(entry, "blas_kernel", offer->blas_kernel);
    put_real(entry, "gflops", progress.speed * threads / 1e9);
    put_real(entry, "bandwidth", progress.bandwidth > 0 ? progress.bandwidth : NAN);
}

json_t *reports_status(struct coordinator *coordinator)
{
    json_t *status = json_object();
    append_jobs(put_new(status, "jobs", json_array()), coordinator);
    json_t *workers = put_new(status, "workers", json_array());
    for (uint32_t number = 1; number <= SCHEDULER_WORKER_LIMIT; number++) {
        const struct member *member = roster_by_number(coordinator->roster, number);
        if (member != NULL && member->ready && member->link != NULL && !member->dismissed)
            describe_worker(append_object(workers), member);
    }
    put_integer(status, "free_disk_bytes", state_directory_free_bytes(&coordinator->directory));
    int64_t counts[JOB_STATE_COUNT];
    job_store_count(coordinator->store, counts);
    json_t *by_state = put_new(status, "job_counts", json_object());
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        put_integer(by_state, job_state_names[state], counts[state]);
    json_t *events = put_new(status, "events", json_array());
    uint64_t count = coordinator->news_count;
    for (uint64_t i = count > NEWS_LIMIT ? count - NEWS_LIMIT : 0; i < count; i++) {
        const struct news_item *item = &coordinator->news[i % NEWS_LIMIT];
        json_t *entry = append_object(events);
        put_time(entry, "time", item->time);
        put_id(entry, "job", item->job);
        put_text(entry, "text", item->text);
    }
    put_text(status, "version", INVGRID_VERSION);
    put_real(status, "uptime_seconds", coordinator_time(coordinator) - coordinator->started_at);
    return status;
}
