/* The hot calls of C and Fortran, which go straight to the core and need no GIL.
 *
 * A direct call only starts core requests, and ends those that have succeeded within a short spin.
 * For anything else it hands over to Python: before it has done anything, by making the general
 * call; or afterwards, by having its requests promoted to operations. So errors, long waits and
 * diagnosis have one implementation. */
#pragma once
#include "../core/schedule.h"
#include "call.h"

/* How the record of a communicator or a datatype begins. Python fills a record in, and keeps all
 * that it points to alive. */
typedef struct Published {
    int handle;
    int users; /* the direct requests that use the record. It outlasts them, even if freed */
    void *owner;
} Published;

typedef struct DirectComm {
    Published published;
    int rank, size;
    bool is_inter, reinterprets;
    Context *messages, *collectives;
    int64_t spin_time;
    Table plans; /* it needs no lock: MPI lets one thread at a time call a collective here */
} DirectComm;

typedef struct DirectType {
    Published published;
    bool is_predefined, is_run;
    uint64_t contents;
    const Typerep *typerep;
} DirectType;

typedef enum { DIRECT_BARRIER, DIRECT_BCAST, DIRECT_REDUCE, DIRECT_ALLREDUCE } Collective;

/* What Python chose for a collective. It serves all calls that differ only in their addresses and
 * in the low bits of their size. */
typedef struct Plan {
    Entry entry;
    const Schedule *schedule;
    Kernel kernel;
    int64_t unit;
    void *owner;
} Plan;

/* A core request, and what it takes to promote it. */
typedef struct Started {
    Request *request;
    Published *comm, *type; /* it is a user of these. Contiguous items need no type */
    int rank;
    const Plan *plan;
} Started;

/* The calls up to Python, which are made with the GIL. */
typedef struct Upcalls {
    CallHandler general;
    /* Wait for one request, or for a receive and a send. */
    int (*finish)(const CompiledCall *, const Started *, int count, int64_t status);
    void (*open_comm)(int handle);
    void (*open_type)(int handle);
    /* NULL if the call is not for the direct path. */
    Plan *(*plan)(DirectComm *, Collective, int64_t count, int datatype, int op, int root);
    void (*dispatch)(void);
} Upcalls;

extern Upcalls upcalls;

CallHandler direct_handler_for(const char *name);

void direct_pause(bool paused); /* while tools have to see every call */
void direct_publish(Published *record);
void direct_withdraw(Published *record);

static inline void count_user(const Started *started, int change) {
    add_atomically(&started->comm->users, change);
    if (started->type) add_atomically(&started->type->users, change);
}

/* ---- The handles of requests that were started directly: direct_requests.c ---- */

enum {
    /* These two are complete, and stand for no core request. */
    SENT_ALREADY = 0x6C000001,
    RECEIVED_FROM_NOBODY = 0x6C000002,
};

static inline bool is_direct_request(int64_t handle) { return (uint32_t)handle >> 26 == 0x3B; }

/* 0 if there are no handles left. */
int direct_request_new(void);
/* Claim a request, so that no other thread promotes it. NULL if it is promoted or claimed. */
Started *direct_request_claim(int handle);
Started *direct_request_at(int handle); /* a new one, or one that this thread has claimed */
void direct_request_unclaim(int handle);
/* Claim it for good. This waits for a direct call that has it. False if it is not direct. */
bool direct_request_promote(int handle, Started *started);
void direct_request_free(int handle); /* one that is claimed or promoted */

typedef struct PendingMessage {
    uint64_t context;
    int rank, tag;
    bool is_send;
} PendingMessage;

/* For reports: describe up to `room` of those that are not done, and count them. */
int direct_requests_pending(PendingMessage *messages, int room);
