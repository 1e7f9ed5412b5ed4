/* The engine: matching, the eager and rendezvous protocols, active messages and progress.
 *
 * It knows no Python. All of its state is in one `Engine`, under one mutex, so a process can have
 * several. The functions here take that mutex, and may be called from any thread. None of them
 * calls its caller back (visitors apart): what the caller must act on goes to a queue of events.
 *
 * A caller must empty that queue after each call. Only the progress thread wakes others to do so.
 *
 * docs/design/engine.md has the protocols. */
#pragma once
#include <pthread.h>

#include "intervals.h"
#include "matching.h"
#include "transport.h"

typedef struct Context Context;
typedef struct Peer Peer;
typedef struct Request Request;

/* ---- Failures ---- */

typedef enum {
    CAUSE_DESCRIBED, /* by the caller, with `error_class` */
    CAUSE_PEER_GONE,
    CAUSE_NO_MEMORY,
    CAUSE_TRUNCATED,
    CAUSE_OVERWRITTEN, /* a send's buffer was, by a receive that the program has not seen end */
    CAUSE_STOPPED,
    CAUSE_CROSSED, /* see crossing.c */
    CAUSE_REVOKED, /* no text */
    /* These two have no text. The caller words them from `ours` and `theirs`. */
    CAUSE_CONTENTS_CLASH,
    CAUSE_CALLS_DIFFER,
    /* A window's target refuses an access. */
    CAUSE_NOT_ATTACHED,
    CAUSE_BYTE_ORDERS_DIFFER,
    CAUSE_ACCESS_CLASH, /* no text: `ours` is the origin, and `theirs` the window */
    CAUSE_MISLABELLED,  /* the text is from the ReductionRule, and `theirs` is the window */
    CAUSE_DEVICE,       /* a copy to or from a GPU has failed */
} Cause;

typedef struct Party {
    int32_t rank, world_rank;
    uint64_t signature, contents;
    bool is_task; /* an asyncio task is known to have made its call */
} Party;

/* Why an operation failed. It never changes, and is also the form in which errors travel. */
typedef struct Failure {
    int references;
    int32_t cause, error_class;
    int32_t reporter; /* the rank on which a collective failed, or -1 for this one */
    Party ours, theirs;
    char text[];
} Failure;

__attribute__((cold, format(printf, 2, 3))) Failure *failure_new(Cause cause, const char *format,
                                                                 ...);
Failure *failure_retain(Failure *failure);
void failure_release(Failure *failure); /* these two take NULL too, and need no lock */

/* ---- Records ---- */

typedef enum { SEND, RECEIVE, PROBE, MATCHED_PROBE, SCHEDULE, ONE_SIDED } RequestKind;

struct Request {
    /* The outcome, for the caller to read once `done` is set. */
    int done;
    int32_t source, tag;
    int64_t nbytes;
    Failure *failure;
    Message *message; /* of a receive, kept until its release so that it can be given back */
    bool cancelled;

    RequestKind kind;
    bool allocates; /* a receive that keeps its payload in `message->storage` */
    bool detached;  /* the program is away while it is pending */
    bool may_stall; /* see `receive_stall` */
    bool continued; /* the owner has a step to take at its end, even while the program is away */
    bool needs_async_progress; /* it counts in `Engine.async_requests` */
    Engine *engine;
    Context *context;
    Peer *peer;    /* NULL for ANY_SOURCE */
    Header header; /* a send's envelope, or a receive's pattern */
    Buffer buffer;
    Storage *storage; /* that `buffer` lies in, if that is the library's own */

    /* Who is told of its end: an owner through `event`, or else the engine's own `on_done`. */
    void *owner;
    void (*on_done)(Request *);
    void *parent; /* for `on_done` */
    Event event;
    Node in_parent; /* in its context's `adopted`, or its schedule's `children` */

    Entry entry;     /* in `posted`, `probes`, `pending_rts` or `schedules` */
    Node in_queue;   /* in one of its peer's lists, or its context's `wildcards` */
    Interval memory; /* in `send_buffers` or `reserved` */

    union {
        struct { /* SEND */
            int64_t sent;
            uint64_t token;     /* of its RemoteBuffer, or 0 */
            uint32_t task_name; /* for its RtsPayload */
        };
        struct { /* RECEIVE. With a kernel, the payload is reduced with `operand` into `buffer`. */
            Kernel kernel;
            const char *operand;
            bool payload_is_left;
            struct Slot *slot; /* of a schedule, to be told what has come */
        };
        struct ScheduleRun *run;
        struct {                             /* ONE_SIDED: see window.h */
            int parts;                       /* that are pending */
            struct Transaction *transaction; /* of an access, while it uses the buffers */
        };
    };
};

struct Message {
    Header header;
    Peer *peer;
    Request *receive; /* while that is pending */
    Storage *storage; /* holds the payload, unless it goes straight to the receive's buffer */
    Failure *failure; /* why it cannot be delivered */
    int64_t received;
    uint64_t arrival;
    bool direct;        /* the payload goes, or went, straight to the receive's buffer */
    bool accepted;      /* the payload is on its way */
    bool get_was_tried; /* so the receive's buffer may have changed, though nothing is `received` */
    bool complete;
    bool on_credit;             /* it holds part of its sender's eager budget */
    bool discarded;             /* nobody wants it, but more of its payload is to come */
    Entry by_pattern[PATTERNS]; /* in `unexpected` */
    Entry by_id;                /* in `rendezvous` */
    Node in_peer;               /* in `incomplete` or `starved` */
    Node in_gets;               /* in the engine's `gets`, and once begun, perhaps in a link's */
    Link *written_by;           /* whose transport may write to its destination at any moment */
    RtsPayload rts;
};

/* How far the two sides have got with closing their links: see closing.c. */
typedef struct Closing {
    enum {
        NOT_CLOSING,    /* in the other stages, frames stay queued */
        CLOSE_PROPOSED, /* this side has sent CLOSE */
        CLOSE_ACCEPTED, /* the peer has, and this side is about to */
        CLOSE_AGREED,   /* both have */
    } stage;
    bool said_idle, peer_is_idle;
    uint64_t peers_introduction; /* from its last IDLE or CLOSE */
    uint64_t ours, theirs;       /* the two introductions that this side's CLOSE names */
} Closing;

/* Another process, or this one. */
struct Peer {
    Engine *engine;
    int references;
    int32_t rank;
    char job[65];
    char *trouble; /* why it could not be reached, or NULL */
    bool gone, died, said_goodbye;
    bool severed;       /* the link that was written to has ended, so frames may have been lost */
    bool released;      /* by its owner */
    bool job_continues; /* the other ranks of its job outlive its death */
    Node in_engine;
    Event link_wanted;

    /* When both sides connect at once there are two links. Each side writes to the first one that
     * it had, and reads all, so no order is lost and neither has to give way. */
    List links;
    Link *link;
    Link *delivering;         /* the one that the peer writes to, once a frame has come */
    int contexts, holds;      /* while there are any, the links stay open */
    uint64_t introduction;    /* the id from the last `context_introduce`, or 0 */
    bool introduction_is_new; /* no links have been closed since */
    Closing closing;

    /* The send side. Envelopes keep their order, and go ahead of rendezvous payloads. */
    List envelopes, payloads;
    List awaiting_cts; /* the sends whose RTS has gone, and that wait for the answer */
    Node in_backlog;
    int64_t credit;
    uint32_t last_id;

    /* The receive side. */
    List receives;   /* the posted ones that name it */
    List incomplete; /* its messages whose payloads are not all here */
    List starved;    /* likewise, for small ones that it could not send for lack of credit */
    Node in_unwatched, in_starving;
    int64_t budget, credit_owed, extra_credit;
    bool was_consumed; /* one of its eager messages was, since the last periodic check */
    int64_t message_count;
    uint64_t frames_received;
};

/* What has gone wrong on a communicator. */
typedef struct FailureRecord {
    uint64_t ends_seen; /* `Engine.peer_ends` when `dead` was worked out */
    Peer *dead;         /* a member that died and is not acknowledged, or NULL */
    bool *acknowledged; /* for each member; NULL until one is */
    bool watched;       /* a living member has a link, so the end of the last one will show */
    Failure *unread;    /* a mismatch found after its collective had returned */
} FailureRecord;

/* One matching context of a communicator, with the processes that its ranks stand for. */
struct Context {
    Engine *engine;
    int references;
    int sends; /* how many of those are held by sends */
    uint64_t id;
    uint64_t communicator; /* see `context_new` */
    int32_t rank, size;
    int is_revoked;           /* it may be read without the mutex */
    bool is_fault_tolerant;   /* a member's job, or this process's, outlives its ranks */
    int64_t collectives;      /* how many have begun */
    Request *newest_schedule; /* while it runs. Older ones are in `Engine.schedules` */
    FailureRecord failures;
    Entry entry;    /* in `Engine.contexts`, until it closes */
    Node in_engine; /* in `all_contexts`, until it is freed */
    List adopted;   /* its pending requests that have an owner */
    List wildcards; /* its posted receives from ANY_SOURCE */
    Node in_wildcard_contexts;
    Peer *peers[];
};

/* A collective, as this rank began it. */
typedef struct Call {
    uint64_t signature; /* never 0 */
    uint64_t contents;  /* of its buffer, if all ranks must give buffers that are alike; or 0 */
    bool idle;          /* the root is PROC_NULL, so its signature says nothing of other ranks' */
} Call;

/* ---- The engine ---- */

enum { MOST_TRANSPORTS = 4, MOST_DESCRIPTORS = MOST_TRANSPORTS + 1 };

/* NULL, with errno set, if there are no descriptors for it. */
Engine *engine_new(const TransportTable *const *tables, int count);
/* A waiter polls for `poll_time` before it sleeps, and keeps the processor for the first
 * `spin_time` of that. Both are in nanoseconds. */
void engine_configure(Engine *engine, int64_t poll_time, int64_t spin_time);
/* Start the progress thread. Returns 0 or an errno. */
int engine_start(Engine *engine);
int engine_thread_id(Engine *engine);
/* End the thread, detach every link, and fail whatever is pending or is started later. */
void engine_stop(Engine *engine);
/* For a stopped engine whose events have been taken, and whose records have all been released. */
void engine_free(Engine *engine);

/* Handlers for pthread_atfork. In the child, the engine sends nothing and completes nothing that
 * the parent began, and every peer counts as dead. */
void engine_before_fork(Engine *engine);
void engine_after_fork(Engine *engine, bool in_child);

/* ---- Events ---- */

bool engine_has_events(Engine *engine); /* needs no lock */
/* The oldest event, or NULL. Its subject is the record that contains it:
 *   REQUEST_READY      `Request.event`: it is done, or is a schedule that needs its owner
 *   LINK_WANTED        `Peer.link_wanted`: connect to it, and then call `peer_drop_event`
 *   LINK_ENDED         `Link.ended`: free it, and find out whether its peer has gone
 *   RECEIVES_STRANDED  see `engine_stranded`
 *   RECEIVES_STALLED   see `receive_stall` */
Event *engine_next_event(Engine *engine);
static inline Peer *event_peer(Event *event) { return container_of(event, Peer, link_wanted); }
static inline void *event_owner(Event *event) {
    return event->kind == LINK_ENDED ? container_of(event, Link, ended)->owner
                                     : container_of(event, Request, event)->owner;
}
/* An eventfd that the progress thread signals for events that must not wait for the program. */
int engine_event_descriptor(Engine *engine);

/* ---- Peers and links ---- */

/* `budget` is how many bytes of eager messages may wait for a match, each way. */
Peer *peer_new(Engine *engine, const char *job, int rank, int64_t budget);
void peer_release(Peer *peer); /* nobody can name it any more, so its messages are dropped */
void peer_drop_event(Peer *peer);
/* Give a link to its transport before it has a peer, so that the two ends can try whether they
 * reach each other. Returns 0 or an errno. Take it back unless it gets attached. */
int link_prepare(Engine *engine, Link *link);
void link_take_back(Engine *engine, Link *link);
/* Returns 0 or an errno. The first peer to get a link of the self transport is this process. */
int peer_attach(Peer *peer, Link *link, void *owner, bool is_self);
void peer_detach(Peer *peer); /* end its links from this side */
/* While a link is being opened, the others must stay open. Holds are counted. One does not undo a
 * close that is under way, and no link can be attached until that is over. */
void peer_hold_links(Peer *peer, bool holding);
void peer_set_trouble(Peer *peer, const char *text);
/* The other ranks of its job outlive its death. Say so before it is in a context. */
void peer_set_job_continues(Peer *peer);
/* It has finished or died. Fails whatever waits for it. */
void peer_end(Peer *peer, bool died);
/* For a process that is about to end: send the payloads of rendezvous without being asked. */
void peer_push_payloads(Peer *peer);
void peer_say_goodbye(Peer *peer);

typedef struct PeerState {
    bool gone, died, said_goodbye, needs_link, has_unsent;
    bool has_links, is_closing;
    bool severed; /* a link has ended, and not by agreement */
    bool in_use;  /* it may have a context with this process */
    uint64_t frames_received;
} PeerState;

PeerState peer_state(Peer *peer);
int64_t link_unacknowledged(Engine *engine, Link *link);

/* ---- Contexts ---- */

/* Once it has been released, and its requests other than sends too, messages with its id are
 * dropped. It is revoked with the context whose id is `communicator`, if that is not 0. */
Context *context_new(Engine *engine, uint64_t id, uint64_t communicator, int rank, int size,
                     Peer *const *peers);
void context_release(Context *context);
/* On every member: fail what is pending, and all that is started later. That holds for this
 * context, for those that name it as their `communicator`, and for the one of point-to-point or
 * window messages that goes with a collective context, whose id lacks the lowest bit. */
void context_revoke(Context *context);
/* This member's death no longer concerns receives from ANY_SOURCE. */
void context_acknowledge(Context *context, int rank);
/* Its members have just learnt of each other, and all of them call this. The links to such a member
 * close when neither side has a context with the other any more. */
void context_introduce(Context *context);
/* Drop its unexpected messages, and let their sends complete. */
void context_discard_messages(Context *context);
/* Whether this process is the only member that could still send. */
bool context_is_stranded(Context *context);

/* The size of the largest stranded context that has a receive from ANY_SOURCE, or 0 if none has.
 * Only the caller can tell whether a thread of this process will send. If none will, it fails those
 * receives with `engine_fail_stranded`. */
int engine_stranded(Engine *engine);
void engine_fail_stranded(Engine *engine, Failure *failure);

/* ---- Point-to-point ---- */

/* A started request belongs to the caller, who keeps its buffer alive until it is done, and then
 * releases it. `rank` and `tag` must be valid. This returns NULL if it has succeeded already. */
Request *send_start(Context *context, const Buffer *buffer, int rank, int tag, int flags);
/* `kind` is RECEIVE, PROBE or MATCHED_PROBE. Without a buffer, a receive allocates. */
Request *receive_start(Context *context, RequestKind kind, const Buffer *buffer, int rank, int tag);
/* `receive_start`, `request_adopt` and perhaps `request_detach`, under one hold of the mutex.
 * `*started` is set before any thread can take the owner's event. */
bool receive_start_adopted(Context *context, const Buffer *buffer, int rank, int tag, bool detached,
                           void *owner, Request **started);
/* A death fails the receives from ANY_SOURCE. But in a fault-tolerant context, one that was started
 * `detached` stays posted, and is *stalled* until the death is acknowledged. This gives the death's
 * failure while it is stalled, and otherwise NULL. */
Failure *receive_stall(Request *request);
/* From now on a death fails it, and so does one that has stalled it. */
void receive_forbid_stall(Request *request);
/* Receive the message of a matched probe. NULL if it has none any more. */
Request *receive_matched(Request *probe, const Buffer *buffer);
/* A probe that is done, or else NULL if nothing matches and no possible sender has died. */
Request *probe_now(Context *context, RequestKind kind, int rank, int tag);

/* Ask for a REQUEST_READY event. False if it is done, and so gets none. */
bool request_adopt(Request *request, void *owner);
/* The program goes away while it is pending, so the progress thread must see to it. A receive's
 * buffer is then reserved: once it is overwritten, sending from it fails. */
void request_detach(Request *request);
/* The owner has a step to take as soon as it ends, whether or not the program is there. */
void request_continue(Request *request);
void request_unreserve(Request *request);
/* MPI_Cancel: withdraws a receive that is still posted, or asks for a rendezvous back. */
void request_cancel(Request *request);
/* Fail a receive that is still posted. False if it is not. */
bool receive_fail(Request *request, Failure *failure);
/* Cancel a receive, even one that is done. A message that it had matched is unexpected again. */
void receive_give_back(Request *request);
/* Not while its event is queued. A send that is still pending goes on from a copy. */
void request_release(Request *request);

/* ---- Collectives: see also schedule.h ---- */

/* Take the next sequence number, for a call that sends nothing on this context. Returns a failure
 * if a peer is known to have begun another call. */
Failure *collective_skip(Context *context, Call call, int64_t *sequence);
/* A send of no bytes, for the call that is to take the next sequence number. It is done once `rank`
 * has received it, or has ended that call. So the peer need not know that anybody waits for it. */
Request *collective_ask(Context *context, Call call, int rank);
/* Take the next sequence number, and fail the peers that wait for this rank's part in it. */
void collective_abort(Context *context, Failure *failure);
/* A mismatch that was found after its call had returned, and that no later call reported. */
Failure *engine_unread_failure(Engine *engine);

/* ---- Progress ---- */

/* One pass over the transports. False if there was nothing to do. */
bool engine_poll(Engine *engine);
/* The periodic check, for an engine that has no progress thread to make it. */
void engine_check(Engine *engine);

/* The next three return true once `*flag` is set or there are events. */

/* Poll for this long without giving up the processor, at least once. If that was in vain, the
 * caller must wait on, or call `engine_arm_notification`. */
bool engine_spin(Engine *engine, const int *flag, int64_t duration);

typedef struct Polling {
    int64_t active_at; /* when there was last work to do; 0 at first */
    bool gave_up;
} Polling;

/* Poll, yielding the processor, until `gave_up` says that it is time to sleep. It also returns
 * every few milliseconds, so that the caller can look for signals. */
bool engine_poll_while_busy(Engine *engine, const int *flag, Polling *polling);
/* Sleep until a frame arrives, `engine_wake` is called, a signal comes, or a while has passed. */
bool engine_sleep(Engine *engine, const int *flag, int *timed_out);
/* The caller has set `*flag`. */
void engine_wake(Engine *engine, const int *flag);
/* A waiter returns to the program: leave the rest to the progress thread. */
void engine_arm_notification(Engine *engine);

/* An event loop sleeps on these descriptors while it listens. It polls once after it has begun to
 * listen, and calls `engine_acknowledge`, which polls too, when one is readable. */
int engine_descriptors(Engine *engine, int descriptors[MOST_DESCRIPTORS]);
void engine_listen(Engine *engine, bool listening);
bool engine_acknowledge(Engine *engine);
/* Yield the processor between polls. False if sleeping would be better. */
bool engine_yield(Engine *engine);

/* ---- Diagnosis. Visitors run with the mutex held. ---- */

/* The owners of a context's pending requests, or of all if it is NULL. */
void engine_visit_owners(Engine *engine, Context *context, void (*visitor)(void *owner, void *),
                         void *argument);
void engine_visit_unexpected(Engine *engine, void (*visitor)(const Message *, void *),
                             void *argument);
bool request_is_posted(Request *request);
