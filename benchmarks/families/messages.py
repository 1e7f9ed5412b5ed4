"""Point-to-point calls: the forms of a buffer, the modes of a send, probes and requests."""

import array
import ctypes
from typing import Any

import numpy as np

from families import MPI, Steps, case, partner, world

SETTINGS = {"step": 7, "rate": 0.25, "name": "trial"}


class _Subclass(np.ndarray):
    pass


def _forms(value: int) -> dict[str, Any]:
    doubles = np.full(16, float(value))
    return {
        "array": doubles,
        "grid": doubles.reshape(4, 4),
        "fortran": doubles.reshape(4, 4).T,
        "subclass": doubles.view(_Subclass),
        "scalar": np.array(value),
        "count": [doubles, 16],
        "numpy_count": [doubles, np.int64(16), MPI.DOUBLE],
        "datatype": [doubles, MPI.DOUBLE],
        "type_code": [doubles, "d"],
        "displacement": [doubles, (8, 4), MPI.DOUBLE],
        "as_bytes": [doubles, MPI.BYTE],
        "records": [np.full(4, value, [("x", "f8"), ("n", "i8")]), MPI.BYTE],
        "text": [np.full(4, value, "S8"), MPI.CHAR],
        "bytearray": bytearray([value] * 64),
        "memoryview": memoryview(doubles),
        "array_module": array.array("i", [value] * 16),
        "ctypes": (ctypes.c_double * 16)(*doubles),
        "mpi_buffer": [MPI.buffer(doubles), MPI.DOUBLE],
    }


def _bytes_of(form: Any) -> bytes:
    return np.asarray(form[0] if isinstance(form, list) else form).tobytes()


@case(*_forms(0))
def form(name: str) -> Steps:
    outgoing, incoming = _forms(1)[name], _forms(0)[name]
    before = _bytes_of(incoming)
    yield lambda: world.Sendrecv(outgoing, partner, 0, incoming, partner)
    assert _bytes_of(incoming) != before


@case("Send", "Ssend", "Bsend")
def mode(name: str) -> Steps:
    outgoing, incoming, send = np.ones(16), np.zeros(16), getattr(world, name)
    MPI.Attach_buffer(bytearray(1 << 20))

    def step() -> None:
        request = world.Irecv(incoming, partner)
        send(outgoing, partner)
        request.Wait()

    yield step
    MPI.Detach_buffer()
    assert incoming.all()


@case(16, 2048, 16384)
def halo(count: int) -> Steps:
    outgoing, incoming = np.ones((2, count)), np.zeros((2, count))

    def step() -> None:
        requests = [world.Irecv(incoming[side], partner, side) for side in (0, 1)]
        requests += [world.Isend(outgoing[side], partner, side) for side in (0, 1)]
        MPI.Request.Waitall(requests)

    yield step
    assert incoming.all()


@case()
def replace() -> Steps:
    data = np.ones(16)
    yield lambda: world.Sendrecv_replace(data, partner, source=partner)
    assert data.all()


@case()
def null_neighbor() -> Steps:
    outgoing, incoming = np.ones(16), np.zeros(16)
    yield lambda: world.Sendrecv(outgoing, MPI.PROC_NULL, recvbuf=incoming, source=MPI.PROC_NULL)
    assert not incoming.any()


@case()
def to_itself() -> Steps:
    outgoing, incoming = np.ones(16), np.zeros(16)
    yield lambda: MPI.COMM_SELF.Sendrecv(outgoing, 0, recvbuf=incoming, source=0)
    assert incoming.all()


@case()
def persistent() -> Steps:
    incoming = np.zeros(16)
    receive, send = world.Recv_init(incoming, partner), world.Send_init(np.ones(16), partner)
    yield lambda: (receive.Start(), send.Start(), send.Wait(), receive.Wait())
    receive.Free()
    send.Free()
    assert incoming.all()


@case("Probe", "Mprobe")
def probed(name: str) -> Steps:
    outgoing, incoming, status = np.ones(16), np.zeros(16), MPI.Status()

    def step() -> None:
        world.Send(outgoing, partner)
        if name == "Probe":
            world.Probe(partner, status=status)
            world.Recv(incoming[: status.Get_count(MPI.DOUBLE)], status.source, status.tag)
        else:
            world.Mprobe(partner, status=status).Recv(incoming)

    yield step
    assert incoming.all()


@case("Waitany", "Waitsome", "Testall", "statuses")
def completion(name: str) -> Steps:
    outgoing, rows = np.ones(4), list(np.zeros((16, 4)))
    statuses = [MPI.Status() for _ in rows]
    is_over = {
        "Waitany": lambda requests: MPI.Request.Waitany(requests) == MPI.UNDEFINED,
        "Waitsome": lambda requests: MPI.Request.Waitsome(requests) is None,
        "Testall": MPI.Request.Testall,
        "statuses": lambda requests: MPI.Request.Waitall(requests, statuses),
    }[name]

    def step() -> None:
        requests = [world.Irecv(row, partner) for row in rows]
        for _ in rows:
            world.Send(outgoing, partner)
        while not is_over(requests):
            pass

    yield step
    assert np.all(rows)


@case()
def cancel() -> Steps:
    incoming, status = np.zeros(1), MPI.Status()

    def step() -> None:
        request = world.Irecv(incoming, partner)
        request.Cancel()
        request.Wait(status)

    yield step
    assert status.Is_cancelled()


@case("number", "dict", "list", "array", "bytes")
def objects(kind: str) -> Steps:
    value = {
        "number": 1.5,
        "dict": SETTINGS,
        "list": list(range(1000)),
        "array": np.ones(100),
        "bytes": bytes(100_000),
    }[kind]
    yield lambda: world.sendrecv(value, partner, source=partner)
    assert np.array_equal(world.sendrecv(value, partner, source=partner), value)


@case("irecv", "mprobe")
def object_requests(name: str) -> Steps:
    def step() -> Any:
        send = world.isend(SETTINGS, partner)
        if name == "irecv":
            received = world.irecv(source=partner).wait()
        else:
            received = world.mprobe(partner).recv()
        send.wait()
        return received

    yield step
    assert step() == SETTINGS
