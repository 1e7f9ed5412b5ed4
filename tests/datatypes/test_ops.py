import pickle

import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import desc_of
from mpiaio.datatypes.reduction import reduction_for

INTEGERS, FLOATS = "bhilBHIL", "efdg"
NUMPY_OPS = {
    "SUM": (np.add, INTEGERS + FLOATS + "FDG"),
    "PROD": (np.multiply, INTEGERS + FLOATS + "FDG"),
    "MAX": (np.maximum, INTEGERS + FLOATS),
    "MIN": (np.minimum, INTEGERS + FLOATS),
    "LAND": (np.logical_and, INTEGERS + "?"),
    "LOR": (np.logical_or, INTEGERS + "?"),
    "LXOR": (np.logical_xor, INTEGERS + "?"),
    "BAND": (np.bitwise_and, INTEGERS),
    "BOR": (np.bitwise_or, INTEGERS),
    "BXOR": (np.bitwise_xor, INTEGERS),
}


def random_values(rng, code, count):
    if code in INTEGERS:  # all bits, so that sums wrap around
        values = np.frombuffer(rng.bytes(count * np.dtype(code).itemsize), code)
        return values * rng.integers(0, 2, count).astype(code)
    values = rng.integers(-3, 4, (2, count))
    return (values[0] + 1j * values[1] if code in "FDG" else values[0]).astype(code)


def stored(values, typerep):
    if typerep == "unaligned":
        array = np.zeros(values.nbytes + 1, "u1")[1:].view(values.dtype)
    elif typerep == "reversed":
        array = np.zeros(2 * len(values), values.dtype)[::-2]
    else:
        array = np.zeros(len(values), values.dtype.newbyteorder(typerep))
    array[:] = values
    return array


@pytest.mark.parametrize("name", NUMPY_OPS)
def test_predefined_ops_agree_with_numpy(name):
    rng = np.random.default_rng(0)
    function, codes = NUMPY_OPS[name]
    for code in codes:
        for count in (0, 1, 1037):
            left, right = random_values(rng, code, count), random_values(rng, code, count)
            for typereps in ("<<", "><", "<>", ("unaligned",) * 2, ("reversed",) * 2):
                inout = stored(right, typereps[1])
                getattr(MPI, name).Reduce_local(stored(left, typereps[0]), inout)
                np.testing.assert_array_equal(inout, function(left, right).astype(code))


@pytest.mark.parametrize("name", ["SUM", "PROD", "MAX", "MIN"])
def test_every_float16_rounds_as_in_numpy(name):
    rng, halves = np.random.default_rng(1), np.arange(1 << 16, dtype="u2").view("e")
    for _ in range(8):
        inout = rng.permutation(halves)
        with np.errstate(all="ignore"):
            expected = NUMPY_OPS[name][0](halves, inout)
        getattr(MPI, name).Reduce_local(halves, inout)
        np.testing.assert_array_equal(inout, expected)


def test_types_that_numpy_lacks():
    def bfloats(*values):
        return [(np.array(values, "f").view("u4") >> 16).astype("u2"), MPI.BFLOAT16_T]

    MPI.SUM.Reduce_local(bfloats(1.5, 1, 3), inout := bfloats(2, 256, 256))
    np.testing.assert_array_equal(inout[0], bfloats(3.5, 256, 260)[0])  # ties go to even

    wide = bytearray((-(2**70)).to_bytes(16, "little", signed=True))
    MPI.PROD.Reduce_local([(3).to_bytes(16, "little"), MPI.INTEGER16], [wide, MPI.INTEGER16])
    assert int.from_bytes(wide, "little", signed=True) == -3 * 2**70


@pytest.mark.parametrize("code", "hilfdg")
def test_minloc_and_maxloc(code):
    rng, dtype = np.random.default_rng(2), np.dtype([("value", code), ("index", "i")], align=True)
    pair = MPI.Datatype.Get_value_index(MPI.Datatype.fromcode(code), MPI.INT)
    for op, sign in ((MPI.MINLOC, 1), (MPI.MAXLOC, -1)):
        left, right = (np.array([*map(tuple, rng.integers(-2, 3, (900, 2)))], dtype) for _ in "lr")
        both = list(zip(left.tolist(), right.tolist(), strict=True))
        expected = [min(two, key=lambda x: (sign * x[0], x[1])) for two in both]
        op.Reduce_local([left, pair], [right, pair])
        assert right.tolist() == expected == [op(x, y) for x, y in both]


def test_derived_types_reduce_their_elements_and_leave_their_gaps():
    def append_digit(inbuf, inoutbuf, datatype):
        assert datatype.extent == 24
        left, right = (np.frombuffer(side).reshape(-1, 3)[:, ::2] for side in (inbuf, inoutbuf))
        right += 10 * left

    ends = MPI.DOUBLE.Create_vector(2, 1, 2).Commit()
    for op, expected in (
        (MPI.SUM, [2, 1, 4, 5, 1, 7]),
        (MPI.Op.Create(append_digit), [11, 1, 31, 41, 1, 61]),
    ):
        inout = np.ones(6)
        op.Reduce_local([np.arange(1.0, 7), ends], [inout, ends])
        assert inout.tolist() == expected


@pytest.mark.parametrize("target", range(3))
@pytest.mark.parametrize("step", [1, 2])
def test_the_result_may_replace_either_input(target, step):
    def subtract(inbuf, inoutbuf, _):
        np.subtract(np.frombuffer(inbuf), result := np.frombuffer(inoutbuf), out=result)

    for op, expected in ((MPI.Op.Create(subtract), 3), (MPI.PROD, 10)):
        arrays = [np.full(2000, value)[::step] for value in (5.0, 2.0, 0.0)]
        descs = [desc_of(array, True) for array in arrays]
        reduction_for(op, MPI.DOUBLE).apply(descs[0], descs[1], descs[target])
        for position, (array, before) in enumerate(zip(arrays, (5, 2, 0), strict=True)):
            assert set(array) == {expected if position == target else before}


@pytest.mark.parametrize(
    ("op", "datatype", "one_sided", "words"),
    [
        (MPI.BAND, MPI.DOUBLE, False, "MPI_BAND is not defined for MPI_DOUBLE"),
        (MPI.MAX, MPI.C_DOUBLE_COMPLEX, False, "MPI_MAX"),
        (MPI.SUM, MPI.BYTE, False, "MPI_BYTE"),
        (MPI.SUM, MPI.INT_INT, False, "MPI_2INT"),
        (MPI.MAXLOC, MPI.DOUBLE, False, "MPI_MAXLOC"),
        (
            MPI.SUM,
            MPI.Datatype.Create_struct([1, 1], [0, 4], [MPI.INT, MPI.FLOAT]),
            False,
            "several",
        ),
        (MPI.REPLACE, MPI.INT, False, "one-sided"),
        (MPI.Op.Create(print), MPI.INT, True, "predefined"),
        (MPI.OP_NULL, MPI.INT, False, "null"),
    ],
)
def test_undefined_reductions(op, datatype, one_sided, words):
    with pytest.raises(MPI.Exception, match=words) as caught:
        reduction_for(op, datatype, one_sided)
    assert caught.value.Get_error_class() == MPI.ERR_OP


def test_reduce_local_needs_matching_buffers():
    for other in (np.zeros(3), np.zeros(2, "l")):
        with pytest.raises(ValueError, match="inbuf has 2 items"):
            MPI.SUM.Reduce_local(np.zeros(2), other)


def join(x, y, datatype):
    return x + y


def test_ops_on_objects():
    assert (MPI.SUM([1], [2]), MPI.MAX("a", "b"), MPI.LXOR(2, 3)) == ([1, 2], "b", False)
    assert (MPI.REPLACE(1, 2), MPI.NO_OP(1, 2)) == (2, 1)
    ops = [MPI.Op.Create(join, commute=bool(number % 2)) for number in range(1000)]
    unpickled = pickle.loads(pickle.dumps(ops[-1]))
    assert (unpickled("a", "b"), unpickled.is_commutative) == ("ab", True)
    assert pickle.loads(pickle.dumps(MPI.SUM)) is MPI.SUM
    ops[0].Free()
    with pytest.raises(ValueError, match="null"):
        ops[0](1, 2)


@pytest.mark.mpiaio(ranks=3)
def test_float16_and_big_endian_arrays_reduce_between_ranks():
    comm = MPI.COMM_WORLD
    for dtype in ("f2", ">f2", ">f8", ">i4", ">c8"):
        for count in (3, 100_001):
            values = np.arange(count) % 100
            total = np.zeros(count, dtype)
            comm.Allreduce((values + comm.rank).astype(dtype), total)
            np.testing.assert_array_equal(total, 3 * values + 3)


def test_types_that_differ_only_in_name_reduce_together():
    mixed = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.LONG, MPI.INT64_T]).Commit()
    MPI.SUM.Reduce_local([np.array([1, 2]), mixed], [inout := np.array([10, 20]), mixed])
    assert inout.tolist() == [11, 22]
