#include "invctl/progress.h"

#include "common/machine.h"
#include "common/text.h"
#include "invctl/document.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 20
};

static const double REDRAW_SECONDS = 0.1;

struct terminal_size progress_terminal_size(int descriptor)
{
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
        return (struct terminal_size){24, 80};
    return (struct terminal_size){size.ws_row, size.ws_col};
}

struct progress progress_begin(void)
{
    const char *terminal = getenv("TERM");
    double now = machine_seconds();
    return (struct progress){.enabled = isatty(STDERR_FILENO) &&
                                        !(terminal && strcmp(terminal, "dumb") == 0),
                             .began_at = now,
                             .drawn_at = now};
}

/* A negative `seconds_left` is unknown. */
static struct progress_text bar(double share, const char *detail, double seconds_left)
{
    share = fmin(fmax(share, 0), 1);
    char cells[BAR_WIDTH + 1] = {0};
    memset(cells, '-', BAR_WIDTH);
    memset(cells, '#', (size_t)(share * BAR_WIDTH));
    char left[48] = "";
    if (seconds_left >= 0)
        snprintf(left, sizeof left, ", %s left", text_duration(seconds_left).text);
    struct progress_text line;
    snprintf(line.text, sizeof line.text, "[%s] %3d%%  %.160s%s", cells, (int)(share * 100), detail,
             left);
    return line;
}

struct progress_text progress_of_job(const json_t *report)
{
    char detail[160];
    double uploaded = document_number(report, "uploaded");
    if (uploaded < 1)
        snprintf(detail, sizeof detail, "%d%% uploaded", (int)(uploaded * 100));
    else if (document_has(report, "waiting_for"))
        snprintf(detail, sizeof detail, "waiting for %s", document_text(report, "waiting_for"));
    else
        snprintf(detail, sizeof detail, "%.0f GFLOP/s", document_number(report, "gflops"));
    return bar(document_number(report, "progress"), detail,
               document_has(report, "seconds_left") ? document_number(report, "seconds_left") : -1);
}

static bool is_due(const struct progress *progress)
{
    return progress->enabled && machine_seconds() - progress->drawn_at >= REDRAW_SECONDS;
}

static void draw(struct progress *progress, const char *what, struct progress_text line)
{
    /* A line that wrapped could not be drawn over. */
    int room = progress_terminal_size(STDERR_FILENO).columns - (int)strlen(what) - 2;
    fprintf(stderr, "\r%s %.*s\033[K", what, room > 0 ? room : 0, line.text);
    progress->visible = true;
    progress->drawn_at = machine_seconds();
}

void progress_show_bytes(struct progress *progress, const char *what, int64_t done, int64_t total)
{
    if (!is_due(progress) || done == 0)
        return;
    double rate = (double)done / (machine_seconds() - progress->began_at);
    char detail[48];
    snprintf(detail, sizeof detail, "%s/s", text_bytes((int64_t)rate).text);
    draw(progress, what, bar((double)done / (double)total, detail, (double)(total - done) / rate));
}

void progress_show_job(struct progress *progress, const json_t *report)
{
    if (is_due(progress))
        draw(progress, document_text(report, "operation"), progress_of_job(report));
}

void progress_end(struct progress *progress)
{
    if (progress->visible)
        fputs("\r\033[K", stderr);
    progress->visible = false;
}
