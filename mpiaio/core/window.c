/* A window's life, its requests, and how its active messages reach it. */
#include "window_state.h"

static const Bounds ALL_MEMORY = {INT64_MIN, INT64_MAX};

/* ---- Requests ---- */

Request *window_request(Window *window) {
    Request *request = request_new(window->engine, ONE_SIDED, window->context, NULL);
    request->parts = 1;
    return request;
}

void window_end_part(Request *request, Failure *failure) {
    keep_first_failure(&request->failure, failure);
    if (--request->parts == 0) request_complete(request);
}

Request *window_return(Request *request, Failure *failure) {
    Engine *engine = request->engine;
    window_end_part(request, failure);
    if (!request->done) run_ready(engine);
    if (request->done && !request->failure) {
        request_free(request);
        request = NULL;
    }
    engine_unlock(engine);
    return request;
}

Failure *window_unusable(Window *window) {
    Engine *engine = window->engine;
    if (engine->stopped) return stopped_failure();
    if (engine->inherited)
        return failure_new(CAUSE_PEER_GONE, "the window belongs to the parent of this process");
    if (window->context->is_revoked) return revoked_failure();
    return window->is_open ? NULL : failure_new(CAUSE_STOPPED, "the window was freed");
}

bool shares_queue(Target *target) {
    if (target->control && !target->owner_is_known)
        target->owner_is_known = control_get_owner(target->control, &target->owner);
    return target->is_direct || target->owner_is_known;
}

/* ---- Sending ---- */

void send_held(Target *target) {
    Request *send = target->held;
    target->held = NULL;
    if (send) send_submit(send);
}

static void send_all_held(Window *window) {
    for (int rank = 0; window->may_hold_accesses && rank < window->size; rank++)
        send_held(&window->targets[rank]);
    window->may_hold_accesses = false;
}

void windows_send_held(Engine *engine) {
    list_each(window, &engine->open_windows, Window, in_engine) send_all_held(window);
}

Request *window_message(Window *window, int rank, WindowMessageKind kind, uint64_t argument) {
    Request *send = request_new(window->engine, SEND, NULL, window->context->peers[rank]);
    /* An origin reads what it has asked for when it waits, so that need wake no progress thread. */
    bool is_answer = kind == WINDOW_REPLY || kind == WINDOW_REFUSAL ||
                     kind == WINDOW_LOCK_VERDICT || kind == WINDOW_POSTED;
    if (!is_answer) send_held(&window->targets[rank]);
    send->header = (Header){.context = window->context->id,
                            .contents = argument,
                            .id = kind,
                            .source = window->rank,
                            .tag = WINDOW_TAG,
                            .kind = FRAME_ACTIVE,
                            .handler = HANDLE_WINDOW,
                            .flags = is_answer ? 0 : SOLICITED};
    send->on_done = request_free;
    return send;
}

void window_send(Window *window, int rank, WindowMessageKind kind, uint64_t argument,
                 const void *payload, size_t size) {
    Request *send = window_message(window, rank, kind, argument);
    send_copy_of(send, payload, size);
    send_submit(send);
}

/* ---- Receiving ---- */

static Window *window_for(Message *message) {
    return table_first(&message->peer->engine->windows, message->header.context, 0, 0);
}

Request *begin_window_message(Message *message) {
    WindowMessageKind kind = message->header.id;
    Window *window = kind == WINDOW_DATA || kind == WINDOW_REPLY ? window_for(message) : NULL;
    if (!window) return NULL;
    return (kind == WINDOW_DATA ? begin_data : begin_reply)(window, message->header.source,
                                                            message);
}

static void dispatch(Window *window, Message *message) {
    int rank = message->header.source;
    uint64_t argument = message->header.contents;
    const void *payload = message->storage && !message->failure ? message->storage->bytes : NULL;
    switch ((WindowMessageKind)message->header.id) {
    case WINDOW_ACCESS:
        serve_access(window, rank, message);
        if (argument >> SYNC_SHIFT) serve_sync(window, rank, argument >> SYNC_SHIFT);
        break;
    case WINDOW_DATA: serve_data(window, rank, message); break;
    case WINDOW_SYNC: serve_sync(window, rank, argument); break;
    case WINDOW_LOCK:
        if (payload) serve_lock(window, rank, argument, payload);
        break;
    case WINDOW_REPLY:
    case WINDOW_REFUSAL: take_reply(window, rank, message); break;
    case WINDOW_LOCK_VERDICT:
        if (payload) take_lock_verdict(window, rank, argument, *(const Verdict *)payload);
        break;
    case WINDOW_POSTED: take_post(window, rank); break;
    case WINDOW_RECALL: take_recall(window, rank, argument); break;
    case WINDOW_WAKE: review_lock_waits(window); break;
    }
}

/* A peer may return from the window's constructor, and use the window, before this rank has opened
 * it. Such messages wait in the unexpected queue, which also drops them if it never opens. */
void end_window_message(Message *message) {
    Window *window = window_for(message);
    if (window) {
        dispatch(window, message);
        return;
    }
    Message *early = message_new(message->peer, &message->header);
    early->accepted = early->complete = true;
    early->storage = storage_retain(message->storage);
    early->failure = failure_retain(message->failure);
    message_match(early);
}

/* ---- The end of a rank, and revocation ---- */

static void note_end(Window *window, int rank) {
    stop_serving(window, rank, ALL_MEMORY);
    fail_transactions(window, rank, peer_gone_failure(window->context->peers[rank]));
    fail_group_waits(window, rank, peer_gone_failure(window->context->peers[rank]));
    locks_note_end(window, rank);
}

void windows_note_end(Peer *peer) {
    list_each(window, &peer->engine->open_windows, Window, in_engine)
        for (int rank = 0; rank < window->size; rank++)
            if (window->context->peers[rank] == peer) note_end(window, rank);
}

/* Those that are pending. */
static void fail_requests(Window *window, int rank) {
    if (window->targets[rank].transactions.first)
        fail_transactions(window, rank, window_unusable(window));
    if (window->start.request || window->exposure.request)
        fail_group_waits(window, rank, window_unusable(window));
}

void window_revoke(Context *context) {
    Window *window = table_first(&context->engine->windows, context->id, 0, 0);
    if (!window) return;
    fail_epochs(window, false);
    for (int rank = 0; rank < window->size; rank++) fail_requests(window, rank);
}

/* ---- A window's life ---- */

Window *window_new(Context *context, bool frees_locks_of_dead) {
    Window *window = allocate_record(sizeof(Window));
    window->engine = context->engine, window->context = context;
    window->rank = context->rank, window->size = context->size;
    window->frees_locks_of_dead = frees_locks_of_dead;
    window->targets = allocate_record(window->size * sizeof(Target));
    window->origins = allocate_record(window->size * sizeof(Origin));
    for (int rank = 0; rank < window->size; rank++) {
        window->targets[rank].wait = (LockWait){.target = rank, .origin = window->rank};
        window->origins[rank].wait =
            (LockWait){.target = window->rank, .origin = rank, .is_served = true};
    }
    engine_lock(window->engine);
    context->references++;
    engine_unlock(window->engine);
    return window;
}

void window_map(Window *window, int rank, ControlBlock *control, char *base, bool is_direct) {
    Target *target = &window->targets[rank];
    target->control = control, target->base = base, target->is_direct = is_direct;
}

/* Tell the ranks that map this one's control block that it is in use, and where the part is. */
static void publish_owner(Window *window) {
    Target *own = &window->targets[window->rank];
    if (!own->control) return;
    window->token = nanoseconds();
    uintptr_t address = part_is_plain(window) ? (uintptr_t)own->base : 0;
    PartOwner owner = {getpid(), {address, {(uintptr_t)&window->token}, window->token}};
    control_set_owner(own->control, &owner);
}

void window_open(Window *window) {
    Engine *engine = window->engine;
    Context *context = window->context;
    engine_lock(engine);
    window->is_open = true;
    publish_owner(window);
    table_add(&engine->windows, &window->entry, window, 0, context->id, 0, 0);
    list_append(&engine->open_windows, &window->in_engine);
    for (Message *early;
         (early = table_first(&engine->unexpected, context->id, ANY_SOURCE, WINDOW_TAG));) {
        dispatch(window, early);
        message_discard(early, false);
    }
    for (int rank = 0; rank < window->size; rank++)
        if (context->peers[rank]->gone) note_end(window, rank);
    engine_unlock(engine);
}

void window_close(Window *window) {
    Engine *engine = window->engine;
    engine_lock(engine);
    if (window->is_open) {
        window->is_open = false;
        ControlBlock *own = window->targets[window->rank].control;
        if (own && !engine->inherited) control_retire_part(own);
        send_all_held(window);
        table_remove(&engine->windows, &window->entry);
        list_remove(&window->in_engine);
        fail_epochs(window, true);
        for (int rank = 0; rank < window->size; rank++) {
            stop_serving(window, rank, ALL_MEMORY);
            fail_requests(window, rank);
        }
    }
    engine_unlock(engine);
}

void window_free(Window *window) {
    window_close(window);
    for (int rank = 0; rank < window->size; rank++) {
        forget_unreported(&window->targets[rank]);
        failure_release(window->origins[rank].refusal);
    }
    free_attachments(window);
    context_release(window->context);
    free(window->targets);
    free(window->origins);
    free(window);
}
