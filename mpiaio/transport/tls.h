/* TLS 1.3 by OpenSSL, between two ends that know one key. The caller does all the I/O. */
#pragma once
#include "../core/system.h"

enum { TLS_KEY_BYTES = 32, TLS_LARGEST_FLIGHT = 1 << 14 };

/* Enough for the records of `size` bytes, and for a change of key before them. */
#define TLS_ROOM(size) ((size) + (size) / 256 + 256)

typedef struct Tls Tls;

/* Use the OpenSSL that this shared object is or depends on. Returns NULL, or else what went wrong.
 * The other functions need one success. */
const char *tls_load(const char *library);

/* NULL if there is no memory. */
Tls *tls_new(bool is_server, const unsigned char key[TLS_KEY_BYTES]);
void tls_free(Tls *);

/* Give it bytes from the peer. They must stay in place until a call below has asked for more. */
void tls_feed(Tls *, const char *ciphertext, int64_t size);
/* How many more it can be fed without going past the end of a record. */
int64_t tls_wanted(const Tls *);

/* The rest return -1 if the bytes that were fed are not the peer's, or if there is no memory. That
 * is final. */

/* 1 when it is over, and 0 if it must be fed. It may put a flight of bytes for the peer in `out`.
 */
int tls_handshake(Tls *, char out[TLS_LARGEST_FLIGHT], int64_t *out_size);
/* How many bytes it has put in `into`, or 0 if it must be fed. They are of one verified record. */
int64_t tls_decrypt(Tls *, char *into, int64_t size);
/* How many bytes it has put in `out`, which has `TLS_ROOM(size)`. */
int64_t tls_encrypt(Tls *, const char *data, int64_t size, char *out);
