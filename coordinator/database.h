/* SQLite with cached statements, and writes gathered in one transaction until database_commit.
 *
 * A commit survives the death of the process at once, and that of the machine after the next flush
 * or checkpoint. A failed write is remembered, later ones are skipped, and the commit reports it.
 */
#pragma once

#include "proto/codec.h"

#include <sqlite3.h>

enum {
    /* If checkpoints fall this many pages behind, a commit makes one itself. */
    DATABASE_LOG_PAGES = 10000
};

struct database;

/* With a NULL path the database is in memory. Returns NULL on failure. */
struct database *database_open(const char *path, struct error *error);
void database_close(struct database *database);

/* `sql` is static text. `types` has a letter for each argument: i for int64_t, d for double, b for
 * struct bytes. Step through the rows with database_next, to the end. */
sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...);
bool database_next(struct database *database, sqlite3_stmt *rows);

/* The first column of the last row, or 0 if there is none. */
int64_t database_number(struct database *database, sqlite3_stmt *rows);
struct bytes database_bytes(sqlite3_stmt *rows, int column);

/* Runs a statement from database_query that changes something. */
void database_write(struct database *database, sqlite3_stmt *statement);

/* After a failure, nothing since the last commit has happened. */
bool database_commit(struct database *database, struct error *error);

/* The commits since the last call. */
int64_t database_take_commit_count(struct database *database);

/* Moves the log into the database, on a connection of its own. It blocks; any thread may call it.
 */
void database_checkpoint(const char *path);
