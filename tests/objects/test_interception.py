"""Wrappers round the public calls, and the error handlers that are built on them."""

import asyncio
import inspect

import pytest

from mpiaio import MPI
from mpiaio.objects import interception


def recorder(log, label):
    def wrapper(name, call):
        def recording(*args, **kwargs):
            log.append((label, name))
            return call(*args, **kwargs)

        return recording

    return wrapper


@pytest.mark.mpiaio(ranks=2)
def test_wrappers_stack_and_leave_no_trace():
    def snapshot():
        classes = [value for value in vars(MPI).values() if isinstance(value, type)]
        return [MPI.Wtime, *(dict(vars(cls)) for cls in classes)]

    before, signature, log = snapshot(), inspect.signature(MPI.Comm.Split), []
    remove_inner = interception.install(recorder(log, "inner"))
    remove_outer = interception.install(recorder(log, "outer"))
    assert inspect.signature(MPI.Comm.Split) == signature
    MPI.COMM_WORLD.Split()
    assert log == [("outer", "Comm.Split"), ("inner", "Comm.Split")]
    remove_inner()
    log.clear()
    MPI.Wtime()
    MPI.Info.Create()
    MPI.COMM_WORLD.Icreate_cart([2]).Wait()
    names = ["Wtime", "Info.Create", "Intracomm.Icreate_cart", "Request.Wait"]
    assert log == [("outer", name) for name in names]
    remove_outer()
    assert snapshot() == before


@pytest.mark.mpiaio(ranks=1)
def test_a_wrapper_covers_classes_that_come_later():
    class Late:
        def Call(self):
            return 5

    log = []
    interception.install(recorder(log, "early"))
    interception.register({"Late": Late})
    assert Late().Call() == 5
    assert log == [("early", "Late.Call")]


def watch(obj):
    calls = []
    obj.Set_errhandler(type(obj).Create_errhandler(lambda *call: calls.append(call)))
    return calls


@pytest.mark.mpiaio(ranks=1)
def test_the_default_handler_installs_no_wrapper():
    send = MPI.Comm.Send
    MPI.COMM_WORLD.Dup().Set_errhandler(MPI.ERRORS_RETURN)
    assert MPI.Comm.Send is send
    assert not hasattr(send, "__wrapped__")


@pytest.mark.mpiaio(ranks=1)
def test_an_error_reaches_the_handler_of_its_object():
    comm, session = MPI.COMM_WORLD.Dup(), MPI.Session.Init()
    on_comm, on_session, on_self = watch(comm), watch(session), watch(MPI.COMM_SELF)
    for call in (
        lambda: comm.send(None, 7),
        lambda: MPI.COMM_WORLD.send(None, 7),
        lambda: comm.Dup().send(None, 7),
        lambda: session.Get_nth_pset(9),
        lambda: MPI.GROUP_NULL.Get_size(),
        lambda: MPI.COMM_NULL.Barrier(),
        lambda: comm.Set_errhandler(session.Get_errhandler()),
    ):
        with pytest.raises(MPI.Exception):
            call()
    assert on_comm == [(comm, MPI.ERR_RANK), (comm, MPI.ERR_ERRHANDLER)]
    assert on_session == [(session, MPI.ERR_ARG)]
    assert on_self == [(MPI.COMM_SELF, MPI.ERR_GROUP), (MPI.COMM_SELF, MPI.ERR_COMM)]


@pytest.mark.mpiaio(ranks=1)
async def test_a_failed_request_reaches_the_handler_once_however_it_is_read():
    comm, other = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
    calls, elsewhere = watch(comm), watch(other)

    def among_others(request):
        return [other.Ibarrier(), request, MPI.REQUEST_NULL]

    for read in (
        lambda request: request.Wait(),
        lambda request: request.Test(),
        lambda request: request,
        lambda request: asyncio.gather(request),
        lambda request: asyncio.wait_for(request, 5),
        lambda request: MPI.Request.Waitall(among_others(request)),
        lambda request: MPI.Request.Waitany([MPI.REQUEST_NULL, request]),
    ):
        request = comm.Irecv(bytearray(1), 0)
        comm.Send(b"too long", 0)
        with pytest.raises(MPI.Exception) as caught:
            await read(request)
        assert calls == [(comm, caught.value.error_code)]
        calls.clear()
    assert not elsewhere
