/* The transports, and how to make a link of each. These return NULL and set errno on failure. */
#pragma once
#include "../core/transport.h"
#include "tls.h"

extern const TransportTable SELF_TRANSPORT, SHARED_MEMORY_TRANSPORT, TCP_TRANSPORT, OFI_TRANSPORT;

Link *self_link_new(void);

/* The size of the memfd for rings of `capacity` bytes, a power of two. */
size_t shared_memory_size(uint32_t capacity);
/* Maps the memfd, and takes over the two sockets, which wake the peer's program and its progress
 * thread. `pid` is the peer's, or 0 if its memory is out of reach. */
Link *shared_memory_link_new(int memfd, uint32_t capacity, bool is_opener, int program_socket,
                             int thread_socket, int pid);

/* Takes over a connected and authenticated socket, and its TLS state unless that is NULL. */
Link *tcp_link_new(int socket, Tls *tls);

/* Takes over such a socket too, but only watches for its end. `address` is the peer's endpoint's,
 * and both ends have the same `token`. The acceptor's link must be prepared before the opener's. */
struct Endpoint;
Link *ofi_link_new(struct Endpoint *endpoint, int socket, const char *address, size_t address_size,
                   uint64_t token, bool is_opener);
/* Whether a packet has come from the peer. For the opener, that shows that both ways work. */
bool ofi_link_is_reached(Link *link);
