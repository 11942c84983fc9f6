#include "coordinator/job_file.h"

#include "common/file.h"
#include "common/memory.h"
#include "common/shape.h"
#include "proto/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct queued_write {
    int64_t offset, size;
    void *bytes;
    job_file_written *written;
    void *context;
};

typedef ARRAY(struct queued_write) write_batch;

struct job_file {
    struct state_directory *directory;
    char *path;
    pthread_mutex_t opening;
    int descriptor, references;
    bool lent, discarded, write_through;
    /* Writes gather while the batch before them is under way, so a busy file changes threads once
     * for many chunks. */
    write_batch waiting, writing;
    size_t succeeded; /* of `writing` */
    struct error error;
};

static struct job_file *create(struct state_directory *directory, char *path, int descriptor)
{
    struct job_file *file = memory_allocate(1, sizeof *file);
    file->directory = directory;
    file->path = path;
    file->descriptor = descriptor;
    file->lent = descriptor >= 0;
    file->references = 1;
    pthread_mutex_init(&file->opening, NULL);
    return file;
}

struct job_file *job_file_open(struct state_directory *directory, uint64_t job, const char *kind)
{
    return create(directory, state_directory_job_path(directory, job, kind), -1);
}

struct job_file *job_file_lend(struct state_directory *directory, int descriptor)
{
    return create(directory, NULL, descriptor);
}

struct job_file *job_file_retain(struct job_file *file)
{
    if (file != NULL)
        file->references++;
    return file;
}

static void close_file(void *context)
{
    struct job_file *file = context;
    if (file->discarded && file->path != NULL)
        unlink(file->path);
    if (file->descriptor >= 0 && !file->lent)
        close(file->descriptor);
}

static void free_file(void *context)
{
    struct job_file *file = context;
    file->directory->deleting -= file->discarded;
    pthread_mutex_destroy(&file->opening);
    free(file->waiting.items);
    free(file->writing.items);
    free(file->path);
    free(file);
}

void job_file_release(struct job_file **pointer)
{
    struct job_file *file = *pointer;
    *pointer = NULL;
    if (file == NULL || --file->references > 0)
        return;
    file->directory->deleting += file->discarded;
    if (file->discarded)
        background_run(file->directory->lengthy, close_file, free_file, file);
    else if (file->descriptor >= 0)
        background_run(file->directory->brief, close_file, free_file, file);
    else
        free_file(file);
}

void job_file_discard(struct job_file **file)
{
    if (*file != NULL)
        (*file)->discarded = true;
    job_file_release(file);
}

void job_file_write_through(struct job_file *file)
{
    file->write_through = true;
}

int job_file_descriptor(struct job_file *file, struct error *error)
{
    pthread_mutex_lock(&file->opening);
    if (file->descriptor < 0)
        file->descriptor = file->path == NULL
                               ? memfd_create("invgrid", MFD_CLOEXEC)
                               : open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int descriptor = file->descriptor;
    if (descriptor < 0)
        error_format(error, STATUS_FAILED, "cannot open a file: %s", strerror(errno));
    pthread_mutex_unlock(&file->opening);
    return descriptor;
}

static void write_batch_out(void *context)
{
    struct job_file *file = context;
    int descriptor = job_file_descriptor(file, &file->error);
    for (file->succeeded = 0; file->succeeded < file->writing.count; file->succeeded++) {
        const struct queued_write *item = &file->writing.items[file->succeeded];
        if (descriptor < 0 ||
            !file_write_at(descriptor, item->bytes, item->size, item->offset, &file->error))
            return;
    }
    if (file->write_through)
        sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static void start_batch(struct job_file *file);

static void finish_batch(void *context)
{
    struct job_file *file = context;
    for (size_t i = 0; i < file->writing.count; i++) {
        const struct queued_write *item = &file->writing.items[i];
        free(item->bytes);
        file->directory->buffered -= item->size;
        item->written(item->context, item->size, i < file->succeeded ? NULL : &file->error);
    }
    file->writing.count = 0;
    start_batch(file);
    job_file_release(&file);
}

static void start_batch(struct job_file *file)
{
    if (file->writing.count > 0 || file->waiting.count == 0)
        return;
    write_batch empty = file->writing;
    file->writing = file->waiting;
    file->waiting = empty;
    background_run(file->directory->brief, write_batch_out, finish_batch, job_file_retain(file));
}

void job_file_write(struct job_file *file, int64_t offset, void *bytes, int64_t size,
                    job_file_written *written, void *context)
{
    *ARRAY_PUSH(&file->waiting) = (struct queued_write){offset, size, bytes, written, context};
    file->directory->buffered += size;
    start_batch(file);
}

bool job_file_read(struct job_file *file, int64_t offset, void *bytes, int64_t size,
                   struct error *error)
{
    int descriptor = job_file_descriptor(file, error);
    return descriptor >= 0 && file_read_at(descriptor, bytes, size, offset, error);
}

bool job_file_flush(struct job_file *file, struct error *error)
{
    int descriptor = job_file_descriptor(file, error);
    if (descriptor < 0)
        return false;
    return fdatasync(descriptor) == 0 ||
           error_set(error, STATUS_FAILED, "cannot flush: %s", strerror(errno));
}

uint64_t job_file_checksum(struct job_file *file, int64_t offset, int64_t size,
                           const _Atomic bool *stop)
{
    char *chunk = memory_allocate_raw(CHUNK_SIZE);
    uint64_t checksum = 0;
    struct error ignored;
    int64_t done = 0;
    do {
        int64_t count = smaller(CHUNK_SIZE, size - done);
        bool read = !*stop && job_file_read(file, offset + done, chunk, count, &ignored);
        checksum = read ? checksum_fold(checksum, checksum_chunk(chunk, count)) : 0;
        done += count;
    } while (checksum != 0 && done < size);
    free(chunk);
    return checksum;
}
