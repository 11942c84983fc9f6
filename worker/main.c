#include "common/command_line.h"
#include "common/machine.h"
#include "common/paths.h"
#include "common/version.h"
#include "proto/control.h"
#include "worker/blas_environment.h"
#include "worker/worker.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#define TEXT(option, shown, field)                                                                 \
    .name = (option), .value = (shown), .parse = option_parse_text,                                \
    .offset = offsetof(struct worker_settings, field)

static const struct command_option options[] = {
    {TEXT("coordinator", "HOST:PORT", coordinator),
     .help = "where to register (default $INVGRID_COORDINATOR, or 127.0.0.1:7420)"},
    {TEXT("name", "NAME", name), .help = "shown in status (default: host name and process id)"},
    {.name = "threads",
     .value = "N",
     .parse = option_parse_integer,
     .offset = offsetof(struct worker_settings, threads),
     .help = "compute threads, up to 64 (default: every core allowed)",
     .minimum = 1,
     .maximum = WORKER_THREAD_LIMIT},
    {.name = "memory",
     .value = "SIZE",
     .parse = option_parse_size,
     .offset = offsetof(struct worker_settings, memory),
     .help = "memory for blocks, like 512M or 48G; the rest goes to disk (default: three quarters "
             "of what is allowed)",
     .minimum = WORKER_SMALLEST_MEMORY},
    {TEXT("scratch-dir", "DIR", scratch_directory),
     .help = "where blocks go that do not fit in memory (default ~/.cache/invgrid)"},
    {TEXT("listen", "HOST:PORT", listen),
     .help = "where other workers connect (default: the address that reaches the coordinator, at "
             "the first free port from 7421)"},
    {TEXT("advertise", "HOST[:PORT]", advertise),
     .help = "the address that other workers should dial, if it differs"},
    {TEXT("key-file", "FILE", key_file),
     .help = "the cluster key (default $INVGRID_KEY_FILE, or ~/.config/invgrid/key)"},
    {.name = "quiet",
     .offset = offsetof(struct worker_settings, quiet),
     .help = "log only warnings"},
    {.name = "lent-files",
     .offset = offsetof(struct worker_settings, lent_files),
     .help = "serve `invctl run`, on inherited files"},
    {0},
};

static bool run(int argc, char **argv, struct error *error)
{
    struct worker_settings settings = {.threads = smaller(machine_cores(), WORKER_THREAD_LIMIT),
                                       .memory = machine_memory() / 100 * WORKER_MEMORY_PERCENT};
    struct command_line line;
    if (!command_line_parse(&line, argc, argv, options, &settings, error))
        return false;
    if (line.version) {
        printf("invgrid-worker %s\n", INVGRID_VERSION);
        return true;
    }
    if (line.help) {
        puts("Usage: invgrid-worker [OPTION]...\n"
             "Runs the tasks that a coordinator leases to it.\n\nOptions:");
        command_line_print_options(options, 0);
        return true;
    }
    if (line.operand_count > 0)
        return error_set(error, STATUS_BAD_INPUT, "unexpected argument '%s'; try --help",
                         line.operands[0]);
    char *scratch = paths_default(PATH_SCRATCH_DIRECTORY);
    if (settings.scratch_directory == NULL)
        settings.scratch_directory = scratch;
    bool done = worker_run(&settings, error);
    free(scratch);
    return done;
}

int main(int argc, char **argv)
{
    blas_environment_settle(argv);
    /* A closed socket or a file at its size limit is an error like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    machine_allow_descriptors();
    /* Buffers of chunks come and go by the thousand. Kept in the heap, they cost no page faults. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    struct error error;
    if (run(argc, argv, &error))
        return STATUS_OK;
    fprintf(stderr, "invgrid-worker: %s\n", error.message);
    return (int)error.status;
}
