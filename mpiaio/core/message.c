/* Messages as they arrive: their frames, their payloads, and the unexpected queue. */
#include "engine.h"

enum {
    CREDIT_BATCH = 1 << 17, /* with EAGER_LIMIT, it must stay below the smallest budget */
    LARGEST_STARVED = 1024,
};

/* ---- Messages ---- */

inline Message *message_new(Peer *peer, const Header *header) {
    Engine *engine = peer->engine;
    Message *message = pool_take(&engine->messages, sizeof(Message));
    message->header = *header, message->peer = peer, message->arrival = ++engine->counter;
    peer->references++, peer->message_count++;
    return message;
}

static void message_free(Message *message) {
    Peer *peer = message->peer;
    storage_release(message->storage);
    failure_release(message->failure);
    pool_return(&peer->engine->messages, message);
    peer->message_count--;
    peer_unreference(peer);
}

bool message_unqueue(Message *message) {
    if (!message->by_pattern[0].queue) return false;
    for (int wild = 0; wild < PATTERNS; wild++)
        table_remove(&message->peer->engine->unexpected, &message->by_pattern[wild]);
    return true;
}

/* It has left the unexpected queue, so its share of the sender's budget is free again. */
void message_repay(Message *message) {
    if (!message->on_credit) return;
    Peer *peer = message->peer;
    int64_t amount = message->header.size + ENVELOPE_COST;
    int64_t recovered = smaller(amount, peer->extra_credit);
    message->on_credit = false, peer->was_consumed = true;
    peer->extra_credit -= recovered;
    if ((peer->credit_owed += amount - recovered) >= CREDIT_BATCH) {
        send_control(peer, FRAME_CREDIT, 0, peer->credit_owed);
        peer->credit_owed = 0;
    }
}

static void take_back(Message *message, const Buffer *so_far) {
    Buffer written = buffer_slice(so_far, 0, message->received);
    buffer_settle(&written);
    buffer_read(&written, 0, message->storage->bytes, written.nbytes);
    if (!buffer_settle(&written)) message->failure = copy_failure(&written);
}

/* Take its destination back from a transport that has it. A get that had begun is due again. */
static void stop_writing(Message *message) {
    Link *link = message->written_by;
    if (!link) return;
    bool is_get = message->in_gets.list;
    link->table->stop_writing(link, is_get ? message : NULL);
    message->written_by = NULL;
    list_remove(&message->in_gets);
    if (is_get) list_append(&message->peer->engine->gets, &message->in_gets);
}

/* Keep the payload in storage of its own. `so_far` has the part that came directly, if any did. */
void message_hold(Message *message, const Buffer *so_far) {
    int64_t size = message->header.size;
    if (message->direct) stop_writing(message);
    if (!message->storage && !message->failure) {
        if (!(message->storage = storage_new(size)))
            message->failure = failure_new(CAUSE_NO_MEMORY, "no memory for a message of %lld bytes",
                                           (long long)size);
        else if (so_far && message->direct) take_back(message, so_far);
    }
    message->direct = false;
}

/* Call this before a frame or a get writes to the receive's buffer: a send may have begun since. */
static void prepare_destination(Message *message) {
    if (!message->direct || protect_sends(message->peer->engine, &message->receive->buffer)) return;
    message->failure = failure_new(CAUSE_NO_MEMORY, "no memory to copy a pending send's buffer");
    message->direct = false;
}

void receive_write(Request *receive, int64_t offset, const char *data, int64_t size) {
    if (!receive->kernel) {
        buffer_write(&receive->buffer, offset, data, size);
        return;
    }
    const char *operand = receive->operand + offset;
    receive->kernel(receive->payload_is_left ? data : operand,
                    receive->payload_is_left ? operand : data, receive->buffer.base + offset, size);
}

char *message_destination(Message *message) {
    if (message->storage) return message->storage->bytes + message->received;
    Request *receive = message->receive;
    if (!message->direct || receive->kernel || !buffer_is_dense(&receive->buffer)) return NULL;
    return receive->buffer.base + message->received;
}

inline void message_end(Message *message, Failure *failure) {
    Engine *engine = message->peer->engine;
    message->complete = true;
    keep_first_failure(&message->failure, failure);
    table_remove(&engine->rendezvous, &message->by_id);
    list_remove(&message->in_peer);
    list_remove(&message->in_gets);
    if (message->receive) {
        receive_finish(message->receive);
    } else if (message->discarded) {
        message_free(message);
    } else if (message->header.kind == FRAME_ACTIVE) {
        ACTIVE_HANDLERS[message->header.handler].end(message);
        message_free(message);
    }
}

/* More of the payload has come. If `data` is NULL, it is in place already. */
static void store(Message *message, const char *data, int64_t size) {
    if (data && size) {
        prepare_destination(message);
        if (!message->direct && !message->discarded) message_hold(message, NULL);
        if (message->direct) receive_write(message->receive, message->received, data, size);
        else if (message->storage)
            copy_bytes(message->storage->bytes + message->received, data, size);
    }
    message->received += size;
}

void message_discard(Message *message, bool completing) {
    stop_writing(message);
    message_unqueue(message);
    message_repay(message);
    message->receive = NULL, message->direct = false, message->discarded = true;
    storage_release(message->storage);
    message->storage = NULL;
    if (message->complete) {
        message_free(message);
    } else if (!message->accepted || message->in_gets.list) { /* its sender waits for an answer */
        /* A standard send may complete as if it had been buffered. A synchronous one stays
         * pending, as it would with no receive, and can still be cancelled. */
        if (completing || !(message->header.flags & SYNCHRONOUS))
            send_control(message->peer, FRAME_FIN, message->header.id, 0);
        message_end(message, NULL);
    }
}

inline bool message_match(Message *message) {
    Engine *engine = message->peer->engine;
    const Header *header = &message->header;
    Request *receive =
        table_first_accepting(&engine->posted, header->context, header->source, header->tag);
    if (receive) {
        receive_unpost(receive);
        receive_take(receive, message);
        return true;
    }
    if (header->signature && !collective_keeps(message)) return false;
    if (context_refuses(engine, header->context)) {
        message_discard(message, false);
        return false;
    }
    for (int wild = 0; wild < PATTERNS; wild++)
        table_add(&engine->unexpected, &message->by_pattern[wild], message, message->arrival,
                  header->context, wild & WILD_SOURCE ? ANY_SOURCE : header->source,
                  wild & WILD_TAG ? ANY_TAG : header->tag);
    for (Request *probe; (probe = table_first_accepting(&engine->probes, header->context,
                                                        header->source, header->tag));) {
        receive_unpost(probe);
        receive_take(probe, message);
    }
    return false;
}

/* ---- Frames ---- */

static Message *find_rendezvous(Peer *peer, uint32_t id) {
    return table_first(&peer->engine->rendezvous, (uintptr_t)peer, 0, (int32_t)id);
}

static void begin_rendezvous(Link *link, const Header *header) {
    Peer *peer = link->peer;
    Engine *engine = peer->engine;
    Message *message = message_new(peer, header);
    table_add(&engine->rendezvous, &message->by_id, message, 0, (uintptr_t)peer, 0,
              (int32_t)header->id);
    bool starved = !(header->flags & SYNCHRONOUS) && header->size <= LARGEST_STARVED;
    list_append(starved ? &peer->starved : &peer->incomplete, &message->in_peer);
    if (starved && !peer->in_starving.list) {
        list_append(&engine->starving, &peer->in_starving);
        peer->was_consumed = false;
        request_periodic_check(engine);
    }
    if ((link->in_rts = header->length > 0)) link->arriving = message;
    else message_match(message);
}

/* It is no longer among the starved, since its payload is on its way. */
void message_accept(Message *message) {
    message->accepted = true;
    list_remove(&message->in_peer);
    list_append(&message->peer->incomplete, &message->in_peer);
}

static void begin_message(Link *link, const Header *header) {
    Message *message = link->arriving = message_new(link->peer, header);
    message_accept(message);
    if (header->kind == FRAME_EAGER) {
        message->on_credit = true;
        link->has_matched = message_match(message);
    } else if (header->handler >= HANDLERS) {
        message->discarded = true;
    } else if (ACTIVE_HANDLERS[header->handler].begin) {
        Request *receive = ACTIVE_HANDLERS[header->handler].begin(message);
        if (receive) receive->message = message, message->receive = receive, message->direct = true;
    }
    if (!header->size) link_take(link, NULL, 0);
}

static void answer_cancel(Peer *peer, uint32_t id) {
    /* Without a message, it was discarded; or it was received, and the sender has heard of that. */
    Message *message = find_rendezvous(peer, id);
    if (message && message->accepted) return;
    /* A matched probe keeps its message, unless the program may never receive it any more. */
    bool is_probed = message && !message_unqueue(message);
    if (is_probed && !context_refuses(peer->engine, message->header.context)) return;
    send_control(peer, FRAME_CANCELLED, id, 0);
    if (message) {
        message->discarded = !is_probed;
        message_end(message, is_probed ? revoked_failure() : NULL);
    }
}

__attribute__((cold)) static void note_unreadable(Message *message) {
    if (!message || message->failure) return;
    message->direct = false;
    message->failure = failure_new(CAUSE_DEVICE, "rank %d could not read the message from its GPU",
                                   message->header.source);
}

void link_begin(Link *link, const Header *header) {
    Peer *peer = link->peer;
    peer->frames_received++, peer->delivering = link;
    if (header->kind != FRAME_MORE) link->arriving = NULL, link->has_matched = false;
    if (peer->gone) return; /* it was given up on, and whatever waited for it has failed */
    switch ((FrameKind)header->kind) {
    case FRAME_EAGER:
    case FRAME_ACTIVE: begin_message(link, header); break;
    case FRAME_RTS: begin_rendezvous(link, header); break;
    case FRAME_DATA:
        /* A sender that is exiting does not wait for CTS, and the message may be gone by now. */
        if (!(link->arriving = find_rendezvous(peer, header->id))) break;
        message_accept(link->arriving);
        stop_writing(link->arriving);
        list_remove(&link->arriving->in_gets);
        if (!header->size) link_take(link, NULL, 0);
        break;
    case FRAME_MORE: break;
    case FRAME_CTS:
    case FRAME_FIN:
    case FRAME_CANCELLED: send_answered(peer, header); break;
    case FRAME_CANCEL: answer_cancel(peer, header->id); break;
    case FRAME_CREDIT: peer->credit += header->size; break;
    case FRAME_GOODBYE: peer->said_goodbye = true; break;
    case FRAME_IDLE:
    case FRAME_CLOSE:
    case FRAME_KEEP: take_closing_frame(peer, header); break;
    }
    if (header->flags & UNREADABLE) note_unreadable(link->arriving);
}

void link_take(Link *link, const char *data, int64_t size) {
    Message *message = link->arriving;
    if (!message) return;
    if (link->in_rts) {
        link->arriving = NULL, link->in_rts = false;
        memcpy(&message->rts, data, sizeof(RtsPayload));
        message_match(message);
        return;
    }
    store(message, data, size);
    if (message->received == message->header.size) {
        link->arriving = NULL;
        message_end(message, NULL);
    }
}

/* A sender may run far ahead of its receiver. Each frame that is read beyond the last posted
 * receive costs an allocation, a second copy and the unexpected queue, whereas the next call could
 * take it straight from the link. A wait that is not over yet makes another pass anyway. */
bool link_is_satisfied(Link *link) {
    Engine *engine = link->peer->engine;
    return link->has_matched && !link->arriving && engine->in_wait && !link->peer->receives.first &&
           !engine->wildcard_contexts.first;
}

void link_stop_delivering(Link *link) {
    if (link->arriving) stop_writing(link->arriving);
    list_each(message, &link->gets, Message, in_gets) stop_writing(message);
    if (link->in_rts) message_discard(link->arriving, false);
    link->arriving = NULL, link->in_rts = false;
}

char *link_destination(Link *link) {
    if (!link->arriving || link->in_rts) return NULL;
    prepare_destination(link->arriving);
    return message_destination(link->arriving);
}

char *link_lend_destination(Link *link) {
    Message *message = link->arriving;
    if (!message) return NULL;
    prepare_destination(message);
    if (!message->direct && !message->discarded) message_hold(message, NULL);
    char *destination = message_destination(message);
    if (destination) message->written_by = link, message->get_was_tried = true;
    return destination;
}

void link_filled(Link *link, int64_t size) {
    if (link->arriving) link->arriving->written_by = NULL;
    if (size) link_take(link, NULL, size);
}

void message_got(Message *message, bool has_succeeded) {
    message->written_by = NULL;
    list_remove(&message->in_gets);
    send_control(message->peer, has_succeeded ? FRAME_FIN : FRAME_CTS, message->header.id, 0);
    if (!has_succeeded) return;
    message->received = message->header.size;
    message_end(message, NULL);
}

/* Get the payload of one matched rendezvous from its sender's memory, or else send CTS.
 *
 * Under CMA, a sender that is only waiting can copy half of its payload for the receiver. But if
 * this process has exposed a payload too, as in an exchange, the sender is probably busy getting
 * that one. So a get is put off until the next pass: a call that both receives and sends has posted
 * both by then, and `exposed` tells which case it is. */
bool answer_one_rendezvous(Engine *engine) {
    Message *message = list_first(&engine->gets, Message, in_gets);
    if (!message) return false;
    list_remove(&message->in_gets);
    prepare_destination(message);
    Link *link = message->peer->delivering;
    char *into = message_destination(message);
    message->get_was_tried = into && link && link->can_get;
    const Header *rts = &message->header;
    const RemoteBuffer *from = &message->rts.remote;
    if (!message->get_was_tried) {
        message_got(message, false);
    } else if (link->table->get) {
        message_got(message, link->table->get(link, rts, from, into, engine->exposed > 0));
    } else if (link->table->start_get(link, message, from, into, rts->size)) {
        message->written_by = link;
        list_append(&link->gets, &message->in_gets);
    } else {
        message_got(message, false);
    }
    return true;
}

/* Programs count on small sends not waiting for their receives, however many there are. A slow
 * receiver may still hold its sender back. But if this process waits in MPI without taking any of a
 * starved peer's messages, the two may be waiting for each other, so the budget is doubled. It
 * shrinks again as the messages are received. */
void feed_starving_peers(Engine *engine) {
    bool is_waiting = engine->listeners || engine->program_passes != engine->passes_at_check;
    engine->passes_at_check = engine->program_passes;
    list_each(peer, &engine->starving, Peer, in_starving) {
        if (peer->starved.first && is_waiting && !peer->was_consumed) {
            int64_t extra = peer->budget + peer->extra_credit;
            peer->extra_credit += extra;
            send_control(peer, FRAME_CREDIT, 0, extra);
            for (Message *message; (message = list_first(&peer->starved, Message, in_peer));) {
                message_accept(message);
                send_control(peer, FRAME_CTS, message->header.id, 0);
            }
        }
        peer->was_consumed = false;
        if (peer->starved.first) request_periodic_check(engine);
        else list_remove(&peer->in_starving);
    }
}
