/* How far a finished job's result can be trusted, from its report. */
#pragma once

#include "linalg/job.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* A copy of the report whose digits are those of the written file. The caller releases it. */
json_t *accuracy_as_written(const json_t *report, bool float32);

/* Refuses factors that grew so much that, as float32, they would not reproduce the matrix. */
bool accuracy_allows_float32(const json_t *report, struct error *error);

/* Prints one line: the digits, what limits them, and the determinant. `matrix` is A as the job saw
 * it, such as "I - A". */
void accuracy_print(FILE *stream, const json_t *report, const struct result_set *results,
                    const char *matrix);
