#include "formats/format.h"

#include <stdlib.h>

static const struct {
    struct format format;
    const char *aliases[3];
} formats[] = {
    {{"npy", FAMILY_NPY, 0, false}, {NULL}},
    {{"csv", FAMILY_TABLE, ',', false}, {NULL}},
    {{"tsv", FAMILY_TABLE, '\t', false}, {"tab"}},
    {{"txt", FAMILY_TABLE, ' ', false}, {"dat", "text", "prn"}},
    {{"mtx", FAMILY_MARKET, 0, false}, {"mm"}},
    {{"raw", FAMILY_RAW, 0, false}, {"bin", "f64"}},
    {{"raw32", FAMILY_RAW, 0, true}, {"f32"}},
};

const struct format *format_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        bool found = strcasecmp(name, formats[i].format.name) == 0;
        for (size_t j = 0; j < COUNT_OF(formats[i].aliases) && formats[i].aliases[j]; j++)
            found = found || strcasecmp(name, formats[i].aliases[j]) == 0;
        if (found)
            return &formats[i].format;
    }
    return NULL;
}

static bool ends_in_gz(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot != NULL && strcasecmp(dot, ".gz") == 0;
}

bool format_choose(struct format_choice *choice, const char *name, const char *path,
                   struct error *error)
{
    char *stem = memory_copy_text(name ? name : path);
    choice->gzip = ends_in_gz(stem) || ends_in_gz(path);
    if (ends_in_gz(stem))
        *strrchr(stem, '.') = '\0';
    const char *dot = strrchr(stem, '.');
    choice->format = dot ? format_named(dot + 1) : name ? format_named(stem) : NULL;
    free(stem);
    return choice->format != NULL || name == NULL ||
           error_set(error, STATUS_BAD_INPUT, "the format '%s' is unknown; use " FORMAT_NAMES,
                     name);
}
