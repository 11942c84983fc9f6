/* The daemon around the scheduler. All of it runs on one loop's thread.
 *
 * Callbacks of links, timers and background work only note what happened and call
 * coordinator_stir. Before the loop next waits, one pass carries out the scheduler's actions, lets
 * workers, jobs and clients advance, and commits. So nothing is freed under a caller, and no frame
 * leaves before the records that it depends on are written. */
#pragma once

#include "common/log.h"
#include "coordinator/job_store.h"
#include "coordinator/state_directory.h"

enum {
    NEWS_LIMIT = 50
};

struct coordinator_settings {
    const char *listen, *state_directory, *key_file; /* NULL for the defaults */
    int64_t keep_fetched, upload_patience;           /* seconds */
    bool lent_files, quiet;
};

struct news_item {
    double time;
    uint64_t job; /* or 0 */
    char text[ERROR_MESSAGE_SIZE];
};

struct coordinator {
    struct coordinator_settings settings;
    struct log log;
    uv_loop_t loop;
    struct state_directory directory;
    struct database *store;
    struct scheduler *scheduler;
    struct roster *roster;
    struct home *home;
    struct jobs *jobs;
    struct visits *visits;
    struct news_item news[NEWS_LIMIT]; /* a ring */
    uint64_t news_count;
    double started_at;

    /* Private to coordinator.c. */
    double clock_offset, housekept_at;
    struct network *network;
    struct listener *listener;
    uv_timer_t tick;
    uv_idle_t pass;
    uv_signal_t signals[2];
    int64_t unflushed_commits;
    bool checkpointing, stopping, stopped;
};

/* Serves until a signal or a client stops it. */
bool coordinator_run(const struct coordinator_settings *settings, struct error *error);

/* Seconds since 1970, on a clock that does not jump while the process lives. */
double coordinator_time(const struct coordinator *coordinator);

void coordinator_stir(struct coordinator *coordinator);

/* Gives the scheduler an event, whose time is filled in. Its actions wait for the next pass. */
void coordinator_tell(struct coordinator *coordinator, struct event event);
void coordinator_report(struct coordinator *coordinator, uint32_t worker,
                        const struct report *report);

/* Carries out the scheduler's actions. Only for use within a pass. */
void coordinator_act(struct coordinator *coordinator);

/* News for the log and for `invctl status`. They name `job` beside it, unless that is 0. */
__attribute__((format(printf, 3, 4))) void coordinator_note(struct coordinator *coordinator,
                                                            uint64_t job, const char *format, ...);

/* Stops at the end of the pass. Unfinished jobs stay in the state directory. */
void coordinator_stop(struct coordinator *coordinator);
