"""Random nested datatypes, held against a type map that lists every element."""

import itertools
import pickle
import random
import time
from typing import NamedTuple

import msgpack
import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import Block, CommittedType, bytes_desc, copy, desc_at
from mpiaio.datatypes import counts, external32, typereps
from mpiaio.datatypes.buffers import committed_type_of


class Naive(NamedTuple):
    datatype: MPI.Datatype
    entries: list  # (displacement, NumPy dtype), in packed order
    lb: int
    ub: int
    resized: bool = False

    @property
    def extent(self):
        return self.ub - self.lb

    def byte_places(self, count):
        return [
            item * self.extent + at + byte
            for item in range(count)
            for at, dtype in self.entries
            for byte in range(dtype.itemsize)
        ]


def elementary(rng):
    if rng.random() < 0.15:
        return Naive(MPI.SHORT_INT, [(0, np.dtype("i2")), (4, np.dtype("i4"))], 0, 8)
    dtype = np.dtype(rng.choice(["i1", "i2", "i4", "f8", "f8", "c16"]))
    return Naive(MPI.Datatype.fromcode(dtype.str[1:]), [(0, dtype)], 0, dtype.itemsize)


def placed(datatype, items):
    """The standard's definition: copies of types, each at a displacement."""
    entries = [(at + inner, dtype) for at, old in items for inner, dtype in old.entries]
    resized = [(at, old) for at, old in items if old.resized]
    lb = min((at + old.lb for at, old in resized or items), default=0)
    ub = max((at + old.ub for at, old in resized or items), default=0)
    if not resized:
        ub += (lb - ub) % max((dtype.alignment for _, dtype in entries), default=1)
    return Naive(datatype, entries, lb, ub, bool(resized))


def blocks(olds, lengths, displacements):
    triples = zip(olds, lengths, displacements, strict=True)
    return [(at + i * old.extent, old) for old, length, at in triples for i in range(length)]


def grid(datatype, old, shape, indices, order):
    numbers = np.arange(np.prod(shape)).reshape(shape, order=order)
    owned = sorted(int(numbers[index]) for index in itertools.product(*indices))
    entries = placed(datatype, [(number * old.extent, old) for number in owned]).entries
    return Naive(datatype, entries, 0, numbers.size * old.extent, True)


def random_grid(rng, old):
    shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 3))]
    order = rng.choice("CF")
    constant = getattr(MPI, f"ORDER_{order}")
    if rng.random() < 0.5:
        starts = [rng.randrange(size) for size in shape]
        box = [rng.randint(1, size - start) for size, start in zip(shape, starts, strict=True)]
        indices = [range(start, start + size) for start, size in zip(starts, box, strict=True)]
        datatype = old.datatype.Create_subarray(shape, box, starts, constant)
        return grid(datatype, old, shape, indices, order)
    ranks = [rng.randint(1, 3) for _ in shape]
    size = int(np.prod(ranks))
    rank = rng.randrange(size)
    kinds, arguments, indices = [], [], []
    for length, parts, mine in zip(shape, ranks, np.unravel_index(rank, ranks), strict=True):
        even = -(-length // parts)
        kind, argument, block = rng.choice(
            [
                (MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_DFLT_DARG, even),
                (MPI.DISTRIBUTE_BLOCK, even + 1, even + 1),
                (MPI.DISTRIBUTE_CYCLIC, MPI.DISTRIBUTE_DFLT_DARG, 1),
                (MPI.DISTRIBUTE_CYCLIC, 2, 2),
            ]
            + [(MPI.DISTRIBUTE_NONE, 0, length)] * (parts == 1)
        )
        kinds.append(kind)
        arguments.append(argument)
        indices.append([i for i in range(length) if i // block % parts == mine])
    datatype = old.datatype.Create_darray(size, rank, shape, kinds, arguments, ranks, constant)
    return grid(datatype, old, shape, indices, order)


def random_type(rng, depth):
    if depth == 0:
        return elementary(rng)
    old = random_type(rng, depth - 1)
    if not old.entries or len(old.entries) > 60:
        return old
    base, count = old.datatype, rng.choice([0, 1, 2, 2, 3, 3, 4, 5])
    kind = rng.choice(["vector", "indexed", "indexed_block", "struct", "grid", "resized", "other"])
    prefix, unit = rng.choice([("", old.extent), ("h", 1)])
    step = 1 if unit != 1 else rng.choice([1, 8, abs(old.extent) or 1])
    length = rng.choice([0, 1, 1, 1, 2, 2, 3])
    lengths = [rng.randint(0, 3) for _ in range(count)]
    places = [step * rng.randint(-4, 12) for _ in range(count)]
    if rng.random() < 0.5:
        places = [step * at for at in itertools.accumulate(lengths, initial=0)][:-1]
    olds = [old] * count
    if kind == "vector":
        stride = step * rng.choice([-3, 0, 1, 2, 3, 5, 40])
        datatype = getattr(base, f"Create_{prefix}vector")(count, length, stride)
        lengths, places = [length] * count, [i * stride for i in range(count)]
    elif kind == "indexed":
        datatype = getattr(base, f"Create_{prefix}indexed")(lengths, np.array(places, int))
    elif kind == "indexed_block":
        datatype = getattr(base, f"Create_{prefix}indexed_block")(length, places)
        lengths = [length] * count
    elif kind == "struct":
        olds = [rng.choice([old, random_type(rng, depth - 1)]) for _ in range(count)]
        olds, unit = [member if member.entries else old for member in olds], 1
        datatype = MPI.Datatype.Create_struct(lengths, places, [t.datatype for t in olds])
    elif kind == "grid":
        return random_grid(rng, old)
    elif kind == "resized":
        lb, extent = rng.randint(-8, 8), rng.choice([-8, 0, 3, base.size, 2 * old.extent])
        return Naive(base.Create_resized(lb, extent), old.entries, lb, lb + extent, True)
    elif count == 1:
        return old._replace(datatype=base.Dup())
    else:
        datatype, olds, lengths, places = base.Create_contiguous(count), [old], [count], [0]
    return placed(datatype, blocks(olds, lengths, [at * unit for at in places]))


def cases(seed, number=250):
    rng = random.Random(seed)
    for _ in range(number):
        naive = random_type(rng, rng.randint(1, 4))
        naive.datatype.Commit()
        count = rng.choice([1, 2, 3, 4, 11])
        places = np.array(naive.byte_places(count), int)
        if 0 < len(places) < 20_000 and np.ptp(places) < 1 << 22:
            yield rng, naive, count, places


def typerep_of(datatype):
    return committed_type_of(datatype).typerep


def memory_for(places, committed, count):
    """Random memory that just holds the items, the items' places in it, and their descriptor."""
    memory = np.random.default_rng(0).integers(0, 256, np.ptp(places) + 1, "u1")
    origin = MPI.Get_address(memory) - int(places.min())
    return memory, places - places.min(), desc_at(origin, count, committed, memory)


def packed(desc):
    copy(desc, block := Block(desc.nbytes))
    return np.frombuffer(block, "u1")


@pytest.mark.parametrize("seed", range(3))
def test_bounds(seed):
    for _, naive, count, places in cases(seed):
        datatype, one = naive.datatype, naive.byte_places(1)
        assert datatype.Get_extent() == (naive.lb, naive.extent)
        assert (datatype.size, datatype.true_lb, datatype.true_ub) == (
            len(one),
            min(one),
            max(one) + 1,
        )
        assert typerep_of(datatype).span(count) == (places.min(), places.max() + 1)


@pytest.mark.parametrize("seed", range(10, 14))
def test_any_range_packs_and_unpacks(seed):
    for rng, naive, count, places in cases(seed):
        memory, places, desc = memory_for(places, committed_type_of(naive.datatype), count)
        np.testing.assert_array_equal(packed(desc), memory[places])
        first, item = rng.randrange(count), naive.datatype.size
        np.testing.assert_array_equal(
            packed(desc.slice(first, count - first)), memory[places[first * item :]]
        )
        for _ in range(4):
            start, stop = sorted(rng.randint(0, len(places)) for _ in range(2))
            part = desc.part(start, stop - start)
            np.testing.assert_array_equal(packed(part), memory[places[start:stop]])
            data, expected = rng.randbytes(stop - start), memory.copy()
            for place, byte in zip(places[start:stop], data, strict=True):
                expected[place] = byte
            copy(bytes_desc(data), part)
            np.testing.assert_array_equal(memory, expected)


def test_runs_and_displacements():
    ascending = 0
    for rng, naive, count, places in cases(20, 600):
        typerep = typerep_of(naive.datatype)
        start, stop = sorted(rng.randint(0, len(places)) for _ in range(2))
        runs = list(zip(*typerep.runs(start, stop - start), strict=True))
        assert [at + i for at, size in runs for i in range(size)] == list(places[start:stop])
        assert all(a + size != b for (a, size), (b, _) in itertools.pairwise(runs))
        offset = rng.randrange(len(places))
        assert typerep.displacement_of(offset) == places[offset]
        assert typereps.ascends(typerep, count) == all(np.diff(places) > 0)
        if typereps.ascends(typerep):
            ascending += 1
            for _ in range(5):
                limit = rng.randint(places[0] - 2, places[-1] + 1)
                assert typerep.bytes_below(limit) == np.count_nonzero(places < limit)
    assert ascending > 50


def test_types_survive_pickling_and_typereps_survive_export():
    for _, naive, count, places in cases(30):
        original = naive.datatype
        unpickled = pickle.loads(pickle.dumps(original))
        assert unpickled.envelope == original.envelope
        assert unpickled.Get_extent() == original.Get_extent()
        imported = typereps.import_typerep(typereps.export_typerep(typerep_of(original)))
        for committed in (committed_type_of(unpickled), CommittedType(imported, 0, None)):
            memory, shifted, desc = memory_for(places, committed, count)
            np.testing.assert_array_equal(packed(desc), memory[shifted])


def test_counts_of_elements():
    for rng, naive, count, _ in cases(40):
        datatype = naive.datatype
        ends = [0, *itertools.accumulate(dtype.itemsize for _, dtype in naive.entries * count)]
        elements = rng.randrange(len(ends))
        assert counts.bytes_of_elements(datatype, elements) == ends[elements]
        for nbytes in (ends[elements], rng.randint(0, ends[-1])):
            expected = ends.index(nbytes) if nbytes in ends else MPI.UNDEFINED
            assert counts.elements_of(datatype, nbytes) == expected
            items, rest = divmod(nbytes, datatype.size)
            assert counts.count_of(datatype, nbytes) == (MPI.UNDEFINED if rest else items)


def test_external32_is_each_element_big_endian():
    for rng, naive, count, places in cases(50):
        memory, places, desc = memory_for(places, committed_type_of(naive.datatype), count)
        native, elements, start = memory[places], [], 0
        for _, dtype in naive.entries * count:
            elements.append(native[start : start + dtype.itemsize].view(dtype).byteswap().tobytes())
            start += dtype.itemsize
        external = b"".join(elements)
        assert bytes(external32.to_external(desc)) == external

        whole = len(b"".join(elements[: rng.randint(0, len(elements))]))
        target = desc.scratch(count)
        assert external32.from_external(external[:whole], target) == whole
        assert bytes(target)[:whole] == native[:whole].tobytes()


def test_huge_types_commit_at_once():
    started = time.monotonic()
    vector = MPI.DOUBLE.Create_vector(10**9, 1, 2).Commit()
    nested = vector.Create_hvector(10**6, 2, 10**11).Commit()
    cyclic = MPI.INT.Create_darray(
        4, 3, [10**6] * 2, [MPI.DISTRIBUTE_CYCLIC] * 2, [7, 3], [2, 2]
    ).Commit()
    assert time.monotonic() - started < 1
    assert (vector.size, vector.extent) == (8 * 10**9, 16 * 10**9 - 8)
    assert cyclic.extent == 4 * 10**12
    assert counts.elements_of(nested, nested.size - 8) == 2 * 10**15 - 1
    assert typerep_of(vector).displacement_of(8 * 999_999_999) == 16 * 999_999_999
    assert typerep_of(vector).bytes_below(16 * 999_999_999) == 8 * 999_999_999
    assert len(msgpack.packb(typereps.export_typerep(typerep_of(nested)))) < 200


def long_layout(rng):
    """Many items of a type for which packing has a loop of its own, and where their bytes lie."""
    width = rng.choice([*range(1, 20), 24, 31, 32, 33, 63, 64, 65, 127, 128, 129, 600, 2100])
    run = MPI.BYTE.Create_contiguous(width)
    kind, blocks = rng.choice(["vector", "columns", "equal", "unequal"]), rng.choice([2, 3, 9, 40])
    count = rng.choice([1, 7, 8, 9, 70]) if width < 200 else 2
    lengths = [rng.randint(1, 3) if kind == "unequal" else 1 for _ in range(blocks)]
    if kind in ("vector", "columns"):
        stride = width * count if kind == "columns" else width + rng.randint(1, 9)
        starts, datatype = np.arange(blocks) * stride, run.Create_hvector(blocks, 1, stride)
        datatype = datatype.Create_resized(0, width) if kind == "columns" else datatype
    else:  # some blocks touch, and some lists are in no order
        starts = np.cumsum([0, *(n * width + rng.choice([0, 0, 1, 5]) for n in lengths[:-1])])
        order = rng.sample(range(blocks), blocks) if rng.random() < 0.5 else range(blocks)
        lengths, starts = [lengths[i] for i in order], starts[list(order)]
        datatype = run.Create_hindexed(lengths, starts)
    item = np.hstack([at + np.arange(n * width) for at, n in zip(starts, lengths, strict=True)])
    return datatype.Commit(), count, np.add.outer(np.arange(count) * datatype.extent, item).ravel()


def test_every_packing_loop_copies_between_any_two_layouts():
    rng = random.Random(60)
    for _ in range(1000):
        (source_type, sent, sources), (target_type, room, targets) = (
            long_layout(rng) for _ in "st"
        )
        source, sources, source_desc = memory_for(sources, committed_type_of(source_type), sent)
        target, targets, target_desc = memory_for(targets, committed_type_of(target_type), room)
        np.testing.assert_array_equal(packed(source_desc), source[sources])
        size = rng.choice([min(len(sources), len(targets)), rng.randint(0, 2)])
        first, other = rng.randint(0, len(sources) - size), rng.randint(0, len(targets) - size)
        np.invert(target, out=target)
        expected = target.copy()
        expected[targets[other : other + size]] = source[sources[first : first + size]]
        copy(source_desc.part(first, size), target_desc.part(other, size))
        np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("width", [1, 3, 4, 8, 12, 16, 24, 40])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_columns_pack_in_any_direction(width, across, down):
    rows, count, distance = 5, 19, width + width % 3
    stride = down * (count + 1) * distance
    cell = MPI.BYTE.Create_hindexed([width], [7])
    column = cell.Create_hvector(rows, 1, stride).Create_resized(0, across * distance).Commit()
    item = np.add.outer(np.arange(rows) * stride, 7 + np.arange(width))
    places = np.add.outer(np.arange(count) * column.extent, item).ravel()
    memory, places, desc = memory_for(places, committed_type_of(column), count)
    original = memory[places]
    np.testing.assert_array_equal(packed(desc), original)
    expected = np.invert(memory, out=memory).copy()
    expected[places] = original
    copy(bytes_desc(original), desc)
    np.testing.assert_array_equal(memory, expected)
