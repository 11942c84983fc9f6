#include "proto/neighbour.h"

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

int neighbour_listen(int tcp_descriptor)
{
    if (geteuid() == UNMAPPED_USER)
        return -1;
    struct address address = address_of_socket(tcp_descriptor, false);
    if (address_is_wildcard(&address))
        snprintf(address.host, sizeof address.host, "%s",
                 strchr(address.host, ':') != NULL ? "::1" : "127.0.0.1");
    return open_named(&address, bind_and_listen);
}

bool neighbour_accept(int descriptor)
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
    return connect(descriptor, name, size) == 0 && neighbour_accept(descriptor) ? 0 : -1;
}

int neighbour_dial(const struct sockaddr *target, socklen_t size)
{
    struct address address = address_of_name(target, size);
    return open_named(&address, connect_and_accept);
}
