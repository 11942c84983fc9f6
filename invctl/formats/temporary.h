/* Files that no way of ending the process leaves behind. Descriptors are close-on-exec. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/types.h>

/* A nameless file in `directory`, or in the user's cache directory if that is NULL; or -1. */
int temporary_spool(const char *directory, struct error *error);

/* Fails if the file's disk lacks room for `bytes` more. */
bool temporary_check_room(int descriptor, int64_t bytes, struct error *error);

/* Makes the file `bytes` long, and claims that room where the file system can. */
bool temporary_reserve(int descriptor, int64_t bytes, struct error *error);

/* A file that is to become `target`. */
struct draft {
    int descriptor;
    char *target, *directory; /* symbolic links are resolved */
    char *name;               /* beside the target; not in use until it must be */
    pid_t janitor;            /* if not 0, removes `name` once `janitor_pipe` closes */
    int janitor_pipe;
};

/* Finds where `path` leads and checks that it may be written. Close the draft even if this fails.
 */
bool draft_locate(struct draft *draft, const char *path, struct error *error);

/* Creates a located draft's file, without a name if the file system can do that. */
bool draft_create(struct draft *draft, struct error *error);

/* What draft_create does where files must have names, as on NFS. */
bool draft_create_named(struct draft *draft, struct error *error);

/* Puts the file in its target's place, with the target's mode if there was one. */
bool draft_publish(struct draft *draft, struct error *error);
void draft_close(struct draft *draft);
