#include "proto/worker_size.h"

#include "common/shape.h"
#include "common/text.h"

enum {
    THREAD_BYTES = BLAS_BUFFER_BYTES + (12 << 20), /* with its stack and a kernel's own memory */
    BOOKKEEPING_BYTES = 32 << 20,                  /* links, disk threads, and the heap's slack */
    FEWEST_BLOCK_BYTES = 1 << 20,
};

bool worker_size_fit(struct worker_size *size, int64_t room, struct error *error)
{
    room -= BOOKKEEPING_BYTES;
    int64_t lacking = THREAD_BYTES + FEWEST_BLOCK_BYTES - room;
    if (lacking > 0)
        return error_set(error, STATUS_FAILED,
                         "a worker needs %s more address space than `ulimit -v` or `ulimit -d` "
                         "allows, mostly for OpenBLAS; raise the limit",
                         text_bytes(lacking).text);
    /* Threads may have what the blocks leave, or else half. */
    int64_t threads = larger(room - size->memory, room / 2) / THREAD_BYTES;
    size->threads = smaller(size->threads, larger(threads, 1));
    size->memory = smaller(size->memory, room - size->threads * THREAD_BYTES);
    return true;
}
