/* The worker daemon: worker/core/ on a real machine. All state belongs to the loop's thread;
 * compute and disk threads touch only blocks that the loop has pinned for them. */
#pragma once

#include "worker/setup.h"

/* Returns when the worker has stopped. */
bool worker_run(const struct worker_settings *settings, struct error *error);
