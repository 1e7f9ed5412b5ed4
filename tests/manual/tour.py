"""A job of two ranks that makes every call of MPI-2, checks its result, and prints its name."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

import mpiaio
from mpiaio._binding import hooks

mpiaio.rc.initialize = False

from mpiaio import MPI, profiling  # noqa: E402

comm = MPI.COMM_WORLD
INT = MPI.INT


def announce(call):
    print(f"{call.owner}.{call.name}".lstrip("."))
    return call.proceed()


def ints(*values):
    return np.array(values, "i")


def filled(call, count=1):
    """What a call puts into a buffer."""
    buffer = np.full(count, -1, "i")
    result = call(buffer)
    if isinstance(result, MPI.Request):
        result.Wait()
    return buffer.tolist()


def environment():
    assert MPI.Get_version() >= (4, 1) and MPI.Get_processor_name() == socket.gethostname()
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE and MPI.Is_thread_main()
    assert MPI.Wtime() <= MPI.Wtime() and 0 < MPI.Wtick() < 0.01
    assert MPI.Sizeof(ints(1, 2)) == 4
    memory = MPI.Alloc_mem(16)
    assert len(memory) == 16 and MPI.Get_address(memory) == memory.address
    MPI.Free_mem(memory)
    MPI.Pcontrol(0)
    assert hooks.paused
    MPI.Pcontrol(1)
    MPI.Pcontrol(2)
    error_class = MPI.Add_error_class()
    code = MPI.Add_error_code(error_class)
    MPI.Add_error_string(code, "mine")
    assert (MPI.Get_error_class(code), MPI.Get_error_string(code)) == (error_class, "mine")

    info = MPI.Info.Create()
    info.Set("a", "1")
    copy = info.Dup()
    info.Delete("a")
    assert (info.Get_nkeys(), copy.Get_nthkey(0), copy.Get("a")) == (0, "a", "1")
    check_handle(info)


def check_handle(handle):
    assert handle and type(handle).f2py(handle.py2f()) == handle
    (handle.Close if isinstance(handle, MPI.File) else handle.Free)()
    assert not handle


def check_attributes(handle):
    handle.Set_name("named")
    key = type(handle).Create_keyval()
    handle.Set_attr(key, [1])
    assert (handle.Get_name(), handle.Get_attr(key)) == ("named", [1])
    handle.Delete_attr(key)
    assert handle.Get_attr(key) is None and handle.Free_keyval(key) == MPI.KEYVAL_INVALID


def check_errhandler(handle):
    codes = []
    handler = type(handle).Create_errhandler(lambda _, code: codes.append(code))
    handle.Set_errhandler(handler)
    handle.Call_errhandler(MPI.ERR_OTHER)
    assert codes == [MPI.ERR_OTHER] and handle.Get_errhandler() == handler
    check_handle(handler)


def messages():
    MPI.Attach_buffer(attached := bytearray(1000))
    blocking = comm.Send, comm.Bsend, comm.Ssend, comm.Rsend
    immediate = comm.Isend, comm.Ibsend, comm.Issend, comm.Irsend
    persistent = comm.Send_init, comm.Bsend_init, comm.Ssend_init, comm.Rsend_init
    got = ints(-1)
    receive = comm.Recv_init(got, peer)
    for number, send in enumerate(blocking + immediate + persistent):
        receive.Start()
        comm.Barrier()
        request = send(ints(number), peer) or MPI.REQUEST_NULL
        if send in persistent:
            MPI.Prequest.Startall([request])
        assert MPI.Request.Waitall([request, receive]) and got[0] == number
    assert MPI.Detach_buffer() is attached

    status = MPI.Status()
    comm.Send(ints(1, 2), peer, 7)
    assert comm.Probe(peer, 7, status) and comm.Iprobe(peer, 7)
    assert (status.Get_count(INT), status.Get_elements(INT)) == (2, 2)
    assert filled(lambda b: comm.Recv(b, peer, 7), 2) == [1, 2]
    assert filled(lambda b: comm.Sendrecv(ints(rank), peer, recvbuf=b)) == [peer]
    comm.Sendrecv_replace(mine := ints(rank), peer)
    assert mine[0] == peer
    status.Set_elements(INT, 5)
    status.Set_cancelled(True)
    assert status.Is_cancelled() and MPI.Status.f2py(status.py2f()).Get_count(INT) == 5


def requests():
    def complete():
        request = MPI.Grequest.Start()
        request.Complete()
        return request

    pending, status = comm.Irecv(ints(0), tag=99), MPI.Status()
    assert not pending.Test() and not pending.Get_status() and not MPI.Request.Testall([pending])
    assert MPI.Request.Testany([pending, complete()]) == (1, True)
    assert MPI.Request.Waitany([pending, complete()]) == 1
    assert MPI.Request.Testsome([complete(), pending]) == [0]
    assert MPI.Request.Waitsome([complete(), pending]) == [0]
    pending.Cancel()
    assert pending.Wait(status) and status.Is_cancelled()
    check_handle(comm.Send_init(ints(0), peer))


def collectives():
    mine, pair = ints(rank + 1), ints(rank, rank + 10)
    for gather in (comm.Gather, comm.Gatherv):
        assert filled(lambda b, call=gather: call(mine, b), 2) == ([1, 2], [-1, -1])[rank]
    for scatter in (comm.Scatter, comm.Scatterv):
        assert filled(lambda b, call=scatter: call(pair, b)) == [10 * rank]
    for allgather in (comm.Allgather, comm.Allgatherv):
        assert filled(lambda b, call=allgather: call(mine, b), 2) == [1, 2]
    exchanged, blocks = [10 * rank, 10 * rank + 1], ([1, 1], [0, 4], [INT, INT])
    for alltoall in (comm.Alltoall, comm.Alltoallv):
        assert filled(lambda b, call=alltoall: call(pair, b), 2) == exchanged
    assert filled(lambda b: comm.Alltoallw([pair, *blocks], [b, *blocks]), 2) == exchanged
    assert filled(lambda b: comm.Reduce(mine, b)) == [(3, -1)[rank]]
    assert filled(lambda b: comm.Reduce_scatter(pair, b, [1, 1])) == [(1, 21)[rank]]
    assert filled(lambda b: comm.Scan(mine, b)) == [(1, 3)[rank]]
    assert filled(lambda b: comm.Exscan(mine, b)) == [(-1, 1)[rank]]

    def keep_left(left, right, datatype):
        right[:] = left

    op = MPI.Op.Create(keep_left)
    assert filled(lambda b: comm.Allreduce(mine, b, op)) == [1]
    check_handle(op)
    comm.Bcast(mine, 1)
    assert mine[0] == 2


def datatypes():
    values, block, default = np.arange(4, dtype="i"), MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_DFLT_DARG
    for datatype, picked in (
        (INT.Create_contiguous(2), [0, 1]),
        (INT.Create_vector(2, 1, 2), [0, 2]),
        (INT.Create_hvector(2, 1, 12), [0, 3]),
        (INT.Create_indexed([1, 1], [3, 1]), [3, 1]),
        (INT.Create_hindexed([1, 1], [8, 4]), [2, 1]),
        (INT.Create_indexed_block(1, [2, 0]), [2, 0]),
        (MPI.Datatype.Create_struct([1, 1], [4, 0], [INT, INT]), [1, 0]),
        (INT.Create_subarray([2, 2], [2, 1], [0, 1]), [1, 3]),
        (INT.Create_darray(2, 1, [4], [block], [default], [2]), [2, 3]),
    ):
        comm.Send([values, 1, datatype.Commit()], peer)
        assert filled(lambda b: comm.Recv(b, peer), 2) == picked and datatype.Get_size() == 8
    resized = INT.Create_resized(-4, 12)
    assert (resized.Get_extent(), resized.Get_true_extent()) == ((-4, 12), (0, 4))
    assert (resized.lb, resized.ub, resized.Get_envelope()[-1]) == (-4, 8, MPI.COMBINER_RESIZED)
    assert resized.Dup().Get_contents()[-1][0].extent == 12
    check_attributes(resized)
    check_handle(resized)
    assert MPI.Datatype.Create_f90_integer(9).size == 4
    assert MPI.Datatype.Create_f90_real(15, 300).size == 8
    assert MPI.Datatype.Create_f90_complex(6, 30).size == 8
    assert MPI.Datatype.Match_size(MPI.TYPECLASS_REAL, 8).size == 8

    packed = bytearray(INT.Pack_size(1, comm))
    assert INT.Pack(ints(5), packed, 0, comm) == INT.Pack_external_size("external32", 1) == 4
    assert filled(lambda b: INT.Unpack(packed, 0, b, comm)) == [5]
    assert INT.Pack_external("external32", ints(6), packed, 0) == 4 and packed == b"\0\0\0\6"
    assert filled(lambda b: INT.Unpack_external("external32", packed, 0, b)) == [6]


def communicators():
    both = comm.Get_group()
    me, other = both.Incl([rank]), both.Excl([rank])
    assert (both.Get_rank(), both.Get_size(), other.Translate_ranks([0], both)) == (rank, 2, [peer])
    for made, expected in (
        (both.Range_incl([(rank, rank, 1)]), me),
        (both.Range_excl([(rank, rank, 1)]), other),
        (MPI.Group.Intersection(both, me), me),
        (MPI.Group.Difference(both, me), other),
        (MPI.Group.Union(both, me), both),
    ):
        assert made.Compare(expected) == MPI.IDENT
    check_handle(other)

    duplicate, alone = comm.Dup(), comm.Split(rank)
    assert duplicate.Compare(comm.Create(both)) == MPI.CONGRUENT and alone.Get_size() == 1
    check_attributes(duplicate)
    check_errhandler(duplicate)
    check_handle(duplicate)
    inter = alone.Create_intercomm(0, comm, peer)
    assert inter.Is_inter() and inter.Get_remote_size() == 1
    assert inter.Get_remote_group().Translate_ranks([0], both) == [peer]
    assert inter.Merge(high=rank == 0).Get_rank() == peer

    grid = comm.Create_cart(MPI.Compute_dims(2, 2), [True, False])
    assert grid.Get_topo() == ([2, 1], [1, 0], [rank, 0]) and grid.Get_topology() == MPI.CART
    assert (grid.Get_dim(), grid.Get_coords(1), grid.Get_cart_rank([3, 0])) == (2, [1, 0], 1)
    assert grid.Shift(0, 1) == (peer, peer) and grid.Sub([False, True]).size == 1
    graph = comm.Create_graph([1, 2], [1, 0])
    assert graph.Get_topo() == ([1, 2], [1, 0]) and graph.Get_dims() == (2, 2)
    assert (graph.Get_neighbors(0), graph.Get_neighbors_count(0)) == ([1], 1)
    assert comm.Cart_map([2]) == comm.Graph_map([1, 2], [1, 0]) == rank


def windows():
    memory, other = ints(0), comm.group.Excl([rank])
    win = MPI.Win.Create(memory, 4, comm=comm)
    assert win.Get_group().Compare(comm.group) == MPI.IDENT
    win.Fence()
    win.Put(ints(rank + 1), peer)
    win.Fence(MPI.MODE_NOSUCCEED)
    assert memory[0] == peer + 1
    for waits in (True, False):
        win.Post(other)
        win.Start(other)
        win.Accumulate(ints(10), peer)
        win.Complete()
        while not (win.Wait() if waits else win.Test()):
            pass
    comm.Barrier()
    win.Lock(peer)
    win.Get(got := ints(0), peer)
    win.Unlock(peer)
    assert got[0] == rank + 21
    check_attributes(win)
    check_errhandler(win)
    check_handle(win)


def files():
    def swap(source, target):
        target[:] = bytes(source)[::-1]

    MPI.Register_datarep(
        "backwards",
        lambda user, datatype, count, stored, position: swap(stored, user),
        lambda user, datatype, count, stored, position: swap(user, stored),
        lambda datatype: 4,
    )
    mode = MPI.MODE_CREATE | MPI.MODE_RDWR
    file = MPI.File.Open(comm, "data", mode)
    file.Preallocate(64)
    assert (file.Get_size(), file.Get_amode(), file.Get_group().size) == (64, mode, 2)
    file.Set_size(0)
    file.Set_info(MPI.Info.Create({"cb_nodes": "1"}))
    file.Set_atomicity(True)
    assert file.Get_atomicity() and file.Get_info().Get("cb_nodes") == "1"
    file.Set_view(4, INT, datarep="backwards")
    assert file.Get_view() == (4, INT, INT, "backwards")
    assert (file.Get_byte_offset(2), file.Get_type_extent(INT)) == (12, 4)

    # Each way of access writes a value for each rank into the first two places, and reads it back.
    def at_offset(call):
        return lambda buffer: call(rank, buffer)

    def at_pointer(call):
        return lambda buffer: (file.Seek(rank), call(buffer))[1]

    def in_order(call):
        return lambda buffer: (file.Seek_shared(0), call(buffer))[1]

    def in_turn(call):
        def access(buffer):
            file.Seek_shared(0)
            for turn in range(2):
                if turn == rank and (request := call(buffer)):
                    request.Wait()
                comm.Barrier()

        return access

    def split(name):
        begin, end = getattr(file, f"{name}_begin"), getattr(file, f"{name}_end")
        return lambda *args: (begin(*args), end(args[-1]))

    ways = (
        (at_offset, file.Write_at, file.Read_at),
        (at_offset, file.Iwrite_at, file.Iread_at),
        (at_offset, file.Write_at_all, file.Read_at_all),
        (at_offset, split("Write_at_all"), split("Read_at_all")),
        (at_pointer, file.Write, file.Read),
        (at_pointer, file.Iwrite, file.Iread),
        (at_pointer, file.Write_all, file.Read_all),
        (at_pointer, split("Write_all"), split("Read_all")),
        (in_turn, file.Write_shared, file.Read_shared),
        (in_turn, file.Iwrite_shared, file.Iread_shared),
        (in_order, file.Write_ordered, file.Read_ordered),
        (in_order, split("Write_ordered"), split("Read_ordered")),
    )
    for number, (placed, write, read) in enumerate(ways):
        if isinstance(request := placed(write)(ints(2 * number + rank)), MPI.Request):
            request.Wait()
        file.Sync()
        assert np.fromfile("data", ">i4", offset=4).tolist() == [2 * number, 2 * number + 1]
        assert filled(placed(read)) == [2 * number + rank]
        comm.Barrier()
    assert (file.Get_position(), file.Get_position_shared()) == (rank + 1, 2)
    check_errhandler(file)
    check_handle(file)
    if rank == 0:
        MPI.File.Delete("data")
        assert not Path("data").exists()


def other_jobs():
    if rank == 0:
        MPI.Publish_name("tour", port := MPI.Open_port())
        link = MPI.COMM_SELF.Accept(port)
        MPI.Unpublish_name("tour", port)
        MPI.Close_port(port)
    else:
        link = MPI.COMM_SELF.Connect(MPI.Lookup_name("tour", MPI.Info.Create({"timeout": "60"})))
    assert link.sendrecv(rank, 0) == peer
    link.Disconnect()

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = comm.bcast(server.getsockname())
        with socket.create_connection(address) if rank else server.accept()[0] as sock:
            assert MPI.Comm.Join(sock.fileno()).sendrecv(rank, 0) == peer

    for child in (
        comm.Spawn(sys.executable, [__file__]),
        comm.Spawn_multiple([sys.executable], [[__file__]]),
    ):
        assert child.bcast(None, 0) == 2
        child.send("go on", 0)
        with pytest.raises(MPI.Exception) as raised:
            child.recv(source=0)
        assert raised.value.Get_error_class() == MPI.ERR_PROC_FAILED


profiling.install(announce, pausable=False)
assert not MPI.Is_initialized()
if os.environ["PMI_RANK"] == "0":
    MPI.Init()
else:
    assert MPI.Init_thread() == MPI.THREAD_MULTIPLE
if parent := MPI.Comm.Get_parent():
    parent.bcast(parent.remote_size, MPI.ROOT)
    assert parent.recv() == parent.recv() == "go on"
    comm.Abort(3)

rank, peer = comm.rank, 1 - comm.rank
environment()
messages()
requests()
collectives()
datatypes()
communicators()
windows()
files()
other_jobs()
MPI.Finalize()
assert MPI.Is_initialized() and MPI.Is_finalized()
