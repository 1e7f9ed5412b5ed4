import array
import ctypes
import mmap
import random
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import (
    Block,
    Layout,
    block_descs,
    bytes_desc,
    copy,
    desc_of,
    joined_desc,
    whole_blocks,
)
from mpiaio.datatypes import buffers
from mpiaio.datatypes.buffers import unswapped


def packed(desc):
    copy(desc, block := Block(desc.nbytes))
    return bytes(block)


def sent(spec):
    return packed(desc_of(spec, False))


def integers(descs):
    return [np.frombuffer(packed(desc), "i").tolist() for desc in descs]


class DLPackOnly:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


class CudaStyle:
    def __init__(self, address, length):
        self.__cuda_array_interface__ = {
            "data": (address, False),
            "shape": (length,),
            "typestr": "<i4",
            "version": 3,
        }


def test_point_to_point_forms():
    data = np.arange(6, dtype="i")
    for source in (
        data,
        array.array("i", data),
        memoryview(data),
        (ctypes.c_int * 6)(*data),
        DLPackOnly(data),
        CudaStyle(MPI.Get_address(data), 6),
    ):
        assert desc_of(source, True).signature == desc_of(data, True).signature
        assert MPI.Sizeof(source) == 4
        for spec, expected in [
            (source, data),
            ([source, MPI.INT], data),
            ((source, "i"), data),
            ([source, np.int64(2)], data[:2]),
            ([source, 2], data[:2]),
            ([source, 2, MPI.INT], data[:2]),
            ([source, (2, 3)], data[3:5]),
            ([source, (None, 3), "i"], data[3:]),
            ([source, 1, 4, MPI.INT], data[4:5]),
        ]:
            assert sent(spec) == expected.tobytes()
    assert sent([None, 0, MPI.INT]) == sent(np.zeros((0, 3))) == b""
    assert sent(np.float64(1.5)) == sent(np.array(1.5)) == np.array(1.5).tobytes()
    assert sent([np.array([5], "M8[s]"), MPI.INT64_T]) == np.array([5]).tobytes()


def test_fortran_arrays_go_in_memory_order():
    data = np.asfortranarray(np.arange(6).reshape(2, 3))
    assert sent(data) == sent(DLPackOnly(data)) == data.tobytes("F")


def test_random_views_go_in_the_order_of_their_empty_like_and_in_native_byte_order():
    rng = random.Random(1)
    for _ in range(400):
        dtype = np.dtype(rng.choice("<>") + rng.choice(["i1", "u2", "i4", "f2", "f8", "c8", "c16"]))
        shape = [rng.randint(1, 12) for _ in range(rng.randint(1, 3))]
        whole = (np.arange(np.prod(shape)) % 100).astype(dtype).reshape(shape)
        index = tuple(slice(None, None, rng.choice([1, 2, 3, -1, -2])) for _ in shape)
        axes = rng.sample(range(len(shape)), len(shape))
        view = whole[index].transpose(axes)
        order = "F" if np.empty_like(view).flags.f_contiguous else "C"
        native = dtype.newbyteorder("=")
        desc = desc_of(rng.choice([view, memoryview(view)]), True)
        assert packed(desc) == view.astype(native).tobytes(order)
        assert packed(unswapped(desc)) == view.tobytes(order)

        expected = whole.copy()
        expected[index] += 1
        data = expected[index].transpose(axes).astype(native).tobytes(order)
        cut = rng.randint(0, len(data))
        assert packed(desc.part(cut, len(data) - cut)) == packed(desc)[cut:]
        copy(bytes_desc(data[:cut]), desc)
        copy(bytes_desc(data[cut:]), desc.part(cut, len(data) - cut))
        np.testing.assert_array_equal(whole, expected)


def test_a_datatype_may_reach_beyond_a_view_but_not_beyond_its_array():
    matrix = np.arange(12, dtype="i").reshape(3, 4)
    column = MPI.INT.Create_vector(3, 1, 4).Commit()
    assert sent([matrix[0, 1:], 1, column]) == matrix[:, 1].tobytes()
    with pytest.raises(ValueError, match="bytes 0 to 36"):
        sent([matrix[1, 1:], 1, column])


def test_bottom():
    first, second = np.array([1, 2], "i"), np.array([3], "i")
    addresses = [MPI.Get_address(first), MPI.Get_address(second)]
    both = MPI.INT.Create_hindexed([2, 1], addresses).Commit()
    assert integers([desc_of([MPI.BOTTOM, 1, both], False)]) == [[1, 2, 3]]
    assert MPI.Aint_add(addresses[0], MPI.Aint_diff(addresses[1], addresses[0])) == addresses[1]


@pytest.mark.parametrize(
    ("spec", "error", "words"),
    [
        ([np.zeros(2), 3], ValueError, "3 items"),
        ([np.zeros(2), 3, MPI.DOUBLE], ValueError, "3 items"),
        ([np.zeros(2), 2**62, MPI.DOUBLE], ValueError, "items"),
        ([np.zeros(8)[::2], 5], ValueError, "5 items"),
        ([np.zeros(2), -1, MPI.DOUBLE], ValueError, "negative"),
        ([np.zeros(2), (0, 3)], ValueError, "displacement 3"),
        ([bytearray(5), MPI.INT], ValueError, "multiple"),
        ([np.zeros(2)], ValueError, "2 to 4"),
        ([np.zeros(2), 1.5, MPI.INT], TypeError, "float"),
        ([np.zeros(2), 1, float], TypeError, "Datatype"),
        ([MPI.BOTTOM, 1, MPI.INT], BufferError, "outside memory"),
        ([np.zeros(8)[::2], 1, MPI.DOUBLE_INT], BufferError, "gaps"),
        (MPI.IN_PLACE, MPI.Exception, "IN_PLACE"),
        (b"frozen", BufferError, "read-only"),
        (np.broadcast_to(1.0, 3), BufferError, "read-only"),
        (np.array([{}]), TypeError, "lowercase"),
        ([np.zeros(2, "i,O"), MPI.BYTE], TypeError, "lowercase"),
        ({"a": 1}, TypeError, "lowercase"),
        (np.zeros(2, "i,d"), KeyError, "datatype"),
        (CudaStyle(1 << 46, 4), BufferError, "cannot reach"),
    ],
)
def test_bad_arguments(spec, error, words):
    with pytest.raises(error, match=words):
        desc_of(spec, True)


def test_gpu_memory_is_checked_in_every_page():
    pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    address = MPI.Get_address(pages)
    hole = ctypes.c_void_p(address + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(hole, mmap.PAGESIZE, 0) == 0
    assert sent(CudaStyle(address, mmap.PAGESIZE // 4)) == bytes(mmap.PAGESIZE)
    with pytest.raises(BufferError, match="cannot reach"):
        desc_of(CudaStyle(address, len(pages) // 4), False)


def test_a_buffer_in_use_cannot_be_resized():
    data = bytearray(8)
    for spec in (data, [data, MPI.INT], [data, "i"]):
        desc = desc_of(spec, True)
        with pytest.raises(BufferError):
            data.clear()
        del desc
    data.clear()


vector_descs, w_descs = partial(block_descs, Layout.VECTOR), partial(block_descs, Layout.TYPED)


def test_blocks_of_plain_memory_are_those_that_python_places():
    """A CUDA array is not plain, so exposure.py places each of its blocks."""

    def outcome(data, *layout):
        try:
            return [packed(desc) for desc in vector_descs([data, *layout], False, 3)]
        except (ValueError, TypeError) as error:
            return str(error)

    draw, data = random.Random(5), np.arange(24, dtype="i")
    datatypes = [None, "i", MPI.INT, MPI.SHORT, MPI.INT.Create_vector(2, 1, 2).Commit()]
    datatypes += [MPI.INT.Create_resized(-4, 8).Commit(), MPI.INT.Create_resized(0, 2).Commit()]

    def numbers():
        values = [draw.randrange(-1, 9) for _ in range(draw.choice([3] * 9 + [2]))]
        return draw.choice([values, tuple(values), np.array(values), None, 2, [1, None, 1]])

    for _ in range(3000):
        part = data[: draw.choice([0, 7, 24])]
        device = CudaStyle(MPI.Get_address(data), len(part))
        device.base = data
        layout = numbers(), numbers(), draw.choice(datatypes)
        assert outcome(part, *layout) == outcome(device, *layout), (part, layout)


def test_plain_memory_gives_what_python_would_place():
    class Subclass(np.ndarray):
        pass

    def outcome(parse, *arguments):
        try:
            desc = parse(*arguments)
        except (ValueError, KeyError) as error:
            return type(error)
        return packed(desc), desc.count, desc.contents

    def in_python(data, count, first, datatype):
        memory = buffers.expose_argument(data, False)
        committed = buffers.type_for(memory, datatype, True)
        if first * committed.typerep.extent > memory.nbytes:
            raise ValueError
        desc = memory.place(first * committed.typerep.extent, count, committed)
        if datatype is not None:
            buffers.check_labels([desc], memory)
        return desc

    def compiled(*spec):
        return desc_of(spec, False)

    draw, numbers = random.Random(11), np.arange(12.0)
    memories = [numbers, numbers.reshape(3, 4), numbers.reshape(3, 4).T, numbers.view(Subclass)]
    memories += [numbers.view("S8"), numbers.view("S1"), numbers.view("f8,f8"), numbers.view("u1")]
    memories += [numbers.tobytes(), array.array("d", numbers), (ctypes.c_double * 12)(*numbers)]
    memories += [(ctypes.c_ubyte * 9)(), (ctypes.c_long * 9)(), memoryview(numbers), numbers[:0]]
    for each in (numbers.reshape(3, 4), numbers.reshape(3, 4).T, numbers.view("c16")):
        memories += [memoryview(each), DLPackOnly(each)]
    memories += [DLPackOnly(numbers[:0]), numbers.view(ml_dtypes.bfloat16).reshape(6, 8)]
    datatypes = [None, "d", MPI.DOUBLE, MPI.BYTE, MPI.CHAR, MPI.INT]
    datatypes += [
        MPI.DOUBLE.Create_vector(2, 1, 2).Commit(),
        MPI.BYTE.Create_resized(-1, 3).Commit(),
    ]
    for _ in range(4000):
        spec = (
            draw.choice(memories),
            draw.randrange(-1, 14),
            draw.randrange(4),
            draw.choice(datatypes),
        )
        assert outcome(compiled, *spec) == outcome(in_python, *spec), spec


def test_collective_forms():
    for data in (np.arange(7, dtype="i"), np.repeat(np.arange(7), 2).astype(">i")[::2]):
        assert whole_blocks([data, 2], False, 3).count == 6
        with pytest.raises(ValueError, match="7 items do not divide into 3"):
            whole_blocks(data, False, 3)
        for spec, expected in [
            (data, [[0, 1, 2], [3, 4], [5, 6]]),
            ([data, 2], [[0, 1], [2, 3], [4, 5]]),
            ([data, np.array([1, 0, 2]), MPI.INT], [[0], [], [1, 2]]),
            ([data, ([1, 2, 0], [6, 0, 99])], [[6], [0, 1], []]),
            ([data, 1, 3, "i"], [[0], [3], [6]]),
        ]:
            assert integers(vector_descs(spec, False, 3)) == expected
        with pytest.raises(ValueError, match="expecting 3 counts, got 2"):
            vector_descs([data, [1, 1]], False, 3)
        with pytest.raises(ValueError, match="buffer that has 28"):
            vector_descs([data, 3], False, 3)
        with pytest.raises(ValueError, match="is too large"):
            vector_descs([data, 1, [0, 1, 2**62], MPI.INT], False, 3)

    data, odd = np.arange(7, dtype="i"), MPI.INT.Create_indexed_block(1, [1, 3]).Commit()
    assert integers(w_descs([data, [odd, MPI.INT]], False, 2)) == [[1, 3], [0]]
    spec = [data, ([1, 2], [8, 20]), [odd, MPI.INT]]
    assert integers(w_descs(spec, False, 2)) == [[3, 5], [5, 6]]


def test_joined_descriptors():
    joined = joined_desc([b"abc", b"", bytearray(b"de"), memoryview(b"-fg")[1:]])
    for start, stop in [(4, 7), (0, 7), (2, 4), (3, 3)]:
        assert packed(joined.part(start, stop - start)) == b"abcdefg"[start:stop]


def test_buffer_objects():
    data = bytearray(b"abcdef")
    view = MPI.buffer(data)
    view[1:3], view[4:], view[0] = b"XY", 0, 1
    assert data == b"\1XYd\0\0"
    assert (view.obj, view[-3], view[1:3].tobytes()) == (data, ord("d"), b"XY")
    assert MPI.buffer.fromaddress(view.address, 4).cast("B", (2, 2))[1, 0] == ord("Y")
    with pytest.raises(TypeError):
        view.toreadonly()[0] = 0
    with pytest.raises(BufferError, match="contiguous"):
        MPI.buffer(np.zeros(4)[::2])
    view.release()
    data.clear()


def test_freed_memory_stays_valid_for_its_arrays():
    memory = MPI.Alloc_mem(1 << 26, MPI.Info.Create({"mpi_minimum_memory_alignment": "8192"}))
    assert memory.address % 8192 == 0
    desc, values = desc_of([memory, 1, "d"], True), np.frombuffer(memory)
    MPI.Free_mem(memory)
    values[[0, -1]] = 2.0
    assert (len(memory), packed(desc)) == (0, values[-1].tobytes())
    with pytest.raises(MPI.Exception) as caught:
        MPI.Alloc_mem(1 << 60)
    assert caught.value.Get_error_class() == MPI.ERR_NO_MEM


def test_sizeof_scalars():
    assert [MPI.Sizeof(x) for x in (True, 1, 1.0, 1j, np.int16(1), b"ab")] == [1, 8, 8, 16, 2, 1]


@pytest.mark.mpiaio(ranks=2)
def test_views_and_datatypes_between_ranks():
    comm = MPI.COMM_WORLD
    cube = np.arange(70.0**3).reshape(70, 70, 70)
    box = MPI.DOUBLE.Create_subarray(cube.shape, [70, 69, 33], [0, 1, 2]).Commit()
    if comm.rank == 0:
        comm.Send([cube, 1, box], 1)
    else:
        received = np.zeros((70, 69, 66), ">f8")[::-1, :, ::2]
        comm.Recv(received, 0)
        np.testing.assert_array_equal(received, cube[:, 1:, 2:35])

    objects = np.array([{}, {}])
    with pytest.raises(TypeError, match=r"lowercase send\(\)"):
        comm.Send(objects, 0)
    with pytest.raises(TypeError, match=r"lowercase allgather\(\)"):
        comm.Allgatherv(objects, objects)
