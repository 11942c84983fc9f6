/* Takes up what the store holds: at the start, and after its database was found damaged. */
#pragma once

#include "coordinator/jobs/table.h"

/* Opens the jobs that have not ended, have files to delete, or have lost their record. It blocks.
 */
void recovery_restore(struct job_table *table, const found_jobs *found);

/* Replaces a damaged database, if there is one. Running jobs go on. */
void recovery_repair(struct job_table *table);

/* Restores the jobs whose records could not be read before. */
void recovery_retry(struct job_table *table);
