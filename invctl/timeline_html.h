/* Fills the template timeline.html with a job's data. */
#pragma once

#include "invctl/timeline_spans.h"

#include <stdio.h>

/* `overview` is a DOCUMENT_TIMELINE. The caller checks the stream for errors. */
void timeline_html_write(FILE *stream, json_t *overview, const struct timeline_spans *spans);
