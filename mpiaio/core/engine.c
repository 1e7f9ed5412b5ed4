/* An engine's start and end, its mutex, its events, and the life of a request. */
#include "engine.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__ /* which must see each use after a free */
enum { POOL_LIMIT = 0 };
#else
enum { POOL_LIMIT = 4096 };
#endif
enum { LONGEST_TEXT = 2048 };

const Handler ACTIVE_HANDLERS[HANDLERS] = {
    [HANDLE_ABORT] = {.end = handle_abort},
    [HANDLE_ANNOUNCEMENT] = {.end = handle_announcement},
    [HANDLE_WINDOW] = {.begin = begin_window_message, .end = end_window_message},
    [HANDLE_REVOCATION] = {.end = handle_revocation},
    [HANDLE_AGREEMENT] = {.end = handle_agreement},
};

/* ---- Failures ---- */

Failure *failure_new(Cause cause, const char *format, ...) {
    char text[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Failure *failure = allocate_record(sizeof(Failure) + strlen(text) + 1);
    failure->references = 1, failure->cause = cause, failure->reporter = -1;
    strcpy(failure->text, text);
    return failure;
}

Failure *failure_retain(Failure *failure) {
    if (failure) add_atomically(&failure->references, 1);
    return failure;
}

void failure_release(Failure *failure) {
    if (failure && add_atomically(&failure->references, -1) == 0) free(failure);
}

Failure *failure_pack(const Failure *failure, size_t *size) {
    *size = sizeof(Failure) + strlen(failure->text) + 1;
    Failure *packed = allocate_record(*size);
    memcpy(&packed->cause, &failure->cause, *size - offsetof(Failure, cause));
    return packed;
}

Failure *failure_unpack(const char *payload, size_t size) {
    Failure *failure = memcpy(allocate_record(size + 1), payload, size);
    failure->references = 1;
    return failure;
}

Failure *stopped_failure(void) { return failure_new(CAUSE_STOPPED, "MPI was finalized"); }

Failure *copy_failure(const Buffer *buffer) {
    char text[CUDA_TEXT_SIZE];
    if (!buffer_has_failed(buffer)) return failure_new(CAUSE_NO_MEMORY, "no memory for a copy");
    cuda_describe(staging_error(buffer), text);
    return failure_new(CAUSE_DEVICE, "%s", text);
}

Failure *contents_clash(int32_t rank, uint64_t ours, int32_t source, uint64_t theirs) {
    Failure *failure = failure_new(CAUSE_CONTENTS_CLASH, "%s", "");
    failure->ours = (Party){.rank = rank, .contents = ours};
    failure->theirs = (Party){.rank = source, .contents = theirs};
    return failure;
}

/* ---- Start and end ---- */

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
}

static void close_descriptors(Engine *engine) {
    for (int index = 0; index < engine->transport_count; index++) {
        int *descriptors = engine->transports[index]->descriptors;
        if (descriptors[THREAD_SIDE] == descriptors[PROGRAM_SIDE]) descriptors[THREAD_SIDE] = -1;
        for (Side side = 0; side < SIDES; side++) close_descriptor(&descriptors[side]);
    }
    for (Side side = 0; side < SIDES; side++) close_descriptor(&engine->kicks[side]);
    close_descriptor(&engine->event_descriptor);
    close_descriptor(&engine->timer);
    close_sleepers(engine);
}

Engine *engine_new(const TransportTable *const *tables, int count) {
    Engine *engine = allocate_record(sizeof(Engine));
    engine->stranded.kind = RECEIVES_STRANDED, engine->stalled.kind = RECEIVES_STALLED;
    int error = 0;
    int *eventfds[] = {&engine->kicks[0], &engine->kicks[1], &engine->event_descriptor};
    for (size_t index = 0; index < sizeof eventfds / sizeof *eventfds; index++)
        if ((*eventfds[index] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) error = errno;
    engine->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (engine->timer < 0) error = errno;
    for (int index = 0; index < count && !error; index++) {
        Transport *transport = allocate_record(tables[index]->size);
        *transport = (Transport){.table = tables[index], .descriptors = {-1, -1}};
        engine->transports[engine->transport_count++] = transport;
        if (transport->table->open) error = transport->table->open(transport);
    }
    if (!error) return engine;
    engine_free(engine);
    errno = error;
    return NULL;
}

void engine_stop(Engine *engine) {
    stop_progress_thread(engine);
    engine_lock(engine);
    engine->stopped = true;
    list_each(peer, &engine->peers, Peer, in_engine) peer->references++;
    list_each(peer, &engine->peers, Peer, in_engine) {
        while (peer->links.first) link_ended(list_first(&peer->links, Link, in_peer));
        peer_end_locked(peer, false);
    }
    for (int index = 0; index < engine->transport_count; index++) {
        Transport *transport = engine->transports[index];
        if (transport->table->stop) transport->table->stop(transport);
        transport->is_active = transport->stays_active = false;
    }
    resume_postponed(engine);
    run_ready(engine);
    list_each(peer, &engine->peers, Peer, in_engine) peer_unreference(peer);
    engine_unlock(engine);
}

static void empty_pool(Pool *pool) {
    while (pool->count) free(pool_take(pool, 0));
}

void engine_free(Engine *engine) {
    close_descriptors(engine);
    for (int index = 0; index < engine->transport_count; index++) free(engine->transports[index]);
    Table *tables[] = {&engine->contexts,   &engine->posted,      &engine->probes,
                       &engine->unexpected, &engine->pending_rts, &engine->rendezvous,
                       &engine->schedules,  &engine->windows};
    for (size_t index = 0; index < sizeof tables / sizeof *tables; index++)
        table_free(tables[index]);
    recent_ids_free(&engine->closed);
    recent_ids_free(&engine->revoked);
    empty_pool(&engine->requests);
    empty_pool(&engine->messages);
    failure_release(engine->unread_failure);
    free(engine->differences);
    free(engine);
}

void engine_before_fork(Engine *engine) { engine_lock(engine); }

void engine_after_fork(Engine *engine, bool in_child) {
    if (in_child) {
        /* The epoll sets and the rings are shared with the parent, so no transport is called. */
        engine->inherited = true;
        engine->mutex.contenders = engine->thread_flags = engine->thread_runs = 0;
        engine->peer_ends++;
        list_each(peer, &engine->peers, Peer, in_engine) {
            peer->gone = peer->died = peer->severed = true;
            peer->link = NULL;
            list_each(link, &peer->links, Link, in_peer) {
                list_remove(&link->in_transport);
                list_remove(&link->in_peer);
                link->transport = NULL;
                /* Their writes go to the parent's memory, and the link is about to be freed. */
                if (link->arriving) link->arriving->written_by = NULL;
                list_each(message, &link->gets, Message, in_gets)
                    message->written_by = NULL, list_remove(&message->in_gets);
            }
        }
        for (int index = 0; index < engine->transport_count; index++)
            engine->transports[index]->is_active = false;
        close_descriptors(engine);
    }
    mutex_unlock(&engine->mutex);
}

/* ---- Pools and events ---- */

void *pool_take(Pool *pool, size_t size) {
    void *record = pool->first;
    if (!record) return allocate_record(size);
    pool->first = *(void **)record;
    pool->count--;
    return zero_record(record, size);
}

void pool_return(Pool *pool, void *record) {
    if (pool->count < POOL_LIMIT) {
        *(void **)record = pool->first;
        pool->first = record;
        pool->count++;
        return;
    }
    free(record);
}

void event_post(Engine *engine, Event *event, bool needs_wakeup) {
    engine->events_need_wakeup |= needs_wakeup;
    if (event->queued) return;
    event->queued = true;
    event->next = NULL;
    if (engine->last_event) engine->last_event->next = event;
    else store_release(&engine->first_event, event);
    engine->last_event = event;
}

bool engine_has_events(Engine *engine) { return load_acquire(&engine->first_event) != NULL; }

Event *engine_next_event(Engine *engine) {
    if (!engine_has_events(engine)) return NULL;
    engine_lock(engine);
    Event *event = engine->first_event;
    if (event) {
        store_release(&engine->first_event, event->next);
        event->queued = false;
        if (!event->next) engine->last_event = NULL, engine->events_need_wakeup = false;
    }
    mutex_unlock(&engine->mutex);
    return event;
}

int engine_event_descriptor(Engine *engine) { return engine->event_descriptor; }

/* ---- Requests ---- */

inline Request *request_new(Engine *engine, RequestKind kind, Context *context, Peer *peer) {
    Request *request = pool_take(&engine->requests, sizeof(Request));
    request->engine = engine, request->kind = kind;
    request->source = ANY_SOURCE, request->tag = ANY_TAG;
    if ((request->context = context)) {
        context->references++, context->sends += kind == SEND;
        request->header.context = context->id;
    }
    if ((request->peer = peer)) peer->references++;
    return request;
}

void request_need_async_progress(Request *request) {
    if (request->needs_async_progress || request->done) return;
    request->needs_async_progress = true;
    request->engine->async_requests++;
}

__attribute__((cold, noinline)) static void settle_device_buffer(Request *request) {
    if (!staging_settle(&request->buffer) && !request->failure)
        request->failure = copy_failure(&request->buffer);
}

inline void request_complete(Request *request) {
    Engine *engine = request->engine;
    if (request->buffer.device) settle_device_buffer(request);
    if (request->kind == SEND) send_cleanup(request);
    engine->async_requests -= request->needs_async_progress;
    request->needs_async_progress = false;
    list_remove(&request->in_parent);
    void (*on_done)(Request *) = request->on_done;
    void *owner = request->owner;
    /* A caller that sees this may read the outcome without the mutex. */
    store_release(&request->done, true);
    if (engine->sleepers.first) wake_sleepers(engine, &request->done);
    if (on_done) on_done(request);
    else if (owner) event_post(engine, &request->event, request->continued);
}

void request_fail(Request *request, Failure *failure) {
    request->failure = failure;
    request_complete(request);
}

void request_free(Request *request) {
    Engine *engine = request->engine;
    Context *context = request->context;
    Peer *peer = request->peer;
    if (request->kind == SCHEDULE) schedule_run_free(request->run);
    else if (request->kind != SEND) receive_cleanup(request);
    else if (context) context->sends--;
    failure_release(request->failure);
    storage_release(request->storage);
    pool_return(&engine->requests, request);
    if (context) context_unreference(context);
    if (peer) peer_unreference(peer);
}

bool request_adopt_locked(Request *request, void *owner) {
    if (request->done) return false;
    request->owner = owner;
    list_append(&request->context->adopted, &request->in_parent);
    if (request->kind == SCHEDULE) schedule_adopted(request);
    return true;
}

bool request_adopt(Request *request, void *owner) {
    if (load_acquire(&request->done)) return false;
    Engine *engine = request->engine;
    engine_lock(engine);
    bool pending = request_adopt_locked(request, owner);
    engine_unlock(engine);
    return pending;
}

void request_detach(Request *request) {
    if (request->kind == SEND) return; /* the frames that it needs are solicited */
    Engine *engine = request->engine;
    engine_lock(engine);
    request->detached = true;
    if (request->kind == SCHEDULE) {
        if (!request->done) schedule_attend(request);
    } else {
        receive_reserve(request);
    }
    engine_unlock(engine);
}

void request_continue(Request *request) {
    Engine *engine = request->engine;
    engine_lock(engine);
    request->continued = true;
    if (request->kind != SEND) request_need_async_progress(request);
    engine_unlock(engine);
}

void request_unreserve(Request *request) {
    Engine *engine = request->engine;
    engine_lock(engine);
    intervals_discard(&engine->reserved, &request->memory);
    engine_unlock(engine);
}

void request_cancel(Request *request) {
    Engine *engine = request->engine;
    engine_lock(engine);
    if (request->kind == SEND) {
        send_cancel(request);
    } else if (request->kind != SCHEDULE && receive_unpost(request)) {
        request->cancelled = true;
        request_complete(request);
    }
    engine_unlock(engine);
}

void request_release(Request *request) {
    Engine *engine = request->engine;
    engine_lock(engine);
    if (request->done) {
        request_free(request);
    } else {
        list_remove(&request->in_parent);
        request->on_done = request_free;
        if (request->kind == SCHEDULE) {
            schedule_give_up(request);
        } else if (request->kind == ONE_SIDED) {
            drop_one_sided(request);
        } else if (request->kind != SEND) {
            receive_drop(request);
            request_complete(request);
        } else if (!send_leave_buffer(request)) {
            peer_end_locked(request->peer, true); /* its payload cannot follow its envelope */
        }
    }
    engine_unlock(engine);
}

/* ---- Diagnosis ---- */

static void visit_owners(Context *context, void (*visitor)(void *, void *), void *argument) {
    list_each(request, &context->adopted, Request, in_parent) visitor(request->owner, argument);
}

void engine_visit_owners(Engine *engine, Context *context, void (*visitor)(void *, void *),
                         void *argument) {
    engine_lock(engine);
    if (context) visit_owners(context, visitor, argument);
    else
        list_each(each, &engine->all_contexts, Context, in_engine)
            visit_owners(each, visitor, argument);
    engine_unlock(engine);
}

typedef struct {
    void (*message)(const Message *, void *);
    void *argument;
} Visit;

static void visit_message(Entry *entry, void *argument) {
    Visit *visit = argument;
    Message *message = entry->owner;
    if (entry == message->by_pattern && message->header.kind != FRAME_ACTIVE)
        visit->message(message, visit->argument);
}

void engine_visit_unexpected(Engine *engine, void (*visitor)(const Message *, void *),
                             void *argument) {
    Visit visit = {.message = visitor, .argument = argument};
    engine_lock(engine);
    table_visit(&engine->unexpected, visit_message, &visit);
    engine_unlock(engine);
}

bool request_is_posted(Request *request) {
    Engine *engine = request->engine;
    engine_lock(engine);
    bool posted = request->entry.queue != NULL;
    engine_unlock(engine);
    return posted;
}
