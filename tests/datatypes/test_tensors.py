"""Tensors work as NumPy's arrays do.

Most tests run on a stand-in, and again on the real libraries, which `.ci/full tensors` installs.
"""

import ctypes
import gc
import itertools
import os
import random
import re
import weakref
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from mpi_checks import raises_class
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from mpiaio import MPI
from mpiaio._binding import arrangement_of

SELF = MPI.COMM_SELF
DTYPES = ["?", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", bfloat16]
PAGE = Path(__file__).parents[2] / "docs" / "tensors.md"

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def needs(*modules):
    is_missing = not os.environ.get("MPIAIO_REQUIRE_TENSORS") and not all(map(find_spec, modules))
    return pytest.mark.skipif(is_missing, reason=f"it needs {', '.join(modules)}")


class StandIn:
    """A NumPy array behind DLPack alone, with the attributes of PyTorch's that mpiaio reads."""

    def __init__(self, array, *, requires_grad=False, grad_fn=None, conj=False, neg=False):
        self.array, self.requires_grad, self.grad_fn = array, requires_grad, grad_fn
        self.is_conj, self.is_neg = lambda: conj, lambda: neg
        self.__dlpack_device__ = array.__dlpack_device__

    def detach(self):
        return StandIn(self.array)

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("a tensor that requires a gradient cannot be exported")
        if self.array.dtype != bfloat16:
            return self.array.__dlpack__(**options)
        capsule = self.array.view("u2").__dlpack__()
        ctypes.c_uint8.from_address(capsule_pointer(capsule, b"dltensor") + 20).value = 4  # bfloat
        return capsule


def torch_over(array):
    import torch

    if array.dtype == bfloat16:
        return torch.from_numpy(array.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(array)


def jax_copy(array):
    import jax

    with jax.enable_x64():
        return jax.numpy.array(array)


# Each gives a tensor that shares an array's memory, so a test reads results through the array.
on_each_library = pytest.mark.parametrize(
    "over", [StandIn, pytest.param(torch_over, marks=needs("torch"))]
)


def move(source, target):
    SELF.Sendrecv(source, 0, recvbuf=target)


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def outcome(source, target):
    try:
        move(source, target)
    except MPI.Exception as error:
        return error.Get_error_class()
    return MPI.SUCCESS


@pytest.mark.parametrize(
    "tensor",
    [
        StandIn,
        pytest.param(torch_over, marks=needs("torch")),
        pytest.param(jax_copy, marks=needs("jax")),
    ],
)
def test_a_tensor_has_the_element_type_of_its_array(tensor):
    for dtype, shape in itertools.product(DTYPES, [(), (0, 2), (3,), (2, 3)]):
        values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        source, op = tensor(values), MPI.LOR if dtype == "?" else MPI.SUM
        assert MPI.Sizeof(source) == values.itemsize
        SELF.Allreduce(source, result := np.zeros_like(values), op)
        op.Reduce_local(source, result)
        assert np.array_equal(result, values + values)
        for other in DTYPES:
            for target in (np.zeros(64, other), np.zeros(shape, other, order="F")):
                assert outcome(source, target) == outcome(values, target), (dtype, other, shape)


@on_each_library
def test_random_views_arrive_by_index_or_raise(over):
    rng, outcomes = random.Random(7), set()

    def view_of(shape, dtype):
        axes, steps = rng.sample(range(len(shape)), len(shape)), rng.choices([1, 1, 2], k=4)
        whole = np.zeros(
            [shape[axis] * step for axis, step in zip(axes, steps, strict=False)], dtype
        )
        view = whole[tuple(slice(None, None, step) for step in steps[: len(shape)])]
        return whole, view.transpose(np.argsort(axes))

    for _ in range(400):
        shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
        dtype = rng.choice(["u1", "i8", "c8", bfloat16])
        (_, source), (whole, target) = view_of(shape, dtype), view_of(shape, dtype)
        source[...] = 1 + np.arange(source.size).reshape(shape) % 200
        expected = outcome(source, target)
        outcomes.add(expected)
        for ends in ((over(source), over(target)), (over(source), target), (source, over(target))):
            whole[...] = 0
            assert outcome(*ends) == expected
            assert np.count_nonzero(whole) == (0 if expected else target.size)
            assert expected or np.array_equal(target, source)
    assert outcomes == {MPI.SUCCESS, MPI.ERR_TYPE}


@on_each_library
@pytest.mark.mpiaio(ranks=3, timeout=120)
def test_every_kind_of_call_between_layouts_and_libraries(over, tmp_path):
    comm = MPI.COMM_WORLD
    rank, right, left = comm.rank, (comm.rank + 1) % 3, (comm.rank - 1) % 3
    layout = [channels_last, np.array, lambda array: np.repeat(array, 2, axis=3)[..., ::2]][rank]
    wrap = [over, np.asarray, over][rank]

    def check(call, source, expected, *more):
        source, result = layout(source), layout(np.zeros_like(expected))
        call(wrap(source), wrap(result), *more)
        assert np.array_equal(result, expected), call

    for dtype, side in [("f4", 2), (bfloat16, 3), ("i8", 40)]:  # the last goes by rendezvous
        base = np.arange(3 * 4 * side * 30).reshape(3, 4, side, 30) % 23
        parts = [(base + each).astype(dtype) for each in range(3)]
        own, total, joined = parts[rank], sum(parts).astype(dtype), np.concatenate(parts)
        check(lambda a, b: comm.Sendrecv(a, right, recvbuf=b, source=left), own, parts[left])
        check(comm.Allreduce, own, total)
        check(comm.Allreduce, own, parts[2], MPI.MAX)
        check(comm.Scan, own, sum(parts[: rank + 1]).astype(dtype))
        check(comm.Reduce_scatter_block, own, total[rank : rank + 1])
        check(comm.Allgather, own, joined)
        check(lambda a, b, n=own.size: comm.Allgatherv([a, n], [b, [n] * 3]), own, joined)
        check(comm.Scatter, joined, own)
        check(comm.Alltoall, own, np.stack([part[rank] for part in parts]))

        values = layout(own)
        comm.Bcast(wrap(values), 1)
        comm.Iallreduce(MPI.IN_PLACE, wrap(values)).Wait()
        assert np.array_equal(values, 3 * parts[1])
        request = comm.Allreduce_init(MPI.IN_PLACE, wrap(values))
        values[...] = own
        request.Start()
        request.Wait()
        request.Free()
        assert np.array_equal(values, total)

        exposed, fetched = own.copy(), layout(np.zeros_like(own))
        with MPI.Win.Create(wrap(exposed), comm=comm) as window:
            window.Fence()
            window.Accumulate(wrap(layout(own)), right)
            window.Fence()
            window.Get(wrap(fetched), left)
            window.Fence()
        assert np.array_equal(exposed, own + parts[left])
        assert np.array_equal(fetched, parts[left] + parts[right])

        path = tmp_path / str(side)
        with MPI.File.Open(comm, path, MPI.MODE_CREATE | MPI.MODE_RDWR) as file:
            file.Write_at_all(rank * own.nbytes, wrap(layout(own)))
            file.Sync()
            comm.Barrier()
            file.Read_at(left * own.nbytes, wrap(fetched))
        assert path.read_bytes() == joined.tobytes() and np.array_equal(fetched, parts[left])

    with raises_class(MPI.ERR_TYPE, "order mismatch"):
        comm.Allreduce(MPI.IN_PLACE, wrap(np.ones((2, 3), order="CFC"[rank])))


@on_each_library
def test_counts_and_datatypes(over):
    matrix, target = np.arange(12.0).reshape(3, 4), np.zeros(6)
    move([over(matrix[:, 1:]), (4, 2), MPI.DOUBLE], [over(target), 4, MPI.DOUBLE])
    assert target.tolist() == [3, 5, 6, 7, 0, 0]
    column = MPI.DOUBLE.Create_vector(3, 1, 4).Commit()
    move([over(matrix), 1, column], over(target[::2]))
    assert target[::2].tolist() == [0, 4, 8]
    MPI.DOUBLE.Pack(over(matrix[:, 3]), over(target), 0, SELF)
    assert target[:3].tolist() == [3, 7, 11]
    with pytest.raises(ValueError, match="13 items"):
        move([over(matrix), 13], target)
    with raises_class(MPI.ERR_TYPE, "an array of float64 as MPI_FLOAT"):
        SELF.Allreduce(MPI.IN_PLACE, [over(matrix), MPI.FLOAT])
    with pytest.raises(BufferError, match="not contiguous"):
        MPI.Win.Create(over(matrix[:, 1:]), comm=SELF)


@on_each_library
def test_elements_that_share_memory_are_sent_but_not_received(over):
    memory = np.arange(8.0)
    expanded = as_strided(memory, (2, 3), (0, 8))
    for view in (expanded, sliding_window_view(memory[::2], 2, writeable=True)):
        move(over(view), result := np.zeros(view.shape))
        assert np.array_equal(result, view)
        for target in (view, over(view)):
            with pytest.raises(BufferError, match="share memory"):
                move(-result, target)
    assert memory.tolist() == list(range(8))


def test_an_array_that_is_said_to_overlap_itself_does():
    rng = random.Random(9)
    for _ in range(2000):
        shape = tuple(rng.choices(range(1, 4), k=rng.randint(1, 3)))
        strides = tuple(rng.choices(range(-7, 8), k=len(shape)))
        offsets = [int(np.dot(index, strides)) for index in np.ndindex(shape)]
        _, contiguous, overlaps = arrangement_of(shape, strides, 1)
        assert not overlaps or len(set(offsets)) < len(offsets)
        assert contiguous == as_strided(np.zeros(1, "u1"), shape, strides).flags.forc


def test_numpy_bfloat16_needs_no_datatype():
    values = np.array([1.5, -2, 256], bfloat16)
    for source in (values, np.repeat(values, 2)[::2], [values, 3], [values, MPI.BFLOAT16_T]):
        MPI.SUM.Reduce_local(source, total := values.copy())
        assert total.tolist() == [3, -4, 512]
    SELF.Allreduce(bfloat16(2.5), one := np.zeros(1, bfloat16))
    assert one[0] == 2.5
    for other in ("f2", "u2"):
        with raises_class(MPI.ERR_TYPE, "bfloat16"):
            move(values, np.zeros(3, other))


def test_gradients_and_lazy_views():
    values = np.arange(3.0)
    move(StandIn(values, requires_grad=True, grad_fn=abs), StandIn(result := np.zeros(3)))
    move(2 * values, StandIn(weights := np.zeros(3), requires_grad=True))
    assert (result.tolist(), weights.tolist()) == ([0, 1, 2], [0, 2, 4])
    with pytest.raises(BufferError, match=r"grad_fn.*detach"):
        move(weights, StandIn(values, requires_grad=True, grad_fn=abs))
    for bit in ("conj", "neg"):
        with pytest.raises(BufferError, match=f"resolve_{bit}"):
            move(StandIn(values, **{bit: True}), result)


def test_a_request_keeps_its_tensor_until_it_ends():
    values = np.arange(100_000.0)
    alive, request = weakref.ref(values), SELF.Issend(StandIn(values), 0)
    del values
    gc.collect()
    assert alive() is not None
    SELF.Recv(result := np.zeros(100_000), 0)
    request.Wait()
    assert result[-1] == 99_999 and alive() is None


def test_a_tensor_in_gpu_memory_is_refused():
    class OnGpu(StandIn):
        def __init__(self, array):
            super().__init__(array)
            self.__dlpack_device__ = lambda: (2, 0)

        def detach(self):
            return self

        def __dlpack__(self, **options):
            capsule = self.array.__dlpack__()
            ctypes.c_uint64.from_address(capsule_pointer(capsule, b"dltensor")).value = 1 << 46
            return capsule

    for array in (np.zeros(4), np.zeros(4)[::2]):
        with pytest.raises(BufferError, match="GPU memory that the host cannot reach"):
            move(OnGpu(array), np.zeros(4))


@needs("torch")
def test_what_only_pytorch_has():
    import torch

    weights, result = torch.nn.Parameter(torch.zeros(3)), torch.zeros(3)
    move(torch.arange(3.0), weights)
    move(2 * weights, result)
    assert result.tolist() == [0, 2, 4] and weights.requires_grad and weights.grad_fn is None
    numbers = torch.tensor([1 + 2j, 3, 4])
    for target, words in [
        (2 * weights, "detach"),
        (numbers.conj(), "resolve_conj"),
        (numbers.conj().imag, "resolve_neg"),
        (torch.zeros(1).expand(3), "share memory"),
        (result.to_sparse(), "layout"),
    ]:
        with pytest.raises(BufferError, match=words):
            move(result, target)

    matrix = torch.arange(12.0).reshape(3, 4)
    move([matrix[0, 2:], 1, MPI.FLOAT.Create_vector(3, 1, 4).Commit()], result)
    assert result.tolist() == [2, 6, 10]
    SELF.Allgatherv(matrix[1, :2], [result, torch.tensor([2]), torch.tensor([1]), MPI.FLOAT])
    assert result.tolist() == [2, 4, 5]

    large = torch.ones(1 << 24)  # its memory is unmapped when it is freed
    request = SELF.Issend(large, 0)
    large.data = torch.zeros(1)
    SELF.Recv(received := torch.zeros(1 << 24), 0)
    request.Wait()
    assert received.all()
    assert torch.equal(SELF.sendrecv(matrix.T.bfloat16(), 0), matrix.T.bfloat16())


@needs("jax")
def test_what_only_jax_has():
    import jax
    import jax.numpy as jnp

    for dtype in (jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn):
        ones = jnp.ones((2, 2), dtype)
        with pytest.raises(BufferError, match="immutable"):
            move(bytes(4), [ones, MPI.BYTE])
        with pytest.raises(BufferError, match="immutable"):
            MPI.Win.Create(ones, comm=SELF)
        assert (ones == 1).all()

    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, x: x + 1, x))
    overwrite = jax.jit(lambda x: x * 0, donate_argnums=0)
    for dtype in (jnp.float32, jnp.bfloat16):
        array = slow(jnp.zeros(1 << 20, dtype))  # it returns before it has computed
        request = SELF.Issend(array, 0)
        overwrite(array).block_until_ready()
        array.delete()
        SELF.Recv(received := np.zeros(1 << 20, dtype), 0)
        request.Wait()
        assert (received == 100).all()
    assert SELF.sendrecv(jnp.arange(3), 0).tolist() == [0, 1, 2]


def block_under(heading):
    return re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@needs("torch", "jax")
def test_the_manual_on_tensors(launch):
    launch(block_under("Tensors"), 2, timeout=150).check()


@needs("torch")
def test_the_manuals_training_gives_the_weights_of_one_rank(launch, tmp_path):
    program = f"""
import torch
from mpiaio import MPI
torch.manual_seed(MPI.COMM_WORLD.rank)
{block_under("Data-parallel training")}
assert errors.square().mean() < inputs.sum(dim=1).square().mean() / 5
weights = torch.nn.utils.parameters_to_vector(model.parameters())
weights.detach().numpy().tofile(f"{{comm.rank}}-of-{{comm.size}}")
"""
    for ranks in (1, 3):
        launch(program, ranks, timeout=150).check()
    alone, *others = (np.fromfile(path, "f4") for path in sorted(tmp_path.glob("?-of-?")))
    assert len(others) == 3 and all(np.array_equal(each, others[0]) for each in others)
    np.testing.assert_allclose(others[0], alone, atol=1e-5)


@needs("pandas", "pyarrow")
def test_the_manual_on_data_frames(launch):
    checks = """
from mpiaio._binding import encode
for table in (frame, pa.Table.from_pandas(frame)):
    assert not encode(table, False).dense  # its columns have not been copied into the pickle
    assert comm.bcast(table).equals(table)
received = comm.bcast(frame)
received.loc[0, "value"] = 5.0
"""
    launch(block_under("Data frames") + checks, 3, timeout=150).check()
