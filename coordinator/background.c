#include "coordinator/background.h"

#include "common/memory.h"

#include <stdlib.h>

struct errand {
    union {
        uv_work_t request;
        uv_async_t finished;
    };
    uv_thread_t thread;
    background_step *work, *done;
    void *context;
};

static struct errand *errand_create(background_step *work, background_step *done, void *context)
{
    struct errand *errand = memory_allocate(1, sizeof *errand);
    *errand = (struct errand){.work = work, .done = done, .context = context};
    return errand;
}

static void errand_end(struct errand *errand)
{
    errand->done(errand->context);
    free(errand);
}

static void pool_work(uv_work_t *request)
{
    struct errand *errand = (struct errand *)request;
    errand->work(errand->context);
}

static void pool_done(uv_work_t *request, int status)
{
    (void)status;
    errand_end((struct errand *)request);
}

void background_run(uv_loop_t *loop, background_step *work, background_step *done, void *context)
{
    uv_queue_work(loop, &errand_create(work, done, context)->request, pool_work, pool_done);
}

static void thread_work(void *context)
{
    struct errand *errand = context;
    errand->work(errand->context);
    uv_async_send(&errand->finished);
}

static void thread_closed(uv_handle_t *handle)
{
    errand_end((struct errand *)handle);
}

static void thread_done(uv_async_t *finished)
{
    uv_thread_join(&((struct errand *)finished)->thread);
    uv_close((uv_handle_t *)finished, thread_closed);
}

void background_run_long(uv_loop_t *loop, background_step *work, background_step *done,
                         void *context)
{
    struct errand *errand = errand_create(work, done, context);
    if (uv_async_init(loop, &errand->finished, thread_done) != 0 ||
        uv_thread_create(&errand->thread, thread_work, errand) != 0)
        abort();
}
