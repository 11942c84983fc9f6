/* Whole blocks to their scratch files and back, a chunk at a time, so that each chunk is summed
 * while it is in the cache. */
#include "worker/worker.h"

#include "common/file.h"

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
    return file_write_at(request->block->scratch, chunk, size, offset, &request->error);
}

static bool load_chunk(struct disk_request *request, char *chunk, int64_t size, int64_t offset)
{
    return file_read_at(request->block->scratch, chunk, size, offset, &request->error);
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
    if (!written)
        request->checksum = request->block->checksum;
    return written && matches(request);
}

/* On a descriptor of its own, as others may be reading the file. Not every file system can. */
static bool move_directly(struct disk_request *request, bool saving)
{
    char *path = memory_format("/proc/self/fd/%d", request->block->scratch);
    int file = open(path, O_RDWR | O_DIRECT | O_CLOEXEC);
    free(path);
    if (file < 0)
        return false;
    int64_t size = divide_up(request->size, PAGE_SIZE_BYTES) * PAGE_SIZE_BYTES;
    bool done = saving ? file_write_at(file, request->bytes, size, 0, &request->error)
                       : file_read_at(file, request->bytes, size, 0, &request->error);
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
