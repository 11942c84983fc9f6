/* A child process that tidies up if this one dies, even by SIGKILL. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed, there is none. */
struct janitor {
    pid_t process;
    int pipe;
};

/* `sweep` sees memory as it is now, has no descriptors, and may make only async-signal-safe calls.
 * On failure, errno says why. */
bool janitor_start(struct janitor *janitor, void (*sweep)(const void *context),
                   const void *context);

/* Ends the janitor without its sweep. */
void janitor_dismiss(struct janitor *janitor);
