/* Contexts, their failure records, and how a receive learns that no message will come.
 *
 * A peer's end shows only on a link, and links are opened on demand. So the periodic check asks for
 * a link to the source of each receive that is still posted by then; or, for ANY_SOURCE, to one
 * living member at a time. */
#include <sys/timerfd.h>

#include "engine.h"

enum {
    CHECK_PERIOD = 100 * 1000 * 1000, /* nanoseconds */
    IDS_PER_GENERATION = 1 << 15,
};

/* ---- Sets of ids: open addressing, with 0 for an empty slot ---- */

typedef struct Generation Generation;

static uint64_t *slot_of(const Generation *ids, uint64_t id) {
    size_t index = id * 0x9E3779B97F4A7C15u >> 32;
    while (ids->slots[index %= ids->size] && ids->slots[index] != id) index++;
    return &ids->slots[index];
}

static void add_id(Generation *ids, uint64_t id) {
    if (2 * ids->count >= ids->size) {
        Generation old = *ids;
        ids->size = old.size ? 2 * old.size : 64;
        ids->slots = allocate_record(ids->size * sizeof(uint64_t));
        for (size_t index = 0; index < old.size; index++)
            if (old.slots[index]) *slot_of(ids, old.slots[index]) = old.slots[index];
        free(old.slots);
    }
    *slot_of(ids, id) = id;
    ids->count++;
}

/* Two generations bound the memory. A message that is later than both waits until the end. */
void recent_ids_add(RecentIds *ids, uint64_t id) {
    if (ids->newer.count == IDS_PER_GENERATION) {
        free(ids->older.slots);
        *ids = (RecentIds){.older = ids->newer};
    }
    add_id(&ids->newer, id);
}

inline bool recent_ids_have(const RecentIds *ids, uint64_t id) {
    return ids->newer.count &&
           (*slot_of(&ids->newer, id) || (ids->older.count && *slot_of(&ids->older, id)));
}

void recent_ids_free(RecentIds *ids) {
    free(ids->newer.slots);
    free(ids->older.slots);
}

/* ---- A context's life ---- */

Context *context_find(Engine *engine, uint64_t id) {
    return table_first(&engine->contexts, id, 0, 0);
}

bool context_is_closed(Engine *engine, uint64_t id) {
    return recent_ids_have(&engine->closed, id) && !context_find(engine, id);
}

bool context_refuses(Engine *engine, uint64_t id) {
    Context *context = engine->revoked.newer.count ? context_find(engine, id) : NULL;
    return context ? context->is_revoked : context_is_closed(engine, id);
}

Context *context_new(Engine *engine, uint64_t id, uint64_t communicator, int rank, int size,
                     Peer *const *peers) {
    Context *context = allocate_record(sizeof(Context) + size * sizeof(Peer *));
    context->engine = engine, context->references = 1;
    context->id = id, context->communicator = communicator;
    context->rank = rank, context->size = size;
    engine_lock(engine);
    context->is_fault_tolerant = engine->self && engine->self->job_continues;
    for (int index = 0; index < size; index++) {
        context->peers[index] = peers[index];
        peers[index]->references++, peers[index]->contexts++;
        context->is_fault_tolerant |= peers[index]->job_continues;
    }
    table_add(&engine->contexts, &context->entry, context, 0, id, 0, 0);
    list_append(&engine->all_contexts, &context->in_engine);
    revoke_if_late(context);
    engine_unlock(engine);
    return context;
}

void discard_unexpected(Context *context, bool completing) {
    Table *unexpected = &context->engine->unexpected;
    for (Message *message; (message = table_first(unexpected, context->id, ANY_SOURCE, ANY_TAG));)
        message_discard(message, completing || message->header.signature);
}

void context_discard_messages(Context *context) {
    engine_lock(context->engine);
    discard_unexpected(context, true);
    engine_unlock(context->engine);
}

/* It closes once nothing can receive on it, though sends may be pending. Those may be waiting for a
 * peer that has freed it too, and whose own sends wait for this process to drop their messages. */
void context_unreference(Context *context) {
    if (--context->references > context->sends) return;
    Engine *engine = context->engine;
    if (table_remove(&engine->contexts, &context->entry) && !context_find(engine, context->id)) {
        discard_unexpected(context, false);
        recent_ids_add(&engine->closed, context->id);
        if (engine->early_for_agreements.first) review_agreements(engine);
    }
    if (context->references) return;
    list_remove(&context->in_engine);
    collectives_release(context);
    for (int index = 0; index < context->size; index++) {
        peer_leave_context(context->peers[index]);
        peer_unreference(context->peers[index]);
    }
    free(context->failures.acknowledged);
    free(context);
}

void context_release(Context *context) {
    Engine *engine = context->engine;
    engine_lock(engine);
    context_unreference(context);
    engine_unlock(engine);
}

/* ---- Peers that have gone ---- */

static void update_record(Context *context) {
    FailureRecord *record = &context->failures;
    record->ends_seen = context->engine->peer_ends;
    record->watched = false;
    for (int index = 0; index < context->size && !record->dead; index++)
        if (context->peers[index]->died && !(record->acknowledged && record->acknowledged[index]))
            record->dead = context->peers[index];
}

Peer *context_dead_member(Context *context) {
    if (context->failures.ends_seen != context->engine->peer_ends) update_record(context);
    return context->failures.dead;
}

void context_acknowledge(Context *context, int rank) {
    FailureRecord *record = &context->failures;
    engine_lock(context->engine);
    if (!record->acknowledged) record->acknowledged = allocate_record(context->size);
    record->acknowledged[rank] = true, record->dead = NULL;
    update_record(context);
    if (context->wildcards.first) request_periodic_check(context->engine);
    engine_unlock(context->engine);
}

static Peer *living_other_member(Context *context) {
    for (int index = 0; index < context->size; index++) {
        Peer *peer = context->peers[index];
        if (!peer->gone && peer != context->engine->self) return peer;
    }
    return NULL;
}

static bool includes_self(Context *context) {
    return context->rank < context->size && context->peers[context->rank] == context->engine->self;
}

static bool is_stranded(Context *context) {
    return includes_self(context) && !living_other_member(context);
}

bool context_is_stranded(Context *context) {
    engine_lock(context->engine);
    bool stranded = is_stranded(context);
    engine_unlock(context->engine);
    return stranded;
}

/* Takes over the reference to the failure. It may free the context. */
static void fail_wildcards(Context *context, Failure *failure, bool may_stall) {
    context->references++;
    list_each(receive, &context->wildcards, Request, in_queue) {
        if (may_stall && receive->may_stall) {
            event_post(context->engine, &context->engine->stalled, true);
        } else {
            receive_unpost(receive);
            request_fail(receive, failure_retain(failure));
        }
    }
    failure_release(failure);
    context_unreference(context);
}

/* A member that died may have been the one to send, so it concerns every receive from ANY_SOURCE.
 */
static bool fail_wildcards_if_broken(Context *context) {
    Peer *dead = context_dead_member(context);
    Engine *engine = context->engine;
    if (engine->stopped) fail_wildcards(context, stopped_failure(), false);
    else if (dead) fail_wildcards(context, peer_gone_failure(dead), !engine->inherited);
    else return false;
    return true;
}

Failure *receive_stall(Request *receive) {
    engine_lock(receive->engine);
    bool may_stall = receive->may_stall && receive->entry.queue;
    Peer *dead = may_stall ? context_dead_member(receive->context) : NULL;
    Failure *failure = dead ? peer_gone_failure(dead) : NULL;
    engine_unlock(receive->engine);
    return failure;
}

void receive_forbid_stall(Request *receive) {
    engine_lock(receive->engine);
    receive->may_stall = false;
    fail_wildcards_if_broken(receive->context);
    engine_unlock(receive->engine);
}

void watch_receive(Request *receive) {
    Engine *engine = receive->engine;
    Context *context = receive->context;
    Peer *peer = receive->peer;
    if (context->is_revoked) {
        receive_unpost(receive);
        request_fail(receive, revoked_failure());
    } else if (!peer) {
        list_append(&context->wildcards, &receive->in_queue);
        list_include(&engine->wildcard_contexts, &context->in_wildcard_contexts);
        if (!fail_wildcards_if_broken(context) && !context->failures.watched)
            request_periodic_check(engine);
    } else if (peer->gone) {
        receive_unpost(receive);
        request_fail(receive, peer_gone_failure(peer));
    } else {
        list_append(&peer->receives, &receive->in_queue);
        if (peer->link) return;
        list_include(&engine->unwatched, &peer->in_unwatched);
        request_periodic_check(engine);
    }
}

void note_peer_end(Engine *engine, bool died) {
    engine->peer_ends++;
    if (died || engine->stopped)
        list_each(context, &engine->wildcard_contexts, Context, in_wildcard_contexts)
            fail_wildcards_if_broken(context);
    if (engine->wildcard_contexts.first) request_periodic_check(engine);
    if (died) schedules_note_death(engine);
    review_agreements(engine);
}

static void watch_wildcards(Context *context) {
    Engine *engine = context->engine;
    if (fail_wildcards_if_broken(context) || context->failures.watched) return;
    Peer *living = living_other_member(context);
    if (living) {
        peer_want_link(living);
        context->failures.watched = true;
    } else if (includes_self(context)) {
        event_post(engine, &engine->stranded, true);
    } else {
        Failure *failure = failure_new(CAUSE_PEER_GONE, "waiting for ANY_SOURCE: %s",
                                       "every possible sender has finished");
        fail_wildcards(context, failure, false);
    }
}

int engine_stranded(Engine *engine) {
    int size = 0;
    engine_lock(engine);
    list_each(context, &engine->wildcard_contexts, Context, in_wildcard_contexts)
        if (is_stranded(context)) size = larger(size, context->size);
    engine_unlock(engine);
    return size;
}

void engine_fail_stranded(Engine *engine, Failure *failure) {
    engine_lock(engine);
    list_each(context, &engine->wildcard_contexts, Context, in_wildcard_contexts)
        if (is_stranded(context)) fail_wildcards(context, failure_retain(failure), false);
    engine_unlock(engine);
}

/* ---- The periodic check. It runs once for each request, so an idle process does not wake. ---- */

void request_periodic_check(Engine *engine) {
    if (engine->timer_is_set || engine->inherited) return;
    engine->timer_is_set = true;
    timerfd_settime(engine->timer, 0, &(struct itimerspec){.it_value.tv_nsec = CHECK_PERIOD}, NULL);
}

void periodic_check(Engine *engine) {
    engine->timer_is_set = false;
    list_each(peer, &engine->unwatched, Peer, in_unwatched) {
        list_remove(&peer->in_unwatched);
        if (peer->receives.first) peer_want_link(peer);
    }
    list_each(context, &engine->wildcard_contexts, Context, in_wildcard_contexts)
        watch_wildcards(context);
    check_waiting_schedules(engine);
    feed_starving_peers(engine);
    windows_send_held(engine);
}

void engine_check(Engine *engine) {
    engine_lock(engine);
    periodic_check(engine);
    engine_unlock(engine);
}
