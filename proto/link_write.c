/* Small frames gather as plain bytes and are sealed together. A payload is sealed from where it
 * lies, so its owner never waits for the network. */
#include "proto/link_private.h"

#include <assert.h>
#include <string.h>

enum {
    CONGESTION_BYTES = 64 << 10
};

static bool can_seal(const struct link *link)
{
    return link->stage >= STAGE_VERSION && link->stage != STAGE_ENDED;
}

/* The reading side then meets the end of the stream, and reports it after any frames before it. */
static void give_up_writing(struct link *link)
{
    link->output.failed = true;
    shutdown(link->descriptor, SHUT_RDWR);
}

static void seal(struct link *link, struct bytes payload)
{
    struct link_output *output = &link->output;
    if (output->sent > 0 && output->sent >= output->sealed.count - output->sent) {
        output->sealed.count -= output->sent;
        memmove(output->sealed.items, output->sealed.items + output->sent, output->sealed.count);
        output->sent = 0;
    }
    if (!output->failed && !(tls_write(link->tls, output->plain.items, output->plain.count) &&
                             tls_write(link->tls, payload.data, payload.size)))
        give_up_writing(link);
    output->plain.count = 0;
}

void link_send_payload(struct link *link, unsigned type, const struct schema *schema,
                       const void *value, struct bytes payload)
{
    if (link->stage >= STAGE_FINISHING)
        return;
    codec_buffer *plain = &link->output.plain;
    size_t start = plain->count;
    codec_append(plain, (unsigned char[FRAME_HEADER_SIZE]){[8] = type}, FRAME_HEADER_SIZE);
    if (schema != NULL)
        codec_encode(plain, schema, value);
    size_t size = plain->count - start - FRAME_HEADER_SIZE;
    assert(size <= LINK_MESSAGE_LIMIT && payload.size <= LINK_PAYLOAD_LIMIT);
    const uint32_t sizes[] = {htonl(size), htonl(payload.size)};
    memcpy(plain->items + start, sizes, sizeof sizes);
    if (payload.size > 0 && can_seal(link))
        seal(link, payload);
    else
        codec_append(plain, payload.data, payload.size);
    link->mute_for = 0;
    link->output.wants_drained |= link_congested(link);
    if (link->stage >= STAGE_VERSION)
        link_schedule(link);
}

void link_send(struct link *link, unsigned type, const struct schema *schema, const void *value)
{
    link_send_payload(link, type, schema, value, (struct bytes){0});
}

bool link_flush(struct link *link)
{
    struct link_output *output = &link->output;
    if (can_seal(link) && output->plain.count > 0)
        seal(link, (struct bytes){0});
    if (link->descriptor >= 0 && !output->failed && output->sent < output->sealed.count) {
        ssize_t count = send(link->descriptor, output->sealed.items + output->sent,
                             output->sealed.count - output->sent, MSG_NOSIGNAL);
        if (count > 0) {
            output->sent += (size_t)count;
            link->age = link->stage == STAGE_FINISHING ? 0 : link->age;
        } else if (errno != EAGAIN && errno != EINTR) {
            give_up_writing(link);
        }
    }
    if (output->failed || output->sent == output->sealed.count)
        output->sent = output->sealed.count = 0;
    return !output->failed && link_backlog(link) == 0;
}

size_t link_backlog(const struct link *link)
{
    return link->output.plain.count + link->output.sealed.count - link->output.sent;
}

bool link_congested(const struct link *link)
{
    return link->output.failed || link_backlog(link) >= CONGESTION_BYTES;
}

void link_request_drained(struct link *link)
{
    link->output.wants_drained = true;
    link_schedule(link);
}
