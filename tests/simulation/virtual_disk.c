#include "tests/simulation/virtual_disk.h"

#include "common/random.h"

static bool one_in(struct virtual_disk *disk, uint64_t count)
{
    return random_below(disk->random, count) == 0;
}

static bool is_dirty(const struct virtual_disk *disk, enum job_file file)
{
    const struct virtual_file *cached = &disk->cached[file], *flushed = &disk->flushed[file];
    return cached->content != flushed->content ||
           cached->record.generation != flushed->record.generation;
}

bool virtual_disk_read(struct virtual_disk *disk, double now)
{
    return now >= disk->failing_until || one_in(disk, 3);
}

static bool can_write(struct virtual_disk *disk, double now)
{
    return now >= disk->full_until && virtual_disk_read(disk, now);
}

bool virtual_disk_write(struct virtual_disk *disk, enum job_file file, struct virtual_file content,
                        double now)
{
    bool written = can_write(disk, now);
    if (written)
        disk->cached[file] = content;
    else if (one_in(disk, 2))
        disk->cached[file].content = CONTENT_BROKEN;
    return written;
}

bool virtual_disk_flush(struct virtual_disk *disk, file_set files, double now)
{
    bool flushed = can_write(disk, now);
    for (int file = 0; file < FILE_COUNT; file++) {
        if (!(files & FILE_BIT(file)))
            continue;
        if (!flushed && is_dirty(disk, file) && one_in(disk, 4))
            disk->cached[file].content = CONTENT_BROKEN;
        if (flushed)
            disk->flushed[file] = disk->cached[file];
    }
    return flushed;
}

bool virtual_disk_delete(struct virtual_disk *disk, file_set files, double now)
{
    bool deleted = true;
    for (int file = 0; file < FILE_COUNT; file++)
        if (files & FILE_BIT(file) && virtual_disk_read(disk, now))
            disk->cached[file] = (struct virtual_file){0};
        else if (files & FILE_BIT(file))
            deleted = false;
    return deleted;
}

bool virtual_disk_commit(struct virtual_disk *disk, struct virtual_record record, bool flush,
                         double now)
{
    if (!can_write(disk, now))
        return false;
    if (flush || one_in(disk, 8))
        disk->commits.count = 0;
    *ARRAY_PUSH(&disk->commits) = record;
    return true;
}

struct virtual_record virtual_disk_record(const struct virtual_disk *disk)
{
    return disk->commits.items[disk->commits.count - 1];
}

file_set virtual_disk_present(const struct virtual_disk *disk)
{
    file_set present = 0;
    for (int file = 0; file < FILE_COUNT; file++)
        present |= disk->cached[file].content != CONTENT_ABSENT ? FILE_BIT(file) : 0;
    return present;
}

file_set virtual_disk_sound(const struct virtual_file files[FILE_COUNT], int generation)
{
    file_set sound = 0;
    for (int file = 0; file < FILE_COUNT; file++)
        if (files[file].content == CONTENT_WHOLE &&
            (!(FILE_BIT(file) & FILES_OF_ATTEMPT & ~FILES_MANIFESTS) ||
             files[file].record.generation == generation))
            sound |= FILE_BIT(file);
    return sound;
}

void virtual_disk_flip(struct virtual_disk *disk, enum job_file file)
{
    if (disk->cached[file].content == CONTENT_ABSENT)
        return;
    disk->cached[file].content = CONTENT_BROKEN;
    disk->flushed[file] = disk->cached[file];
}

/* Damage to the log takes the last commits. Any other takes the record, or the rest of the
 * database and with it the attempt's progress. */
void virtual_disk_lose_record(struct virtual_disk *disk)
{
    struct virtual_record left =
        disk->commits.items[random_below(disk->random, disk->commits.count)];
    left.attempt = one_in(disk, 2) ? left.attempt : 0;
    disk->commits.count = 0;
    *ARRAY_PUSH(&disk->commits) = one_in(disk, 2) ? left : (struct virtual_record){0};
}

void virtual_disk_cut_power(struct virtual_disk *disk)
{
    disk->commits.items[0] = disk->commits.items[random_below(disk->random, disk->commits.count)];
    disk->commits.count = 1;
    for (int file = 0; file < FILE_COUNT; file++) {
        struct virtual_file *cached = &disk->cached[file];
        if (is_dirty(disk, file) && one_in(disk, 3))
            *cached = disk->flushed[file];
        else if (is_dirty(disk, file) && cached->content != CONTENT_ABSENT && one_in(disk, 2))
            cached->content = CONTENT_BROKEN;
        disk->flushed[file] = *cached;
    }
}
