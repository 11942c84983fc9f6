#include "proto/key.h"

#include "common/file.h"
#include "common/memory.h"
#include "common/paths.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    KEY_DIGITS = 2 * KEY_SIZE
};

char *key_path(const char *option)
{
    const char *path = option != NULL ? option : getenv("INVGRID_KEY_FILE");
    return path != NULL && *path != '\0' ? memory_copy_text(path) : paths_default(PATH_KEY_FILE);
}

bool key_write_new(int descriptor, struct error *error)
{
    struct key key;
    char line[KEY_DIGITS + 1];
    if (getentropy(key.bytes, KEY_SIZE) != 0)
        return error_set(error, STATUS_FAILED, "no random bytes: %s", strerror(errno));
    for (size_t i = 0; i < KEY_SIZE; i++)
        snprintf(line + 2 * i, 3, "%02x", key.bytes[i]);
    line[KEY_DIGITS] = '\n';
    return file_write_at(descriptor, line, sizeof line, 0, error);
}

bool key_create(const char *path, struct error *error)
{
    if (access(path, F_OK) == 0)
        return true;
    if (!paths_make_parent(path, error))
        return false;
    char *draft = memory_format("%s.XXXXXX", path);
    int descriptor = mkstemp(draft);
    bool made = descriptor >= 0 ? key_write_new(descriptor, error)
                                : error_set(error, STATUS_FAILED, "%s", strerror(errno));
    /* Unlike rename, link never replaces a key that another process has just made. */
    if (made && (fsync(descriptor) != 0 || (link(draft, path) != 0 && errno != EEXIST)))
        made = error_set(error, STATUS_FAILED, "%s", strerror(errno));
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
    }
    free(draft);
    return made || error_wrap(error, "cannot create the key file %s", path);
}

bool key_load(const char *path, struct key *key, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_set(error, STATUS_BAD_INPUT,
                         "cannot read the key file %s: %s; copy the coordinator's key there, or "
                         "name it with --key-file",
                         path, strerror(errno));
    char line[KEY_DIGITS + 8] = "";
    size_t length = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    if (strspn(line, "0123456789abcdefABCDEF") != KEY_DIGITS ||
        KEY_DIGITS + strspn(line + KEY_DIGITS, " \r\n") != length)
        return error_set(error, STATUS_BAD_INPUT,
                         "%s is not a key file (%d hexadecimal digits); copy the coordinator's key",
                         path, KEY_DIGITS);
    for (size_t i = 0; i < KEY_SIZE; i++)
        key->bytes[i] = (unsigned char)(OPENSSL_hexchar2int(line[2 * i]) * 16 +
                                        OPENSSL_hexchar2int(line[2 * i + 1]));
    return true;
}
