/* Waiting in lock queues, for this process or for a served origin; and passive-target epochs.
 *
 * The queue alone says who holds a lock. A WINDOW_WAKE only tells a waiter to look again.
 *
 * Asking for a served lock takes a round trip. So an origin keeps a shared one after its unlock,
 * and its next epoch opens at once. An exclusive request sends WINDOW_RECALL to such origins. */
#include "window_state.h"

/* One call of Lock or Lock_all, from its start until it is unlocked, withdrawn or has failed.
 *
 * An epoch on several ranks first tries all their locks at once. From the first that is busy on, it
 * gives them up again and waits for them one by one. So nobody waits for a lock while it holds one
 * of a higher rank, which could close a circle of waits. */
typedef struct Epoch {
    LockTerms terms;
    uint64_t number;
    Request *request; /* while it is opening */
    int tries_due;    /* the try-locks whose verdicts have not come */
    int next;         /* the lowest rank whose lock it does not have */
} Epoch;

static void give_verdict(Window *window, int rank, Verdict verdict);

/* ---- The queues that this process maps ---- */

typedef struct {
    Window *window;
    bool wakes_self;
} Waking;

static void wake(int proxy, void *argument) {
    Waking *waking = argument;
    if (proxy == waking->window->rank) waking->wakes_self = true;
    else window_send(waking->window, proxy, WINDOW_WAKE, 0, NULL, 0);
}

/* To an engine that has stopped, every peer has gone; and a forked child's entries are its
 * parent's. Neither is true for the other processes that map a queue. */
static bool may_change_queues(const Window *window) {
    return !window->engine->stopped && !window->engine->inherited;
}

/* Leave the queue, whether or not the lock was granted. */
static void release(Window *window, LockWait *wait) {
    Waking waking = {window, false};
    list_remove(&wait->in_window);
    if (!may_change_queues(window)) return;
    lock_release(window->targets[wait->target].control, wait->origin, wake, &waking);
    if (waking.wakes_self) review_lock_waits(window);
}

typedef struct {
    Window *window;
    int target;
} Queue;

/* The end of a process shows only on a link, and it would leave its entry in the queue for ever. */
static void watch(int proxy, void *argument) {
    Window *window = ((Queue *)argument)->window;
    if (proxy != window->rank) peer_want_link(window->context->peers[proxy]);
}

/* A recall goes by way of the lock's rank, since only that one is sure of a link to the keeper. */
static void recall(int keeper, void *argument) {
    Queue *queue = argument;
    int next = queue->target == queue->window->rank ? keeper : queue->target;
    window_send(queue->window, next, WINDOW_RECALL, keeper, NULL, 0);
}

/* If the request is blocking, LOCK_BUSY means that it waits, and `review_lock_waits` decides it. */
static Verdict enqueue(Window *window, LockWait *wait, const LockRequest *request) {
    Target *target = &window->targets[wait->target];
    Queue queue = {window, wait->target};
    Verdict verdict =
        lock_enqueue(target->control, wait->origin, window->rank, request, watch, recall, &queue);
    if (verdict == LOCK_BUSY && request->blocking) {
        if (!target->is_direct) watch(wait->target, &queue); /* it may have to serve the unlock */
        list_append(&window->lock_waits, &wait->in_window);
    } else if (verdict != LOCK_GRANTED) {
        release(window, wait);
    }
    return verdict;
}

static void send_verdict(Window *window, const LockWait *wait, Verdict verdict) {
    window_send(window, wait->origin, WINDOW_LOCK_VERDICT, wait->serial, &verdict, sizeof verdict);
}

void review_lock_waits(Window *window) {
    /* Acting on a verdict may add or remove any other wait, so those to look at are set apart. */
    List unseen = {0};
    for (Node *node; (node = window->lock_waits.first);) {
        list_remove(node);
        list_append(&unseen, node);
    }
    for (LockWait *wait; (wait = list_first(&unseen, LockWait, in_window));) {
        list_remove(&wait->in_window);
        Verdict verdict = lock_claim(window->targets[wait->target].control, wait->origin);
        if (verdict == LOCK_BUSY) {
            list_append(&window->lock_waits, &wait->in_window);
            continue;
        }
        if (verdict != LOCK_GRANTED) release(window, wait);
        if (wait->is_served) send_verdict(window, wait, verdict);
        else give_verdict(window, wait->target, verdict);
    }
}

/* ---- Serving origins ---- */

void serve_lock(Window *window, int origin, uint64_t serial, const LockRequest *request) {
    hasten_unlock(window, origin);
    /* It may have ended while this waited for `window_open`, or have been given up on just now. It
     * would count as having ended with a lock that it never got, or else hold that for ever. */
    if (window->context->peers[origin]->gone) return;
    LockWait *wait = &window->origins[origin].wait;
    wait->serial = serial, window->origins[origin].lock_is_idle = false;
    Verdict verdict = enqueue(window, wait, request);
    if (verdict != LOCK_BUSY || !request->blocking) send_verdict(window, wait, verdict);
}

void serve_unlock(Window *window, int origin) { release(window, &window->origins[origin].wait); }

/* ---- Epochs ---- */

/* A process that maps the queue must leave its entry alone until the target has served this. */
static void send_unlock(Window *window, int rank) {
    Target *target = &window->targets[rank];
    target->standing = NOT_ASKED, target->unconfirmed |= target->control != NULL;
    window_send(window, rank, WINDOW_SYNC, UNLOCK, NULL, 0);
}

/* It may be for an earlier lock than the one that is held, which then goes back needlessly. */
void take_recall(Window *window, int sender, int keeper) {
    if (keeper != window->rank) {
        recall(keeper, &(Queue){window, window->rank});
        return;
    }
    window->targets[sender].may_keep_lock = false;
    if (window->targets[sender].standing == KEPT) send_unlock(window, sender);
}

/* Whether this process may change its entry in the queue itself. While messages are on their way
 * to the target, a request or an unlock must not overtake them, and so follows them. */
static bool may_use_queue(Target *target) {
    return target->is_direct || (shares_queue(target) && is_flushed(target));
}

bool is_lost(Window *window, int rank) {
    Peer *peer = window->context->peers[rank];
    bool is_mapped = window->targets[rank].is_direct;
    return is_mapped ? peer->died && window->context->is_fault_tolerant : peer->gone;
}

/* False if the verdict comes later, to `give_verdict`. */
static bool ask(Window *window, int rank, bool blocking, Verdict *verdict) {
    Target *target = &window->targets[rank];
    const LockTerms *terms = &target->epoch->terms;
    LockRequest request;
    memset(&request, 0, sizeof request); /* its padding travels too */
    request.low = terms->low, request.high = terms->high;
    request.exclusive = terms->exclusive, request.blocking = blocking;
    request.may_be_kept = terms->may_be_kept && !target->control;
    if (is_lost(window, rank)) {
        *verdict = ~rank;
        return true;
    }
    if (may_use_queue(target)) {
        *verdict = enqueue(window, &target->wait, &request);
        bool waits = *verdict == LOCK_BUSY && blocking;
        target->standing = waits                      ? QUEUED_DIRECTLY
                           : *verdict == LOCK_GRANTED ? HELD_DIRECTLY
                                                      : NOT_ASKED;
        return !waits;
    }
    if (target->standing == KEPT && request.may_be_kept) {
        target->standing = ASKED_BY_MESSAGE, *verdict = LOCK_GRANTED;
        return true;
    }
    if (target->standing == KEPT) send_unlock(window, rank);
    target->standing = ASKED_BY_MESSAGE, target->may_keep_lock = request.may_be_kept;
    target->lock_is_idle = false;
    target->awaited_serial = ++window->last_serial;
    window_send(window, rank, WINDOW_LOCK, target->awaited_serial, &request, sizeof request);
    return false;
}

/* Give up a rank's lock, or the wait for it. With a request, the rank is flushed as part of that.
 */
static void give_up(Window *window, int rank, Request *flush) {
    Target *target = &window->targets[rank];
    LockStanding standing = target->standing;
    int flags = target->unconfirmed ? REPLY_WANTED : 0;
    target->awaited_serial = 0;
    if (standing == QUEUED_DIRECTLY || (standing == HELD_DIRECTLY && may_use_queue(target))) {
        target->standing = NOT_ASKED;
        release(window, &target->wait);
    } else if (standing == ASKED_BY_MESSAGE && flush && target->may_keep_lock) {
        if (!target->lock_is_idle) flags |= KEEP_LOCK;
        target->standing = KEPT, target->lock_is_idle = true;
    } else if (standing == HELD_DIRECTLY || standing == ASKED_BY_MESSAGE) {
        if (!flush) send_unlock(window, rank);
        target->standing = NOT_ASKED, flags |= UNLOCK;
        /* `may_use_queue` needs some reply that leaves after the unlock has been served. */
        bool has_reply = target->held && target->held->header.contents & REPLY_WANTED;
        if (target->control && !has_reply) flags |= REPLY_WANTED;
    }
    if (flush && !target->is_direct) add_flush(flush, window, rank, flags);
}

static void set_state(Window *window, const Epoch *epoch, EpochState state) {
    for (int rank = epoch->terms.first; rank < epoch->terms.end; rank++)
        store_release(&window->targets[rank].epoch_state, state);
}

/* Takes over the reference to the failure, which is for its request if that is pending. */
static void end_epoch(Window *window, Epoch *epoch, Request *flush, Failure *failure) {
    set_state(window, epoch, NO_EPOCH);
    /* Its own wait goes first, so that giving up its other locks cannot lead to a verdict for it.
     */
    if (epoch->next < epoch->terms.end) list_remove(&window->targets[epoch->next].wait.in_window);
    for (int rank = epoch->terms.first; rank < epoch->terms.end; rank++) {
        give_up(window, rank, flush);
        window->targets[rank].epoch = NULL;
    }
    window->epochs--;
    if (epoch->request) window_end_part(epoch->request, failure);
    else failure_release(failure);
    free(epoch);
}

static Failure *refusal_of(Window *window, int rank, Verdict verdict) {
    if (is_lost(window, rank)) return peer_gone_failure(window->context->peers[rank]);
    if (verdict == LOCK_DROPPED)
        return failure_new(CAUSE_PEER_GONE,
                           "a rank lost its link to the one that waited for the lock on rank %d",
                           rank);
    return failure_new(CAUSE_PEER_GONE, "rank %d died or finished with the lock on rank %d",
                       ~verdict, rank);
}

/* Wait for the locks from `next` on, in rank order. */
static void acquire_in_order(Window *window, Epoch *epoch) {
    for (Verdict verdict; epoch->next < epoch->terms.end; epoch->next++) {
        if (!ask(window, epoch->next, true, &verdict)) return;
        if (verdict != LOCK_GRANTED) {
            end_epoch(window, epoch, NULL, refusal_of(window, epoch->next, verdict));
            return;
        }
    }
    Request *request = epoch->request;
    epoch->request = NULL;
    set_state(window, epoch, epoch->terms.is_all ? EPOCH_OF_LOCK_ALL : EPOCH_OF_LOCK);
    window_end_part(request, NULL);
}

static void end_try(Window *window, Epoch *epoch, int rank, Verdict verdict) {
    if (verdict != LOCK_GRANTED) epoch->next = smaller(epoch->next, rank);
    if (--epoch->tries_due) return;
    for (rank = epoch->next; rank < epoch->terms.end; rank++) give_up(window, rank, NULL);
    acquire_in_order(window, epoch);
}

static void try_all(Window *window, Epoch *epoch) {
    int first = epoch->terms.first, end = epoch->terms.end;
    epoch->next = end, epoch->tries_due = end - first;
    for (int rank = first; rank < end; rank++) {
        Verdict verdict;
        if (ask(window, rank, false, &verdict)) end_try(window, epoch, rank, verdict);
    }
}

static void give_verdict(Window *window, int rank, Verdict verdict) {
    Target *target = &window->targets[rank];
    Epoch *epoch = target->epoch;
    target->awaited_serial = 0;
    if (verdict != LOCK_GRANTED) target->standing = NOT_ASKED;
    else if (target->standing == QUEUED_DIRECTLY) target->standing = HELD_DIRECTLY;
    if (epoch->tries_due) {
        end_try(window, epoch, rank, verdict);
    } else if (verdict == LOCK_GRANTED) {
        epoch->next++;
        acquire_in_order(window, epoch);
    } else {
        end_epoch(window, epoch, NULL, refusal_of(window, rank, verdict));
    }
}

/* A verdict may cross the withdrawal of its request, and even the next request. */
void take_lock_verdict(Window *window, int target, uint64_t serial, Verdict verdict) {
    if (serial == window->targets[target].awaited_serial) give_verdict(window, target, verdict);
}

void fail_epochs(Window *window, bool all) {
    for (Node *node; (node = window->lock_waits.first);) list_remove(node);
    for (int rank = 0; rank < window->size && window->epochs; rank++) {
        Epoch *epoch = window->targets[rank].epoch;
        if (epoch && (all || epoch->request))
            end_epoch(window, epoch, NULL, window_unusable(window));
    }
}

void locks_note_end(Window *window, int rank) {
    if (!may_change_queues(window)) {
        fail_epochs(window, false);
        return;
    }
    Waking waking = {window, false};
    list_remove(&window->origins[rank].wait.in_window);
    if (window->origins[rank].lock_is_idle) serve_unlock(window, rank);
    Target *ended = &window->targets[rank];
    bool waits_in_vain = !ended->is_direct && ended->standing == QUEUED_DIRECTLY;
    if (waits_in_vain) release(window, &ended->wait);
    if (waits_in_vain || ended->awaited_serial) give_verdict(window, rank, ~rank);
    for (Target *target = window->targets; target < window->targets + window->size; target++)
        if (shares_queue(target))
            lock_note_end(target->control, rank, window->rank, window->frees_locks_of_dead, wake,
                          &waking);
    if (waking.wakes_self) review_lock_waits(window);
}

/* ---- Calls ---- */

EpochState window_epoch(Window *window, int rank) {
    return load_acquire(&window->targets[rank].epoch_state);
}

int window_first_locked(Window *window) {
    int found = -1;
    engine_lock(window->engine);
    if (window->epochs)
        while (!window->targets[++found].epoch) continue;
    engine_unlock(window->engine);
    return found;
}

Request *window_lock(Window *window, const LockTerms *terms, uint64_t *number) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    *number = 0;
    for (int rank = terms->first; rank < terms->end; rank++)
        if (window->targets[rank].epoch) return window_return(request, NULL);
    *number = ++window->last_serial;
    Failure *failure = window_unusable(window);
    if (failure) return window_return(request, failure);

    Epoch *epoch = allocate_record(sizeof(Epoch));
    *epoch = (Epoch){*terms, *number, request, 0, terms->unchecked ? terms->end : terms->first};
    request->parts++, window->epochs++;
    for (int rank = terms->first; rank < terms->end; rank++) window->targets[rank].epoch = epoch;
    set_state(window, epoch, EPOCH_OPENING);
    if (terms->unchecked || terms->end - terms->first == 1) {
        acquire_in_order(window, epoch);
    } else {
        request_need_async_progress(request); /* each verdict may call for a further step */
        try_all(window, epoch);
    }
    return window_return(request, NULL);
}

Request *window_unlock(Window *window, int rank) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    Epoch *epoch = window->targets[rank].epoch;
    full_fence();
    if (epoch && !epoch->request) end_epoch(window, epoch, request, NULL);
    return window_return(request, NULL);
}

bool window_withdraw(Window *window, int rank, uint64_t number) {
    engine_lock(window->engine);
    Epoch *epoch = window->targets[rank].epoch;
    bool is_current = epoch && (epoch->number == number || !number);
    if (is_current) {
        if (epoch->request) epoch->request->cancelled = true;
        end_epoch(window, epoch, NULL, NULL);
    }
    engine_unlock(window->engine);
    return is_current;
}
