#include "invctl/commands.h"
#include "invctl/request.h"
#include "invctl/timeline.h"

bool command_timeline(const struct options *options, struct error *error)
{
    struct client_request request;
    struct timeline_page *page = NULL;
    struct session *session = NULL;
    bool done = request_from_options(options, &request, error) &&
                (page = timeline_page_open(options->output, error)) &&
                (session = session_open(options, error)) &&
                timeline_page_draw(page, session, request.job, error) &&
                timeline_page_publish(page, error);
    session_close(session);
    timeline_page_close(page);
    return done;
}
