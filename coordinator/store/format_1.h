/* The migration of a state directory from format 1. It may be interrupted anywhere:
 *
 * 1. Each job gets its new files beside the old: links to its inputs, and a converted result.
 * 2. One transaction adds the new records and changes the format. Until then, the earlier release
 *    can still use the directory.
 * 3. A job's old files go if its new ones pass their checksums. The old tables, whose records prove
 *    whose files those are, go once no job has any left.
 *
 * An unfinished job starts again from its input. */
#pragma once

#include "common/log.h"
#include "coordinator/store/database.h"

/* The first two steps, for an open database of format 1. */
bool format_1_migrate(struct database *database, const char *jobs_path, const struct log *log,
                      struct error *error);

/* The third, if it is still to be done. What fails is tried again at the next start. */
void format_1_clean_up(struct database *database, const char *jobs_path);

/* The id in a name that format 1 gives to a job's file, or 0. */
uint64_t format_1_job_of_file(const char *name);
