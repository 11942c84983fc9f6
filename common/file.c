#include "common/file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool file_read_at(int descriptor, void *bytes, int64_t size, int64_t offset, struct error *error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)bytes + done, size - done, offset + done);
        if (count > 0)
            done += count;
        else if (count == 0)
            return error_set(error, STATUS_FAILED, "the file ends too early");
        else if (errno != EINTR)
            return error_set(error, STATUS_FAILED, "cannot read: %s", strerror(errno));
    }
    return true;
}

bool file_write_at(int descriptor, const void *bytes, int64_t size, int64_t offset,
                   struct error *error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t count = pwrite(descriptor, (const char *)bytes + done, size - done, offset + done);
        if (count >= 0)
            done += count;
        else if (errno != EINTR)
            return error_set(error, STATUS_FAILED, "cannot write: %s", strerror(errno));
    }
    return true;
}
