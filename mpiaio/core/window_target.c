/* The target's side of the accesses and flushes that come as active messages. */
#include "window_state.h"

/* An access that is being served. It outlasts its message only if its data is not inline. */
typedef struct Incoming {
    Window *window;
    int origin;
    bool fetches;
    Storage *message; /* which has the description, and the place's typerep */
    const Description *description;
    Buffer place;
    Storage *fetched; /* what an accumulate has found there so far, if it fetches */
    int64_t done;     /* how much of the data has been applied */
    Request *receive; /* of a put's data, straight into the place */
} Incoming;

/* A reply that is being sent straight from attached memory. */
typedef struct Reading {
    Window *window;
    int origin;
    Storage *message; /* which has the place's typerep */
    Request *send;
    Node in_origin;
} Reading;

/* ---- Replies ---- */

/* Takes over the reference to the failure. */
static void refuse(Window *window, int rank, bool is_awaited, Failure *failure) {
    Origin *origin = &window->origins[rank];
    if (is_awaited) {
        size_t size;
        void *packed = failure_pack(failure, &size);
        window_send(window, rank, WINDOW_REFUSAL, 0, packed, size);
        free(packed);
    } else if (!origin->refusal) {
        origin->refusal = failure_retain(failure);
    }
    failure_release(failure);
}

static Failure *no_memory(const Incoming *access) {
    return failure_new(CAUSE_NO_MEMORY, "rank %d has no memory to fetch %lld bytes",
                       access->window->rank, (long long)access->place.nbytes);
}

static Request *new_reply(const Incoming *access) {
    Request *reply = window_message(access->window, access->origin, WINDOW_REPLY, 0);
    /* A long reply holds up this rank's other messages, and an unlock, until it has been read. */
    if (access->place.nbytes > INLINE_LIMIT) reply->header.flags |= SOLICITED;
    return reply;
}

/* An origin ends its epoch without waiting for its gets. While their replies read the memory,
 * neither the next holder of the lock nor this rank's program, after Wait, must write to it. */
static void end_deferred_epoch(Window *window, int rank) {
    Origin *origin = &window->origins[rank];
    int flags = origin->deferred;
    if (origin->reading.first) return;
    origin->deferred = 0;
    if (flags & UNLOCK) serve_unlock(window, rank);
    if (flags & COMPLETE) take_completion(window, rank);
}

static void end_reading(Reading *reading) {
    list_remove(&reading->in_origin);
    end_deferred_epoch(reading->window, reading->origin);
    storage_release(reading->message);
    free(reading);
}

static void reply_sent(Request *reply) {
    Reading *reading = reply->parent;
    request_free(reply);
    end_reading(reading);
}

static void reply_from_place(const Incoming *access) {
    Reading *reading = allocate_record(sizeof(Reading));
    Request *reply = reading->send = new_reply(access);
    reading->window = access->window, reading->origin = access->origin;
    reading->message = storage_retain(access->message);
    list_append(&access->window->origins[access->origin].reading, &reading->in_origin);
    reply->buffer = access->place, reply->on_done = reply_sent, reply->parent = reading;
    send_submit(reply);
}

/* Let the origin's replies that read within these bounds go on from copies. */
static void stop_reading(Window *window, int rank, Bounds bounds) {
    list_each(reading, &window->origins[rank].reading, Reading, in_origin) {
        Request *reply = reading->send;
        Bounds read = buffer_bounds(&reply->buffer);
        if (read.high <= bounds.low || bounds.high <= read.low) continue;
        if (!send_leave_buffer(reply)) {
            peer_end_locked(reply->peer, true); /* its payload cannot follow its envelope */
            return;
        }
        reply->on_done = request_free;
        end_reading(reading);
    }
}

/* ---- Accesses ---- */

/* The access is over. Takes over the reference to the failure. */
static void complete_access(Incoming *access, Failure *failure) {
    if (failure) {
        refuse(access->window, access->origin, access->fetches, failure);
        storage_release(access->fetched);
    } else if (access->fetched) {
        Request *reply = new_reply(access);
        reply->storage = access->fetched;
        reply->buffer = buffer_over(access->fetched->bytes, access->fetched->nbytes);
        send_submit(reply);
    }
}

static void complete_incoming(Origin *origin, Failure *failure) {
    Incoming *access = origin->incoming;
    origin->incoming = NULL;
    complete_access(access, failure);
    storage_release(access->message);
    free(access);
}

/* Apply the next piece of the data. With the last piece, the rest of the place is fetched too. */
static void apply(Incoming *access, char *piece, int64_t size) {
    const Description *description = access->description;
    ControlBlock *control = access->window->targets[access->window->rank].control;
    int64_t offset = access->done;
    bool is_last = (access->done += size) == description->data_size;
    Buffer data = buffer_over(piece, size), result = {0};
    Buffer place =
        buffer_slice(&access->place, offset, is_last ? access->place.nbytes - offset : size);
    if (access->fetched) result = buffer_over(access->fetched->bytes + offset, place.nbytes);
    switch ((AccessKind)description->kind) {
    case ACCESS_PUT: buffer_write(&place, 0, piece, size); break;
    case ACCESS_GET: buffer_read(&place, 0, result.base, place.nbytes); break;
    case ACCESS_ACCUMULATE:
        control_accumulate(control, description->kernel, description->unit, &data, &place, &result);
        break;
    case ACCESS_COMPARE_AND_SWAP: {
        Buffer expected = buffer_over(piece + size, size);
        control_compare_and_swap(control, &data, &expected, &place, &result);
    }
    }
}

void serve_access(Window *window, int origin, Message *message) {
    bool fetches = message->header.contents & REPLY_WANTED;
    if (message->header.contents & UNDER_LOCK) window->origins[origin].lock_is_idle = false;
    if (message->failure) {
        refuse(window, origin, fetches, failure_retain(message->failure));
        return;
    }
    const Description *description = (const Description *)message->storage->bytes;
    char *at = message->storage->bytes + sizeof(Description);
    Incoming access = {.window = window, .origin = origin, .fetches = fetches};
    access.message = message->storage, access.description = description;
    uintptr_t base = (uintptr_t)window->targets[window->rank].base;
    access.place = buffer_over((char *)(base + description->offset), description->nbytes);
    if (description->typerep_size)
        access.place.typerep = typerep_import(at, description->typerep_size);
    at += description->typerep_size;
    const ReductionRule *rule = description->has_rule ? (const ReductionRule *)at : NULL;
    if (rule) at += sizeof(ReductionRule);

    Failure *failure = locate_place(window, origin, description, rule, &access.place);
    /* This process's own get is always copied first, since its result may overlap the place. */
    if (!failure && description->kind == ACCESS_GET && description->nbytes > INLINE_LIMIT &&
        origin != window->rank) {
        /* An earlier unlock must not wait for this reply too. The origin could have all its
         * replies and take the lock in the queue itself, and the unlock would then free that. */
        hasten_unlock(window, origin);
        if (!window->context->peers[origin]->gone) reply_from_place(&access);
        return;
    }
    if (!failure && fetches && !(access.fetched = storage_new(description->nbytes)))
        failure = no_memory(&access);
    if (!failure && description->data_size > INLINE_LIMIT) {
        storage_retain(access.message);
        *(window->origins[origin].incoming = allocate_record(sizeof(Incoming))) = access;
        return;
    }
    if (!failure) apply(&access, at, description->data_size);
    complete_access(&access, failure);
}

static void put_received(Request *receive) {
    Origin *origin = receive->parent;
    Failure *failure = failure_retain(receive->failure);
    request_free(receive);
    complete_incoming(origin, failure);
}

Request *begin_data(Window *window, int rank, Message *message) {
    Origin *origin = &window->origins[rank];
    Incoming *access = origin->incoming;
    if (!access) message->discarded = true; /* the access was refused */
    if (!access || access->description->kind != ACCESS_PUT) return NULL;
    Request *receive = access->receive = request_new(window->engine, RECEIVE, NULL, NULL);
    receive->buffer = buffer_slice(&access->place, 0, message->header.size);
    receive->on_done = put_received, receive->parent = origin;
    return receive;
}

void serve_data(Window *window, int rank, Message *message) {
    Origin *origin = &window->origins[rank];
    Incoming *access = origin->incoming;
    if (!access) return;
    if (!message->failure) apply(access, message->storage->bytes, message->header.size);
    if (message->failure || access->done == access->description->data_size)
        complete_incoming(origin, failure_retain(message->failure));
}

void stop_serving(Window *window, int rank, Bounds bounds) {
    stop_reading(window, rank, bounds);
    Origin *origin = &window->origins[rank];
    Incoming *access = origin->incoming;
    if (!access) return;
    Bounds written = buffer_bounds(&access->place);
    if (written.high <= bounds.low || bounds.high <= written.low) return;
    Failure *failure =
        failure_new(CAUSE_NOT_ATTACHED, "rank %d detached memory during an access", window->rank);
    if (access->receive) {
        receive_drop(access->receive);
        request_fail(access->receive, failure);
    } else {
        complete_incoming(origin, failure);
    }
}

/* ---- Flushes and unlocks ---- */

void serve_sync(Window *window, int rank, int flags) {
    Origin *origin = &window->origins[rank];
    full_fence();
    if (flags & KEEP_LOCK) origin->lock_is_idle = true;
    origin->deferred |= flags & (UNLOCK | COMPLETE);
    end_deferred_epoch(window, rank);
    if (!(flags & REPLY_WANTED)) return;
    Failure *refusal = origin->refusal;
    origin->refusal = NULL;
    if (refusal) refuse(window, rank, true, refusal);
    else window_send(window, rank, WINDOW_REPLY, 0, NULL, 0);
}

void hasten_unlock(Window *window, int rank) {
    if (window->origins[rank].deferred & UNLOCK)
        stop_reading(window, rank, (Bounds){INT64_MIN, INT64_MAX});
}
