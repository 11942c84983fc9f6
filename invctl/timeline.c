#include "invctl/timeline.h"

#include "client/request.h"
#include "invctl/commit.h"
#include "invctl/timeline_html.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct timeline_page {
    const char *path;
    struct temp_output temp;
};

struct collector {
    struct session *session;
    struct timeline_spans spans;
};

static bool cannot_write(const char *path, struct error *error)
{
    return error_wrap(error, "cannot write %s", path);
}

static bool is_stdout(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* The extension keeps a slip like "-o A.npy" from replacing a matrix. */
static bool check_name(const char *path, struct error *error)
{
    struct stat status;
    const char *dot = strrchr(path, '.');
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, STATUS_BAD_INPUT, "%s is no file; name one like job.html", path);
    return (dot != NULL && strcasecmp(dot, ".html") == 0) ||
           error_set(error, STATUS_BAD_INPUT, "%s is no name for a page; end it with .html", path);
}

struct timeline_page *timeline_page_open(const char *path, struct error *error)
{
    if (!is_stdout(path) && !check_name(path, error))
        return NULL;
    struct timeline_page *page = memory_allocate(1, sizeof *page);
    page->path = path;
    page->temp.descriptor = -1;
    if (is_stdout(path) ||
        (temp_output_locate(&page->temp, path, error) && temp_output_create(&page->temp, error)))
        return page;
    cannot_write(path, error);
    timeline_page_close(page);
    return NULL;
}

static bool on_overview(void *owner, enum document_kind kind, struct error *error)
{
    (void)error;
    struct collector *collector = owner;
    timeline_spans_free(&collector->spans);
    timeline_spans_begin(&collector->spans,
                         json_object_get(session_document(collector->session, kind), "report"));
    return true;
}

static bool on_tasks(void *owner, enum client_frame type, const union client_message *message,
                     struct bytes payload, struct error *error)
{
    (void)message;
    struct collector *collector = owner;
    const struct timeline_task *tasks = payload.data;
    if (type != CLIENT_DOCUMENT || payload.size % sizeof *tasks != 0)
        return error_set(error, STATUS_FAILED, "the coordinator sent a broken list of tasks");
    for (size_t i = 0; i < payload.size / sizeof *tasks; i++)
        timeline_spans_add(&collector->spans, &tasks[i]);
    return true;
}

static bool write_page(struct timeline_page *page, json_t *overview,
                       const struct timeline_spans *spans, struct error *error)
{
    int descriptor = is_stdout(page->path) ? STDOUT_FILENO : page->temp.descriptor;
    FILE *stream = fdopen(dup(descriptor), "w");
    if (stream) {
        timeline_html_write(stream, overview, spans);
        bool written = !ferror(stream);
        if (fclose(stream) == 0 && written)
            return temporary_flush(descriptor, error) || cannot_write(page->path, error);
    }
    error_format(error, STATUS_FAILED, "%s", strerror(errno));
    return cannot_write(page->path, error);
}

bool timeline_page_draw(struct timeline_page *page, struct session *session, uint64_t job,
                        struct error *error)
{
    struct client_request request = request_for_job(job, false);
    struct collector collector = {.session = session};
    struct exchange exchange = {.type = CLIENT_TIMELINE,
                                .message = &request,
                                .redial_seconds = SESSION_REDIAL_SECONDS,
                                .owner = &collector,
                                .frame = on_tasks,
                                .document = on_overview};
    bool done =
        session_perform(session, &exchange, error) &&
        write_page(page, session_document(session, DOCUMENT_TIMELINE), &collector.spans, error);
    timeline_spans_free(&collector.spans);
    return done;
}

bool timeline_page_publish(struct timeline_page *page, struct error *error)
{
    return commit_file(is_stdout(page->path) ? NULL : &page->temp, page->path, error);
}

void timeline_page_close(struct timeline_page *page)
{
    if (page)
        temp_output_close(&page->temp);
    free(page);
}
