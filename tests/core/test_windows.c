/* Windows: accesses against a model of their memory, locks, and ends at any moment. */
#include "core/window_state.h"
#include "world.h"

enum { WORD = 8, PART_SIZE = 400000, MOST_ACCESSES = 24, LARGE = 40000 };

static Window *windows[MOST_RANKS];
static ControlBlock *controls[MOST_RANKS];
static char *parts[MOST_RANKS], *models[MOST_RANKS];
static int nodes[MOST_RANKS]; /* the ranks of a node map each other's control blocks; -1 is none */
static bool parts_are_mapped; /* too, as in an allocated window */
static bool locks_are_kept;

static bool share_node(int one, int other) { return nodes[one] >= 0 && nodes[one] == nodes[other]; }

static bool is_direct(int origin, int target) {
    return share_node(origin, target) && (parts_are_mapped || origin == target);
}

/* With no nodes, even a rank's own accesses are served, as in a dynamic window. */
static void make_windows(int size, int node_count, bool frees_locks_of_dead) {
    world_begin(size);
    parts_are_mapped = one_in(2), locks_are_kept = one_in(2);
    each_rank(rank) {
        nodes[rank] = node_count ? random_below(node_count) : -1;
        parts[rank] = pattern_bytes(rank, PART_SIZE), models[rank] = pattern_bytes(rank, PART_SIZE);
        control_block_init(controls[rank] = allocate_record(control_block_size(size)), size);
    }
    each_rank(rank) {
        windows[rank] = window_new(context_of(rank), frees_locks_of_dead);
        each_rank(other)
            if (other == rank || share_node(rank, other))
                window_map(windows[rank], other, controls[other], parts[other],
                           is_direct(rank, other));
        CHECK(window_attach(windows[rank], &(WindowArray){parts[rank], .nbytes = PART_SIZE}));
    }
}

static void open_windows(void) {
    each_rank(rank)
        if (!windows[rank]->is_open) window_open(windows[rank]);
}

static void free_windows(void) {
    each_rank(rank) {
        window_free(windows[rank]);
        world_stir();
    }
    each_rank(rank) free(parts[rank]), free(models[rank]), free(controls[rank]);
    world_end();
}

/* Wait for a request, and release it. False if it has failed, as it may only for this cause. */
static bool succeeds(Request *request, Cause cause) {
    world_wait(request);
    bool has_failed = request && request->failure;
    if (has_failed) expect_failure(request, cause);
    else expect_success(request);
    return !has_failed;
}

static Cause cause_of_loss(int rank) {
    return world.ranks[rank].has_stopped ? CAUSE_STOPPED : CAUSE_PEER_GONE;
}

/* ---- Accesses ---- */

typedef struct Started {
    int origin;
    Request *request;
    Typerep run; /* of the place */
    Array *data, *expected, *result;
    uint64_t *found; /* what the model had in the place */
} Started;

static Started *started[MOST_ACCESSES];
static int started_count;

static uint64_t *model_word(int target, int64_t offset, const Typerep *run, int64_t index) {
    int64_t at = index * WORD;
    return (uint64_t *)(models[target] + offset + at / run->size * run->extent + at % run->size);
}

static Array *array_of(const uint64_t *words, int64_t nbytes) {
    Array *array = array_new(nbytes, random_shape());
    array_store(array, (const char *)words, nbytes);
    return array;
}

/* A target serves an origin in order, so the model changes as the access starts. */
static Started *start(int origin, int target, AccessKind kind, int64_t nbytes, int64_t offset) {
    Started *self = allocate_record(sizeof(Started));
    bool is_strided = nbytes > WORD && one_in(2), swaps = kind == ACCESS_COMPARE_AND_SWAP;
    bool fetches = kind != ACCESS_PUT && (kind != ACCESS_ACCUMULATE || one_in(2));
    int64_t block = is_strided ? ONE_OF(24, 1000) : nbytes, given = kind == ACCESS_GET ? 0 : nbytes;
    if (!swaps && one_in(4)) given = smaller(given, (1 + random_below(nbytes / WORD)) * WORD);
    self->origin = origin, self->found = malloc(nbytes);
    self->run = (Typerep){.size = block, .extent = block + WORD, .high = block};
    uint64_t *data = (uint64_t *)pattern_bytes(random_below(1 << 30), given);
    uint64_t expected = *model_word(target, offset, &self->run, 0) + one_in(2);
    for (int64_t index = 0; index < nbytes / WORD; index++) {
        uint64_t *word = model_word(target, offset, &self->run, index);
        self->found[index] = *word;
        if (index >= given / WORD || (swaps && *word != expected)) continue;
        *word = data[index] + (kind == ACCESS_ACCUMULATE ? *word : 0);
    }
    Access access = {kind, .kernel = find_kernel("SUM u8"), .unit = WORD, .may_be_held = one_in(2)};
    uintptr_t base = is_direct(origin, target) ? (uintptr_t)parts[target] : 0;
    access.place = buffer_over((char *)(base + offset), nbytes);
    if (is_strided) access.place.typerep = &self->run;
    if (given) access.data = (self->data = array_of(data, given))->buffer;
    if (swaps) access.expected = (self->expected = array_of(&expected, WORD))->buffer;
    if (fetches) access.result = (self->result = array_new(nbytes, random_shape()))->buffer;
    free(data);
    self->request = window_access(windows[origin], target, &access);
    return self;
}

static bool has_right_result(const Started *self) {
    return !self->result ||
           array_equals(self->result, (char *)self->found, self->result->buffer.nbytes);
}

static void free_started(Started *self) {
    array_free(self->data), array_free(self->expected), array_free(self->result);
    free(self->found);
    free(self);
}

/* Each target has one origin. Some requests are released, and their buffers freed, at once. */
static void start_some(int shift) {
    bool is_being_read[MOST_RANKS] = {0}; /* by a large get, with which a write would conflict */
    for (int count = 1 + random_below(MOST_ACCESSES); count--;) {
        int origin = random_below(world.size), target = (origin + shift) % world.size;
        if (!windows[origin]->is_open) window_open(windows[origin]);
        AccessKind kind = is_being_read[target] ? ACCESS_GET : random_below(4);
        int64_t nbytes = one_in(12) ? ONE_OF(1 << 17, (1 << 17) + WORD, 280000)
                                    : ONE_OF(WORD, 72, INLINE_LIMIT, INLINE_LIMIT + WORD, LARGE);
        if (kind == ACCESS_COMPARE_AND_SWAP) nbytes = WORD;
        is_being_read[target] |= kind == ACCESS_GET && nbytes > INLINE_LIMIT;
        Started *self = start(origin, target, kind, nbytes, random_below(100) * WORD);
        if (one_in(2)) world_stir();
        if (self->request && one_in(5)) request_release(self->request), free_started(self);
        else started[started_count++] = self;
    }
    open_windows();
}

/* Whatever has not failed must have fetched what the model had. */
static void finish_all(Cause (*cause_at)(int rank)) {
    while (started_count) {
        Started *self = started[--started_count];
        if (succeeds(self->request, cause_at(self->origin))) CHECK(has_right_result(self));
        free_started(self);
    }
}

static Request *flush_all(int rank) { return window_flush(windows[rank], 0, world.size, false); }

CASE(accesses_agree_with_a_model_of_the_memory, 40) {
    make_windows(ONE_OF(1, 2, 3), ONE_OF(0, 2, 100), false);
    for (int round = 0; round < 3; round++) {
        int shift = random_below(world.size);
        start_some(shift);
        each_rank(rank) {
            expect_success(flush_all(rank));
            int target = (rank + shift) % world.size;
            CHECK(memcmp(parts[target], models[target], PART_SIZE) == 0);
        }
        for (Started **self = started; self < started + started_count; self++)
            CHECK(!(*self)->request || ((*self)->request->done && !(*self)->request->failure));
        finish_all(cause_of_loss);
    }
    free_windows();
}

CASE(accesses_and_flushes_end_when_a_peer_is_lost, 60) {
    make_windows(3, ONE_OF(0, 2, 100), false);
    start_some(ONE_OF(1, 2));
    Request *flushes[MOST_RANKS];
    each_rank(rank) flushes[rank] = flush_all(rank);
    world_stir();
    if (one_in(3)) world_cut(0, 1);
    else (one_in(3) ? world_finish : world_kill)(0);
    finish_all(cause_of_loss);
    each_rank(rank) succeeds(flushes[rank], cause_of_loss(rank));
    if (!is_direct(1, 0)) expect_failure(window_connect(windows[1]), CAUSE_PEER_GONE);
    free_windows();
}

static Cause not_attached(int rank) { return (void)rank, CAUSE_NOT_ATTACHED; }
static Cause freed(int rank) { return (void)rank, CAUSE_STOPPED; }

CASE(detached_memory_is_not_used_by_accesses_in_flight, 60) {
    make_windows(2, 0, false);
    start_some(ONE_OF(0, 1, 1));
    each_rank(rank) {
        CHECK(window_detach(windows[rank], parts[rank]));
        free(parts[rank]), parts[rank] = NULL;
        world_stir();
    }
    finish_all(not_attached);
    each_rank(rank) succeeds(flush_all(rank), CAUSE_NOT_ATTACHED);
    Started *put = start(0, 1, ACCESS_PUT, ONE_OF(WORD, LARGE), 0);
    expect_success(put->request);
    expect_failure(flush_all(0), CAUSE_NOT_ATTACHED);
    expect_success(flush_all(0));
    free_started(put);
    free_windows();
}

CASE(closing_a_window_ends_its_requests_and_lets_go_of_all_memory, 60) {
    make_windows(2, 0, false);
    start_some(ONE_OF(0, 1, 1));
    Request *flushes[MOST_RANKS];
    each_rank(rank) flushes[rank] = flush_all(rank);
    each_rank(rank) {
        window_close(windows[rank]);
        free(parts[rank]), parts[rank] = NULL;
        CHECK(!flushes[rank] || flushes[rank]->done);
        if (one_in(2)) world_stir();
    }
    while (started_count) { /* a target that closes refuses the access that it was receiving */
        Started *self = started[--started_count];
        CHECK(!self->request || self->request->done);
        if (!self->request || !self->request->failure) CHECK(has_right_result(self));
        if (self->request) request_release(self->request);
        free_started(self);
    }
    each_rank(rank)
        if (flushes[rank]) request_release(flushes[rank]);
    started[started_count++] = start(0, 1, ACCESS_GET, WORD, 0);
    CHECK(started[0]->request);
    finish_all(freed);
    free_windows();
}

static uint64_t frames_between(int one, int other) {
    world_quiesce();
    return peer_of(one, other)->frames_received + peer_of(other, one)->frames_received;
}

CASE(a_short_get_within_a_node_needs_no_message_while_its_checks_hold, 20) {
    do make_windows(2, 1, false);
    while (parts_are_mapped && (free_windows(), true));
    open_windows();
    uint64_t fetched = 0;
    Access get = {ACCESS_GET, .place = buffer_over((char *)WORD, WORD)};
    get.result = buffer_over((char *)&fetched, WORD);
    expect_success(window_access(windows[0], 1, &get));
    CHECK(memcmp(&fetched, parts[1] + WORD, WORD) == 0);
    CHECK(!windows[0]->targets[1].owner.pid || !frames_between(0, 1)); /* CMA may be forbidden */
    if (one_in(2)) {
        CHECK(window_detach(windows[1], parts[1]));
        expect_failure(window_access(windows[0], 1, &get), CAUSE_NOT_ATTACHED);
    } else { /* as if another process had got the pid since the last check */
        windows[1]->token++, windows[0]->targets[1].pid_checked_at = 0;
        expect_success(window_access(windows[0], 1, &get));
        CHECK_EQUAL(frames_between(0, 1), 2);
    }
    free_windows();
}

/* ---- Post, Start and Complete ---- */

/* Each rank accesses the next, and completes without waiting for its accesses. */
CASE(a_wait_ends_after_the_accesses_of_its_epoch, 40) {
    make_windows(ONE_OF(1, 2, 3), ONE_OF(0, 1, 2), false);
    open_windows();
    for (int round = 0; round < 3; round++) {
        Request *exposures[MOST_RANKS], *starts[MOST_RANKS], *completes[MOST_RANKS];
        each_rank(rank) {
            int target = (rank + 1) % world.size, origin = (rank + world.size - 1) % world.size;
            starts[rank] = window_start(windows[rank], &target, 1);
            world_stir();
            exposures[rank] = window_post(windows[rank], &origin, 1);
        }
        each_rank(rank) {
            expect_success(starts[rank]);
            CHECK_EQUAL(window_epoch(windows[rank], (rank + 1) % world.size), EPOCH_OF_START);
            started[started_count++] =
                start(rank, (rank + 1) % world.size, random_below(3), ONE_OF(WORD, 280000), 0);
            completes[rank] = window_complete(windows[rank]);
        }
        each_rank(rank) {
            expect_success(exposures[rank]);
            CHECK(memcmp(parts[rank], models[rank], PART_SIZE) == 0);
            memset(parts[rank], round, PART_SIZE), memset(models[rank], round, PART_SIZE);
        }
        each_rank(rank) expect_success(completes[rank]);
        finish_all(cause_of_loss);
    }
    free_windows();
}

CASE(a_start_that_fails_leaves_no_target_waiting, 20) {
    make_windows(3, ONE_OF(0, 1, 2), false);
    open_windows();
    Request *starting = window_start(windows[1], (int[]){0, 2}, 2);
    Request *exposure = window_post(windows[2], (int[]){1}, 1);
    world_stir();
    world_kill(0);
    expect_failure(starting, CAUSE_PEER_GONE);
    expect_success(exposure);
    CHECK(!window_start_epoch(windows[1]) && !window_epoch(windows[1], 2));
    free_windows();
}

/* ---- Locks ---- */

static Request *lock(int origin, int target, bool exclusive) {
    LockTerms terms = {target, target + 1, exclusive, .high = 1};
    terms.may_be_kept = locks_are_kept && !exclusive;
    uint64_t number;
    Request *request = window_lock(windows[origin], &terms, &number);
    CHECK(number);
    return request;
}

static Request *lock_and_wait_in_queue(int origin, int target, bool exclusive) {
    Request *request = lock(origin, target, exclusive);
    world_quiesce();
    CHECK(request && !request->done);
    return request;
}

typedef struct Locker {
    enum { IDLE, OPENING, HOLDING, CLOSING } state;
    LockTerms terms;
    uint64_t number;
    Request *request;
    Started *access;
} Locker;

static Locker lockers[MOST_RANKS];

/* Whether the request, which must be done, has succeeded. It may fail only after rank 0's death. */
static bool take_outcome(int rank, Request *request) {
    bool succeeded = succeeds(request, cause_of_loss(rank));
    CHECK(succeeded || world.ranks[0].has_died);
    return succeeded;
}

static void check_exclusion(int rank) {
    const LockTerms *ours = &lockers[rank].terms;
    int first = world.ranks[0].has_died; /* a dead rank has no locks to give or to hold */
    for (int other = first; other < world.size && rank >= first; other++) {
        const LockTerms *theirs = &lockers[other].terms;
        if (other == rank || lockers[other].state != HOLDING) continue;
        if (!ours->exclusive && !theirs->exclusive) continue;
        CHECK(larger(first, larger(ours->first, theirs->first)) >= smaller(ours->end, theirs->end));
    }
}

static void begin_epoch(int rank) {
    Locker *self = &lockers[rank];
    int target = random_below(world.size);
    self->terms = one_in(3) ? (LockTerms){0, world.size, .is_all = true, .high = 1}
                            : (LockTerms){target, target + 1, !one_in(3), .high = 1};
    self->terms.may_be_kept = locks_are_kept && !self->terms.exclusive;
    self->request = window_lock(windows[rank], &self->terms, &self->number);
    self->state = OPENING;
}

/* A holder unlocks without waiting for its access, which the next holder must not disturb. */
static void access_and_unlock(int rank) {
    Locker *self = &lockers[rank];
    int target = self->terms.first + random_below(self->terms.end - self->terms.first);
    AccessKind kind = self->terms.exclusive && one_in(2) ? ACCESS_ACCUMULATE : ACCESS_GET;
    self->access = start(rank, target, kind, ONE_OF(WORD, 2 * INLINE_LIMIT), 0);
    self->request = window_unlock(windows[rank], target);
    self->state = CLOSING;
}

/* False if it has to wait, or has nothing to do. */
static bool step(int rank, bool goes_on) {
    Locker *self = &lockers[rank];
    if (self->state == OPENING && goes_on && one_in(20) &&
        window_withdraw(windows[rank], self->terms.first, self->number)) {
        CHECK(!self->request || self->request->done);
        if (self->request) request_release(self->request);
        self->request = NULL, self->state = IDLE;
    }
    Request *request = self->request;
    if (request && !request->done) return false;
    self->request = NULL;
    switch (self->state) {
    case IDLE:
        if (goes_on) begin_epoch(rank);
        return goes_on;
    case OPENING:
        self->state = take_outcome(rank, request) ? HOLDING : IDLE;
        if (self->state == HOLDING) check_exclusion(rank);
        break;
    case HOLDING: access_and_unlock(rank); break;
    case CLOSING:
        take_outcome(rank, request), take_outcome(rank, self->access->request);
        CHECK(world.ranks[0].has_died || has_right_result(self->access));
        free_started(self->access);
        self->state = IDLE;
    }
    return true;
}

static void contend(bool kills) {
    make_windows(ONE_OF(2, 3, 5), ONE_OF(0, 1, 2, 100), one_in(2));
    open_windows();
    for (int turn = 0, death = kills ? random_below(200) : -1; turn < 300; turn++) {
        if (turn == death) world_kill(0);
        step(random_below(world.size), true);
        if (one_in(2)) world_stir();
    }
    for (bool stepped = true; stepped;) {
        world_quiesce();
        stepped = false;
        each_rank(rank) stepped |= step(rank, false);
    }
    each_rank(rank) CHECK(lockers[rank].state == IDLE && window_first_locked(windows[rank]) < 0);
    free_windows();
}

CASE(locks_exclude_each_other_and_are_all_granted_or_withdrawn, 100) { contend(false); }

CASE(every_wait_for_a_lock_ends_when_a_rank_dies, 160) { contend(true); }

CASE(a_shared_lock_waits_behind_an_exclusive_request_until_that_goes, 40) {
    make_windows(4, ONE_OF(0, 1, 2, 100), false);
    open_windows();
    expect_success(lock(1, 3, false));
    Request *writer = lock_and_wait_in_queue(0, 3, true);
    Request *reader = lock_and_wait_in_queue(2, 3, false);
    if (one_in(2)) {
        CHECK(window_withdraw(windows[0], 3, 0) && writer->done && writer->cancelled);
        request_release(writer);
    } else {
        world_kill(0);
        expect_failure(writer, CAUSE_STOPPED);
    }
    expect_success(reader);
    free_windows();
}

CASE(the_lock_of_a_dead_holder_is_freed_or_refused, 40) {
    bool frees = one_in(2);
    make_windows(3, ONE_OF(0, 1, 2, 100), frees);
    open_windows();
    expect_success(lock(0, 2, true));
    Request *waiter = lock_and_wait_in_queue(1, 2, one_in(2));
    world_kill(0);
    CHECK_EQUAL(succeeds(waiter, CAUSE_PEER_GONE), frees);
    free_windows();
}

CASE(a_kept_lock_needs_no_request_and_is_held_only_within_an_epoch, 40) {
    make_windows(3, 0, false);
    open_windows();
    locks_are_kept = true;
    expect_success(lock(0, 2, false));
    expect_success(window_unlock(windows[0], 2));
    uint64_t frames = frames_between(0, 2);
    CHECK(!lock(0, 2, false) && frames_between(0, 2) == frames);
    started[started_count++] = start(0, 2, ACCESS_GET, WORD, 0);
    finish_all(cause_of_loss);
    bool unlocks = one_in(2), dies = !unlocks || one_in(2);
    Request *writer = one_in(2) ? lock_and_wait_in_queue(1, 2, true) : NULL;
    if (unlocks) expect_success(window_unlock(windows[0], 2));
    world_quiesce();
    if (dies) world_kill(0);
    CHECK_EQUAL(succeeds(writer ? writer : lock(1, 2, true), CAUSE_PEER_GONE), unlocks);
    free_windows();
}

CASE(a_wait_for_a_lock_fails_when_the_rank_that_serves_its_part_dies, 20) {
    make_windows(3, 1, false);
    open_windows();
    expect_success(lock(1, 0, true));
    Request *waiter = lock_and_wait_in_queue(2, 0, true);
    world_kill(0);
    world_quiesce();
    CHECK_EQUAL(succeeds(window_unlock(windows[1], 0), CAUSE_PEER_GONE), true);
    CHECK_EQUAL(succeeds(waiter, CAUSE_PEER_GONE), parts_are_mapped);
    free_windows();
}

CASE(a_live_waiter_that_another_rank_gives_up_on_is_refused_the_lock, 20) {
    make_windows(4, 1, false);
    open_windows();
    expect_success(lock(2, 2, true));
    Request *dropped = lock_and_wait_in_queue(1, 2, true);
    world_cut(0, 1);
    peer_end(peer_of(0, 1), true);
    Request *next = lock_and_wait_in_queue(3, 2, true);
    expect_success(window_unlock(windows[2], 2));
    expect_success(next);
    expect_failure(dropped, CAUSE_PEER_GONE);
    expect_success(window_unlock(windows[3], 2));
    expect_success(lock(1, 2, true));
    free_windows();
}

CASE(a_rank_that_died_before_the_window_opened_is_granted_no_lock, 10) {
    make_windows(2, 0, false);
    window_open(windows[0]);
    Request *request = lock_and_wait_in_queue(0, 1, true);
    world_kill(0);
    expect_failure(request, CAUSE_STOPPED);
    world_quiesce();
    window_open(windows[1]);
    expect_success(lock(1, 1, true));
    free_windows();
}

/* Its next request makes the target copy the reply that holds up its unlock. */
CASE(an_origin_whose_reply_cannot_be_copied_is_left_with_no_lock, 20) {
    make_windows(2, 0, false);
    open_windows();
    expect_success(lock(0, 1, true));
    peer_of(1, 0)->link->fragment = 4096; /* the transport allocates each frame */
    Started *get = start(0, 1, ACCESS_GET, 280000, 0);
    Request *unlock = window_unlock(windows[0], 1), *again = lock(0, 1, true);
    Origin *origin = &windows[1]->origins[0];
    uint64_t first_serial = origin->wait.serial;
    while (!peer_of(1, 0)->gone && origin->wait.serial == first_serial) {
        if (one_in(8)) world_turn(0);
        refuse_allocations_from(280000);
        world_turn(1);
        refuse_allocations_from(0);
    }
    if (peer_of(1, 0)->gone) {
        expect_success(lock(1, 1, true));
        world_cut(0, 1);
    }
    succeeds(get->request, CAUSE_PEER_GONE), succeeds(unlock, CAUSE_PEER_GONE);
    succeeds(again, CAUSE_PEER_GONE);
    free_started(get);
    free_windows();
}

/* The origin changes its entry itself once all replies have come, so none may precede the unlock.
 */
CASE(a_get_after_an_unlock_does_not_make_that_free_the_next_lock, 100) {
    do make_windows(3, 1, false);
    while (parts_are_mapped && (free_windows(), true));
    open_windows();
    expect_success(lock(0, 1, true));
    started[started_count++] = start(0, 1, ACCESS_GET, 280000, 0);
    Request *unlock = window_unlock(windows[0], 1);
    started[started_count++] = start(0, 1, ACCESS_GET, 280000, 0); /* as under MODE_NOCHECK */
    expect_success(unlock);
    finish_all(cause_of_loss);
    expect_success(lock(0, 1, true));
    world_quiesce();
    Request *next = lock_and_wait_in_queue(2, 1, true);
    expect_success(window_unlock(windows[0], 1));
    expect_success(next);
    free_windows();
}

CASE(a_kept_lock_is_recalled_for_a_rank_that_cannot_reach_its_keeper, 20) {
    do make_windows(3, 2, false);
    while ((!share_node(1, 2) || share_node(0, 2)) && (free_windows(), true));
    open_windows();
    locks_are_kept = true;
    expect_success(lock(0, 2, false));
    expect_success(window_unlock(windows[0], 2));
    world_cut(0, 1);
    peer_end(peer_of(1, 0), true);
    expect_success(lock(1, 2, true));
    free_windows();
}

CASE(a_revocation_ends_a_window_s_waits_and_refuses_new_ones, 40) {
    make_windows(3, random_below(3), false);
    open_windows();
    expect_success(lock(0, 2, true));
    Request *waits[] = {lock(1, 2, true), window_start(windows[2], (int[]){0}, 1),
                        window_post(windows[2], (int[]){1}, 1)};
    world_stir();
    context_revoke(context_of(0));
    for (int index = 0; index < LENGTH(waits); index++) expect_failure(waits[index], CAUSE_REVOKED);
    expect_failure(lock(1, 0, false), CAUSE_REVOKED);
    free_windows();
}
