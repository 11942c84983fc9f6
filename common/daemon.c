#include "common/daemon.h"

#include "common/machine.h"
#include "common/threads.h"
#include "common/version.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>

static bool run(const struct daemon *daemon, int argc, char **argv, struct error *error)
{
    struct command_line line;
    if (!command_line_parse(&line, argc, argv, daemon->options, daemon->settings, error))
        return false;
    if (line.version) {
        printf("%s %s\n", daemon->name, INVGRID_VERSION);
        return true;
    }
    if (line.help) {
        printf("Usage: %s [OPTION]...\n%s\n\nOptions:\n", daemon->name, daemon->purpose);
        command_line_print_options(daemon->options, 0);
        return true;
    }
    if (line.operand_count > 0)
        return error_set(error, STATUS_BAD_INPUT, "unexpected argument '%s'; try --help",
                         line.operands[0]);
    return daemon->run(daemon->settings, error);
}

int daemon_main(const struct daemon *daemon, int argc, char **argv)
{
    /* A closed socket or a file at its size limit is an error like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    machine_allow_descriptors();
    /* Buffers of chunks come and go by the thousand. Kept in the heap, they cost no page faults. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    threads_spare_address_space();
    struct error error;
    if (run(daemon, argc, argv, &error))
        return STATUS_OK;
    fprintf(stderr, "%s: %s\n", daemon->name, error.message);
    return (int)error.status;
}
