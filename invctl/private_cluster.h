/* The daemons of `invctl run`: on loopback, with a key of their own, and with the job's files
 * inherited. They create no named file, and the kernel kills them when invctl ends. */
#pragma once

#include "invctl/inputs.h"
#include "invctl/outputs.h"

#include <sys/types.h>

/* Zeroed, it is safe to end. */
struct private_cluster {
    struct session *session;
    pid_t coordinator;
    ARRAY(pid_t) workers;
    /* A pipe that only the workers hold open, so its end means that all are dead. */
    uv_poll_t lifeline;
    /* Ends a long job early if its input changes. */
    uv_timer_t inspection;
    const struct inputs *inputs;
    bool watching;
};

/* Starts the daemons, opens the session and puts the endpoints and the cluster's size in
 * `submission`. If the daemons die or an input changes, the session's request fails. Only the main
 * thread may call it. */
bool private_cluster_start(struct private_cluster *cluster, const struct options *options,
                           const struct inputs *inputs, const struct outputs *outputs,
                           struct submission *submission, struct error *error);

/* Each returns when the processes are gone. */
void private_cluster_end_workers(struct private_cluster *cluster);
void private_cluster_end(struct private_cluster *cluster);
