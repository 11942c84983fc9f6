#include "invctl/commands.h"
#include "invctl/request.h"

bool command_shutdown(const struct options *options, struct error *error)
{
    return request_command(options, CLIENT_SHUTDOWN, error);
}
