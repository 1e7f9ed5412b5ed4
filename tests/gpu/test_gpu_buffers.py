"""GPU arrays, on a stand-in for the CUDA driver. conftest.py and stand_in_driver.c describe it."""

import asyncio
import itertools
import math
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

WORLD, SELF = MPI.COMM_WORLD, MPI.COMM_SELF
LARGE = 700_001  # int32s: several pieces, and several frames on every transport
PINNED_BYTES = 16 << 20
ROUNDS = int(os.environ.get("GPU_ROUNDS", 1))


def job(ranks=2, **env):
    return pytest.mark.mpiaio(ranks=ranks, env=env, timeout=60 * ROUNDS)


on_each_transport = pytest.mark.parametrize(
    "transport", [pytest.param(name, marks=job(MPIAIO_TRANSPORT=name)) for name in ("auto", "tcp")]
)


def numbers(count, start=0):
    return np.arange(start, start + count, dtype="i4")


def same(array, expected):
    return np.array_equal(array.now, np.broadcast_to(expected, array.now.shape))


def move(source, target):
    SELF.Sendrecv(source, 0, recvbuf=target)


def add(inbuf, inoutbuf, datatype):
    np.frombuffer(inoutbuf, "i4")[:] += np.frombuffer(inbuf, "i4")


# ---- The same results as with host arrays ----


def random_layout(draw, count):
    """For `count` int32s: the shape of an array, and how to make the argument from that array."""
    width = draw.choice([n for n in (1, 2, 3, 4, 8, 1000) if count % n == 0])
    rows, gap = count // width, draw.choice([1, 5])
    kinds = ["whole", "counted", "columns", "vector"]
    kind = draw.choice(kinds + ["reversed", "indexed", "transposed", "far"] * (count < 5000))
    if kind == "whole":
        return (count,), lambda array: array
    if kind == "counted":
        return (count + 9,), lambda array: [array, (count, 4), MPI.INT]
    if kind == "columns":
        return (rows, width + gap), lambda array: array[:, gap:]
    if kind == "reversed":
        return (count,), lambda array: array[::-1]
    if kind == "vector":
        datatype, size = MPI.INT.Create_vector(rows, width, width + gap), rows * (width + gap)
    elif kind == "transposed":
        column = MPI.INT.Create_vector(rows, 1, width)
        datatype, size = column.Create_hvector(width, 1, 4), count
    elif kind == "far":  # beyond the largest pitch of the driver's two-dimensional copies
        datatype = MPI.INT.Create_vector(width if width < 9 else 1, 1, 300_000)
        blocks = datatype.size // 4
        datatype, size = datatype.Create_hvector(count // blocks, 1, 4), blocks * 300_000
    else:
        places = draw.sample(range(2 * count), count)
        datatype, size = MPI.INT.Create_indexed_block(1, sorted(places)), 2 * count
    datatype.Commit()
    return (size,), lambda array: [array, 1, datatype]


class Twins:
    """Runs a call with host arrays and with GPU arrays. All their bytes must end up the same."""

    def __init__(self, gpu, seed):
        self.gpu, self.seed = gpu, seed
        self.draw = random.Random(seed * 100 + WORLD.rank)

    def compare(self, call, *layouts):
        draw, values = self.draw, np.random.default_rng([self.seed, WORLD.rank])
        hosts = [values.integers(-999, 999, shape, "i4") for shape, _ in layouts]
        twins = []
        for host in hosts:
            if draw.random() < 0.15:
                twins.append(host.copy())
            else:
                kind = draw.choice(["device"] * 6 + ["managed"])
                twins.append(self.gpu.array(np.zeros_like(host), draw.randrange(2), kind))
                twins[-1].compute(host, 1e-5)
        results = [
            call(*(argument(array) for array, (_, argument) in zip(arrays, layouts, strict=True)))
            for arrays in (hosts, twins)
        ]
        for device in range(2):  # a call does not wait for an argument that it ignores
            self.gpu.driver.test_finish_kernels(device)
        assert results[0] == results[1], (self.seed, call)
        for host, twin in zip(hosts, twins, strict=True):
            assert np.array_equal(host, getattr(twin, "now", twin)), (self.seed, call)


def plain(count):
    return (count,), lambda array: array


def message_calls(comm):
    peer = comm.size - 1 - comm.rank

    def started(send):
        def call(source, target):
            requests = [send(source, peer), comm.Irecv(target, peer)]
            MPI.Request.Waitall(requests, statuses := [])
            return statuses[1].Get_count()

        return call

    def sendrecv(source, target):
        comm.Sendrecv(source, peer, 0, target, peer)

    def matched(source, target):
        send = comm.Isend(source, peer)
        comm.Mprobe(peer).Recv(target)
        send.Wait()

    def persistent(source, target):
        requests = [comm.Recv_init(target, peer), comm.Send_init(source, peer)]
        for _ in range(2):
            MPI.Prequest.Startall(requests)
            MPI.Request.Waitall(requests)

    def replace(source, target):
        comm.Sendrecv_replace(source, peer, source=peer)
        sendrecv(source, target)

    forms = map(started, (comm.Isend, comm.Issend, comm.Ibsend))
    return [*forms, sendrecv, matched, persistent, replace]


@on_each_transport
def test_messages_match_those_of_host_arrays(gpu, transport):
    MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    for seed in range(60 * ROUNDS):
        shared, twins = random.Random(seed), Twins(gpu, seed)
        count = shared.choice([1, 6, 24, 3000, 3000, 16_384, 65_536, 201_000])
        room = count + shared.choice([0, 0, 1, 1000])
        call = shared.choice(message_calls(shared.choice([WORLD, WORLD, SELF])))
        twins.compare(call, random_layout(twins.draw, count), random_layout(twins.draw, room))
    assert gpu.counts.pinned_bytes == 2 * PINNED_BYTES


def collective_calls(count, root, op, layout):
    """Each with its layouts. A rank's block has `count` int32s."""
    size, ring = WORLD.size, WORLD.Create_cart([WORLD.size], [True])
    one = partial(layout, count)
    flat, wide = partial(plain, count), partial(plain, size * (count + 2))
    counts, places = [count] * size, [(count + 2) * rank for rank in reversed(range(size))]
    spaced = MPI.INT.Create_vector(count, 1, size).Commit()

    def blocks(array):
        return [array, counts, places, MPI.INT]

    def typed(array):
        return [array, [1] * size, [4 * rank for rank in range(size)], [spaced] * size]

    def twice(request):
        for _ in range(2):
            request.Start()
            request.Wait()

    def strided(blocks=1):
        return (blocks * count, 2), lambda array: array[:, 1]

    operand = partial(random.Random(count + root + WORLD.rank).choice, [flat(), strided()])
    yield (lambda a: WORLD.Bcast(a, root)), one()
    yield (lambda a: twice(WORLD.Bcast_init(a, root))), one()
    yield (lambda a, b: WORLD.Gather(a, b, root)), one(), strided(size)
    yield (lambda a, b: WORLD.Iscatter(a, b, root).Wait()), strided(size), one()
    yield (lambda a, b: WORLD.Gatherv(a, blocks(b), root)), one(), wide()
    yield (lambda a, b: WORLD.Scatterv(blocks(a), b, root)), wide(), one()
    yield WORLD.Allgather, one(), plain(size * count)
    yield (lambda b: WORLD.Allgatherv(MPI.IN_PLACE, blocks(b))), wide()
    yield WORLD.Alltoall, strided(size), plain(size * count)
    yield (lambda b: WORLD.Alltoall(MPI.IN_PLACE, b)), strided(size)
    yield (lambda a: WORLD.Alltoall(a, a)), plain(size * count)
    yield (lambda a, b: WORLD.Alltoallv(blocks(a), blocks(b))), wide(), wide()
    yield (lambda a, b: WORLD.Alltoallw(typed(a), typed(b))), wide(), wide()
    yield ring.Neighbor_allgather, one(), strided(2)
    yield (lambda a, b: twice(ring.Neighbor_alltoall_init(a, b))), strided(2), plain(2 * count)
    yield (lambda a, b: WORLD.Reduce(a, b, op, root)), operand(), operand()
    yield (lambda a, b: WORLD.Iallreduce(a, b, op).Wait()), operand(), operand()
    yield (lambda a: twice(WORLD.Allreduce_init(MPI.IN_PLACE, a, op))), operand()
    yield (lambda a, b: WORLD.Scan(a, b, op)), operand(), operand()
    yield (lambda a: WORLD.Exscan(MPI.IN_PLACE, a, op)), operand()
    yield (lambda a, b: WORLD.Reduce_scatter(a, b, None, op)), strided(size), operand()
    yield (lambda a: WORLD.Reduce_scatter_block(MPI.IN_PLACE, a, op)), plain(size * count)
    yield op.Reduce_local, operand(), operand()
    yield (lambda a, b: MPI.INT.Pack(a, b, 4, WORLD)), operand(), strided(2)
    yield (lambda a, b: MPI.INT.Unpack(a, 4, b, WORLD)), strided(2), operand()
    yield (lambda a, b: MPI.INT.Pack_external("external32", a, b, 1)), operand(), strided(2)
    yield (lambda a, b: MPI.INT.Unpack_external("external32", a, 1, b)), strided(2), operand()


@job(3)
def test_collectives_and_local_calls_match_those_of_host_arrays(gpu):
    operations = [MPI.SUM, MPI.Op.Create(add), MPI.MAX]
    for seed, count in enumerate([1, 8, 3000, 9000, 72_000] * ROUNDS):
        twins = Twins(gpu, seed)
        layout = partial(random_layout, twins.draw)
        for call, *layouts in collective_calls(count, seed % 3, operations[seed % 5 % 3], layout):
            twins.compare(call, *layouts)


@job()
def test_files_match_those_of_host_arrays(gpu, tmp_path):
    def access(path, datarep, filetype, write, read, source, target):
        with MPI.File.Open(WORLD, path, MPI.MODE_CREATE | MPI.MODE_RDWR) as file:
            file.Set_size(0)
            file.Set_view(WORLD.rank * filetype.size, MPI.INT, filetype, datarep)
            if request := getattr(file, write)(0, source):
                request.Wait()
            file.Sync(), WORLD.Barrier(), file.Sync()
            if read.startswith("I"):
                getattr(file, read)(0, target).Wait(status := MPI.Status())
            else:
                getattr(file, read)(0, target, status := MPI.Status())
        content = path.read_bytes()
        WORLD.Barrier()
        return content, status.Get_count()

    for seed in range(20 * ROUNDS):
        shared, twins = random.Random(seed), Twins(gpu, seed)
        count = shared.choice([8, 3000, 3000, 300_000])
        block = shared.choice([count, count // 4, count // 200 or 1])
        filetype = MPI.INT.Create_contiguous(block).Create_resized(0, 8 * block).Commit()
        write, read = (
            shared.choice([f"{verb}_at", f"I{verb.lower()}_at"]) + shared.choice(["", "_all"])
            for verb in ("Write", "Read")
        )
        datarep = shared.choice(["native", "native", "external32"])
        call = partial(access, tmp_path / "file", datarep, filetype, write, read)
        room = count + shared.choice([0, 1000])  # which passes the end of the file
        twins.compare(call, random_layout(twins.draw, count), random_layout(twins.draw, room))


# ---- Libraries and streams ----


@job(1)
def test_each_library_is_waited_for(gpu):
    cupy, jax = gpu.library_classes()
    makers = [
        gpu.array,
        partial(gpu.array, cls=cupy),
        partial(gpu.array, kind="managed", cls=cupy),
        lambda *array: gpu.with_interface(gpu.array(*array)),
        lambda *array: gpu.with_interface(gpu.array(*array, kind="pinned")),
    ]
    for device, make in itertools.product(range(2), makers):
        gpu.use_new_stream(device)
        source, target, earlier = make(numbers(9), device), make(numbers(9), device), numbers(9)
        source.compute(7)
        move(source, result := numbers(9))
        assert (result == 7).all()
        target.compute(1)
        gpu.launch(device, earlier, target.now, 0.002)  # a kernel that still reads the old values
        move(numbers(9, 50), target)
        assert same(target, numbers(9, 50)) and (earlier == 1).all()

    gpu.use_new_stream()
    immutable, gpu.exports = gpu.array(numbers(9), cls=jax), 0
    immutable.compute(3)
    move(immutable, result)
    assert (result == 3).all() and gpu.exports == 1
    with pytest.raises(BufferError, match="JAX's arrays are immutable"):
        move(result, immutable)

    gpu.stream = 1
    old = gpu.with_interface(gpu.array(numbers(9)), version=2)
    old.compute(4)
    move(old, result)
    assert (result == 4).all()
    move(gpu.array(numbers(0)), gpu.array(numbers(0)))
    assert gpu.counts.streams == 4  # for each device, one for copies and one for producers


@job(1)
def test_persistent_requests_wait_at_each_start(gpu):
    MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    source, target = gpu.array(numbers(8)), gpu.array(numbers(8))
    receive = SELF.Recv_init(target, 0)
    partitioned = SELF.Psend_init(source, 2, 0)
    for requests in (
        [SELF.Send_init(source, 0), receive],
        [SELF.Bsend_init(source, 0), receive],
        [SELF.Allreduce_init(source, target)],
        [SELF.Alltoall_init(source, target)],
        [SELF.Reduce_scatter_init(source, target)],
        [partitioned, SELF.Precv_init(target, 4, 0, 0)],
    ):
        for value in (1, 2):
            gpu.use_new_stream()  # the one that is current at the start counts
            source.compute(value)
            requests[0].Start()
            if requests[0] is partitioned:
                source.compute(value := value + 10)
                partitioned.Pready_range(0, 1)
            if len(requests) > 1:
                gpu.launch(0, earlier := numbers(8), target.now, 0.002)
                before = target.now.copy()
                requests[1].Start()
                assert np.array_equal(earlier, before)
            MPI.Request.Waitall(requests)
            assert same(target, value)


@job()
def test_a_running_kernel_holds_up_only_its_own_call(gpu):
    class Interrupt(Exception):
        pass

    def interrupt(*_):
        raise Interrupt

    def exchange(thread):
        source, target = gpu.array(numbers(LARGE, thread), 1), gpu.array(numbers(LARGE), 1)
        WORLD.Sendrecv(source, peer, thread, target, peer, thread)
        return same(target, numbers(LARGE, thread))

    peer, busy, target = 1 - WORLD.rank, gpu.array(numbers(8)), gpu.array(numbers(LARGE))
    pending = [WORLD.Irecv(target, peer, 9), WORLD.Isend(gpu.array(numbers(LARGE, 5)), peer, 9)]
    busy.compute(1, seconds=1e6)
    signal.signal(signal.SIGALRM, interrupt)
    with ThreadPoolExecutor(4) as pool:
        others = pool.map(exchange, range(4))
        with pytest.raises(Interrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            WORLD.Send(busy, peer)
        assert all(others)
    MPI.Request.Waitall(pending)
    assert same(target, numbers(LARGE, 5)) and not WORLD.Iprobe()

    gpu.use_new_stream()  # and nothing is left that waits for that kernel
    move(gpu.array(numbers(8, 3)), result := numbers(8))
    assert np.array_equal(result, numbers(8, 3))


# ---- Pieces ----


@on_each_transport
def test_pieces_overlap_the_transfer_in_bounded_memory(gpu, transport):
    count, counts, peer = 6 << 20, gpu.counts, 1 - WORLD.rank
    array = gpu.array(numbers(count + 1) * peer)
    if WORLD.rank == 0:
        request = WORLD.Isend([array, count], 1)
    else:
        request = WORLD.Irecv(array, 0)
        while array.now[count - 1] == 0:  # the progress thread does it all
            time.sleep(0.001)
    request.Wait()
    assert same(array, np.append(numbers(count), count * peer))
    assert counts.largest_copy <= 256 << 10 and counts.most_queued >= 4
    assert counts.uploaded == 4 * count * WORLD.rank
    if transport == "auto":  # TCP asks again for what a full socket has not taken
        assert counts.downloaded == 4 * count * peer

    counts.copies = 0  # a column takes one copy, not one for each row
    move(gpu.array(numbers(9000).reshape(-1, 3))[:, 1], np.empty(3000, "i4"))
    assert counts.copies == 1
    assert counts.pinned_bytes == PINNED_BYTES


def test_more_transfers_at_once_than_there_are_pieces(tmp_path, driver_in):
    here = Path(__file__).parent
    package, program = here.parents[1] / "mpiaio", tmp_path / "many_transfers"
    names = "staging", "cuda_driver", "typerep", "matching"
    sources = [package / "core" / f"{name}.c" for name in names]
    sources += here / "many_transfers.c", driver_in(tmp_path)
    command = ["gcc", "-D_GNU_SOURCE", f"-I{package}", *sources, "-ldl", "-pthread", "-o", program]
    subprocess.run(command, check=True, timeout=60)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert subprocess.check_output(program, env=environment, timeout=60) == b"80 of 80\n"


@on_each_transport
async def test_a_cancelled_receive_loses_nothing(gpu, transport):
    draw = random.Random(1)
    for start in range(25):
        count = draw.choice([5, 10_000, LARGE, LARGE])
        polls = draw.choice([0, 1, 2, 3, 5, 8, math.inf])
        if WORLD.rank == 0:
            WORLD.Send(gpu.array(numbers(count, start)), 1)
            WORLD.Barrier()
            continue
        first, second = gpu.array(numbers(count, -9)), gpu.array(numbers(count, -9))
        WORLD.Probe(0)
        request, uploads = WORLD.Irecv(first, 0), gpu.counts.uploaded
        while polls and not request.Get_status():
            polls -= gpu.counts.uploaded > uploads or count < LARGE
        request.cancel()
        with pytest.raises(asyncio.CancelledError):
            await request
        first.now[:] = -1
        await WORLD.Irecv(second, 0)
        assert same(first, -1)  # nothing has landed late
        assert same(second, numbers(count, start))
        WORLD.Barrier()


# ---- Errors ----

COPYING_CALLS = ["cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize", "cuStreamSynchronize"]


@on_each_transport
def test_a_driver_error_is_never_a_wrong_result(gpu, transport, tmp_path):
    def message(array):
        WORLD.Send(array, 1) if WORLD.rank == 0 else WORLD.Recv(array, 0)

    def total(array):
        comm = WORLD.Dup()
        comm.Allreduce(MPI.IN_PLACE, array)

    def reduce_locally(array):
        MPI.SUM.Reduce_local(values, array)

    def pack(array):
        MPI.INT.Unpack(values * 2, 0, array, SELF)

    def through_file(array):
        with MPI.File.Open(SELF, path, MPI.MODE_CREATE | MPI.MODE_RDWR) as file:
            file.Set_size(0)
            try:
                file.Write_at(0, array)
            finally:
                written = np.fromfile(path, "i4")
                assert np.array_equal(written, values[: len(written)])
            array.now[:] = 0
            file.Read_at(0, array)

    path, failures = tmp_path / f"file{WORLD.rank}", set()
    calls = [message, total] + [reduce_locally, pack, through_file] * (transport == "auto")
    cases = itertools.product(calls, [9, 200_000], range(2), COPYING_CALLS, [1, 2, 4])
    for call, count, failing_rank, driver_call, calls_until in cases:
        values = numbers(count, 1)
        array = gpu.array(values * (call is not message or WORLD.rank == 0))
        # The wait for the producer has the first record. To fail that would be to make no call.
        if WORLD.rank == failing_rank:
            gpu.fail(driver_call, calls_until + (driver_call == "cuEventRecord"))
        try:
            call(array)
        except MPI.Exception as error:
            text = f"{driver_call} failed with CUDA_ERROR_ILLEGAL_ADDRESS"
            is_relayed = WORLD.rank != failing_rank and "from its GPU" in str(error)
            assert error.Get_error_class() == MPI.ERR_OTHER and (text in str(error) or is_relayed)
            failures.add((call, driver_call))
        else:
            assert same(array, values * (1 if call in (message, through_file) else 2))
        gpu.fail()
        WORLD.Barrier()
    assert {call for call, _ in failures} == set(calls)
    assert {driver_call for _, driver_call in failures} == set(COPYING_CALLS)


@job()
def test_what_is_refused(gpu):
    array, host, peer = gpu.array(numbers(1)), numbers(1), 1 - WORLD.rank
    for call in ("cuMemHostAlloc", "cuEventQuery", "cuPointerGetAttributes"):
        gpu.fail(call, 1)
        with raises_class(MPI.ERR_OTHER, f"{call} failed"):
            move(array, host)

    refused = partial(pytest.raises, BufferError, match="GPU memory")
    with refused():
        MPI.buffer(array)
    with refused() if WORLD.rank == 0 else pytest.raises(MPI.Exception, match="GPU memory"):
        MPI.Win.Create(array if WORLD.rank == 0 else host, comm=WORLD)
    with MPI.Win.Create_dynamic(comm=WORLD) as window, refused():
        window.Attach(array)

    for kind in ("managed", "pinned"):
        memory, origin = gpu.array(numbers(1), kind=kind), gpu.array(numbers(1, 5), kind=kind)
        with MPI.Win.Create(memory, comm=WORLD) as window:
            window.Fence()
            for call in (
                partial(window.Put, array),
                partial(window.Get, array),
                partial(window.Accumulate, array),
                partial(window.Fetch_and_op, host, array),
                partial(window.Compare_and_swap, host, array, numbers(1)),
            ):
                with refused():
                    call(peer)
            window.Put(origin, peer)
            window.Fence()
        assert same(memory, 5) and MPI.buffer(memory).tobytes() == numbers(1, 5).tobytes()

    class Elsewhere:
        def __init__(self, device_type):
            self.__dlpack_device__ = lambda: (device_type, 0)

        def __dlpack__(self, **options):
            return array.__dlpack__(stream=-1)

    for device_type in (10, 14, 8, 4):  # ROCm, oneAPI, Metal and OpenCL
        with pytest.raises(BufferError, match="only CUDA devices are supported"):
            move(Elsewhere(device_type), host)
    with pytest.raises(ValueError, match="need bytes"):
        move([array, 2], host)


@job(1, MPIAIO_STRICT="1", MPIAIO_PROFILE="1")
def test_strict_checks_gpu_arrays(gpu):
    source, target = gpu.array(numbers(LARGE)), gpu.array(numbers(LARGE, 1))
    requests = [SELF.Isend(source, 0), SELF.Irecv(target, 0)]
    MPI.Request.Waitall(requests)
    assert same(target, source.now)
    send = SELF.Isend(source, 0)
    source.now[5] = -1
    SELF.Recv(target, 0)
    with raises_class(MPI.ERR_BUFFER, "was modified"):
        send.Wait()


@job(1)
def test_a_forked_child_can_cancel_while_its_parent_copies(gpu, tmp_path):
    large, small = gpu.array(np.ones(64 << 20, "u1")), gpu.array(numbers(2))
    with MPI.File.Open(SELF, tmp_path / "file", MPI.MODE_CREATE | MPI.MODE_WRONLY) as file:
        receive, write = SELF.Irecv(small, 0), file.Iwrite_at(0, large)
        for _ in range(8):
            if not (child := os.fork()):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                try:
                    receive.Cancel()
                finally:
                    os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        write.Wait()
    receive.Cancel()
