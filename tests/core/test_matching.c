/* Random programs of point-to-point calls, against a model of MPI's matching.
 *
 * The transport tells the model when each envelope arrives. So the model knows which message each
 * receive must get, and which sends must be cancelled, by searching two plain lists. */
#include "fake_transport.h"
#include "world.h"

enum { CALLS = 250, CONTEXTS = 2, TAGS = 3, MOST_RECEIVES = 3 * CALLS };

typedef struct {
    int source, target, context, tag;
    int64_t nbytes, arrival; /* 0 while its envelope is on the way */
    uint32_t rendezvous;     /* its id, if it is one */
    bool synchronous, is_unexpected, was_received, was_dropped, is_cancelled;
    Array *array;
    Request *request;
} Send;

typedef struct {
    RequestKind kind;
    int rank, source, context, tag;
    bool is_posted, is_cancelled, must_fail, is_adopted;
    Send *match;
    Owner owner;
    Array *array;
    Request *request;
} Receive;

static struct Model {
    Context *contexts[MOST_RANKS][CONTEXTS];
    Send sends[CALLS];
    Receive receives[MOST_RECEIVES];
    int send_count, receive_count, arrivals;
    bool has_lost[MOST_RANKS][MOST_RANKS], has_lost_any[MOST_RANKS];
} model;

#define each_send(send) \
    for (Send *send = model.sends; send < model.sends + model.send_count; send++)
#define each_receive(receive) \
    for (Receive *receive = model.receives; receive < model.receives + model.receive_count; \
         receive++)

static uint32_t pattern_of(const Send *send) { return send - model.sends; }

/* ---- The model ---- */

static bool accepts(const Receive *receive, const Send *send) {
    return receive->rank == send->target && receive->context == send->context &&
           (receive->source == ANY_SOURCE || receive->source == send->source) &&
           (receive->tag == ANY_TAG || receive->tag == send->tag);
}

static void pair(Receive *receive, Send *send) {
    receive->match = send, receive->is_posted = false;
    send->is_unexpected = receive->kind == PROBE;
    send->was_received |= receive->kind == RECEIVE;
}

static void offer(Send *send) {
    each_receive(receive)
        if (receive->is_posted && receive->kind != PROBE && accepts(receive, send)) {
            pair(receive, send);
            return;
        }
    send->is_unexpected = true;
    each_receive(probe)
        if (probe->is_posted && accepts(probe, send)) pair(probe, send);
}

static Send *oldest_for(const Receive *receive) {
    Send *oldest = NULL;
    each_send(send)
        if (send->is_unexpected && accepts(receive, send))
            if (!oldest || send->arrival < oldest->arrival) oldest = send;
    return oldest;
}

static bool is_hopeless(const Receive *receive) {
    return receive->source == ANY_SOURCE ? model.has_lost_any[receive->rank]
                                         : model.has_lost[receive->rank][receive->source];
}

static void post(Receive *receive) {
    Send *send = oldest_for(receive);
    if (send) pair(receive, send);
    else if (is_hopeless(receive)) receive->must_fail = true;
    else receive->is_posted = true;
}

static Send *next_from(const Contact *contact) {
    each_send(send)
        if (send->source == contact->other && send->target == contact->rank && !send->arrival)
            return send;
    check_failed(__FILE__, __LINE__, "an envelope has been sent");
}

static Send *find_rendezvous(const Contact *contact, uint32_t id) {
    each_send(send)
        if (send->source == contact->other && send->target == contact->rank)
            if (send->rendezvous == id) return send;
    check_failed(__FILE__, __LINE__, "an RTS has come");
}

/* An RTS takes its place in the order as it begins, but is matched only once it is whole. */
static void observe_frame(Link *link, const Header *header, bool begins) {
    if (!begins) {
        offer(find_rendezvous(link->owner, header->id));
    } else if (header->kind == FRAME_EAGER || header->kind == FRAME_RTS) {
        Send *send = next_from(link->owner);
        CHECK(header->tag == send->tag && header->size == send->nbytes); /* none overtakes */
        CHECK(header->kind == FRAME_RTS || (!send->synchronous && send->nbytes <= EAGER_LIMIT));
        send->rendezvous = header->id, send->arrival = ++model.arrivals;
        if (header->kind == FRAME_EAGER) offer(send);
    } else if (header->kind == FRAME_CANCEL) {
        Send *send = find_rendezvous(link->owner, header->id);
        if (send->is_unexpected && !send->was_received)
            send->is_cancelled = true, send->is_unexpected = false;
    }
}

static void observe_loss(int rank, int other) {
    model.has_lost[rank][other] = model.has_lost_any[rank] = true;
    each_receive(receive)
        if (receive->is_posted && receive->rank == rank && is_hopeless(receive))
            receive->is_posted = false, receive->must_fail = true;
}

/* ---- Outcomes ---- */

static bool is_living(int rank) { return !world.ranks[rank].has_stopped; }

static void release_send(Send *send) {
    if (send->request) request_release(send->request);
    array_free(send->array);
    send->request = NULL, send->array = NULL;
}

static void check_send(Send *send) {
    Request *request = send->request;
    if (request && request->failure) {
        CHECK(model.has_lost[send->source][send->target]);
        CHECK_EQUAL(request->failure->cause, CAUSE_PEER_GONE);
    } else {
        CHECK_EQUAL(request && request->cancelled, send->is_cancelled);
        if (send->synchronous) CHECK(send->was_received || send->was_dropped || send->is_cancelled);
    }
    CHECK(array_holds(send->array, pattern_of(send), send->nbytes));
    release_send(send);
}

/* Its array stays, to show that nothing writes there any more. */
static void release_receive(Receive *receive) {
    world_take_events(receive->rank);
    CHECK_EQUAL(receive->owner.events, receive->is_adopted && receive->request->done);
    request_release(receive->request);
    if (receive->match && receive->kind != PROBE) receive->match->was_dropped = true;
    if (receive->array) array_blank(receive->array);
    receive->request = NULL, receive->is_posted = false;
}

static void check_payload(Receive *receive) {
    Request *request = receive->request;
    Send *send = receive->match;
    int64_t room = receive->array ? receive->array->buffer.nbytes : send->nbytes;
    if (request->failure && request->failure->cause == CAUSE_PEER_GONE) {
        CHECK(model.has_lost[receive->rank][send->source]);
        return;
    }
    if (send->nbytes <= room) CHECK(!request->failure);
    else CHECK(request->failure && request->failure->cause == CAUSE_TRUNCATED);
    CHECK_EQUAL(request->nbytes, smaller(send->nbytes, room));
    /* A get that fails may have written anything, but only where the payload then goes. */
    if (receive->array) CHECK(array_holds(receive->array, pattern_of(send), request->nbytes));
    else CHECK(storage_holds(request->message->storage, pattern_of(send), send->nbytes));
}

static void check_receive(Receive *receive) {
    Request *request = receive->request;
    Send *send = receive->match;
    CHECK_EQUAL(request->cancelled, receive->is_cancelled);
    if (receive->must_fail) CHECK(request->failure && request->failure->cause == CAUSE_PEER_GONE);
    else CHECK(send || receive->is_cancelled);
    if (send) {
        CHECK_EQUAL(request->source, send->source);
        CHECK_EQUAL(request->tag, send->tag);
        if (receive->kind == RECEIVE) check_payload(receive);
        else CHECK_EQUAL(request->nbytes, send->nbytes);
    }
    release_receive(receive);
}

/* ---- Calls ---- */

static void start_send(int rank) {
    Send send = {rank,
                 random_below(world.size),
                 random_below(CONTEXTS),
                 random_below(TAGS),
                 .nbytes = random_size(),
                 .synchronous = one_in(5)};
    send.array = array_with(send.nbytes, one_in(8) ? CHAINED : random_shape(), model.send_count);
    Send *added = &model.sends[model.send_count++];
    *added = send;
    added->request = send_start(model.contexts[rank][send.context], &send.array->buffer,
                                send.target, send.tag, send.synchronous ? SYNCHRONOUS : 0);
    if (send.target == rank) added->arrival = ++model.arrivals, offer(added);
}

static Receive *add_receive(Receive receive) {
    CHECK(model.receive_count < MOST_RECEIVES);
    if (receive.kind == RECEIVE && !one_in(4)) {
        Send *send = receive.match ? receive.match : oldest_for(&receive);
        int64_t room = send && one_in(2) ? send->nbytes : ONE_OF(random_size(), 5000, 300000);
        receive.array = array_new(room, random_shape());
    }
    model.receives[model.receive_count] = receive;
    return &model.receives[model.receive_count++];
}

static const Buffer *buffer_of(Receive *receive) {
    return receive->array ? &receive->array->buffer : NULL;
}

static void start_receive(Receive pattern) {
    Receive *receive = add_receive(pattern);
    receive->request = receive_start(model.contexts[pattern.rank][pattern.context], pattern.kind,
                                     buffer_of(receive), pattern.source, pattern.tag);
    post(receive);
    if (one_in(2)) receive->is_adopted = request_adopt(receive->request, &receive->owner);
    if (one_in(2)) request_detach(receive->request);
    if (one_in(4)) request_continue(receive->request);
}

static Receive random_pattern(int rank, RequestKind kind) {
    return (Receive){kind, rank, one_in(3) ? ANY_SOURCE : random_below(world.size),
                     random_below(CONTEXTS), .tag = one_in(3) ? ANY_TAG : random_below(TAGS)};
}

static void probe_at_once(Receive pattern) {
    Receive *probe = add_receive(pattern);
    probe->request = probe_now(model.contexts[pattern.rank][pattern.context], pattern.kind,
                               pattern.source, pattern.tag);
    post(probe);
    CHECK(probe->is_posted ? !probe->request : probe->request && probe->request->done);
    probe->is_posted = false;
}

static void receive_probed(Receive *probe) {
    Receive *receive = add_receive((Receive){RECEIVE, probe->rank, .match = probe->match});
    CHECK(receive->request = receive_matched(probe->request, buffer_of(receive)));
    CHECK(!receive_matched(probe->request, NULL));
    pair(receive, probe->match);
    probe->match = NULL;
    release_receive(probe);
}

static void give_back(Receive *receive) {
    Send *send = receive->kind == PROBE ? NULL : receive->match;
    bool was_done = receive->request->done;
    receive_give_back(receive->request);
    CHECK(receive->request->done && (was_done || receive->request->cancelled));
    receive->match = NULL;
    release_receive(receive);
    if (send) offer(send);
}

static void handle_receive(Receive *receive) {
    Request *request = receive->request;
    if (!request || !is_living(receive->rank)) return;
    CHECK_EQUAL(request_is_posted(request), receive->is_posted);
    if (one_in(3)) {
        give_back(receive);
    } else if (receive->kind == MATCHED_PROBE && receive->match && !one_in(5)) {
        receive_probed(receive);
    } else if (request->done) {
        check_receive(receive);
    } else if (one_in(3)) {
        request_cancel(request);
        receive->is_cancelled = receive->is_posted, receive->is_posted = false;
    } else if (one_in(3)) {
        release_receive(receive);
    }
}

static void handle_send(Send *send) {
    if (!send->array || !is_living(send->source)) return;
    if (!send->request || send->request->done) check_send(send);
    else if (one_in(2)) release_send(send);
    else if (send->source != send->target) request_cancel(send->request);
}

/* Recent ones are the likeliest to be under way. */
static int pick(int count) { return count - 1 - random_below(smaller(count, ONE_OF(2, 8, count))); }

static void make_call(void) {
    int rank = random_below(world.size), choice = random_below(20);
    if (!is_living(rank)) return;
    if (choice < 6) start_send(rank);
    else if (choice < 10) start_receive(random_pattern(rank, RECEIVE));
    else if (choice < 12) start_receive(random_pattern(rank, ONE_OF(PROBE, MATCHED_PROBE)));
    else if (choice < 13) probe_at_once(random_pattern(rank, ONE_OF(PROBE, MATCHED_PROBE)));
    else if (choice < 15 && model.send_count) handle_send(&model.sends[pick(model.send_count)]);
    else if (model.receive_count) handle_receive(&model.receives[pick(model.receive_count)]);
    world_take_events(rank);
}

/* Receive every message that is left, and then every request of a living rank must have ended. */
static void wind_up(void) {
    world_quiesce();
    each_receive(probe)
        if (probe->request && probe->kind == MATCHED_PROBE && probe->match)
            if (is_living(probe->rank)) receive_probed(probe);
    each_send(send)
        while (send->is_unexpected && is_living(send->target))
            start_receive(
                (Receive){RECEIVE, send->target, ANY_SOURCE, send->context, .tag = ANY_TAG});
    world_let_time_pass();
    each_receive(receive) {
        if (!receive->request) continue;
        if (!is_living(receive->rank)) {
            CHECK(receive->request->done);
            release_receive(receive);
        } else if (receive->is_posted) {
            CHECK(!receive->request->done);
            CHECK(receive->source == ANY_SOURCE || is_living(receive->source));
            release_receive(receive);
        } else {
            CHECK(receive->request->done);
            check_receive(receive);
        }
    }
    each_send(send) {
        CHECK(!send->request || send->request->done);
        if (send->array && is_living(send->source)) check_send(send);
        else release_send(send);
    }
    each_receive(receive) {
        if (receive->array) CHECK(array_holds(receive->array, 0, 0));
        array_free(receive->array);
    }
}

static void run_program(void (*mishap)(void)) {
    world_begin(2 + random_below(ONE_OF(1, MOST_RANKS - 1)));
    model = (struct Model){0};
    fake_observer = observe_frame, world.on_peer_end = observe_loss;
    each_rank(rank)
        for (int index = 0; index < CONTEXTS; index++)
            model.contexts[rank][index] = world_context(rank, 100 + index);
    for (int call = 0, mishap_at = random_below(CALLS); call < CALLS; call++) {
        if (mishap && call == mishap_at) mishap();
        make_call();
        world_stir();
    }
    wind_up();
    each_rank(rank)
        for (int index = 0; index < CONTEXTS; index++) context_release(model.contexts[rank][index]);
    world_end();
}

static void kill_a_rank(void) { world_kill(random_below(world.size)); }

static void cut_a_link(void) { world_cut(0, 1); }

CASE(random_calls_follow_the_model, 60) { run_program(NULL); }

CASE(random_calls_follow_the_model_when_a_rank_dies, 60) { run_program(kill_a_rank); }

CASE(random_calls_follow_the_model_when_a_link_is_cut, 30) { run_program(cut_a_link); }
