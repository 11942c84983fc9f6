/* TLS 1.3 with a pre-shared key, over a socket that does not block. For proto/link alone. */
#pragma once

#include "proto/codec.h"
#include "proto/key.h"

/* Far below AES-GCM's bound of about 2^24 records for one key. */
enum {
    TLS_RECORDS_PER_KEY = 1 << 16
};

struct tls_context;
struct tls_context *tls_context_create(const struct key *key);
void tls_context_destroy(struct tls_context *context);

enum tls_result {
    TLS_DONE,
    TLS_WAIT, /* for the socket to be readable */
    TLS_CLOSED,
    TLS_WRONG_KEY,
    TLS_GARBLED,
};

/* Reads from the borrowed descriptor, and appends what must be sent to `output`. With
 * `handshake_only`, for a Unix socket, all that follows the handshake is in the clear. */
struct tls;
struct tls *tls_create(struct tls_context *context, int descriptor, codec_buffer *output,
                       bool client, bool handshake_only);
void tls_destroy(struct tls *tls);

/* TLS_DONE means that the peer has the key. */
enum tls_result tls_handshake(struct tls *tls);

/* Whether the handshake has come far enough for the peer to have used the key. */
bool tls_key_seen(const struct tls *tls);

/* Reads until `*done` reaches `size`. */
enum tls_result tls_read(struct tls *tls, void *bytes, size_t size, size_t *done);

/* Takes all the bytes, unless the connection has failed. */
bool tls_write(struct tls *tls, const void *bytes, size_t size);
