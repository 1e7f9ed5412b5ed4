/* Windows: memory that other processes access without its owner's program taking part.
 *
 * A rank's part of a window is accessed directly if this process maps it, and otherwise by active
 * messages, which the target serves on whichever thread drives its engine. Within a node, a short
 * get is a copy by the kernel instead, where that is allowed.
 *
 * A call that returns a request gives NULL if it has succeeded already. docs/design/rma.md has the
 * protocol. */
#pragma once
#include "core.h"

typedef struct Window Window;
typedef struct Attachment Attachment;

/* ---- Control blocks: the mutex and the lock queue of one rank's part ---- */

typedef struct ControlBlock ControlBlock;

size_t control_block_size(int ranks); /* a multiple of the size of a cache line */
/* For zeroed memory, which other processes may map too. */
void control_block_init(ControlBlock *control, int ranks);

/* ---- A window's life ---- */

/* If `frees_locks_of_dead` is false, a lock whose holder has ended can never be granted again. */
Window *window_new(Context *context, bool frees_locks_of_dead);
/* Before `window_open`: say where a part's control block is. This rank's must be given. If
 * `is_direct`, this process accesses the part itself, at `base`. Otherwise it uses the block only
 * once the part's owner has opened the window with the same one. */
void window_map(Window *window, int rank, ControlBlock *control, char *base, bool is_direct);
/* Begin to serve, first the messages that have come already. */
void window_open(Window *window);
/* Stop serving, and fail the requests that are pending. No attached memory is used after this. */
void window_close(Window *window);
void window_free(Window *window); /* closes it, if it is open */

/* ---- The memory that is served ---- */

/* A contiguous array, and what it says of itself. */
typedef struct WindowArray {
    char *base;
    int64_t nbytes;
    uint8_t element;    /* see contents.h */
    uint8_t swap_width; /* see Buffer */
    bool fortran;
    int axes;
    const int64_t *shape;
} WindowArray;

/* False if it overlaps memory that is attached. */
bool window_attach(Window *window, const WindowArray *array);
/* False if no array begins there. The array is not used after this. */
bool window_detach(Window *window, char *base);

/* ---- Accesses ---- */

typedef enum { ACCESS_PUT, ACCESS_GET, ACCESS_ACCUMULATE, ACCESS_COMPARE_AND_SWAP } AccessKind;

enum { LARGEST_SWAP = 64 };

/* The arrays on which an operation computes the right values, given the datatype's label. */
typedef struct ReductionRule {
    uint8_t suits[32]; /* a bit for each element */
    char words[64];    /* the text of the failure otherwise */
} ReductionRule;

/* The caller has checked it, as far as the origin can. Its buffers must stay alive until its
 * request is done, and `data` must overlap neither `place` nor `result`. */
typedef struct Access {
    AccessKind kind;
    Buffer place;    /* in a part that is not direct, its addresses count from the part's start */
    Buffer data;     /* to put, accumulate or swap in; it may be shorter than `place` */
    Buffer expected; /* by a compare-and-swap */
    Buffer result;   /* gets what was in `place`, unless it is empty */
    int kernel;      /* its number */
    int64_t unit;
    bool may_be_held; /* nobody waits for its request, so it can travel with the next flush */

    /* For a target that is not direct, which works out the contents and byte order of `place`. */
    uint8_t label;             /* of the target's datatype: see contents.h */
    bool is_gapless;           /* that datatype is */
    bool checks_contents;      /* the target must, since the origin does not know its arrays */
    const ReductionRule *rule; /* likewise, or NULL */
} Access;

/* The request is done when the buffers are the program's again. If the target refuses the access,
 * it fails if it has a result; and the next flush fails in any case. A direct access is over
 * when this returns, and only its request tells of a failure. */
Request *window_access(Window *window, int rank, const Access *access);
/* The program has had this failure from an access's request, so no flush reports it again. */
void window_forget_failure(Window *window, int rank, Failure *failure);
/* Complete the accesses to ranks `first` to `end - 1`: at their targets too, unless `is_local`. */
Request *window_flush(Window *window, int first, int end, bool is_local);
/* Make a round trip to each other rank, after which both sides have a link. */
Request *window_connect(Window *window);

/* ---- Epochs ---- */

typedef enum {
    NO_EPOCH,
    EPOCH_OPENING,
    EPOCH_OF_START,
    EPOCH_OF_LOCK,
    EPOCH_OF_LOCK_ALL,
} EpochState;

/* The access epoch on a rank, other than a fence's. These two need no lock. */
EpochState window_epoch(Window *window, int rank);
EpochState window_start_epoch(Window *window); /* that of `window_start`, even on no ranks */

/* ---- Post, Start and Complete. A group's ranks must be distinct. ---- */

/* Let these ranks start. The request is done when they have all completed. */
Request *window_post(Window *window, const int *ranks, int count);
/* Open an epoch on these ranks once they have posted. If that fails, there is none. */
Request *window_start(Window *window, const int *ranks, int count);
/* Close that epoch, flush its ranks and tell them. */
Request *window_complete(Window *window);

/* ---- Passive-target epochs ---- */

typedef struct LockTerms {
    int first, end; /* the ranks */
    bool exclusive;
    bool is_all;       /* it is Lock_all's, even if there is only one rank */
    bool unchecked;    /* the program promises that nobody contends, so no lock is taken */
    int64_t low, high; /* locks conflict only if these ranges overlap */
    /* A served lock stays with this process after the unlock, until an exclusive request recalls
     * it. Such locks must all be shared, and have the same range. */
    bool may_be_kept;
} LockTerms;

/* The lowest rank on which such an epoch is open or opening, or -1. */
int window_first_locked(Window *window);
/* Open an epoch, and give its number. That is 0, and nothing is done, if a rank has one already. */
Request *window_lock(Window *window, const LockTerms *terms, uint64_t *number);
/* Close the epoch that includes this rank, give up its locks, and flush its ranks. */
Request *window_unlock(Window *window, int rank);
/* Give up that epoch's locks, granted or not, without waiting. Its request is cancelled if it is
 * pending. False if the epoch is over. The number 0 stands for whichever the rank has. */
bool window_withdraw(Window *window, int rank, uint64_t number);
