#include "invctl/outputs.h"

#include "common/machine.h"
#include "invctl/formats/temporary.h"
#include "invctl/interrupt.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *working_path(const struct outputs *outputs, int index)
{
    return outputs->stand_ins[index] ? outputs->stand_ins[index] : outputs->paths[index];
}

static bool check_directory(const char *directory, bool *exists, struct error *error)
{
    struct stat status;
    *exists = lstat(directory, &status) == 0;
    if (strcmp(directory, "-") == 0 ||
        (*exists && (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode))))
        return error_set(error, STATUS_BAD_INPUT,
                         "factor writes three files, and %s is no directory; name one with -o",
                         directory);
    if (*exists)
        return true;
    struct draft probe;
    bool possible = draft_locate(&probe, directory, error);
    draft_close(&probe);
    return possible ||
           error_set(error, STATUS_BAD_INPUT, "cannot make %s: %s; choose another output",
                     directory, error->message);
}

static bool name_factors(struct outputs *outputs, bool inverses, struct error *error)
{
    const struct options *options = outputs->options;
    const char *names[JOB_OUTPUTS] = {inverses ? "Linv" : "L", inverses ? "Uinv" : "U", "p"};
    const char *extension = options->output_format ? options->output_format : "npy";
    char *directory = memory_copy_text(options->output);
    for (size_t end = strlen(directory); end > 1 && directory[end - 1] == '/'; end--)
        directory[end - 1] = '\0';
    bool exists;
    bool usable = check_directory(directory, &exists, error);
    for (outputs->count = 0; outputs->count < JOB_OUTPUTS; outputs->count++) {
        const char *name = names[outputs->count];
        outputs->paths[outputs->count] = memory_format("%s/%s.%s", directory, name, extension);
        if (!exists)
            outputs->stand_ins[outputs->count] =
                memory_format("%s.%08" PRIx32 ".%s.%s", directory, (uint32_t)machine_random_id(),
                              name, extension);
    }
    free(directory);
    return usable;
}

static bool prepare_page(struct outputs *outputs, struct error *error)
{
    const struct options *options = outputs->options;
    if (strcmp(options->timeline, options->output) == 0 ||
        options_same_file(options->timeline, options->output))
        return error_set(error, STATUS_BAD_INPUT,
                         "--timeline and -o name one file; choose another for the page");
    if (options->json && strcmp(options->timeline, "-") == 0)
        return error_set(error, STATUS_BAD_INPUT,
                         "--json and '--timeline -' both need stdout; write the page to a file");
    return options_protect_inputs(options, options->timeline, error) &&
           (outputs->page = timeline_page_open(options->timeline, error));
}

bool outputs_prepare(struct outputs *outputs, const struct options *options,
                     const struct job_request *request, struct error *error)
{
    *outputs = (struct outputs){.options = options};
    if (options->json && strcmp(options->output, "-") == 0)
        return error_set(error, STATUS_BAD_INPUT,
                         "--json and '-o -' both need stdout; write the result to a file");
    if (request->operation != OPERATION_FACTOR)
        outputs->paths[outputs->count++] = memory_copy_text(options->output);
    else if (!name_factors(outputs, request->inverse_factors, error))
        return false;
    struct output_options how = options_for_output(options);
    for (int i = 0; i < outputs->count; i++)
        if (!options_protect_inputs(options, outputs->paths[i], error) ||
            !matrix_output_check(working_path(outputs, i), &how, error))
            return false;
    return !options->timeline || prepare_page(outputs, error);
}

static void close_matrices(struct outputs *outputs)
{
    for (int i = 0; i < outputs->count; i++) {
        matrix_output_close(outputs->matrices[i]);
        outputs->matrices[i] = NULL;
    }
}

bool outputs_reopen(struct outputs *outputs, struct error *error)
{
    close_matrices(outputs);
    struct output_options how = options_for_output(outputs->options);
    for (int i = 0; i < outputs->count; i++) {
        outputs->matrices[i] =
            matrix_output_open(working_path(outputs, i), &how, outputs->layouts[i],
                               json_array_get(outputs->looks, i), error);
        if (!outputs->matrices[i])
            return false;
    }
    return true;
}

bool outputs_open(struct outputs *outputs, const struct job_request *request, json_t *looks,
                  struct error *error)
{
    job_outputs(request, outputs->layouts);
    outputs->looks = json_incref(looks);
    return outputs_reopen(outputs, error);
}

static bool move_into_directory(const struct outputs *outputs, struct error *error)
{
    bool moved = mkdir(outputs->options->output, ACCESSPERMS) == 0 || errno == EEXIST;
    for (int i = 0; i < outputs->count && moved; i++)
        moved = rename(outputs->stand_ins[i], outputs->paths[i]) == 0;
    return moved || error_set(error, STATUS_FAILED, "cannot write to %s: %s",
                              outputs->options->output, strerror(errno));
}

/* Writing to a pipe can take any time, and cannot be undone anyway. */
static bool is_stream(const char *path)
{
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool outputs_publish(struct outputs *outputs, struct session *session, uint64_t job,
                     struct error *error)
{
    for (int i = 0; i < outputs->count; i++)
        if (!matrix_output_finish(outputs->matrices[i], error))
            return false;
    if (outputs->page && !timeline_page_draw(outputs->page, session, job, error))
        return false;
    if (!is_stream(outputs->paths[0]))
        interrupt_ignore();
    for (int i = 0; i < outputs->count; i++)
        if (!matrix_output_publish(outputs->matrices[i], error))
            return false;
    interrupt_ignore();
    return (!outputs->stand_ins[0] || move_into_directory(outputs, error)) &&
           (!outputs->page || timeline_page_publish(outputs->page, error));
}

void outputs_close(struct outputs *outputs)
{
    close_matrices(outputs);
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->stand_ins[i])
            unlink(outputs->stand_ins[i]);
        free(outputs->stand_ins[i]);
        free(outputs->paths[i]);
    }
    json_decref(outputs->looks);
    timeline_page_close(outputs->page);
}
