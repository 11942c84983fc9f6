/* One worker's data link, shared by the files that serve inputs and collect results on it. */
#pragma once

#include "coordinator/jobs/table.h"
#include "proto/transfer.h"

#include <sys/queue.h>

LIST_HEAD(input_sends, input_send);

struct data_link {
    struct job_table *jobs;
    struct transfer *transfer; /* NULL once it has closed */
    uint64_t instance;
    /* Source blocks that hold read-ahead, and those that wait for an upload, a prescan or a retry.
     */
    struct input_sends reading, waiting;
    int64_t read_bytes;  /* held for the former */
    int64_t write_bytes; /* of results that are not yet written */
    void *landing;       /* the chunk that is arriving */
};
