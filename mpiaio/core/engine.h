/* The engine's state, and what its files offer each other. All of it needs the mutex held. */
#pragma once
#include "core.h"
#include "mutex.h"
#include "staging.h"

enum {
    EAGER_LIMIT = 65536,
    ENVELOPE_COST = 384, /* what an unexpected message takes beyond its payload */
    RECENT_CALLS = 256,
};

/* Records that have been freed, kept for reuse. */
typedef struct Pool {
    void *first;
    int count;
} Pool;

/* The ids that were added last. */
typedef struct RecentIds {
    struct Generation {
        uint64_t *slots;
        size_t size, count;
    } newer, older;
} RecentIds;

typedef struct Differences Differences;

typedef struct RecentCall {
    uint64_t context;
    int32_t tag, rank;
    Call call;
    bool announced;
} RecentCall;

struct Engine {
    Mutex mutex;
    bool stopped, inherited;

    Transport *transports[MOST_TRANSPORTS];
    int transport_count;
    List peers;
    Peer *self;
    uint64_t peer_ends;
    Table contexts;    /* the open ones */
    List all_contexts; /* also those that are closed, and have sends pending */
    /* Ids are hashes, so only these tell a freed context from one that is yet to be made. */
    RecentIds closed;
    RecentIds revoked; /* communicators */
    Pool requests, messages;

    Table posted, probes, unexpected;
    uint64_t counter;       /* orders posted receives, and orders messages */
    Table pending_rts;      /* this process's rendezvous that have no answer yet, by peer and id */
    Table rendezvous;       /* the peers' rendezvous whose payloads are not all here, likewise */
    List backlog;           /* peers that have frames to send, and a link that can take one */
    bool must_flush;        /* there is more to send than at the last flush */
    List gets;              /* matched rendezvous whose payloads may be copied from their senders */
    int64_t exposed;        /* how many sends a peer may copy from */
    Intervals send_buffers; /* those of pending sends, other than those of collectives */
    Request *in_transport;  /* the send that a transport is reading right now */
    Intervals reserved;     /* the buffers of receives that the program has not seen complete */

    Table schedules; /* those that run, other than each context's newest, by context and tag */
    List runnable, postponed;
    List waiting_schedules; /* those that the periodic check has yet to announce */
    RecentCall recent_calls[RECENT_CALLS];
    Differences *differences; /* see crossing.c; NULL until a task makes a call */
    Failure *unread_failure;  /* of a context that has been released */
    List agreements, early_for_agreements;

    Table windows; /* those that are open, by context */
    List open_windows;

    Event *first_event, *last_event;
    bool events_need_wakeup; /* one must not wait for the program */
    int event_descriptor;

    /* The periodic check, for what needs doing only if a wait lasts. */
    int timer;
    bool timer_is_set;
    List unwatched;         /* peers that receives wait for, and that have no link */
    List wildcard_contexts; /* those with receives from ANY_SOURCE */
    List starving;          /* peers with starved messages */
    Event stranded, stalled;
    uint32_t passes_at_check;

    /* Who drives and who sleeps: see progress.c. */
    pthread_t thread;
    bool thread_runs, thread_must_stop;
    int thread_id;    /* the kernel's */
    int kicks[SIDES]; /* eventfds */
    List sleepers, idle_sleepers;
    int listeners;          /* loops and threads that sleep on the program's side */
    int64_t async_requests; /* requests whose next step needs a frame that is not solicited */
    uint32_t thread_flags;  /* the progress thread's wake flags; 0 while it is awake */
    uint32_t program_passes;
    bool program_is_waiting; /* one of its threads is polling in a wait right now */
    bool in_wait;            /* the current pass is one of a wait: see `link_is_satisfied` */
    bool rearmed;            /* frames may have come while the wake flags were down */

    int64_t poll_time, spin_time;
    int64_t wake_time, wake_time_expires;
    int64_t no_yield_until, yield_backoff;
};

/* crossing.c */
/* For a schedule's receive and its message, both of a task: the failure if they show a crossing. */
Failure *crossing_in(Request *receive, const Message *message);

/* engine.c */
Failure *stopped_failure(void);
/* For a buffer that could not be copied: its GPU's error, or else a lack of memory. */
__attribute__((cold)) Failure *copy_failure(const Buffer *buffer);
Failure *contents_clash(int32_t rank, uint64_t ours, int32_t source, uint64_t theirs);
/* A failure as the payload of a message, which the caller frees; and back. */
Failure *failure_pack(const Failure *failure, size_t *size);
Failure *failure_unpack(const char *payload, size_t size);
/* Put a failure in its place, unless an earlier one is there. Takes over the reference. */
static inline void keep_first_failure(Failure **place, Failure *failure) {
    if (*place) failure_release(failure);
    else *place = failure;
}
void *pool_take(Pool *pool, size_t size);
void pool_return(Pool *pool, void *record);
void event_post(Engine *engine, Event *event, bool needs_wakeup);
Request *request_new(Engine *engine, RequestKind kind, Context *context, Peer *peer);
/* These two may free the request. The second takes over the reference to the failure. */
void request_complete(Request *request);
void request_fail(Request *request, Failure *failure);
void request_free(Request *request);
bool request_adopt_locked(Request *request, void *owner);
void request_need_async_progress(Request *request);

/* peer.c */
void peer_unreference(Peer *peer);
/* Make sure that its end will show, or that frames for it can go. */
void peer_want_link(Peer *peer);
Failure *peer_gone_failure(Peer *peer);
void peer_end_locked(Peer *peer, bool died);
void peer_sever(Peer *peer);

/* closing.c */
void peer_leave_context(Peer *peer);
/* Put the next frame of the closing protocol into a link that is free. False if none is due. */
bool prepare_closing_frame(Link *link);
void take_closing_frame(Peer *peer, const Header *header);
/* End the links of a peer at CLOSE_AGREED. It calls the transports, and may free the peer. */
void finish_closing(Peer *peer);

/* send.c. These only queue frames, so they are safe while a frame is being delivered. */
/* Start a send whose envelope, buffer and peer are set. It may complete at once. */
void send_submit(Request *send);
/* Make a copy of a small payload the send's buffer. */
void send_copy_of(Request *send, const void *payload, size_t size);
void send_soon(Peer *peer);
void send_control(Peer *peer, FrameKind kind, uint32_t id, int64_t size);
void send_answered(Peer *peer, const Header *answer);
void send_cancel(Request *send);
/* Take back what a transport has exposed for its RTS. That may wait for the peer. */
void send_withdraw(Request *send);
/* Let a pending send go on from a copy. False if there is no memory. */
bool send_leave_buffer(Request *send);
void send_cleanup(Request *send);
void sends_fail(Peer *peer);
/* Something is about to write here. False if there is no memory to keep the sends from it. */
bool protect_sends(Engine *engine, const Buffer *target);
/* The next two call the transports, so they are not safe there. False if nothing went. */
bool flush_backlog(Engine *engine);
/* If the message has not gone whole, the caller must `send_submit` it before it does anything else.
 * That request takes over the frame, if the transport has begun one. */
bool send_inline(Peer *peer, const Header *envelope, const Buffer *buffer);

/* message.c */
Message *message_new(Peer *peer, const Header *header);
bool message_match(Message *message); /* true if a receive was posted for it */
void message_end(Message *message, Failure *failure);
/* Drop a message that no receive has. A synchronous send completes only if `completing`. */
void message_discard(Message *message, bool completing);
bool message_unqueue(Message *message);
void message_repay(Message *message);
void message_hold(Message *message, const Buffer *so_far);
void receive_write(Request *receive, int64_t offset, const char *data, int64_t size);
char *message_destination(Message *message);
void message_accept(Message *message);
void link_stop_delivering(Link *link);
bool answer_one_rendezvous(Engine *engine);
void feed_starving_peers(Engine *engine);

/* receive.c */
void receive_finish(Request *receive);
void receive_take(Request *receive, Message *message);
void receive_post(Request *receive);
/* Take a receive out of matching, and drop what it has matched. It is left pending. */
void receive_drop(Request *receive);
void receive_reserve(Request *receive);
void receive_cleanup(Request *receive);
bool receive_unpost(Request *receive);
Failure *check_unreserved(Engine *engine, const Buffer *source);

/* Active messages. A handler runs on whichever thread drives the engine, in the order in which its
 * peer sent envelopes, and after the whole payload of each earlier active message. */
typedef enum {
    HANDLE_ABORT,
    HANDLE_ANNOUNCEMENT,
    HANDLE_WINDOW,
    HANDLE_REVOCATION,
    HANDLE_AGREEMENT,
    HANDLERS,
} HandlerId;

typedef struct Handler {
    /* Optional. It may give a receive, with `on_done` set, whose buffer takes the payload. */
    Request *(*begin)(Message *message);
    /* Otherwise this gets the payload in `storage`, or a `failure`. The engine then frees it. */
    void (*end)(Message *message);
} Handler;

extern const Handler ACTIVE_HANDLERS[HANDLERS];

/* `context`, `signature`, `contents`, `source`, `tag` and `id` of the header are the handler's to
 * use. The payload is copied. To send without a copy, give `send_submit` a FRAME_ACTIVE. */
void send_active(Peer *peer, HandlerId handler, Header header, const void *payload, size_t size);

/* context.c */
void recent_ids_add(RecentIds *ids, uint64_t id);
bool recent_ids_have(const RecentIds *ids, uint64_t id);
void recent_ids_free(RecentIds *ids);
Context *context_find(Engine *engine, uint64_t id);
bool context_is_closed(Engine *engine, uint64_t id);
/* Whether nothing will ever receive a message with this id: its context is closed or revoked. */
bool context_refuses(Engine *engine, uint64_t id);
void context_unreference(Context *context);
/* A synchronous send completes only if `completing`. */
void discard_unexpected(Context *context, bool completing);
/* A member that has died and is not acknowledged, or NULL. */
Peer *context_dead_member(Context *context);
/* A receive has been posted: fail it if nobody can send, and see that it fails once nobody can. */
void watch_receive(Request *receive);
void note_peer_end(Engine *engine, bool died);
void request_periodic_check(Engine *engine);
void periodic_check(Engine *engine);

/* revocation.c */
Failure *revoked_failure(void);
void revoke_if_late(Context *context); /* for a new one, whose notice may have come already */
void handle_revocation(Message *notice);

/* collective.c */
/* The context is about to be freed. The exit reports a mismatch that no call on it has. */
void collectives_release(Context *context);
/* It may have ended too, and its context may have closed. */
bool collective_has_begun(Engine *engine, uint64_t context, int32_t tag);
Failure *collective_begin(Context *context, Call call, int32_t *tag);
/* With a failure, the peers are told. */
void collective_end(Context *context, int32_t tag, Failure *failure);
/* A collective's message has no receive. False if it was of no more use, and has been dropped. */
bool collective_keeps(Message *message);
Failure *calls_differ(Engine *engine, int32_t rank, Call ours, const Message *theirs);
void announce_recent_calls(Engine *engine);
void handle_abort(Message *notice);
void handle_announcement(Message *announcement);

/* schedule.c */
Request *schedule_running(Context *context, int32_t tag); /* or NULL */
void schedule_fail(Request *request, Failure *failure);
void schedule_give_up(Request *request);
Call schedule_call(Request *request);
void schedule_adopted(Request *request);
void schedule_attend(Request *request);
void schedule_run_free(struct ScheduleRun *run);
bool run_schedules(Engine *engine);
void resume_postponed(Engine *engine);
void check_waiting_schedules(Engine *engine);
void schedules_note_death(Engine *engine);
void schedules_revoke(Context *context);

/* agreement.c */
void agreement_begin(struct ScheduleRun *run);
/* Its schedule has ended. True if it recovers: it then ends the run later, with `schedule_fail`. */
bool agreement_goes_on(struct ScheduleRun *run);
/* Call this when a peer has ended, or a context has closed. */
void review_agreements(Engine *engine);
void handle_agreement(Message *message);

/* window*.c */
Request *begin_window_message(Message *message);
void end_window_message(Message *message);
void windows_note_end(Peer *peer);
void window_revoke(Context *context);   /* the window on it, if there is one */
void windows_send_held(Engine *engine); /* the accesses that wait for a flush to travel with */
/* Let a pending request stop using the program's buffers. */
void drop_one_sided(Request *request);

/* progress.c */
/* A bounded amount of work. False if there was none. */
bool run_pass(Engine *engine);
bool program_pass(Engine *engine); /* the same, by any thread but the progress thread */
bool run_ready_work(Engine *engine);
void publish_wake_flags(Engine *engine);
void alert_progress_thread(Engine *engine);
void wake_sleepers(Engine *engine, const int *flag);
void stop_progress_thread(Engine *engine);
void close_sleepers(Engine *engine);

/* ---- The mutex. A call seldom leaves work behind, so the tests for that are inline. ---- */

/* Run the schedules and send the frames that are ready. False if there were none. */
static inline bool run_ready(Engine *engine) {
    return (engine->runnable.first || engine->must_flush) && run_ready_work(engine);
}

static inline bool has_queued_work(Engine *engine) {
    return engine->backlog.first || engine->gets.first || engine->postponed.first;
}

/* Leave what remains to the progress thread: see progress.c. */
static inline void arm_notification(Engine *engine) {
    if (has_queued_work(engine) || engine->async_requests || engine->rearmed)
        alert_progress_thread(engine);
}

static inline void engine_lock(Engine *engine) { mutex_lock(&engine->mutex); }

__attribute__((always_inline)) static inline void engine_unlock(Engine *engine) {
    run_ready(engine);
    arm_notification(engine);
    mutex_unlock(&engine->mutex);
}
