#include "coordinator/jobs/upload.h"

#include "coordinator/jobs/attempt.h"

#include <stdlib.h>

struct upload_chunk {
    struct job *job;
    struct job_files *files;
    int part;
    int64_t offset, size;
    void *bytes;
    bool eager, written;
    struct error error;
};

static int64_t total(const int64_t bytes[UPLOAD_PARTS])
{
    return bytes[0] + bytes[1] + bytes[UPLOAD_METADATA];
}

static int64_t upload_size(const struct job *job)
{
    int64_t size = 0;
    for (int part = 0; part < UPLOAD_PARTS; part++)
        size += submission_part_size(&job->record.submission, part);
    return size;
}

int64_t upload_written(const struct job *job)
{
    return total(job->upload.written);
}

int64_t upload_backlog(const struct job *job)
{
    return total(job->upload.received) - upload_written(job);
}

double upload_share(const struct job *job)
{
    return job->life.uploaded ? 1 : (double)upload_written(job) / (double)upload_size(job);
}

static void free_chunk(struct upload_chunk *chunk)
{
    chunk->job->services->buffered -= chunk->size;
    free(chunk->bytes);
    free(chunk);
}

static void write_chunk(void *context)
{
    struct upload_chunk *chunk = context;
    chunk->written = job_files_write(chunk->files, chunk->part, chunk->offset, chunk->bytes,
                                     chunk->size, chunk->eager, &chunk->error);
}

static void on_chunk_written(void *context)
{
    struct upload_chunk *chunk = context;
    struct job *job = chunk->job;
    struct upload_state *upload = &job->upload;
    job->references--;
    services_wake(job->services);
    if (job_ended(job)) {
        free_chunk(chunk);
        return;
    }
    /* One that comes after a failed write is held too, so that a file has no gaps. */
    if (!chunk->written || chunk->offset != upload->written[chunk->part]) {
        *ARRAY_PUSH(&upload->held) = chunk;
        if (!chunk->written)
            job_tell(job, LIFE_WRITE_FAILED, &chunk->error);
        else
            job_tell(job, LIFE_WRITE_BEHIND, NULL);
        return;
    }
    upload->written[chunk->part] += chunk->size;
    free_chunk(chunk);
    job_tell(job, upload->client != NULL ? LIFE_UPLOAD_ADVANCED : LIFE_UPLOAD_BROKE, NULL);
    if (upload_written(job) == upload_size(job))
        job_tell(job, LIFE_UPLOADED, NULL);
    if (job->attempt != NULL)
        job->attempt->has_more_input = true;
}

static void queue_chunk(struct upload_chunk *chunk)
{
    chunk->job->references++;
    job_files_queue(chunk->files, false, write_chunk, on_chunk_written, chunk);
}

void upload_receive(struct job *job, int part, void *bytes, int64_t size, uint64_t checksum)
{
    struct upload_chunk *chunk = memory_allocate(1, sizeof *chunk);
    *chunk = (struct upload_chunk){job,
                                   job->files,
                                   part,
                                   job->upload.received[part],
                                   size,
                                   bytes,
                                   .eager = job->record.submission.durable};
    job->services->buffered += size;
    job->upload.received[part] += size;
    job->record.upload_checksums[part] =
        checksum_fold(job->record.upload_checksums[part], checksum);
    queue_chunk(chunk);
}

static int compare_chunks(const void *first, const void *second)
{
    const struct upload_chunk *a = *(struct upload_chunk *const *)first;
    const struct upload_chunk *b = *(struct upload_chunk *const *)second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void upload_retry(struct job *job)
{
    struct upload_state *upload = &job->upload;
    if (upload->held.count > 0)
        qsort(upload->held.items, upload->held.count, sizeof *upload->held.items, compare_chunks);
    for (size_t i = 0; i < upload->held.count; i++)
        queue_chunk(upload->held.items[i]);
    upload->held.count = 0;
}

void upload_drop_held(struct job *job)
{
    while (job->upload.held.count > 0)
        free_chunk(job->upload.held.items[--job->upload.held.count]);
}
