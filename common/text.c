#include "common/text.h"

#include "common/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/asn1.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char size_prefixes[] = "KMGTPE";

bool text_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                        struct error *error)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || errno != 0 || number < least || number > most)
        return error_set(error, STATUS_BAD_INPUT,
                         "'%s' is not a whole number from %" PRId64 " to %" PRId64, text, least,
                         most);
    *value = number;
    return true;
}

bool text_parse_double(const char *text, double *value, struct error *error)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end != '\0' || !isfinite(number))
        return error_set(error, STATUS_BAD_INPUT, "'%s' is not a finite number", text);
    *value = number;
    return true;
}

bool text_parse_size(const char *text, int64_t *bytes, struct error *error)
{
    char *end;
    double size = strtod(text, &end);
    const char *prefix = *end ? strchr(size_prefixes, toupper((unsigned char)*end)) : NULL;
    if (prefix != NULL) {
        size = ldexp(size, 10 * (int)(prefix - size_prefixes + 1));
        end += end[1] == 'i' ? 2 : 1;
    }
    if (*end == 'B' || *end == 'b')
        end++;
    if (*end != '\0' || strpbrk(text, "xX") != NULL || !(size >= 1 && size < 0x1p62))
        return error_set(error, STATUS_BAD_INPUT, "'%s' is not a size like 512M or 48G", text);
    *bytes = (int64_t)size;
    return true;
}

__attribute__((format(printf, 1, 2))) static struct short_text format_short(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct short_text text_bytes(int64_t bytes)
{
    if (bytes < 1024)
        return format_short("%" PRId64 " B", bytes);
    double size = (double)bytes / 1024;
    const char *prefix = size_prefixes;
    for (; size >= 1023.5; prefix++)
        size /= 1024;
    return format_short("%.*f %ciB", size < 99.95 ? 1 : 0, size, *prefix);
}

struct short_text text_duration(double seconds)
{
    if (seconds < 0.9995)
        return format_short("%.0f ms", seconds * 1000);
    if (seconds < 59.95)
        return format_short("%.1f s", seconds);
    double whole = round(seconds), minutes = round(seconds / 60);
    if (whole < 3600)
        return format_short("%.0f min %.0f s", floor(whole / 60), fmod(whole, 60));
    return format_short("%.0f h %.0f min", floor(minutes / 60), fmod(minutes, 60));
}

/* The bytes of the UTF-8 letter that `text` begins with; 0 if it begins with none. */
static size_t letter_length(const char *text, unsigned long *code)
{
    int length = UTF8_getc((const unsigned char *)text, (int)strnlen(text, 4), code);
    return length > 0 && *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff) ? length : 0;
}

/* Likewise, but 0 for a control character too. */
static size_t printable_length(const char *text)
{
    unsigned long code;
    size_t length = letter_length(text, &code);
    return length > 0 && code >= ' ' && (code < 0x7f || code >= 0xa0) ? length : 0;
}

void text_copy(char *target, size_t size, const char *text)
{
    size_t length = 0;
    for (unsigned long code; text[length] != '\0';) {
        size_t letter = letter_length(text + length, &code);
        size_t next = length + (letter > 0 ? letter : 1);
        if (next >= size)
            break;
        length = next;
    }
    memmove(target, text, length);
    target[length] = '\0';
}

void text_escape(char *target, size_t size, const char *text)
{
    for (size_t used = 0;;) {
        size_t letter = printable_length(text);
        bool beyond_ascii = (unsigned char)*text >= 0x80;
        size_t width = letter > 0 ? letter : beyond_ascii ? TEXT_ESCAPE_WIDTH : 1;
        target[used] = '\0';
        if (*text == '\0' || used + width >= size)
            return;
        if (letter > 0)
            memcpy(target + used, text, letter);
        else if (beyond_ascii)
            snprintf(target + used, width + 1, "\\x%02x", (unsigned char)*text);
        else
            target[used] = '?';
        used += width;
        text += letter > 0 ? letter : 1;
    }
}

json_t *text_json(const char *text)
{
    if (text == NULL)
        return json_null();
    size_t size = TEXT_ESCAPE_WIDTH * strlen(text) + 1;
    char *escaped = memory_allocate(size, 1);
    text_escape(escaped, size, text);
    json_t *value = json_string(escaped);
    free(escaped);
    return value;
}

void text_make_printable(char *text)
{
    while (*text != '\0') {
        size_t letter = printable_length(text);
        if (letter == 0)
            *text++ = '?';
        text += letter;
    }
}
