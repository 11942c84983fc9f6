/* A child process that tidies up if this one dies, even by SIGKILL. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed, there is none. */
struct cleanup_process {
    pid_t process;
    int pipe;
};

/* `sweep` sees memory as it is now, has no descriptors, and may make only async-signal-safe calls.
 * On failure, errno says why. */
bool cleanup_process_start(struct cleanup_process *cleanup, void (*sweep)(const void *context),
                           const void *context);

/* Ends the cleanup process without its sweep. */
void cleanup_process_cancel(struct cleanup_process *cleanup);
