/* One job's files and record, on a disk that fails, tears writes, flips bits and loses power. */
#pragma once

#include "coordinator/jobs/lifecycle.h"

struct virtual_record {
    bool exists;
    enum job_phase phase;
    enum status status;
    int attempt;    /* that can be resumed, or 0 */
    int generation; /* the attempt whose files the checksums describe */
};

enum virtual_content {
    CONTENT_ABSENT,
    CONTENT_BROKEN, /* unfinished, torn or flipped */
    CONTENT_WHOLE
};

struct virtual_file {
    enum virtual_content content;
    struct virtual_record record; /* a manifest's copy; of other files, only the generation */
};

struct virtual_disk {
    uint64_t *random;
    double failing_until, full_until;
    /* As a process sees them, and as they are sure to outlast the power. */
    struct virtual_file cached[FILE_COUNT], flushed[FILE_COUNT];
    /* The commits since the last checkpoint, which is the first. The last is in force. */
    ARRAY(struct virtual_record) commits;
};

/* These may fail. A write that does may leave its file torn, and a flush may lose what it held. */
bool virtual_disk_read(struct virtual_disk *disk, double now);
bool virtual_disk_write(struct virtual_disk *disk, enum job_file file, struct virtual_file content,
                        double now);
bool virtual_disk_flush(struct virtual_disk *disk, file_set files, double now);
bool virtual_disk_delete(struct virtual_disk *disk, file_set files, double now);
bool virtual_disk_commit(struct virtual_disk *disk, struct virtual_record record, bool flush,
                         double now);

struct virtual_record virtual_disk_record(const struct virtual_disk *disk);
file_set virtual_disk_present(const struct virtual_disk *disk);

/* The files that are whole, and of that generation if they belong to an attempt. */
file_set virtual_disk_sound(const struct virtual_file files[FILE_COUNT], int generation);

void virtual_disk_flip(struct virtual_disk *disk, enum job_file file);
void virtual_disk_lose_record(struct virtual_disk *disk);
void virtual_disk_cut_power(struct virtual_disk *disk);
