/* Peers: their links, and their end. */
#include <errno.h>

#include "engine.h"

Peer *peer_new(Engine *engine, const char *job, int rank, int64_t budget) {
    Peer *peer = allocate_record(sizeof(Peer));
    peer->engine = engine, peer->references = 1, peer->rank = rank;
    peer->credit = peer->budget = budget;
    peer->link_wanted.kind = LINK_WANTED;
    snprintf(peer->job, sizeof peer->job, "%s", job);
    engine_lock(engine);
    peer->gone = peer->severed = engine->stopped || engine->inherited;
    list_append(&engine->peers, &peer->in_engine);
    engine_unlock(engine);
    return peer;
}

void peer_unreference(Peer *peer) {
    if (--peer->references) return;
    if (peer->engine->self == peer) peer->engine->self = NULL;
    list_remove(&peer->in_engine);
    list_remove(&peer->in_backlog);
    list_remove(&peer->in_unwatched);
    list_remove(&peer->in_starving);
    free(peer->trouble);
    free(peer);
}

typedef struct {
    Peer *peer;
    Message **found;
    size_t count;
} Search;

static void find_message(Entry *entry, void *argument) {
    Search *search = argument;
    Message *message = entry->owner;
    if (message->peer == search->peer && entry == message->by_pattern)
        search->found[search->count++] = message;
}

/* Those on contexts that were open here have gone with their contexts, so this is seldom needed. */
static void discard_messages_of(Peer *peer) {
    Search search = {peer, allocate_record(peer->message_count * sizeof(Message *)), 0};
    table_visit(&peer->engine->unexpected, find_message, &search);
    while (search.count) message_discard(search.found[--search.count], false);
    free(search.found);
}

void peer_release(Peer *peer) {
    Engine *engine = peer->engine;
    engine_lock(engine);
    peer->released = true;
    if (!peer->links.first) sends_fail(peer); /* nobody could connect to it any more */
    if (peer->message_count) discard_messages_of(peer);
    peer_unreference(peer);
    engine_unlock(engine);
}

void peer_want_link(Peer *peer) {
    if (peer->link || peer->severed || peer->released || peer->link_wanted.queued) return;
    if (peer->closing.stage != NOT_CLOSING) return; /* `finish_closing` asks again */
    peer->references++;
    event_post(peer->engine, &peer->link_wanted, true);
}

void peer_drop_event(Peer *peer) {
    Engine *engine = peer->engine;
    engine_lock(engine);
    peer_unreference(peer);
    engine_unlock(engine);
}

static int join_transport(Engine *engine, Link *link) {
    if (engine->stopped || engine->inherited) return ESHUTDOWN;
    if (link->transport) return 0;
    for (int index = 0; index < engine->transport_count; index++)
        if (engine->transports[index]->table == link->table)
            link->transport = engine->transports[index];
    if (!link->transport) return EPROTONOSUPPORT;
    int error = link->table->add_link ? link->table->add_link(link) : 0;
    if (error) {
        link->transport = NULL;
        return error;
    }
    list_append(&link->transport->links, &link->in_transport);
    link->transport->is_active = true;
    return 0;
}

static void leave_transport(Link *link) {
    if (link->table->remove_link) link->table->remove_link(link);
    list_remove(&link->in_transport);
    link->transport->is_active = link->transport->links.first || link->transport->stays_active;
}

int link_prepare(Engine *engine, Link *link) {
    engine_lock(engine);
    int error = join_transport(engine, link);
    publish_wake_flags(engine);
    engine_unlock(engine);
    return error;
}

void link_take_back(Engine *engine, Link *link) {
    engine_lock(engine);
    if (link->transport) leave_transport(link);
    link->transport = NULL;
    engine_unlock(engine);
}

static int attach(Peer *peer, Link *link) {
    Engine *engine = peer->engine;
    int error = peer->closing.stage == NOT_CLOSING ? join_transport(engine, link) : EBUSY;
    if (error) return error;
    link->peer = peer, link->ended.kind = LINK_ENDED;
    peer->references++;
    list_append(&peer->links, &link->in_peer);
    if (!peer->link && !peer->severed) {
        peer->link = link;
        send_soon(peer);
    }
    publish_wake_flags(engine); /* frames that were written before now woke nobody */
    return 0;
}

int peer_attach(Peer *peer, Link *link, void *owner, bool is_self) {
    Engine *engine = peer->engine;
    engine_lock(engine);
    link->owner = owner;
    int error = attach(peer, link);
    if (is_self) engine->self = peer;
    engine_unlock(engine);
    return error;
}

/* Nothing more is written to it. A send that was half written stays queued, until `sends_fail`. */
void peer_sever(Peer *peer) {
    Link *link = peer->link;
    if (link && link->sending && link->table->withdraw) link->table->withdraw(link, 0);
    if (link) link->sending = false, link->sender = NULL;
    peer->link = NULL;
    peer->severed = true;
    peer->closing.stage = NOT_CLOSING;
}

void link_ended(Link *link) {
    Peer *peer = link->peer;
    leave_transport(link);
    list_remove(&link->in_peer);
    if (peer->closing.stage == NOT_CLOSING) {
        if (peer->link == link) peer_sever(peer);
    } else { /* the peer may have agreed, and its CLOSE may be on the other link */
        if (peer->link == link) peer->link = NULL;
        if (peer->closing.stage == CLOSE_AGREED) send_soon(peer);
        else if (!peer->links.first) peer_sever(peer);
    }
    if (peer->delivering == link) peer->delivering = NULL;
    link_stop_delivering(link);
    link->transport = NULL, link->peer = NULL;
    event_post(peer->engine, &link->ended, true);
    /* It has no owner left to end it, and its pending sends and messages would keep it for ever. */
    if (peer->released && !peer->links.first && !peer->gone) {
        peer_end_locked(peer, !peer->said_goodbye);
        if (peer->message_count) discard_messages_of(peer);
    }
    peer_unreference(peer);
}

void peer_detach(Peer *peer) {
    engine_lock(peer->engine);
    while (peer->links.first) link_ended(list_first(&peer->links, Link, in_peer));
    engine_unlock(peer->engine);
}

int64_t link_unacknowledged(Engine *engine, Link *link) {
    engine_lock(engine);
    bool knows = link->transport && link->table->unacknowledged;
    int64_t count = knows ? link->table->unacknowledged(link) : 0;
    engine_unlock(engine);
    return count;
}

void peer_set_trouble(Peer *peer, const char *text) {
    engine_lock(peer->engine);
    free(peer->trouble);
    peer->trouble = text ? strdup(text) : NULL;
    engine_unlock(peer->engine);
}

void peer_set_job_continues(Peer *peer) {
    engine_lock(peer->engine);
    peer->job_continues = true;
    engine_unlock(peer->engine);
}

Failure *peer_gone_failure(Peer *peer) {
    if (peer->engine->stopped) return stopped_failure();
    return failure_new(CAUSE_PEER_GONE, "rank %d of job %s %s%s%s", peer->rank, peer->job,
                       peer->died ? "died" : "has finished",
                       peer->trouble ? ", or cannot be reached: " : "",
                       peer->trouble ? peer->trouble : "");
}

void peer_end_locked(Peer *peer, bool died) {
    Engine *engine = peer->engine;
    if (!peer->gone) peer->died = died;
    peer->gone = true;
    peer->references++;
    peer_sever(peer);
    sends_fail(peer);
    list_each(link, &peer->links, Link, in_peer) link_stop_delivering(link);
    /* Messages that are here whole can still be received. */
    Failure *failure = peer_gone_failure(peer);
    for (Node *node; (node = peer->incomplete.first) || (node = peer->starved.first);)
        message_end(container_of(node, Message, in_peer), failure_retain(failure));
    for (Request *receive; (receive = list_first(&peer->receives, Request, in_queue));) {
        receive_unpost(receive);
        request_fail(receive, failure_retain(failure));
    }
    failure_release(failure);
    note_peer_end(engine, peer->died);
    windows_note_end(peer);
    peer_unreference(peer);
}

void peer_end(Peer *peer, bool died) {
    Engine *engine = peer->engine;
    engine_lock(engine);
    if (!peer->gone) peer_end_locked(peer, died);
    engine_unlock(engine);
}

void peer_push_payloads(Peer *peer) {
    engine_lock(peer->engine);
    for (Request *send; (send = list_first(&peer->awaiting_cts, Request, in_queue));) {
        send_withdraw(send); /* the peer has not really answered, and may be reading it */
        send_answered(peer, &(Header){.kind = FRAME_CTS, .id = send->header.id});
    }
    engine_unlock(peer->engine);
}

void peer_say_goodbye(Peer *peer) {
    engine_lock(peer->engine);
    send_control(peer, FRAME_GOODBYE, 0, 0);
    engine_unlock(peer->engine);
}

PeerState peer_state(Peer *peer) {
    engine_lock(peer->engine);
    bool has_queued = peer->envelopes.first || peer->payloads.first || peer->awaiting_cts.first;
    PeerState state = {
        .gone = peer->gone,
        .died = peer->died,
        .said_goodbye = peer->said_goodbye,
        .needs_link = !peer->link && !peer->severed && peer->closing.stage == NOT_CLOSING,
        .has_links = peer->links.first,
        .is_closing = peer->closing.stage != NOT_CLOSING,
        .severed = peer->severed,
        .in_use = peer->contexts || peer->introduction_is_new,
        .has_unsent = !peer->severed && (has_queued || (peer->link && peer->link->sending)),
        .frames_received = peer->frames_received,
    };
    engine_unlock(peer->engine);
    return state;
}
