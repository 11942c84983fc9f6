/* Unix sockets between one user's processes on one host. The kernel vouches for both ends, so once
 * the TLS handshake has shown the key, bytes need no encryption. For proto/link alone.
 *
 * A socket is named after the TCP address that it stands in for. The name is abstract: it belongs
 * to a network namespace as that address does, and goes with its process. Each function returns a
 * descriptor that does not block, or -1, and then TCP serves as usual. */
#pragma once

#include "proto/address.h"

/* Listens beside this listening TCP socket. */
int unix_socket_listen(int tcp_descriptor);

/* Connects at once, if `target` is on this host and a process of this user listens beside it. */
int unix_socket_dial(const struct sockaddr *target, socklen_t size);

/* Makes a connected socket ready for bulk, if its other end is this user's. */
bool unix_socket_accept(int descriptor);

/* The name that a connected socket was dialled at. The handshake states it, so whoever holds a
 * name without the key cannot relay a handshake elsewhere, and then speak in the clear. */
struct address_text unix_socket_name(int descriptor, bool dialled);
