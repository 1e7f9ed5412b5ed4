"""Making and decoding datatypes, packing with them, local reductions and raw memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from families import MPI, Steps, case, partner, rank, world

# Distinct places in no order, and block lengths that keep the blocks apart.
_PLACES = np.random.default_rng(1).permutation(4000) * 4
_LENGTHS = np.random.default_rng(2).integers(1, 4, 4000)
_PARTICLE = np.dtype([("charge", "i2"), ("at", "f8", 3), ("cell", "i4"), ("mass", "f8")], True)


def _particle() -> Any:
    offsets = [_PARTICLE.fields[name][1] for name in _PARTICLE.names]
    fields = [MPI.SHORT, MPI.DOUBLE, MPI.INT, MPI.DOUBLE]
    return MPI.Datatype.Create_struct([1, 3, 1, 1], offsets, fields)


def _dealt() -> Any:
    rules = [MPI.DISTRIBUTE_CYCLIC, MPI.DISTRIBUTE_BLOCK], [4, MPI.DISTRIBUTE_DFLT_DARG]
    return MPI.FLOAT.Create_darray(6, 1, [50, 90], *rules, [2, 3])


# How to make each type, and its size.
_TYPES: dict[str, tuple[Callable[[], Any], int]] = {
    "vector": (lambda: MPI.FLOAT.Create_vector(500, 3, 10), 6000),
    "struct": (_particle, 38),
    "subarray": (lambda: MPI.FLOAT.Create_subarray([40, 40, 40], [38, 38, 2], [1, 1, 1]), 11552),
    "darray": (_dealt, 26 * 30 * 4),
    "gather": (lambda: MPI.DOUBLE.Create_indexed_block(1, _PLACES), 32000),
    "ragged": (lambda: MPI.INT.Create_indexed(_LENGTHS, _PLACES), 4 * int(_LENGTHS.sum())),
    "columns": (lambda: MPI.DOUBLE.Create_vector(300, 1, 300).Create_resized(0, 8), 2400),
}


@case("vector", "struct", "darray", "ragged")
def make(name: str) -> Steps:
    constructor, nbytes = _TYPES[name]
    yield lambda: constructor().Commit().Free()
    assert constructor().size == nbytes


@case()
def duplicate() -> Steps:
    original = _particle().Commit()
    yield lambda: original.Dup().Free()
    assert original.Dup().extent == _PARTICLE.itemsize


@case()
def measure() -> Steps:
    record = _particle()

    def step() -> object:
        return record.Get_size(), record.Get_extent(), record.extent, record.Get_true_extent()

    yield step
    assert step() == (38, (0, 48), 48, (0, 48))


@case()
def decode() -> Steps:
    box = _TYPES["subarray"][0]()
    yield lambda: (box.Get_envelope(), box.Get_contents())
    assert box.decode()[2]["subsizes"] == [38, 38, 2]


@case("vector", "struct", "subarray", "gather", "ragged", "columns")
def exchange(name: str) -> Steps:
    datatype = _TYPES[name][0]().Commit()
    count = {"struct": 3000, "columns": 300}.get(name, 1)
    ours, theirs = np.full(1 << 20, rank + 1, "u1"), np.zeros(1 << 20, "u1")
    sent, received = [ours, count, datatype], [theirs, count, datatype]
    yield lambda: world.Sendrecv(sent, partner, 0, received, partner)
    assert np.count_nonzero(theirs == partner + 1) == count * datatype.size


@case()
def pack() -> Steps:
    values, back = np.arange(6.0), np.zeros(6)
    message = bytearray(100)

    def step() -> None:
        assert MPI.DOUBLE.Pack(values, message, 4, world) <= 4 + MPI.DOUBLE.Pack_size(6, world)
        MPI.DOUBLE.Unpack(message, 4, back, world)

    yield step
    assert (back == values).all()


@case()
def pack_external() -> Steps:
    values, message = np.arange(1000, dtype="i4"), np.zeros(4000, "u1")
    yield lambda: MPI.INT.Pack_external("external32", values, message, 0)
    assert (message.view(">i4") == values).all()


@case(4, 20000)
def reduce_local(count: int) -> Steps:
    given, largest = np.arange(float(count)), np.ones(count)
    yield lambda: MPI.MAX.Reduce_local(given, largest)
    assert (largest == np.maximum(given, 1)).all()


@case()
def reduce_located() -> Steps:
    pairs = np.zeros((2, 5000), np.dtype([("value", "f8"), ("index", "i4")], align=True))
    pairs["value"], pairs["index"] = np.random.default_rng(3).random((2, 5000)), [[0], [1]]
    winners = pairs["value"].argmin(axis=0)
    given, least = [pairs[0], MPI.DOUBLE_INT], [pairs[1], MPI.DOUBLE_INT]
    yield lambda: MPI.MINLOC.Reduce_local(given, least)
    assert (pairs[1]["index"] == winners).all()


@case("Reduce_local", "Allreduce")
def own_operation(name: str) -> Steps:
    def keep_left(left: Any, right: Any, datatype: Any) -> None:
        right[:] = left

    op, given, result = MPI.Op.Create(keep_left), np.ones(8), np.zeros(8)
    if name == "Allreduce":
        yield lambda: world.Allreduce(given, result, op)
    else:
        yield lambda: op.Reduce_local(given, result)
    op.Free()
    assert result.all()


@case()
def make_operation() -> Steps:
    yield lambda: MPI.Op.Create(print, True).Free()
    assert MPI.Op.Create(print, True).is_commutative


@case()
def allocate() -> Steps:
    yield lambda: MPI.Free_mem(MPI.Alloc_mem(4096))
    assert len(MPI.Alloc_mem(4096)) == 4096


@case()
def view_memory() -> Steps:
    array = np.zeros(100)

    def step() -> int:
        return int(MPI.buffer(array)[80:].address - MPI.Get_address(array))

    yield step
    assert step() == 80
