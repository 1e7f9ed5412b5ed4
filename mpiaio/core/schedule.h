/* The schedule runner. It knows no algorithm: it only sends, receives, waits, copies and reduces
 * as its steps say. mpiaio/collectives writes the steps. */
#pragma once
#include "core.h"

typedef enum {
    STEP_SEND,           /* `slot` to `peer` */
    STEP_RECEIVE,        /* `slot` from `peer` */
    STEP_RECEIVE_REDUCE, /* from `peer`, with `operand`, into `slot`; waits for all receives */
    STEP_WAIT,
    STEP_WAIT_FOR_RECEIVES,
    STEP_COPY,    /* `operand` to `slot` */
    STEP_REDUCE,  /* `operand` with `other`, into `slot` */
    STEP_SCRATCH, /* `slot` is new memory for `pieces` times the items of `operand` */
    STEP_ITEMS,   /* `slot` is pieces `start` to `stop` of `operand`, cut between items */
    STEP_BYTES,   /* likewise, cut between bytes */
    STEP_RELEASE,
    STEP_PROPOSE, /* the result is an agreement's proposal now: see agreement.c */
} StepAction;

typedef struct Step {
    StepAction action;
    int slot, peer, operand;
    int other; /* for STEP_RECEIVE_REDUCE, whether the peer's is the left operand */
    int start, stop, pieces;
} Step;

/* The steps of one rank. They serve any number of runs, and must outlive those. */
typedef struct Schedule {
    const char *name;
    Step *steps;
    int64_t count;
    int64_t last_message; /* the last step that another rank depends on */
    int temporaries;
    uint64_t signature;
    bool idle;    /* see Call */
    bool exact;   /* it is an error to receive less than fills a slot */
    bool objects; /* slots hold pickles of any size: a receive allocates, and a copy shares */
} Schedule;

typedef struct Slot {
    Buffer buffer;
    int64_t count;    /* of items */
    Storage *storage; /* a reference, if the buffer lies in the library's own memory */
    void *object;     /* the owner's own name for what is in the slot, or NULL */
    bool deferred;    /* only the owner has the content, and must put it here before it is sent */
} Slot;

/* What a peer is told of the asyncio task that began a collective. */
typedef struct CallerLabel {
    uint32_t name;  /* a hash with GIVEN_NAME set; or for asyncio's own "Task-N", twice N */
    uint16_t lines; /* a hash of those on the task's stack; 0 if no task made the call */
} CallerLabel;

enum { GIVEN_NAME = 1 };

typedef struct Caller {
    CallerLabel label;
    uint64_t task; /* tells this process's tasks apart */
    /* If the task made this context, its parent's id. Two tasks that each make a communicator can
     * cross in that, which shows only in their calls on the new ones. */
    uint64_t parent;
    uint32_t newest_task; /* the label of the newest "Task-N" that was known at the call */
    int line;             /* this and the two texts are for the error message */
    char file[36], name[32];
} Caller;

/* One run of a schedule. The caller fills in the first fields and the given slots, and starts it.
 */
typedef struct ScheduleRun {
    Kernel kernel; /* NULL if the owner does the reducing */
    int64_t unit;
    Slot *slots;               /* the given ones from 0 up, and the temporaries from -1 down */
    int first_output, outputs; /* an input that shares memory with these is copied at the start */
    /* It is an agreement, which outlives deaths. Its two slots are dense, and its kernel gives the
     * same result in any order, and if an operand is repeated. */
    bool survives;
    Caller caller;

    /* While it is paused, the owner must reduce `left` with `right` into `out`; or if `left` is
     * NULL, fill the deferred slot `out`. Until `schedule_resume`, the engine leaves those alone.
     */
    struct {
        Slot *left, *right, *out;
    } owner_step;

    const Schedule *schedule;
    int given;
    Request *request;
    Call call;
    int64_t position, pending, pending_receives;
    bool at_call;   /* it has not waited yet */
    bool receiving; /* the current STEP_RECEIVE_REDUCE has posted its receive */
    bool paused, owner_step_is_done;
    bool ended;      /* it takes no more steps */
    int checks;      /* the periodic ones through which it has waited */
    int differences; /* how many messages have come from other callers */
    Failure *failure;
    struct Agreement *agreement;
    bool has_proposal;
    Slot incoming; /* what that step has yet to reduce */
    Link *unwoken; /* of the last step's send, until the receive that follows it is posted */
    List children;
    Node in_queue, in_waiting;
    Slot all_slots[];
} ScheduleRun;

ScheduleRun *schedule_run_new(const Schedule *schedule, int given);
/* Begin the context's next collective. The request owns the run. With `objects`, the given
 * slots keep their results until it is released. */
Request *schedule_start(Context *context, ScheduleRun *run);
/* The owner has taken its step, or has failed at it. */
void schedule_resume(Request *request, Failure *failure);
