#include "worker/core/lent.h"

#include <stdlib.h>

static bool lies_within(struct rectangle area, struct matrix_layout layout)
{
    return area.row >= 0 && area.column >= 0 && area.rows >= 0 && area.columns >= 0 &&
           layout.rows <= DIMENSION_LIMIT && layout.columns <= DIMENSION_LIMIT &&
           area.rows <= layout.rows && area.row <= layout.rows - area.rows &&
           area.columns <= layout.columns && area.column <= layout.columns - area.columns;
}

/* Nothing is read yet: the block is like one that has been spilled. */
void lent_read(struct lent_files *lent, const struct order_message *message)
{
    const struct order *order = &message->order;
    struct placement placement = order->placement;
    if (!lent->allowed || placement.file >= LENT_FIRST_OUTPUT - LENT_FIRST_INPUT ||
        !lies_within(placement.area, message->file.layout)) {
        reporter_give_up(lent->spill->reporter, order->name.attempt,
                         "it was not lent such an input", false);
        return;
    }
    struct stored_block *block =
        block_store_add(lent->spill->store, order->name,
                        shape_bytes(matrix_area_shape(message->file.layout, placement.area)));
    block->lent = true;
    block->lent_file = message->file;
    block->lent_file.descriptor = LENT_FIRST_INPUT + (int)placement.file;
    block->area = placement.area;
    block_store_fill(lent->spill->store, block, block->size);
    reporter_arrived(lent->spill->reporter, order->name, order->ticket);
}

/* A block on its way to an output. */
struct write {
    struct result_writer writer; /* first, for DISK_WRITE_OUTPUT */
    struct block_name name;
    uint64_t ticket;
};

static void write_next(struct lent_files *lent);

static void block_written(struct disk_request *request)
{
    struct lent_files *lent = request->owner;
    struct write write = *(struct write *)request->context;
    free(request->context);
    lent->writing = false;
    if (request->succeeded) {
        reporter_arrived(lent->spill->reporter, write.name, write.ticket);
    } else if (request->bytes == NULL && request->checksum != request->block->checksum) {
        spill_lose(lent->spill, request->block, request->error.message);
    } else {
        error_prefix(&request->error, "the output");
        reporter_give_up(lent->spill->reporter, write.name.attempt, request->error.message, false);
    }
    write_next(lent);
}

/* One at a time: a file system takes one writer to a file, and the others would spin. */
static void write_next(struct lent_files *lent)
{
    while (!lent->writing && lent->next_write < lent->writes.count) {
        const struct order_message *message = &lent->writes.items[lent->next_write++];
        struct stored_block *block = block_store_find(lent->spill->store, message->order.name);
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
        lent->writing = true;
        disk_queue_submit(
            lent->spill->disk,
            &(struct disk_request){.block = block,
                                   .operation = DISK_WRITE_OUTPUT,
                                   .owner = lent,
                                   .ended = block_written,
                                   .context = write,
                                   .size = block->size,
                                   .bytes = block_in_memory(block) ? block->buffer.bytes : NULL});
    }
    if (lent->next_write == lent->writes.count)
        lent_forget_writes(lent);
}

void lent_forget_writes(struct lent_files *lent)
{
    lent->writes.count = lent->next_write = 0;
}

void lent_write(struct lent_files *lent, const struct order_message *message)
{
    if (!lent->allowed ||
        message->order.placement.file >= LENT_DESCRIPTOR_END - LENT_FIRST_OUTPUT) {
        reporter_give_up(lent->spill->reporter, message->order.name.attempt,
                         "it was not lent such an output", false);
        return;
    }
    *ARRAY_PUSH(&lent->writes) = *message;
    write_next(lent);
}
