/* Numbers as people type and read them. Parsers take the whole text, and fail with
 * STATUS_BAD_INPUT and a message to which the caller prefixes the option's name. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* Returned by value, for `printf("%s", text_bytes(size).text)`. */
struct short_text {
    char text[32];
};

bool text_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                        struct error *error);

/* A finite number. */
bool text_parse_double(const char *text, double *value, struct error *error);

/* A positive number of bytes: "4096", "512M", "1.5G", "48GiB", in powers of 1024. */
bool text_parse_size(const char *text, int64_t *bytes, struct error *error);

struct short_text text_bytes(int64_t bytes);     /* "512 B", "1.5 GiB" */
struct short_text text_duration(double seconds); /* "12 ms", "7.6 s", "3 min 20 s", "5 h 42 min" */

enum {
    TEXT_ESCAPE_WIDTH = sizeof "\\xff" - 1
};

/* Copies as much of `text` as fits in `size` bytes with its terminator, and cuts no UTF-8 letter in
 * two. */
void text_copy(char *target, size_t size, const char *text);

/* Likewise for a name or other bytes from outside, to UTF-8 that is safe on a terminal. ASCII's
 * control characters become '?'. Other controls, and bytes that are not UTF-8, become \xNN, so that
 * names in another encoding stay distinct. Doing it twice changes nothing more. `target` must not
 * overlap `text`. */
void text_escape(char *target, size_t size, const char *text);

/* The whole of `text`, escaped so, as a new JSON string; null for NULL. */
json_t *text_json(const char *text);

/* For a message: replaces each byte of a control character, or that is not UTF-8, with '?'. */
void text_make_printable(char *text);
