/* The worker daemon. All of its state belongs to the loop's thread; compute and disk threads touch
 * only blocks that the loop has pinned for them.
 *
 *   control.c   the link to the coordinator, and its orders
 *   agenda.c    leased tasks, and which goes next
 *   staging.c   a task's way into the pool and out of it
 *   spill.c     making room, and blocks between memory and disk
 *   fetcher.c   blocks coming in
 *   server.c    blocks going out
 *   peers.c     the data links that carry them
 *   lent.c      the files of `invctl run` */
#pragma once

#include "common/log.h"
#include "proto/control.h"
#include "proto/transfer.h"
#include "worker/block_store.h"
#include "worker/pool.h"

struct worker_settings {
    const char *coordinator, *name, *scratch_directory, *listen, *advertise, *key_file;
    int64_t threads, memory;
    bool quiet, lent_files;
};

struct queued_task {
    struct task task;
    TAILQ_ENTRY(queued_task) siblings;
    struct hash_entry by_chain;
};

struct worker_job {
    uint64_t id;
    double service;                  /* the cost of its recent tasks */
    TAILQ_HEAD(, queued_task) queue; /* by priority */
    struct hash_table by_chain;
};

/* A task that the pool has. */
struct staged_task {
    struct work work; /* first, so that the pool's pointer leads here */
    struct stored_block *state, *operands[STEP_OPERANDS];
    struct buffer outputs[CHAIN_OUTPUTS];
    uint64_t recall; /* the ticket to answer when it ends */
    bool discarded;
};

struct peer {
    struct transfer *transfer;
    uint64_t instance; /* 0 is the coordinator */
    bool dialled;
    int chunks_to_save;
    int idle_pulses;
};

struct worker {
    struct worker_settings settings;
    struct log log;
    uv_loop_t loop;
    struct network *network;
    struct listener *listener;
    struct hello hello;
    struct registration registration;
    struct address coordinator;
    struct error fatal;

    struct link *control;
    bool welcome, offered, has_joined, leaving, stopping;
    struct error complaint; /* the last one in the log */
    double dial_at, dial_pause;
    struct heartbeat totals;

    struct block_store store;
    struct pool *pool;
    ARRAY(struct worker_job *) jobs; /* the least served first */
    ARRAY(struct staged_task *) staged;
    ARRAY(struct peer) peers;
    struct hash_table sendings;         /* by the block's name */
    ARRAY(struct order_message) writes; /* to lent files */
    size_t next_write;
    bool writing;
    int64_t saving_bytes;   /* of memory that is about to be freed */
    int64_t arriving_bytes; /* that fetches hold */
    struct background *disk_threads;
    int disk_requests;
    ARRAY(struct disk_request *) disk_retries;

    uv_timer_t pulse;
    uv_idle_t review;
    uv_signal_t signals[2];
};

/* worker.c */
bool worker_run(const struct worker_settings *settings, struct error *error);
void worker_stop(struct worker *worker);
/* Has the agenda looked at again before the loop next sleeps. */
void worker_wake(struct worker *worker);
bool worker_listen(struct worker *worker, const struct address *local, struct error *error);
/* Drops a block, and ends whatever transfers it had. NULL is fine. */
void worker_drop(struct worker *worker, struct stored_block *block);
/* The same for one that was found damaged. */
void worker_lose(struct worker *worker, struct stored_block *block, const char *cause);
void worker_forget_job(struct worker *worker, uint64_t job);
void worker_give_up(struct worker *worker, uint64_t job, const char *cause);
void worker_give_up_for_memory(struct worker *worker, uint64_t job);
/* The same for a block that could not be written to the scratch directory. `cause` is an errno. */
void worker_give_up_spilling(struct worker *worker, uint64_t job, int cause);

/* control.c. Without a coordinator, nothing is sent. */
void control_pulse(struct worker *worker);
void control_report(struct worker *worker, const struct report *report);
void control_report_arrival(struct worker *worker, struct block_name name, uint64_t ticket);
void control_send_traffic(struct worker *worker, const struct traffic *traffic);
/* Once on each link, when the tasks from before it have ended and left their blocks. */
void control_offer_inventory(struct worker *worker);
void control_close(struct worker *worker);

/* agenda.c */
void agenda_add(struct worker *worker, const struct task *task);
void agenda_cancel(struct worker *worker, uint64_t job, uint32_t chain);
void agenda_recall(struct worker *worker, const struct order *order);
void agenda_end_job(struct worker *worker, uint64_t id);
void agenda_clear(struct worker *worker);
void agenda_review(struct worker *worker);

/* staging.c */
struct task_inputs {
    struct stored_block *blocks[STEP_OPERANDS + 1]; /* operands, then the state; NULL if absent */
    uint32_t count;
};
extern const struct pool_handler staging_handler;
struct task_inputs staging_inputs(const struct worker *worker, const struct task *task);
int64_t staging_new_bytes(const struct task *task);
/* The inputs must be in memory and the new bytes free. On failure the job has been given up. */
bool staging_begin(struct worker *worker, const struct task *task, double service);
/* Takes the task back unless it has started. */
bool staging_withdraw(struct worker *worker, struct staged_task *staged);

/* spill.c */
enum {
    RANK_UNNEEDED = INT32_MAX
};
/* Whether `bytes` would not be free even once the saves under way have ended. */
bool spill_is_short_of(const struct worker *worker, int64_t bytes);
/* Whether `bytes` are free now. If not, it starts to free them from blocks ranked after `rank`. */
bool spill_make_room(struct worker *worker, int64_t bytes, int64_t rank);
/* Gives the block a scratch extent. Returns 0 or an errno. */
int spill_reserve(struct worker *worker, struct stored_block *block);
/* For a full disk: frees the extents of blocks that are in memory too. */
void spill_release_copies(struct worker *worker);
void spill_load(struct worker *worker, struct stored_block *block);
void spill_shelve(struct worker *worker, struct stored_block *block);

/* disk.c: file I/O on other threads, with the block pinned meanwhile. */
struct disk_request {
    struct worker *worker;
    struct stored_block *block;
    bool (*run)(struct disk_request *request);   /* off the loop */
    void (*ended)(struct disk_request *request); /* on it */
    void *context;
    bool optional; /* not worth a second try */
    bool succeeded;
    int cause; /* the errno of a failure after which `run` can start again; otherwise 0 */
    int retries;
    struct error error;
    uint64_t checksum;
    int64_t offset, size;
    char *bytes;
};
void disk_submit(struct worker *worker, struct disk_request request);
/* Looks after the scratch space, and runs the requests that have failed once more. */
void disk_pulse(struct worker *worker);

/* scratch.c: the `run` of requests for a block's extent. These two move `size` bytes at `offset`.
 */
bool scratch_save_part(struct disk_request *request);
bool scratch_load_part(struct disk_request *request);
/* The others move the whole block. Each leaves in the request's `checksum` that of the bytes that
 * it passed, but for a direct save. */
bool scratch_save(struct disk_request *request);
/* Past the page cache, which spares the processor a copy and the system a page for each. */
bool scratch_save_directly(struct disk_request *request);
/* Fails unless the extent matches the block's checksum. Without `bytes`, it only checks. */
bool scratch_load(struct disk_request *request);
bool scratch_load_directly(struct disk_request *request);
/* Passes the extent to the result_writer in `context`. After a failure, `checksum` differs from the
 * block's only if the extent is to blame. */
bool scratch_write_result(struct disk_request *request);

/* peers.c */
extern const struct listener_handler peers_listener_handler;
struct transfer *peers_dial(struct worker *worker, uint64_t instance,
                            const struct address *address);
/* Closes dialled links to workers that have long brought nothing. */
void peers_pulse(struct worker *worker);
void peers_close(struct worker *worker, bool only_coordinator);
/* Counts chunks on their way to disk, and holds the link up while there are several. */
void peers_throttle(struct worker *worker, const struct transfer *transfer, int change);

/* fetcher.c; the last three belong to struct transfer_handler. */
void fetcher_start(struct worker *worker, const struct order_message *message);
/* Frees the memory of the fetch that has got least far, by starting it again towards disk. */
void fetcher_divert(struct worker *worker);
void fetcher_end(struct worker *worker, struct stored_block *block);
void *fetcher_place(void *owner, struct fetching *fetching, int64_t size);
void fetcher_received(void *owner, struct fetching *fetching, int64_t size);
void fetcher_failed(void *owner, struct fetching *fetching, enum fetch_failure failure,
                    const char *cause);

/* server.c; likewise. */
void server_offer(struct worker *worker, struct block_name name);
bool server_is_sending(const struct worker *worker, struct block_name name);
void server_requested(void *owner, struct serving *serving);
enum supply server_supply(void *owner, struct serving *serving, int64_t size, const void **bytes);
void server_served(void *owner, struct serving *serving);

/* lent.c */
void lent_read(struct worker *worker, const struct order_message *message);
void lent_write(struct worker *worker, const struct order_message *message);
/* Forgets the writes that have not begun. */
void lent_forget_writes(struct worker *worker);
