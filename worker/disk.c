#include "worker/worker.h"

#include <errno.h>
#include <stdlib.h>

/* A fault gets about a second to pass. That is well within a lease, and long enough for the room of
 * freed blocks to come back, here and from workers on the same disk. */
enum {
    RETRIES = 1000 / HEARTBEAT_MILLISECONDS
};

static void run_request(void *context)
{
    struct disk_request *request = context;
    request->cause = 0;
    request->succeeded = request->run(request);
}

static bool deserves_retry(const struct disk_request *request)
{
    return !request->succeeded && request->cause != 0 && request->cause != EFBIG &&
           !request->optional && request->retries < RETRIES && !request->block->dropped &&
           !request->worker->stopping;
}

static void end_request(void *context)
{
    struct disk_request *request = context;
    struct worker *worker = request->worker;
    if (deserves_retry(request)) {
        *ARRAY_PUSH(&worker->disk_retries) = request;
        return;
    }
    request->ended(request);
    block_store_unpin(&worker->store, request->block);
    worker->disk_requests--;
    free(request);
    worker_wake(worker);
}

void disk_submit(struct worker *worker, struct disk_request request)
{
    struct disk_request *copy = memory_allocate(1, sizeof *copy);
    *copy = request;
    copy->worker = worker;
    copy->block->pins++;
    worker->disk_requests++;
    background_run(worker->disk_threads, run_request, end_request, copy);
}

static bool is_full(const struct worker *worker)
{
    for (size_t i = 0; i < worker->disk_retries.count; i++)
        if (worker->disk_retries.items[i]->cause == ENOSPC ||
            worker->disk_retries.items[i]->cause == EDQUOT)
            return true;
    return false;
}

void disk_pulse(struct worker *worker)
{
    bool full = is_full(worker);
    if (full)
        spill_release_copies(worker);
    scratch_space_pulse(&worker->store.scratch, full);
    for (size_t i = 0; i < worker->disk_retries.count; i++) {
        struct disk_request *request = worker->disk_retries.items[i];
        request->retries++;
        background_run(worker->disk_threads, run_request, end_request, request);
    }
    worker->disk_retries.count = 0;
}
