#include "invctl/document.h"

#include <stdio.h>

bool document_has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

bool document_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *document_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double document_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

int64_t document_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool document_job_ended(const json_t *report)
{
    return document_has(report, "exit_code");
}

void document_print(const json_t *document)
{
    json_dumpf(document, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}
