#include "invctl/commands.h"
#include "invctl/request.h"

bool command_cancel(const struct options *options, struct error *error)
{
    return request_command(options, CLIENT_CANCEL, error);
}
