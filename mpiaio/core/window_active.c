/* Post, Start and Complete.
 *
 * A target's WINDOW_POSTED lets an origin start. The origin's Complete is a sync with the flag
 * COMPLETE, which the target serves after that origin's accesses. Either notice may come before the
 * call that waits for it, so both are counted. */
#include "window_state.h"

static void set_start_state(Window *window, EpochState state) {
    list_each(target, &window->access_group, Target, in_access_group) {
        store_release(&target->epoch_state, state);
        if (state == NO_EPOCH) list_remove(&target->in_access_group);
    }
    store_release(&window->start_state, state);
}

/* After a failed Start, the program will not call Complete, for which the other targets wait. */
static void end_start(Window *window, bool has_failed) {
    if (has_failed)
        list_each(target, &window->access_group, Target, in_access_group)
            window_send(window, target - window->targets, WINDOW_SYNC, COMPLETE, NULL, 0);
    set_start_state(window, has_failed ? NO_EPOCH : EPOCH_OF_START);
}

/* ---- Waiting for a group's notices ---- */

/* One notice is due at first, which the caller counts off. Returns why it cannot begin, or NULL. */
static Failure *begin_group_wait(Window *window, GroupWait *wait, Request *request) {
    Failure *failure = window_unusable(window);
    if (failure) return failure;
    if (wait->request || (wait == &window->start && window->start_state != NO_EPOCH))
        return failure_new(CAUSE_STOPPED, "another thread has opened the same epoch");
    *wait = (GroupWait){request, 1, NULL};
    request->parts++;
    return NULL;
}

/* Takes over the reference to the failure. */
static void count_off(Window *window, GroupWait *wait, Failure *failure) {
    keep_first_failure(&wait->failure, failure);
    if (--wait->due) return;
    GroupWait ended = *wait;
    wait->request = NULL;
    if (wait == &window->start) end_start(window, ended.failure != NULL);
    window_end_part(ended.request, ended.failure);
}

static void expect_notice(Window *window, GroupWait *wait, Notices *notices, int rank) {
    Peer *peer = window->context->peers[rank];
    wait->due++;
    if (notices->unread) {
        notices->unread--;
        count_off(window, wait, NULL);
    } else if (peer->gone) {
        count_off(window, wait, peer_gone_failure(peer));
    } else {
        notices->is_awaited = true;
        peer_want_link(peer); /* on which its end would show */
    }
}

/* The notice has come, or with a failure it never will. False if it was not awaited. */
static bool stop_awaiting(Window *window, GroupWait *wait, Notices *notices, Failure *failure) {
    if (!notices->is_awaited) return false;
    notices->is_awaited = false;
    count_off(window, wait, failure_retain(failure));
    return true;
}

void take_post(Window *window, int target) {
    Notices *posts = &window->targets[target].posts;
    if (!stop_awaiting(window, &window->start, posts, NULL)) posts->unread++;
}

void take_completion(Window *window, int origin) {
    Notices *completions = &window->origins[origin].completions;
    if (!stop_awaiting(window, &window->exposure, completions, NULL)) completions->unread++;
}

void fail_group_waits(Window *window, int rank, Failure *failure) {
    stop_awaiting(window, &window->start, &window->targets[rank].posts, failure);
    stop_awaiting(window, &window->exposure, &window->origins[rank].completions, failure);
    failure_release(failure);
}

/* ---- Calls ---- */

EpochState window_start_epoch(Window *window) { return load_acquire(&window->start_state); }

Request *window_post(Window *window, const int *ranks, int count) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    Failure *failure = begin_group_wait(window, &window->exposure, request);
    if (failure) return window_return(request, failure);
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        window_send(window, *rank, WINDOW_POSTED, 0, NULL, 0);
        expect_notice(window, &window->exposure, &window->origins[*rank].completions, *rank);
    }
    count_off(window, &window->exposure, NULL);
    return window_return(request, NULL);
}

Request *window_start(Window *window, const int *ranks, int count) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    Failure *failure = begin_group_wait(window, &window->start, request);
    if (failure) return window_return(request, failure);
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        list_append(&window->access_group, &window->targets[*rank].in_access_group);
        expect_notice(window, &window->start, &window->targets[*rank].posts, *rank);
    }
    set_start_state(window, EPOCH_OPENING);
    count_off(window, &window->start, NULL);
    return window_return(request, NULL);
}

Request *window_complete(Window *window) {
    engine_lock(window->engine);
    Request *request = window_request(window);
    if (window->start_state != EPOCH_OF_START) return window_return(request, NULL);
    full_fence();
    list_each(target, &window->access_group, Target, in_access_group)
        add_flush(request, window, target - window->targets,
                  COMPLETE | (target->unconfirmed ? REPLY_WANTED : 0));
    set_start_state(window, NO_EPOCH);
    return window_return(request, NULL);
}
