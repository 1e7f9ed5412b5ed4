/* What random programs leave out: when sends end, overlapping buffers, and a lack of memory. */
#include "world.h"

enum { LARGE = 200000, TAG = 7 };

static Request *send_array(int from, int to, Array *array, int flags) {
    return send_start(context_of(from), &array->buffer, to, TAG, flags);
}

static Request *receive_array(int rank, int from, Array *array) {
    return receive_start(context_of(rank), RECEIVE, &array->buffer, from, TAG);
}

CASE(only_a_small_standard_send_ends_before_its_receive, 60) {
    world_begin(2);
    int64_t size = ONE_OF(0, 8, EAGER_LIMIT, EAGER_LIMIT + 1, 3 << 20);
    int flags = ONE_OF(0, SYNCHRONOUS), target = random_below(2);
    Array *array = array_with(size, random_shape(), 1);
    Request *send = send_array(0, target, array, flags);
    world_let_time_pass();
    CHECK_EQUAL(!send || send->done, !flags && size <= EAGER_LIMIT);
    expect_message(context_of(target), 0, TAG, 1, size);
    expect_success(send);
    array_free(array);
    world_end();
}

CASE(an_unexpected_rendezvous_leaves_its_payload_with_the_sender, 10) {
    world_begin(2);
    Array *array = array_with(4 << 20, random_shape(), 1);
    int64_t before = heap_bytes();
    Request *send = send_array(0, 1, array, 0);
    world_let_time_pass();
    CHECK(heap_bytes() - before < 50000);
    expect_message(context_of(1), 0, TAG, 1, 4 << 20);
    expect_success(send);
    array_free(array);
    world_end();
}

CASE(a_cancelled_send_is_never_received, 40) {
    world_begin(2);
    int target = random_below(2);
    Array *array = array_with(ONE_OF(0, 8, LARGE), random_shape(), 1);
    Request *send = send_array(0, target, array, SYNCHRONOUS);
    send_and_forget(context_of(0), target, TAG, 2, 100);
    world_stir();
    request_cancel(send);
    if (one_in(2)) request_cancel(send);
    world_wait(send);
    CHECK(send->cancelled && !send->failure);
    request_release(send);
    expect_message(context_of(target), 0, TAG, 2, 100);
    array_free(array);
    world_end();
}

CASE(a_send_whose_cancel_races_a_give_back_is_either_cancelled_or_received, 150) {
    world_begin(2);
    Array *array = array_with(LARGE, random_shape(), 1);
    Request *send = send_array(0, 1, array, 0);
    world_quiesce();
    request_cancel(send);
    world_stir();
    Request *receive = receive_start(context_of(1), RECEIVE, NULL, 0, TAG);
    world_stir();
    receive_give_back(receive);
    request_release(receive);
    world_wait(send);
    if (send->cancelled) CHECK(!probe_now(context_of(1), PROBE, 0, TAG));
    else expect_message(context_of(1), 0, TAG, 1, LARGE);
    request_release(send);
    array_free(array);
    world_end();
}

/* The message has to survive being begun in one buffer after another. */
CASE(a_message_that_is_given_back_at_any_stage_stays_whole_and_first, 150) {
    world_begin(2);
    int64_t size = ONE_OF(40000, LARGE);
    send_and_forget(context_of(0), 1, TAG, 1, size);
    send_and_forget(context_of(0), 1, TAG, 2, 8);
    for (int times = 0; times < 4; times++) {
        Array *array = array_new(ONE_OF(size, size, 1000), random_shape());
        Request *receive = receive_array(1, ONE_OF(0, ANY_SOURCE), array);
        world_stir();
        receive_give_back(receive);
        request_release(receive);
        array_free(array);
    }
    expect_message(context_of(1), 0, TAG, 1, size);
    expect_message(context_of(1), 0, TAG, 2, 8);
    world_end();
}

CASE(values_of_another_type_are_refused_and_not_lost, 20) {
    world_begin(2);
    int64_t size = ONE_OF(8, LARGE);
    Array *sent = array_with(size, DENSE, 1), *wrong = array_new(size, DENSE);
    sent->buffer.contents = contents_of(5, 5), wrong->buffer.contents = contents_of(6, 6);
    Request *send = send_array(0, 1, sent, 0);
    world_stir();
    Request *receive = receive_array(1, 0, wrong);
    world_wait(receive);
    CHECK(array_holds(wrong, 0, 0));
    receive_give_back(receive);
    expect_failure(receive, CAUSE_CONTENTS_CLASH);
    expect_message(context_of(1), 0, TAG, 1, size);
    expect_success(send);
    array_free(sent), array_free(wrong);
    world_end();
}

/* ---- Overlap ---- */

CASE(a_receive_into_a_pending_sends_buffer_does_not_change_what_is_sent, 150) {
    world_begin(ONE_OF(1, 2, 3));
    int64_t size = ONE_OF(8, 40000, LARGE, 3 << 19);
    Array *arrays[MOST_RANKS];
    Request *sends[MOST_RANKS], *receives[MOST_RANKS];
    each_rank(rank) {
        int next = (rank + 1) % world.size, previous = (rank + world.size - 1) % world.size;
        arrays[rank] = array_with(size, random_shape(), rank);
        sends[rank] = send_array(rank, next, arrays[rank], ONE_OF(0, SYNCHRONOUS));
        world_stir();
        receives[rank] = receive_array(rank, previous, arrays[rank]);
        world_stir();
    }
    each_rank(rank) expect_success(sends[rank]), expect_success(receives[rank]);
    each_rank(rank) {
        CHECK(array_holds(arrays[rank], (rank + world.size - 1) % world.size, size));
        array_free(arrays[rank]);
    }
    world_end();
}

CASE(a_send_from_a_pending_receives_buffer_sends_the_old_values_or_fails, 200) {
    world_begin(2);
    int64_t size = ONE_OF(8, 40000, LARGE);
    int source = random_below(2), target = random_below(2);
    Array *array = array_with(size, random_shape(), 1);
    Request *receive = receive_array(0, source, array);
    request_detach(receive);
    bool comes_first = one_in(2);
    if (comes_first) send_and_forget(context_of(source), 0, TAG, 2, size);
    world_stir();
    Request *send = send_start(context_of(0), &array->buffer, target, TAG + 1, 0);
    if (!comes_first) send_and_forget(context_of(source), 0, TAG, 2, size);
    world_stir();
    if (send && send->failure) {
        CHECK(comes_first);
        expect_failure(send, CAUSE_OVERWRITTEN);
    } else {
        expect_message(context_of(target), 0, TAG + 1, 1, size);
        expect_success(send);
    }
    world_wait(receive);
    request_unreserve(receive); /* the program has seen it end, and may pass the values on */
    send = send_array(0, 1, array, 0);
    expect_message(context_of(1), 0, TAG, 2, size);
    expect_success(send), expect_success(receive);
    array_free(array);
    world_end();
}

/* The self transport delivers while it sends, and so while `send_start` is still running. */
CASE(a_payload_that_lands_as_a_send_starts_does_not_change_that_send, 10) {
    world_begin(2);
    Array *first = array_new(2 << 20, DENSE), *second = array_with(LARGE, DENSE, 1);
    Request *receives[] = {receive_array(0, 0, first), receive_array(0, 0, second)};
    request_detach(receives[1]);
    send_and_forget(context_of(0), 0, TAG, 2, 2 << 20);
    send_and_forget(context_of(0), 0, TAG, 3, LARGE);
    Request *send = send_array(0, 1, second, 0);
    if (send->failure) {
        expect_failure(send, CAUSE_OVERWRITTEN);
    } else {
        expect_message(context_of(1), 0, TAG, 1, LARGE);
        expect_success(send);
    }
    expect_success(receives[0]), expect_success(receives[1]);
    CHECK(array_holds(first, 2, 2 << 20) && array_holds(second, 3, LARGE));
    array_free(first), array_free(second);
    world_end();
}

CASE(columns_of_one_matrix_are_not_taken_to_overlap, 10) {
    world_begin(1);
    enum { ROWS = 20000 };
    int64_t (*matrix)[2] = malloc(ROWS * sizeof *matrix);
    for (int row = 0; row < ROWS; row++) matrix[row][0] = row, matrix[row][1] = -1;
    Typerep column = {.size = 8, .extent = 16, .high = 8};
    Buffer left = {(char *)&matrix[0][0], ROWS * 8, .typerep = &column}, right = left;
    right.base += 8;
    Request *send = send_start(context_of(0), &left, 0, TAG, 0);
    refuse_allocations_from(ROWS); /* a copy would fail */
    expect_success(receive_start(context_of(0), RECEIVE, &right, 0, TAG));
    expect_success(send);
    refuse_allocations_from(0);
    for (int row = 0; row < ROWS; row++) CHECK(matrix[row][0] == row && matrix[row][1] == row);
    free(matrix);
    world_end();
}

CASE(a_message_that_there_is_no_memory_for_fails_only_its_receive, 10) {
    world_begin(2);
    send_and_forget(context_of(0), 1, TAG, 1, 3 << 20);
    send_and_forget(context_of(0), 1, TAG, 2, LARGE);
    refuse_allocations_from(2 << 20);
    expect_failure(receive_start(context_of(1), RECEIVE, NULL, 0, TAG), CAUSE_NO_MEMORY);
    refuse_allocations_from(0);
    expect_message(context_of(1), 0, TAG, 2, LARGE);
    world_end();
}

CASE(a_receive_fails_if_there_is_no_memory_to_protect_a_send, 8) {
    world_begin(2);
    Array *array = array_with(3 << 20, random_shape(), 1);
    Request *send = send_array(0, 1, array, 0);
    send_and_forget(context_of(1), 0, TAG, 2, ONE_OF(8, LARGE));
    world_stir();
    refuse_allocations_from(2 << 20);
    expect_failure(receive_array(0, 1, array), CAUSE_NO_MEMORY);
    refuse_allocations_from(0);
    expect_message(context_of(1), 0, TAG, 1, 3 << 20);
    expect_success(send);
    array_free(array);
    world_end();
}

/* ---- Contexts ---- */

CASE(a_message_waits_for_its_context_to_be_made, 20) {
    world_begin(2);
    int64_t size = random_size();
    Context *early = world_context(0, 5);
    send_and_forget(early, 1, TAG, 1, size);
    context_release(early);
    world_let_time_pass();
    Context *late = world_context(1, 5);
    expect_message(late, 0, TAG, 1, size);
    context_release(late);
    world_end();
}

/* A pending send keeps its context open, so only one of the two sends. */
static void send_on_a_context_and_free_it(uint64_t id) {
    Context *contexts[] = {world_context(0, id), world_context(1, id)};
    int sender = random_below(2), freed_at = random_below(4);
    for (int count = 0; count < 4; count++) {
        send_and_forget(contexts[sender], 1 - sender, TAG, 1, random_size());
        if (count == freed_at) context_release(contexts[1 - sender]);
        world_stir();
    }
    context_release(contexts[sender]);
}

CASE(messages_on_freed_contexts_leave_nothing_behind, 5) {
    world_begin(2);
    int64_t before = heap_bytes();
    for (int id = 100; id <= 400; id++) {
        send_on_a_context_and_free_it(id);
        if (id % 10 == 0) world_quiesce(); /* or the pools would grow to hold a backlog */
    }
    each_rank(rank)
        CHECK(!engine_of(rank)->unexpected.queues && !engine_of(rank)->pending_rts.queues);
    CHECK(heap_bytes() - before < 200000);
    world_end();
}

CASE(a_synchronous_send_to_a_freed_context_can_be_cancelled, 20) {
    world_begin(2);
    Context *sender = world_context(0, 5), *receiver = world_context(1, 5);
    Request *send = send_start(sender, &(Buffer){0}, 1, TAG, SYNCHRONOUS);
    world_stir();
    context_release(receiver);
    world_let_time_pass();
    CHECK(!send->done);
    request_cancel(send);
    world_wait(send);
    CHECK(send->cancelled);
    request_release(send);
    context_release(sender);
    world_end();
}

CASE(discarding_a_contexts_messages_completes_their_sends, 20) {
    world_begin(2);
    Array *array = array_with(random_size(), random_shape(), 1);
    Request *send = send_array(0, 1, array, ONE_OF(0, SYNCHRONOUS));
    world_quiesce();
    context_discard_messages(context_of(1));
    expect_success(send);
    CHECK(!probe_now(context_of(1), PROBE, ANY_SOURCE, ANY_TAG));
    array_free(array);
    world_end();
}

CASE(the_ids_of_freed_contexts_take_bounded_memory, 1) {
    world_begin(1);
    int64_t before = heap_bytes();
    for (int id = 100; id < 300000; id++) context_release(world_context(0, id));
    CHECK(heap_bytes() - before < 3 << 20);
    CHECK(context_is_closed(engine_of(0), 290000) && !context_is_closed(engine_of(0), 300000));
    world_end();
}

static void count_visit(void *owner, void *visits) { *(int *)visits += owner != NULL; }

static int owners_in(Context *context) {
    int visits = 0;
    engine_visit_owners(engine_of(0), context, count_visit, &visits);
    return visits;
}

CASE(owners_are_listed_by_context_until_their_requests_end, 1) {
    world_begin(1);
    Context *contexts[] = {context_of(0), world_context(0, 5)};
    Request *receives[3];
    Owner owner = {0};
    for (int index = 0; index < LENGTH(receives); index++) {
        receives[index] = receive_start(contexts[index % 2], RECEIVE, NULL, 0, TAG);
        CHECK(request_adopt(receives[index], &owner));
    }
    CHECK(owners_in(contexts[0]) == 2 && owners_in(contexts[1]) == 1);
    Failure *failure = failure_new(CAUSE_DESCRIBED, "deadlock");
    for (int index = 0; index < LENGTH(receives); index++) {
        CHECK_EQUAL(owners_in(NULL), LENGTH(receives) - index);
        CHECK(receive_fail(receives[index], failure) && !receive_fail(receives[index], failure));
        world_take_events(0);
        CHECK_EQUAL(owner.events, index + 1);
        expect_failure(receives[index], CAUSE_DESCRIBED);
    }
    failure_release(failure);
    context_release(contexts[1]);
    world_end();
}

/* ---- Active messages ---- */

/* An abort notice is queued as a failed message when its handler runs, which shows the order. */
CASE(active_messages_keep_their_order_among_envelopes, 40) {
    enum { COUNT = 30 };
    world_begin(2);
    int target = random_below(2);
    int64_t sizes[COUNT];
    bool is_active[COUNT];
    for (int index = 0; index < COUNT; index++) {
        sizes[index] = random_size();
        if ((is_active[index] = one_in(2))) {
            size_t size = sizeof(Failure) + sizes[index] + 1;
            Failure *notice = allocate_record(size);
            memset(notice->text, 'a' + index, sizes[index]);
            Header header = {.context = context_of(0)->id, .tag = TAG};
            engine_lock(engine_of(0));
            send_active(peer_of(0, target), HANDLE_ABORT, header, notice, size);
            engine_unlock(engine_of(0));
            free(notice);
        } else {
            send_and_forget(context_of(0), target, TAG, index, sizes[index]);
        }
        world_stir();
    }
    for (int index = 0; index < COUNT; index++) {
        if (!is_active[index]) {
            expect_message(context_of(target), 0, TAG, index, sizes[index]);
            continue;
        }
        Request *receive = receive_start(context_of(target), RECEIVE, NULL, 0, TAG);
        world_wait(receive);
        CHECK(receive->failure);
        CHECK_EQUAL(strspn(receive->failure->text, (char[]){'a' + index, 0}), sizes[index]);
        request_release(receive);
    }
    world_end();
}
