"""What arrays hold decides whether a call may run: each gives the right values, or raises."""

import ctypes
import itertools
import random
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from mpi_checks import raises_class

import mpiaio
from mpiaio import MPI
from mpiaio._binding import desc_of, may_overlap
from mpiaio.datatypes.foreign import foreign_array
from mpiaio.diagnosis.extents import Extent

SELF = MPI.COMM_SELF
NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
PAIRS_OF_REALS = [{"f4", "c8"}, {"f8", "c16"}]


def move(source, target):
    SELF.Sendrecv(source, 0, recvbuf=target)


def unchecked():
    return mock.patch.dict(vars(mpiaio.rc), check_types=False)


def test_elements_must_have_one_kind_and_width():
    for sent, wanted in itertools.product(NUMBERS, repeat=2):
        source, target = np.ones(4, sent), np.zeros(64, wanted)
        if sent == wanted or {sent, wanted} in PAIRS_OF_REALS:
            move(source, target)
            assert target.tobytes().startswith(source.tobytes())
            continue
        with raises_class(MPI.ERR_TYPE, "array.view(dtype)") as caught:
            move(source, target)
        assert f"({source.dtype})" in str(caught.value) and f"({target.dtype})" in str(caught.value)
        assert not target.any()
        with unchecked():
            move(source, target)
        assert target.tobytes().startswith(source.tobytes())


def test_bytes_records_and_labels_stay_free():
    values = np.array([1.5, -2.5])
    records = np.array([(1, 2.5)], np.dtype("i4,f8", align=True))
    for source, make in [
        (values, lambda a: [a, MPI.BYTE]),
        (values, lambda a: [a, MPI.PACKED]),
        ([values, MPI.BYTE], lambda a: a),
        (values.tobytes(), lambda a: a),
        ([values.tobytes(), MPI.CHAR], lambda a: a),
        ([values.view("u1"), MPI.LONG], lambda a: a),
        ([bytearray(values), MPI.INT64_T], lambda a: a),
        ([values.view("i8"), MPI.INT], lambda a: [a, MPI.INT]),
        ([values.view("i8"), 4, MPI.INT], lambda a: a),
        ([values.view("i8"), 16, MPI.CHAR], lambda a: a),
        (values, lambda a: a.view("f8")),
        (values, lambda a: bytearray(16)),
    ]:
        target = make(np.zeros(2, "i8"))
        move(source, target)
        assert bytes(target[0] if isinstance(target, list) else target) == values.tobytes()
    pair = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.INT, MPI.DOUBLE]).Commit()
    move([records, pair], [same := np.zeros_like(records), pair])
    assert same == records
    move(np.zeros(0), np.zeros(3, "i4"))


def test_a_label_hides_no_mismatch():
    for source, target in [
        ([np.ones(2, "i8"), MPI.INT], np.zeros(4, "i4")),
        ([np.ones(2, "i8"), MPI.DOUBLE], np.zeros(2, "f8")),
        ([bytes(16), MPI.INT], np.zeros(2, "f8")),
        ([np.ones(4, "i4")[::2], MPI.FLOAT], np.zeros(2, "f4")),
        ((ctypes.c_int * 2)(), np.zeros(2, "f4")),
        ([np.ones(1, "M8[D]"), MPI.INT64_T], [np.zeros(1, "M8[s]"), MPI.INT64_T]),
    ]:
        with raises_class(MPI.ERR_TYPE, "type mismatch"):
            move(source, target)


def test_a_count_in_another_width_must_cover_the_array():
    data, target = np.arange(4), np.zeros(4, "i8")
    column = MPI.INT.Create_vector(2, 1, 2).Commit()
    for spec in ([data, 4, MPI.INT], [data, 1, column], [data, (None, 2), "i"], [data, 2, "f"]):
        with raises_class(MPI.ERR_TYPE, "the count covers"):
            move(spec, [target, MPI.BYTE])
        with unchecked():
            move(spec, [target, MPI.BYTE])
    for call in (SELF.Alltoall, SELF.Alltoallv):
        with raises_class(MPI.ERR_TYPE, "covers 16 of the 32 bytes of an array of int64"):
            call([data, 4, MPI.INT], [target, 4, MPI.INT])
    with raises_class(MPI.ERR_TYPE, "the count covers"):
        SELF.Alltoallw([data, [4], [0], [MPI.INT]], [target, [4], [0], [MPI.INT]])
    target[:] = 0
    move([data, 3, MPI.DOUBLE], [target, 3, MPI.DOUBLE])
    assert target.tolist() == [0, 1, 2, 0]
    move([np.array([1 + 2j, 3]), 2, MPI.DOUBLE], reals := np.zeros(2))
    assert reals.tolist() == [1, 2]


def test_a_count_in_a_wider_label_does_not_reach_past_a_view():
    rows = np.zeros((2, 4), "f4")
    with raises_class(MPI.ERR_TYPE, "covers 32 bytes, and so more than the 16"):
        move(np.ones(32, "u1").tobytes(), [rows[0], 4, MPI.DOUBLE])
    assert not rows.any()


def test_a_multiple_of_a_unit_is_another_unit():
    quarters = [np.ones(1, "M8[15m]"), MPI.INT64_T]
    with raises_class(MPI.ERR_TYPE, "type mismatch"):
        move(quarters, [np.zeros(1, "M8[m]"), MPI.INT64_T])
    move(quarters, [same := np.zeros(1, "M8[15m]"), MPI.INT64_T])
    MPI.MAX.Reduce_local(quarters, [same, MPI.INT64_T])
    assert same == quarters[0]


@pytest.mark.parametrize(
    ("dtype", "label", "op", "expected"),
    [
        ("f8", "FLOAT", "SUM", None),
        ("f8", "LONG", "MAX", None),
        ("i8", "INT", "SUM", None),
        ("i4", "FLOAT", "MIN", None),
        ("i4", "UNSIGNED", "MAX", None),
        ("?", "INT", "LOR", None),
        ("?", "INT8_T", "SUM", None),
        ("f8", "DOUBLE_INT", "MAXLOC", None),
        ("i8", "INT_INT", "MINLOC", None),
        ("i4", "UNSIGNED", "SUM", np.add),
        ("i8", "INT", "BXOR", np.bitwise_xor),
        ("?", "UNSIGNED_CHAR", "MAX", np.logical_or),
        ("c16", "DOUBLE", "SUM", np.add),
        ("m8[s]", "INT64_T", "MAX", np.maximum),
    ],
)
def test_a_label_in_a_reduction(dtype, label, op, expected):
    left, right = np.array([-1, 0, 3, 7]).astype(dtype), np.array([-1, 0, -5, 0]).astype(dtype)
    label, op, before = getattr(MPI, label), getattr(MPI, op), right.copy()
    if expected is not None:
        op.Reduce_local([left, label], [right, label])
        assert np.array_equal(right, expected(left, before))
        return
    with raises_class(MPI.ERR_TYPE, f"an array of {left.dtype} as MPI_"):
        op.Reduce_local([left, label], [right, label])
    for call in (SELF.Allreduce, SELF.Reduce, SELF.Scan, SELF.Reduce_scatter_block):
        with raises_class(MPI.ERR_TYPE):
            call(MPI.IN_PLACE, [right, label], op)
    assert np.array_equal(right, before)
    with unchecked():
        SELF.Allreduce([left, label], [right, label], op)
    assert right[0] == left[0]


def test_dates_need_a_datatype():
    for bare in (np.ones(2, "M8[D]"), [np.ones(2, "m8[s]"), 1], np.timedelta64(5, "s")):
        with raises_class(MPI.ERR_TYPE, "MPI.INT64_T"):
            move(bare, bytearray(16))
    days = np.array(["2024-03-01"], ">M8[D]")
    move([days, MPI.INT64_T], [same := np.zeros(1, "M8[D]"), MPI.INT64_T])
    move([days, MPI.INT64_T], counts := np.zeros(1, "i8"))
    assert (same[0], counts[0]) == (days[0], 19783)


class Tensor:
    """NumPy's DLPack export, with the type code and the flags that another library would give."""

    def __init__(self, array, code=None, flags=0):
        self.array, self.code, self.flags = array, code, flags
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(tensor + 24).value = self.flags
        if self.code is not None:
            ctypes.c_uint8.from_address(tensor + 52).value = self.code
        return capsule


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_dlpack_types_that_mpi_lacks():
    data, target = np.arange(4, dtype="u1"), bytearray(4)
    for code in range(7, 18):
        with raises_class(MPI.ERR_TYPE, "8 bits or fewer"):
            move(Tensor(data, code), target)
        with raises_class(MPI.ERR_TYPE, "a type that MPI lacks"):
            SELF.Allreduce(MPI.IN_PLACE, [Tensor(data, code), MPI.UINT8_T])
        move([Tensor(data, code), MPI.BYTE], target)
        assert target == data.tobytes()
    with raises_class(MPI.ERR_TYPE, "a type that MPI lacks"):
        SELF.Allreduce(MPI.IN_PLACE, Tensor(data, code=3))  # opaque handles
    for flags in (1, 2):  # read-only, and a copy
        with pytest.raises(BufferError, match="read-only"):
            move(bytes(4), Tensor(data, flags=flags))
    with raises_class(MPI.ERR_TYPE, "order mismatch"):
        move(Tensor(np.ones((2, 3), order="F")), Tensor(np.ones((2, 3))))


def test_an_error_outlives_a_dlpack_deleter_that_runs_python():
    deleted = []
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(deleted.append)

    class Exporter(Tensor):
        def __dlpack__(self, **options):
            capsule = self.array.__dlpack__()
            ctypes.pythonapi.PyCapsule_SetDestructor(ctypes.py_object(capsule), destructor)
            return capsule

    with raises_class(MPI.ERR_TYPE):
        MPI.SUM.Reduce_local(Exporter(np.ones(2)), np.ones(2, "m8[s]"))
    assert len(deleted) == 1


def test_without_dlpack_flags_the_buffer_protocol_says_what_is_read_only():
    memory = np.ones(4)
    for base, readonly in ((bytes, True), (bytearray, False)):
        methods = {
            "__dlpack__": lambda self, **options: memory.__dlpack__(),
            "__dlpack_device__": lambda self: memory.__dlpack_device__(),
        }
        assert foreign_array(type("Array", (base,), methods)()).readonly is readonly


def test_another_package_may_reuse_the_letter_of_a_numpy_type():
    for name in ("float8_e4m3b11fnuz", "float8_e4m3fnuz", "float8_e5m2"):
        with pytest.raises(KeyError, match=name):
            move(np.ones(4, getattr(ml_dtypes, name)), bytearray(64))


def test_a_random_view_arrives_in_its_empty_like_and_in_no_other_order():
    rng = random.Random(3)
    for _ in range(500):
        shape = [rng.randint(1, 5) for _ in range(rng.randint(1, 4))]
        whole = np.arange(np.prod(shape)).reshape(shape).astype(rng.choice(["f8", ">i4"]))
        view = whole.transpose(rng.sample(range(len(shape)), len(shape)))
        view = view[tuple(slice(rng.randint(0, 1), None, rng.choice([1, 2, -1])) for _ in shape)]
        like = np.empty_like(view)
        move(rng.choice([view, memoryview(view)]), like)
        assert np.array_equal(like, view)
        is_fortran = like.flags.f_contiguous and not like.flags.c_contiguous
        other = np.zeros(view.shape, view.dtype, order="C" if is_fortran else "F")
        if other.flags.c_contiguous and other.flags.f_contiguous:
            continue
        with raises_class(MPI.ERR_TYPE, "order mismatch"):
            move(view, other)


def test_the_order_can_be_changed_on_purpose():
    a = np.arange(6.0).reshape(2, 3)
    move(a, transposed := np.zeros((3, 2), order="F"))
    assert np.array_equal(transposed, a.T)
    columns = MPI.DOUBLE.Create_vector(2, 1, 3).Create_resized(0, 8).Commit()
    move([a, 3, columns], same := np.zeros((2, 3), order="F"))
    assert np.array_equal(same, a)
    move([a, MPI.BYTE], same)
    assert same.ravel("K").tolist() == list(range(6))
    rows = np.broadcast_to(np.arange(3.0), (2, 3))
    move(rows, a)
    assert np.array_equal(a, rows)


def test_big_endian_arrays_under_a_label_of_their_parts():
    move([np.array([1 + 2j], ">c16"), MPI.DOUBLE], reals := np.zeros(2))
    move([np.array([5, -6], ">i8"), MPI.INT], [longs := np.zeros(2, "i8"), MPI.INT])
    move([np.array(["ab"], ">U2"), MPI.WCHAR], [text := np.zeros(1, "U2"), MPI.WCHAR])
    assert (reals.tolist(), longs.tolist(), text[0]) == ([1, 2], [5, -6], "ab")
    pairs = np.zeros(1, np.dtype(">f8,>i4", align=True))
    with raises_class(MPI.ERR_TYPE):
        SELF.Allreduce(MPI.IN_PLACE, [pairs, MPI.DOUBLE_INT], MPI.MAXLOC)


def test_a_view_that_may_not_overlap_does_not():
    rng, whole = random.Random(2), np.zeros((5, 6, 7))

    def view():
        starts = [rng.randrange(length) for length in whole.shape]
        steps = [rng.choice([1, 1, 2, 3, -1, 9]) for _ in starts]
        if rng.random() < 0.5:
            return desc_of(whole[tuple(map(slice, starts, [None] * 3, steps))], False)
        sizes = [rng.randint(1, n - start) for n, start in zip(whole.shape, starts, strict=True)]
        box = MPI.DOUBLE.Create_subarray(whole.shape, sizes, starts).Commit()
        return desc_of([whole, 1, box], False)

    for _ in range(3000):
        one, other = view(), view()
        assert may_overlap(one, other) or not Extent(one).overlaps(Extent(other))
    for axis in range(3):  # the faces of a halo exchange need no copy
        inner = np.moveaxis(whole, axis, 0)[:, 1:-1, 1:-1]
        assert not may_overlap(desc_of(inner[1], False), desc_of(inner[-1], False))


@pytest.mark.parametrize("length", [4, 3000, 300_000])
def test_overlapping_buffers_in_one_process(length):
    data = np.arange(2 * length + 2)
    old = data.copy()
    MPI.SUM.Reduce_local(data[:length], data[1 : length + 1])
    assert np.array_equal(data[1 : length + 1], old[:length] + old[1 : length + 1])
    data[:] = old
    MPI.LONG.Pack(data[::-1], data, 0, SELF)
    assert np.array_equal(data, old[::-1])
    data[:] = old
    move(data[:-2:2], data[2::2])
    assert np.array_equal(data[2::2], old[:-2:2])


def test_out_of_band_buffers_keep_their_flag():
    for writable in (True, False):
        array = np.zeros(100_000)
        array.flags.writeable = writable
        assert MPI.pickle.loads_oob(*MPI.pickle.dumps_oob(array)).flags.writeable is writable
