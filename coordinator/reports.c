#include "coordinator/reports.h"

#include "common/text.h"
#include "common/version.h"
#include "coordinator/jobs.h"
#include "coordinator/roster.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

/* Names are bytes from users, and JSON takes only UTF-8. */
static json_t *text_value(const char *text)
{
    if (text == NULL)
        return json_null();
    char *copy = memory_copy_text(text);
    text_make_printable(copy);
    json_t *value = json_string(copy);
    for (char *byte = copy; value == NULL && *byte != '\0'; byte++)
        if ((unsigned char)*byte >= 0x80)
            *byte = '?';
    if (value == NULL)
        value = json_string(copy);
    free(copy);
    return value;
}

static void put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, text_value(text));
}

static void put_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, isfinite(value) ? json_real(value) : json_null());
}

static void put_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static void put_integer_if(json_t *object, const char *key, bool known, int64_t value)
{
    json_object_set_new(object, key, known ? json_integer(value) : json_null());
}

static void put_id(json_t *object, const char *key, uint64_t id)
{
    json_object_set_new(object, key, id != 0 ? json_sprintf("%" PRIu64, id) : json_null());
}

static void put_time(json_t *object, const char *key, double seconds)
{
    char text[32];
    struct tm parts;
    strftime(text, sizeof text, "%FT%TZ", gmtime_r(&(time_t){(time_t)seconds}, &parts));
    put_text(object, key, text);
}

/* These two return the new value, which its parent owns. */
static json_t *put_new(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
    return value;
}

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static void put_request(json_t *report, const struct job_record *record)
{
    const struct job_request *request = &record->submission.request;
    const struct recipe *recipe = &record->round.recipe;
    bool chosen = record->round.number > 0, product = request->operation == OPERATION_MULTIPLY;
    struct matrix_layout outputs[JOB_OUTPUTS];
    job_outputs(request, outputs);
    put_id(report, "job", record->id);
    put_text(report, "name", record->submission.name);
    put_text(report, "user", record->submission.user);
    put_text(report, "operation", operation_names[request->operation]);
    put_text(report, "method",
             product ? NULL : method_names[chosen ? recipe->method : request->method]);
    put_text(report, "split", product && chosen ? split_names[recipe->split] : NULL);
    put_integer_if(report, "block_size", chosen, recipe->block_size);
    put_integer(report, "rows", request->inputs[0].rows);
    put_integer(report, "columns", request->inputs[0].columns);
    put_integer(report, "result_rows", outputs[0].rows);
    put_integer(report, "result_columns", outputs[0].columns);
    put_real(report, "scale", request->scale);
    put_real(report, "shift", request->shift);
    put_new(report, "transpose_a", json_boolean(request->transpose_a));
    put_new(report, "transpose_b", json_boolean(request->transpose_b));
    put_new(report, "inverse_factors", json_boolean(request->inverse_factors));
    put_new(report, "diagonal", json_boolean(request->diagonal));
}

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

static void put_verdict(json_t *report, const struct job_record *record)
{
    put_real(report, "residual", record->residual);
    put_real(report, "rcond", record->rcond);
    put_real(report, "log_abs_det", record->log_abs_det);
    put_integer_if(report, "det_sign", !isnan(record->det_sign),
                   (record->det_sign > 0) - (record->det_sign < 0));
    put_real(report, "digits", record->digits);
}

/* `job` is NULL if the job is not in memory. */
static json_t *summarize(const struct job_record *record, struct job *job, double now)
{
    const struct ledger *ledger = &record->ledger;
    json_t *report = json_object();
    put_request(report, record);
    put_text(report, "state", job_state_names[record->state]);
    put_text(report, "waiting_for", job != NULL ? job_observe(job) : NULL);
    put_text(report, "error", record->error.status != STATUS_OK ? record->error.message : NULL);
    put_integer_if(report, "exit_code", job_record_ended(record), record->error.status);
    put_text(report, "result", result_state_names[record->result]);
    put_integer(report, "result_bytes", record->result_bytes);
    put_time(report, "submitted_at", record->submitted_at);
    put_real(report, "uploaded", job != NULL ? job_uploaded_share(job) : record->uploaded);
    put_progress(report, record, now);
    put_verdict(report, record);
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
