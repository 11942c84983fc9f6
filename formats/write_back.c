#include "formats/write_back.h"

#include "common/memory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <uv.h>

enum {
    PAUSE_NANOSECONDS = 20 * 1000 * 1000
};

struct write_back {
    int descriptor;
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t wake;
    bool stopped;
};

static bool pause_and_go_on(struct write_back *write_back)
{
    uv_mutex_lock(&write_back->mutex);
    if (!write_back->stopped)
        uv_cond_timedwait(&write_back->wake, &write_back->mutex, PAUSE_NANOSECONDS);
    bool stopped = write_back->stopped;
    uv_mutex_unlock(&write_back->mutex);
    return !stopped;
}

/* It waits for no write to end, so the kernel keeps any error for the flush to report. */
static void push(void *context)
{
    struct write_back *write_back = context;
    while (pause_and_go_on(write_back))
        sync_file_range(write_back->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static void destroy(struct write_back *write_back)
{
    uv_cond_destroy(&write_back->wake);
    uv_mutex_destroy(&write_back->mutex);
    free(write_back);
}

struct write_back *write_back_start(int descriptor)
{
    struct write_back *write_back = memory_allocate(1, sizeof *write_back);
    write_back->descriptor = descriptor;
    uv_mutex_init(&write_back->mutex);
    uv_cond_init(&write_back->wake);
    if (uv_thread_create(&write_back->thread, push, write_back) == 0)
        return write_back;
    destroy(write_back);
    return NULL;
}

void write_back_stop(struct write_back *write_back)
{
    if (write_back == NULL)
        return;
    uv_mutex_lock(&write_back->mutex);
    write_back->stopped = true;
    uv_cond_signal(&write_back->wake);
    uv_mutex_unlock(&write_back->mutex);
    uv_thread_join(&write_back->thread);
    destroy(write_back);
}
