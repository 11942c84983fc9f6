#include "invctl/commands.h"

bool command_convert(const struct options *options, struct error *error)
{
    struct input_options reading = options_for_input(options, 0);
    struct output_options writing = options_for_output(options);
    return options_protect_inputs(options, options->output, error) &&
           formats_convert(options->operands[0], &reading, options->output, &writing, error);
}
