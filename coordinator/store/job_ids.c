#include "coordinator/store/job_ids.h"

#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARKER "invgrid-last-job."

static const struct schema counter_schema =
    SCHEMA(struct id_counter, FIELD_UNSIGNED(struct id_counter, last),
           FIELD_TEXT(struct id_counter, boot));

void id_counter_put(struct database *database, const struct id_counter *counter)
{
    database_put(database, (struct entry_key){0, ENTRY_COUNTER, 0}, &counter_schema, counter);
}

bool id_counter_decode(struct bytes value, struct id_counter *counter)
{
    return codec_decode(value, &counter_schema, counter, &(struct error){0});
}

static uint64_t later(uint64_t first, uint64_t second)
{
    return first > second ? first : second;
}

void job_ids_see_name(struct job_ids *ids, const char *name)
{
    int64_t id;
    if (strncmp(name, MARKER, strlen(MARKER)) != 0 ||
        !text_parse_integer(name + strlen(MARKER), 0, INT64_MAX / 2, &id, &(struct error){0}))
        return;
    ids->has_marker = true;
    ids->marked = later(ids->marked, id);
}

void job_ids_recover(struct job_ids *ids, const struct id_counter *stored, uint64_t highest,
                     const char *boot)
{
    uint64_t last = later(later(ids->marked, highest), stored != NULL ? stored->last : 0);
    /* If the machine went down under a coordinator, both counts may have lost ids that clients
     * still hold: fewer than the log has pages. Without the counter, nobody knows whether it did.
     */
    bool doubtful =
        stored != NULL ? stored->boot[0] != '\0' && strcmp(stored->boot, boot) != 0 : last > 0;
    ids->counter.last = last + (doubtful ? DATABASE_LOG_PAGES : 0);
    text_copy(ids->counter.boot, sizeof ids->counter.boot, boot);
}

bool job_ids_mark(struct job_ids *ids, struct error *error)
{
    if (ids->directory == NULL || (ids->has_marker && ids->marked == ids->counter.last))
        return true;
    char *from = memory_format("%s/" MARKER "%" PRIu64, ids->directory, ids->marked);
    char *to = memory_format("%s/" MARKER "%" PRIu64, ids->directory, ids->counter.last);
    bool marked = ids->has_marker && rename(from, to) == 0;
    if (!marked) {
        int descriptor = open(to, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        marked = descriptor >= 0 && close(descriptor) == 0;
    }
    if (marked) {
        ids->has_marker = true;
        ids->marked = ids->counter.last;
    } else {
        error_format(error, STATUS_FAILED, "cannot create %s: %s", to, strerror(errno));
    }
    free(from);
    free(to);
    return marked;
}
