#include "schedule.h"

#include "engine.h"

enum {
    HEAVY = 1 << 16,      /* more bytes than a nonblocking call should copy before it returns */
    PIECE_ALIGNMENT = 64, /* see `link_take` */
};

Schedule *schedule_new(const Steps *steps, int given) {
    Schedule *schedule =
        allocate_record(sizeof(Schedule) + (size_t)(given + steps->temporaries) * sizeof(Slot));
    schedule->steps = steps, schedule->given = given;
    schedule->slots = schedule->all_slots + steps->temporaries;
    return schedule;
}

static void set_slot(Slot *slot, Slot content) {
    storage_retain(content.storage);
    storage_release(slot->storage);
    *slot = content;
}

static void release_slots(Slot *first, Slot *end) {
    for (Slot *slot = first; slot < end; slot++)
        if (slot->storage) set_slot(slot, (Slot){0});
}

void schedule_free(Schedule *schedule) {
    release_slots(schedule->slots, schedule->slots + schedule->given);
    free(schedule);
}

Call schedule_call(Request *request) { return request->schedule->call; }

/* Steps are never taken while a frame is being delivered, since they send frames themselves. */
static void make_runnable(Schedule *schedule) {
    list_remove(&schedule->in_queue);
    list_append(&schedule->request->engine->runnable, &schedule->in_queue);
}

/* Takes over the reference. Returns false, for a step that cannot go on. */
static bool note_failure(Schedule *schedule, Failure *failure) {
    if (schedule->failure) failure_release(failure);
    else schedule->failure = failure;
    return false;
}

void schedule_fail(Request *request, Failure *failure) {
    note_failure(request->schedule, failure);
    make_runnable(request->schedule);
}

void schedule_give_up(Request *request) {
    request->schedule->paused = false; /* its owner will never resume it */
    schedule_fail(request, failure_new(CAUSE_STOPPED, "the call was given up"));
}

static Failure *misfit(Schedule *schedule, int32_t rank, int64_t nbytes, int64_t room) {
    char sender[32] = "this rank";
    if (rank >= 0) snprintf(sender, sizeof sender, "rank %d", rank);
    return failure_new(CAUSE_TRUNCATED, "%s gave %s %lld bytes, for a buffer of %lld", sender,
                       schedule->steps->name, (long long)nbytes, (long long)room);
}

static bool lacks_memory(Schedule *schedule) {
    return note_failure(schedule,
                        failure_new(CAUSE_NO_MEMORY, "no memory for %s", schedule->steps->name));
}

/* ---- Messages ---- */

static void take_result(Schedule *schedule, Request *receive) {
    Message *message = receive->message;
    if (receive->allocates) {
        Buffer payload = buffer_over(message->storage->bytes, message->header.size);
        set_slot(receive->slot, (Slot){.buffer = payload, .storage = message->storage});
    } else if (schedule->steps->exact && receive->nbytes < receive->buffer.nbytes) {
        note_failure(schedule,
                     misfit(schedule, receive->source, receive->nbytes, receive->buffer.nbytes));
    } else if (receive->slot && receive->nbytes) {
        /* These bytes may be passed on, and the next rank must hear what they are. */
        receive->slot->buffer.contents = message->header.contents;
    }
}

static void child_done(Request *child) {
    Schedule *schedule = child->parent;
    schedule->pending--;
    schedule->pending_receives -= child->kind == RECEIVE;
    if (child->failure) note_failure(schedule, failure_retain(child->failure));
    else if (child->kind == RECEIVE) take_result(schedule, child);
    request_free(child);
    make_runnable(schedule);
}

static Request *new_child(Schedule *schedule, RequestKind kind, int rank, const Slot *slot) {
    Request *parent = schedule->request;
    Context *context = parent->context;
    Request *child = request_new(parent->engine, kind, context, context->peers[rank]);
    child->header.source = kind == SEND ? context->rank : rank;
    child->header.tag = parent->header.tag;
    child->header.signature = schedule->call.signature;
    child->buffer = slot->buffer;
    child->storage = storage_retain(slot->storage);
    child->on_done = child_done, child->parent = schedule;
    list_append(&schedule->children, &child->in_parent);
    schedule->pending++;
    schedule->pending_receives += kind == RECEIVE;
    return child;
}

static void receive_into(Schedule *schedule, Slot *slot, int rank) {
    Request *receive = new_child(schedule, RECEIVE, rank, slot);
    receive->slot = slot, receive->allocates = schedule->steps->objects;
    receive_post(receive);
}

/* ---- Steps. Each returns false if it must be taken again later. ---- */

static bool pause_for(Schedule *schedule, Slot *left, Slot *right, Slot *out) {
    Request *request = schedule->request;
    schedule->task.left = left, schedule->task.right = right, schedule->task.out = out;
    schedule->paused = true;
    if (request->owner) event_post(request->engine, &request->event, true);
    return false;
}

static bool postpone(Schedule *schedule) {
    list_remove(&schedule->in_queue);
    list_append(&schedule->request->engine->postponed, &schedule->in_queue);
    return false;
}

static bool send_slot(Schedule *schedule, Slot *slot, int rank) {
    if (slot->deferred) return pause_for(schedule, NULL, NULL, slot);
    send_submit(new_child(schedule, SEND, rank, slot));
    flush_backlog(schedule->request->engine);
    return true;
}

static bool reduce(Schedule *schedule, Slot *left, Slot *right, Slot *out) {
    int64_t nbytes = left->buffer.nbytes;
    if (schedule->task_is_done) {
        schedule->task_is_done = false;
        return true;
    }
    if (schedule->steps->objects) return pause_for(schedule, left, right, out);
    if (right->buffer.nbytes != nbytes || out->buffer.nbytes < nbytes)
        return note_failure(schedule, misfit(schedule, -1, nbytes, out->buffer.nbytes));
    if (schedule->at_call && nbytes > HEAVY) return postpone(schedule);
    if (!protect_sends(schedule->request->engine, &out->buffer)) return lacks_memory(schedule);
    if (!schedule->kernel) return pause_for(schedule, left, right, out);
    buffer_reduce(schedule->kernel, schedule->unit, &left->buffer, &right->buffer, &out->buffer);
    return true;
}

static bool make_scratch(Schedule *schedule, Slot *slot, const Slot *like, int times) {
    Storage *storage = storage_new(like->buffer.nbytes * times);
    if (!storage) return lacks_memory(schedule);
    Buffer buffer = buffer_over(storage->bytes, storage->nbytes);
    buffer.contents = like->buffer.contents, buffer.reinterprets = like->buffer.reinterprets;
    set_slot(slot, (Slot){.buffer = buffer, .count = like->count * times, .storage = storage});
    storage_release(storage);
    return true;
}

static bool receive_and_reduce(Schedule *schedule, const Step *step) {
    Slot *operand = &schedule->slots[step->operand], *out = &schedule->slots[step->slot];
    Slot *incoming = &schedule->incoming;
    if (!schedule->receiving) {
        schedule->receiving = true;
        if (schedule->kernel && PIECE_ALIGNMENT % schedule->unit == 0 &&
            buffer_is_dense(&operand->buffer) && buffer_is_dense(&out->buffer) &&
            out->buffer.nbytes >= operand->buffer.nbytes) { /* reduce each piece as it comes */
            Request *receive = new_child(schedule, RECEIVE, step->peer, out);
            receive->buffer.nbytes = operand->buffer.nbytes;
            receive->buffer.contents = operand->buffer.contents;
            receive->kernel = schedule->kernel, receive->operand = operand->buffer.base;
            receive->payload_is_left = step->other;
            receive_post(receive);
        } else if (make_scratch(schedule, incoming, operand, 1)) {
            receive_into(schedule, incoming, step->peer);
        }
    }
    if (schedule->pending_receives || schedule->failure) return false;
    if (incoming->storage) {
        if (!reduce(schedule, step->other ? incoming : operand, step->other ? operand : incoming,
                    out))
            return false;
        set_slot(incoming, (Slot){0});
    }
    schedule->receiving = false;
    return true;
}

static bool copy(Schedule *schedule, Slot *from, Slot *to) {
    const Buffer *source = &from->buffer, *target = &to->buffer;
    if (schedule->steps->objects) {
        set_slot(to, *from);
        return true;
    }
    if (!source->nbytes || (from->object && from->object == to->object)) return true;
    int32_t rank = schedule->request->context->rank;
    if (buffer_refuses(target, source->contents))
        return note_failure(schedule,
                            contents_clash(rank, target->contents, rank, source->contents));
    if (source->nbytes > target->nbytes)
        return note_failure(schedule, misfit(schedule, -1, source->nbytes, target->nbytes));
    if (schedule->at_call && source->nbytes > HEAVY) return postpone(schedule);
    return (protect_sends(schedule->request->engine, target) && buffer_copy(source, target)) ||
           lacks_memory(schedule);
}

static void cut_piece(const Step *step, const Slot *whole, Slot *piece) {
    int64_t total = step->action == STEP_ITEMS ? whole->count : whole->buffer.nbytes;
    int64_t size = total ? whole->buffer.nbytes / total : 0;
    int64_t start = total * step->start / step->pieces, stop = total * step->stop / step->pieces;
    Buffer buffer = buffer_slice(&whole->buffer, start * size, (stop - start) * size);
    set_slot(piece, (Slot){.buffer = buffer, .count = stop - start, .storage = whole->storage});
}

static bool take_step(Schedule *schedule, const Step *step) {
    Slot *slot = &schedule->slots[step->slot], *operand = &schedule->slots[step->operand];
    switch (step->action) {
    case STEP_SEND: return send_slot(schedule, slot, step->peer);
    case STEP_RECEIVE: receive_into(schedule, slot, step->peer); break;
    case STEP_RECEIVE_REDUCE: return receive_and_reduce(schedule, step);
    case STEP_WAIT: return !schedule->pending;
    case STEP_WAIT_FOR_RECEIVES: return !schedule->pending_receives;
    case STEP_COPY: return copy(schedule, operand, slot);
    case STEP_REDUCE: return reduce(schedule, operand, &schedule->slots[step->other], slot);
    case STEP_SCRATCH:
        return schedule->steps->objects || make_scratch(schedule, slot, operand, step->pieces);
    case STEP_ITEMS:
    case STEP_BYTES: cut_piece(step, operand, slot); break;
    case STEP_RELEASE: set_slot(slot, (Slot){0}); break;
    }
    return true;
}

/* ---- Running ---- */

/* Stop using the call's buffers. Sends go on from copies, for a peer that can still finish. */
static void drop_children(Schedule *schedule) {
    list_each(child, &schedule->children, Request, in_parent) {
        if (child->kind == SEND && !send_leave_buffer(child)) continue; /* it must be waited for */
        schedule->pending--;
        list_remove(&child->in_parent);
        child->on_done = request_free;
        if (child->kind == RECEIVE) {
            receive_abandon(child);
            request_complete(child);
        }
    }
}

static void finish(Schedule *schedule) {
    Request *request = schedule->request;
    if (!schedule->ended) {
        schedule->ended = true;
        table_remove(&request->engine->schedules, &request->entry);
        drop_children(schedule);
        collective_end(request->context, request->header.tag, schedule->failure);
    }
    if (schedule->pending) return;
    list_remove(&schedule->in_queue);
    list_remove(&schedule->in_waiting);
    release_slots(&schedule->incoming, &schedule->incoming + 1);
    release_slots(schedule->all_slots, schedule->slots);
    request_fail(request, schedule->failure);
}

void schedule_attend(Request *request) {
    Schedule *schedule = request->schedule;
    /* Only steps that other ranks depend on are worth waking the progress thread for. */
    if (request->detached && schedule->position < schedule->steps->last_message)
        request_leave_unattended(request);
}

void schedule_adopted(Request *request) {
    if (request->schedule->paused) event_post(request->engine, &request->event, true);
}

static void run(Schedule *schedule) {
    if (schedule->paused) return; /* even a failure waits, since the owner is using the slots */
    const Steps *steps = schedule->steps;
    while (!schedule->failure && schedule->position < steps->count &&
           take_step(schedule, &steps->steps[schedule->position]))
        schedule->position++;
    if (!schedule->paused && (schedule->failure || schedule->position == steps->count)) {
        finish(schedule);
        return;
    }
    Engine *engine = schedule->request->engine;
    if (schedule->in_queue.list == &engine->runnable) list_remove(&schedule->in_queue);
    if (schedule->at_call) {
        schedule->at_call = false;
        list_append(&engine->waiting_schedules, &schedule->in_waiting);
        request_periodic_check(engine);
    }
}

bool run_schedules(Engine *engine) {
    bool worked = engine->runnable.first;
    for (Schedule *schedule; (schedule = list_first(&engine->runnable, Schedule, in_queue));) {
        list_remove(&schedule->in_queue);
        run(schedule);
    }
    return worked;
}

void resume_postponed(Engine *engine) {
    while (engine->postponed.first)
        make_runnable(list_first(&engine->postponed, Schedule, in_queue));
}

Request *schedule_start(Context *context, Schedule *schedule) {
    Engine *engine = context->engine;
    const Steps *steps = schedule->steps;
    uint64_t contents = steps->exact && schedule->given ? schedule->slots[0].buffer.contents : 0;
    schedule->call = (Call){steps->signature, contents, steps->idle};
    schedule->at_call = true;
    engine_lock(engine);
    Request *request = schedule->request = request_new(engine, SCHEDULE, context, NULL);
    request->schedule = schedule;
    schedule->failure = collective_begin(context, schedule->call, &request->header.tag);
    table_add(&engine->schedules, &request->entry, request, 0, context->id, 0, request->header.tag);
    run(schedule);
    engine_unlock(engine);
    return request;
}

void schedule_resume(Request *request, Failure *failure) {
    Engine *engine = request->engine;
    Schedule *schedule = request->schedule;
    engine_lock(engine);
    schedule->paused = false;
    schedule->task_is_done = schedule->task.left != NULL;
    schedule_fail(request, failure_retain(failure));
    engine_unlock(engine);
}

/* One that is still waiting at the third check may be in a call that does not match its peers'. */
void check_waiting_schedules(Engine *engine) {
    bool has_waited_long = false;
    list_each(schedule, &engine->waiting_schedules, Schedule, in_waiting) {
        if (++schedule->checks < 3) continue;
        has_waited_long = true;
        list_remove(&schedule->in_waiting);
    }
    if (has_waited_long) announce_recent_calls(engine);
    if (engine->waiting_schedules.first) request_periodic_check(engine);
}
