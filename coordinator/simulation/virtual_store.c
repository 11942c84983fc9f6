/* A virtual machine's blocks, with its memory and disk accounts. */
#include "coordinator/simulation/world.h"

#include <stdlib.h>

static struct virtual_block **list_of(const struct simulation *world, uint32_t number,
                                      struct block_name name)
{
    struct machine *machine = world_machine(world, number);
    while (machine->shelves.count < name.attempt) {
        const struct plan *plan = world_job(world, machine->shelves.count + 1)->public->plan;
        *ARRAY_PUSH(&machine->shelves) =
            memory_allocate(plan->blocks.count + plan->chains.count, sizeof(void *));
    }
    size_t states =
        name.position > 0 ? world_job(world, name.attempt)->public->plan->blocks.count : 0;
    return &machine->shelves.items[name.attempt - 1][states + name.index];
}

struct virtual_block *virtual_store_find(const struct simulation *world, uint32_t number,
                                         struct block_name name)
{
    struct virtual_block *block = *list_of(world, number, name);
    while (block != NULL &&
           (block->name.position != name.position || block->name.version != name.version))
        block = block->next;
    return block;
}

void virtual_store_spill(struct machine *machine, struct virtual_block *block)
{
    if (!block->in_memory)
        return;
    block->in_memory = false;
    machine->memory -= block->bytes;
    if (!block->on_disk) {
        block->on_disk = true;
        machine->disk += block->bytes;
        machine->usage.spill_bytes += (double)block->bytes;
        machine->usage.peak_disk = larger(machine->usage.peak_disk, machine->disk);
    }
}

static struct virtual_block *least_recently_used(const struct machine *machine)
{
    struct virtual_block *oldest = NULL;
    for (size_t i = 0; i < machine->blocks.count; i++) {
        struct virtual_block *block = machine->blocks.items[i];
        if (block->in_memory && (oldest == NULL || block->used_at < oldest->used_at))
            oldest = block;
    }
    return oldest;
}

void virtual_store_use(struct simulation *world, uint32_t number, struct virtual_block *block)
{
    struct machine *machine = world_machine(world, number);
    block->used_at = world->now;
    if (block->in_memory)
        return;
    while (machine->memory > 0 && machine->memory > machine->hardware.memory - block->bytes)
        virtual_store_spill(machine, least_recently_used(machine));
    block->in_memory = true;
    machine->memory += block->bytes;
    machine->usage.spill_bytes += block->on_disk ? (double)block->bytes : 0;
    machine->usage.peak_memory = larger(machine->usage.peak_memory, machine->memory);
}

struct virtual_block *virtual_store_add(struct simulation *world, uint32_t number,
                                        struct block_name name, int64_t bytes)
{
    struct virtual_block **list = list_of(world, number, name);
    struct virtual_block *block = memory_allocate(1, sizeof *block);
    *block = (struct virtual_block){.next = *list, .name = name, .bytes = bytes};
    *list = block;
    struct machine *machine = world_machine(world, number);
    *ARRAY_PUSH(&machine->blocks) = block;
    machine->held += bytes;
    machine->usage.peak_held = larger(machine->usage.peak_held, machine->held);
    virtual_store_use(world, number, block);
    return block;
}

static void remove_from(struct virtual_block **blocks, size_t *count, struct virtual_block *block)
{
    size_t place = *count - 1;
    while (blocks[place] != block)
        place--;
    blocks[place] = blocks[--*count];
}

void virtual_store_end_fetch(struct machine *machine, struct virtual_block *block)
{
    if (block->fetch != 0)
        remove_from(machine->fetches.items, &machine->fetches.count, block);
    block->fetch = 0;
}

void virtual_store_drop(struct simulation *world, uint32_t number, struct virtual_block *block)
{
    if (block == NULL)
        return;
    struct machine *machine = world_machine(world, number);
    struct virtual_block **link = list_of(world, number, block->name);
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    virtual_store_end_fetch(machine, block);
    remove_from(machine->blocks.items, &machine->blocks.count, block);
    machine->memory -= block->in_memory ? block->bytes : 0;
    machine->disk -= block->on_disk ? block->bytes : 0;
    machine->held -= block->bytes;
    free(block);
}

bool virtual_store_verify(struct simulation *world, uint32_t number, struct virtual_block *block)
{
    if (!block->damaged)
        return true;
    world_report(world, number, &(struct report){.kind = REPORT_LOST, .name = block->name});
    virtual_store_drop(world, number, block);
    return false;
}
