/* Two processes of different jobs, which make and free one communicator after another, each at its
 * own pace. This file plays the part of runtime/connections.py for them. */
#include "arrays.h"
#include "core/engine.h"
#include "fake_transport.h"
#include "harness.h"

enum { BUDGET = 256 << 10, ROUNDS = 12, MOST_MESSAGES = 3, MOST_TURNS = 1000000 };

typedef struct Process {
    Engine *engine;
    Peer *peer;
    struct Process *other;
    int sloth;
    bool wants_link, is_dialing, is_answered;
    Link *knocking; /* the link that the other has opened, and that this has yet to accept */
    int round, received, closed_links;
    Context *context;
    Request *receive;
    bool has_stopped;
} Process;

static int message_counts[ROUNDS];
static int64_t sizes[ROUNDS][MOST_MESSAGES];

static void begin(Process pair[2]) {
    const TransportTable *tables[] = {&FAKE_TRANSPORT};
    fake_observer = NULL;
    for (int index = 0; index < 2; index++) {
        Engine *engine = engine_new(tables, LENGTH(tables));
        pair[index] = (Process){engine, peer_new(engine, "other", 0, BUDGET), &pair[!index],
                                .sloth = ONE_OF(1, 1, 3, 20)};
    }
    for (int round = 0; round < ROUNDS; round++) {
        message_counts[round] = ONE_OF(0, 0, 1, MOST_MESSAGES);
        for (int index = 0; index < MOST_MESSAGES; index++)
            sizes[round][index] = ONE_OF(0, 100, 5000, EAGER_LIMIT + 1);
    }
}

static void take_events(Process *self) {
    for (Event *event; (event = engine_next_event(self->engine));) {
        if (event->kind == LINK_WANTED) {
            self->wants_link = true;
            peer_drop_event(self->peer);
        } else {
            CHECK_EQUAL(event->kind, LINK_ENDED);
            FAKE_TRANSPORT.free_link(container_of(event, Link, ended));
            self->closed_links++;
        }
    }
    if (!self->has_stopped && !self->other->has_stopped) CHECK(!peer_state(self->peer).severed);
}

/* One step of opening or accepting a link. False if none is left. */
static bool connect_or_accept(Process *self) {
    if (self->knocking && !peer_state(self->peer).is_closing && one_in(2)) {
        CHECK(!peer_attach(self->peer, self->knocking, self, false));
        self->knocking = NULL, self->other->is_answered = true;
    } else if (self->is_answered && one_in(2)) {
        self->is_dialing = self->is_answered = false;
        peer_hold_links(self->peer, false);
    } else if (self->wants_link && one_in(2)) {
        self->wants_link = false;
        if (!self->is_dialing && !self->other->has_stopped && peer_state(self->peer).needs_link) {
            Link *link;
            self->is_dialing = true;
            peer_hold_links(self->peer, true);
            fake_link_pair(&link, &self->other->knocking);
            CHECK(!peer_attach(self->peer, link, self, false));
        }
    }
    return self->knocking || self->is_answered || self->wants_link;
}

/* The next step of the program. False once it has had all its communicators. */
static bool run_program(Process *self) {
    int round = self->round;
    if (round == ROUNDS) return false;
    if (!self->context) {
        /* Accept and Connect wait for each other, so neither side gets far ahead. */
        if (round > self->other->round + 1) return true;
        self->context = context_new(self->engine, 100 + round, 0, 0, 1, &self->peer);
        context_introduce(self->context);
        self->wants_link = true, self->received = 0;
        for (int index = 0; index < message_counts[round]; index++) {
            Array *array = array_with(sizes[round][index], random_shape(), round + index);
            Request *send = send_start(self->context, &array->buffer, 0, 0, 0);
            if (send) request_release(send);
            array_free(array);
        }
    } else if (self->received == message_counts[round]) {
        context_release(self->context);
        self->context = NULL, self->round++;
    } else if (!self->receive) {
        self->receive = receive_start(self->context, RECEIVE, NULL, 0, 0);
    } else if (self->receive->done) {
        int index = self->received++;
        CHECK(!self->receive->failure);
        CHECK_EQUAL(self->receive->nbytes, sizes[round][index]);
        CHECK(storage_holds(self->receive->message->storage, round + index, sizes[round][index]));
        request_release(self->receive);
        self->receive = NULL;
    }
    return true;
}

static bool take_turn(Process *self) {
    if (self->has_stopped) return false;
    bool worked = engine_poll(self->engine);
    take_events(self);
    worked |= connect_or_accept(self);
    worked |= one_in(2) ? run_program(self) : self->round < ROUNDS;
    return worked || engine_has_events(self->engine);
}

static void stir(Process pair[2], int64_t *turns) {
    Process *one = &pair[one_in(2)];
    CHECK(++*turns < MOST_TURNS);
    if (one_in(one->sloth)) take_turn(one);
}

static void quiesce(Process pair[2], int64_t *turns) {
    for (int quiet = 0; quiet < 3;) {
        for (int64_t more = random_below(20); more > 0; more--) stir(pair, turns);
        quiet = take_turn(&pair[0]) | take_turn(&pair[1]) ? 0 : quiet + 1;
    }
}

static void stop(Process *self) {
    if (self->has_stopped) return;
    self->has_stopped = true;
    engine_stop(self->engine);
    take_events(self);
    if (self->knocking) FAKE_TRANSPORT.free_link(self->knocking);
}

static void end(Process pair[2]) {
    for (int index = 0; index < 2; index++) stop(&pair[index]);
    for (int index = 0; index < 2; index++) {
        peer_release(pair[index].peer);
        CHECK(!pair[index].engine->peers.first);
        engine_free(pair[index].engine);
    }
}

CASE(links_close_and_open_again_without_a_loss, 300) {
    Process pair[2];
    int64_t turns = 0;
    begin(pair);
    quiesce(pair, &turns);
    for (int index = 0; index < 2; index++) {
        PeerState state = peer_state(pair[index].peer);
        CHECK(!state.has_links && !state.is_closing && !state.in_use && !state.has_unsent);
        CHECK(pair[index].closed_links > 0);
        CHECK_EQUAL(pair[index].peer->message_count, 0);
    }
    CHECK_EQUAL(pair[0].closed_links, pair[1].closed_links);
    end(pair);
}

CASE(a_peer_that_finalizes_first_has_a_link_to_say_goodbye_on, 300) {
    Process pair[2], *early = &pair[0], *late = &pair[1];
    int64_t turns = 0;
    begin(pair);
    message_counts[ROUNDS - 1] = 0;
    while (early->round < ROUNDS) stir(pair, &turns);
    for (int64_t more = ONE_OF(0, 5, 100); more > 0; more--) stir(pair, &turns);
    peer_hold_links(early->peer, true);
    for (PeerState state; (state = peer_state(early->peer)).is_closing || state.has_unsent ||
                          (state.needs_link && state.in_use);)
        stir(pair, &turns);
    bool has_link = peer_state(early->peer).has_links;
    CHECK(has_link || late->round == ROUNDS);
    if (has_link) peer_say_goodbye(early->peer);
    while (peer_state(early->peer).has_unsent) stir(pair, &turns);
    stop(early);
    quiesce(pair, &turns);
    CHECK_EQUAL(peer_state(late->peer).said_goodbye, has_link);
    end(pair);
}
