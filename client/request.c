#include "client/request.h"

#include "common/text.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The name guards against slips, not against malice: whoever holds the key is trusted. */
static void name_user(char name[NAME_SIZE])
{
    const char *known = getenv("USER");
    if (!known || !*known) {
        const struct passwd *entry = getpwuid(getuid());
        known = entry ? entry->pw_name : NULL;
    }
    if (known)
        text_copy(name, NAME_SIZE, known);
    else
        snprintf(name, NAME_SIZE, "uid %u", (unsigned)getuid());
}

struct client_request request_for_job(uint64_t job, bool force)
{
    struct client_request request = {.job = job, .force = force};
    name_user(request.user);
    return request;
}

bool request_send(struct session *session, enum client_frame type,
                  const struct client_request *request, struct error *error)
{
    return session_perform(session, &(struct exchange){.type = type, .message = request}, error);
}

bool request_withdraw(struct session *session, struct client_request job)
{
    job.force = true;
    return request_send(session, CLIENT_FORGET, &job, &(struct error){0});
}
