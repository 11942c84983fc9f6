#include "invctl/commands.h"
#include "invctl/remote.h"

bool command_shutdown(const struct options *options, struct error *error)
{
    return remote_command(options, CLIENT_SHUTDOWN, error);
}
