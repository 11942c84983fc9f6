/* Giving finished drafts their names, so that neither a kill nor a power cut spoils a file. */
#pragma once

#include "formats/temporary.h"

enum {
    PUBLICATION_DRAFT_LIMIT = 3
};

/* Files that are of use only together. */
struct publication {
    struct draft *drafts[PUBLICATION_DRAFT_LIMIT];
    int count;
    /* If the targets lie in a directory that is yet to be made: its name. The drafts then lie
     * beside it. */
    const char *new_directory;
};

/* Puts all drafts in their targets' places, or none. A replaced file passes its mode on. If a file
 * is whole but cannot have its name, it is kept, and the message says where. */
bool publication_name(const struct publication *publication, struct error *error);

/* Waits until the new names are on disk. */
bool publication_flush(const struct publication *publication, struct error *error);
