/* A job of several engines on one thread, over the fake transport. The world does what a process
 * does round its engine: it takes the events, opens links on demand, and finds out who has gone. */
#pragma once
#include "arrays.h"
#include "core/engine.h"
#include "harness.h"

enum { MOST_RANKS = 5, BUDGET = 256 << 10 };

/* What one rank has of another. */
typedef struct Contact {
    int rank, other;
    Peer *peer;
    Link *links[2]; /* the one that it opened, and the one that it accepted */
    Link *knocking; /* which the other has opened, and it has yet to accept */
    bool wants_link, has_connected, is_cut;
} Contact;

typedef struct Rank {
    Engine *engine;
    Context *context; /* of all ranks */
    Contact contacts[MOST_RANKS];
    int sloth; /* it takes one in so many of its turns */
    bool has_stopped, has_died;
    int stranded_events, stalled_events;
} Rank;

/* For `request_adopt`. */
typedef struct Owner {
    int events;
} Owner;

extern struct World {
    int size;
    Rank ranks[MOST_RANKS];
    void (*on_peer_end)(int rank, int other);
} world;

#define each_rank(rank) for (int rank = 0; rank < world.size; rank++)

static inline Engine *engine_of(int rank) { return world.ranks[rank].engine; }
static inline Context *context_of(int rank) { return world.ranks[rank].context; }
static inline Peer *peer_of(int rank, int other) { return world.ranks[rank].contacts[other].peer; }

void world_begin(int size);
/* Checks that the engines, once idle, have nothing left of any request or message. */
void world_end(void);
Context *world_context(int rank, uint64_t id);

void world_take_events(int rank);
/* One rank's turn. False if it did nothing. */
bool world_turn(int rank);
/* A few turns, of any ranks. */
void world_stir(void);
/* Until nothing is in flight. */
void world_quiesce(void);
/* Likewise, and with enough periodic checks for all that they set off. */
void world_let_time_pass(void);
/* Until the request, which may be NULL, is done. Time passes only while nothing else can happen. */
void world_wait(Request *request);

/* The rank says goodbye, and stops. */
void world_finish(int rank);
/* It stops at once, and some of what it has sent is lost. */
void world_kill(int rank);
/* Each of the two takes the other for dead. */
void world_cut(int one, int other);

/* These wait for a request, check how it has ended, and release it. */
void expect_success(Request *request);
void expect_failure(Request *request, Cause cause);
/* Receive a message with this pattern, into a buffer of any shape. */
void expect_message(Context *context, int source, int tag, uint32_t pattern, int64_t nbytes);
/* Send one, and leave its end to the engine. */
void send_and_forget(Context *context, int rank, int tag, uint32_t pattern, int64_t nbytes);
