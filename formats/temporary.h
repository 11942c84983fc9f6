/* Files that no way of ending the process leaves behind. Descriptors are close-on-exec. */
#pragma once

#include "common/error.h"
#include "formats/janitor.h"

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
struct draft {
    int descriptor;
    char *target, *directory; /* symbolic links are resolved */
    bool durable;             /* it must outlast a power cut; set by draft_locate */
    char *name;               /* only where files must have one */
    struct janitor janitor;   /* removes `name` */
};

/* Finds where `path` leads and checks that a rename can put a file there. Close the draft even if
 * this fails. */
bool draft_locate(struct draft *draft, const char *path, struct error *error);

/* The same for a file in a directory that is yet to be made. The draft lies beside that. */
bool draft_locate_in_new_directory(struct draft *draft, const char *path, struct error *error);

/* Creates a located draft's file, without a name if the file system can do that. */
bool draft_create(struct draft *draft, struct error *error);

/* What draft_create does where files must have names, as on NFS. */
bool draft_create_named(struct draft *draft, struct error *error);

/* Waits until the contents are written out, which is the long part of a flush. */
bool draft_finish(const struct draft *draft, struct error *error);

void draft_close(struct draft *draft);
