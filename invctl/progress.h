/* One line of progress on stderr, shown only if that is a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled, visible;
    double began_at, drawn_at;
};

struct progress_text {
    char text[256];
};

struct progress progress_begin(void);
void progress_show_bytes(struct progress *progress, const char *what, int64_t done, int64_t total);
void progress_show_job(struct progress *progress, const json_t *report);

/* Wipes the line. */
void progress_end(struct progress *progress);

/* "[#####---------------]  25%  145 GFLOP/s, 12 s left", for a job that has not ended. */
struct progress_text progress_of_job(const json_t *report);

/* The size of the terminal at `descriptor`; a guess if it does not tell. */
struct terminal_size {
    int rows, columns;
};
struct terminal_size progress_terminal_size(int descriptor);
