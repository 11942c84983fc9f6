/* The file I/O behind a disk request. */
#pragma once

#include "worker/core/disk_queue.h"

/* Runs a struct disk_request. It blocks, and any thread may call it. */
void scratch_run(void *context);
