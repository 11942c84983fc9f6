/* Files that no way of ending the process leaves behind. Descriptors are close-on-exec. */
#pragma once

#include "common/error.h"
#include "formats/cleanup_process.h"

#include <stdint.h>

/* A hidden path in `directory` that nothing has yet. It ends like `model`, unless that is NULL. */
char *temporary_name(const char *directory, const char *model);

/* A nameless file in `directory`, or in the user's cache directory if that is NULL; or -1. */
int temporary_spool(const char *directory, struct error *error);

/* Fails if the file's disk lacks room for `bytes` more, or no file may be that large. */
bool temporary_check_room(int descriptor, int64_t bytes, struct error *error);

/* Makes the file `bytes` long, and claims that room where the file system can. */
bool temporary_reserve(int descriptor, int64_t bytes, struct error *error);

/* Waits until a file or a directory is on its disk, if it has one. */
bool temporary_flush(int descriptor, struct error *error);

/* A file that is to become `target` (see publish.h). */
struct temp_output {
    int descriptor;
    char *target, *directory;       /* symbolic links are resolved */
    bool durable;                   /* it must outlast a power cut; set by temp_output_locate */
    char *name;                     /* only where files must have one */
    struct cleanup_process cleanup; /* removes `name` */
};

/* Finds where `path` leads and checks that a rename can put a file there. Close the temporary
 * output even if this fails. */
bool temp_output_locate(struct temp_output *temp, const char *path, struct error *error);

/* The same for a file in a directory that is yet to be made. The temporary output lies beside that.
 */
bool temp_output_locate_in_new_directory(struct temp_output *temp, const char *path,
                                         struct error *error);

/* Creates a located temporary output's file, without a name if the file system can do that. */
bool temp_output_create(struct temp_output *temp, struct error *error);

/* What temp_output_create does where files must have names, as on NFS. */
bool temp_output_create_named(struct temp_output *temp, struct error *error);

/* Waits until the contents are written out, which is the long part of a flush. */
bool temp_output_finish(const struct temp_output *temp, struct error *error);

void temp_output_close(struct temp_output *temp);
