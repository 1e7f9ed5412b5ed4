/* Revoking a communicator: all that waits on its contexts fails, on every member, and so does all
 * that is started later.
 *
 * A member that hears of it for the first time tells all the others. So the notice reaches every
 * survivor, even if the rank that began it dies halfway through. */
#include "engine.h"

Failure *revoked_failure(void) { return failure_new(CAUSE_REVOKED, "%s", ""); }

static void tell_members(Context *context) {
    Header notice = {.context = context->communicator};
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

void revoke_context(Context *context) {
    context->references++;
    store_release(&context->is_revoked, true);
    /* First, so that a sender has the notice before the FIN for a message that is dropped here. */
    if (context->id == context->communicator) tell_members(context);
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

static void revoke_contexts(Engine *engine, uint64_t communicator, bool spans_all) {
    list_each(context, &engine->all_contexts, Context, in_engine)
        if (context->communicator == communicator && !context->is_revoked &&
            (context->id == communicator) == spans_all)
            revoke_context(context);
}

/* The id is remembered for the contexts that this process has yet to make. */
static void revoke_communicator(Engine *engine, uint64_t communicator) {
    if (recent_ids_have(&engine->revoked, communicator)) return;
    recent_ids_add(&engine->revoked, communicator);
    revoke_contexts(engine, communicator, true);
    revoke_contexts(engine, communicator, false);
}

void handle_revocation(Message *notice) {
    revoke_communicator(notice->peer->engine, notice->header.context);
}

void context_revoke(Context *context) {
    engine_lock(context->engine);
    revoke_communicator(context->engine, context->communicator);
    engine_unlock(context->engine);
}
