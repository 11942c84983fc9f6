/* The daemon's life from start to stop, and what all its parts share. */
#include "worker/worker.h"

#include "common/machine.h"
#include "common/paths.h"
#include "common/text.h"
#include "proto/worker_size.h"
#include "worker/blas_environment.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORKER_PORTS = 1024
};

void worker_drop(struct worker *worker, struct stored_block *block)
{
    if (block == NULL || block->dropped)
        return;
    fetcher_end(worker, block);
    server_offer(worker, block->name);
    block_store_drop(&worker->store, block);
    worker_wake(worker);
}

void worker_forget_job(struct worker *worker, uint64_t job)
{
    agenda_end_job(worker, job);
    for (size_t i = worker->store.all.count; i-- > 0;)
        if (worker->store.all.items[i]->name.job == job)
            worker_drop(worker, worker->store.all.items[i]);
    if (worker->jobs.count == 0)
        buffers_trim(&worker->store.buffers);
}

static void report_failure(struct worker *worker, uint64_t job, const char *cause, bool passing)
{
    struct report report = {.kind = REPORT_FAILED, .name.job = job, .passing = passing};
    text_copy(report.message, sizeof report.message, cause);
    log_info(&worker->log, "giving a job up: %s", cause);
    control_report(worker, &report);
    worker_forget_job(worker, job);
}

void worker_give_up(struct worker *worker, uint64_t job, const char *cause)
{
    report_failure(worker, job, cause, false);
}

void worker_give_up_for_memory(struct worker *worker, uint64_t job)
{
    report_failure(worker, job, "the system has no memory left: lower --memory", true);
}

void worker_lose(struct worker *worker, struct stored_block *block, const char *cause)
{
    if (block->dropped)
        return;
    struct error error;
    error_format(&error, STATUS_FAILED, "a block in %s is damaged or unreadable: %s",
                 worker->store.scratch.directory, cause);
    if (!block->complete) {
        report_failure(worker, block->name.job, error.message, true);
        return;
    }
    log_warning(&worker->log, "%s", error.message);
    control_report(worker, &(struct report){.kind = REPORT_LOST, .name = block->name});
    worker_drop(worker, block);
}

static bool others_have_spilled(const struct block_store *store, uint64_t job)
{
    for (size_t i = 0; i < store->all.count; i++)
        if (store->all.items[i]->scratch.size > 0 && store->all.items[i]->name.job != job)
            return true;
    return false;
}

void worker_give_up_spilling(struct worker *worker, uint64_t job, int cause)
{
    struct error error;
    error_format(&error, STATUS_FAILED, "cannot write in the scratch directory %s: %s%s",
                 worker->store.scratch.directory, strerror(cause),
                 cause == EFBIG ? "; raise `ulimit -f` or --memory" : "");
    report_failure(worker, job, error.message,
                   cause != EFBIG || others_have_spilled(&worker->store, job));
}

static void on_review(uv_idle_t *idle)
{
    struct worker *worker = idle->data;
    uv_idle_stop(idle);
    if (!worker->stopping) {
        control_offer_inventory(worker);
        agenda_review(worker);
    } else if (worker->staged.count == 0 && worker->disk_requests == 0) {
        pool_close(worker->pool);
        block_store_clear(&worker->store);
        uv_close((uv_handle_t *)idle, NULL);
    }
}

void worker_wake(struct worker *worker)
{
    uv_idle_start(&worker->review, on_review);
}

void worker_stop(struct worker *worker)
{
    if (worker->stopping)
        return;
    worker->stopping = true;
    control_close(worker);
    peers_close(worker, false);
    if (worker->listener != NULL)
        listener_close(worker->listener);
    uv_close((uv_handle_t *)&worker->pulse, NULL);
    disk_pulse(worker);
    /* From here on, another signal ends the process even if a task hangs. */
    for (size_t i = 0; i < COUNT_OF(worker->signals); i++)
        uv_close((uv_handle_t *)&worker->signals[i], NULL);
    worker_wake(worker);
}

static void on_signal(uv_signal_t *signal, int number)
{
    (void)number;
    struct worker *worker = signal->data;
    if (worker->leaving || !worker->welcome) {
        worker_stop(worker);
        return;
    }
    log_info(&worker->log, "handing blocks over before leaving");
    worker->leaving = true;
    control_report(worker, &(struct report){.kind = REPORT_LEAVING});
}

static bool open_listener(struct worker *worker, struct address address, struct error *error)
{
    int ports = WORKER_PORTS;
    if (worker->settings.listen != NULL) {
        if (!address_parse(worker->settings.listen, FIRST_WORKER_PORT, &address, error))
            return error_wrap(error, "--listen");
        /* A port that is written out does not follow the default, and is the only one to try. */
        struct address again;
        if (address_parse(worker->settings.listen, 0, &again, error) && again.port == address.port)
            ports = 1;
    }
    int descriptor = listener_bind(&address, ports, error);
    if (descriptor >= 0) {
        worker->listener = listener_open(worker->network, descriptor, &worker->hello,
                                         &peers_listener_handler, worker);
        listener_add_unix_socket(worker->listener);
    }
    worker->registration.address = address;
    if (worker->listener != NULL && worker->settings.advertise != NULL &&
        !address_parse(worker->settings.advertise, address.port, &worker->registration.address,
                       error))
        return error_wrap(error, "--advertise");
    return worker->listener != NULL;
}

bool worker_listen(struct worker *worker, const struct address *local, struct error *error)
{
    struct address address = *local, *advertised = &worker->registration.address;
    address.port = FIRST_WORKER_PORT;
    if (worker->listener == NULL && !open_listener(worker, address, error))
        return false;
    if (address_is_wildcard(advertised))
        text_copy(advertised->host, sizeof advertised->host, local->host);
    return true;
}

static void on_pulse(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    control_pulse(worker);
    peers_pulse(worker);
    disk_pulse(worker);
}

/* A worker may start before the coordinator has made the key. */
static bool load_key(struct worker *worker, struct key *key, struct error *error)
{
    char *path = key_path(worker->settings.key_file);
    for (int turn = 0; access(path, F_OK) != 0 && errno == ENOENT; turn++) {
        if (turn == 0)
            log_warning(&worker->log, "waiting for the cluster key to appear at %s", path);
        uv_sleep(HEARTBEAT_MILLISECONDS);
    }
    bool loaded = key_load(path, key, error);
    free(path);
    return loaded;
}

/* Now, and not at the first spill or on first reaching the coordinator. */
static bool check_paths_and_addresses(const struct worker_settings *settings, struct error *error)
{
    struct address address;
    if (settings->advertise != NULL && !address_parse(settings->advertise, 0, &address, error))
        return error_wrap(error, "--advertise");
    if (!paths_make_directory(settings->scratch_directory, error))
        return error_wrap(error, "--scratch-dir");
    return access(settings->scratch_directory, W_OK | X_OK) == 0 ||
           error_set(error, STATUS_FAILED, "cannot write in %s: %s; choose another --scratch-dir",
                     settings->scratch_directory, strerror(errno));
}

static bool fit_address_space(struct worker *worker, struct error *error)
{
    struct worker_settings *settings = &worker->settings;
    struct worker_size size = {settings->threads, settings->memory};
    if (!worker_size_fit(&size, machine_address_room(), error))
        return false;
    if (size.threads < settings->threads || size.memory < settings->memory)
        log_warning(&worker->log,
                    "`ulimit -v` or `ulimit -d` leaves room for --threads %" PRId64
                    " and %s of memory",
                    size.threads, text_bytes(size.memory).text);
    settings->threads = size.threads;
    settings->memory = size.memory;
    return blas_environment_claim_buffers(size.threads, error);
}

static bool describe(struct worker *worker, struct error *error)
{
    struct worker_settings *settings = &worker->settings;
    struct registration *registration = &worker->registration;
    char host[NAME_SIZE / 2] = "";
    gethostname(host, sizeof host - 1);
    worker->hello = (struct hello){.role = LINK_CONTROL, .instance = machine_random_id()};
    snprintf(worker->hello.name, NAME_SIZE, "%s-%d", host, (int)getpid());
    if (settings->name != NULL) {
        if (strlen(settings->name) >= NAME_SIZE)
            return error_set(error, STATUS_BAD_INPUT, "--name: give at most %d bytes",
                             NAME_SIZE - 1);
        text_escape(worker->hello.name, NAME_SIZE, settings->name);
    }
    worker->log = (struct log){worker->hello.name, settings->quiet};
    if (!fit_address_space(worker, error))
        return false;
    int64_t reserve = worker_thread_reserve(settings->threads);
    registration->memory = settings->memory - reserve;
    registration->lent_files = settings->lent_files;
    if (registration->memory <= 0)
        return error_set(error, STATUS_BAD_INPUT,
                         "%" PRId64 " threads need more than %s: raise --memory or lower --threads",
                         settings->threads, text_bytes(reserve).text);
    text_copy(registration->blas_kernel, sizeof registration->blas_kernel, kernel_blas_name());
    return kernel_start(&registration->speed, error) &&
           address_of_coordinator(settings->coordinator, &worker->coordinator, error) &&
           check_paths_and_addresses(settings, error);
}

static void start_handles(struct worker *worker)
{
    uv_timer_init(&worker->loop, &worker->pulse);
    uv_idle_init(&worker->loop, &worker->review);
    worker->pulse.data = worker->review.data = worker;
    uv_timer_start(&worker->pulse, on_pulse, 0, HEARTBEAT_MILLISECONDS);
    for (size_t i = 0; i < COUNT_OF(worker->signals); i++) {
        uv_signal_init(&worker->loop, &worker->signals[i]);
        worker->signals[i].data = worker;
        uv_signal_start(&worker->signals[i], on_signal, i == 0 ? SIGTERM : SIGINT);
    }
}

static bool start_pool(struct worker *worker, struct error *error)
{
    struct worker_settings *settings = &worker->settings;
    int64_t wanted = settings->threads;
    struct error refusal;
    worker->pool =
        pool_create(&worker->loop, &settings->threads, &staging_handler, worker, &refusal);
    worker->registration.threads = settings->threads;
    if (settings->threads == 0) {
        *error = refusal;
        return false;
    }
    if (settings->threads < wanted)
        log_warning(&worker->log, "going on with %" PRId64 " of %" PRId64 " threads: %s",
                    settings->threads, wanted, refusal.message);
    log_info(&worker->log, "%" PRId64 " thread%s on %s kernels, %s of memory", settings->threads,
             settings->threads == 1 ? "" : "s", kernel_blas_name(),
             text_bytes(settings->memory).text);
    return true;
}

bool worker_run(const struct worker_settings *settings, struct error *error)
{
    struct worker worker = {.settings = *settings};
    struct key key;
    if (!describe(&worker, error) || !load_key(&worker, &key, error))
        return false;
    uv_loop_init(&worker.loop);
    worker.network = network_create(&worker.loop, &key);
    worker.disk_threads = background_create(&worker.loop, DISK_THREADS);
    worker.store.buffers.budget = worker.registration.memory;
    scratch_space_open(&worker.store.scratch, settings->scratch_directory, worker.disk_threads);
    start_handles(&worker);
    if (!start_pool(&worker, &worker.fatal) ||
        (settings->listen != NULL && !open_listener(&worker, (struct address){0}, &worker.fatal)))
        worker_stop(&worker);
    uv_run(&worker.loop, UV_RUN_DEFAULT);
    scratch_space_close(&worker.store.scratch);
    background_close(worker.disk_threads);
    uv_run(&worker.loop, UV_RUN_DEFAULT);
    network_destroy(worker.network);
    uv_loop_close(&worker.loop);
    void *arrays[] = {worker.jobs.items,       worker.staged.items, worker.peers.items,
                      worker.sendings.buckets, worker.writes.items, worker.disk_retries.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    *error = worker.fatal;
    return error->status == STATUS_OK;
}
