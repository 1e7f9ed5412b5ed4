"""Spawn, Spawn_multiple and Get_parent."""

import asyncio
import os
import signal
import sys
import time

import pytest
from dynamic.other_jobs import info, program, spawn, tcp_sockets
from launching import is_alive, wait_until
from mpi_checks import raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD


@pytest.mark.mpiaio(ranks=2)
def test_children_talk_merge_and_leave():
    assert MPI.Comm.Get_parent() == MPI.COMM_NULL
    text = """
        assert parent.Get_name() == "MPI_COMM_PARENT" and parent == MPI.Comm.Get_parent()
        assert parent.allreduce(10 + world.rank) == 1
        with parent.Merge(high=True) as merged:
            merged.allgather(("child", world.rank))
            with merged.Split(merged.rank % 2) as half:
                half.allreduce(merged.rank)
        MPI.Comm(parent).Disconnect()
        assert MPI.Comm.Get_parent() == MPI.COMM_NULL
    """
    codes = []
    args = (sys.executable, ["-c", program(text)], 2) if world.rank else (None, None, -1)
    children = world.Spawn(*args, root=1, errcodes=codes)
    assert codes == [MPI.SUCCESS] * 2
    assert (children.size, children.remote_size) == (2, 2)
    assert children.allreduce(world.rank) == 21
    with children.Merge() as merged:
        everyone = merged.allgather(("parent", world.rank))
        assert everyone == [("parent", 0), ("parent", 1), ("child", 0), ("child", 1)]
        with merged.Split(merged.rank % 2) as half:
            assert half.allreduce(merged.rank) == 2 + 2 * world.rank
    children.Disconnect()
    assert children == MPI.COMM_NULL
    assert "MPIAIO_TRANSPORT" in os.environ or not tcp_sockets()


@pytest.mark.mpiaio(ranks=1)
def test_programs_get_their_own_hints(tmp_path):
    text = program("""
        numbers = [world.Get_attr(key) for key in (MPI.APPNUM, MPI.UNIVERSE_SIZE)]
        parent.gather([*numbers, os.getcwd(), os.getenv("A"), os.getenv("B"), sys.argv[1:]])
        parent.Disconnect()
    """)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_text(f"#!{sys.executable}\n{text}")
    (tmp_path / "bin/tool").chmod(0o755)
    (tmp_path / "child.py").write_text(text)
    words = ["a b", "$HOME", "'", ""]
    hints = [
        info(path=f"{tmp_path}/none:{tmp_path}/bin", env="\ufeffA=x=1 \r\n\r\nB=$A\r\n"),
        info(wdir=tmp_path, host="localhost"),
    ]
    codes = []
    commands = ["tool", tmp_path / "child.py"]
    children = world.Spawn_multiple(commands, [words, None], [1, 2], hints, errcodes=codes)
    universe = world.Get_attr(MPI.UNIVERSE_SIZE)
    assert children.gather(None, MPI.ROOT) == [
        [0, universe, os.getcwd(), "x=1 ", "$A", words],
        *[[1, universe, str(tmp_path), None, None, []]] * 2,
    ]
    children.Disconnect()
    assert codes == [[0], [0, 0]]
    assert "MPIAIO_TRANSPORT" in os.environ or not tcp_sockets()


@pytest.mark.mpiaio(ranks=2)
def test_failures_reach_every_parent(tmp_path):
    codes = []
    with raises_class(MPI.ERR_SPAWN, "no-such-program"):
        world.Spawn("no-such-program", maxprocs=2, errcodes=codes)
    assert codes == [MPI.ERR_SPAWN] * 2
    with raises_class(MPI.ERR_SPAWN, "last words") as caught:
        world.Spawn("sh", ["-c", "echo last words >&2; exit 7"])
    assert "status 7" in str(caught.value)
    with raises_class(MPI.ERR_SPAWN, "within 0.5 s"):
        world.Spawn("sh", ["-c", f"echo $$ > {tmp_path}/pid; exec sleep 99"], 1, info(timeout=0.5))
    if world.rank == 0:
        assert not is_alive(int((tmp_path / "pid").read_text()))
    for error_class, text, arguments in [
        (MPI.ERR_SPAWN, "/no/where", {"info": info(wdir="/no/where")}),
        (MPI.ERR_SPAWN, "-oops", {"info": info(host="-oops")}),
        (MPI.ERR_SPAWN, "limit", {"maxprocs": 10**12, "errcodes": []}),
        (MPI.ERR_SPAWN, "no process", {"maxprocs": 0}),
        (MPI.ERR_ARG, "-3", {"maxprocs": -3}),
        (MPI.ERR_ROOT, "2", {"root": 2}),
        (MPI.ERR_INFO_VALUE, "soon", {"info": info(timeout="soon")}),
        (MPI.ERR_INFO_VALUE, "=1", {"info": info(env="=1")}),
    ]:
        with raises_class(error_class, text):
            world.Spawn("true", **arguments)
    with pytest.raises(TypeError):
        world.Spawn(None if world.rank == 0 else "true")
    with pytest.raises(ValueError, match="2 items"):
        world.Spawn_multiple(["true"], [[], []])
    with raises_class(MPI.ERR_SPAWN, "over the limit"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("LONG", "x" * 100_000)
        world.Spawn_multiple(["true"] * 200)
    spawn("parent.Disconnect()", comm=world).Disconnect()


@pytest.mark.mpiaio(ranks=2)
def test_parents_outlive_their_children():
    children = spawn("parent.Dup(); world.rank or die(); time.sleep(99)", 2, world)
    copy = children.Dup()
    for call in (
        lambda: children.recv(source=1),
        lambda: children.recv(),
        children.iprobe,
        lambda: copy.ssend(1, 0),
        lambda: copy.allreduce(1),
        copy.Merge,
        children.Disconnect,
    ):
        with raises_class(MPI.ERR_PROC_FAILED):
            call()
    assert children == MPI.COMM_NULL
    assert world.allreduce(1) == 2


@pytest.mark.mpiaio(ranks=3)
def test_dead_member_fails_a_connection_attempt_on_every_rank():
    merged = spawn("parent.Merge(True).recv(); die()", comm=world).Merge()
    world.Barrier()
    world.rank or merged.send(None, 3)
    port = MPI.Open_port()
    for call, argument in [(merged.Spawn, "true"), (merged.Accept, port), (merged.Connect, port)]:
        for root in (0, 1, 3):
            with raises_class(MPI.ERR_PROC_FAILED, "died"):
                call(argument, root=root)
    world.Barrier()  # a root that finished would release the others too


@pytest.mark.mpiaio(ranks=1)
def test_child_that_finishes_at_once_has_not_died():
    children = spawn("world.rank and (time.sleep(0.5), parent.send('late', 0))", 2)
    assert children.recv() == "late"
    with raises_class(MPI.ERR_PROC_FAILED, "finished"):
        children.recv(source=0)
    children.Disconnect()


@pytest.mark.mpiaio(ranks=1)
async def test_cancelled_spawn_runs_on():
    request = world.Ispawn(sys.executable, ["-c", program("parent.send(7, 0)")])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(request, 0.001)
    assert await (await request).irecv(source=0) == 7


@pytest.mark.mpiaio(ranks=1)
def test_disconnect_completes_what_is_pending():
    child = spawn("""
        request = parent.irecv(source=0, tag=1)
        parent.send("unwanted", 0, 5)
        unwanted = parent.isend(bytes(1 << 23), 0, 5)
        parent.Disconnect()
        assert request.done() and unwanted.done() and len(request.wait()) == 1 << 23
    """)
    send, cannot_complete = child.isend(bytes(1 << 23), 0, 1), child.irecv(source=0, tag=9)
    child.Disconnect()
    assert send.Test()
    with raises_class(MPI.ERR_COMM, "disconnected"):
        cannot_complete.wait()
    with raises_class(MPI.ERR_COMM):
        world.Disconnect()
    world.Dup().Disconnect()


FAMILY = """
    def child(text):
        down = alone.Spawn(sys.executable, ["-c", sys.argv[1] + text + "; time.sleep(99)"])
        print(down.recv(source=0), flush=True)
        return down
    hello = "parent.send(os.getpid(), 0)"
    connected = child(hello)
    child(hello + "; parent.Disconnect()").Disconnect()
    still_merged = child(hello + "; merged = parent.Merge(); parent.Disconnect()")
    merged = still_merged.Merge()
    still_merged.Disconnect()
    print("ready", flush=True)
    exec(input())
"""


@pytest.mark.parametrize(
    ("ranks", "ending"), [(None, "1 / 0"), (None, "die()"), (None, "pass"), (1, "die()"), (1, "0")]
)
def test_connected_children_end_with_a_failing_parent(start_job, ranks, ending):
    job = start_job(program(FAMILY), ranks, args=[program("")])
    pids = connected, _, merged = [int(job.line()) for _ in range(3)]
    try:
        assert job.line() == "ready"
        job.write(ending + "\n")
        fails = ending in ("1 / 0", "die()")
        if fails:
            wait_until(lambda: not is_alive(connected) and not is_alive(merged))
        time.sleep(0.5 if fails else 1.5)
        assert [is_alive(pid) for pid in pids] == [not fails, True, not fails]
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGKILL)
    status = job.finish().status
    assert status != 0 if fails else status == 128 + signal.SIGKILL  # nobody was told of those


def test_child_that_is_connected_to_one_parent_ends_with_it(launch):
    child = program("""
        merged = parent.Merge(high=True)
        kept = merged.Split(0)
        merged.Disconnect()
        parent.Disconnect()
        time.sleep(20)
        print("survived")
    """)
    parent = program("""
        children = world.Spawn(sys.executable, ["-c", sys.argv[1]])
        merged = children.Merge()
        kept = merged.Split(MPI.UNDEFINED if world.rank else 0)
        merged.Disconnect()
        children.Disconnect()
        world.Barrier()
        die()
    """)
    result = launch(parent, args=[child])
    assert (result.status, result.stdout) == (128 + signal.SIGKILL, "")


@pytest.mark.parametrize("ranks", [None, 1])
def test_names_vanish_at_finalize(start_job, launch, ranks):
    text = "MPI.Publish_name('it', MPI.Open_port()); MPI.Finalize(); print('over'); input()"
    owner = start_job(program(text), ranks, env={"PYTHONUNBUFFERED": "1"})
    assert owner.line() == "over"
    asking = launch(program("print(error_of(MPI.Lookup_name, 'it'))"), None)
    assert asking.check().lines == ["ERR_NAME"]


@pytest.mark.parametrize("ranks", [None, 1])
def test_output_of_children_and_grandchildren_arrives(launch, ranks):
    text = """
        async def main():
            depth = int(sys.argv[1])
            print("out", depth, flush=True)
            print("err", depth, file=sys.stderr, flush=True)
            if depth:
                await (await alone.Ispawn(__file__, [str(depth - 1)])).Idisconnect()
            if parent:
                parent.Disconnect()  # it blocks inside a running loop
        asyncio.run(main())
    """
    result = launch(program(text), ranks, args=["2"]).check()
    assert result.lines == ["out 0", "out 1", "out 2"]
    assert sorted(result.stderr.splitlines()) == ["err 0", "err 1", "err 2"]


@pytest.mark.parametrize("ranks", [None, 1])
def test_pool_executor_of_mpi4py(launch, ranks):
    text = """
        import asyncio, mpiaio
        mpiaio.replace_mpi4py()
        from mpi4py.futures import MPIPoolExecutor

        def square(number):
            return number * number

        async def main(pool):
            loop = asyncio.get_running_loop()
            return await asyncio.gather(*(loop.run_in_executor(pool, square, n) for n in (5, 6)))

        if __name__ == "__main__":
            with MPIPoolExecutor(2) as pool:
                print(list(pool.map(square, range(4))), asyncio.run(main(pool)))
    """
    assert launch(text, ranks).check().stdout == "[0, 1, 4, 9] [25, 36]\n"
