#include "coordinator/store/store.h"

#include "common/machine.h"
#include "common/paths.h"
#include "coordinator/store/format_1.h"
#include "coordinator/store/job_ids.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum {
    COMMITS_PER_CHECKPOINT = 100,
    /* With less room than this, the log is kept short, though commits then wait for the disk. */
    TIGHT_DISK_BYTES = 1 << 30
};

static const struct schema chain_commit_schema =
    SCHEMA(struct chain_commit, FIELD_UNSIGNED(struct chain_commit, chain),
           FIELD_UNSIGNED(struct chain_commit, version),
           FIELD_STRUCT(struct chain_commit, outcome, &outcome_schema));

struct store {
    char *path, *jobs_path, *database_path; /* NULL if all is in memory */
    const struct file_threads *threads;
    const struct log *log;
    int lock;
    struct database *database;
    struct job_ids ids;
    job_summaries index;
    bool is_new, started, checkpointing;
    int64_t commits; /* since the last checkpoint */
};

/* Where the id is in the index, or would be. */
static size_t place_of(const job_summaries *index, uint64_t id)
{
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (index->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const job_summaries *store_index(const struct store *store)
{
    return &store->index;
}

const struct job_summary *store_find(const struct store *store, uint64_t id)
{
    size_t place = place_of(&store->index, id);
    return place < store->index.count && store->index.items[place].id == id
               ? &store->index.items[place]
               : NULL;
}

static void index_record(struct store *store, const struct job_record *record)
{
    job_summaries *index = &store->index;
    size_t place = place_of(index, record->id);
    if (store_find(store, record->id) == NULL) {
        *ARRAY_PUSH(index) = (struct job_summary){0};
        memmove(index->items + place + 1, index->items + place,
                (index->count - 1 - place) * sizeof *index->items);
    }
    index->items[place] = (struct job_summary){record->id, record->submission.token, record->phase,
                                               record->fetched_at, record->result_bytes};
}

void store_save(struct store *store, const struct job_record *record)
{
    index_record(store, record);
    database_put(store->database, (struct entry_key){record->id, ENTRY_RECORD, 0},
                 &job_record_schema, record);
}

void store_erase(struct store *store, uint64_t id)
{
    job_summaries *index = &store->index;
    size_t place = place_of(index, id);
    if (store_find(store, id) != NULL)
        memmove(index->items + place, index->items + place + 1,
                (--index->count - place) * sizeof *index->items);
    database_erase(store->database, (struct entry_key){id, ENTRY_RECORD, 0}, 0);
    store_clear_chain_commits(store, id);
    store_clear_blocks(store, id);
}

bool store_load(struct store *store, uint64_t id, struct job_record *record, struct error *error)
{
    if (store_find(store, id) == NULL)
        return error_set(error, STATUS_BAD_INPUT,
                         "there is no job %" PRIu64 "; `invctl status` lists the jobs", id);
    return database_get(store->database, (struct entry_key){id, ENTRY_RECORD, 0},
                        &job_record_schema, record, error) ||
           error_set(error, STATUS_FAILED,
                     "the coordinator cannot read the record of job %" PRIu64 " (%s); try again",
                     id, error->message);
}

void store_put_chain_commit(struct store *store, uint64_t id, const struct chain_commit *commit)
{
    struct entry_key key = {id, ENTRY_CHAIN_COMMIT, commit->chain};
    if (commit->version != 0)
        database_put(store->database, key, &chain_commit_schema, commit);
    else
        database_erase(store->database, key, key.item);
}

void store_put_block(struct store *store, uint64_t id, size_t place,
                     const struct result_block *block)
{
    database_put(store->database, (struct entry_key){id, ENTRY_BLOCK, (int64_t)place},
                 &result_block_schema, block);
}

void store_clear_chain_commits(struct store *store, uint64_t id)
{
    database_erase(store->database, (struct entry_key){id, ENTRY_CHAIN_COMMIT, 0}, INT64_MAX);
}

void store_clear_blocks(struct store *store, uint64_t id)
{
    database_erase(store->database, (struct entry_key){id, ENTRY_BLOCK, 0}, INT64_MAX);
}

struct progress {
    chain_commits *accepted;
    result_blocks *blocks;
};

static void take_progress(void *context, struct entry_key key, struct bytes value)
{
    struct progress *progress = context;
    struct chain_commit commit;
    struct result_block block;
    struct error ignored;
    if (key.kind == ENTRY_CHAIN_COMMIT &&
        codec_decode(value, &chain_commit_schema, &commit, &ignored))
        *ARRAY_PUSH(progress->accepted) = commit;
    if (key.kind != ENTRY_BLOCK || !codec_decode(value, &result_block_schema, &block, &ignored))
        return;
    while ((int64_t)progress->blocks->count < key.item)
        *ARRAY_PUSH(progress->blocks) = (struct result_block){0};
    *ARRAY_PUSH(progress->blocks) = block;
}

bool store_load_progress(struct store *store, uint64_t id, chain_commits *accepted,
                         result_blocks *blocks, struct error *error)
{
    return database_scan(store->database, id, id, take_progress,
                         &(struct progress){accepted, blocks}, error);
}

void store_require_flush(struct store *store)
{
    database_require_flush(store->database);
}

bool store_has_changes(const struct store *store)
{
    return database_has_changes(store->database);
}

bool store_commit(struct store *store, struct error *error)
{
    bool committed = database_commit(store->database, error);
    /* After a checkpoint, the log's room is used again. */
    store->commits += committed ? 1 : COMMITS_PER_CHECKPOINT;
    return committed;
}

static void make_checkpoint(void *context)
{
    database_checkpoint(((struct store *)context)->database_path);
}

static void finish_checkpoint(void *context)
{
    ((struct store *)context)->checkpointing = false;
}

void store_tend(struct store *store)
{
    database_limit_log(store->database, store_free_bytes(store) < TIGHT_DISK_BYTES
                                            ? DISK_RESERVE_BYTES / 4 / DATABASE_PAGE_BYTES
                                            : DATABASE_LOG_PAGES);
    if (store->path == NULL || store->checkpointing || store->commits < COMMITS_PER_CHECKPOINT ||
        database_is_damaged(store->database))
        return;
    store->checkpointing = true;
    store->commits = 0;
    background_run(store->threads->lengthy, make_checkpoint, finish_checkpoint, store);
}

bool store_next_id(struct store *store, uint64_t *id, struct error *error)
{
    *id = ++store->ids.counter.last;
    id_counter_put(store->database, &store->ids.counter);
    return job_ids_mark(&store->ids, error);
}

const char *store_path(const struct store *store)
{
    return store->path;
}

int64_t store_free_bytes(const struct store *store)
{
    return store->path == NULL ? 0 : machine_free_disk(store->path);
}

struct job_files *store_files(const struct store *store, uint64_t id, uint64_t token)
{
    return job_files_create(store->jobs_path, id, token, store->threads);
}

/* What a reading of the whole directory gathers. */
struct inventory {
    struct store *store;
    found_jobs *found;
    uint64_t highest_id;
    int64_t old_files; /* named as format 1 names them */
    bool has_counter;
    struct id_counter counter;
    bool salvaging;
    ARRAY(struct job_record) salvaged;
};

static void take_entry(void *context, struct entry_key key, struct bytes value)
{
    struct inventory *inventory = context;
    struct job_record record;
    if (key.kind == ENTRY_COUNTER)
        inventory->has_counter = id_counter_decode(value, &inventory->counter);
    if (key.kind != ENTRY_RECORD ||
        !codec_decode(value, &job_record_schema, &record, &(struct error){0}))
        return;
    if (inventory->salvaging) {
        *ARRAY_PUSH(&inventory->salvaged) = record;
        return;
    }
    index_record(inventory->store, &record);
    codec_release(&job_record_schema, &record);
}

static bool read_entries(struct inventory *inventory, struct error *error)
{
    return database_scan(inventory->store->database, 0, INT64_MAX, take_entry, inventory, error);
}

static bool replace_database(struct inventory *inventory, struct error *error)
{
    struct store *store = inventory->store;
    inventory->salvaging = true;
    read_entries(inventory, &(struct error){0});
    char *suffix = memory_format(".damaged-%" PRId64 "-%04" PRIx64, (int64_t)time(NULL),
                                 machine_random_id() & 0xffff);
    bool replaced = database_set_aside(store->database, suffix, error);
    store->index.count = replaced ? 0 : store->index.count;
    if (replaced)
        log_warning(store->log,
                    "%s is damaged, and is kept as %s%s, which you may delete. A new one is made "
                    "from its %zu sound records and the jobs' files; unfinished jobs start again",
                    store->database_path, store->database_path, suffix, inventory->salvaged.count);
    for (size_t i = 0; i < inventory->salvaged.count; i++) {
        struct job_record *record = &inventory->salvaged.items[i];
        record->attempt.id = 0;
        if (replaced)
            store_save(store, record);
        codec_release(&job_record_schema, record);
    }
    free(inventory->salvaged.items);
    free(suffix);
    return replaced;
}

static void see_marker(struct inventory *inventory, const char *name)
{
    job_ids_see_name(&inventory->store->ids, name);
}

static void see_job_file(struct inventory *inventory, const char *name)
{
    uint64_t id, token;
    enum job_file file;
    if (job_files_parse_name(name, &id, &token, &file))
        *ARRAY_PUSH(inventory->found) = (struct found_job){id, token, FILE_BIT(file)};
    else if ((id = format_1_job_of_file(name)) != 0)
        inventory->old_files++;
    inventory->highest_id = larger((int64_t)inventory->highest_id, (int64_t)id);
}

static bool list(const char *path, void (*see)(struct inventory *, const char *),
                 struct inventory *inventory, struct error *error)
{
    DIR *listing = opendir(path);
    for (struct dirent *entry; listing != NULL && (errno = 0, entry = readdir(listing)) != NULL;)
        see(inventory, entry->d_name);
    int cause = errno;
    if (listing != NULL)
        closedir(listing);
    return cause == 0 ||
           error_set(error, STATUS_FAILED, "cannot list %s: %s", path, strerror(cause));
}

static int compare_found(const void *first, const void *second)
{
    const struct found_job *a = first, *b = second;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id)
                          : (a->token > b->token) - (a->token < b->token);
}

/* Leaves one item for each id. Files with another token than their id's record are not that job's.
 */
static bool find_jobs(struct inventory *inventory, struct error *error)
{
    const struct store *store = inventory->store;
    found_jobs *found = inventory->found;
    if (!list(store->jobs_path, see_job_file, inventory, error))
        return false;
    for (size_t i = 0; i < store->index.count; i++)
        *ARRAY_PUSH(found) =
            (struct found_job){store->index.items[i].id, store->index.items[i].token, 0};
    if (found->count > 0)
        qsort(found->items, found->count, sizeof *found->items, compare_found);
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct found_job job = found->items[i];
        const struct job_summary *known = store_find(store, job.id);
        if (known != NULL && known->token != job.token)
            continue;
        if (kept == 0 || found->items[kept - 1].id != job.id)
            found->items[kept++] = job;
        else if (found->items[kept - 1].token == job.token)
            found->items[kept - 1].present |= job.present;
        inventory->highest_id = larger((int64_t)inventory->highest_id, (int64_t)job.id);
    }
    found->count = kept;
    return true;
}

bool store_is_damaged(const struct store *store)
{
    return store->path != NULL && database_is_damaged(store->database);
}

bool store_needs_repair(const struct store *store)
{
    return store_is_damaged(store) && !store->checkpointing;
}

bool store_repair(struct store *store, found_jobs *found, struct error *error)
{
    struct inventory inventory = {.store = store, .found = found};
    if (!replace_database(&inventory, error))
        return false;
    id_counter_put(store->database, &store->ids.counter);
    return find_jobs(&inventory, error);
}

static bool lock(struct store *store, struct error *error)
{
    char *path = memory_format("%s/lock", store->path);
    store->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    if (store->lock >= 0 && flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, STATUS_FAILED,
                         "another coordinator is using %s; stop it, or choose another --state-dir",
                         store->path);
    return error_set(error, STATUS_FAILED, "cannot lock %s: %s; choose another --state-dir",
                     store->path, strerror(errno));
}

static bool open_database(struct inventory *inventory, struct error *error)
{
    struct store *store = inventory->store;
    struct database *database = store->database;
    int64_t format;
    bool opened = database_open(database, &format, error);
    if (opened && format > STORE_FORMAT)
        return error_set(error, STATUS_FAILED,
                         "it has format %" PRId64 ", newer than this release's format %d; use a "
                         "newer invgrid-coordinator. If none has run here, the file is damaged: "
                         "%s",
                         format, STORE_FORMAT,
                         store->ids.has_marker
                             ? "move it away, and the jobs are restored from their files"
                             : "restore it from a backup");
    if (opened &&
        (format != 1 || format_1_migrate(database, store->jobs_path, store->log, error)) &&
        database_check(database, error) && read_entries(inventory, error)) {
        format_1_clean_up(database, store->jobs_path);
        return true;
    }
    if (!database_is_damaged(database))
        return false;
    /* Only the marker proves that the file is the coordinator's to move. */
    return store->ids.has_marker
               ? replace_database(inventory, error)
               : error_set(error, STATUS_FAILED,
                           "it is damaged, or not Invgrid's (%s). Nothing was changed; restore it "
                           "from a backup, move it away, or choose another --state-dir",
                           error->message);
}

static void read_boot_id(char *boot, size_t size)
{
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t count = read(descriptor, boot, size - 1);
    close(descriptor);
    boot[larger(count, 0)] = '\0';
}

static bool take_over(struct store *store, found_jobs *found, struct error *error)
{
    struct inventory inventory = {.store = store, .found = found};
    if (!paths_make_directory(store->jobs_path, error) || !lock(store, error) ||
        !list(store->path, see_marker, &inventory, error))
        return false;
    if (!open_database(&inventory, error))
        return error_wrap(error, "cannot use %s", store->database_path);
    if (!find_jobs(&inventory, error))
        return false;
    if (!inventory.has_counter && store->ids.marked > 0 && !inventory.salvaging)
        log_warning(store->log, "%s was lost or emptied; the jobs are restored from their files",
                    store->database_path);
    if (inventory.old_files > 0)
        log_warning(store->log,
                    "%s has %" PRId64 " files that are named like those of format 1, and that no "
                    "sound record accounts for. They are not used, and stay until you delete them",
                    store->jobs_path, inventory.old_files);
    char boot[sizeof inventory.counter.boot];
    read_boot_id(boot, sizeof boot);
    job_ids_recover(&store->ids, inventory.has_counter ? &inventory.counter : NULL,
                    inventory.highest_id, boot);
    store->is_new = !inventory.has_counter && !store->ids.has_marker;
    return true;
}

struct store *store_open(const char *path, const struct file_threads *threads,
                         const struct log *log, found_jobs *found, struct error *error)
{
    struct store *store = memory_allocate(1, sizeof *store);
    *store = (struct store){.threads = threads, .log = log, .lock = -1};
    if (path != NULL) {
        store->ids.directory = store->path = memory_copy_text(path);
        store->jobs_path = memory_format("%s/jobs", path);
        store->database_path = memory_format("%s/jobs.db", path);
    }
    store->database = database_create(store->database_path);
    if (path == NULL || take_over(store, found, error))
        return store;
    store_close(store);
    return NULL;
}

bool store_is_new(const struct store *store)
{
    return store->is_new;
}

void store_mark_started(struct store *store)
{
    struct error ignored;
    store->started = store->path != NULL;
    if (!store->started)
        return;
    /* On a full disk these fail, and the first job makes up for them. */
    job_ids_mark(&store->ids, &ignored);
    id_counter_put(store->database, &store->ids.counter);
    if (store_commit(store, &ignored))
        database_checkpoint(store->database_path);
    job_files_flush_path(store->path, &ignored);
}

void store_close(struct store *store)
{
    if (store->started) {
        store->ids.counter.boot[0] = '\0';
        id_counter_put(store->database, &store->ids.counter);
        store_commit(store, &(struct error){0});
    }
    database_destroy(store->database);
    if (store->lock >= 0)
        close(store->lock);
    free(store->index.items);
    free(store->path);
    free(store->jobs_path);
    free(store->database_path);
    free(store);
}
