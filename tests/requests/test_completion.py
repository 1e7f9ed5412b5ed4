"""The Wait, Test and Get_status families."""

import gc
import inspect
import pickle
import threading
import weakref

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD
Request = MPI.Request


def receives_with_some_complete(*tags):
    requests = [world.irecv(source=0, tag=tag) for tag in range(4)]
    for tag in tags:
        world.send(f"m{tag}", 0, tag)
    return requests


def withdraw(requests):
    for request in filter(None, requests):
        request.Cancel()
    Request.Waitall(requests)


@pytest.mark.mpiaio(ranks=1)
def test_any_and_some():
    status, statuses = MPI.Status(), []
    requests = receives_with_some_complete(1, 2, 3)
    assert Request.Get_status_any(requests, status) == (1, True)
    assert Request.Get_status_some(requests) == [1, 2, 3]
    assert (Request.Waitany(requests, status), status.tag) == (1, 1)
    assert Request.testany(requests) == (2, True, "m2")
    assert Request.waitsome(requests, statuses) == ([3], ["m3"])
    assert [each.tag for each in statuses] == [3]
    assert Request.Testany(requests) == (MPI.UNDEFINED, False)
    assert Request.Testsome(requests) == []
    withdraw(requests)
    assert Request.Testany(requests) == (MPI.UNDEFINED, True)
    assert Request.waitany(requests) == (MPI.UNDEFINED, None)
    assert Request.Waitsome(requests) is None


@pytest.mark.mpiaio(ranks=1)
def test_all():
    requests = receives_with_some_complete(0, 1, 2)
    assert not Request.Testall(requests) and not Request.Get_status_all(requests)
    assert all(requests)
    world.send("m3", 0, 3)
    assert Request.Get_status_all(requests, statuses := []) and all(requests)
    assert [status.tag for status in statuses] == [0, 1, 2, 3]
    assert Request.testall([*requests, MPI.REQUEST_NULL]) == (True, ["m0", "m1", "m2", "m3", None])
    assert not any(requests)
    with pytest.raises(TypeError, match="got int"):
        Request.Waitall([1])


@pytest.mark.mpiaio(ranks=1)
def test_a_failure_ends_a_waitall_whose_other_requests_never_would():
    for statuses, error_class in ((None, MPI.ERR_TRUNCATE), ([], MPI.ERR_IN_STATUS)):
        requests = [world.irecv(source=0, tag=1), world.Irecv(bytearray(1), 0, 2)]
        world.Send(b"too long", 0, 2)
        with raises_class(error_class, "8 bytes"):
            Request.Waitall(requests, statuses)
        assert [bool(request) for request in requests] == [True, False]
        withdraw(requests)
    assert [status.error for status in statuses] == [MPI.ERR_PENDING, MPI.ERR_TRUNCATE]


@pytest.mark.mpiaio(ranks=1)
def test_a_status_copies_and_converts():
    status = MPI.Status()
    status.Set_source(3), status.Set_tag(4), status.Set_error(5), status.Set_cancelled(True)
    status.Set_elements(MPI.DOUBLE, 2**32)
    for twin in (
        MPI.Status(status),
        MPI.Status.f2py(status.py2f()),
        pickle.loads(pickle.dumps(status)),
    ):
        assert (twin.Get_source(), twin.Get_tag(), twin.Get_error()) == (3, 4, 5)
        assert twin.Is_cancelled() and twin.Get_elements(MPI.DOUBLE) == 2**32
    assert status.py2f()[MPI.F_TAG] == 4


@pytest.mark.mpiaio(ranks=1)
def test_the_collector_skips_pending_operations_and_frees_failed_ones():
    comm, data = MPI.COMM_SELF, np.zeros(1, "u1")
    before = len(gc.get_objects())
    requests = [comm.Irecv(data, 0, tag) for tag in range(5000)]
    assert len(gc.get_objects()) - before < 0.1 * len(requests)
    for tag in range(5000):
        comm.Send(b"x", 0, tag)
    MPI.Request.Waitall(requests)

    def fail():
        request = comm.Irecv(data, 0)  # which the error's traceback keeps, through this frame
        comm.Send(b"too long", 0)
        with pytest.raises(MPI.Exception):
            request.Wait()
        return weakref.ref(request)

    def hold_in_its_result():
        request = comm.irecv(source=0)
        comm.send([], 0)
        Request.waitall([request])[0].append(request)
        return weakref.ref(request)

    in_cycles = [fail(), hold_in_its_result()]
    gc.collect()
    assert [request() for request in in_cycles] == [None, None]


@pytest.mark.mpiaio(ranks=1)
@pytest.mark.parametrize(
    "wait",
    [
        Request.wait,
        lambda request: Request.waitall([request])[0],
        lambda request: Request.waitany([request])[1],
        lambda request: Request.waitsome([request])[1][0],
    ],
    ids=["wait", "waitall", "waitany", "waitsome"],
)
def test_an_interrupt_while_unpickling_leaves_the_request_active(wait):
    def loads(data):
        MPI.pickle.__init__()
        raise KeyboardInterrupt

    world.send("kept", 0)
    MPI.pickle.__init__(pickle.dumps, loads)
    with pytest.raises(KeyboardInterrupt):
        wait(request := world.irecv())
    assert request and wait(request) == "kept"


@pytest.mark.mpiaio(ranks=1)
def test_one_request_twice_in_a_wait():
    request = world.irecv()
    threading.Timer(0.01, world.send, ["once", 0]).start()
    assert Request.Waitall([request, Request(request)])
    assert not request and request.result() == "once"


@pytest.mark.mpiaio(ranks=1)
def test_a_subclass_adopts_a_request():
    class Mine(Request[str]):
        def wait(self, status=None):
            return super().wait(status).upper()

    mine = Mine(original := world.irecv())
    mine.note = "it has a dictionary"
    assert mine == original == Request.f2py(mine.py2f()) and hash(mine) == hash(original)
    world.send("adopted", 0)
    assert mine.wait() == "ADOPTED" and not original
    assert mine.py2f() == MPI.REQUEST_NULL.py2f()
    assert pickle.loads(pickle.dumps(MPI.REQUEST_NULL)) is MPI.REQUEST_NULL
    assert list(inspect.signature(Request.Waitany).parameters) == ["requests", "status"]
