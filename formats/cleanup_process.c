#include "formats/cleanup_process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* It keeps no other descriptor, so that it holds nobody's pipe or socket open, and it outlives
 * signals sent to the whole group. */
static void outlive_parent(int pipe_end)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
}

bool cleanup_process_start(struct cleanup_process *cleanup, void (*sweep)(const void *context),
                           const void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t process = fork();
    if (process == 0) {
        outlive_parent(ends[0]);
        sweep(context);
        _exit(0);
    }
    close(ends[0]);
    if (process < 0) {
        close(ends[1]);
        return false;
    }
    setpgid(process, process);
    *cleanup = (struct cleanup_process){process, ends[1]};
    return true;
}

void cleanup_process_cancel(struct cleanup_process *cleanup)
{
    if (cleanup->process == 0)
        return;
    kill(cleanup->process, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(cleanup->process, NULL, 0));
    close(cleanup->pipe);
    *cleanup = (struct cleanup_process){0};
}
