#include "worker/worker.h"

#include <stdlib.h>

static void run_request(uv_work_t *work)
{
    struct disk_request *request = work->data;
    request->succeeded = request->run(request);
}

static void end_request(uv_work_t *work, int status)
{
    (void)status;
    struct disk_request *request = work->data;
    struct worker *worker = request->worker;
    request->ended(request);
    store_unpin(&worker->store, request->block);
    worker->disk_requests--;
    free(request);
    worker_wake(worker);
}

void disk_submit(struct worker *worker, struct disk_request request)
{
    struct disk_request *copy = memory_allocate(1, sizeof *copy);
    *copy = request;
    copy->worker = worker;
    copy->work.data = copy;
    copy->block->pins++;
    worker->disk_requests++;
    uv_queue_work(&worker->loop, &copy->work, run_request, end_request);
}
