/* Cross-memory attach (CMA): one copy by the kernel, from the sender's buffer to the receiver's.
 *
 * To keep both cores at work, the receiver copies the first part, and asks the sender to copy the
 * rest. If the sender has not come by then, the receiver copies that too. Once the receiver has
 * left `cma_was_helped`, the sender writes nothing more, so a cancelled receive needs no care. */
#pragma once
#include <sys/uio.h>

#include "../core/transport.h"

/* In shared memory: the receiver's request for the sender to copy the end of a payload. */
typedef struct {
    uint32_t stage;
    uint32_t id;  /* of the rendezvous */
    bool refused; /* the kernel does not let the sender write here */
    int64_t offset, made_at, copied_at;
    struct iovec target;
} CopyRequest;

/* Whether the state of a peer's threads can be read. Not so without a /proc, or with that of
 * another pid namespace, and then the sender must not be asked. */
bool cma_can_cooperate(void);
/* Copy part of a payload. Clears `pid` if Yama or a container's filter forbids that. Without a
 * `token_address`, the caller must have its own way to know that the payload was valid. */
bool cma_read(int *pid, const RemoteBuffer *from, char *into, int64_t start, int64_t end);
/* False if the sender cannot help, or is still stopped in the midst of an earlier part. */
bool cma_ask(CopyRequest *request, uint32_t id, char *into, int64_t start, int64_t end);
/* Withdraw the request, or wait for a sender that has taken it up. */
bool cma_was_helped(CopyRequest *request, int pid);
/* For the sender: take up a request. False if there is none. */
bool cma_help(CopyRequest *request, int pid, Link *link);
