/* The order of collectives on a context: finding calls that do not match, and aborting one.
 *
 * A collective's sequence number is the tag of all its messages, and each carries the signature of
 * the sender's call. A rank whose collective fails sends the others an abort notice. A notice is
 * queued like a message of that collective, behind those that the rank did send, so it fails
 * exactly the receive that would have waited for ever. Whatever comes for a collective that has
 * ended here is dropped. So a failed collective leaves no record behind. */
#include "engine.h"

enum {
    TAG_MASK = 0x7FFFFFFF,
    NO_SOURCE = -3, /* of an announcement, so that no receive matches it; its rank is in `id` */
    /* The low bits of a signature, for size and algorithm, concern only ranks that exchange data.
     */
    SIGNATURE_DETAIL_BITS = 10,
};

static RecentCall *place_of(Engine *engine, uint64_t context, int32_t tag) {
    return &engine->recent_calls[(context + (context >> 8) + (uint64_t)tag) % RECENT_CALLS];
}

static RecentCall *recent_call(Engine *engine, uint64_t context, int32_t tag) {
    RecentCall *recent = place_of(engine, context, tag);
    return recent->call.signature && recent->context == context && recent->tag == tag ? recent
                                                                                      : NULL;
}

static bool has_begun(const Context *context, int32_t tag) {
    return ((context->collectives - 1 - tag) & TAG_MASK) <= TAG_MASK / 2; /* tags wrap */
}

bool collective_has_begun(Engine *engine, uint64_t id, int32_t tag) {
    Context *context = context_find(engine, id);
    return context ? has_begun(context, tag) : context_is_closed(engine, id);
}

/* ---- Mismatches ---- */

Failure *calls_differ(Engine *engine, int32_t rank, Call ours, const Message *message) {
    const Header *theirs = &message->header;
    int32_t source = theirs->source == NO_SOURCE ? (int32_t)theirs->id : theirs->source;
    Failure *failure = failure_new(CAUSE_CALLS_DIFFER, "%s", "");
    failure->ours = (Party){rank, engine->self ? engine->self->rank : rank, ours.signature,
                            ours.contents, false};
    failure->theirs = (Party){source, message->peer->rank, theirs->signature, theirs->contents,
                              theirs->kind != FRAME_ACTIVE && theirs->lines};
    return failure;
}

/* The failure, if this message shows that the ranks follow different schedules. Any wait may then
 * be in vain, even one for a rank that has not failed. */
static Failure *evidence_in(const Message *message, int32_t rank, Call ours) {
    const Header *theirs = &message->header;
    bool differ;
    if (theirs->kind != FRAME_ACTIVE) differ = theirs->signature != ours.signature;
    else if (theirs->handler == HANDLE_ANNOUNCEMENT)
        differ = !ours.idle && (theirs->signature ^ ours.signature) >> SIGNATURE_DETAIL_BITS;
    else
        return message->failure->cause == CAUSE_CALLS_DIFFER ? failure_retain(message->failure)
                                                             : NULL;
    return differ ? calls_differ(message->peer->engine, rank, ours, message) : NULL;
}

static void send_notices(Context *context, int32_t tag, const Failure *failure) {
    size_t size;
    Failure *notice = failure_pack(failure, &size);
    if (notice->reporter < 0) notice->reporter = context->rank;
    Header header = {.context = context->id, .signature = 1, .source = context->rank, .tag = tag};
    for (int rank = 0; rank < context->size; rank++)
        if (rank != context->rank)
            send_active(context->peers[rank], HANDLE_ABORT, header, notice, size);
    free(notice);
}

/* The call has returned, so the next one on its context reports the failure, or else the exit. */
static void keep_unread(Engine *engine, Context *context, RecentCall *call, Failure *failure) {
    call->call.signature = 0; /* or another message could report the same mismatch again */
    if (context) send_notices(context, call->tag, failure);
    keep_first_failure(context ? &context->failures.unread : &engine->unread_failure, failure);
}

bool collective_keeps(Message *message) {
    Engine *engine = message->peer->engine;
    const Header *header = &message->header;
    if (!collective_has_begun(engine, header->context, header->tag)) return true;
    Context *context = context_find(engine, header->context);
    Request *running = context ? schedule_running(context, header->tag) : NULL;
    RecentCall *recent = recent_call(engine, header->context, header->tag);
    Failure *failure = NULL;
    if (running) {
        failure = evidence_in(message, context->rank, schedule_call(running));
        if (!failure && header->source != NO_SOURCE) return true;
        if (failure) schedule_fail(running, failure);
    } else if (recent && !message->failure) {
        failure = evidence_in(message, recent->rank, recent->call);
        if (failure) keep_unread(engine, context, recent, failure);
    }
    message_discard(message, true);
    return false;
}

/* ---- A call's beginning and end ---- */

inline Failure *collective_begin(Context *context, Call call, int32_t *tag) {
    Engine *engine = context->engine;
    *tag = context->collectives++ & TAG_MASK;
    *place_of(engine, context->id, *tag) =
        (RecentCall){context->id, *tag, context->rank, call, false};
    if (context->is_revoked) return revoked_failure();
    Failure *failure = context->failures.unread;
    context->failures.unread = NULL;
    for (Entry *early = table_queue(&engine->unexpected, context->id, ANY_SOURCE, *tag);
         early && !failure; early = early->next)
        failure = evidence_in(early->owner, context->rank, call);
    return failure;
}

inline void collective_end(Context *context, int32_t tag, Failure *failure) {
    Engine *engine = context->engine;
    for (Message *message;
         (message = table_first(&engine->unexpected, context->id, ANY_SOURCE, tag));)
        message_discard(message, true);
    if (!failure) return;
    RecentCall *recent = recent_call(engine, context->id, tag);
    if (recent) recent->call.signature = 0;
    if (!context->is_revoked) send_notices(context, tag, failure);
}

Failure *collective_skip(Context *context, Call call, int64_t *sequence) {
    int32_t tag;
    engine_lock(context->engine);
    *sequence = context->collectives;
    Failure *failure = collective_begin(context, call, &tag);
    collective_end(context, tag, failure);
    engine_unlock(context->engine);
    return failure;
}

Request *collective_ask(Context *context, Call call, int rank) {
    Engine *engine = context->engine;
    engine_lock(engine);
    Request *send = request_new(engine, SEND, context, context->peers[rank]);
    send->header = (Header){.context = context->id,
                            .signature = call.signature,
                            .source = context->rank,
                            .tag = context->collectives & TAG_MASK,
                            .flags = SYNCHRONOUS};
    if (context->is_revoked) request_fail(send, revoked_failure());
    else send_submit(send);
    flush_backlog(engine);
    engine_unlock(engine);
    return send;
}

void collective_abort(Context *context, Failure *failure) {
    engine_lock(context->engine);
    collective_end(context, context->collectives++ & TAG_MASK, failure);
    engine_unlock(context->engine);
}

/* Survivors learn of a death or a revocation in different calls, so their calls may then differ. */
static bool is_broken(const Context *context) {
    for (int rank = 0; context->is_fault_tolerant && rank < context->size; rank++)
        if (context->peers[rank]->died) return true;
    return context->is_revoked;
}

void collectives_release(Context *context) {
    Engine *engine = context->engine;
    bool was_broken = is_broken(context);
    for (int index = 0; was_broken && index < RECENT_CALLS; index++)
        if (engine->recent_calls[index].context == context->id)
            engine->recent_calls[index].call.signature = 0;
    if (engine->unread_failure || was_broken) failure_release(context->failures.unread);
    else engine->unread_failure = context->failures.unread;
}

Failure *engine_unread_failure(Engine *engine) {
    engine_lock(engine);
    Failure *found = engine->unread_failure;
    list_each(context, &engine->all_contexts, Context, in_engine)
        if (!found && !is_broken(context)) found = context->failures.unread;
    failure_retain(found);
    engine_unlock(engine);
    return found;
}

/* ---- Active messages ---- */

static void match_as_message(Message *active, Failure *failure) {
    Message *message = message_new(active->peer, &active->header);
    message->header.size = 0;
    message->accepted = message->complete = true;
    message->failure = failure;
    message_match(message);
}

void handle_abort(Message *notice) {
    if (notice->failure || notice->header.size <= (int64_t)sizeof(Failure)) return;
    match_as_message(notice, failure_unpack(notice->storage->bytes, notice->header.size));
}

/* Mismatched calls may send each other nothing, as when each rank takes another for the root. So a
 * rank that has waited long tells the next rank which calls it has begun. If any two ranks differ
 * in one position, then so do two neighbours. */
void announce_recent_calls(Engine *engine) {
    for (RecentCall *recent = engine->recent_calls; recent < engine->recent_calls + RECENT_CALLS;
         recent++) {
        if (!recent->call.signature || recent->announced || recent->call.idle) continue;
        recent->announced = true;
        Context *context = context_find(engine, recent->context);
        if (!context || context->size < 2) continue;
        Header header = {.context = context->id,
                         .signature = recent->call.signature,
                         .source = NO_SOURCE,
                         .tag = recent->tag,
                         .id = context->rank};
        send_active(context->peers[(context->rank + 1) % context->size], HANDLE_ANNOUNCEMENT,
                    header, NULL, 0);
    }
}

void handle_announcement(Message *announcement) { match_as_message(announcement, NULL); }
