/* The sending half of the protocols.
 *
 * A message goes eagerly while it is small and the peer's budget allows. Otherwise only its
 * envelope goes, as an RTS, and the payload follows once a receive has matched it. An eager message
 * of one frame that finds its link free goes inline, and needs no request. */
#include "engine.h"

enum {
    BYTES_PER_FLUSH = 1 << 18,
    LARGEST_GET = 16 << 20, /* the receiver may hold its mutex for the whole copy */
};

void send_soon(Peer *peer) {
    list_include(&peer->engine->backlog, &peer->in_backlog);
    peer->engine->must_flush = true;
}

static void enqueue(List *queue, Request *send) {
    Peer *peer = send->peer;
    list_append(queue, &send->in_queue);
    if (peer->link) send_soon(peer);
    else peer_want_link(peer);
}

static Request *find_pending_rts(Peer *peer, uint32_t id) {
    return table_first(&peer->engine->pending_rts, (uintptr_t)peer, 0, (int32_t)id);
}

/* An eager send to a peer that has finished would have been buffered, and never received. */
static void end_unsent(Request *send) {
    bool buffered = send->header.kind == FRAME_EAGER && !send->peer->died;
    if (buffered && !send->engine->stopped) request_complete(send);
    else request_fail(send, peer_gone_failure(send->peer));
}

static bool may_go_eagerly(const Peer *peer, const Header *header, int64_t size) {
    return !(header->flags & SYNCHRONOUS) && size <= EAGER_LIMIT &&
           size + ENVELOPE_COST <= peer->credit;
}

inline bool send_inline(Peer *peer, const Header *envelope, const Buffer *buffer) {
    Link *link = peer->link;
    int64_t size = buffer->nbytes;
    /* A message to this process may be received into its own buffer: see `protect_sends`. */
    if (!link || link->sending || peer->envelopes.first || peer->closing.stage != NOT_CLOSING ||
        peer->gone || peer == peer->engine->self || size > link->fragment ||
        !may_go_eagerly(peer, envelope, size) || buffer->device)
        return false;
    Header *header = &link->frame.header;
    *header = *envelope;
    header->kind = FRAME_EAGER, header->contents = buffer->contents;
    header->size = size, header->length = size;
    link->frame.payload = buffer, link->frame.offset = 0;
    link->sending = true;
    if ((link->lacks_sender = !link->table->send(link))) return false;
    link->sending = false;
    peer->credit -= size + ENVELOPE_COST;
    return true;
}

void send_submit(Request *send) {
    Peer *peer = send->peer;
    Header *header = &send->header;
    int64_t size = header->size = send->buffer.nbytes;
    if (header->kind != FRAME_ACTIVE) {
        header->contents = send->buffer.contents;
        bool eager = may_go_eagerly(peer, header, size);
        header->kind = eager ? FRAME_EAGER : FRAME_RTS;
        if (eager) peer->credit -= size + ENVELOPE_COST;
    }
    if (peer->gone || (peer->released && !peer->link)) {
        end_unsent(send);
        return;
    }
    if (header->kind == FRAME_RTS) {
        send->task_name = header->id;
        do header->id = ++peer->last_id;
        while (find_pending_rts(peer, header->id)); /* ids wrap */
        header->flags |= SOLICITED;
        table_add(&send->engine->pending_rts, &send->entry, send, 0, (uintptr_t)peer, 0,
                  (int32_t)header->id);
    }
    enqueue(&peer->envelopes, send);
    Link *link = peer->link;
    if (link && link->lacks_sender)
        link->lacks_sender = false, link->sender = send, link->frame.payload = &send->buffer;
}

Request *send_start(Context *context, const Buffer *buffer, int rank, int tag, int flags) {
    Engine *engine = context->engine;
    Peer *peer = context->peers[rank];
    Header envelope = {.context = context->id, .source = context->rank, .tag = tag, .flags = flags};
    engine_lock(engine);
    if (peer->credit < EAGER_LIMIT + ENVELOPE_COST)
        run_pass(engine); /* a process that only sends has not read its credits yet */
    Failure *failure = context->is_revoked ? revoked_failure() : check_unreserved(engine, buffer);
    if (!failure && send_inline(peer, &envelope, buffer)) {
        engine_unlock(engine);
        return NULL;
    }
    Request *send = request_new(engine, SEND, context, peer);
    send->header = envelope, send->buffer = *buffer;
    if (failure) request_fail(send, failure);
    else send_submit(send);
    /* Before the flush, in which the self transport may deliver an earlier payload there. */
    if (!send->done && buffer->nbytes) {
        Bounds bounds = buffer_bounds(buffer);
        intervals_add(&engine->send_buffers, &send->memory, send, bounds.low, bounds.high);
    }
    flush_backlog(engine);
    if (send->done && !send->failure) {
        request_free(send);
        send = NULL;
    }
    engine_unlock(engine);
    return send;
}

void send_control(Peer *peer, FrameKind kind, uint32_t id, int64_t size) {
    if (peer->severed || (peer->released && !peer->link)) return;
    Request *send = request_new(peer->engine, SEND, NULL, peer);
    uint8_t flags = kind == FRAME_CREDIT ? 0 : SOLICITED;
    if (kind == FRAME_GOODBYE) flags |= CONFIRMED;
    send->header = (Header){.kind = kind, .id = id, .size = size, .flags = flags};
    send->on_done = request_free;
    enqueue(&peer->envelopes, send);
}

void send_copy_of(Request *send, const void *payload, size_t size) {
    if (!size) return;
    Storage *copy = send->storage = allocate_record(sizeof(Storage) + size);
    *copy = (Storage){1, size, memcpy(copy + 1, payload, size)};
    send->buffer = buffer_over(copy->bytes, size);
}

void send_active(Peer *peer, HandlerId handler, Header header, const void *payload, size_t size) {
    Request *send = request_new(peer->engine, SEND, NULL, peer);
    send->header = header;
    send->header.kind = FRAME_ACTIVE, send->header.handler = handler;
    send->header.flags |= SOLICITED;
    send->on_done = request_free;
    send_copy_of(send, payload, size);
    send_submit(send);
}

void send_answered(Peer *peer, const Header *answer) {
    Request *send = find_pending_rts(peer, answer->id);
    /* There is none if its payload was pushed, or if this answers a cancel that came too late. */
    if (!send || send->in_queue.list != &peer->awaiting_cts) return;
    table_remove(&peer->engine->pending_rts, &send->entry);
    list_remove(&send->in_queue);
    if (send->token)
        list_each(link, &peer->links, Link, in_peer)
            if (link->table->conceal) link->table->conceal(link, send->token);
    if (answer->kind == FRAME_CTS) {
        send->header.kind = FRAME_DATA;
        if (!answer->size) send->header.flags |= PIECEWISE;
        enqueue(&peer->payloads, send);
        return;
    }
    /* After a revocation, a FIN may be for a message that the receiver has dropped. */
    if (send->context && send->context->is_revoked) send->failure = revoked_failure();
    else send->cancelled = answer->kind == FRAME_CANCELLED;
    request_complete(send);
}

void send_cancel(Request *send) {
    if (send->entry.queue) send_control(send->peer, FRAME_CANCEL, send->header.id, 0);
}

/* ---- The sender's buffer ---- */

void send_withdraw(Request *send) {
    if (send->token)
        list_each(link, &send->peer->links, Link, in_peer)
            if (link->table->withdraw) link->table->withdraw(link, send->token);
}

/* Neither this process nor the peer reads the program's buffer from now on. */
static void stop_reading_buffer(Request *send) {
    if (send->token) {
        send_withdraw(send);
        store_release(&send->token, 0);
        send->engine->exposed--;
        full_fence(); /* a peer that copies later changes to the buffer must see the token gone */
    }
    intervals_discard(&send->engine->send_buffers, &send->memory);
}

void send_cleanup(Request *send) {
    stop_reading_buffer(send);
    table_remove(&send->engine->pending_rts, &send->entry);
    list_remove(&send->in_queue);
}

bool send_leave_buffer(Request *send) {
    if (send->storage || !send->buffer.nbytes) return true;
    if (!(send->storage = buffer_snapshot(&send->buffer))) return false;
    Link *link = send->peer->link;
    if (link && link->sender == send && link->table->withdraw) link->table->withdraw(link, 0);
    stop_reading_buffer(send);
    send->buffer = buffer_over(send->storage->bytes, send->buffer.nbytes);
    return true;
}

/* MPI forbids `Isend(a); Recv(a)`, but it works while a message is small enough to go eagerly.
 * Without this, it would send the received values once the message is large. */
inline bool protect_sends(Engine *engine, const Buffer *target) {
    Request *own = engine->in_transport; /* the self transport delivers while it sends */
    if (own && buffers_may_overlap(&own->buffer, target) && !send_leave_buffer(own)) return false;
    if (!intervals_any(&engine->send_buffers)) return true;
    Bounds bounds = buffer_bounds(target);
    Interval *found = NULL;
    while ((found = intervals_next(&engine->send_buffers, bounds.low, bounds.high, found))) {
        Request *send = found->owner;
        if (buffers_may_overlap(&send->buffer, target) && !send_leave_buffer(send)) return false;
    }
    return true;
}

const Buffer *link_exposed_buffer(Link *link, uint32_t id) {
    Request *send = find_pending_rts(link->peer, id);
    return send && send->token ? &send->buffer : NULL;
}

void sends_fail(Peer *peer) {
    List *queues[] = {&peer->envelopes, &peer->payloads, &peer->awaiting_cts};
    for (size_t index = 0; index < sizeof queues / sizeof *queues; index++)
        while (queues[index]->first) end_unsent(list_first(queues[index], Request, in_queue));
}

/* ---- Writing frames ---- */

/* Each frame has a cost, but the receiver is idle while the first one is written. */
static int64_t fragment_for(const Link *link, int64_t size) {
    return larger(link->fragment, smaller(size / 16 & -PAGE_BYTES, link->largest_fragment));
}

/* Give the send a token, if the peer could copy the payload from where it is. */
static void expose_buffer(Link *link, Request *send, RemoteBuffer *remote) {
    int64_t size = send->header.size;
    if (!link->can_get || !buffer_is_dense(&send->buffer) || size <= EAGER_LIMIT ||
        size > LARGEST_GET)
        return;
    if (!link->table->expose)
        *remote =
            (RemoteBuffer){(uintptr_t)send->buffer.base, {(uintptr_t)&send->token}, nanoseconds()};
    else if (!link->table->expose(link, send->buffer.base, size, remote)) return;
    send->engine->exposed++;
    send->token = remote->token;
}

static void add_rts_payload(Link *link, Request *send) {
    link->rts = (RtsPayload){.task_name = send->task_name};
    expose_buffer(link, send, &link->rts.remote);
    if (!send->token && !send->header.lines) return;
    link->rts_bytes = buffer_over((char *)&link->rts, sizeof(RtsPayload));
    link->frame.payload = &link->rts_bytes;
    link->frame.header.length = sizeof(RtsPayload);
}

/* A copy from a GPU can fail, and the receiver must hear of that before it has the whole message.
 * So the payload of the last frame is read before its header goes. That copy overlaps no transfer,
 * so a long frame leaves a short one to be the last. */
__attribute__((noinline)) static void prepare_last_frame(Frame *frame, Request *send) {
    if (frame->header.length > 2 * EAGER_LIMIT) {
        frame->header.length = (frame->header.length - EAGER_LIMIT) & -PAGE_BYTES;
        return;
    }
    Buffer rest = buffer_slice(&send->buffer, send->sent, frame->header.length);
    if ((send->storage = buffer_snapshot(&rest))) {
        buffer_settle(&send->buffer);
        stop_reading_buffer(send);
        send->buffer = buffer_over(send->storage->bytes, rest.nbytes), frame->offset = 0;
    } else {
        send->failure = copy_failure(&rest), frame->header.flags |= UNREADABLE;
    }
}

/* Put the next frame of a send into the link. A send with a payload stays first in its queue until
 * all of that has gone. Any other is finished with here, since its answer may come before the
 * transport reports the completion. */
static void prepare_frame(Link *link, Request *send) {
    Frame *frame = &link->frame;
    *frame = (Frame){send->header, &send->buffer, send->sent};
    FrameKind kind = send->header.kind;
    link->sender = NULL;
    if (kind == FRAME_EAGER || kind == FRAME_ACTIVE || kind == FRAME_DATA) {
        int64_t size = send->header.size;
        frame->header.length = smaller(size - send->sent, fragment_for(link, size));
        if (send->sent && kind != FRAME_DATA) frame->header.kind = FRAME_MORE;
        if (send->buffer.device && send->sent + frame->header.length == size)
            prepare_last_frame(frame, send);
        link->sender = send;
    } else if (kind == FRAME_RTS) {
        add_rts_payload(link, send);
        list_remove(&send->in_queue);
        list_append(&send->peer->awaiting_cts, &send->in_queue);
    } else {
        frame->payload = NULL;
        request_complete(send);
    }
}

static void finish_frame(Link *link) {
    Request *send = link->sender;
    link->sending = false, link->sender = NULL;
    if (send && (send->sent += link->frame.header.length) == send->header.size)
        request_complete(send);
}

void link_sent(Link *link) {
    send_soon(link->peer);
    finish_frame(link);
}

/* Send a bounded amount, and add it to `written`. False if more could go right away. */
static bool flush_peer(Peer *peer, int64_t *written) {
    Engine *engine = peer->engine;
    for (int64_t limit = *written + BYTES_PER_FLUSH; peer->link && !peer->link->sending;) {
        Link *link = peer->link;
        Node *next = peer->envelopes.first ? peer->envelopes.first : peer->payloads.first;
        if (!next || peer->closing.stage != NOT_CLOSING) {
            if (!prepare_closing_frame(link)) break;
        } else if (*written >= limit) {
            return false;
        } else {
            prepare_frame(link, container_of(next, Request, in_queue));
        }
        *written += link->frame.header.length + ENVELOPE_COST;
        link->sending = true;
        engine->in_transport = link->sender;
        bool sent = link->table->send(link);
        engine->in_transport = NULL;
        if (sent) finish_frame(link);
    }
    return true;
}

bool flush_backlog(Engine *engine) {
    int64_t written = 0;
    for (Node *node = engine->backlog.first, *next; node; node = next) {
        Peer *peer = container_of(node, Peer, in_backlog);
        bool flushed = flush_peer(peer, &written);
        next = node->next; /* read only now, since flushing may have added a peer */
        if (flushed) list_remove(node);
        if (peer->closing.stage == CLOSE_AGREED) finish_closing(peer);
    }
    engine->must_flush = false;
    return written > 0;
}
