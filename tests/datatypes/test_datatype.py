import gc
import pickle
import struct
import sys

import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import desc_of
from mpiaio.datatypes import external32
from mpiaio.datatypes.element_types import signature_name

SELF = MPI.COMM_SELF
BLOCK, CYCLIC, DEFAULT = MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_CYCLIC, MPI.DISTRIBUTE_DFLT_DARG


@pytest.mark.parametrize("code", "?bhilqpBHILQefdgFDG")
def test_named_types_agree_with_numpy(code):
    dtype, datatype = np.dtype(code), MPI.Datatype.fromcode(code)
    assert datatype.size == datatype.extent == dtype.itemsize == MPI.Sizeof(np.zeros(3, code))
    assert np.dtype(datatype.tocode()) == np.dtype(datatype.typestr) == dtype
    assert np.dtype(datatype.Dup().typechar) == dtype
    assert MPI._typealign(datatype) == dtype.alignment
    assert pickle.loads(pickle.dumps(datatype)) is datatype


@pytest.mark.parametrize("code", "hilfdg")
def test_pair_types_are_c_structs(code):
    dtype = np.dtype([("value", code), ("index", "i")], align=True)
    pair = MPI.Datatype.Get_value_index(MPI.Datatype.fromcode(code), MPI.INT)
    assert (pair.extent, pair.true_ub) == (dtype.itemsize, dtype.fields["index"][1] + 4)
    assert pair.is_named
    assert MPI.Datatype.Get_value_index(MPI.INT, MPI.FLOAT) == MPI.DATATYPE_NULL


def test_fortran_types():
    assert [MPI.Datatype.Create_f90_integer(r).size for r in (2, 3, 9, 10)] == [1, 2, 4, 8]
    real = MPI.Datatype.Create_f90_real(10, MPI.UNDEFINED)
    assert real == MPI.Datatype.Create_f90_real(10, MPI.UNDEFINED)
    assert (real.typestr, real.is_predefined, real.is_named) == ("f8", True, False)
    assert MPI.Datatype.Create_f90_complex(6, 30).contents == ([6, 30], [], [], [])
    assert MPI.Datatype.Match_size(MPI.TYPECLASS_COMPLEX, 16) == MPI.COMPLEX16


def test_contents_and_decoding():
    darray = MPI.INT.Create_darray(2, 1, [5], [CYCLIC], [2], [2])
    assert darray.Get_contents() == ([2, 1, 1, CYCLIC, 2, 2, MPI.ORDER_C], [], [5], [MPI.INT])
    assert darray.Get_envelope() == (7, 0, 1, 1, MPI.COMBINER_DARRAY)
    indexed = darray.Create_hindexed_block(2, range(0, 80, 40))
    assert indexed.decode() == (
        darray,
        "HINDEXED_BLOCK",
        {"blocklength": 2, "displacements": [0, 40]},
    )


def test_attributes_last_until_the_last_handle_is_freed():
    deleted = []
    keyval = MPI.Datatype.Create_keyval(True, lambda *call: deleted.append(call[2]))
    inner = MPI.INT.Create_contiguous(2)
    inner.Set_attr(keyval, "value")
    inner.Create_contiguous(3).Get_contents()[3][0].Free()
    assert not deleted
    with inner.Dup() as duplicate:
        assert duplicate.Get_attr(keyval) == "value"
    inner.Free()
    assert deleted == ["value", "value"]
    assert inner == MPI.DATATYPE_NULL


def test_a_parsed_buffer_outlives_its_freed_datatype():
    datatype = MPI.INT.Create_vector(2, 1, 2).Commit()
    desc = desc_of([np.arange(3, dtype="i"), datatype], False)
    datatype.Free()
    assert desc.datatype.size == 8


@pytest.mark.parametrize(
    ("call", "error_class", "words"),
    [
        (lambda: MPI.INT.Create_contiguous(-1), MPI.ERR_COUNT, "-1"),
        (lambda: MPI.INT.Create_indexed([1, -2], [0, 4]), MPI.ERR_ARG, "-2"),
        (lambda: MPI.INT.Create_vector(2**40, 2**40, 1), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_indexed_block(-3, []), MPI.ERR_ARG, "-3"),
        (lambda: MPI.INT.Create_contiguous(2**70), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_indexed([1], [2**62]), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_hindexed([1, 1], [-(2**62), 2**62]), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_hindexed([2**60] * 2, [0, 0]), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_subarray([2**31] * 2, [1, 1], [0, 0]), MPI.ERR_COUNT, "64 bits"),
        (lambda: MPI.INT.Create_subarray([], [], []), MPI.ERR_ARG, "one dimension"),
        (lambda: MPI.DATATYPE_NULL.extent, MPI.ERR_TYPE, "null"),
        (lambda: MPI.INT.Create_subarray([4], [3], [2]), MPI.ERR_ARG, "do not fit"),
        (lambda: MPI.INT.Create_subarray([4], [1], [2], 0), MPI.ERR_ARG, "order"),
        (lambda: MPI.INT.Create_darray(3, 0, [8], [BLOCK], [DEFAULT], [2]), MPI.ERR_ARG, "grid"),
        (lambda: MPI.INT.Create_darray(2, 0, [8], [BLOCK], [3], [2]), MPI.ERR_ARG, "cover"),
        (lambda: MPI.INT.Create_darray(2, 2, [8], [BLOCK], [4], [2]), MPI.ERR_RANK, "rank 2"),
        (lambda: MPI.Datatype.Create_f90_integer(99), MPI.ERR_ARG, "99"),
        (lambda: MPI.Datatype.Match_size(MPI.TYPECLASS_REAL, 3), MPI.ERR_ARG, "3 bytes"),
        (lambda: MPI.DATATYPE_NULL.Dup(), MPI.ERR_TYPE, "null"),
        (lambda: MPI.INT.Free(), MPI.ERR_TYPE, "predefined"),
        (lambda: MPI.INT.Get_contents(), MPI.ERR_TYPE, "named"),
        (
            lambda: desc_of([bytes(8), MPI.INT.Create_contiguous(2)], False),
            MPI.ERR_TYPE,
            "Commit",
        ),
        (lambda: MPI.INT.Pack(bytes(8), bytearray(9), 2, SELF), MPI.ERR_TRUNCATE, "position 2"),
        (lambda: MPI.INT.Unpack(bytes(8), -1, bytearray(4), SELF), MPI.ERR_ARG, "negative"),
        (lambda: MPI.INT.Pack_external_size("native", 1), MPI.ERR_UNSUPPORTED_DATAREP, "native"),
        (
            lambda: MPI.LONG.Pack_external("external32", np.array([2**40]), bytearray(8), 0),
            MPI.ERR_CONVERSION,
            str(2**40),
        ),
    ],
)
def test_errors_name_their_cause(call, error_class, words):
    with pytest.raises(MPI.Exception, match=words) as caught:
        call()
    assert caught.value.Get_error_class() == error_class


def test_sequences_must_have_one_length():
    with pytest.raises(ValueError, match="1 blocklengths, 1 displacements, 2 datatypes"):
        MPI.Datatype.Create_struct([1], [0], [MPI.INT, MPI.INT])


@pytest.mark.parametrize("form", [list, tuple, bytes, iter, "i8", ">i4", "u2", "O"])
def test_a_type_keeps_its_own_copy_of_any_sequence_of_integers(form):
    given = np.array([5, 0, 2, 0, 9], form)[::2] if isinstance(form, str) else form([5, 2, 9])
    datatype = MPI.INT.Create_indexed_block(1, given)
    if isinstance(given, list | np.ndarray):
        given[0] = 7
    assert datatype.Get_contents()[2] == [3, 1, 5, 2, 9]


@pytest.mark.parametrize("places", [[0, 1.0], np.zeros(2), np.zeros((2, 1), int), 3])
def test_a_sequence_of_anything_else_is_refused(places):
    with pytest.raises(TypeError):
        MPI.INT.Create_indexed_block(1, places)


def test_a_freed_type_gives_its_memory_back_without_a_collection():
    inner = MPI.INT.Dup()
    gc.disable()
    try:
        references = sys.getrefcount(inner._state)
        with inner.Create_vector(2, 1, 2).Commit() as datatype:
            assert datatype.Pack(bytes(12), bytearray(8), 0, SELF) == 8
        references_after = sys.getrefcount(inner._state)
    finally:
        gc.enable()
    assert references_after == references


def test_allocated_memory_begins_at_a_cache_line():
    blocks = [MPI.Alloc_mem(size) for size in range(0, 2000, 100)]
    assert [block.address % 64 for block in blocks] == [0] * 20


def test_pack_and_unpack():
    column = MPI.DOUBLE.Create_subarray([3, 4], [3, 1], [0, 2]).Commit()
    matrix = np.arange(12.0).reshape(3, 4)
    message = bytearray(MPI.INT.Pack_size(1, SELF) + column.Pack_size(1, SELF))
    position = MPI.INT.Pack(np.array([7], "i"), message, 0, SELF)
    assert column.Pack(matrix, message, position, SELF) == len(message)
    assert message == struct.pack("=i3d", 7, 2, 6, 10)
    unpacked = np.zeros(3)
    assert MPI.DOUBLE.Unpack(message, position, unpacked, SELF) == len(message)
    assert unpacked.tolist() == [2, 6, 10]


@pytest.mark.parametrize(
    ("datatype", "values", "external"),
    [
        (MPI.LONG, np.array([-2, 3]), struct.pack(">2i", -2, 3)),
        (MPI.INT64_T, np.array([-2, 2**40]), struct.pack(">2q", -2, 2**40)),
        (MPI.INT, np.array([-2, 3], ">i4"), struct.pack(">2i", -2, 3)),
        (MPI.C_COMPLEX, np.array([1 + 2j, 0, 3j], "F")[::2], struct.pack(">4f", 1, 2, 0, 3)),
        (MPI.WCHAR, np.array(["a", "é"]), "aé".encode("utf-16-be")),
        (MPI.FLOAT16_T, np.array([1.5], "e"), struct.pack(">e", 1.5)),
        (
            MPI.LONG_DOUBLE,
            np.array([-1.5, 0, np.inf, 1 + np.longdouble(2) ** -63], "g"),
            b"".join(
                bytes.fromhex(quad.ljust(32, "0"))
                for quad in ("bfff8", "0", "7fff", "3fff0000000000000002")
            ),
        ),
    ],
)
def test_external32(datatype, values, external):
    message = bytearray(datatype.Pack_external_size("external32", len(values)))
    assert datatype.Pack_external("external32", values, message, 0) == len(message)
    assert message == external
    unpacked = np.zeros_like(values)
    assert datatype.Unpack_external("external32", message, 0, unpacked) == len(message)
    np.testing.assert_array_equal(unpacked, values)


@pytest.mark.parametrize("datatype", [MPI.SHORT, MPI.INT, MPI.DOUBLE])
def test_external32_does_not_depend_on_the_byte_order_of_an_array(datatype):
    native, big = np.arange(1, 4, dtype="i8"), np.arange(1, 4, dtype=">i8")
    expected, external = bytearray(24), bytearray(24)
    datatype.Pack_external("external32", native, expected, 0)
    datatype.Pack_external("external32", big, external, 0)
    assert external == expected
    big[:] = 0
    datatype.Unpack_external("external32", expected, 0, big)
    assert big.tolist() == [1, 2, 3]


def test_an_external_filetype_scales_with_its_elements():
    assert external32.external_type(MPI.LONG.Create_vector(3, 1, 2)).extent == 20
    assert external32.external_type(MPI.LONG.Create_hvector(3, 1, 16)).extent == 36


def test_signatures():
    def signature(datatype):
        return desc_of([bytes(64), 1, datatype.Commit()], False).signature

    assert signature(MPI.LONG) == signature(MPI.INT64_T) == signature(MPI.AINT.Create_contiguous(2))
    assert signature(MPI.LONG) != signature(MPI.DOUBLE)
    assert "MPI_DOUBLE" in signature_name(signature(MPI.DOUBLE))
    assert signature(MPI.BYTE) == signature(MPI.PACKED) == signature(MPI.DOUBLE_INT) == 0
    assert desc_of(b"plain", False).signature == desc_of(bytearray(0), True).signature == 0
