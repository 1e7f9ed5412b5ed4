/* Flow control: what a receiver holds for a sender, and what calls cost among many requests. */
#include "world.h"

static void add_held_bytes(const Message *message, void *total) {
    if (message->storage) *(int64_t *)total += message->header.size;
}

static int64_t held_bytes(int rank) {
    int64_t total = 0;
    engine_visit_unexpected(engine_of(rank), add_held_bytes, &total);
    return total;
}

static Request *send_number(int rank, int target, int tag, const int64_t *number) {
    Buffer buffer = buffer_over((char *)number, sizeof *number);
    return send_start(context_of(rank), &buffer, target, tag, 0);
}

static void expect_number(int rank, int source, int tag, int64_t expected) {
    int64_t number = -1;
    Buffer buffer = buffer_over((char *)&number, sizeof number);
    expect_success(receive_start(context_of(rank), RECEIVE, &buffer, source, tag));
    CHECK_EQUAL(number, expected);
}

CASE(a_receiver_holds_no_more_than_the_budget_and_any_receive_finds_its_message, 15) {
    enum { COUNT = 300 };
    world_begin(2);
    int64_t size = ONE_OF(2000, 30000, EAGER_LIMIT);
    for (int tag = 0; tag < COUNT; tag++) {
        send_and_forget(context_of(0), 1, tag, tag, size);
        world_stir();
    }
    world_let_time_pass();
    CHECK(BUDGET / 2 < held_bytes(1) && held_bytes(1) <= BUDGET);
    for (int tag = COUNT - 1; tag >= 0; tag--) expect_message(context_of(1), 0, tag, tag, size);
    world_end();
}

CASE(credit_comes_back_as_messages_are_received, 15) {
    world_begin(2);
    for (int round = 0; round < 100; round++) {
        int64_t size = ONE_OF(0, 20000, EAGER_LIMIT);
        Array *array = array_with(size, DENSE, round);
        Request *send = send_start(context_of(0), &array->buffer, 1, 0, 0);
        world_quiesce();
        CHECK(!send || send->done); /* it went eagerly */
        expect_success(send);
        expect_message(context_of(1), 0, 0, round, size);
        world_quiesce();
        array_free(array);
    }
    world_end();
}

/* Rank 0 sends until it is held back, and that send is returned. */
static Request *use_up_credit(int64_t *number) {
    for (;; ++*number) {
        Request *send = send_number(0, 1, 0, number);
        world_quiesce();
        if (send && !send->done) return send;
        expect_success(send);
    }
}

CASE(a_receiver_that_is_away_or_slow_lends_no_credit, 10) {
    world_begin(2);
    int64_t sent = 0, received = 0;
    Request *held = use_up_credit(&sent);
    bool is_away = one_in(2);
    if (is_away) expect_number(1, 0, 0, received++); /* this ends its last wait before a check */
    for (int checks = 0; checks < 5; checks++) {
        if (!is_away) expect_number(1, 0, 0, received++), world_quiesce();
        engine_check(engine_of(1));
    }
    world_quiesce();
    CHECK(!held->done && held_bytes(1) <= BUDGET);
    while (received <= sent) expect_number(1, 0, 0, received++);
    expect_success(held);
    world_end();
}

CASE(a_million_small_sends_each_way_complete_before_any_receive, 1) {
    enum { COUNT = 1000000 };
    world_begin(2);
    each_rank(rank) world.ranks[rank].sloth = 1;
    int64_t before = heap_bytes();
    for (int64_t number = 0; number < COUNT; number++) {
        Request *sends[] = {send_number(0, 1, 0, &number), send_number(1, 0, 0, &number)};
        expect_success(sends[0]), expect_success(sends[1]);
    }
    world_quiesce();
    CHECK(heap_bytes() - before < 2LL * COUNT * 512);
    for (int64_t number = 0; number < COUNT; number++)
        each_rank(rank) expect_number(rank, 1 - rank, 0, number);
    world_quiesce();
    CHECK(heap_bytes() - before < 16 << 20);
    world_end();
}

CASE(lent_credit_is_recovered, 5) {
    world_begin(2);
    for (int64_t number = 0; number < 5000; number++) expect_success(send_number(0, 1, 0, &number));
    CHECK(peer_of(1, 0)->extra_credit > 0);
    for (int64_t number = 0; number < 5000; number++) expect_number(1, 0, 0, number);
    for (int64_t number = 0; number < 5000; number++) {
        Request *send = send_number(0, 1, 0, &number);
        expect_number(1, 0, 0, number);
        expect_success(send);
    }
    int64_t sent = 0;
    Request *held = use_up_credit(&sent);
    CHECK(sent * ENVELOPE_COST <= BUDGET);
    for (int64_t number = 0; number <= sent; number++) expect_number(1, 0, 0, number);
    expect_success(held);
    world_end();
}

static int64_t processor_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int64_t cost_of_calls(void) {
    static uint64_t context_id = 100;
    int64_t least = INT64_MAX;
    for (int tries = 0; tries < 5; tries++) {
        int64_t began = processor_time();
        for (int64_t number = 0; number < 300; number++) {
            each_rank(rank) {
                Request *send = send_number(rank, 1 - rank, 0, &number);
                expect_number(1 - rank, ONE_OF(rank, ANY_SOURCE), 0, number);
                expect_success(send);
                Request *receive = receive_start(context_of(rank), RECEIVE, NULL, ANY_SOURCE, 0);
                request_cancel(receive);
                request_release(receive);
                context_release(world_context(rank, context_id++));
                engine_check(engine_of(rank));
            }
        }
        least = smaller(least, processor_time() - began);
    }
    return least;
}

/* A search through them would make each call some hundred times as slow. */
CASE(the_cost_of_a_call_does_not_grow_with_unrelated_requests, 1) {
    enum { COUNT = 20000 };
    world_begin(2);
    int64_t alone = cost_of_calls(), *numbers = malloc(2 * COUNT * sizeof *numbers);
    Request **requests = malloc(2 * COUNT * sizeof *requests);
    for (int index = 0; index < 2 * COUNT; index += 2) {
        Buffer in = buffer_over((char *)&numbers[index], 8), out = in;
        out.base += 8;
        requests[index] =
            receive_start(context_of(0), RECEIVE, &in, ONE_OF(1, ANY_SOURCE), 1 + index);
        request_detach(requests[index]);
        requests[index + 1] = send_start(context_of(0), &out, 1, 1 + index, SYNCHRONOUS);
    }
    world_quiesce();
    CHECK(cost_of_calls() < 10 * alone);
    for (int index = 0; index < 2 * COUNT; index++) request_cancel(requests[index]);
    world_quiesce();
    for (int index = 0; index < 2 * COUNT; index++) {
        CHECK(requests[index]->done && requests[index]->cancelled);
        request_release(requests[index]);
    }
    free(requests), free(numbers);
    world_end();
}
