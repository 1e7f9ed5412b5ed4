"""Under a launcher that tells nothing, ranks tell a finished peer from a dead one by themselves."""

import os
import random
import socket
import textwrap

import pytest
from launching import is_alive, wait_until

from mpiaio.runtime.bootstrap.manager_client import Unanswered
from mpiaio.runtime.bootstrap.pmi_client import PmiClient

START = """
import os, sys, time
from pathlib import Path
from mpiaio import MPI
from mpiaio.runtime import process
world = MPI.COMM_WORLD
rank = world.rank

def wait_for(condition):
    while not condition():
        time.sleep(0.01)

def error_of(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except MPI.Exception as error:
        return error
"""
LAYOUTS = pytest.mark.parametrize("nodes", ["aaaaa", "abcde"], ids=["one node", "five nodes"])


def program(text):
    return START + textwrap.dedent(text)


@LAYOUTS
def test_waiting_for_a_rank_that_finished_without_a_link_raises(bare_pmi, tmp_path, nodes):
    text = """
        if rank in (0, 1, 4):  # so neither 2 nor 3 is ever a neighbour of 0 in the ring
            wait_for(Path("gone").exists)
            if rank == 0:
                for request in [world.irecv(source=2), world.irecv(source=3)]:
                    error = error_of(request.wait)
                    print(isinstance(error, MPI.ProcessFailed), "has finished" in str(error))
                world.send(None, 1), world.send(None, 4)
            else:
                world.recv(source=0)
    """
    job = bare_pmi(program(text), nodes)
    wait_until(lambda: not any(is_alive(job.ranks[rank].pid) for rank in (2, 3)), 60)
    (tmp_path / "gone").touch()
    results = [result.check() for result in job.finish()]
    assert (results[0].lines, job.aborted_with) == (["True True"] * 2, None)
    assert not job.requests & {"publish_name", "lookup_name"}


@LAYOUTS
def test_a_death_ends_the_job_though_both_neighbours_have_finished(bare_pmi, nodes):
    text = """
        if rank == 2:
            wait_for(lambda: process.world_peers()[0].has_links)  # the ring has closed again
            os.kill(os.getpid(), 9)
        elif rank == 0:
            time.sleep(600)
    """
    job = bare_pmi(program(text), nodes)
    assert f"rank 2 on {nodes[2]}" in job.finish()[0].stderr.replace(socket.gethostname(), nodes[2])
    assert job.aborted_with == 1


def test_a_rank_that_finishes_still_reports_a_death_that_it_has_seen(bare_pmi):
    text = """
        if rank == 1:
            os._exit(0)
        wait_for(lambda: process.job()._death)
    """
    job = bare_pmi(program(text), "aa")
    assert "rank 1 on" in job.finish()[0].stderr
    assert job.aborted_with == 1


def test_a_death_before_the_ring_is_complete_ends_the_job(bare_pmi):
    text = """
        import os
        from mpiaio.runtime.bootstrap.pmi import PmiJob
        if os.environ["PMI_RANK"] == "1":
            PmiJob.watch_ranks = lambda *_: os.kill(os.getpid(), 9)
        from mpiaio import MPI
    """
    job = bare_pmi(text, "abc")
    assert "rank 1 on" in job.finish()[0].stderr
    assert job.aborted_with == 1


def test_a_rank_says_goodbye_on_a_link_that_it_was_opening(bare_pmi):
    text = """
        from mpiaio.engine.control_thread import sleep
        from mpiaio.runtime import links
        connections, open_tcp = process.connections(), links.open_tcp

        async def open_slowly(*arguments):
            link = await open_tcp(*arguments)
            Path("answered").touch()
            while not connections._stopping:
                await sleep(0.01)
            await sleep(0.2)
            return link

        if rank == 0:
            links.open_tcp = open_slowly
            process.watch_peer(process.world_peers()[2])
            wait_for(Path("answered").exists)
        else:
            wait_for(lambda: process.world_peers()[0].gone or rank != 2)
            world.Create_group(world.group.Excl([0])).Barrier()
    """
    job = bare_pmi(program(text), "abcd")
    assert [result.check().stderr for result in job.finish()] == [""] * 4


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_END_JOBS", 1))))
def test_ranks_that_finish_at_about_one_time_call_nobody_dead(bare_pmi, seed):
    generator = random.Random(seed)
    nodes = generator.choices("abc", k=6)
    pauses = [generator.uniform(0, 0.02) for _ in nodes]
    job = bare_pmi(program(f"time.sleep({pauses}[rank])"), nodes)
    assert [result.check().stderr for result in job.finish()] == [""] * 6


@pytest.mark.parametrize(
    "ignored", [(), ("publish_name", "lookup_name")], ids=["refused", "ignored"]
)
def test_names_stay_on_their_node_if_the_launcher_does_not_carry_them(bare_pmi, ignored):
    text = """
        process.job()._client.seconds = 1
        if rank == 0:
            MPI.Publish_name("name", "port")
        else:
            process.job().names.are_carried  # so that the ranks wait for the launcher together
        world.Barrier()
        print(error_of(MPI.Lookup_name, "name") or MPI.Lookup_name("name"))
        world.Barrier()
        if rank == 0:
            MPI.Unpublish_name("name", "port")
    """
    owner, neighbour, far = (
        r.check() for r in bare_pmi(program(text), "aab", ignored=ignored).finish()
    )
    assert owner.lines == neighbour.lines == ["port"]
    assert "'name' is not published on this node, and the launcher carries no names" in far.stdout


def test_a_launcher_that_falls_silent_holds_no_rank(bare_pmi, tmp_path):
    text = """
        process.job()._client.seconds = 1
        print("ready", flush=True)
        wait_for(Path("silent").exists)
        if rank == 0:
            print(error_of(world.recv, source=2))  # whose address only the launcher has
            world.send(None, 1), world.send(None, 3)
        elif rank != 2:
            world.recv(source=0)
            world.send(None, 2)
        else:
            world.recv(source=1), world.recv(source=3)
            world.Abort(7)
    """
    job = bare_pmi(program(text), "aaaa")
    assert [rank.line() for rank in job.ranks] == ["ready"] * 4
    job.is_silent = True
    (tmp_path / "silent").touch()
    results = job.finish()
    assert "the launcher has not answered the PMI request get within 1 s" in results[0].stdout
    assert results[2].status == 7


def test_a_late_reply_is_not_taken_for_that_of_a_later_request():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=job\n")
        client = PmiClient(ours, 0, 2, 0.01)
        for _ in range(2):
            with pytest.raises(Unanswered):
                client.get(1, "card")
        assert theirs.recv(4096).count(b"cmd=get ") == 1
        theirs.sendall(b"cmd=get_result rc=0 value=1.bGF0ZQ\n")
        with pytest.raises(Unanswered):
            client.get(0, "card")
        assert b"key=card-0.0" in theirs.recv(4096)
