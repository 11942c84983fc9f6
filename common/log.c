#include "common/log.h"

#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

__attribute__((format(printf, 3, 0))) static void
write_line(const struct log *log, const char *level, const char *format, va_list arguments)
{
    struct timespec now;
    struct tm parts;
    char date[32], message[2 * ERROR_MESSAGE_SIZE];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    vsnprintf(message, sizeof message, format, arguments);
    text_make_printable(message);
    fprintf(stderr, "%s.%03ldZ %s: %s%s\n", date, now.tv_nsec / 1000000, log->source, level,
            message);
}

void log_info(const struct log *log, const char *format, ...)
{
    if (log->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(log, "", format, arguments);
    va_end(arguments);
}

void log_warning(const struct log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(log, "warning: ", format, arguments);
    va_end(arguments);
}
