#include "common/text.h"
#include "invctl/commands.h"
#include "invctl/interrupt.h"
#include "invctl/remote.h"

#include <string.h>

bool command_drain(const struct options *options, struct error *error)
{
    struct client_request request = request_for_job(0, false);
    if (strlen(options->operands[0]) >= sizeof request.worker)
        return error_set(error, STATUS_BAD_INPUT,
                         "no worker has so long a name; 'invctl status' lists the workers");
    text_copy(request.worker, sizeof request.worker, options->operands[0]);
    struct session *session = remote_connect(options, error);
    if (!session)
        return false;
    interrupt_says("interrupted; the hand-over goes on, and 'invctl status' shows it");
    struct exchange exchange = {.type = CLIENT_DRAIN,
                                .message = &request,
                                .redial_seconds = SESSION_REDIAL_SECONDS,
                                .timeout = remote_timeout(options)};
    bool done = session_perform(session, &exchange, error);
    session_close(session);
    if (!done && error->status == STATUS_NO_ANSWER)
        error_format(error, error->status, "%s; the hand-over may still be going on",
                     error->message);
    return done;
}
