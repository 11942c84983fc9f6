#include "invctl/commands.h"
#include "invctl/follow.h"
#include "invctl/interrupt.h"
#include "invctl/request.h"
#include "invctl/summary.h"

#include <inttypes.h>

bool command_wait(const struct options *options, struct error *error)
{
    struct client_request request;
    if (!request_from_options(options, &request, error))
        return false;
    struct session *session = session_open(options, error);
    if (!session)
        return false;
    interrupt_says("interrupted, but job %" PRIu64 " goes on: stop it with 'invctl cancel %" PRIu64
                   "'",
                   request.job, request.job);
    bool done = follow_job(session, request, NULL, request_timeout(options), error);
    summary_conclude(options, session_document(session, DOCUMENT_REPORT), done);
    session_close(session);
    return done;
}
