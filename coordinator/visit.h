/* The clients' links. See proto/client.h for what is said on them. */
#pragma once

#include "coordinator/coordinator.h"

struct visits *visits_create(struct coordinator *coordinator);
void visits_close(struct visits *visits);
void visits_destroy(struct visits *visits);

void visits_accept(struct visits *visits, struct link *link);

/* Takes each open request as far as it can go. */
void visits_advance(struct visits *visits);

/* A worker has left: tells those who are draining it. */
void visits_see_off(struct visits *visits, uint64_t instance, bool dismissed);
