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

/* ---- The ids of released contexts: open addressing, with 0 for an empty slot ---- */

static uint64_t *slot_of(const ClosedIds *ids, uint64_t id) {
    size_t index = id * 0x9E3779B97F4A7C15u >> 32;
    while (ids->slots[index %= ids->size] && ids->slots[index] != id) index++;
    return &ids->slots[index];
}

static void add_id(ClosedIds *ids, uint64_t id) {
    if (2 * ids->count >= ids->size) {
        ClosedIds old = *ids;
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
static void remember_closed(Engine *engine, uint64_t id) {
    if (engine->closed[0].count == IDS_PER_GENERATION) {
        free(engine->closed[1].slots);
        engine->closed[1] = engine->closed[0];
        engine->closed[0] = (ClosedIds){0};
    }
    add_id(&engine->closed[0], id);
}

bool context_is_closed(Engine *engine, uint64_t id) {
    for (const ClosedIds *ids = engine->closed; ids < engine->closed + 2 && ids->count; ids++)
        if (*slot_of(ids, id)) return !context_find(engine, id);
    return false;
}

/* ---- A context's life ---- */

Context *context_find(Engine *engine, uint64_t id) {
    return table_first(&engine->contexts, id, 0, 0);
}

Context *context_new(Engine *engine, uint64_t id, int rank, int size, Peer *const *peers) {
    Context *context = allocate_record(sizeof(Context) + size * sizeof(Peer *));
    context->engine = engine, context->references = 1;
    context->id = id, context->rank = rank, context->size = size;
    engine_lock(engine);
    for (int index = 0; index < size; index++) {
        context->peers[index] = peers[index];
        peers[index]->references++, peers[index]->contexts++;
    }
    table_add(&engine->contexts, &context->entry, context, 0, id, 0, 0);
    list_append(&engine->all_contexts, &context->in_engine);
    engine_unlock(engine);
    return context;
}

static void discard_messages(Context *context, bool completing) {
    Table *unexpected = &context->engine->unexpected;
    for (Message *message; (message = table_first(unexpected, context->id, ANY_SOURCE, ANY_TAG));)
        message_discard(message, completing || message->header.signature);
}

void context_discard_messages(Context *context) {
    engine_lock(context->engine);
    discard_messages(context, true);
    engine_unlock(context->engine);
}

/* It closes once nothing can receive on it, though sends may be pending. Those may be waiting for a
 * peer that has freed it too, and whose own sends wait for this process to drop their messages. */
void context_unreference(Context *context) {
    if (--context->references > context->sends) return;
    Engine *engine = context->engine;
    if (table_remove(&engine->contexts, &context->entry) && !context_find(engine, context->id)) {
        discard_messages(context, false);
        remember_closed(engine, context->id);
    }
    if (context->references) return;
    list_remove(&context->in_engine);
    if (engine->unread_failure) failure_release(context->failures.unread);
    else engine->unread_failure = context->failures.unread;
    for (int index = 0; index < context->size; index++) {
        peer_leave_context(context->peers[index]);
        peer_unreference(context->peers[index]);
    }
    free(context);
}

void context_release(Context *context) {
    Engine *engine = context->engine;
    engine_lock(engine);
    context_unreference(context);
    engine_unlock(engine);
}

/* ---- Peers that have gone ---- */

Peer *context_dead_member(Context *context) {
    FailureRecord *record = &context->failures;
    if (record->ends_seen != context->engine->peer_ends) {
        record->ends_seen = context->engine->peer_ends;
        record->watched = false;
        for (int index = 0; index < context->size && !record->dead; index++)
            if (context->peers[index]->died) record->dead = context->peers[index];
    }
    return record->dead;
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
static void fail_wildcards(Context *context, Failure *failure) {
    context->references++;
    for (Request *receive; (receive = list_first(&context->wildcards, Request, in_queue));) {
        receive_unpost(receive);
        request_fail(receive, failure_retain(failure));
    }
    failure_release(failure);
    context_unreference(context);
}

/* A member that died may have been the one to send, so it fails every receive from ANY_SOURCE. */
static bool fail_wildcards_if_broken(Context *context) {
    Peer *dead = context_dead_member(context);
    if (dead) fail_wildcards(context, peer_gone_failure(dead));
    else if (context->engine->stopped) fail_wildcards(context, stopped_failure());
    else return false;
    return true;
}

void watch_receive(Request *receive) {
    Engine *engine = receive->engine;
    Context *context = receive->context;
    Peer *peer = receive->peer;
    if (!peer) {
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
        fail_wildcards(context, failure_new(CAUSE_PEER_GONE, "waiting for ANY_SOURCE: %s",
                                            "every possible sender has finished"));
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
        if (is_stranded(context)) fail_wildcards(context, failure_retain(failure));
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
