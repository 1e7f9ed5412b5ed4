#include "world.h"

#include "fake_transport.h"
#include "transport/transports.h"

enum { WORLD_ID = 1, CHECKS_TO_GIVE_UP = 6 };

struct World world;

Context *world_context(int rank, uint64_t id) {
    Peer *peers[MOST_RANKS];
    each_rank(other) peers[other] = peer_of(rank, other);
    return context_new(engine_of(rank), id, id, rank, world.size, peers);
}

void world_begin(int size) {
    const TransportTable *tables[] = {&SELF_TRANSPORT, &FAKE_TRANSPORT};
    world = (struct World){.size = size};
    fake_observer = NULL;
    fake_transport_defers_gets(one_in(2));
    each_rank(rank) {
        Rank *self = &world.ranks[rank];
        CHECK(self->engine = engine_new(tables, LENGTH(tables)));
        self->sloth = ONE_OF(1, 1, 2, 8);
        each_rank(other)
            self->contacts[other] =
                (Contact){rank, other, .peer = peer_new(self->engine, "job", other, BUDGET)};
        Contact *own = &self->contacts[rank];
        CHECK(!peer_attach(own->peer, own->links[0] = self_link_new(), own, true));
        self->context = world_context(rank, WORLD_ID);
    }
}

/* ---- Links ---- */

static Contact *reverse(Contact *contact) {
    return &world.ranks[contact->other].contacts[contact->rank];
}

static bool is_unreachable(Contact *contact) {
    return contact->is_cut || world.ranks[contact->other].has_stopped;
}

/* A peer has gone only once all that it sent on any link has been read. */
static void end_if_unlinked(Contact *contact) {
    Rank *self = &world.ranks[contact->rank];
    if (contact->links[0] || contact->links[1] || contact->knocking || self->has_stopped) return;
    if (peer_state(contact->peer).gone) return;
    peer_end(contact->peer, contact->is_cut || world.ranks[contact->other].has_died);
    if (world.on_peer_end) world.on_peer_end(contact->rank, contact->other);
}

static bool connect_or_accept(Contact *contact) {
    if (!contact->knocking && !contact->wants_link) return false;
    if (one_in(2)) return true;
    if (contact->knocking && (!contact->wants_link || one_in(2))) {
        contact->links[1] = contact->knocking, contact->knocking = NULL;
        CHECK(!peer_attach(contact->peer, contact->links[1], contact, false));
        return true;
    }
    contact->wants_link = false;
    if (is_unreachable(contact)) {
        end_if_unlinked(contact);
    } else if (!contact->has_connected) {
        contact->has_connected = true;
        fake_link_pair(&contact->links[0], &reverse(contact)->knocking);
        CHECK(!peer_attach(contact->peer, contact->links[0], contact, false));
    }
    return true;
}

void world_take_events(int rank) {
    Rank *self = &world.ranks[rank];
    for (Event *event; (event = engine_next_event(self->engine));) {
        if (event->kind == REQUEST_READY) {
            ((Owner *)container_of(event, Request, event)->owner)->events++;
        } else if (event->kind == LINK_WANTED) {
            Peer *peer = container_of(event, Peer, link_wanted);
            self->contacts[peer->rank].wants_link = true;
            peer_drop_event(peer);
        } else if (event->kind == LINK_ENDED) {
            Link *link = container_of(event, Link, ended);
            Contact *contact = link->owner;
            contact->links[link == contact->links[1]] = NULL;
            link->table->free_link(link);
            end_if_unlinked(contact);
        } else if (event->kind == RECEIVES_STALLED) {
            self->stalled_events++;
        } else {
            self->stranded_events++;
        }
    }
}

/* ---- Turns ---- */

bool world_turn(int rank) {
    Rank *self = &world.ranks[rank];
    bool worked = engine_poll(self->engine);
    world_take_events(rank);
    if (self->has_stopped) return worked;
    each_rank(other) worked |= connect_or_accept(&self->contacts[other]);
    world_take_events(rank);
    return worked;
}

static bool random_turn(void) {
    int rank = random_below(world.size);
    return one_in(world.ranks[rank].sloth) && world_turn(rank);
}

void world_stir(void) {
    for (int64_t turns = random_below(ONE_OF(2, 8, 40)); turns > 0; turns--) random_turn();
}

/* False if no rank has anything to do. */
static bool advance(void) {
    if (random_turn()) return true;
    if (!one_in(8)) return true;
    bool worked = false;
    each_rank(rank) worked |= world_turn(rank);
    return worked;
}

void world_quiesce(void) {
    while (advance()) continue;
}

static void check_all(void) {
    each_rank(rank)
        if (!world.ranks[rank].has_stopped) engine_check(engine_of(rank));
}

void world_let_time_pass(void) {
    world_quiesce();
    for (int checks = 0; checks < CHECKS_TO_GIVE_UP; checks++) {
        check_all();
        world_quiesce();
    }
}

void world_wait(Request *request) {
    for (int checks = 0; request && !request->done;) {
        if (advance() || request->done) continue;
        CHECK(checks++ < CHECKS_TO_GIVE_UP);
        check_all();
    }
}

/* ---- Ends ---- */

static void stop(int rank) {
    Rank *self = &world.ranks[rank];
    if (self->has_stopped) return;
    self->has_stopped = true;
    engine_stop(self->engine);
    world_take_events(rank);
    each_rank(other) {
        Contact *contact = &self->contacts[other];
        if (contact->knocking) FAKE_TRANSPORT.free_link(contact->knocking);
        contact->knocking = NULL;
    }
}

void world_finish(int rank) {
    each_rank(other)
        if (other != rank) {
            peer_push_payloads(peer_of(rank, other));
            peer_say_goodbye(peer_of(rank, other));
        }
    each_rank(other)
        while (other != rank && peer_state(peer_of(rank, other)).has_unsent) {
            CHECK(advance() || !peer_state(peer_of(rank, other)).has_unsent);
            peer_push_payloads(peer_of(rank, other));
        }
    stop(rank);
}

static void cut_links(Contact *contact) {
    Link *links[] = {contact->links[0], contact->links[1], contact->knocking};
    for (int index = 0; index < LENGTH(links); index++)
        if (links[index]) fake_link_cut(links[index]);
}

void world_kill(int rank) {
    world.ranks[rank].has_died = true;
    each_rank(other)
        if (other != rank) cut_links(&world.ranks[rank].contacts[other]);
    stop(rank);
}

void world_cut(int one, int other) {
    Contact *contact = &world.ranks[one].contacts[other];
    contact->is_cut = reverse(contact)->is_cut = true;
    cut_links(contact);
}

static void check_nothing_is_left(int rank) {
    Engine *engine = engine_of(rank);
    CHECK(!engine->contexts.queues && !engine->schedules.queues);
    CHECK(!engine->posted.queues && !engine->probes.queues && !engine->unexpected.queues);
    CHECK(!engine->pending_rts.queues && !engine->rendezvous.queues);
    CHECK(!intervals_any(&engine->send_buffers) && !intervals_any(&engine->reserved));
    CHECK(!engine->agreements.first && !engine->early_for_agreements.first);
    CHECK(!engine->exposed && !engine->async_requests);
    CHECK(!engine->wildcard_contexts.first && !engine->waiting_schedules.first);
    each_rank(other) {
        Peer *peer = peer_of(rank, other);
        CHECK_EQUAL(peer->message_count, 0);
        CHECK(!peer_state(peer).has_unsent);
        Peer *mirror = peer_of(other, rank);
        if (!peer->severed && !mirror->severed) /* no credit has been lost or made up */
            CHECK_EQUAL(peer->credit + mirror->credit_owed, BUDGET + mirror->extra_credit);
    }
}

void world_end(void) {
    each_rank(rank) context_release(context_of(rank));
    world_quiesce();
    each_rank(rank) check_nothing_is_left(rank);
    each_rank(rank) stop(rank);
    each_rank(rank) {
        each_rank(other) peer_release(peer_of(rank, other));
        CHECK(!engine_of(rank)->peers.first);
        engine_free(engine_of(rank));
    }
}

/* ---- Shorthands ---- */

void expect_success(Request *request) {
    if (!request) return;
    world_wait(request);
    if (request->failure) check_failed(__FILE__, __LINE__, request->failure->text);
    CHECK(!request->cancelled);
    request_release(request);
}

void expect_failure(Request *request, Cause cause) {
    world_wait(request);
    CHECK(request && request->failure);
    CHECK_EQUAL(request->failure->cause, cause);
    request_release(request);
}

void expect_message(Context *context, int source, int tag, uint32_t pattern, int64_t nbytes) {
    Array *array = array_new(nbytes, random_shape());
    Request *receive = receive_start(context, RECEIVE, &array->buffer, source, tag);
    world_wait(receive);
    int64_t received = receive->nbytes;
    expect_success(receive);
    CHECK_EQUAL(received, nbytes);
    CHECK(array_holds(array, pattern, nbytes));
    array_free(array);
}

void send_and_forget(Context *context, int rank, int tag, uint32_t pattern, int64_t nbytes) {
    Array *array = array_with(nbytes, random_shape(), pattern);
    Request *send = send_start(context, &array->buffer, rank, tag, 0);
    if (send) request_release(send);
    array_free(array);
}
