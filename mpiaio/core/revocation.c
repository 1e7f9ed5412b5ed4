/* Revoking a communicator: all that waits on its contexts fails, on every member, and so does all
 * that is started later.
 *
 * A member that hears of it for the first time tells all the others. So the notice reaches every
 * survivor, even if the rank that began it dies halfway through. */
#include "engine.h"

Failure *revoked_failure(void) { return failure_new(CAUSE_REVOKED, "%s", ""); }

static void tell_members(Context *context) {
    Header notice = {.context = context->id};
    for (int rank = 0; rank < context->size; rank++)
        if (rank != context->rank)
            send_active(context->peers[rank], HANDLE_REVOCATION, notice, NULL, 0);
}

/* A receiver may have sent its CTS already, and would then wait for ever for the payload. So a
 * rendezvous is cancelled instead of failed, and `send_answered` fails it. */
static void cancel_sends(Context *context, List *queue) {
    list_each(send, queue, Request, in_queue)
        if (send->context == context) send_cancel(send);
}

static void fail_receives(Context *context, List *queue) {
    list_each(receive, queue, Request, in_queue) {
        if (receive->context != context) continue;
        receive_unpost(receive);
        request_fail(receive, revoked_failure());
    }
}

static void revoke_context(Context *context) {
    context->references++;
    store_release(&context->is_revoked, true);
    schedules_revoke(context);
    window_revoke(context);
    fail_receives(context, &context->wildcards);
    for (int rank = 0; rank < context->size; rank++) {
        Peer *peer = context->peers[rank];
        fail_receives(context, &peer->receives);
        cancel_sends(context, &peer->envelopes);
        cancel_sends(context, &peer->awaiting_cts);
    }
    discard_unexpected(context, false);
    context_unreference(context);
}

static bool belongs_to(const Context *context, uint64_t id) {
    return context->communicator == id || (context->id | 1) == id;
}

/* The context with that very id has all of the members. */
static void revoke_all(Engine *engine, uint64_t id) {
    Context *spanning = context_find(engine, id);
    /* First, so that a sender has the notice before the FIN for a message that is dropped here. */
    if (spanning && !spanning->is_revoked) tell_members(spanning);
    list_each(context, &engine->all_contexts, Context, in_engine)
        if (belongs_to(context, id) && !context->is_revoked) revoke_context(context);
}

/* The id is remembered for the contexts that this process has yet to make. */
static void note_revocation(Engine *engine, uint64_t id) {
    if (recent_ids_have(&engine->revoked, id)) return;
    recent_ids_add(&engine->revoked, id);
    revoke_all(engine, id);
}

void revoke_if_late(Context *context) {
    Engine *engine = context->engine;
    uint64_t ids[] = {context->communicator, context->id | 1};
    for (int index = 0; index < 2; index++) {
        if (!recent_ids_have(&engine->revoked, ids[index])) continue;
        if (context->id == ids[index] && !context->is_revoked) tell_members(context);
        context->is_revoked = true;
        discard_unexpected(context, false);
    }
}

void handle_revocation(Message *notice) {
    note_revocation(notice->peer->engine, notice->header.context);
}

void context_revoke(Context *context) {
    engine_lock(context->engine);
    note_revocation(context->engine, context->id);
    engine_unlock(context->engine);
}
