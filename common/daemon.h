/* How both daemons start. */
#pragma once

#include "common/command_line.h"

struct daemon {
    const char *name, *purpose;
    const struct command_option *options;
    void *settings; /* with the defaults; the options are stored in it */
    bool (*run)(void *settings, struct error *error);
};

/* Prepares the process, handles --help and --version, runs the daemon and returns its exit code. */
int daemon_main(const struct daemon *daemon, int argc, char **argv);
