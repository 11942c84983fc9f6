#include "invctl/commands.h"
#include "invctl/follow.h"
#include "invctl/request.h"

struct description {
    struct client_request *request;
    struct job_request job;
};

static bool on_frame(void *owner, enum client_frame type, const union client_message *message,
                     struct bytes payload, struct error *error)
{
    (void)payload;
    (void)error;
    struct description *description = owner;
    if (type == CLIENT_IDENTITY)
        description->request->token = message->identity.token;
    if (type == CLIENT_DESCRIPTION)
        description->job = message->description;
    return true;
}

bool command_fetch(const struct options *options, struct error *error)
{
    struct client_request request;
    if (!request_from_options(options, &request, error))
        return false;
    struct description description = {.request = &request};
    struct exchange describe = {.type = CLIENT_DESCRIBE,
                                .message = &request,
                                .redial_seconds = SESSION_REDIAL_SECONDS,
                                .owner = &description,
                                .frame = on_frame};
    struct outputs outputs = {0};
    struct session *session = session_open(options, error);
    bool done = session && session_perform(session, &describe, error) &&
                job_check(&description.job, error) &&
                outputs_prepare(&outputs, options, &description.job, error) &&
                outputs_open(&outputs, &description.job,
                             session_document(session, DOCUMENT_METADATA), error) &&
                follow_and_fetch(session, request, &outputs, error);
    outputs_close(&outputs);
    session_close(session);
    return done;
}
