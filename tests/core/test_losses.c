/* Peers that finish or die, and an engine that stops, is forked or cannot be made. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake_transport.h"
#include "transport/transports.h"
#include "world.h"

static Request *post(int rank, int source) {
    return receive_start(context_of(rank), ONE_OF(RECEIVE, PROBE, MATCHED_PROBE), NULL, source, 0);
}

static void expect_text(Request *request, const char *text) {
    world_wait(request);
    CHECK(request->failure && strstr(request->failure->text, text));
    expect_failure(request, CAUSE_PEER_GONE);
}

CASE(a_receive_learns_of_the_death_of_a_peer_that_it_has_no_link_to, 20) {
    world_begin(3);
    Request *receive = post(0, 2);
    if (one_in(2)) world_let_time_pass();
    world_kill(2);
    expect_text(receive, "rank 2 of job job died");
    peer_set_trouble(peer_of(0, 2), "no route");
    expect_text(post(0, 2), "died, or cannot be reached: no route");
    expect_text(post(0, ANY_SOURCE), "died");
    expect_text(probe_now(context_of(0), PROBE, 2, 0), "died");
    expect_text(send_start(context_of(0), &(Buffer){0}, 2, 0, 0), "died");
    send_and_forget(context_of(1), 0, 0, 1, 100);
    expect_message(context_of(0), 1, 0, 1, 100);
    world_end();
}

CASE(all_that_a_finished_rank_sent_can_be_received, 60) {
    enum { COUNT = 12 };
    world_begin(2);
    int64_t sizes[COUNT];
    for (int tag = 0; tag < COUNT; tag++)
        send_and_forget(context_of(0), 1, tag, tag, sizes[tag] = random_size());
    Request *early = receive_start(context_of(1), RECEIVE, NULL, 0, 0);
    world_stir();
    world_finish(0);
    world_wait(early);
    CHECK(!early->failure && storage_holds(early->message->storage, 0, sizes[0]));
    request_release(early);
    for (int tag = 1; tag < COUNT; tag++) expect_message(context_of(1), 0, tag, tag, sizes[tag]);
    expect_text(post(1, 0), "has finished");
    CHECK(peer_state(peer_of(1, 0)).said_goodbye);
    CHECK(!probe_now(context_of(1), PROBE, 0, 0));
    world_end();
}

CASE(only_an_eager_send_to_a_finished_rank_succeeds, 30) {
    world_begin(2);
    world_finish(1);
    world_stir();
    expect_success(send_start(context_of(0), &(Buffer){0}, 1, 0, 0));
    expect_text(send_start(context_of(0), &(Buffer){0}, 1, 0, SYNCHRONOUS), "has finished");
    world_end();
}

CASE(a_wildcard_receive_is_stranded_once_all_others_have_finished, 30) {
    world_begin(2 + random_below(MOST_RANKS - 1));
    Request *receive = post(0, ANY_SOURCE);
    for (int rank = world.size - 1; rank > 0; rank--) {
        world_let_time_pass();
        CHECK(!world.ranks[0].stranded_events && !engine_stranded(engine_of(0)));
        world_finish(rank);
    }
    world_let_time_pass();
    CHECK(world.ranks[0].stranded_events && !receive->done && context_is_stranded(context_of(0)));
    CHECK_EQUAL(engine_stranded(engine_of(0)), world.size);
    Failure *failure = failure_new(CAUSE_PEER_GONE, "nobody is left");
    engine_fail_stranded(engine_of(0), failure);
    failure_release(failure);
    expect_text(receive, "nobody is left");
    world_end();
}

CASE(a_wildcard_receive_from_a_remote_group_fails_once_that_has_gone, 30) {
    world_begin(3);
    Context *remote =
        context_new(engine_of(0), 5, 0, 0, 2, (Peer *[]){peer_of(0, 1), peer_of(0, 2)});
    Request *receive = receive_start(remote, RECEIVE, NULL, ANY_SOURCE, 0);
    context_release(remote);
    world_finish(1);
    world_let_time_pass();
    CHECK(!receive->done);
    bool dies = one_in(2);
    if (dies) world_kill(2);
    else world_finish(2);
    expect_text(receive, dies ? "died" : "every possible sender has finished");
    world_end();
}

CASE(stopping_fails_what_is_pending_and_what_is_started_later, 30) {
    world_begin(2);
    Request *requests[] = {post(0, 0), post(0, 1), post(0, ANY_SOURCE),
                           send_start(context_of(0), &(Buffer){0}, 0, 1, SYNCHRONOUS),
                           send_start(context_of(0), &(Buffer){0}, 1, 1, SYNCHRONOUS)};
    world_stir();
    world_kill(0);
    for (int index = 0; index < LENGTH(requests); index++)
        expect_failure(requests[index], CAUSE_STOPPED);
    expect_failure(post(0, ONE_OF(0, 1, ANY_SOURCE)), CAUSE_STOPPED);
    expect_failure(send_start(context_of(0), &(Buffer){0}, ONE_OF(0, 1), 0, 0), CAUSE_STOPPED);
    world_end();
}

/* As when a server drops a client while their last messages are still on the way. */
CASE(a_released_peer_is_freed_with_its_last_link, 100) {
    const TransportTable *table = &FAKE_TRANSPORT;
    Engine *engines[2];
    Peer *peers[2];
    Link *links[2];
    fake_link_pair(&links[0], &links[1]);
    for (int side = 0; side < 2; side++) {
        engines[side] = engine_new(&table, 1);
        peers[side] = peer_new(engines[side], "other", 0, BUDGET);
        CHECK(!peer_attach(peers[side], links[side], NULL, false));
        Context *context = context_new(engines[side], 5 + side, 0, 0, 1, &peers[side]);
        for (int count = 0; count < 4; count++) send_and_forget(context, 0, 0, 1, random_size());
        context_release(context);
    }
    peer_release(peers[0]), peer_release(peers[1]);
    for (int64_t turns = random_below(30); turns > 0; turns--) engine_poll(engines[one_in(2)]);
    fake_link_cut(links[0]);
    for (int side = 0; side < 2; side++) {
        while (engine_poll(engines[side])) continue;
        CHECK(engine_next_event(engines[side]) == &links[side]->ended);
        table->free_link(links[side]);
        CHECK(!engines[side]->peers.first);
        engine_stop(engines[side]);
        engine_free(engines[side]);
    }
}

CASE(an_engine_that_lacks_descriptors_is_not_made_and_keeps_none, 1) {
    const TransportTable *tables[] = {&SHARED_MEMORY_TRANSPORT, &TCP_TRANSPORT};
    struct rlimit before;
    int lowest_free = dup(STDERR_FILENO);
    CHECK(close(lowest_free) == 0 && getrlimit(RLIMIT_NOFILE, &before) == 0);
    Engine *engine = NULL;
    for (int spare = 1; !engine; spare++) {
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + spare, before.rlim_max}));
        if ((engine = engine_new(tables, LENGTH(tables)))) engine_free(engine);
        else CHECK_EQUAL(errno, EMFILE);
        CHECK(dup(STDERR_FILENO) == lowest_free && close(lowest_free) == 0);
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
}

CASE(a_forked_child_takes_none_of_its_parents_messages, 3) {
    world_begin(2);
    send_and_forget(context_of(1), 0, 0, 1, 100);
    world_quiesce();
    engine_before_fork(engine_of(0));
    pid_t child = fork();
    engine_after_fork(engine_of(0), child == 0);
    if (child == 0) {
        Request *requests[] = {post(0, 1), post(0, ANY_SOURCE),
                               send_start(context_of(0), &(Buffer){0}, 1, 0, 0)};
        for (int index = 0; index < LENGTH(requests); index++)
            CHECK(requests[index] && requests[index]->done && requests[index]->failure);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    expect_message(context_of(0), 1, 0, 1, 100);
    world_end();
}
