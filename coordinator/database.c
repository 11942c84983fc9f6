#include "coordinator/database.h"

#include <stdarg.h>
#include <stdlib.h>

enum {
    BUSY_MILLISECONDS = 2000
};

struct cached_statement {
    const char *sql;
    sqlite3_stmt *statement;
};

struct database {
    sqlite3 *connection;
    ARRAY(struct cached_statement) cache;
    struct error failure; /* STATUS_OK if there was none since the last commit */
    int64_t commits;
};

static void check(struct database *database, int code)
{
    if (code != SQLITE_OK && code != SQLITE_DONE && database->failure.status == STATUS_OK)
        error_format(&database->failure, STATUS_FAILED, "%s", sqlite3_errmsg(database->connection));
}

static void execute(struct database *database, const char *sql)
{
    check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

struct database *database_open(const char *path, struct error *error)
{
    struct database *database = memory_allocate(1, sizeof *database);
    check(database, sqlite3_open(path != NULL ? path : ":memory:", &database->connection));
    if (path != NULL && database->failure.status == STATUS_OK) {
        sqlite3_busy_timeout(database->connection, BUSY_MILLISECONDS);
        sqlite3_wal_autocheckpoint(database->connection, DATABASE_LOG_PAGES);
        execute(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                          "PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -256");
    }
    if (database->failure.status == STATUS_OK)
        return database;
    *error = database->failure;
    database_close(database);
    return NULL;
}

void database_close(struct database *database)
{
    for (size_t i = 0; i < database->cache.count; i++)
        sqlite3_finalize(database->cache.items[i].statement);
    sqlite3_close(database->connection);
    free(database->cache.items);
    free(database);
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    for (size_t i = 0; i < database->cache.count; i++)
        if (database->cache.items[i].sql == sql)
            return database->cache.items[i].statement;
    sqlite3_stmt *statement = NULL;
    check(database, sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL));
    if (statement != NULL)
        *ARRAY_PUSH(&database->cache) = (struct cached_statement){sql, statement};
    return statement;
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = prepare(database, sql);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 0; statement != NULL && types[i] != '\0'; i++) {
        if (types[i] == 'i') {
            sqlite3_bind_int64(statement, i + 1, va_arg(arguments, int64_t));
        } else if (types[i] == 'd') {
            sqlite3_bind_double(statement, i + 1, va_arg(arguments, double));
        } else {
            struct bytes bytes = va_arg(arguments, struct bytes);
            sqlite3_bind_blob64(statement, i + 1, bytes.data, bytes.size, SQLITE_STATIC);
        }
    }
    va_end(arguments);
    return statement;
}

bool database_next(struct database *database, sqlite3_stmt *rows)
{
    if (rows == NULL)
        return false;
    int code = sqlite3_step(rows);
    if (code == SQLITE_ROW)
        return true;
    check(database, code);
    sqlite3_reset(rows);
    return false;
}

int64_t database_number(struct database *database, sqlite3_stmt *rows)
{
    int64_t number = 0;
    while (database_next(database, rows))
        number = sqlite3_column_int64(rows, 0);
    return number;
}

struct bytes database_bytes(sqlite3_stmt *rows, int column)
{
    const void *data = sqlite3_column_blob(rows, column);
    return (struct bytes){data, sqlite3_column_bytes(rows, column)};
}

void database_write(struct database *database, sqlite3_stmt *statement)
{
    if (database->failure.status == STATUS_OK && sqlite3_get_autocommit(database->connection))
        database_number(database, prepare(database, "BEGIN"));
    if (database->failure.status == STATUS_OK)
        database_number(database, statement);
}

bool database_commit(struct database *database, struct error *error)
{
    if (database->failure.status == STATUS_OK && !sqlite3_get_autocommit(database->connection)) {
        database_number(database, prepare(database, "COMMIT"));
        database->commits++;
    }
    if (database->failure.status == STATUS_OK)
        return true;
    if (!sqlite3_get_autocommit(database->connection))
        execute(database, "ROLLBACK");
    *error = database->failure;
    database->failure.status = STATUS_OK;
    return false;
}

int64_t database_take_commit_count(struct database *database)
{
    int64_t count = database->commits;
    database->commits = 0;
    return count;
}

void database_checkpoint(const char *path)
{
    sqlite3 *connection = NULL;
    if (sqlite3_open_v2(path, &connection, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK)
        sqlite3_exec(connection, "PRAGMA wal_checkpoint(PASSIVE)", NULL, NULL, NULL);
    sqlite3_close(connection);
}
