/* A stream of pieces, worked on by many threads and committed in order. */
#pragma once

#include "common/error.h"
#include "formats/bytes.h"

#include <stdint.h>

enum {
    /* Each thread holds a piece of a megabyte or two, so this bounds memory. */
    PIPELINE_THREAD_LIMIT = 32
};

/* One thread's piece. The buffers are the stages' to use, and start each piece empty. */
struct piece {
    int64_t index;
    bool last;
    struct bytes input, output, extra;
    void *notes; /* `notes_size` bytes, zeroed for each piece */
};

typedef bool pipeline_stage(void *context, struct piece *piece, struct error *error);

/* Any stage may be NULL. */
struct pipeline {
    void *context;
    int threads;
    size_t notes_size;
    int64_t pieces;         /* at least 1; or 0 if `take` marks the last piece */
    pipeline_stage *take;   /* one at a time, in order */
    pipeline_stage *work;   /* many at once */
    pipeline_stage *commit; /* one at a time, in order, perhaps while `take` runs */
};

/* Blocks until all is done. Fails with the error of the earliest piece that failed. */
bool pipeline_run(const struct pipeline *pipeline, struct error *error);
