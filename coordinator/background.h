/* Work off the loop. `work` runs on another thread, and then `done` on the loop's. */
#pragma once

#include <uv.h>

typedef void background_step(void *context);

/* For a read or write of a few chunks, on libuv's pool. */
void background_run(uv_loop_t *loop, background_step *work, background_step *done, void *context);

/* For what may take seconds. It gets a thread of its own, so that short work never waits for it. */
void background_run_long(uv_loop_t *loop, background_step *work, background_step *done,
                         void *context);
