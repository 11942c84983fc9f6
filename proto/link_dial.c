/* From a host's name to a connected socket, trying each of its addresses in turn. */
#include "proto/link_private.h"

#include "proto/unix_socket.h"

#include <netinet/tcp.h>
#include <string.h>

/* A stopped process still acknowledges bytes, and a host that is gone or cut off does not. */
enum {
    CONTROL_UNACKNOWLEDGED_MILLISECONDS = 15000
};

enum {
    LOOKUP_THREADS = 4
};

struct link *link_connect(struct network *network, const struct address *address,
                          const struct hello *hello, const struct link_handler *handler,
                          void *owner)
{
    struct link *link = link_create(network, hello);
    link->dialled = true;
    link->address = *address;
    link->peer.role = hello->role;
    link_adopt(link, handler, owner);
    link_schedule(link);
    return link;
}

static void try_next_address(struct link *link, int cause)
{
    for (struct addrinfo *target; (target = link->next_candidate) != NULL;) {
        link->next_candidate = target->ai_next;
        link->lacks_descriptor = false;
        link_detach(link);
        /* A control link carries little, and tells a worker its own address. */
        int descriptor = link->peer.role == LINK_CONTROL
                             ? -1
                             : unix_socket_dial(target->ai_addr, target->ai_addrlen);
        link->is_unix = descriptor >= 0;
        if (link->is_unix) {
            link_attach(link, descriptor);
            link_watch(link, UV_WRITABLE);
            return;
        }
        descriptor = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (descriptor < 0 && link_is_shortage(errno)) {
            link->next_candidate = target;
            link->lacks_descriptor = true;
            return;
        }
        if (descriptor >= 0) {
            link_attach(link, descriptor);
            if (link->peer.role == LINK_CONTROL)
                setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT,
                           &(int){CONTROL_UNACKNOWLEDGED_MILLISECONDS}, sizeof(int));
            if (connect(descriptor, target->ai_addr, target->ai_addrlen) == 0 ||
                errno == EINPROGRESS) {
                link_watch(link, UV_WRITABLE);
                return;
            }
        }
        cause = errno;
    }
    link_fail(link, LINK_NO_ANSWER, "%s", uv_strerror(uv_translate_sys_error(cause)));
}

static int resolve(struct link *link, int flags)
{
    char port[8];
    snprintf(port, sizeof port, "%u", link->address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags};
    return getaddrinfo(link->address.host, port, &hints, &link->candidates);
}

static void resolve_name(void *context)
{
    struct link *link = context;
    link->lookup_status = resolve(link, 0);
}

static void on_looked_up(void *context)
{
    struct link *link = context;
    link->next_candidate = link->candidates;
    if (link->stage == STAGE_DIALLING && link->lookup_status != 0)
        link_fail(link, LINK_NO_ANSWER, "cannot look the host up (%s)",
                  gai_strerror(link->lookup_status));
    else if (link->stage == STAGE_DIALLING)
        try_next_address(link, 0);
    link_release(link);
}

/* Not with uv_getaddrinfo, which aborts the process if it cannot start its threads. */
static void look_up(struct link *link)
{
    struct network *network = link->network;
    link->looked_up = true;
    link->references++;
    if (resolve(link, AI_NUMERICHOST) == 0) {
        on_looked_up(link);
        return;
    }
    if (network->lookups == NULL)
        network->lookups = background_create(network->loop, LOOKUP_THREADS);
    background_run(network->lookups, resolve_name, on_looked_up, link);
}

void link_dial(struct link *link)
{
    if (!link->looked_up) {
        look_up(link);
        return;
    }
    if (link->descriptor < 0) {
        if (link->lacks_descriptor)
            try_next_address(link, 0);
        return;
    }
    int cause = 0;
    struct sockaddr_storage peer;
    getsockopt(link->descriptor, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause != 0)
        try_next_address(link, cause);
    else if (getpeername(link->descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) ==
             0)
        link->stage = STAGE_HANDSHAKE;
    else
        link_watch(link, UV_WRITABLE);
}
