/* Agreements through deaths, revocation, and wildcard receives that a death stalls. */
#include "core/schedule.h"
#include "world.h"

enum { OWN, RESULT, ROUNDS = 3, AGREEMENT_ID = 32 };

typedef struct Voter {
    Context *context;
    Step steps[64];
    Schedule schedule;
    Request *request;
    int round;
    uint64_t own, results[ROUNDS];
} Voter;

static Voter voters[MOST_RANKS];

static void bitwise_or(const char *left, const char *right, char *out, int64_t nbytes) {
    for (int64_t at = 0; at < nbytes; at++) out[at] = left[at] | right[at];
}

static void add(Voter *voter, Step step) { voter->steps[voter->schedule.count++] = step; }

/* Up a chain and down again, or through rank 0. */
static void write_allreduce(Voter *voter, int rank, int source, bool is_chain) {
    int parent = is_chain ? rank - 1 : 0;
    int first = rank + 1, end = is_chain ? smaller(rank + 2, world.size) : rank ? 0 : world.size;
    add(voter, (Step){STEP_COPY, RESULT, .operand = source});
    for (int child = first; child < end; child++)
        add(voter, (Step){STEP_RECEIVE_REDUCE, RESULT, child, .operand = RESULT});
    if (rank) {
        add(voter, (Step){STEP_SEND, RESULT, .peer = parent});
        add(voter, (Step){.action = STEP_WAIT});
        add(voter, (Step){STEP_RECEIVE, RESULT, .peer = parent});
        add(voter, (Step){.action = STEP_WAIT});
    }
    for (int child = first; child < end; child++)
        add(voter, (Step){STEP_SEND, RESULT, .peer = child});
    add(voter, (Step){.action = STEP_WAIT});
}

static void begin_voters(int size) {
    world_begin(size);
    bool is_chain = one_in(2);
    each_rank(rank) {
        Voter *voter = &voters[rank];
        *voter = (Voter){.context = world_context(rank, AGREEMENT_ID), .own = 1u << rank};
        voter->schedule = (Schedule){"Agree", voter->steps, .signature = 1 << 10, .exact = true};
        write_allreduce(voter, rank, OWN, is_chain);
        add(voter, (Step){.action = STEP_PROPOSE});
        write_allreduce(voter, rank, RESULT, is_chain);
    }
}

static void start_vote(Voter *voter) {
    ScheduleRun *run = schedule_run_new(&voter->schedule, 2);
    run->slots[OWN] = (Slot){buffer_over((char *)&voter->own, 8), .count = 1};
    run->slots[RESULT] = (Slot){buffer_over((char *)&voter->results[voter->round], 8), .count = 1};
    run->kernel = bitwise_or, run->unit = 8, run->survives = true;
    voter->request = schedule_start(voter->context, run);
}

/* False once the rank has left: after its last round it may free the context, or finish. */
static bool take_step(int rank) {
    Voter *voter = &voters[rank];
    if (voter->request && voter->request->done) {
        CHECK(!voter->request->failure || world.ranks[rank].has_died);
        voter->round += !voter->request->failure;
        request_release(voter->request);
        voter->request = NULL;
    }
    if (!voter->context) return false;
    if (voter->request || one_in(2)) return true;
    if (voter->round < ROUNDS && !world.ranks[rank].has_died) {
        start_vote(voter);
        return true;
    }
    context_release(voter->context);
    voter->context = NULL;
    if (!world.ranks[rank].has_died && one_in(2)) world_finish(rank);
    return false;
}

CASE(all_that_return_from_an_agreement_have_one_result, 1500) {
    begin_voters(1 + random_below(MOST_RANKS));
    int deaths = random_below(world.size), rarity = ONE_OF(3, 10, 40);
    for (int turns = 0, active = 1; active; turns++) {
        CHECK(turns < 5000);
        active = 0;
        each_rank(rank) active += take_step(rank);
        world_stir();
        if (turns % 100 == 99) world_let_time_pass();
        int victim = one_in(2) ? random_below(world.size) : 0; /* or else the coordinator */
        while (victim < world.size - 1 && world.ranks[victim].has_stopped) victim++;
        if (deaths && one_in(rarity) && !world.ranks[victim].has_stopped)
            world_kill(victim), deaths--;
    }
    each_rank(rank) {
        CHECK(voters[rank].round == ROUNDS || world.ranks[rank].has_died);
        for (int round = 0; round < voters[rank].round; round++)
            each_rank(other) {
                if (round >= voters[other].round) continue;
                CHECK_EQUAL(voters[rank].results[round], voters[other].results[round]);
                CHECK(voters[rank].results[round] & voters[other].own);
            }
    }
    world_end();
}

CASE(stopping_ends_an_agreement_that_recovers, 30) {
    begin_voters(3);
    world_kill(2);
    int waiter = random_below(2);
    start_vote(&voters[waiter]);
    world_let_time_pass();
    CHECK(!voters[waiter].request->done);
    world_kill(waiter);
    expect_failure(voters[waiter].request, CAUSE_STOPPED);
    each_rank(rank) context_release(voters[rank].context);
    world_end();
}

CASE(a_revocation_ends_all_that_waits_even_if_its_sender_dies, 200) {
    world_begin(4);
    Array *array = array_with(200000, random_shape(), 1);
    Context *other = world_context(1, AGREEMENT_ID);
    Request *untouched = receive_start(other, RECEIVE, NULL, 2, 0);
    Request *requests[] = {
        receive_start(context_of(1), ONE_OF(RECEIVE, PROBE), NULL, 2, 0),
        receive_start(context_of(2), ONE_OF(RECEIVE, MATCHED_PROBE), NULL, 3, ANY_TAG),
        send_start(context_of(3), &array->buffer, 1, 5, ONE_OF(0, SYNCHRONOUS)),
        send_start(context_of(1), &(Buffer){0}, 1, 5, SYNCHRONOUS),
    };
    world_stir();
    context_revoke(context_of(0));
    while (!(context_of(1)->is_revoked || context_of(2)->is_revoked || context_of(3)->is_revoked))
        world_stir();
    if (one_in(2)) world_kill(0);
    for (int index = 0; index < LENGTH(requests); index++)
        expect_failure(requests[index], CAUSE_REVOKED);
    expect_failure(send_start(context_of(1), &(Buffer){0}, 2, 0, 0), CAUSE_REVOKED);
    expect_failure(probe_now(context_of(1), PROBE, ANY_SOURCE, ANY_TAG), CAUSE_REVOKED);
    CHECK(!untouched->done);
    request_release(untouched);
    context_release(other);
    array_free(array);
    world_end();
}

CASE(a_context_that_is_made_after_the_notice_is_revoked_too, 20) {
    world_begin(2);
    Context *first = world_context(0, AGREEMENT_ID);
    context_revoke(first);
    world_quiesce();
    Context *late = world_context(1, AGREEMENT_ID);
    CHECK(late->is_revoked && !context_of(1)->is_revoked);
    context_release(first), context_release(late);
    world_end();
}

static bool is_stalled(Request *receive) {
    Failure *failure = receive_stall(receive);
    failure_release(failure);
    return failure != NULL;
}

CASE(a_stalled_receive_keeps_its_place_until_the_death_is_acknowledged, 40) {
    world_begin(3);
    peer_set_job_continues(peer_of(0, 0));
    Context *context = world_context(0, AGREEMENT_ID), *sender = world_context(1, AGREEMENT_ID);
    Owner owner = {0};
    Request *first, *second;
    CHECK(receive_start_adopted(context, NULL, ANY_SOURCE, 0, true, &owner, &first));
    CHECK(receive_start_adopted(context, NULL, ANY_SOURCE, 0, true, &owner, &second));
    Request *directed = receive_start(context, RECEIVE, NULL, 2, 0);
    world_kill(2);
    expect_failure(directed, CAUSE_PEER_GONE);
    world_quiesce();
    CHECK(world.ranks[0].stalled_events && is_stalled(first) && !owner.events);
    receive_forbid_stall(second);
    CHECK(second->done && second->failure && !first->done);
    context_acknowledge(context, 2);
    CHECK(!is_stalled(first));
    Request *later = receive_start(context, RECEIVE, NULL, ANY_SOURCE, 0);
    send_and_forget(sender, 0, 0, 1, 10);
    world_let_time_pass();
    CHECK(first->done && !first->failure && !later->done);
    request_release(first), request_release(second), request_release(later);
    context_release(context), context_release(sender);
    world_end();
}
