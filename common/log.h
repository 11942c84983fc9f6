/* A daemon's diary on stderr: one timestamped line for each call. Any thread may write. Control
 * characters are replaced, so names from the network cannot forge lines or drive a terminal. */
#pragma once

#include <stdbool.h>

struct log {
    const char *source; /* printed on each line: "coordinator", or a worker's name */
    bool quiet;         /* drops log_info */
};

__attribute__((format(printf, 2, 3))) void log_info(const struct log *log, const char *format, ...);
__attribute__((format(printf, 2, 3))) void log_warning(const struct log *log, const char *format,
                                                       ...);
