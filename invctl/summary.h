/* A job's report in words. */
#pragma once

#include "invctl/options.h"

#include <stdio.h>

struct summary_text {
    char text[160];
};

/* "invert I - A (8192 x 8192)", or with `done`, "inverted ...". */
struct summary_text summary_subject(const json_t *report, bool done);

/* For a job that is done: what was done, how fast, and how far the result can be trusted. */
void summary_print(FILE *stream, const json_t *report);

/* Ends a command that followed a job. If it is `done`, this prints the summary, and on stdout an
 * answer that has no file. With --json, stdout instead gets the report of a job that has ended
 * either way, unless that is `printed` already. `report` may be NULL. `float32` is the written
 * type. */
void summary_conclude(const struct options *options, const json_t *report, bool printed,
                      bool float32, bool done);
