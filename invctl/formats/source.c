#include "invctl/formats/source.h"

#include "common/shape.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    GZIP_BUFFER_BYTES = 32 << 10
};

static bool start_gzip(struct source *source, struct error *error)
{
    int copy = fcntl(source->descriptor, F_DUPFD_CLOEXEC, 0);
    source->stream = gzdopen(copy, "rb");
    if (source->stream == NULL) {
        close(copy);
        return error_set(error, STATUS_FAILED, "cannot read: %s", strerror(errno));
    }
    gzbuffer(source->stream, GZIP_BUFFER_BYTES);
    if (!gzdirect(source->stream))
        source->size = -1;
    return true;
}

bool source_open(struct source *source, const char *path, bool may_be_gzip, struct error *error)
{
    *source = (struct source){.size = -1};
    source->descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (source->descriptor < 0 || fstat(source->descriptor, &status) != 0)
        return error_set(error, STATUS_BAD_INPUT, "cannot open: %s", strerror(errno));
    if (S_ISDIR(status.st_mode))
        return error_set(error, STATUS_BAD_INPUT, "this is a directory; name a matrix file");
    if (S_ISREG(status.st_mode)) {
        source->position = lseek(source->descriptor, 0, SEEK_CUR);
        source->size = status.st_size;
    }
    return !may_be_gzip || start_gzip(source, error);
}

void source_close(struct source *source)
{
    if (source->stream != NULL)
        gzclose_r(source->stream);
    if (source->descriptor >= 0)
        close(source->descriptor);
    free(source->ahead.items);
}

/* The number of bytes read, 0 at the end, or -1. */
static ssize_t read_some(struct source *source, char *room, size_t count, struct error *error)
{
    ssize_t got;
    int code = Z_ERRNO;
    if (source->stream != NULL) {
        got = gzread(source->stream, room, (unsigned)count);
        gzerror(source->stream, &code);
    } else {
        got = TEMP_FAILURE_RETRY(read(source->descriptor, room, count));
    }
    if (got < 0 && code == Z_ERRNO)
        error_format(error, STATUS_FAILED, "cannot read: %s", strerror(errno));
    else if (got < 0 || (got == 0 && code == Z_BUF_ERROR))
        error_format(error, STATUS_BAD_INPUT, "the gzip data is %s; get a whole copy of the file",
                     got < 0 ? "damaged" : "truncated");
    else
        return got;
    return -1;
}

bool source_read(struct source *source, struct bytes *bytes, size_t count, struct error *error)
{
    char *room = bytes_room(bytes, count);
    size_t done = smaller(count, source->ahead.count - source->used);
    if (done > 0)
        memcpy(room, source->ahead.items + source->used, done);
    source->used += done;
    ssize_t got = 0;
    while (done < count && (got = read_some(source, room + done, count - done, error)) > 0)
        done += got;
    room[done] = '\0';
    bytes->count += done;
    source->position += (int64_t)done;
    return got >= 0;
}

void source_unread(struct source *source, struct bytes *bytes, size_t count)
{
    if (count == 0)
        return;
    struct bytes *ahead = &source->ahead;
    if (source->used < count) {
        size_t gap = count - source->used;
        bytes_room(ahead, gap);
        memmove(ahead->items + count, ahead->items + source->used, ahead->count - source->used);
        ahead->count += gap;
        source->used = count;
    }
    source->used -= count;
    source->position -= (int64_t)count;
    bytes->count -= count;
    memcpy(ahead->items + source->used, bytes->items + bytes->count, count);
    bytes->items[bytes->count] = '\0';
}

int64_t source_remaining(const struct source *source)
{
    return source->size < 0 ? -1 : larger(0, source->size - source->position);
}
