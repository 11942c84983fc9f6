/* A result of format 1: blocks in one file, as the workers sent them. The table `blocks` says where
 * each lies and belongs, and has no checksum of its own. */
#pragma once

#include "coordinator/store/database.h"
#include "coordinator/store/job_files.h"

/* Writes the job's outputs from the file at `path`, and sets their sums in the record. If a block
 * is damaged, or the blocks do not tile the outputs, nothing is written and `*sound` is false. */
bool format_1_convert_result(sqlite3 *connection, const char *path, struct job_files *files,
                             struct job_record *record, bool *sound, struct error *error);
