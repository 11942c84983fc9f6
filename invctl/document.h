/* Reading the coordinator's JSON (see proto/client.h). A missing or null value reads as "" or 0. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

bool document_has(const json_t *object, const char *key);
bool document_flag(const json_t *object, const char *key);
const char *document_text(const json_t *object, const char *key);
double document_number(const json_t *object, const char *key);
int64_t document_integer(const json_t *object, const char *key);

/* Whether a report is of a job that is done, has failed or was cancelled. */
bool document_job_ended(const json_t *report);

/* Prints one line on stdout. */
void document_print(const json_t *document);
