/* Blocks to their scratch extents and back, a chunk at a time, so that each chunk is summed
 * while it is in the cache. */
#include "worker/worker.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef bool chunk_mover(struct disk_request *request, char *chunk, int64_t size, int64_t offset);

static bool pass_chunks(struct disk_request *request, chunk_mover *move)
{
    char *spare = request->bytes == NULL ? memory_allocate_raw(CHUNK_SIZE) : NULL;
    uint64_t checksum = 0;
    bool done = true;
    for (int64_t offset = 0; done && offset < request->size; offset += CHUNK_SIZE) {
        int64_t size = smaller(CHUNK_SIZE, request->size - offset);
        char *chunk = spare != NULL ? spare : request->bytes + offset;
        done = move(request, chunk, size, offset);
        checksum = done ? checksum_extend(checksum, chunk, size) : 0;
    }
    free(spare);
    request->checksum = checksum;
    return done;
}

static bool save_chunk(struct disk_request *request, char *chunk, int64_t size, int64_t offset)
{
    const struct scratch_extent *extent = &request->block->scratch;
    bool done =
        file_write_at(extent->descriptor, chunk, size, extent->offset + offset, &request->error);
    request->cause = done ? 0 : errno;
    return done;
}

static bool load_chunk(struct disk_request *request, char *chunk, int64_t size, int64_t offset)
{
    const struct scratch_extent *extent = &request->block->scratch;
    errno = 0; /* a file that ends too early sets none */
    bool done =
        file_read_at(extent->descriptor, chunk, size, extent->offset + offset, &request->error);
    request->cause = done ? 0 : errno;
    return done;
}

static bool write_chunk(struct disk_request *request, char *chunk, int64_t size, int64_t offset)
{
    return load_chunk(request, chunk, size, offset) &&
           result_writer_put(request->context, (const double *)chunk,
                             size / (int64_t)sizeof(double), &request->error);
}

static bool matches(struct disk_request *request)
{
    return request->checksum == request->block->checksum ||
           error_set(&request->error, STATUS_FAILED, "its checksum does not match");
}

bool scratch_save_part(struct disk_request *request)
{
    return save_chunk(request, request->bytes, request->size, request->offset);
}

bool scratch_load_part(struct disk_request *request)
{
    return load_chunk(request, request->bytes, request->size, request->offset);
}

bool scratch_save(struct disk_request *request)
{
    return pass_chunks(request, save_chunk);
}

bool scratch_load(struct disk_request *request)
{
    return pass_chunks(request, load_chunk) && matches(request);
}

bool scratch_write_result(struct disk_request *request)
{
    /* It is checked whole first: damaged, it could name another block's columns. */
    if (!scratch_load(request))
        return false;
    bool written = pass_chunks(request, write_chunk);
    if (!written && request->cause == 0)
        request->checksum = request->block->checksum;
    request->cause = 0; /* the writer has moved on */
    return written && matches(request);
}

/* On a descriptor of its own, as others may be reading the file. Not every file system can. */
static bool move_directly(struct disk_request *request, bool saving)
{
    const struct scratch_extent *extent = &request->block->scratch;
    char *path = memory_format("/proc/self/fd/%d", extent->descriptor);
    int file = open(path, O_RDWR | O_DIRECT | O_CLOEXEC);
    free(path);
    if (file < 0)
        return false;
    bool done =
        saving ? file_write_at(file, request->bytes, extent->size, extent->offset, &request->error)
               : file_read_at(file, request->bytes, extent->size, extent->offset, &request->error);
    close(file);
    return done;
}

bool scratch_save_directly(struct disk_request *request)
{
    return move_directly(request, true) || scratch_save(request);
}

bool scratch_load_directly(struct disk_request *request)
{
    if (!move_directly(request, false))
        return scratch_load(request);
    request->checksum = checksum_extend(0, request->bytes, request->size);
    return matches(request);
}
