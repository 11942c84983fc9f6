/* What the state directory lets go of. A result that was never fetched is not among it. */
#pragma once

#include "coordinator/coordinator.h"

/* Deletes the spent files that a crash left behind. It blocks, so it is for the start only. */
void retention_remove_orphans(struct coordinator *coordinator);

/* Deletes results that were fetched long ago, and the oldest records of jobs without one. */
void retention_expire(struct coordinator *coordinator);

/* Deletes fetched results, the earliest first, if that can free `bytes`. Returns whether it did. */
bool retention_make_room(struct coordinator *coordinator, int64_t bytes);
