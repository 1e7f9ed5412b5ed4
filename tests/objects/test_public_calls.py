"""The entry to and exit from public calls, and the error handlers that run there."""

import array
import asyncio
import copy
import inspect
import pickle
import pydoc
import traceback
import types
import weakref

import pytest

from mpiaio import MPI, profiling
from mpiaio._binding import PublicCall, define_public_calls, hooks


@pytest.fixture
def wrapped():
    yield (remove := profiling.install(lambda call: call.proceed()))
    remove()


@pytest.fixture(params=["plain", "wrapped"])
def either_way(request):
    if request.param == "wrapped":
        request.getfixturevalue("wrapped")


def test_every_public_member_has_the_common_exit(wrapped):
    def function_of(member):
        return member.fget if isinstance(member, property) else getattr(member, "__func__", member)

    names = {name: value for name, value in vars(MPI).items() if name[0] != "_"}
    members = names | {
        f"{name}.{key}": function_of(inspect.getattr_static(cls, key))
        for name, cls in names.items()
        if isinstance(cls, type) and not issubclass(cls, BaseException)
        for key in dir(cls)
        if key[0] != "_"
    }
    calls = {name: member for name, member in members.items() if inspect.isroutine(member)}
    assert {"Wtime", "Comm.Send", "Comm.rank", "Info.Create", "Request.Wait"} <= calls.keys()
    plain = {name: call for name, call in calls.items() if type(call) is not PublicCall}
    assert not [
        name for name, call in plain.items() if "_public_call" not in call.__code__.co_varnames
    ]


def test_without_hooks_a_python_method_runs_its_own_code():
    code = MPI.Comm.Send.__code__
    profiling.install(lambda call: call.proceed())()
    assert type(MPI.Comm.Send) is types.FunctionType and MPI.Comm.Send.__code__ is code


def test_a_public_call_looks_like_its_function(either_way):
    send, comm = MPI.Comm.Send, MPI.COMM_SELF
    assert (send.__name__, MPI.Wtime.__name__, MPI.Win.free.__name__) == ("Send", "Wtime", "free")
    assert list(inspect.signature(MPI.Info.Create).parameters) == ["items"]
    assert list(inspect.signature(send).parameters) == ["self", "buf", "dest", "tag"]
    assert list(inspect.signature(comm.Send).parameters) == ["buf", "dest", "tag"]
    assert inspect.getsource(send).lstrip().startswith("def Send(")
    page = pydoc.plain(pydoc.render_doc(MPI.Comm))
    assert "Send(self, buf" in page and send.__doc__.splitlines()[0] in page
    assert MPI.Comm.rank.__doc__ in page
    assert weakref.WeakMethod(comm.Get_size)()() == 1
    with pytest.raises(TypeError, match="dest"):
        comm.Send(b"")


def test_public_calls_can_be_pickled_and_copied(either_way):
    for call in (MPI.Wtime, MPI.Comm.Send, MPI.Win.free, MPI.Info.Create, MPI.COMM_SELF.Get_size):
        assert pickle.loads(pickle.dumps(call)) == copy.deepcopy(call) == call


def test_a_subclass_can_override_a_call(either_way):
    class Doubling(MPI.Intracomm):
        def Get_size(self):
            return 2 * super().Get_size()

    assert Doubling(MPI.COMM_SELF).Get_size() == 2


def test_an_error_keeps_its_traceback_and_gains_no_entry():
    with pytest.raises(MPI.Exception) as caught:
        MPI.COMM_SELF.Send(b"", 7)
    entries = traceback.extract_tb(caught.value.__traceback__)
    assert entries[0].filename == __file__ and entries[1].name.endswith("Send")


@pytest.mark.mpiaio(ranks=1)
def test_the_methods_of_a_compiled_class_pass_the_hooks():
    seen = []
    define_public_calls({"array": array.array})
    hooks.set_dispatch(lambda call, _, args, __: seen.append(call.name) or call.function(*args))
    try:
        assert array.array("i", [5]).tolist() == [5]
    finally:
        hooks.set_dispatch(None)
    assert "tolist" in seen


def watch(obj):
    calls = []
    obj.Set_errhandler(type(obj).Create_errhandler(lambda *call: calls.append(call)))
    return calls


@pytest.mark.mpiaio(ranks=1)
def test_the_default_handler_needs_no_hook():
    MPI.COMM_WORLD.Dup().Set_errhandler(MPI.ERRORS_RETURN)
    assert hooks.on_result is hooks.on_error is hooks.dispatch is None


@pytest.mark.mpiaio(ranks=1)
def test_handlers_run_for_stored_methods_and_properties():
    comm = MPI.COMM_WORLD.Dup()
    send = comm.send
    on_comm, on_self = watch(comm), watch(MPI.COMM_SELF)
    for call in (lambda: send(None, dest=7), lambda: MPI.GROUP_NULL.size):
        with pytest.raises(MPI.Exception):
            call()
    assert on_comm == [(comm, MPI.ERR_RANK)]
    assert on_self == [(MPI.COMM_SELF, MPI.ERR_GROUP)]


@pytest.mark.mpiaio(ranks=1)
def test_a_copy_of_a_handled_error_gets_a_handler_of_its_own():
    comm = MPI.COMM_WORLD.Dup()
    calls = watch(comm)
    with pytest.raises(MPI.Exception) as caught:
        comm.send(None, 7)
    copied = pickle.loads(pickle.dumps(caught.value))

    class Unsendable:
        def __reduce__(self):
            raise copied

    with pytest.raises(MPI.Exception):
        comm.send(Unsendable(), 0)
    assert calls == [(comm, MPI.ERR_RANK)] * 2


@pytest.mark.mpiaio(ranks=1)
def test_a_handler_that_raises_replaces_the_error():
    comm = MPI.COMM_WORLD.Dup()
    comm.Set_errhandler(MPI.Comm.Create_errhandler(lambda comm, code: {}[code]))
    with pytest.raises(KeyError) as caught:
        comm.send(None, 7)
    assert caught.value.__context__.error_class == MPI.ERR_RANK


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
