/* An agreement: an allreduce that gives all survivors one result, whoever dies during it.
 *
 * Its schedule is two allreduces in a row. The first gives a rank a *proposal*. A rank that
 * finishes the second knows that every member has that proposal, and so may return it.
 *
 * A member's end can fail the schedule on some ranks only. Those *recover*. Each sends its
 * contribution to the coordinator, which is the lowest rank that has not gone. A coordinator with
 * no proposal reduces the contributions of all living members to one. It sends its proposal to all,
 * and commits once each has accepted it. If it dies, the next rank takes over.
 *
 * The invariant: a rank returns only when all living members hold its result as their proposal. A
 * later coordinator is one of those, so it proposes the same again. And a rank that has returned
 * need keep nothing: it answers any message of that agreement with a bare commit.
 *
 * All this assumes that a peer which counts as gone has really ended. */
#include "engine.h"
#include "schedule.h"

/* The kinds of message, in the header's `id`. The first two have a value as their payload. */
typedef enum { CONTRIBUTION = 1, PROPOSAL, ACCEPTANCE, COMMIT } Kind;

enum { OWN_SLOT, RESULT_SLOT };

typedef struct Agreement {
    ScheduleRun *run;
    Context *context;
    Node in_engine;
    enum { RUNNING_SCHEDULE, RECOVERING, PROPOSING, CONCLUDED } stage;
    Failure *cause;  /* of the recovery */
    int coordinator; /* it only rises */
    int told;        /* the last coordinator that was sent a message, or -1 */
    int awaited;     /* as coordinator: each lower rank has answered in this stage, or has gone */
    uint8_t *heard;  /* for each rank, the last Kind that it sent, or 0 */
    char *reduced;   /* this rank's contribution, with those that it was sent */
} Agreement;

/* A message that came before its agreement had begun to recover here. */
typedef struct Early {
    Node in_engine;
    Peer *peer;
    Header header;
    Storage *value;
} Early;

static Buffer *result_of(Agreement *agreement) {
    return &agreement->run->slots[RESULT_SLOT].buffer;
}

static void send_to(Agreement *agreement, int rank, Kind kind, const char *value) {
    Header header = agreement->run->request->header;
    header.id = kind, header.source = agreement->context->rank;
    header.signature = agreement->run->call.signature;
    send_active(agreement->context->peers[rank], HANDLE_AGREEMENT, header, value,
                value ? result_of(agreement)->nbytes : 0);
}

/* ---- Recovery ---- */

/* Takes over the reference to the failure, which is NULL if the proposal is the result. */
static void conclude(Agreement *agreement, Failure *failure) {
    agreement->stage = CONCLUDED;
    for (int rank = 0; rank < agreement->context->size; rank++)
        if (agreement->heard[rank]) send_to(agreement, rank, COMMIT, NULL);
    schedule_fail(agreement->run->request, failure);
}

/* An end would show: the abort notices of the failed schedule have opened a link to each member. */
static bool all_have_sent(Agreement *agreement, Kind kind) {
    Context *context = agreement->context;
    for (; agreement->awaited < context->size; agreement->awaited++) {
        int rank = agreement->awaited;
        if (rank != context->rank && !context->peers[rank]->gone && agreement->heard[rank] != kind)
            return false;
    }
    return true;
}

static void coordinate(Agreement *agreement) {
    ScheduleRun *run = agreement->run;
    Buffer *result = result_of(agreement);
    if (agreement->stage == RECOVERING) {
        if (!run->has_proposal && !all_have_sent(agreement, CONTRIBUTION)) return;
        if (!run->has_proposal) memcpy(result->base, agreement->reduced, result->nbytes);
        run->has_proposal = true, agreement->stage = PROPOSING, agreement->awaited = 0;
        for (int rank = agreement->context->rank + 1; rank < agreement->context->size; rank++)
            send_to(agreement, rank, PROPOSAL, result->base);
    }
    if (all_have_sent(agreement, ACCEPTANCE)) conclude(agreement, NULL);
}

static bool is_recovering(const Agreement *agreement) {
    return agreement->stage == RECOVERING || agreement->stage == PROPOSING;
}

static void advance(Agreement *agreement) {
    Context *context = agreement->context;
    if (!is_recovering(agreement)) return;
    if (context->engine->stopped) return conclude(agreement, stopped_failure());
    while (agreement->coordinator < context->rank && context->peers[agreement->coordinator]->gone)
        agreement->coordinator++;
    if (agreement->coordinator == context->rank) coordinate(agreement);
    else if (agreement->told != agreement->coordinator)
        send_to(agreement, agreement->told = agreement->coordinator, CONTRIBUTION,
                agreement->reduced);
}

static void take(Agreement *agreement, Peer *peer, const Header *header, const Storage *value) {
    ScheduleRun *run = agreement->run;
    Buffer *result = result_of(agreement);
    if (header->id == COMMIT) /* with no proposal here, the sender's call has failed */
        return conclude(agreement, run->has_proposal ? NULL : failure_retain(agreement->cause));
    if (header->id != PROPOSAL) agreement->heard[header->source] = header->id;
    if (header->signature != run->call.signature)
        return conclude(agreement, calls_differ(peer->engine, agreement->context->rank, run->call,
                                                &(Message){.header = *header, .peer = peer}));
    if (header->id != ACCEPTANCE && !value)
        return conclude(agreement, failure_new(CAUSE_NO_MEMORY, "no memory for an agreement"));
    if (header->id == CONTRIBUTION) {
        run->kernel(agreement->reduced, value->bytes, agreement->reduced, result->nbytes);
    } else if (header->id == PROPOSAL && header->source >= agreement->coordinator) {
        memcpy(result->base, value->bytes, result->nbytes);
        run->has_proposal = true;
        agreement->coordinator = agreement->told = header->source;
        send_to(agreement, header->source, ACCEPTANCE, NULL);
    }
    advance(agreement);
}

/* ---- Messages ---- */

/* False if the message is early. */
static bool deliver(Peer *peer, const Header *header, const Storage *value) {
    Engine *engine = peer->engine;
    if (peer->gone) return true;
    list_each(agreement, &engine->agreements, Agreement, in_engine) {
        const Header *ours = &agreement->run->request->header;
        if (ours->context != header->context || ours->tag != header->tag) continue;
        if (!is_recovering(agreement)) return false;
        take(agreement, peer, header, value);
        return true;
    }
    if (header->id == COMMIT) return true;
    if (!collective_has_begun(engine, header->context, header->tag)) return false;
    Header commit = {.context = header->context, .tag = header->tag, .id = COMMIT};
    send_active(peer, HANDLE_AGREEMENT, commit, NULL, 0);
    return true;
}

void handle_agreement(Message *message) {
    Storage *value = message->failure ? NULL : message->storage;
    if (deliver(message->peer, &message->header, value)) return;
    Early *early = allocate_record(sizeof(Early));
    *early = (Early){{0}, message->peer, message->header, storage_retain(value)};
    early->peer->references++;
    list_append(&message->peer->engine->early_for_agreements, &early->in_engine);
}

void review_agreements(Engine *engine) {
    list_each(early, &engine->early_for_agreements, Early, in_engine) {
        if (!deliver(early->peer, &early->header, early->value)) continue;
        list_remove(&early->in_engine);
        storage_release(early->value);
        peer_unreference(early->peer);
        free(early);
    }
    list_each(agreement, &engine->agreements, Agreement, in_engine) advance(agreement);
}

/* ---- The schedule's beginning and end ---- */

void agreement_begin(ScheduleRun *run) {
    Context *context = run->request->context;
    Agreement *agreement = run->agreement = allocate_record(sizeof(Agreement));
    agreement->run = run, agreement->context = context, agreement->told = -1;
    list_append(&context->engine->agreements, &agreement->in_engine);
    Peer *dead = context_dead_member(context);
    if (dead && !run->failure) run->failure = peer_gone_failure(dead);
}

static void begin_recovery(Agreement *agreement) {
    ScheduleRun *run = agreement->run;
    const Buffer *own = &run->slots[OWN_SLOT].buffer;
    agreement->stage = RECOVERING, agreement->cause = run->failure;
    agreement->heard = allocate_record(agreement->context->size);
    agreement->reduced = memcpy(allocate_record(own->nbytes), own->base, own->nbytes);
    run->failure = NULL, run->position = run->schedule->count;
}

bool agreement_goes_on(ScheduleRun *run) {
    Agreement *agreement = run->agreement;
    Engine *engine = agreement->context->engine;
    bool recovers = agreement->stage == RUNNING_SCHEDULE && run->failure &&
                    run->failure->cause == CAUSE_PEER_GONE && !engine->inherited;
    if (recovers) {
        begin_recovery(agreement);
    } else {
        list_remove(&agreement->in_engine);
        failure_release(agreement->cause);
        free(agreement->heard);
        free(agreement->reduced);
        free(agreement);
    }
    review_agreements(engine);
    return recovers;
}
