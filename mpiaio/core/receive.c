/* Receives and probes: posting, taking a message, and giving it back. */
#include "engine.h"

/* Its message is here whole, or never will be. */
inline void receive_finish(Request *receive) {
    Message *message = receive->message;
    const Header *theirs = &message->header;
    const Buffer *buffer = &receive->buffer;
    Failure *failure = NULL;
    message->receive = NULL;
    if (message->failure) {
        failure = failure_retain(message->failure);
    } else if (receive->allocates || message->direct || !theirs->size) {
        /* the payload is where it belongs */
    } else if (buffer_refuses(buffer, theirs->contents)) {
        receive->nbytes = 0;
        failure = contents_clash(receive->context->rank, buffer->contents, theirs->source,
                                 theirs->contents);
    } else if (!protect_sends(receive->engine, buffer)) {
        failure = failure_new(CAUSE_NO_MEMORY, "no memory to copy a pending send's buffer");
    } else {
        receive->nbytes = smaller(theirs->size, buffer->nbytes);
        receive_write(receive, 0, message->storage->bytes, receive->nbytes);
        if (theirs->size > buffer->nbytes)
            failure = failure_new(
                CAUSE_TRUNCATED,
                "%lld bytes from rank %d, tag %d, do not fit a buffer of %lld bytes",
                (long long)theirs->size, theirs->source, theirs->tag, (long long)buffer->nbytes);
    }
    request_fail(receive, failure);
}

/* For the receive of a collective. */
static inline Failure *mismatch_in(Request *receive, const Message *message) {
    const Header *ours = &receive->header, *theirs = &message->header;
    if (theirs->kind == FRAME_ACTIVE) return NULL;
    if (theirs->signature != ours->signature) {
        Call call = {ours->signature, receive->buffer.contents, false};
        return calls_differ(receive->engine, receive->context->rank, call, message);
    }
    return ours->lines && theirs->lines ? crossing_in(receive, message) : NULL;
}

inline void receive_take(Request *receive, Message *message) {
    Engine *engine = receive->engine;
    const Header *theirs = &message->header;
    Failure *failure = receive->header.signature ? mismatch_in(receive, message) : NULL;
    if (failure) {
        message_discard(message, true);
        request_fail(receive, failure);
        return;
    }
    receive->source = theirs->source, receive->tag = theirs->tag, receive->nbytes = theirs->size;
    if (receive->kind != PROBE) receive->message = message;
    if (receive->kind != RECEIVE) {
        request_complete(receive);
        return;
    }
    message_repay(message);
    message->receive = receive;
    /* A message that is too long, or of other values than the buffer's, is held whole, so that a
     * cancel loses none of it. So is one that has begun to arrive in storage. */
    if (receive->allocates || theirs->size > receive->buffer.nbytes ||
        buffer_refuses(&receive->buffer, theirs->contents))
        message_hold(message, NULL);
    else message->direct = !message->storage && !message->failure;
    if (message->complete) {
        receive_finish(receive);
    } else if (!message->accepted) {
        message_accept(message);
        bool has_place = message_destination(message);
        if (has_place && message->rts.remote.token) list_append(&engine->gets, &message->in_gets);
        else send_control(message->peer, FRAME_CTS, theirs->id, has_place ? theirs->size : 0);
    }
}

static Table *table_for(Request *receive) {
    return receive->kind == PROBE ? &receive->engine->probes : &receive->engine->posted;
}

inline void receive_post(Request *receive) {
    Engine *engine = receive->engine;
    const Header *wanted = &receive->header;
    /* What a forked child finds in the queue is its parent's. */
    Message *message = engine->inherited ? NULL
                                         : table_first(&engine->unexpected, wanted->context,
                                                       wanted->source, wanted->tag);
    if (message) {
        if (receive->kind != PROBE) message_unqueue(message);
        receive_take(receive, message);
        return;
    }
    table_add(table_for(receive), &receive->entry, receive, ++engine->counter, wanted->context,
              wanted->source, wanted->tag);
    watch_receive(receive);
}

bool receive_unpost(Request *receive) {
    if (!table_remove(table_for(receive), &receive->entry)) return false;
    list_remove(&receive->in_queue);
    if (!receive->context->wildcards.first) list_remove(&receive->context->in_wildcard_contexts);
    return true;
}

static Request *new_receive(Context *context, RequestKind kind, const Buffer *buffer, int rank,
                            int tag) {
    Peer *peer = rank == ANY_SOURCE ? NULL : context->peers[rank];
    Request *receive = request_new(context->engine, kind, context, peer);
    receive->header.source = rank, receive->header.tag = tag;
    if (buffer) receive->buffer = *buffer;
    else receive->allocates = true;
    return receive;
}

Request *receive_start(Context *context, RequestKind kind, const Buffer *buffer, int rank,
                       int tag) {
    engine_lock(context->engine);
    Request *receive = new_receive(context, kind, buffer, rank, tag);
    receive_post(receive);
    engine_unlock(context->engine);
    return receive;
}

void receive_reserve(Request *receive) {
    if (!receive->buffer.nbytes || receive->memory.owner) return;
    Bounds bounds = buffer_bounds(&receive->buffer);
    intervals_add(&receive->engine->reserved, &receive->memory, receive, bounds.low, bounds.high);
}

bool receive_start_adopted(Context *context, const Buffer *buffer, int rank, int tag, bool detached,
                           void *owner, Request **started) {
    engine_lock(context->engine);
    Request *receive = *started = new_receive(context, RECEIVE, buffer, rank, tag);
    receive->may_stall = detached && rank == ANY_SOURCE && context->is_fault_tolerant;
    receive_post(receive);
    if (detached) receive_reserve(receive);
    bool pending = request_adopt_locked(receive, owner);
    engine_unlock(context->engine);
    return pending;
}

Request *receive_matched(Request *probe, const Buffer *buffer) {
    Request *receive = NULL;
    engine_lock(probe->engine);
    Message *message = probe->message;
    if (message) {
        probe->message = NULL;
        receive = new_receive(probe->context, RECEIVE, buffer, ANY_SOURCE, probe->tag);
        receive_take(receive, message);
    }
    engine_unlock(probe->engine);
    return receive;
}

Request *probe_now(Context *context, RequestKind kind, int rank, int tag) {
    Engine *engine = context->engine;
    Request *probe = NULL;
    engine_lock(engine);
    program_pass(engine);
    bool has_died =
        rank == ANY_SOURCE ? context_dead_member(context) != NULL : context->peers[rank]->died;
    if (has_died || context->is_revoked || table_first(&engine->unexpected, context->id, rank, tag))
        receive_post(probe = new_receive(context, kind, NULL, rank, tag));
    engine_unlock(engine);
    return probe;
}

bool receive_fail(Request *receive, Failure *failure) {
    Engine *engine = receive->engine;
    engine_lock(engine);
    bool was_posted = receive_unpost(receive);
    if (was_posted) request_fail(receive, failure_retain(failure));
    engine_unlock(engine);
    return was_posted;
}

void receive_give_back(Request *receive) {
    Engine *engine = receive->engine;
    engine_lock(engine);
    Message *message = receive->message;
    receive_unpost(receive);
    intervals_discard(&engine->reserved, &receive->memory);
    if (message) {
        receive->message = NULL, message->receive = NULL;
        if (message->direct) message_hold(message, &receive->buffer);
        message_match(message);
    }
    if (!receive->done) {
        receive->cancelled = true;
        request_complete(receive);
    }
    engine_unlock(engine);
}

void receive_drop(Request *receive) {
    receive_unpost(receive);
    if (receive->message) message_discard(receive->message, true);
    receive->message = NULL;
}

void receive_cleanup(Request *receive) {
    intervals_discard(&receive->engine->reserved, &receive->memory);
    if (receive->message) message_discard(receive->message, true);
}

/* In `Irecv(a); Isend(a)` the program means the old values, and they are gone if the message came
 * early. If it comes later, `protect_sends` keeps them. */
Failure *check_unreserved(Engine *engine, const Buffer *source) {
    if (!intervals_any(&engine->reserved)) return NULL;
    Bounds bounds = buffer_bounds(source);
    Interval *found = NULL;
    while ((found = intervals_next(&engine->reserved, bounds.low, bounds.high, found))) {
        Request *receive = found->owner;
        Message *message = receive->message;
        if (!message || receive->failure) continue;
        bool has_begun = message->direct && (message->received || message->get_was_tried);
        if (!receive->done && !has_begun) continue;
        Buffer written = buffer_slice(&receive->buffer, 0, receive->nbytes);
        if (buffers_surely_overlap(&written, source))
            return failure_new(
                CAUSE_OVERWRITTEN,
                "the send buffer overlaps that of a receive request, and the message from rank %d "
                "has overwritten it. Wait for that request first, or use two buffers or "
                "Sendrecv_replace",
                receive->source);
    }
    return NULL;
}
