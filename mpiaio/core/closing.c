/* Closing the links to a peer once neither side needs them.
 *
 * A side needs them while it has a context with that peer, or its owner holds them. When it stops
 * needing them it sends IDLE. A side that is idle, and has heard the same of its peer, proposes
 * CLOSE, and then keeps its further frames queued. The peer answers KEEP, or a CLOSE of its own.
 * Two CLOSEs are the last frames each way, so each side has read everything when it ends the links,
 * and what was queued meanwhile goes in order on a new one.
 *
 * A peer can make, use and free a new communicator before this process has made its copy. Closing
 * then would be wrong: if the peer finalized next, it would have no link to say goodbye on. So IDLE
 * and CLOSE carry the id of the sender's latest introduction (see `context_introduce`), and the
 * receiver acts on them only once it has had that context too. */
#include "engine.h"

static bool is_unused(const Peer *peer) {
    bool has_queued = peer->envelopes.first || peer->payloads.first;
    return !peer->contexts && !peer->holds && !has_queued && peer->link && !peer->link->sending;
}

static bool has_had(const Peer *peer, uint64_t id) {
    return !id || id == peer->introduction || context_is_closed(peer->engine, id);
}

void context_introduce(Context *context) {
    engine_lock(context->engine);
    for (int index = 0; index < context->size; index++) {
        Peer *peer = context->peers[index];
        peer->introduction = context->id, peer->introduction_is_new = true;
    }
    engine_unlock(context->engine);
}

void peer_leave_context(Peer *peer) {
    if (--peer->contexts || !(peer->introduction || peer->closing.peer_is_idle)) return;
    peer->closing.said_idle = false;
    send_soon(peer);
}

void peer_hold_links(Peer *peer, bool holding) {
    engine_lock(peer->engine);
    peer->holds += holding ? 1 : -1;
    if (!peer->holds && !peer->contexts) send_soon(peer);
    engine_unlock(peer->engine);
}

bool prepare_closing_frame(Link *link) {
    Peer *peer = link->peer;
    Closing *closing = &peer->closing;
    FrameKind kind = FRAME_CLOSE;
    if (closing->stage == CLOSE_ACCEPTED) {
        closing->stage = CLOSE_AGREED;
    } else if (closing->stage != NOT_CLOSING || !is_unused(peer)) {
        return false;
    } else if (closing->peer_is_idle && has_had(peer, closing->peers_introduction)) {
        closing->stage = CLOSE_PROPOSED, closing->peer_is_idle = false;
        closing->ours = peer->introduction, closing->theirs = closing->peers_introduction;
    } else if (peer->introduction && !closing->said_idle) {
        kind = FRAME_IDLE, closing->ours = peer->introduction;
    } else {
        return false;
    }
    closing->said_idle = true;
    link->sender = NULL;
    link->frame = (Frame){.header = {.kind = kind, .flags = SOLICITED}};
    if (kind == FRAME_CLOSE) link->frame.header.flags |= CONFIRMED;
    link->frame.header.context = closing->ours, link->frame.header.signature = closing->theirs;
    return true;
}

static void stay_open(Peer *peer) {
    peer->closing.stage = NOT_CLOSING;
    if (!peer->link) peer_sever(peer); /* it ended meanwhile, and not by agreement after all */
}

/* A CLOSE has the sender's introduction in `context`, and the receiver's, as the sender knows it,
 * in `signature`. If two cross, both sides compare the same four ids, and so decide alike. */
static void answer_close(Peer *peer, const Header *close) {
    Closing *closing = &peer->closing;
    if (closing->stage == CLOSE_PROPOSED) {
        if (close->context == closing->theirs && close->signature == closing->ours)
            closing->stage = CLOSE_AGREED;
        else stay_open(peer);
    } else if (is_unused(peer) && has_had(peer, close->context) &&
               close->signature == peer->introduction) {
        closing->stage = CLOSE_ACCEPTED;
        closing->ours = close->signature, closing->theirs = close->context;
    } else {
        send_control(peer, FRAME_KEEP, 0, 0);
    }
}

void take_closing_frame(Peer *peer, const Header *header) {
    if (header->kind == FRAME_KEEP) {
        stay_open(peer);
    } else {
        peer->closing.peer_is_idle = true, peer->closing.peers_introduction = header->context;
        if (header->kind == FRAME_CLOSE) answer_close(peer, header);
    }
    send_soon(peer);
}

void finish_closing(Peer *peer) {
    if (peer->link && peer->link->sending) return;
    peer->references++;
    peer->link = NULL;
    peer->introduction_is_new = peer->introduction != peer->closing.ours;
    peer->closing = (Closing){0};
    while (peer->links.first) link_ended(list_first(&peer->links, Link, in_peer));
    /* The peer may forget this process now, so both start the next link with a whole budget. */
    peer->credit = peer->budget, peer->credit_owed = peer->extra_credit = 0;
    if (!peer->contexts) sends_fail(peer); /* only credits, and notices about past contexts */
    if (peer->contexts || peer->introduction_is_new) peer_want_link(peer);
    peer_unreference(peer);
}
