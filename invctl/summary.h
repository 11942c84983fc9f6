/* A job's report in words. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct summary_text {
    char text[160];
};

/* "invert I - A (8192 x 8192)", or with `done`, "inverted ...". */
struct summary_text summary_subject(const json_t *report, bool done);

/* For a job that is done: what was done, how fast, and how far the result can be trusted. */
void summary_print(FILE *stream, const json_t *report);

/* Ends a command that followed a job: prints the summary if the command is `done`, and with `json`
 * the report of a job that has ended either way. `report` may be NULL. `float32` says that the
 * result was written so. */
void summary_conclude(const json_t *report, bool json, bool float32, bool done);
