/* A job's timeline as one self-contained HTML page. */
#pragma once

#include "client/session.h"

struct timeline_page;

/* Prepares a nameless file beside `path`, which ends in .html; "-" is stdout. Returns NULL on
 * failure. */
struct timeline_page *timeline_page_open(const char *path, struct error *error);

/* Asks for the job's tasks and writes the page. */
bool timeline_page_draw(struct timeline_page *page, struct session *session, uint64_t job,
                        struct error *error);

/* See commit_file. */
bool timeline_page_publish(struct timeline_page *page, struct error *error);
void timeline_page_close(struct timeline_page *page);
