/* The cluster key: 32 random bytes, kept in a file as one line of hexadecimal digits. */
#pragma once

#include "common/error.h"

enum {
    KEY_SIZE = 32
};

struct key {
    unsigned char bytes[KEY_SIZE];
};

/* `option` unless it is NULL, else $INVGRID_KEY_FILE, else the default. The caller frees it. */
char *key_path(const char *option);

/* Makes the file, with mode 0600, and its directory. It appears whole or not at all. A file that is
 * already there is left as it is, and that is no error. */
bool key_create(const char *path, struct error *error);

/* Writes a fresh key to an empty file. */
bool key_write_new(int descriptor, struct error *error);

/* Fails with STATUS_BAD_INPUT. */
bool key_load(const char *path, struct key *key, struct error *error);
