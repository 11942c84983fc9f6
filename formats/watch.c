/* A write moves the file's ctime, which no program can put back. A write that was already under way
 * does not, nor does a store to a mapped page that is still dirty. So a file that somebody holds
 * open for writing gets a checksum as well. */
#include "formats/watch.h"

#include "common/checksum.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/shape.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    /* Of a larger file, chunks are taken at even steps: an upload cannot pause for long. */
    CHECKSUM_BYTE_LIMIT = 1 << 30
};

struct sighting {
    struct statx status;
    char path[PATH_MAX];
};

struct watch {
    int descriptor;
    struct sighting last;
    uint64_t checksum; /* or 0 */
    bool changed;
};

static bool look_at(int descriptor, struct sighting *sighting)
{
    *sighting = (struct sighting){0};
    return statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
                 &sighting->status) == 0 &&
           readlink(file_path_of(descriptor).text, sighting->path, PATH_MAX - 1) > 0;
}

/* The kernel lends no file that is open for writing. NFS refuses for reasons of its own. */
static bool has_writer(int descriptor)
{
    /* Were a writer to come during the lease, the default signal would end this process. */
    fcntl(descriptor, F_SETSIG, SIGURG);
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(descriptor, F_SETLEASE, F_UNLCK);
        return false;
    }
    struct statfs disk;
    return errno == EAGAIN && fstatfs(descriptor, &disk) == 0 && disk.f_type != NFS_SUPER_MAGIC;
}

/* 0 if the file cannot be read. */
static uint64_t take_checksum(const struct watch *watch)
{
    int64_t size = (int64_t)watch->last.status.stx_size;
    int64_t step = divide_up(size, CHECKSUM_BYTE_LIMIT) * CHUNK_SIZE;
    void *chunk = memory_allocate_raw(CHUNK_SIZE);
    uint64_t checksum = 0;
    bool read = true;
    for (int64_t offset = 0; offset < size && read; offset += step) {
        int64_t count = smaller(size - offset, CHUNK_SIZE);
        read = file_read_at(watch->descriptor, chunk, count, offset, &(struct error){0});
        checksum = read ? checksum_extend(checksum, chunk, count) : 0;
    }
    free(chunk);
    return checksum;
}

struct watch *watch_begin(int descriptor)
{
    struct watch *watch = memory_allocate(1, sizeof *watch);
    watch->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (!look_at(watch->descriptor, &watch->last) || !S_ISREG(watch->last.status.stx_mode)) {
        watch_end(watch);
        return NULL;
    }
    if (has_writer(watch->descriptor))
        watch->checksum = take_checksum(watch);
    return watch;
}

void watch_end(struct watch *watch)
{
    if (watch != NULL && watch->descriptor >= 0)
        close(watch->descriptor);
    free(watch);
}

bool watch_covers(const struct watch *watch, int descriptor)
{
    return watch != NULL && file_is_same(watch->descriptor, descriptor);
}

static bool same_time(struct statx_timestamp one, struct statx_timestamp other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* What else moves the ctime. */
static bool relabelled(const struct sighting *before, const struct sighting *after)
{
    const struct statx *one = &before->status, *other = &after->status;
    return one->stx_nlink != other->stx_nlink || one->stx_mode != other->stx_mode ||
           one->stx_uid != other->stx_uid || one->stx_gid != other->stx_gid ||
           strcmp(before->path, after->path) != 0;
}

bool watch_glimpses_change(struct watch *watch)
{
    struct sighting now;
    if (watch == NULL)
        return false;
    if (watch->changed || !look_at(watch->descriptor, &now))
        return watch->changed;
    const struct statx *before = &watch->last.status;
    watch->changed = now.status.stx_size != before->stx_size ||
                     !same_time(now.status.stx_mtime, before->stx_mtime);
    if (watch->changed || same_time(now.status.stx_ctime, before->stx_ctime))
        return watch->changed;
    watch->changed = !relabelled(&watch->last, &now);
    watch->last = now;
    return watch->changed;
}

bool watch_finds_change(struct watch *watch)
{
    if (watch != NULL && watch->checksum != 0 && take_checksum(watch) != watch->checksum)
        watch->changed = true;
    return watch_glimpses_change(watch);
}
