/* The inputs and outputs of `invctl run`, which workers inherit and use where they lie. */
#include "worker/worker.h"

#include <stdlib.h>

static bool lies_within(struct rectangle area, struct matrix_layout layout)
{
    return area.row >= 0 && area.column >= 0 && area.rows >= 0 && area.columns >= 0 &&
           layout.rows <= DIMENSION_LIMIT && layout.columns <= DIMENSION_LIMIT &&
           area.rows <= layout.rows && area.row <= layout.rows - area.rows &&
           area.columns <= layout.columns && area.column <= layout.columns - area.columns;
}

/* Nothing is read yet: the block is like one that has been spilled. */
void lent_read(struct worker *worker, const struct order_message *message)
{
    const struct order *order = &message->order;
    struct placement placement = order->placement;
    if (!worker->settings.lent_files || placement.file >= LENT_FIRST_OUTPUT - LENT_FIRST_INPUT ||
        !lies_within(placement.area, message->file.layout)) {
        worker_give_up(worker, order->name.job, "it was not lent such an input");
        return;
    }
    worker_drop(worker, block_store_find(&worker->store, order->name));
    struct stored_block *block =
        block_store_add(&worker->store, order->name,
                        shape_bytes(matrix_area_shape(message->file.layout, placement.area)));
    block->lent = block->complete = true;
    block->lent_file = message->file;
    block->lent_file.descriptor = LENT_FIRST_INPUT + (int)placement.file;
    block->area = placement.area;
    control_report_arrival(worker, order->name, order->ticket);
    worker_wake(worker);
}

/* A block on its way to an output. */
struct write {
    struct result_writer writer; /* first, for scratch_write_result */
    struct block_name name;
    uint64_t ticket;
};

static bool write_block(struct disk_request *request)
{
    if (request->bytes != NULL)
        return result_writer_put(request->context, (const double *)request->bytes,
                                 request->size / (int64_t)sizeof(double), &request->error);
    return scratch_write_result(request);
}

static void write_next(struct worker *worker);

static void block_written(struct disk_request *request)
{
    struct worker *worker = request->worker;
    struct write write = *(struct write *)request->context;
    free(request->context);
    worker->writing = false;
    if (request->succeeded) {
        control_report_arrival(worker, write.name, write.ticket);
    } else if (request->bytes == NULL && request->checksum != request->block->checksum) {
        worker_lose(worker, request->block, request->error.message);
    } else {
        error_prefix(&request->error, "the output");
        worker_give_up(worker, write.name.job, request->error.message);
    }
    write_next(worker);
}

/* One at a time: a file system takes one writer to a file, and the others would spin. */
static void write_next(struct worker *worker)
{
    while (!worker->writing && worker->next_write < worker->writes.count) {
        const struct order_message *message = &worker->writes.items[worker->next_write++];
        struct stored_block *block = block_store_find(&worker->store, message->order.name);
        if (block == NULL || !block->complete || block->lent ||
            block->size != shape_bytes(message->order.shape))
            continue;
        struct write *write = memory_allocate(1, sizeof *write);
        *write = (struct write){.writer = {.file = message->file,
                                           .shape = message->order.shape,
                                           .first_row = message->order.placement.area.row},
                                .name = message->order.name,
                                .ticket = message->order.ticket};
        write->writer.file.descriptor = LENT_FIRST_OUTPUT + (int)message->order.placement.file;
        worker->writing = true;
        disk_submit(worker, (struct disk_request){
                                .block = block,
                                .run = write_block,
                                .ended = block_written,
                                .context = write,
                                .size = block->size,
                                .bytes = block_in_memory(block) ? block->buffer.bytes : NULL});
    }
    if (worker->next_write == worker->writes.count)
        lent_forget_writes(worker);
}

void lent_forget_writes(struct worker *worker)
{
    worker->writes.count = worker->next_write = 0;
}

void lent_write(struct worker *worker, const struct order_message *message)
{
    if (!worker->settings.lent_files ||
        message->order.placement.file >= LENT_DESCRIPTOR_END - LENT_FIRST_OUTPUT) {
        worker_give_up(worker, message->order.name.job, "it was not lent such an output");
        return;
    }
    *ARRAY_PUSH(&worker->writes) = *message;
    write_next(worker);
}
