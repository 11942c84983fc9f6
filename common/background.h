/* Work off a loop. `work` runs on another thread, and then `done` on the loop's.
 *
 * Threads are started as work needs them. If the system allows none, the loop's own thread does the
 * work, before background_run returns; `done` still comes later, from the loop. */
#pragma once

#include <uv.h>

typedef void background_step(void *context);

struct background;

/* At most `thread_limit` pieces of work run at once, and the others start in their order. Work that
 * is unfinished keeps the loop alive. */
struct background *background_create(uv_loop_t *loop, int thread_limit);

/* For when the loop has run out. Run the loop once more afterwards. */
void background_close(struct background *background);

/* Only the loop's thread may call it. */
void background_run(struct background *background, background_step *work, background_step *done,
                    void *context);
