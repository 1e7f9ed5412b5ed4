/* The origin's side of accesses and flushes.
 *
 * A small write is copied into its message, and then forgotten. It gets no reply: a flush asks for
 * one, which comes after all that went before it, and tells of a write that was refused. Any other
 * served access, and any flush, is a transaction until it is over.
 *
 * The last small access to a target is held back, so that a flush or an unlock can travel in the
 * same message. It goes with the next message to that target, or else at the periodic check. */
#include "../transport/cma.h"
#include "window_state.h"

enum {
    ACCUMULATE_PIECE = 1 << 17, /* the target buffers one, and holds its mutexes for one */
    LARGEST_CMA_GET = 1 << 16,  /* beyond this, pinning pages costs more than the second copy */
    PID_LIFE = 20000000, /* nanoseconds within which a pid will not pass to another process */
};

typedef struct Transaction {
    Window *window;
    Target *target;
    Request *request; /* of which it is a part */
    bool is_flush;    /* it also waits for all earlier transactions, and reports their failures */
    int64_t waits;    /* for its reply, and for each of `sends` */
    List sends;       /* those that read the program's buffer */
    Buffer result;
    Failure *failure;
    Node in_target, in_awaiting;
} Transaction;

typedef struct Unreported {
    Node in_target;
    Failure *failure;
} Unreported;

/* ---- Failures for the next flush ---- */

static void forget(Unreported *record) {
    list_remove(&record->in_target);
    failure_release(record->failure);
    free(record);
}

void forget_unreported(Target *target) {
    list_each(record, &target->unreported, Unreported, in_target) forget(record);
}

void window_forget_failure(Window *window, int rank, Failure *failure) {
    engine_lock(window->engine);
    list_each(record, &window->targets[rank].unreported, Unreported, in_target) {
        if (record->failure != failure) continue;
        forget(record);
        break;
    }
    engine_unlock(window->engine);
}

/* ---- Transactions ---- */

/* It has one wait at first, which its maker ends. */
static Transaction *begin_transaction(Request *request, Window *window, int rank) {
    Transaction *transaction = allocate_record(sizeof(Transaction));
    transaction->window = window, transaction->target = &window->targets[rank];
    transaction->request = request, transaction->waits = 1;
    list_append(&transaction->target->transactions, &transaction->in_target);
    request->parts++;
    return transaction;
}

static void await_reply(Transaction *transaction) {
    transaction->waits++;
    list_append(&transaction->target->awaiting, &transaction->in_awaiting);
}

static void finish(Transaction *transaction) {
    Target *target = transaction->target;
    Failure *failure = transaction->failure;
    if (transaction->is_flush) {
        Unreported *earliest = list_first(&target->unreported, Unreported, in_target);
        if (earliest) {
            failure_release(failure);
            failure = failure_retain(earliest->failure);
            forget_unreported(target);
        }
    } else if (failure) {
        Unreported *record = allocate_record(sizeof(Unreported));
        record->failure = failure_retain(failure);
        list_append(&target->unreported, &record->in_target);
    }
    list_remove(&transaction->in_target);
    transaction->request->transaction = NULL;
    window_end_part(transaction->request, failure);
    free(transaction);
}

/* Takes over the reference to the failure. */
static void end_wait(Transaction *transaction, Failure *failure) {
    List *transactions = &transaction->target->transactions;
    keep_first_failure(&transaction->failure, failure);
    if (--transaction->waits) return;
    if (!transaction->is_flush) finish(transaction);
    for (Transaction *first;
         (first = list_first(transactions, Transaction, in_target)) && !first->waits;)
        finish(first);
}

static void end_first_awaiting(Target *target, Failure *failure) {
    Transaction *transaction = list_first(&target->awaiting, Transaction, in_awaiting);
    list_remove(&transaction->in_awaiting);
    end_wait(transaction, failure);
}

/* ---- Replies ---- */

static void reply_received(Request *receive) {
    Target *target = receive->parent;
    Failure *failure = failure_retain(receive->failure);
    target->receiving = NULL;
    request_free(receive);
    end_first_awaiting(target, failure);
}

Request *begin_reply(Window *window, int rank, Message *reply) {
    Target *target = &window->targets[rank];
    Transaction *transaction = list_first(&target->awaiting, Transaction, in_awaiting);
    if (!transaction || !reply->header.size || transaction->result.nbytes < reply->header.size)
        return NULL;
    Request *receive = target->receiving = request_new(window->engine, RECEIVE, NULL, NULL);
    receive->buffer = transaction->result;
    receive->on_done = reply_received, receive->parent = target;
    return receive;
}

/* A refusal, or a reply with nothing in it that is still wanted. */
void take_reply(Window *window, int rank, Message *reply) {
    Target *target = &window->targets[rank];
    if (!target->awaiting.first) return;
    Failure *failure = failure_retain(reply->failure);
    if (!failure && reply->header.id == WINDOW_REFUSAL)
        failure = failure_unpack(reply->storage->bytes, reply->header.size);
    end_first_awaiting(target, failure);
}

/* ---- Giving up ---- */

static void stop_receiving(Target *target, Failure *failure) {
    receive_drop(target->receiving);
    request_fail(target->receiving, failure_retain(failure));
}

/* Its sends go on from copies. If there is no memory for one, its payload cannot follow its
 * envelope, so the peer is given up on. Returns that peer, or NULL. */
static Peer *let_go_of_sends(Transaction *transaction) {
    list_each(send, &transaction->sends, Request, in_parent) {
        if (!send_leave_buffer(send)) return send->peer;
        list_remove(&send->in_parent);
        send->on_done = request_free;
        transaction->waits--;
    }
    return NULL;
}

/* Stop using the program's buffers. It stays pending only for a reply that has yet to begin. */
static void abort_transaction(Transaction *transaction, Failure *failure) {
    Target *target = transaction->target;
    transaction->waits++;
    transaction->result.nbytes = 0;
    Peer *lost = let_go_of_sends(transaction);
    if (lost) peer_end_locked(lost, true);
    if (target->receiving && target->awaiting.first == &transaction->in_awaiting)
        stop_receiving(target, failure);
    end_wait(transaction, failure_retain(failure));
}

void drop_one_sided(Request *request) {
    if (request->transaction) abort_transaction(request->transaction, NULL);
}

void fail_transactions(Window *window, int rank, Failure *failure) {
    Target *target = &window->targets[rank];
    send_held(target);
    if (target->receiving) stop_receiving(target, failure);
    while (target->awaiting.first) end_first_awaiting(target, failure_retain(failure));
    /* Those that remain wait for sends, which have failed already if the rank has ended. */
    for (Transaction *first;
         !window->is_open && (first = list_first(&target->transactions, Transaction, in_target));)
        abort_transaction(first, failure);
    failure_release(failure);
}

/* ---- Accesses ---- */

static Failure *no_memory(int64_t nbytes) {
    return failure_new(CAUSE_NO_MEMORY, "no memory for an access of %lld bytes", (long long)nbytes);
}

static bool copy_directly(const Buffer *source, const Buffer *target) {
    if (!buffer_is_dense(source) || !buffer_is_dense(target)) return buffer_copy(source, target);
    memmove(target->base, source->base, source->nbytes);
    return true;
}

/* False if there is no memory. */
static bool access_directly(ControlBlock *control, const Access *access) {
    const Buffer *data = &access->data, *place = &access->place, *result = &access->result;
    switch (access->kind) {
    case ACCESS_PUT: return copy_directly(data, place);
    case ACCESS_GET: return copy_directly(place, result);
    case ACCESS_COMPARE_AND_SWAP:
        control_compare_and_swap(control, data, &access->expected, place, result);
        return true;
    case ACCESS_ACCUMULATE: break;
    }
    if (!buffers_may_overlap(result, place)) {
        control_accumulate(control, access->kernel, access->unit, data, place, result);
        return true;
    }
    Storage *fetched = storage_new(place->nbytes);
    if (!fetched) return false;
    Buffer aside = buffer_over(fetched->bytes, fetched->nbytes);
    control_accumulate(control, access->kernel, access->unit, data, place, &aside);
    buffer_write(result, 0, fetched->bytes, fetched->nbytes);
    storage_release(fetched);
    return true;
}

/* The payload of a WINDOW_ACCESS, or NULL if there is no memory. */
static Storage *describe(const Access *access) {
    const Buffer *data = &access->data, *place = &access->place;
    int64_t typerep_size = place->typerep ? typerep_export(place->typerep, NULL) : 0;
    int64_t rule_size = access->rule ? sizeof(ReductionRule) : 0;
    int64_t inline_size = data->nbytes <= INLINE_LIMIT ? data->nbytes : 0;
    Storage *payload = storage_new(sizeof(Description) + typerep_size + rule_size + inline_size +
                                   access->expected.nbytes);
    if (!payload) return NULL;
    Description *description = memset(payload->bytes, 0, sizeof(Description));
    description->offset = (int64_t)place->base, description->nbytes = place->nbytes;
    description->data_size = data->nbytes, description->typerep_size = typerep_size;
    description->contents = data->nbytes ? data->contents : access->result.contents;
    description->kind = access->kind, description->label = access->label;
    description->is_gapless = access->is_gapless, description->has_rule = rule_size > 0;
    description->checks_contents = access->checks_contents;
    description->kernel = access->kernel, description->unit = access->unit;
    char *at = (char *)(description + 1);
    if (typerep_size) typerep_export(place->typerep, at);
    if (rule_size) memcpy(at + typerep_size, access->rule, rule_size);
    at += typerep_size + rule_size;
    buffer_read(data, 0, at, inline_size);
    buffer_read(&access->expected, 0, at + inline_size, access->expected.nbytes);
    return payload;
}

static void data_sent(Request *send) {
    Transaction *transaction = send->parent;
    Failure *failure = failure_retain(send->failure);
    request_free(send);
    end_wait(transaction, failure);
}

static void send_data(Transaction *transaction, int rank, const Access *access) {
    int64_t total = access->data.nbytes, piece = total;
    if (access->kind == ACCESS_ACCUMULATE)
        piece = ACCUMULATE_PIECE - ACCUMULATE_PIECE % access->unit;
    for (int64_t offset = 0; offset < total; offset += piece) {
        Request *send = window_message(transaction->window, rank, WINDOW_DATA, 0);
        send->buffer = buffer_slice(&access->data, offset, smaller(piece, total - offset));
        send->on_done = data_sent, send->parent = transaction;
        list_append(&transaction->sends, &send->in_parent);
        transaction->waits++;
        send_submit(send);
    }
}

/* Why no message can go to a rank, or NULL. */
static Failure *unreachable(Window *window, int rank) {
    Peer *peer = window->context->peers[rank];
    return peer->gone ? peer_gone_failure(peer) : window_unusable(window);
}

/* A get by the kernel's copy, which needs nothing of the target. False if it must be served.
 *
 * There is no such put. A read can be checked afterwards, but a write could land in
 * memory that has been freed meanwhile, or in a process that has taken over the pid. */
static bool get_by_cma(Window *window, int rank, const Access *access) {
    Target *target = &window->targets[rank];
    const Buffer *place = &access->place;
    if (access->kind != ACCESS_GET || !target->control || place->nbytes > LARGEST_CMA_GET ||
        !buffer_is_dense(place) || !buffer_is_dense(&access->result))
        return false;
    engine_lock(window->engine);
    bool may_copy = window->is_open && !window->context->peers[rank]->gone &&
                    shares_queue(target) && is_flushed(target);
    PartOwner owner = target->owner;
    int64_t checked_at = target->pid_checked_at;
    engine_unlock(window->engine);
    if (!may_copy || !owner.pid || !owner.part.address) return false;
    /* Reading the token makes the kernel pin another page, so that is done only now and then. */
    int64_t began = nanoseconds();
    bool checks_pid = began - checked_at > PID_LIFE / 2;
    if (!checks_pid) owner.part.token_address = 0;
    owner.part.address += (uintptr_t)place->base;
    bool copied = cma_read(&owner.pid, &owner.part, access->result.base, 0, place->nbytes) &&
                  !control_part_is_retired(target->control);
    if (copied && !checks_pid) return nanoseconds() - checked_at < PID_LIFE;
    engine_lock(window->engine);
    if (copied) target->pid_checked_at = began;
    else target->owner.pid = 0;
    engine_unlock(window->engine);
    return copied;
}

/* A loop that polls a mapped part waits in no request, so the calls themselves must fail. */
static Request *refuse_as_revoked(Window *window) {
    engine_lock(window->engine);
    return window_return(window_request(window), revoked_failure());
}

Request *window_access(Window *window, int rank, const Access *access) {
    Target *target = &window->targets[rank];
    if (load_acquire(&window->context->is_revoked)) return refuse_as_revoked(window);
    if (target->is_direct && access_directly(target->control, access)) return NULL;
    if (!target->is_direct && get_by_cma(window, rank, access)) return NULL;
    Storage *payload = target->is_direct ? NULL : describe(access);
    engine_lock(window->engine);
    Request *request = window_request(window);
    if (target->is_direct) return window_return(request, no_memory(access->place.nbytes));

    Failure *failure = payload ? unreachable(window, rank) : no_memory(access->place.nbytes);
    bool fetches = access->result.nbytes > 0, is_inline = access->data.nbytes <= INLINE_LIMIT;
    if (failure) {
        storage_release(payload);
        end_wait(begin_transaction(request, window, rank), failure);
        return window_return(request, NULL);
    }
    int flags = fetches ? REPLY_WANTED : 0;
    if (target->standing == ASKED_BY_MESSAGE) flags |= UNDER_LOCK, target->lock_is_idle = false;
    Request *send = window_message(window, rank, WINDOW_ACCESS, flags);
    send->storage = payload, send->buffer = buffer_over(payload->bytes, payload->nbytes);
    if (access->may_be_held && access->place.nbytes <= INLINE_LIMIT) {
        target->held = send, window->may_hold_accesses = true;
        request_periodic_check(window->engine);
    } else {
        send_submit(send);
    }
    target->unconfirmed |= !fetches;
    if (fetches || !is_inline) {
        Transaction *transaction = request->transaction = begin_transaction(request, window, rank);
        transaction->result = access->result;
        if (fetches) await_reply(transaction);
        if (!is_inline) send_data(transaction, rank, access);
        end_wait(transaction, NULL);
    }
    return window_return(request, NULL);
}

/* ---- Flushes ---- */

static void send_sync(Window *window, int rank, int flags) {
    Request *send = window->targets[rank].held;
    if (send) {
        send->header.contents |= flags << SYNC_SHIFT;
        return;
    }
    send = window_message(window, rank, WINDOW_SYNC, flags);
    /* Only the target's own Wait needs this one, so it need wake no progress thread. */
    if (flags == COMPLETE) send->header.flags = 0;
    send_submit(send);
}

void add_flush(Request *request, Window *window, int rank, int flags) {
    Target *target = &window->targets[rank];
    Failure *failure = flags ? unreachable(window, rank) : NULL;
    if (flags && !failure) send_sync(window, rank, flags);
    send_held(target);
    bool awaits_reply = flags & REPLY_WANTED;
    if (awaits_reply) target->unconfirmed = false;
    if (!awaits_reply && !failure && !target->transactions.first && !target->unreported.first)
        return;
    Transaction *flush = begin_transaction(request, window, rank);
    flush->is_flush = true;
    if (awaits_reply && !failure) await_reply(flush);
    end_wait(flush, failure);
}

Request *window_flush(Window *window, int first, int end, bool is_local) {
    full_fence();
    if (load_acquire(&window->context->is_revoked)) return refuse_as_revoked(window);
    bool looks_for_death =
        window->context->is_fault_tolerant && end - first == 1 && window->targets[first].is_direct;
    while (!looks_for_death && first < end && window->targets[first].is_direct) first++;
    if (first == end) return NULL;
    engine_lock(window->engine);
    Request *request = window_request(window);
    if (looks_for_death && is_lost(window, first))
        return window_return(request, peer_gone_failure(window->context->peers[first]));
    for (int rank = first; rank < end; rank++)
        add_flush(request, window, rank,
                  window->targets[rank].unconfirmed && !is_local ? REPLY_WANTED : 0);
    return window_return(request, NULL);
}

Request *window_connect(Window *window) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    for (int rank = 0; rank < window->size; rank++)
        if (rank != window->rank || !window->targets[rank].is_direct)
            add_flush(request, window, rank, REPLY_WANTED);
    return window_return(request, NULL);
}
