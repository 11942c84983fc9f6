#include "coordinator/coordinator.h"

#include "common/machine.h"
#include "common/paths.h"
#include "coordinator/home.h"
#include "coordinator/jobs.h"
#include "coordinator/retention.h"
#include "coordinator/roster.h"
#include "coordinator/round.h"
#include "coordinator/visit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HOUSEKEEPING_SECONDS = 1,
    COMMITS_PER_CHECKPOINT = 100
};

double coordinator_time(const struct coordinator *coordinator)
{
    return coordinator->clock_offset + machine_seconds();
}

void coordinator_note(struct coordinator *coordinator, uint64_t job, const char *format, ...)
{
    struct news_item *item = &coordinator->news[coordinator->news_count++ % NEWS_LIMIT];
    *item = (struct news_item){.time = coordinator_time(coordinator), .job = job};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(item->text, sizeof item->text, format, arguments);
    va_end(arguments);
    if (job != 0)
        log_info(&coordinator->log, "job %" PRIu64 ": %s", job, item->text);
    else
        log_info(&coordinator->log, "%s", item->text);
}

void coordinator_tell(struct coordinator *coordinator, struct event event)
{
    event.now = machine_seconds();
    scheduler_step(coordinator->scheduler, &event);
    coordinator_stir(coordinator);
}

void coordinator_report(struct coordinator *coordinator, uint32_t worker,
                        const struct report *report)
{
    coordinator_tell(coordinator,
                     (struct event){.kind = EVENT_REPORT, .worker = worker, .report = report});
}

void coordinator_act(struct coordinator *coordinator)
{
    for (struct action action; scheduler_next_action(coordinator->scheduler, &action);) {
        if (action.kind == ACTION_ORDER && action.worker == HOME)
            home_obey(coordinator->home, &action.order);
        else if (action.kind == ACTION_ORDER)
            roster_order(coordinator->roster, action.worker, &action.order);
        else if (action.kind == ACTION_EVICT)
            roster_evict(coordinator->roster, action.worker);
        else
            round_act(coordinator, &action);
    }
}

static void close_everything(struct coordinator *coordinator)
{
    coordinator->stopped = true;
    listener_close(coordinator->listener);
    jobs_suspend(coordinator->jobs);
    visits_close(coordinator->visits);
    roster_close(coordinator->roster);
    home_close(coordinator->home);
    uv_close((uv_handle_t *)&coordinator->tick, NULL);
    uv_close((uv_handle_t *)&coordinator->pass, NULL);
    /* The signals stay caught, so that a second one does not cut the stop short. */
    for (size_t i = 0; i < COUNT_OF(coordinator->signals); i++)
        uv_unref((uv_handle_t *)&coordinator->signals[i]);
}

static void run_pass(uv_idle_t *pass)
{
    struct coordinator *coordinator = pass->data;
    uv_idle_stop(pass);
    coordinator_act(coordinator);
    roster_advance(coordinator->roster);
    jobs_advance(coordinator->jobs);
    visits_advance(coordinator->visits);
    struct error ignored;
    jobs_commit(coordinator->jobs, &ignored);
    if (coordinator->stopping)
        close_everything(coordinator);
}

void coordinator_stir(struct coordinator *coordinator)
{
    if (!coordinator->stopped)
        uv_idle_start(&coordinator->pass, run_pass);
}

void coordinator_stop(struct coordinator *coordinator)
{
    coordinator->stopping = true;
    coordinator_stir(coordinator);
}

static void make_checkpoint(void *context)
{
    database_checkpoint(((struct coordinator *)context)->directory.database);
}

static void finish_checkpoint(void *context)
{
    ((struct coordinator *)context)->checkpointing = false;
}

static void keep_house(struct coordinator *coordinator)
{
    retention_expire(coordinator);
    coordinator->unflushed_commits += database_take_commit_count(coordinator->store);
    if (coordinator->checkpointing || coordinator->unflushed_commits < COMMITS_PER_CHECKPOINT)
        return;
    coordinator->checkpointing = true;
    coordinator->unflushed_commits = 0;
    background_run(coordinator->directory.lengthy, make_checkpoint, finish_checkpoint, coordinator);
}

static void on_tick(uv_timer_t *tick)
{
    struct coordinator *coordinator = tick->data;
    coordinator_tell(coordinator, (struct event){.kind = EVENT_TICK});
    home_tick(coordinator->home);
    jobs_tick(coordinator->jobs);
    double now = coordinator_time(coordinator);
    if (!coordinator->settings.lent_files &&
        now - coordinator->housekept_at >= HOUSEKEEPING_SECONDS) {
        coordinator->housekept_at = now;
        keep_house(coordinator);
    }
}

static void on_signal(uv_signal_t *signal, int number)
{
    (void)number;
    coordinator_stop(signal->data);
}

static void on_accepted(void *owner, struct link *link)
{
    struct coordinator *coordinator = owner;
    enum link_role role = link_peer(link)->role;
    if (role == LINK_CLIENT)
        visits_accept(coordinator->visits, link);
    else if (role == LINK_CONTROL)
        roster_accept(coordinator->roster, link);
    else
        home_accept(coordinator->home, link);
}

static void on_rejected(void *owner, const struct error *error)
{
    log_warning(&((struct coordinator *)owner)->log, "%s", error->message);
}

static bool open_store(struct coordinator *coordinator, struct error *error)
{
    const struct coordinator_settings *settings = &coordinator->settings;
    char *fallback = paths_default(PATH_STATE_DIRECTORY);
    const char *path = settings->state_directory != NULL ? settings->state_directory : fallback;
    bool opened = state_directory_open(&coordinator->directory, &coordinator->loop,
                                       settings->lent_files ? NULL : path, error);
    free(fallback);
    if (!opened)
        return false;
    char boot[64] = {0};
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(descriptor, boot, sizeof boot);
    close(descriptor);
    coordinator->store = job_store_open(coordinator->directory.database,
                                        (struct bytes){boot, larger(size, 0)}, error);
    return coordinator->store != NULL;
}

static bool load_key(struct coordinator *coordinator, struct key *key, struct error *error)
{
    char *path = key_path(coordinator->settings.key_file);
    bool first_start = !coordinator->settings.lent_files && job_store_is_new(coordinator->store);
    bool loaded;
    if (!first_start && access(path, F_OK) != 0)
        loaded = error_set(error, STATUS_BAD_INPUT,
                           "the key file %s is missing, and only the first start makes one; copy "
                           "it back from a worker, or name it with --key-file",
                           path);
    else
        loaded = (!first_start || key_create(path, error)) && key_load(path, key, error);
    free(path);
    if (!loaded || !first_start)
        return loaded;
    job_store_mark_started(coordinator->store);
    return database_commit(coordinator->store, error);
}

static int inherited_socket(struct address *address, struct error *error)
{
    *address = address_of_socket(LENT_SOCKET, false);
    if (address->port != 0)
        return LENT_SOCKET;
    error_format(error, STATUS_BAD_INPUT, "--lent-files is for `invctl run`; leave it out");
    return -1;
}

static bool start_listening(struct coordinator *coordinator, struct address *address,
                            struct error *error)
{
    static const struct listener_handler handler = {on_accepted, on_rejected};
    struct key key;
    if (!load_key(coordinator, &key, error) ||
        !state_directory_flush(&coordinator->directory, error))
        return false;
    coordinator->network = network_create(&coordinator->loop, &key);
    explicit_bzero(&key, sizeof key);
    int descriptor = coordinator->settings.lent_files ? inherited_socket(address, error)
                                                      : listener_bind(address, 1, error);
    if (descriptor < 0)
        return false;
    coordinator->listener =
        listener_open(coordinator->network, descriptor, &(struct hello){0}, &handler, coordinator);
    listener_invite_neighbours(coordinator->listener);
    return true;
}

static void serve(struct coordinator *coordinator, const struct address *address)
{
    static const int stop_signals[] = {SIGTERM, SIGINT};
    coordinator->scheduler = scheduler_create();
    coordinator->roster = roster_create(coordinator);
    coordinator->home = home_create(coordinator);
    coordinator->jobs = jobs_create(coordinator);
    coordinator->visits = visits_create(coordinator);
    uv_idle_init(&coordinator->loop, &coordinator->pass);
    uv_timer_init(&coordinator->loop, &coordinator->tick);
    coordinator->pass.data = coordinator->tick.data = coordinator;
    uv_timer_start(&coordinator->tick, on_tick, SCHEDULER_TICK_MILLISECONDS,
                   SCHEDULER_TICK_MILLISECONDS);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&coordinator->loop, &coordinator->signals[i]);
        coordinator->signals[i].data = coordinator;
        uv_signal_start(&coordinator->signals[i], on_signal, stop_signals[i]);
    }
    retention_remove_orphans(coordinator);
    jobs_resume(coordinator->jobs);
    printf("listening on %s\n", address_format(address).text);
    fflush(stdout);

    uv_run(&coordinator->loop, UV_RUN_DEFAULT);

    visits_destroy(coordinator->visits);
    home_destroy(coordinator->home);
    jobs_destroy(coordinator->jobs);
    roster_destroy(coordinator->roster);
    scheduler_destroy(coordinator->scheduler);
    log_info(&coordinator->log, "stopped");
}

bool coordinator_run(const struct coordinator_settings *settings, struct error *error)
{
    struct address address;
    if (!address_parse(settings->listen != NULL ? settings->listen : "127.0.0.1", COORDINATOR_PORT,
                       &address, error))
        return error_wrap(error, "--listen");
    struct coordinator *coordinator = memory_allocate(1, sizeof *coordinator);
    coordinator->settings = *settings;
    coordinator->log = (struct log){"coordinator", settings->quiet};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    coordinator->started_at = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    coordinator->clock_offset = coordinator->started_at - machine_seconds();
    uv_loop_init(&coordinator->loop);

    bool started = open_store(coordinator, error) && start_listening(coordinator, &address, error);
    if (started)
        serve(coordinator, &address);

    uv_run(&coordinator->loop, UV_RUN_DEFAULT);
    if (coordinator->store != NULL)
        job_store_close(coordinator->store);
    for (size_t i = 0; started && i < COUNT_OF(coordinator->signals); i++)
        uv_close((uv_handle_t *)&coordinator->signals[i], NULL);
    uv_run(&coordinator->loop, UV_RUN_DEFAULT);
    if (coordinator->network != NULL)
        network_destroy(coordinator->network);
    state_directory_close(&coordinator->directory);
    uv_run(&coordinator->loop, UV_RUN_DEFAULT);
    uv_loop_close(&coordinator->loop);
    free(coordinator);
    return started;
}
