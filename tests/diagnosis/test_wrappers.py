"""The profiling layer."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpiaio import MPI, profiling


@pytest.fixture
def comm():
    """Most of these tests run in pytest's own process, whose COMM_SELF all tests share."""
    with MPI.COMM_SELF.Dup() as comm:
        yield comm


@pytest.fixture
def install():
    removers = []
    yield lambda *args, **kwargs: removers.append(profiling.install(*args, **kwargs))
    MPI.Pcontrol(1)
    for remove in removers:
        remove()


@pytest.fixture
def calls(install):
    seen = []
    install(lambda call: seen.append(call) or call.proceed())
    return seen


def test_a_wrapper_sees_stored_calls_and_changes_no_class():
    def snapshot():
        return [MPI.Wtime, *(dict(vars(v)) for v in vars(MPI).values() if isinstance(v, type))]

    before, seen = snapshot(), []
    stored = MPI.Wtime, MPI.COMM_SELF.Barrier, MPI.Info.Create
    remove = profiling.install(lambda call: seen.append((call.owner, call.name)) or call.proceed())
    try:
        assert snapshot() == before
        for call in stored:
            call()
        assert MPI.COMM_SELF.size == 1  # a property is not a call
    finally:
        remove()
    remove()
    MPI.Wtime()
    assert seen == [("", "Wtime"), ("Comm", "Barrier"), ("Info", "Create")]
    with pytest.raises(TypeError, match="must be callable"):
        profiling.install("counter")


def test_wrapper_sees_the_programs_calls_and_no_inner_one(calls):
    comm = MPI.COMM_SELF.Dup()
    comm.send("x", dest=0)
    comm.recv()
    comm.allreduce(comm.rank, lambda a, b: a)
    comm.Create_cart([1]).free()
    MPI.Wtime()
    names = [call.name for call in calls]
    assert names == ["Dup", "send", "recv", "allreduce", "Create_cart", "free", "Wtime"]
    send = calls[1]
    assert send.arguments == {"self": comm, "obj": "x", "dest": 0, "tag": 0}
    assert (send.owner, send.site.file) == ("Comm", __file__)
    assert send.start <= send.end <= calls[2].start


def test_wrappers_stack_and_may_change_or_answer_a_call(install):
    order = []

    def layer(name):
        def wrapper(call):
            order.append((name, MPI.COMM_SELF.Get_size()))  # its own calls pass no wrapper
            if call.name == "allreduce":
                call.args = (call.args[0], f"{call.args[1]} {name}")
            return 5.0 if call.name == "Wtime" else call.proceed()

        return wrapper

    install(layer("inner"))
    install(layer("outer"))
    assert MPI.COMM_SELF.allreduce("given") == "given outer inner"
    assert MPI.Wtime() == 5.0
    assert order == [("outer", 1), ("inner", 1), ("outer", 1)]


async def test_completion_comes_with_the_operation(comm, install):
    done = []

    def wrapper(call):
        call.on_completion(done.append)
        return call.proceed()

    install(wrapper)
    for wait in (lambda request: request, asyncio.gather):
        request = comm.Irecv(np.zeros(1), 0)
        assert not done
        threading.Timer(0.05, comm.Send, (np.ones(1), 0)).start()
        await wait(request)
        await asyncio.sleep(0.05)
        assert sorted(call.name for call in done) == ["Irecv", "Send", "await"]
        assert all(c.end - c.start > 0.04 and c.error is None for c in done if c.name != "Send")
        done.clear()
    with pytest.raises(MPI.Exception) as caught:
        comm.send(1, 7)
    assert done[0].error is caught.value


async def test_await_ends_when_asyncio_gives_the_request_up(comm, calls):
    request = comm.irecv(source=0)
    for _ in range(3):
        await asyncio.wait([request], timeout=0)
    assert [call.end is not None for call in calls if call.name == "await"] == [True] * 3
    assert request.cancel()


def test_wrapper_may_proceed_in_another_thread(install, calls):
    with ThreadPoolExecutor(1) as pool:
        install(lambda c: pool.submit(c.proceed).result() if c.name == "Wtick" else c.proceed())
        MPI.Wtick()
        pool.submit(MPI.Wtime).result()
    assert [call.name for call in calls] == ["Wtick", "Wtime"]


def test_pcontrol_switches_wrappers(install, calls):
    always, barrier = [], MPI.COMM_SELF.Barrier
    install(lambda call: always.append(call.name) or call.proceed(), pausable=False)
    MPI.Pcontrol(0)
    MPI.COMM_SELF.Barrier()
    barrier()
    MPI.Pcontrol(1)
    MPI.Wtick()
    MPI.Pcontrol(2)
    assert [call.name for call in calls] == ["Wtick", "Pcontrol"]
    assert always == ["Barrier", "Barrier", "Wtick", "Pcontrol"]


def test_launcher_installs_named_wrappers(launch, script):
    wrappers = """
        from mpiaio import MPI
        def show(call):
            print(MPI.COMM_WORLD.rank, call.name)
            return call.proceed()
    """
    script(wrappers, "tools.py")
    text = """
        from mpi4py import MPI
        MPI.COMM_WORLD.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        MPI.COMM_WORLD.Dup().free()
    """
    result = launch(text, 1, options=["--mpi4py", "--wrap", "tools:show"]).check()
    assert result.stdout.splitlines() == ["0 Set_errhandler", "0 Dup", "0 free"]
    result = launch("from mpiaio import MPI", None, env={"MPIAIO_WRAP": "tools:nothing"})
    assert result.status == 1 and "cannot install the wrapper 'tools:nothing'" in result.stderr


async def test_await_names_the_call_that_made_the_request(comm, install):
    seen = []
    earlier = comm.ibarrier()
    install(lambda call: seen.append((call.name, call.awaited)) or call.proceed())
    request = comm.Ibarrier()
    await MPI.Request(request)
    await comm.Idup()[1]
    await earlier
    origins = [awaited and awaited[:2] for name, awaited in seen if name == "await"]
    assert origins == [("Comm", "Ibarrier"), ("Comm", "Idup"), None]
    assert all(awaited is None for name, awaited in seen if name != "await")


async def test_failed_gather_loses_no_message_under_a_wrapper(comm, calls):
    async def fail():
        raise KeyError

    with pytest.raises(KeyError):
        await asyncio.gather(comm.irecv(source=0, tag=5), fail())
    comm.send("kept", 0, 5)
    assert comm.iprobe(0, 5) and comm.recv(source=0, tag=5) == "kept"


@pytest.mark.mpiaio(ranks=1)
async def test_wrappers_see_the_steps_of_the_async_forms():
    seen = []

    def note(call):
        seen.append((call.name, call.awaited and call.awaited.name, call.site.file))
        return call.proceed()

    MPI.COMM_WORLD.send(1, 0)
    remove = profiling.install(note)
    await MPI.COMM_WORLD.Idup()
    async for _ in MPI.COMM_WORLD.messages(0):
        break
    remove()
    assert {("await", "Idup", __file__), ("await", "irecv", __file__)} <= set(seen)
