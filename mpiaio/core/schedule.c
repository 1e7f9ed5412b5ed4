#include "schedule.h"

#include "engine.h"

enum {
    HEAVY = 1 << 16,      /* more bytes than a nonblocking call should copy before it returns */
    PIECE_ALIGNMENT = 64, /* see `link_take` */
};

ScheduleRun *schedule_run_new(const Schedule *schedule, int given) {
    ScheduleRun *run = allocate_record(sizeof(ScheduleRun) +
                                       (size_t)(given + schedule->temporaries) * sizeof(Slot));
    run->schedule = schedule, run->given = given;
    run->slots = run->all_slots + schedule->temporaries;
    return run;
}

static void set_slot(Slot *slot, Slot content) {
    storage_retain(content.storage);
    storage_release(slot->storage);
    *slot = content;
}

static inline void release_slots(Slot *first, Slot *end) {
    for (Slot *slot = first; slot < end; slot++)
        if (slot->storage) set_slot(slot, (Slot){0});
}

void schedule_run_free(ScheduleRun *run) {
    release_slots(run->slots, run->slots + run->given);
    free(run);
}

Request *schedule_running(Context *context, int32_t tag) {
    Request *newest = context->newest_schedule;
    if (newest && newest->header.tag == tag) return newest;
    return table_first(&context->engine->schedules, context->id, 0, tag);
}

Call schedule_call(Request *request) { return request->run->call; }

/* Steps are never taken while a frame is being delivered, since they send frames themselves. */
static void make_runnable(ScheduleRun *run) {
    list_remove(&run->in_queue);
    list_append(&run->request->engine->runnable, &run->in_queue);
}

/* Takes over the reference. Returns false, for a step that cannot go on. */
static bool note_failure(ScheduleRun *run, Failure *failure) {
    keep_first_failure(&run->failure, failure);
    return false;
}

void schedule_fail(Request *request, Failure *failure) {
    note_failure(request->run, failure);
    make_runnable(request->run);
}

void schedule_give_up(Request *request) {
    request->run->paused = false; /* its owner will never resume it */
    schedule_fail(request, failure_new(CAUSE_STOPPED, "the call was given up"));
}

static Failure *misfit(ScheduleRun *run, int32_t rank, int64_t nbytes, int64_t room) {
    char sender[32] = "this rank";
    if (rank >= 0) snprintf(sender, sizeof sender, "rank %d", rank);
    return failure_new(CAUSE_TRUNCATED, "%s gave %s %lld bytes, for a buffer of %lld", sender,
                       run->schedule->name, (long long)nbytes, (long long)room);
}

/* A copy also fails if one of its buffers is on a GPU that has. */
static bool lacks_memory(ScheduleRun *run) {
    for (Slot *slot = run->slots; slot < run->slots + run->given; slot++)
        if (buffer_has_failed(&slot->buffer)) return note_failure(run, copy_failure(&slot->buffer));
    return note_failure(run, failure_new(CAUSE_NO_MEMORY, "no memory for %s", run->schedule->name));
}

/* ---- Messages ---- */

static void take_result(ScheduleRun *run, Request *receive) {
    Message *message = receive->message;
    if (receive->allocates) {
        Buffer payload = buffer_over(message->storage->bytes, message->header.size);
        set_slot(receive->slot, (Slot){.buffer = payload, .storage = message->storage});
    } else if (run->schedule->exact && receive->nbytes < receive->buffer.nbytes) {
        note_failure(run, misfit(run, receive->source, receive->nbytes, receive->buffer.nbytes));
    } else if (receive->slot && receive->nbytes) {
        /* These bytes may be passed on, and the next rank must hear what they are. */
        receive->slot->buffer.contents = message->header.contents;
    }
}

static void child_done(Request *child) {
    ScheduleRun *run = child->parent;
    run->pending--;
    run->pending_receives -= child->kind == RECEIVE;
    if (child->failure) note_failure(run, failure_retain(child->failure));
    else if (child->kind == RECEIVE) take_result(run, child);
    request_free(child);
    make_runnable(run);
}

static Header envelope_from(const ScheduleRun *run, int source) {
    Header envelope = run->request->header;
    envelope.source = source, envelope.signature = run->call.signature;
    envelope.id = run->caller.label.name, envelope.lines = run->caller.label.lines;
    return envelope;
}

static inline Request *new_child(ScheduleRun *run, RequestKind kind, int rank, const Slot *slot) {
    Request *parent = run->request;
    Context *context = parent->context;
    Request *child = request_new(parent->engine, kind, context, context->peers[rank]);
    child->header = envelope_from(run, kind == SEND ? context->rank : rank);
    child->buffer = slot->buffer;
    child->storage = storage_retain(slot->storage);
    child->on_done = child_done, child->parent = run;
    list_append(&run->children, &child->in_parent);
    run->pending++;
    run->pending_receives += kind == RECEIVE;
    return child;
}

static void receive_into(ScheduleRun *run, Slot *slot, int rank) {
    Request *receive = new_child(run, RECEIVE, rank, slot);
    receive->slot = slot, receive->allocates = run->schedule->objects;
    receive_post(receive);
}

/* ---- Steps. Each returns false if it must be taken again later. ---- */

static bool pause_for(ScheduleRun *run, Slot *left, Slot *right, Slot *out) {
    Request *request = run->request;
    run->owner_step.left = left, run->owner_step.right = right, run->owner_step.out = out;
    run->paused = true;
    if (request->owner) event_post(request->engine, &request->event, true);
    return false;
}

static bool postpone(ScheduleRun *run) {
    list_remove(&run->in_queue);
    list_append(&run->request->engine->postponed, &run->in_queue);
    return false;
}

static bool is_receive(const Step *step) {
    return step->action == STEP_RECEIVE || step->action == STEP_RECEIVE_REDUCE;
}

static inline void wake_receiver(ScheduleRun *run) {
    if (run->unwoken) run->unwoken->table->wake(run->unwoken), run->unwoken = NULL;
}

static bool send_slot(ScheduleRun *run, Slot *slot, int rank) {
    if (slot->deferred) return pause_for(run, NULL, NULL, slot);
    Context *context = run->request->context;
    Header envelope = envelope_from(run, context->rank);
    Link *link = context->peers[rank]->link;
    if (link && link->table->wake && run->position + 1 < run->schedule->count)
        link->defers_wake = is_receive(&run->schedule->steps[run->position + 1]);
    bool is_sent = send_inline(context->peers[rank], &envelope, &slot->buffer);
    if (link && link->defers_wake) link->defers_wake = false, run->unwoken = is_sent ? link : NULL;
    if (is_sent) return true;
    send_submit(new_child(run, SEND, rank, slot));
    flush_backlog(context->engine);
    return true;
}

static bool reduce(ScheduleRun *run, Slot *left, Slot *right, Slot *out) {
    int64_t nbytes = left->buffer.nbytes;
    if (run->owner_step_is_done) {
        run->owner_step_is_done = false;
        return true;
    }
    if (run->schedule->objects) return pause_for(run, left, right, out);
    if (right->buffer.nbytes != nbytes || out->buffer.nbytes < nbytes)
        return note_failure(run, misfit(run, -1, nbytes, out->buffer.nbytes));
    if (run->at_call && nbytes > HEAVY) return postpone(run);
    if (!protect_sends(run->request->engine, &out->buffer)) return lacks_memory(run);
    if (!run->kernel) return pause_for(run, left, right, out);
    return buffer_reduce(run->kernel, run->unit, &left->buffer, &right->buffer, &out->buffer) ||
           lacks_memory(run);
}

static bool make_scratch(ScheduleRun *run, Slot *slot, const Slot *like, int times) {
    Storage *storage = storage_new(like->buffer.nbytes * times);
    if (!storage) return lacks_memory(run);
    Buffer buffer = buffer_over(storage->bytes, storage->nbytes);
    buffer.contents = like->buffer.contents, buffer.reinterprets = like->buffer.reinterprets;
    set_slot(slot, (Slot){.buffer = buffer, .count = like->count * times, .storage = storage});
    storage_release(storage);
    return true;
}

static bool is_being_sent(const ScheduleRun *run, const Slot *slot) {
    if (run->pending == run->pending_receives) return false;
    list_each(child, &run->children, Request, in_parent)
        if (child->kind == SEND && buffers_may_overlap(&child->buffer, &slot->buffer)) return true;
    return false;
}

static bool receive_and_reduce(ScheduleRun *run, const Step *step) {
    Slot *operand = &run->slots[step->operand], *out = &run->slots[step->slot];
    Slot *incoming = &run->incoming;
    if (!run->receiving) {
        run->receiving = true;
        if (run->kernel && PIECE_ALIGNMENT % run->unit == 0 && buffer_is_dense(&operand->buffer) &&
            buffer_is_dense(&out->buffer) && !is_being_sent(run, out) &&
            out->buffer.nbytes >= operand->buffer.nbytes) { /* reduce each piece as it comes */
            Request *receive = new_child(run, RECEIVE, step->peer, out);
            receive->buffer.nbytes = operand->buffer.nbytes;
            receive->buffer.contents = operand->buffer.contents;
            receive->kernel = run->kernel, receive->operand = operand->buffer.base;
            receive->payload_is_left = step->other;
            receive_post(receive);
        } else if (make_scratch(run, incoming, operand, 1)) {
            receive_into(run, incoming, step->peer);
        }
    }
    wake_receiver(run);
    if (run->pending_receives || run->failure) return false;
    if (incoming->storage) {
        if (is_being_sent(run, out) ||
            !reduce(run, step->other ? incoming : operand, step->other ? operand : incoming, out))
            return false;
        set_slot(incoming, (Slot){0});
    }
    run->receiving = false;
    return true;
}

/* As for the two slots of a call in place. */
static bool are_same_bytes(const Buffer *one, const Buffer *other) {
    return one->base == other->base && one->nbytes == other->nbytes &&
           one->typerep == other->typerep && one->chain == other->chain &&
           one->skipped == other->skipped && one->swap_width == other->swap_width &&
           one->contents == other->contents;
}

static bool copy(ScheduleRun *run, Slot *from, Slot *to) {
    const Buffer *source = &from->buffer, *target = &to->buffer;
    if (run->schedule->objects) {
        set_slot(to, *from);
        return true;
    }
    if (!source->nbytes || are_same_bytes(source, target)) return true;
    int32_t rank = run->request->context->rank;
    if (buffer_refuses(target, source->contents))
        return note_failure(run, contents_clash(rank, target->contents, rank, source->contents));
    if (source->nbytes > target->nbytes)
        return note_failure(run, misfit(run, -1, source->nbytes, target->nbytes));
    if (run->at_call && source->nbytes > HEAVY) return postpone(run);
    return (protect_sends(run->request->engine, target) && buffer_copy(source, target)) ||
           lacks_memory(run);
}

static void cut_piece(const Step *step, const Slot *whole, Slot *piece) {
    int64_t total = step->action == STEP_ITEMS ? whole->count : whole->buffer.nbytes;
    int64_t size = total ? whole->buffer.nbytes / total : 0;
    int64_t start = total * step->start / step->pieces, stop = total * step->stop / step->pieces;
    Buffer buffer = buffer_slice(&whole->buffer, start * size, (stop - start) * size);
    set_slot(piece, (Slot){.buffer = buffer, .count = stop - start, .storage = whole->storage});
}

static bool take_step(ScheduleRun *run, const Step *step) {
    Slot *slot = &run->slots[step->slot], *operand = &run->slots[step->operand];
    switch (step->action) {
    case STEP_SEND: return send_slot(run, slot, step->peer);
    case STEP_RECEIVE: receive_into(run, slot, step->peer), wake_receiver(run); break;
    case STEP_RECEIVE_REDUCE: return receive_and_reduce(run, step);
    case STEP_WAIT: return !run->pending;
    case STEP_WAIT_FOR_RECEIVES: return !run->pending_receives;
    case STEP_COPY: return copy(run, operand, slot);
    case STEP_REDUCE: return reduce(run, operand, &run->slots[step->other], slot);
    case STEP_SCRATCH:
        return run->schedule->objects || make_scratch(run, slot, operand, step->pieces);
    case STEP_ITEMS:
    case STEP_BYTES: cut_piece(step, operand, slot); break;
    case STEP_RELEASE: set_slot(slot, (Slot){0}); break;
    case STEP_PROPOSE: run->has_proposal = true; break;
    }
    return true;
}

/* ---- Running ---- */

/* Stop using the call's buffers. Sends go on from copies, for a peer that can still finish. */
static void drop_children(ScheduleRun *run) {
    list_each(child, &run->children, Request, in_parent) {
        if (child->kind == SEND && !send_leave_buffer(child)) continue; /* it must be waited for */
        run->pending--;
        list_remove(&child->in_parent);
        child->on_done = request_free;
        if (child->kind == RECEIVE) {
            receive_drop(child);
            request_complete(child);
        }
    }
}

static void finish(ScheduleRun *run) {
    Request *request = run->request;
    wake_receiver(run); /* it has failed between a send and a receive */
    if (!run->ended) {
        run->ended = true;
        if (request->context->newest_schedule == request) request->context->newest_schedule = NULL;
        else table_remove(&request->engine->schedules, &request->entry);
        drop_children(run);
        collective_end(request->context, request->header.tag, run->failure);
    }
    if (run->pending) return;
    list_remove(&run->in_queue);
    list_remove(&run->in_waiting);
    if (run->survives && agreement_goes_on(run)) return;
    release_slots(&run->incoming, &run->incoming + 1);
    release_slots(run->all_slots, run->slots);
    request_fail(request, run->failure);
}

void schedule_attend(Request *request) {
    ScheduleRun *run = request->run;
    /* Only steps that other ranks depend on are worth waking the progress thread for. */
    if (request->detached && run->position < run->schedule->last_message)
        request_need_async_progress(request);
}

void schedule_adopted(Request *request) {
    if (request->run->paused) event_post(request->engine, &request->event, true);
}

static void take_steps(ScheduleRun *run) {
    if (run->paused) return; /* even a failure waits, since the owner is using the slots */
    const Schedule *schedule = run->schedule;
    while (!run->failure && run->position < schedule->count &&
           take_step(run, &schedule->steps[run->position]))
        run->position++;
    if (!run->paused && (run->failure || run->position == schedule->count)) {
        finish(run);
        return;
    }
    Engine *engine = run->request->engine;
    if (run->in_queue.list == &engine->runnable) list_remove(&run->in_queue);
    if (run->at_call) {
        run->at_call = false;
        list_append(&engine->waiting_schedules, &run->in_waiting);
        request_periodic_check(engine);
    }
}

bool run_schedules(Engine *engine) {
    bool worked = engine->runnable.first;
    for (ScheduleRun *run; (run = list_first(&engine->runnable, ScheduleRun, in_queue));) {
        list_remove(&run->in_queue);
        take_steps(run);
    }
    return worked;
}

void resume_postponed(Engine *engine) {
    while (engine->postponed.first)
        make_runnable(list_first(&engine->postponed, ScheduleRun, in_queue));
}

static bool overlaps_output(const ScheduleRun *run, const Buffer *input, Bounds all_outputs) {
    Bounds bounds = buffer_bounds(input);
    if (bounds.high <= all_outputs.low || all_outputs.high <= bounds.low) return false;
    for (int index = 0; index < run->outputs; index++)
        if (buffers_may_overlap(input, &run->slots[run->first_output + index].buffer)) return true;
    return false;
}

/* False if there is no memory. */
static bool copy_aliased_inputs(ScheduleRun *run) {
    if (!run->outputs) return true;
    Slot *first = run->slots + run->first_output, *end = first + run->outputs;
    Bounds all_outputs = {INT64_MAX, INT64_MIN};
    for (Slot *output = first; output < end; output++) {
        Bounds bounds = buffer_bounds(&output->buffer);
        if (bounds.low >= bounds.high) continue;
        all_outputs.low = smaller(all_outputs.low, bounds.low);
        all_outputs.high = larger(all_outputs.high, bounds.high);
    }
    for (Slot *slot = run->slots; slot < run->slots + run->given; slot++) {
        Buffer *input = &slot->buffer;
        if ((first <= slot && slot < end) || !overlaps_output(run, input, all_outputs)) continue;
        if (!(slot->storage = buffer_snapshot(input))) return false;
        Buffer copy = buffer_over(slot->storage->bytes, input->nbytes);
        copy.contents = input->contents, copy.reinterprets = input->reinterprets;
        *input = copy;
    }
    return true;
}

Request *schedule_start(Context *context, ScheduleRun *run) {
    Engine *engine = context->engine;
    const Schedule *schedule = run->schedule;
    uint64_t contents = schedule->exact && run->given ? run->slots[0].buffer.contents : 0;
    run->call = (Call){schedule->signature, contents, schedule->idle};
    run->at_call = true;
    bool has_memory = copy_aliased_inputs(run);
    engine_lock(engine);
    Request *request = run->request = request_new(engine, SCHEDULE, context, NULL);
    request->run = run;
    Request *older = context->newest_schedule;
    if (older)
        table_add(&engine->schedules, &older->entry, older, 0, context->id, 0, older->header.tag);
    context->newest_schedule = request;
    run->failure = collective_begin(context, run->call, &request->header.tag);
    if (!has_memory) lacks_memory(run);
    if (run->survives) agreement_begin(run);
    take_steps(run);
    engine_unlock(engine);
    return request;
}

void schedule_resume(Request *request, Failure *failure) {
    Engine *engine = request->engine;
    ScheduleRun *run = request->run;
    engine_lock(engine);
    run->paused = false;
    run->owner_step_is_done = run->owner_step.left != NULL;
    schedule_fail(request, failure_retain(failure));
    engine_unlock(engine);
}

/* ---- Deaths, revocations and long waits ---- */

static void revoke_if_on(Entry *entry, void *context) {
    Request *request = entry->owner;
    if (request->context == context) schedule_fail(request, revoked_failure());
}

void schedules_revoke(Context *context) {
    if (context->newest_schedule) schedule_fail(context->newest_schedule, revoked_failure());
    table_visit(&context->engine->schedules, revoke_if_on, context);
}

static void check_anew(Request *request) {
    if (!request || !request->context->is_fault_tolerant) return;
    request->run->checks = 0;
    list_include(&request->engine->waiting_schedules, &request->run->in_waiting);
    request_periodic_check(request->engine);
}

static void check_entry_anew(Entry *entry, void *unused) { (void)unused, check_anew(entry->owner); }

void schedules_note_death(Engine *engine) {
    list_each(context, &engine->all_contexts, Context, in_engine)
        check_anew(context->newest_schedule);
    table_visit(&engine->schedules, check_entry_anew, NULL);
}

/* One that is still waiting at the third check may be in a call that does not match its peers'.
 *
 * In a fault-tolerant context with a dead member, it then fails. Survivors learn of a death in
 * different calls, and so may skip different ones: a living partner may never come to this one. */
void check_waiting_schedules(Engine *engine) {
    bool has_waited_long = false;
    list_each(run, &engine->waiting_schedules, ScheduleRun, in_waiting) {
        if (++run->checks < 3) continue;
        Context *context = run->request->context;
        Peer *dead = context->is_fault_tolerant ? context_dead_member(context) : NULL;
        if (dead) schedule_fail(run->request, peer_gone_failure(dead));
        else has_waited_long = true;
        list_remove(&run->in_waiting);
    }
    if (has_waited_long) announce_recent_calls(engine);
    if (engine->waiting_schedules.first) request_periodic_check(engine);
}
