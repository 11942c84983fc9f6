#include "proto/unix_socket.h"

#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 2 << 20, /* as much as TCP grows to; the system may grant less */
    UNMAPPED_USER = 65534,  /* how every user from outside a user namespace appears in it */
};

typedef int socket_call(int descriptor, const struct sockaddr *name, socklen_t size);

static int open_named(const struct address *address, socket_call *call)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "invgrid/%.90s",
                          address_format(address).text);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (descriptor < 0 || call(descriptor, (struct sockaddr *)&name, size) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

static int bind_and_listen(int descriptor, const struct sockaddr *name, socklen_t size)
{
    return bind(descriptor, name, size) == 0 ? listen(descriptor, SOMAXCONN) : -1;
}

int unix_socket_listen(int tcp_descriptor)
{
    if (geteuid() == UNMAPPED_USER)
        return -1;
    struct address address = address_of_socket(tcp_descriptor, false);
    if (address_is_wildcard(&address))
        snprintf(address.host, sizeof address.host, "%s",
                 strchr(address.host, ':') != NULL ? "::1" : "127.0.0.1");
    return open_named(&address, bind_and_listen);
}

bool unix_socket_accept(int descriptor)
{
    struct ucred peer;
    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        peer.uid != geteuid() || peer.uid == UNMAPPED_USER)
        return false;
    setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){BUFFER_BYTES}, sizeof(int));
    return true;
}

static int connect_and_accept(int descriptor, const struct sockaddr *name, socklen_t size)
{
    return connect(descriptor, name, size) == 0 && unix_socket_accept(descriptor) ? 0 : -1;
}

/* No daemon here would hold the name of another host's address, so anyone could. */
static bool is_local(const struct sockaddr *target, socklen_t size)
{
    struct sockaddr_storage any_port = {0};
    memcpy(&any_port, target, size);
    if (target->sa_family == AF_INET)
        ((struct sockaddr_in *)&any_port)->sin_port = 0;
    else
        ((struct sockaddr_in6 *)&any_port)->sin6_port = 0;
    int probe = socket(target->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool local = bind(probe, (struct sockaddr *)&any_port, size) == 0;
    close(probe);
    return local;
}

int unix_socket_dial(const struct sockaddr *target, socklen_t size)
{
    if (!is_local(target, size))
        return -1;
    struct address address = address_of_name(target, size);
    return open_named(&address, connect_and_accept);
}

struct address_text unix_socket_name(int descriptor, bool dialled)
{
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name - 1;
    if (dialled)
        getpeername(descriptor, (struct sockaddr *)&name, &size);
    else
        getsockname(descriptor, (struct sockaddr *)&name, &size);
    struct address_text text;
    snprintf(text.text, sizeof text.text, "%s", name.sun_path + 1);
    return text;
}
