#include "invctl/request.h"

#include "common/text.h"

#include <float.h>
#include <pwd.h>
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

bool request_from_options(const struct options *options, struct client_request *request,
                          struct error *error)
{
    int64_t job = 0;
    if (options->operand_count > 0 &&
        !text_parse_integer(options->operands[0], 1, INT64_MAX, &job, error))
        return error_set(error, STATUS_BAD_INPUT,
                         "'%s' is not a job's number; 'invctl status' lists the jobs",
                         options->operands[0]);
    *request = request_for_job(job, options->force);
    return true;
}

bool request_send(struct session *session, enum client_frame type,
                  const struct client_request *request, struct error *error)
{
    return session_perform(session, &(struct exchange){.type = type, .message = request}, error);
}

bool request_command(const struct options *options, enum client_frame type, struct error *error)
{
    struct client_request request;
    if (!request_from_options(options, &request, error))
        return false;
    struct session *session = session_open(options, error);
    bool done = session && request_send(session, type, &request, error);
    session_close(session);
    return done;
}

double request_timeout(const struct options *options)
{
    return options->timeout < 0 ? 0 : options->timeout + DBL_MIN;
}
