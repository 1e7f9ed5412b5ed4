/* Series of collectives, which each rank starts at its own pace, and what may go wrong in them. */
#include "collectives.h"
#include "world.h"

enum { CALLS = 6 };

typedef struct {
    Collective call;
    Part *part;
    Owner owner;
    bool aborts, has_ended, has_failed;
    Cause cause;
} Member;

static struct Series {
    Member members[CALLS][MOST_RANKS];
    int started[MOST_RANKS];
    bool blocks[MOST_RANKS]; /* it starts a call only once the one before has ended */
    bool tasks_fail;
} series;

static void begin_series(int size) {
    world_begin(size);
    series = (struct Series){0};
    each_rank(rank) series.blocks[rank] = one_in(2);
    for (int index = 0; index < CALLS; index++) {
        Collective call = random_collective(size);
        each_rank(rank) series.members[index][rank].call = call;
    }
}

static void start_call(int index, int rank) {
    Member *member = &series.members[index][rank];
    if (member->aborts) {
        Failure *failure = failure_new(CAUSE_DESCRIBED, "refused");
        collective_abort(context_of(rank), failure);
        failure_release(failure);
        member->has_ended = true;
        return;
    }
    member->part = part_start(context_of(rank), member->call);
    if (!request_adopt(member->part->request, &member->owner)) member->owner.events++;
    if (!series.blocks[rank]) request_detach(member->part->request);
}

static void note_end(int index, Member *member) {
    Failure *failure = member->part->request->failure;
    member->has_ended = true, member->has_failed = failure;
    if (failure) member->cause = failure->cause;
    else CHECK(part_is_right(member->part));
    if (!failure && member->call.algorithm == BARRIER)
        each_rank(rank) CHECK(series.started[rank] > index);
    part_free(member->part);
    member->part = NULL;
}

/* It learns of a pause or an end only from an event, as a real owner does. */
static void attend(int index, Member *member) {
    Request *request = member->part->request;
    member->owner.events = 0;
    if (request->done) {
        note_end(index, member);
    } else if (series.tasks_fail && one_in(4)) {
        Failure *failure = failure_new(CAUSE_DESCRIBED, "the operation raised");
        schedule_resume(request, failure);
        failure_release(failure);
    } else {
        CHECK(request->run->paused);
        part_take_owner_step(member->part);
    }
}

/* False if the rank can only wait. Otherwise it may act, or put that off. */
static bool act(int rank) {
    int next = series.started[rank];
    bool can_act = false;
    for (int index = 0; index < next; index++) {
        Member *member = &series.members[index][rank];
        world_take_events(rank);
        if (!member->part || !member->owner.events) continue;
        can_act = true;
        if (one_in(3)) attend(index, member);
    }
    if (next == CALLS || (next && series.blocks[rank] && !series.members[next - 1][rank].has_ended))
        return can_act;
    if (one_in(4)) start_call(series.started[rank]++, rank);
    return true;
}

static bool any_acts(void) {
    bool can_act = false;
    each_rank(rank) can_act |= act(rank);
    return can_act;
}

/* Whether a rank can go on, once the engines have had as much time as that takes. */
static bool goes_on(void) {
    for (int tries = 0; tries < 20; tries++) {
        if (any_acts()) return true;
        world_stir();
    }
    world_quiesce();
    if (any_acts()) return true;
    world_let_time_pass();
    return any_acts();
}

/* Every call must end on every rank. */
static void run_series(void (*mishap)(void)) {
    int64_t mishap_at = random_below(ONE_OF(10, 40, 100));
    for (int turn = 0; goes_on(); turn++) {
        if (mishap && turn == mishap_at) mishap();
        world_stir();
        if (one_in(50)) engine_check(engine_of(random_below(world.size)));
    }
    for (int index = 0; index < CALLS; index++)
        each_rank(rank) CHECK(series.members[index][rank].has_ended);
}

/* How many living ranks it failed on. Each of them must have had this cause. */
static int failures_in(int index, Cause cause) {
    int count = 0;
    each_rank(rank) {
        Member *member = &series.members[index][rank];
        if (member->has_failed && !world.ranks[rank].has_stopped) {
            CHECK_EQUAL(member->cause, cause);
            count++;
        }
    }
    return count;
}

static int random_world_size(void) { return 2 + random_below(MOST_RANKS - 1); }

static void end_series(void) {
    each_rank(rank) CHECK(!engine_unread_failure(engine_of(rank)));
    each_rank(rank) CHECK(world.ranks[rank].has_stopped || !engine_of(rank)->unexpected.queues);
    world_end();
}

CASE(collectives_give_the_right_results_in_any_order, 100) {
    begin_series(1 + random_below(MOST_RANKS));
    run_series(NULL);
    for (int index = 0; index < CALLS; index++) CHECK(!failures_in(index, CAUSE_DESCRIBED));
    end_series();
}

static void kill_a_rank(void) { world_kill(random_below(world.size)); }

static void cut_a_link(void) { world_cut(0, 1 + random_below(world.size - 1)); }

CASE(after_a_loss_each_collective_is_right_or_fails, 200) {
    begin_series(random_world_size());
    run_series(one_in(3) ? cut_a_link : kill_a_rank);
    for (int index = 0; index < CALLS; index++) failures_in(index, CAUSE_PEER_GONE);
    end_series();
}

CASE(an_abort_fails_that_collective_and_no_other, 80) {
    begin_series(random_world_size());
    int aborted = random_below(CALLS);
    Member *aborter = &series.members[aborted][random_below(world.size)];
    aborter->aborts = true;
    run_series(NULL);
    for (int index = 0; index < CALLS; index++) {
        int failures = failures_in(index, CAUSE_DESCRIBED);
        if (index != aborted) CHECK_EQUAL(failures, 0);
        else if (aborter->call.algorithm != BROADCAST) CHECK_EQUAL(failures, world.size - 1);
    }
    end_series();
}

CASE(a_user_operation_that_fails_leaves_nobody_waiting, 60) {
    begin_series(random_world_size());
    series.tasks_fail = true;
    run_series(NULL);
    for (int index = 0; index < CALLS; index++) {
        Collective call = series.members[index][0].call;
        bool has_owner_steps = call.is_user_operation || call.algorithm == OBJECT_ALLREDUCE;
        CHECK(!failures_in(index, CAUSE_DESCRIBED) || has_owner_steps);
    }
    end_series();
}

CASE(counts_that_differ_fail_a_reduction, 60) {
    begin_series(random_world_size());
    int odd = random_below(CALLS);
    each_rank(rank) series.members[odd][rank].call.algorithm = GATHERED_ALLREDUCE;
    if (one_in(2))
        each_rank(rank) series.members[odd][rank].call.algorithm = CHAINED_ALLREDUCE;
    series.members[odd][random_below(world.size)].call.count += ONE_OF(1, 10000);
    run_series(NULL);
    for (int index = 0; index < CALLS; index++)
        CHECK_EQUAL(failures_in(index, CAUSE_TRUNCATED), index == odd ? world.size : 0);
    end_series();
}

/* A call that had returned by then leaves the report to a later call, or to the exit. */
CASE(calls_that_differ_are_reported_and_leave_nobody_waiting, 200) {
    begin_series(random_world_size());
    int odd = random_below(CALLS), reports = 0;
    Collective *call = &series.members[odd][random_below(world.size)].call;
    if (one_in(2)) call->root = (call->root + 1) % world.size;
    else call->algorithm = (call->algorithm + 1 + random_below(ALGORITHMS - 1)) % ALGORITHMS;
    run_series(NULL);
    for (int index = odd; index < CALLS; index++) reports += failures_in(index, CAUSE_CALLS_DIFFER);
    each_rank(rank) {
        Failure *unread = engine_unread_failure(engine_of(rank));
        reports += unread != NULL;
        failure_release(unread);
    }
    CHECK(reports > 0);
    world_end();
}

CASE(ranks_that_each_wait_for_the_other_as_root_are_told_so, 10) {
    world_begin(2);
    Part *parts[2];
    each_rank(rank)
        parts[rank] =
            part_start(context_of(rank), (Collective){BROADCAST, 1 - rank, 16, .count = 1});
    each_rank(rank) {
        world_wait(parts[rank]->request);
        Failure *failure = parts[rank]->request->failure;
        CHECK(failure && failure->cause == CAUSE_CALLS_DIFFER);
        CHECK_EQUAL(failure->ours.rank + failure->theirs.rank, 1);
        part_free(parts[rank]);
    }
    world_end();
}

CASE(a_schedule_that_is_released_early_lets_go_of_its_buffers_and_its_peers, 100) {
    world_begin(random_world_size());
    Collective call = random_collective(world.size);
    Part *parts[MOST_RANKS];
    each_rank(rank) parts[rank] = part_start(context_of(rank), call), world_stir();
    part_free(parts[0]);
    for (bool has_worked = true; has_worked;) {
        world_let_time_pass();
        has_worked = false;
        for (int rank = 1; rank < world.size; rank++)
            if (parts[rank]->request->run->paused)
                part_take_owner_step(parts[rank]), has_worked = true;
    }
    for (int rank = 1; rank < world.size; rank++) {
        CHECK(parts[rank]->request->done);
        CHECK(parts[rank]->request->failure || part_is_right(parts[rank]));
        part_free(parts[rank]);
    }
    world_end();
}

CASE(a_rank_that_has_no_memory_for_scratch_tells_the_others, 10) {
    world_begin(2);
    Step steps[][2] = {{{STEP_SCRATCH, -1, .pieces = 1 << 30}, {STEP_SEND, -1, .peer = 1}},
                       {{STEP_RECEIVE, .peer = 0}, {.action = STEP_WAIT}}};
    Schedule schedules[2];
    Request *requests[2];
    char bytes[2];
    refuse_allocations_from(1 << 30);
    each_rank(rank) {
        schedules[rank] = (Schedule){"the call", steps[rank], 2, .temporaries = 1, .signature = 1};
        ScheduleRun *run = schedule_run_new(&schedules[rank], 1);
        run->slots[0].buffer = buffer_over(&bytes[rank], 1);
        requests[rank] = schedule_start(context_of(rank), run);
        world_stir();
    }
    refuse_allocations_from(0);
    world_wait(requests[1]);
    CHECK(requests[1]->failure && requests[1]->failure->reporter == 0);
    each_rank(rank) expect_failure(requests[rank], CAUSE_NO_MEMORY);
    world_end();
}

CASE(a_skipped_call_keeps_the_sequence_and_finds_a_mismatch, 10) {
    world_begin(2);
    int64_t sequence;
    Call skipped = {.signature = 1 << 30};
    each_rank(rank) CHECK(!collective_skip(context_of(rank), skipped, &sequence) && sequence == 0);
    Part *barrier = part_start(context_of(0), (Collective){.algorithm = BARRIER, .unit = 16});
    world_quiesce();
    Failure *failure = collective_skip(context_of(1), skipped, &sequence);
    CHECK(sequence == 1 && failure && failure->cause == CAUSE_CALLS_DIFFER);
    failure_release(failure);
    world_wait(barrier->request);
    CHECK(barrier->request->failure);
    part_free(barrier);
    world_end();
}

CASE(sequence_numbers_wrap, 10) {
    begin_series(random_world_size());
    each_rank(rank) context_of(rank)->collectives = INT32_MAX - CALLS / 2;
    run_series(NULL);
    for (int index = 0; index < CALLS; index++) CHECK(!failures_in(index, CAUSE_DESCRIBED));
    end_series();
}
