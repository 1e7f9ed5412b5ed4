/* The real transports, with several threads of the program and the progress threads. */
#include <poll.h>
#include <unistd.h>

#include "collectives.h"
#include "core/window.h"
#include "threaded_job.h"

/* Defines a case for each transport between processes. */
#define ON_EACH_MEDIUM(name, seeds) \
    static void name(Medium medium); \
    CASE(name##_over_shared_memory, seeds) { name(SHARED_MEMORY); } \
    CASE(name##_over_tcp, seeds) { name(TCP); } \
    static void name(Medium medium)

#ifdef __SANITIZE_THREAD__ /* which is slow for each byte */
enum { LARGEST = 400000 };
#else
enum { LARGEST = 3 << 20 }; /* more than a ring or a TCP frame holds */
#endif

static Context *contexts[MOST_PROCESSES];

static void begin(int size, Medium medium) {
    job_begin(size, medium);
    for (int rank = 0; rank < size; rank++) contexts[rank] = job_context(rank, 1);
}

static void end(void) {
    for (int rank = 0; rank < job.size; rank++) context_release(contexts[rank]);
    job_end();
}

static Engine *engine_at(int rank) { return job.processes[rank].engine; }

/* So that frames come at every stage of falling asleep. */
static void dawdle(void) {
    if (one_in(20)) usleep(random_below(300));
    else
        for (int64_t spins = random_below(ONE_OF(1, 300)); spins > 0; spins--) cpu_relax();
}

/* ---- Waking ---- */

static void play_ping_pong(int rank, int thread) {
    for (int64_t round = 0; round < 200; round++) {
        int64_t ball = round;
        Buffer buffer = buffer_over((char *)&ball, sizeof ball);
        dawdle();
        if (round % 2 == rank) {
            complete(send_start(contexts[rank], &buffer, 1 - rank, thread, ONE_OF(0, SYNCHRONOUS)));
        } else {
            ball = -1;
            complete(receive_start(contexts[rank], RECEIVE, &buffer, 1 - rank, thread));
            CHECK_EQUAL(ball, round);
        }
    }
}

ON_EACH_MEDIUM(no_wake_up_is_lost, 8) {
    begin(2, medium);
    job_run(ONE_OF(1, 1, 2, 4), play_ping_pong);
    end();
}

/* ---- Traffic of all kinds ---- */

enum { ROUNDS = 25 };

static int64_t sizes[ROUNDS];

static void pass_round_the_ring(int rank, int thread) {
    for (int round = 0; round < ROUNDS; round++) {
        int distance = round % job.size; /* 0 is the self transport */
        int target = (rank + distance) % job.size, source = (rank + job.size - distance) % job.size;
        int64_t size = sizes[round];
        int tag = thread * ROUNDS + round;
        Array *out = array_with(size, one_in(8) ? CHAINED : random_shape(), tag * 8 + rank);
        Request *send =
            send_start(contexts[rank], &out->buffer, target, tag, ONE_OF(0, SYNCHRONOUS));
        if (send && one_in(4)) {
            request_release(send);
            array_blank(out);
            send = NULL;
        }
        for (bool is_last = false; !is_last;) {
            Array *in = array_new(size, random_shape());
            Request *receive = receive_start(contexts[rank], RECEIVE, &in->buffer,
                                             ONE_OF(source, ANY_SOURCE), tag);
            if (one_in(2)) request_detach(receive);
            dawdle();
            if ((is_last = !one_in(3))) {
                complete(receive);
                CHECK(array_holds(in, tag * 8 + source, size));
            } else {
                receive_give_back(receive);
                request_release(receive);
            }
            array_free(in);
        }
        complete(send);
        array_free(out);
    }
}

ON_EACH_MEDIUM(threads_exchange_messages_of_all_kinds, 4) {
    begin(ONE_OF(2, 2, 3, 4), medium);
    for (int round = 0; round < ROUNDS; round++)
        sizes[round] = one_in(ROUNDS) ? LARGEST : one_in(4) ? 200000 : random_size();
    job_run(ONE_OF(1, 3), pass_round_the_ring);
    end();
}

static void flood_and_then_receive(int rank, int thread) {
    for (int pass = 0; pass < 2; pass++)
        for (int64_t number = 0; number < 1500; number++) { /* the budget takes under half */
            int64_t value = pass ? -1 : number;
            Buffer buffer = buffer_over((char *)&value, sizeof value);
            complete(pass ? receive_start(contexts[rank], RECEIVE, &buffer, 1 - rank, thread)
                          : send_start(contexts[rank], &buffer, 1 - rank, thread, 0));
            CHECK_EQUAL(value, number);
        }
}

ON_EACH_MEDIUM(the_timer_frees_senders_that_starve_each_other, 2) {
    begin(2, medium);
    job_run(1, flood_and_then_receive);
    end();
}

/* ---- Collectives ---- */

static Collective calls[ROUNDS];

/* False if it has failed. */
static bool run_collective(Context *context, Collective call) {
    Part *part = part_start(context, call);
    Request *request = part->request;
    int is_ready = false;
    if (request_adopt(request, &is_ready)) {
        while (block_until(context->engine, &is_ready), !load_acquire(&request->done)) {
            store_release(&is_ready, false);
            part_take_owner_step(part);
        }
    }
    bool has_failed = request->failure;
    CHECK(has_failed ? request->failure->cause == CAUSE_PEER_GONE : part_is_right(part));
    part_free(part);
    return !has_failed;
}

static void run_collectives(int rank, int thread) {
    Context *context = job_context(rank, 2 + thread);
    for (int round = 0; round < ROUNDS; round++) {
        dawdle();
        CHECK(run_collective(context, calls[round]));
    }
    context_release(context);
}

ON_EACH_MEDIUM(threads_run_collectives_on_their_own_contexts, 4) {
    begin(ONE_OF(2, 3, 4), medium);
    for (int round = 0; round < ROUNDS; round++) calls[round] = random_collective(job.size);
    job_run(ONE_OF(1, 2), run_collectives);
    end();
}

static void run_collectives_until_a_death(int rank, int thread) {
    (void)thread;
    int lifetime = rank == 0 ? random_below(ROUNDS) : ROUNDS;
    for (int round = 0; round < lifetime; round++) run_collective(contexts[rank], calls[round]);
    if (rank == 0) {
        Part *last = part_start(contexts[0], calls[lifetime]);
        dawdle();
        job_kill(0);
        part_free(last);
    } else {
        CHECK(!run_collective(contexts[rank], (Collective){.algorithm = BARRIER, .unit = 16}));
    }
}

ON_EACH_MEDIUM(a_death_wakes_those_who_wait_in_collectives, 6) {
    begin(ONE_OF(2, 3, 4), medium);
    for (int round = 0; round < ROUNDS; round++) calls[round] = random_collective(job.size);
    job_run(1, run_collectives_until_a_death);
    end();
}

/* ---- While the program is away. One thread acts for all ranks, and waits only for the last. ----
 */

ON_EACH_MEDIUM(a_large_message_moves_while_either_side_is_away, 10) {
    begin(2, medium);
    for (int round = 0; round < 4; round++) {
        int64_t size = ONE_OF(200000, 200000, LARGEST);
        Array *out = array_with(size, random_shape(), round), *in = array_new(size, random_shape());
        bool sends_first = one_in(2), sender_waits = one_in(2);
        Request *send = sends_first ? send_start(contexts[0], &out->buffer, 1, 0, 0) : NULL;
        dawdle();
        Request *receive = receive_start(contexts[1], RECEIVE, &in->buffer, 0, 0);
        request_detach(receive);
        if (!sends_first) send = send_start(contexts[0], &out->buffer, 1, 0, 0);
        complete(sender_waits ? send : receive);
        complete(sender_waits ? receive : send);
        CHECK(array_holds(in, round, size));
        array_free(out), array_free(in);
    }
    end();
}

ON_EACH_MEDIUM(frames_that_came_before_their_link_was_attached_are_answered, 10) {
    Link *links[2];
    begin(2, NO_LINKS);
    link_pair(medium, links);
    job_attach(0, 1, links[0]);
    Request *send = send_start(contexts[0], &(Buffer){0}, 1, 0, SYNCHRONOUS);
    request_cancel(send);
    usleep(random_below(5000)); /* for the other's progress thread to fall asleep */
    job_attach(1, 0, links[1]);
    wait_for(send);
    CHECK(send->cancelled);
    request_release(send);
    end();
}

ON_EACH_MEDIUM(a_collective_goes_on_while_all_ranks_but_one_are_away, 10) {
    begin(ONE_OF(2, 3, 4), medium);
    for (int round = 0; round < 5; round++) {
        Collective call = random_collective(job.size);
        call.algorithm = ONE_OF(BARRIER, BROADCAST, CHAINED_ALLREDUCE, GATHERED_ALLREDUCE);
        call.is_user_operation = false;
        Part *parts[MOST_PROCESSES];
        int first = random_below(job.size);
        for (int rank = 0; rank < job.size; rank++) {
            parts[rank] = part_start(contexts[rank], call);
            request_detach(parts[rank]->request);
            dawdle();
        }
        for (int turn = 0; turn < job.size; turn++) {
            Part *part = parts[(first + turn) % job.size];
            block_until(part->request->engine, &part->request->done);
            CHECK(!part->request->failure && part_is_right(part));
            part_free(part);
        }
    }
    end();
}

ON_EACH_MEDIUM(an_owner_that_must_go_on_is_told_while_the_program_is_away, 10) {
    begin(2, medium);
    struct pollfd watched = {engine_event_descriptor(engine_at(1)), POLLIN, 0};
    for (int round = 0; round < 20; round++) {
        int has_ended = false;
        Request *receive = receive_start(contexts[1], RECEIVE, NULL, 0, 0);
        CHECK(request_adopt(receive, &has_ended));
        request_continue(receive);
        dawdle();
        complete(send_start(contexts[0], &(Buffer){0}, 1, 0, 0));
        CHECK(poll(&watched, 1, -1) == 1 && read(watched.fd, &(uint64_t){0}, 8) == 8);
        take_events(engine_at(1));
        CHECK(has_ended && !receive->failure);
        request_release(receive);
    }
    end();
}

/* ---- Windows ---- */

enum { COUNTERS = 2048, ADDITIONS = 30 };

static Window *windows[MOST_PROCESSES];
static struct {
    uint64_t summed[COUNTERS]; /* by accumulates, with no lock */
    uint64_t guarded;          /* by a get and a put, under an exclusive lock */
} counters[MOST_PROCESSES];

/* Ranks 0 and 1 map each other's parts. */
static bool maps(int rank, int target) { return rank == target || rank + target == 1; }

static Buffer place_of(int rank, int target, void *address, int64_t nbytes) {
    uintptr_t base = maps(rank, target) ? 0 : (uintptr_t)&counters[target];
    return buffer_over((char *)((uintptr_t)address - base), nbytes);
}

static void add_under_lock(int rank, int target) {
    uint64_t number, value;
    Buffer own = buffer_over((char *)&value, sizeof value);
    Buffer place = place_of(rank, target, &counters[target].guarded, sizeof value);
    LockTerms terms = {target, target + 1, .exclusive = true, .high = 1};
    if (one_in(3)) {
        Request *request = window_lock(windows[rank], &terms, &number);
        CHECK(window_withdraw(windows[rank], target, number));
        if (request) request_release(request);
    }
    complete(window_lock(windows[rank], &terms, &number));
    complete(window_access(windows[rank], target, &(Access){ACCESS_GET, place, .result = own}));
    value++;
    complete(window_access(windows[rank], target, &(Access){ACCESS_PUT, place, .data = own}));
    complete(window_unlock(windows[rank], target));
}

static void add_to_counters(int rank, int thread) {
    uint64_t ones[COUNTERS];
    for (int index = 0; index < COUNTERS; index++) ones[index] = 1;
    Access sum = {ACCESS_ACCUMULATE, .data = buffer_over((char *)ones, sizeof ones),
                  .kernel = find_kernel("SUM u8"), .unit = sizeof *ones};
    for (int round = 0; round < ADDITIONS * job.size; round++) {
        int target = round % job.size;
        if (thread == 0) add_under_lock(rank, target);
        sum.place = place_of(rank, target, counters[target].summed, sizeof ones);
        complete(window_access(windows[rank], target, &sum));
        if (one_in(4)) complete(window_flush(windows[rank], 0, job.size, one_in(2)));
    }
    complete(window_flush(windows[rank], 0, job.size, false));
}

ON_EACH_MEDIUM(no_update_of_a_window_is_lost_among_threads, 4) {
    ControlBlock *controls[MOST_PROCESSES];
    begin(3, medium);
    memset(counters, 0, sizeof counters);
    for (int rank = 0; rank < job.size; rank++)
        control_block_init(controls[rank] = allocate_record(control_block_size(3)), 3);
    for (int rank = 0; rank < job.size; rank++) {
        Window *window = windows[rank] = window_new(contexts[rank], false);
        for (int other = 0; other < job.size; other++)
            if (maps(rank, other))
                window_map(window, other, controls[other], (char *)&counters[other], true);
        window_attach(window, &(WindowArray){(char *)&counters[rank], .nbytes = sizeof *counters});
        window_open(window);
    }
    job_run(2, add_to_counters);
    for (int rank = 0; rank < job.size; rank++) window_free(windows[rank]);
    for (int rank = 0; rank < job.size; rank++) {
        CHECK_EQUAL(counters[rank].guarded, job.size * ADDITIONS);
        for (int index = 0; index < COUNTERS; index++)
            CHECK_EQUAL(counters[rank].summed[index], 2 * job.size * ADDITIONS);
        free(controls[rank]);
    }
    end();
}
