/* The queue of what the driver must do. */
#include "coordinator/schedule/state.h"

#include <stdarg.h>
#include <stdio.h>

struct action *action_add(struct scheduler *scheduler, enum action_kind kind, uint64_t attempt,
                          uint32_t worker)
{
    struct action *action = ARRAY_PUSH(&scheduler->actions);
    *action = (struct action){.kind = kind, .worker = worker, .attempt = attempt};
    return action;
}

struct order *action_order(struct sched_attempt *attempt, uint32_t worker, enum order_kind kind)
{
    attempt->participants[worker].involved = true;
    struct order *order = &action_add(attempt->scheduler, ACTION_ORDER, attempt->id, worker)->order;
    order->kind = kind;
    order->name.attempt = attempt->id;
    return order;
}

void action_note(struct scheduler *scheduler, uint64_t attempt, const char *format, ...)
{
    struct action *action = action_add(scheduler, ACTION_NOTE, attempt, NODE_COORDINATOR);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action->text, sizeof action->text, format, arguments);
    va_end(arguments);
}

bool scheduler_next_action(struct scheduler *scheduler, struct action *action)
{
    if (scheduler->taken_actions == scheduler->actions.count) {
        scheduler->taken_actions = scheduler->actions.count = 0;
        return false;
    }
    *action = scheduler->actions.items[scheduler->taken_actions++];
    return true;
}
