/* Errors as values. A function that can fail returns false and fills in its `struct error`. */
#pragma once

#include <stdbool.h>

/* The values are the programs' exit codes. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_INPUT = 2,
    STATUS_SINGULAR = 3,
    STATUS_INACCURATE = 4,
    STATUS_NO_ANSWER = 5,
    STATUS_CANCELLED = 6,
    STATUS_INTERRUPTED = 130,
};

enum {
    ERROR_MESSAGE_SIZE = 512
};

struct error {
    enum status status;
    char message[ERROR_MESSAGE_SIZE]; /* one line: the cause, then the next step */
};

__attribute__((format(printf, 3, 4))) void error_format(struct error *error, enum status status,
                                                        const char *format, ...);

/* Puts "context: " before the message. */
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *error, const char *format,
                                                        ...);

/* Both yield false, for `return error_set(error, STATUS_BAD_INPUT, "...")`. */
#define error_set(...) (error_format(__VA_ARGS__), error_false())
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}
