/* Accepts connections and holds them until they have shown the key. A stranger costs a descriptor
 * and a bounded handshake buffer, for a bounded time, and gives way to the next. */
#include "proto/link_private.h"

#include "proto/neighbour.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 16,
    RETRY_MILLISECONDS = 100,
    COMPLAINT_MILLISECONDS = 1000,
};

struct link_list {
    TAILQ_HEAD(, link) links; /* the oldest first */
    int count;
};

enum {
    DOOR_TCP,
    DOOR_NEIGHBOURS,
    DOORS
};

struct listener {
    struct network *network;
    const struct listener_handler *handler;
    void *owner;
    struct hello hello;
    int descriptors[DOORS], door_count, open_handles;
    uv_poll_t polls[DOORS];
    uv_timer_t retry;
    struct link_list strangers, members;
    uint64_t next_complaint;
};

static struct link_list *list_of(struct listener *listener, const struct link *link)
{
    return link->stage == STAGE_OPEN ? &listener->members : &listener->strangers;
}

static void remember(struct listener *listener, struct link *link)
{
    struct link_list *list = list_of(listener, link);
    TAILQ_INSERT_TAIL(&list->links, link, siblings);
    list->count++;
    link->listener = listener;
}

void listener_forget(struct link *link)
{
    if (link->listener == NULL)
        return;
    struct link_list *list = list_of(link->listener, link);
    TAILQ_REMOVE(&list->links, link, siblings);
    list->count--;
    link->listener = NULL;
}

void listener_admit(struct link *link)
{
    struct listener *listener = link->listener;
    listener_forget(link);
    link->stage = STAGE_OPEN;
    if (listener->members.count >= LINK_CONNECTION_LIMIT) {
        link_refuse(link, "it has as many connections as it can take; try again later");
        return;
    }
    remember(listener, link);
    listener->handler->accepted(listener->owner, link);
}

static void on_stranger_closed(void *owner, struct link *link, enum link_end end,
                               const struct error *error)
{
    struct listener *listener = owner;
    uint64_t now = uv_now(listener->network->loop);
    if ((end != LINK_WRONG_KEY && end != LINK_WRONG_VERSION) ||
        listener->handler->rejected == NULL || now < listener->next_complaint)
        return;
    listener->next_complaint = now + COMPLAINT_MILLISECONDS;
    struct error complaint = *error;
    if (end == LINK_WRONG_KEY)
        error_format(&complaint, error->status, "turned away %s, which has another key",
                     link->to_neighbour ? "a process on this host"
                                        : address_format(&link->address).text);
    listener->handler->rejected(listener->owner, &complaint);
}

static const struct link_handler stranger_handler = {.closed = on_stranger_closed};

/* One that is half-way through a good handshake goes last. */
static bool displace_stranger(struct listener *listener)
{
    struct link *oldest = TAILQ_FIRST(&listener->strangers.links), *victim = oldest;
    if (oldest == NULL)
        return false;
    while (victim != NULL && tls_key_seen(victim->tls))
        victim = TAILQ_NEXT(victim, siblings);
    link_close(victim != NULL ? victim : oldest);
    return true;
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_retry(uv_timer_t *timer)
{
    struct listener *listener = timer->data;
    for (int door = 0; door < listener->door_count; door++)
        uv_poll_start(&listener->polls[door], UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct listener *listener = poll->data;
    ptrdiff_t door = poll - listener->polls;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int descriptor =
            accept4(listener->descriptors[door], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor < 0) {
            /* With no descriptor free, accept fails whether or not anyone waits. Only the first
             * try is sure to have a caller. */
            if ((errno == EMFILE || errno == ENFILE) && i == 0 && !displace_stranger(listener)) {
                uv_poll_stop(poll);
                uv_timer_start(&listener->retry, on_retry, RETRY_MILLISECONDS, 0);
            }
            return;
        }
        if (door == DOOR_NEIGHBOURS && !neighbour_accept(descriptor)) {
            close(descriptor);
            continue;
        }
        if (listener->strangers.count >= LINK_STRANGER_LIMIT)
            displace_stranger(listener);
        struct link *link = link_create(listener->network, &listener->hello);
        link->stage = STAGE_HANDSHAKE;
        link->to_neighbour = door == DOOR_NEIGHBOURS;
        link->address = link->to_neighbour ? (struct address){"localhost", 0}
                                           : address_of_socket(descriptor, true);
        link_adopt(link, &stranger_handler, listener);
        link_attach(link, descriptor);
        link_watch(link, UV_READABLE);
        remember(listener, link);
    }
}

/* Returns a listening socket, or a libuv error. */
static int listen_at(const char *host, int port)
{
    char service[8];
    snprintf(service, sizeof service, "%u", (uint16_t)port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, service, &hints, &found) != 0)
        return UV_EAI_NONAME;
    int descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = descriptor;
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(descriptor, found->ai_addr, found->ai_addrlen) || listen(descriptor, SOMAXCONN)) {
        result = uv_translate_sys_error(errno);
        if (descriptor >= 0)
            close(descriptor);
    }
    freeaddrinfo(found);
    return result;
}

int listener_bind(struct address *address, int ports, struct error *error)
{
    int descriptor = UV_EADDRINUSE;
    for (int i = 0; i < ports && address->port + i <= UINT16_MAX && descriptor == UV_EADDRINUSE;
         i++)
        descriptor = listen_at(address->host, address->port + i);
    if (descriptor < 0) {
        error_format(error, STATUS_FAILED,
                     "cannot listen on %s: %s; choose another address with --listen",
                     address_format(address).text, uv_strerror(descriptor));
        return -1;
    }
    address->port = address_of_socket(descriptor, false).port;
    return descriptor;
}

static void open_door(struct listener *listener, int descriptor)
{
    uv_poll_t *poll = &listener->polls[listener->door_count];
    listener->descriptors[listener->door_count++] = descriptor;
    listener->open_handles++;
    uv_poll_init(listener->network->loop, poll, descriptor);
    poll->data = listener;
    uv_poll_start(poll, UV_READABLE, on_connection);
}

struct listener *listener_open(struct network *network, int descriptor, const struct hello *hello,
                               const struct listener_handler *handler, void *owner)
{
    struct listener *listener = memory_allocate(1, sizeof *listener);
    *listener = (struct listener){
        .network = network, .handler = handler, .owner = owner, .hello = *hello, .open_handles = 1};
    TAILQ_INIT(&listener->strangers.links);
    TAILQ_INIT(&listener->members.links);
    uv_timer_init(network->loop, &listener->retry);
    listener->retry.data = listener;
    open_door(listener, descriptor);
    return listener;
}

void listener_invite_neighbours(struct listener *listener)
{
    int descriptor = neighbour_listen(listener->descriptors[DOOR_TCP]);
    if (descriptor >= 0)
        open_door(listener, descriptor);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct listener *listener = handle->data;
    if (--listener->open_handles == 0)
        free(listener);
}

void listener_close(struct listener *listener)
{
    while (displace_stranger(listener))
        continue;
    while (listener->members.count > 0)
        listener_forget(TAILQ_FIRST(&listener->members.links));
    uv_close((uv_handle_t *)&listener->retry, on_handle_closed);
    for (int door = 0; door < listener->door_count; door++) {
        uv_close((uv_handle_t *)&listener->polls[door], on_handle_closed);
        close(listener->descriptors[door]);
    }
}
