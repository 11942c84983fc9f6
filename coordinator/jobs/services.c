#include "coordinator/jobs/services.h"

#include "common/machine.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    CONNECTION_BUFFER_LIMIT = 8 * CHUNK_SIZE,
    CROWDED_BYTES = 16 << 20
};

double services_time(const struct services *services)
{
    return services->clock_offset + machine_seconds();
}

void services_wake(struct services *services)
{
    services->wake(services);
}

void services_tell(struct services *services, struct event event)
{
    event.now = machine_seconds();
    scheduler_step(services->scheduler, &event);
    services_wake(services);
}

void services_report(struct services *services, uint32_t worker, const struct report *report)
{
    services_tell(services,
                  (struct event){.kind = EVENT_REPORT, .worker = worker, .report = report});
}

void services_log_event(struct services *services, uint64_t job, const char *format, ...)
{
    struct logged_event *event = &services->events[services->event_count++ % EVENT_LOG_LIMIT];
    *event = (struct logged_event){.time = services_time(services), .job = job};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event->text, sizeof event->text, format, arguments);
    va_end(arguments);
    if (job != 0)
        log_info(&services->log, "job %" PRIu64 ": %s", job, event->text);
    else
        log_info(&services->log, "%s", event->text);
}

int64_t services_allowance(const struct services *services)
{
    return services->buffered < CROWDED_BYTES ? CONNECTION_BUFFER_LIMIT : CHUNK_SIZE;
}
