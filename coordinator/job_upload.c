/* A job's upload, from chunks to its files. */
#include "coordinator/job.h"

#include "coordinator/round.h"

#include <stdlib.h>

static int64_t total(const int64_t bytes[UPLOAD_PARTS])
{
    return bytes[0] + bytes[1] + bytes[UPLOAD_LOOKS];
}

static int64_t upload_size(const struct job *job)
{
    int64_t size = 0;
    for (int part = 0; part < UPLOAD_PARTS; part++)
        size += submission_part_size(&job->record.submission, part);
    return size;
}

int64_t job_upload_backlog(const struct job *job)
{
    return total(job->received) - total(job->written);
}

double job_uploaded_share(const struct job *job)
{
    return job->record.uploaded ? 1 : (double)total(job->written) / (double)upload_size(job);
}

struct chunk_receipt {
    struct job *job;
    int part;
};

static void on_chunk_written(void *context, int64_t size, const struct error *error)
{
    struct chunk_receipt receipt = *(struct chunk_receipt *)context;
    struct job *job = receipt.job;
    free(context);
    job->references--;
    coordinator_stir(job->coordinator);
    if (job_record_ended(&job->record))
        return;
    if (error != NULL) {
        job_fail_on_disk(job, "the input", error);
        return;
    }
    job->written[receipt.part] += size;
    if (total(job->written) == upload_size(job)) {
        job->record.uploaded = job->at_stake = true;
        job->input_doubted |= job->round == NULL;
        job_save(job);
    }
    if (job->round != NULL)
        round_supply(job->round);
}

void job_receive(struct job *job, int part, void *chunk, int64_t size, uint64_t checksum)
{
    struct chunk_receipt *receipt = memory_allocate(1, sizeof *receipt);
    *receipt = (struct chunk_receipt){job, part};
    job->references++;
    job_file_write(job->parts[part], job->received[part], chunk, size, on_chunk_written, receipt);
    job->received[part] += size;
    job->record.checksums[part] = checksum_fold(job->record.checksums[part], checksum);
}
