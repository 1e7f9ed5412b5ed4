/* A window's state and messages, and what its files offer each other. All of it needs the engine's
 * mutex held, except for the functions of window_control.c. */
#pragma once
#include "engine.h"
#include "window.h"

/* ---- Messages ---- */

/* All have the handler HANDLE_WINDOW. The header has the kind in `id`, and an argument in
 * `contents`. A target serves each origin's messages in order, and its replies keep that order. */
typedef enum {
    /* From an origin. */
    WINDOW_ACCESS, /* a Description; the argument has its flags, and those of a sync after it */
    WINDOW_DATA,   /* the data of the access before, or part of it, if it was not inline */
    WINDOW_SYNC,   /* the argument has its flags */
    WINDOW_LOCK,   /* a LockRequest; the argument is its serial number */
    /* From a target. */
    WINDOW_REPLY,        /* what was fetched, or nothing */
    WINDOW_REFUSAL,      /* in place of a reply: a Failure */
    WINDOW_LOCK_VERDICT, /* a Verdict, out of order; the argument is the request's serial number */
    WINDOW_POSTED,
    /* From an exclusive request's proxy to the lock's rank, and on to one that may keep it. */
    WINDOW_RECALL, /* the argument is the keeper */
    /* Between processes that map one lock queue: it has changed in the receiver's favour. */
    WINDOW_WAKE,
} WindowMessageKind;

enum {
    REPLY_WANTED = 1,
    /* Of a sync. */
    UNLOCK = 2,
    KEEP_LOCK = 4, /* the epoch is over, but the origin keeps its lock */
    COMPLETE = 8,  /* the epoch of a Start is over */
    /* Of an access. */
    UNDER_LOCK = 16,
    SYNC_SHIFT = 8, /* how far the flags of a sync that travels with it are shifted */
};

enum {
    WINDOW_TAG = 0x7FFFFFFF, /* of those that wait in the unexpected queue for `window_open` */
    INLINE_LIMIT = 8192,     /* larger data is sent from where it lies, without a copy */
};

/* An access as it travels. After it come its typerep, its rule and its data, if it has them. */
typedef struct Description {
    int64_t offset, nbytes; /* of the place */
    int64_t data_size;      /* the data is inline if this is at most INLINE_LIMIT */
    int64_t typerep_size;
    uint64_t contents; /* of the origin's buffer */
    int32_t unit;
    int16_t kernel;
    uint8_t kind, label;
    bool is_gapless, checks_contents, has_rule;
} Description;

typedef struct LockRequest {
    int64_t low, high;
    bool exclusive;
    bool blocking; /* otherwise it is a try-lock, which is answered at once */
    bool may_be_kept;
} LockRequest;

/* One of these, or else `~rank` for a rank that ended while it held a conflicting lock. */
typedef int32_t Verdict;
enum { LOCK_BUSY, LOCK_GRANTED, LOCK_DROPPED /* its proxy was taken for dead */ };

/* ---- State ---- */

/* A request that waits in a lock queue which this process maps. */
typedef struct LockWait {
    Node in_window;
    int target, origin;
    bool is_served; /* it came as a message, and its verdict goes back as one */
    uint64_t serial;
} LockWait;

/* What a part's owner writes into its control block when it opens the window. */
typedef struct PartOwner {
    int pid;
    RemoteBuffer part; /* its address is 0 if the kernel's copy would not do for a get */
} PartOwner;

/* How this process stands with a rank's lock. */
typedef enum {
    NOT_ASKED,
    QUEUED_DIRECTLY, /* it has made its entry in the queue itself */
    HELD_DIRECTLY,
    ASKED_BY_MESSAGE, /* granted or not */
    KEPT,             /* from an epoch that is over */
} LockStanding;

/* The notices from one rank that it has posted, or that it has completed. */
typedef struct Notices {
    int unread;
    bool is_awaited;
} Notices;

/* A wait for one such notice from each rank of a group. */
typedef struct GroupWait {
    Request *request; /* NULL unless it is pending */
    int due;
    Failure *failure; /* the first */
} GroupWait;

/* This process's dealings with a rank as its target. */
typedef struct Target {
    ControlBlock *control; /* NULL unless it is mapped */
    char *base;
    bool is_direct;
    bool owner_is_known; /* see `shares_queue` */
    PartOwner owner;     /* its pid is 0 if the kernel refuses to copy from it */
    int64_t pid_checked_at;

    Request *held;      /* the last access, if it has not been sent */
    bool unconfirmed;   /* writes have gone to it since the last reply was asked for */
    List transactions;  /* the pending ones, oldest first */
    List awaiting;      /* those of them whose reply has not come */
    List unreported;    /* failures for the next flush */
    Request *receiving; /* a reply, into the result of the first of `awaiting` */

    struct Epoch *epoch;
    EpochState epoch_state;
    LockStanding standing;
    bool may_keep_lock;
    bool lock_is_idle; /* the target's `Origin.lock_is_idle`, once it has served what was sent */
    uint64_t awaited_serial; /* of the lock request whose verdict is due, or 0 */
    LockWait wait;

    Notices posts;
    Node in_access_group;
} Target;

/* This process's dealings with a rank as the origin of served accesses. */
typedef struct Origin {
    struct Incoming *incoming; /* an access whose data is still arriving */
    List reading;              /* replies that are being sent straight from attached memory */
    int deferred;              /* UNLOCK and COMPLETE, if they wait until those have gone */
    Failure *refusal;          /* of its first write that failed since its last flush */
    LockWait wait;
    bool lock_is_idle; /* it has only kept its lock, which its end therefore frees */
    Notices completions;
} Origin;

struct Window {
    Engine *engine;
    Context *context;
    int rank, size;
    bool is_open, frees_locks_of_dead;
    bool may_hold_accesses; /* false only if no target has one */
    uint64_t token;         /* by which others tell this process from another with its pid */
    Entry entry;
    Node in_engine;

    Attachment **attachments; /* in the order of their addresses */
    size_t attachment_count, attachment_room;

    List lock_waits;
    int epochs;
    uint64_t last_serial; /* numbers both epochs and lock requests */

    GroupWait start, exposure;
    List access_group;
    EpochState start_state;

    Target *targets;
    Origin *origins;
};

/* Whether the target is known to have served all that this process has sent it. */
static inline bool is_flushed(const Target *target) {
    return !target->unconfirmed && !target->transactions.first;
}

/* window.c */
/* Whether this process maps the control block that the target's owner uses. */
bool shares_queue(Target *target);
/* Send the access that is held back, if there is one. */
void send_held(Target *target);
/* A send that the caller completes and gives to `send_submit`. It frees itself by default. */
Request *window_message(Window *window, int rank, WindowMessageKind kind, uint64_t argument);
/* Send a copy of a small payload. */
void window_send(Window *window, int rank, WindowMessageKind kind, uint64_t argument,
                 const void *payload, size_t size);
/* A request of several parts. It has one at first, which `window_return` ends. */
Request *window_request(Window *window);
/* These two take over the reference to the failure. */
void window_end_part(Request *request, Failure *failure);
/* Unlock the engine at the end of a public call, and give what that call returns. */
Request *window_return(Request *request, Failure *failure);
/* Why no request can begin, or NULL. */
Failure *window_unusable(Window *window);

/* window_active.c */
void take_post(Window *window, int target);
void take_completion(Window *window, int origin);
/* No notice will come from it. Takes over the reference to the failure. */
void fail_group_waits(Window *window, int rank, Failure *failure);

/* window_control.c */
/* The owner calls the first before it lets go of its part. Others call the second after a read. */
void control_retire_part(ControlBlock *control);
bool control_part_is_retired(const ControlBlock *control);
void control_set_owner(ControlBlock *control, const PartOwner *owner);
bool control_get_owner(const ControlBlock *control,
                       PartOwner *owner); /* false if none is set yet */
void control_accumulate(ControlBlock *control, int kernel_number, int64_t unit, const Buffer *data,
                        const Buffer *place, const Buffer *result);
void control_compare_and_swap(ControlBlock *control, const Buffer *data, const Buffer *expected,
                              const Buffer *place, const Buffer *result);
typedef void (*ProxyVisitor)(int proxy, void *argument);
/* Queue a request, and give the first verdict. `proxy` is the rank that waits in the queue for it:
 * the origin if that maps the queue, and otherwise the target. If the request has to wait, the
 * proxies of all entries are visited, and `recall` gets the origins of those that must not be kept.
 */
Verdict lock_enqueue(ControlBlock *control, int origin, int proxy, const LockRequest *request,
                     ProxyVisitor visitor, ProxyVisitor recall, void *argument);
/* Take the lock if it is this request's turn. */
Verdict lock_claim(ControlBlock *control, int origin);
/* These two visit the proxies of the requests that need wait no longer. */
void lock_release(ControlBlock *control, int origin, ProxyVisitor visitor, void *argument);
void lock_note_end(ControlBlock *control, int ended, int observer, bool frees_held,
                   ProxyVisitor visitor, void *argument);

/* window_locks.c */
/* Whether calls on this target fail because it has ended. A mapped part outlasts its owner, but a
 * program that recovers from deaths must learn of one. */
bool is_lost(Window *window, int rank);
void serve_lock(Window *window, int origin, uint64_t serial, const LockRequest *request);
void serve_unlock(Window *window, int origin);
void take_lock_verdict(Window *window, int target, uint64_t serial, Verdict verdict);
void take_recall(Window *window, int sender, int keeper);
void review_lock_waits(Window *window);
void locks_note_end(Window *window, int rank);
/* Fail the epochs that are opening. The others end too if `all`. */
void fail_epochs(Window *window, bool all);

/* window_memory.c */
/* Find an access's place in the attached memory, and check it. `place` has its address and typerep,
 * and gets its byte order. */
Failure *locate_place(Window *window, int origin, const Description *description,
                      const ReductionRule *rule, Buffer *place);
/* Whether the part is one array, whose bytes need no conversion. */
bool part_is_plain(const Window *window);
void free_attachments(Window *window);

/* window_origin.c */
/* Make a flush of one target a part of the request. Unless `flags` is 0, a sync goes with them. */
void add_flush(Request *request, Window *window, int rank, int flags);
Request *begin_reply(Window *window, int target, Message *reply);
void take_reply(Window *window, int target, Message *reply);
/* No reply will come from it. Takes over the reference to the failure. */
void fail_transactions(Window *window, int target, Failure *failure);
void forget_unreported(Target *target);

/* window_target.c */
void serve_access(Window *window, int origin, Message *message);
Request *begin_data(Window *window, int origin, Message *message);
void serve_data(Window *window, int origin, Message *message);
void serve_sync(Window *window, int origin, int flags);
/* Let no access of this origin's that is under way use memory within these bounds any more. */
void stop_serving(Window *window, int origin, Bounds bounds);
/* Give up its lock now, if that waits for replies to go. */
void hasten_unlock(Window *window, int origin);
