/* The clients' links. See proto/client.h for what is said on them. */
#pragma once

#include "coordinator/workers/registry.h"

struct clients *clients_create(struct job_table *jobs, struct registry *registry);
void clients_close(struct clients *clients);
void clients_destroy(struct clients *clients);

void clients_accept(struct clients *clients, struct link *link);

/* Takes each open request as far as it can go. Returns false once one has shut the cluster down. */
bool clients_advance(struct clients *clients);

/* Tells those who are draining the worker. */
void clients_worker_left(struct clients *clients, const struct worker *worker);
