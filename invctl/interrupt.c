#include "invctl/interrupt.h"

#include "common/error.h"
#include "common/memory.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A signal handler has no other way to its data. One message is rewritten while the other stands.
 */
static char messages[2][ERROR_MESSAGE_SIZE];
static atomic_int current;

static void leave(int number)
{
    (void)number;
    const char *message = messages[current];
    ssize_t written = write(STDERR_FILENO, message, strlen(message));
    (void)written;
    _exit(STATUS_INTERRUPTED);
}

void interrupt_says(const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int next = !current;
    snprintf(messages[next], sizeof messages[next], "%sinvctl: %s\n",
             isatty(STDERR_FILENO) ? "\n" : "", text);
    current = next;
    signal(SIGINT, leave);
}

void interrupt_ignore(void)
{
    static const int requests[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                   SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        signal(requests[i], SIG_IGN);
}
