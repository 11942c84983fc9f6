#include "formats/pipeline.h"

#include "common/shape.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct run {
    const struct pipeline *pipeline;
    atomic_bool failed;

    pthread_mutex_t taking;
    int64_t taken;
    bool exhausted;
    pthread_t helpers[PIPELINE_THREAD_LIMIT];
    int helper_count;

    pthread_mutex_t committing;
    pthread_cond_t turn;
    int64_t committed;
    struct error *error;
};

static void *serve(void *argument);

static bool run_stage(const struct run *run, pipeline_stage *stage, struct piece *piece,
                      struct error *error)
{
    return stage == NULL || stage(run->pipeline->context, piece, error);
}

/* Threads start one by one as more pieces prove to exist, so a small file starts none. */
static void add_helper(struct run *run)
{
    if (run->helper_count + 1 < smaller(run->pipeline->threads, PIPELINE_THREAD_LIMIT) &&
        pthread_create(&run->helpers[run->helper_count], NULL, serve, run) == 0)
        run->helper_count++;
}

/* Whether there was a piece; `*good` says whether taking it succeeded. */
static bool take(struct run *run, struct piece *piece, bool *good, struct error *error)
{
    pthread_mutex_lock(&run->taking);
    run->exhausted = run->exhausted || run->failed;
    bool found = !run->exhausted;
    if (found) {
        piece->index = run->taken++;
        piece->last = run->taken == run->pipeline->pieces;
        piece->input.count = piece->output.count = piece->extra.count = 0;
        memset(piece->notes, 0, run->pipeline->notes_size);
        *good = run_stage(run, run->pipeline->take, piece, error);
        run->exhausted = piece->last || !*good;
        if (!run->exhausted)
            add_helper(run);
    }
    pthread_mutex_unlock(&run->taking);
    return found;
}

static void commit(struct run *run, struct piece *piece, bool good, struct error *error)
{
    pthread_mutex_lock(&run->committing);
    while (run->committed != piece->index)
        pthread_cond_wait(&run->turn, &run->committing);
    if (!run->failed && !(good && run_stage(run, run->pipeline->commit, piece, error))) {
        *run->error = *error;
        run->failed = true;
    }
    run->committed++;
    pthread_cond_broadcast(&run->turn);
    pthread_mutex_unlock(&run->committing);
}

static void *serve(void *argument)
{
    struct run *run = argument;
    struct piece piece = {.notes = memory_allocate(1, run->pipeline->notes_size + 1)};
    struct error error = {0};
    bool good = false;
    while (take(run, &piece, &good, &error))
        commit(run, &piece, good && run_stage(run, run->pipeline->work, &piece, &error), &error);
    free(piece.input.items);
    free(piece.output.items);
    free(piece.extra.items);
    free(piece.notes);
    return NULL;
}

bool pipeline_run(const struct pipeline *pipeline, struct error *error)
{
    struct run run = {.pipeline = pipeline,
                      .taking = PTHREAD_MUTEX_INITIALIZER,
                      .committing = PTHREAD_MUTEX_INITIALIZER,
                      .turn = PTHREAD_COND_INITIALIZER,
                      .error = error};
    serve(&run);
    for (int i = 0; i < run.helper_count; i++)
        pthread_join(run.helpers[i], NULL);
    return !run.failed;
}
