#include "common/background.h"

#include "common/memory.h"

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    /* Stacks count against `ulimit -v`, so they are smaller than the usual 8 MiB. */
    STACK_BYTES = 1 << 20
};

struct task {
    struct task *next;
    background_step *work, *done;
    void *context;
};

struct queue {
    struct task *first, *last;
};

struct background {
    uv_async_t wake;
    ARRAY(pthread_t) threads;
    size_t thread_limit, unfinished;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work;
    struct queue waiting, finished;
    size_t demand; /* tasks that wait or run */
    bool closing;
};

static void push(struct queue *queue, struct task *task)
{
    task->next = NULL;
    *(queue->first == NULL ? &queue->first : &queue->last->next) = task;
    queue->last = task;
}

/* The lock is held before and after. */
static void run_first(struct background *background)
{
    struct task *task = background->waiting.first;
    background->waiting.first = task->next;
    pthread_mutex_unlock(&background->lock);
    task->work(task->context);
    pthread_mutex_lock(&background->lock);
    background->demand--;
    push(&background->finished, task);
    uv_async_send(&background->wake);
}

static void *serve(void *context)
{
    struct background *background = context;
    pthread_mutex_lock(&background->lock);
    while (!background->closing)
        if (background->waiting.first != NULL)
            run_first(background);
        else
            pthread_cond_wait(&background->has_work, &background->lock);
    pthread_mutex_unlock(&background->lock);
    return NULL;
}

static void on_wake(uv_async_t *wake)
{
    struct background *background = wake->data;
    pthread_mutex_lock(&background->lock);
    struct task *task = background->finished.first;
    background->finished.first = NULL;
    pthread_mutex_unlock(&background->lock);
    for (struct task *next; task != NULL; task = next) {
        next = task->next;
        task->done(task->context);
        free(task);
        if (--background->unfinished == 0)
            uv_unref((uv_handle_t *)wake);
    }
}

struct background *background_create(uv_loop_t *loop, int thread_limit)
{
    struct background *background = memory_allocate(1, sizeof *background);
    background->thread_limit = thread_limit;
    pthread_mutex_init(&background->lock, NULL);
    pthread_cond_init(&background->has_work, NULL);
    uv_async_init(loop, &background->wake, on_wake);
    uv_unref((uv_handle_t *)&background->wake);
    background->wake.data = background;
    return background;
}

static void on_closed(uv_handle_t *wake)
{
    struct background *background = wake->data;
    pthread_mutex_destroy(&background->lock);
    pthread_cond_destroy(&background->has_work);
    free(background->threads.items);
    free(background);
}

void background_close(struct background *background)
{
    assert(background->unfinished == 0);
    pthread_mutex_lock(&background->lock);
    background->closing = true;
    pthread_cond_broadcast(&background->has_work);
    pthread_mutex_unlock(&background->lock);
    for (size_t i = 0; i < background->threads.count; i++)
        pthread_join(background->threads.items[i], NULL);
    uv_close((uv_handle_t *)&background->wake, on_closed);
}

static void try_to_add_thread(struct background *background)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, serve, background) == 0)
        *ARRAY_PUSH(&background->threads) = thread;
    pthread_attr_destroy(&attributes);
}

void background_run(struct background *background, background_step *work, background_step *done,
                    void *context)
{
    struct task *task = memory_allocate(1, sizeof *task);
    *task = (struct task){.work = work, .done = done, .context = context};
    background->unfinished++;
    uv_ref((uv_handle_t *)&background->wake);
    pthread_mutex_lock(&background->lock);
    push(&background->waiting, task);
    size_t threads = background->threads.count;
    if (++background->demand > threads && threads < background->thread_limit)
        try_to_add_thread(background);
    if (background->threads.count == 0)
        run_first(background);
    pthread_cond_signal(&background->has_work);
    pthread_mutex_unlock(&background->lock);
}
