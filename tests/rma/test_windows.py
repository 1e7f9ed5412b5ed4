"""Making and freeing windows, and what they tell about themselves."""

import gc
import os
import resource
import signal
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from launching import is_alive, wait_until
from mpi_checks import raises_class
from rma.windows import each_window, locked, one, world

from mpiaio import MPI
from mpiaio.rma import capacity

FLAVORS = {
    "create": MPI.WIN_FLAVOR_CREATE,
    "allocate": MPI.WIN_FLAVOR_ALLOCATE,
    "mixed": MPI.WIN_FLAVOR_ALLOCATE,
    "shared": MPI.WIN_FLAVOR_SHARED,
    "dynamic": MPI.WIN_FLAVOR_DYNAMIC,
}


def mappings():
    return Path("/proc/self/maps").read_text().count("mpiaio-window")


@pytest.mark.mpiaio(ranks=2)
def test_a_window_describes_itself():
    for win, case in each_window():
        attrs = (0, 0, 1) if case.kind == "dynamic" else (MPI.Get_address(case.memory), 64, 8)
        assert win.attrs == attrs
        keys = MPI.WIN_BASE, MPI.WIN_SIZE, MPI.WIN_DISP_UNIT, MPI.WIN_FLAVOR, MPI.WIN_MODEL
        assert tuple(map(win.Get_attr, keys)) == (*attrs, FLAVORS[case.kind], MPI.WIN_UNIFIED)
        assert len(win.tomemory()) == memoryview(win).nbytes == attrs[1]
        assert MPI.Group.Compare(win.Get_group(), world.group) == MPI.IDENT
        assert (win.group_rank, win.group_size) == (world.rank, 2)
        assert MPI.Win.fromhandle(win.handle) == MPI.Win.f2py(win.py2f()) == win
        win.name = case.kind
        assert MPI.Win(win).Get_name() == case.kind


@pytest.mark.mpiaio(ranks=1)
def test_hints_attributes_and_error_handlers():
    win = MPI.Win.Allocate(8, info=MPI.Info.Create({"no_locks": "false"}))
    assert win.Get_info()["no_locks"] == "false"
    events = []
    key = MPI.Win.Create_keyval(delete_fn=lambda owner, key, value: events.append(owner.attrs[1]))
    win.Set_attr(key, "value")
    assert win.Get_attr(key) == "value"
    win.Set_errhandler(MPI.Win.Create_errhandler(lambda owner, code: events.append(code)))
    with raises_class(MPI.ERR_RMA_SYNC):
        win.Put(one(), 0)
    twin = MPI.Win(win)
    win.Free()
    assert [MPI.Get_error_class(events[0]), events[1]] == [MPI.ERR_RMA_SYNC, 8]
    assert win == MPI.WIN_NULL
    for call in (win.Free, win.Fence, twin.Fence, twin.Free, twin.tomemory):
        with raises_class(MPI.ERR_WIN):
            call()
    twin.free()
    assert not twin


@pytest.mark.mpiaio(ranks=3)
async def test_windows_are_made_and_freed_in_the_background():
    requests = [
        MPI.Win.Icreate(bytearray(8), comm=world),
        MPI.Win.Iallocate(4 << 20, comm=world),
        MPI.Win.Iallocate_shared(8, comm=world),
        MPI.Win.Icreate_dynamic(comm=world),
    ]
    windows = [await request for request in requests[:: 1 if world.rank else -1]]
    windows.sort(key=lambda win: win.flavor)
    assert [len(win.tomemory()) for win in windows] == [8, 4 << 20, 0, 8]
    for request in [win.Ifree() for win in windows]:
        await request
    assert not any(windows)


@pytest.mark.mpiaio(ranks=3)
def test_shared_parts_follow_one_another():
    win = MPI.Win.Allocate_shared(3 * world.rank, world.rank + 1, comm=world)
    parts = [win.Shared_query(rank) for rank in range(3)]
    assert [(len(part), unit) for part, unit in parts] == [(0, 1), (3, 2), (6, 3)]
    assert parts[2][0].address == parts[1][0].address + 3
    assert win.Shared_query(MPI.PROC_NULL)[0].address == parts[1][0].address
    win.tomemory()[:] = world.rank
    win.Fence()
    assert parts[1][0].tobytes() + parts[2][0].tobytes() == b"\1" * 3 + b"\2" * 6
    win.Free()

    apart = MPI.Info.Create({"alloc_shared_noncontig": "true"})
    with MPI.Win.Allocate_shared(3, info=apart, comm=world) as win:
        assert all(win.Shared_query(rank)[0].address % 4096 == 0 for rank in range(3))
    with MPI.Win.Create(bytearray(4), comm=world) as win:
        sizes = [len(win.Shared_query(rank)[0]) for rank in range(3)]
        assert sizes == [4 * (rank == world.rank) for rank in range(3)]
    with MPI.Win.Create_dynamic(comm=world) as win, raises_class(MPI.ERR_RMA_FLAVOR):
        win.Shared_query(0)


@pytest.mark.mpiaio(ranks=2)
def test_views_outlive_free_and_nothing_else_does():
    MPI.Win.Create(None, comm=world).Free()  # opens the links
    gc.disable()
    descriptors = len(os.listdir("/proc/self/fd"))
    for view in (
        lambda win: np.frombuffer(win.tomemory(), "u1"),
        lambda win: np.frombuffer(win.Shared_query(0)[0], "u1"),
        lambda win: np.frombuffer(win, "u1"),
        lambda win: np.ndarray(4096, "u1", buffer=win),
        lambda win: np.ndarray(4096, "u1", buffer=win.tomemory()),
    ):
        win = MPI.Win.Allocate_shared(4096, comm=world)
        array = view(win)
        win.Free()
        del win
        array[:] = 7
        assert array.sum() == 7 * 4096
        del array
        wait_until(lambda: mappings() == 0)  # the thread that freed it may still be returning
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 4  # for a second link, and sleeping

    memory = np.zeros(1, "i8")
    reference, win = weakref.ref(memory), MPI.Win.Create(memory, comm=world)
    del memory
    with locked(win, 1 - world.rank):
        win.Put(one(5), 1 - world.rank)
    world.Barrier()
    assert reference()[0] == 5
    win.Free()
    wait_until(lambda: reference() is None)


@pytest.mark.mpiaio(ranks=3)
def test_one_ranks_bad_argument_fails_all():
    def on_last(bad, good):
        return bad if world.rank == 2 else good

    with raises_class(MPI.ERR_SIZE, "-1 bytes"):
        MPI.Win.Allocate(on_last(-1, 8), comm=world)
    with raises_class(MPI.ERR_DISP, "disp_unit is 0"):
        MPI.Win.Create(None, on_last(0, 1), comm=world)
    with pytest.raises(on_last(BufferError, MPI.Exception), match="read-only"):
        MPI.Win.Create(on_last(b"abc", None), comm=world)
    with raises_class(MPI.ERR_RMA_FLAVOR):
        on_last(MPI.Win.Allocate, MPI.Win.Allocate_shared)(8, comm=world)
    with raises_class(MPI.ERR_COMM):
        MPI.Win.Create(None, comm=MPI.COMM_NULL)
    side = world.Split(world.rank == 2)
    with raises_class(MPI.ERR_COMM, "intracommunicator"):
        MPI.Win.Create(None, comm=side.Create_intercomm(0, world, on_last(0, 2)))
    MPI.Win.Allocate(0, comm=world).Free()


@pytest.mark.mpiaio(ranks=3)
def test_too_large_a_window_is_refused_on_every_rank():
    room = world.allreduce(min(capacity.available().values()), MPI.MAX)
    began = time.monotonic()
    for allocate in (MPI.Win.Allocate, MPI.Win.Allocate_shared):
        for size in (1 << 50, 1 << 70):
            with raises_class(MPI.ERR_NO_MEM):
                allocate(size if world.rank == 1 else 8, comm=world)
        with raises_class(MPI.ERR_NO_MEM):  # each part would fit alone
            allocate(room * 3 // 4, comm=world)
    assert time.monotonic() - began < 10

    if world.rank == 2:  # the kernel refuses, on one rank
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(
            resource.RLIMIT_AS, (used + (24 << 20), resource.getrlimit(resource.RLIMIT_AS)[1])
        )
    with raises_class(MPI.ERR_NO_MEM):
        MPI.Win.Allocate_shared(16 << 20, comm=world)
    MPI.Win.Allocate(8, comm=world).Free()


def test_control_groups_limit_what_is_available(tmp_path):
    for name, text in {
        "proc/meminfo": "MemAvailable: 90 kB\nSwapFree: 10 kB\n",
        "proc/self/cgroup": "4:cpu,memory:/old\n3:pids:/other\n0::/job/step\n",
        "sys/fs/cgroup/job/memory.max": "5000\n",
        "sys/fs/cgroup/job/memory.current": "3000\n",
        "sys/fs/cgroup/job/memory.stat": "anon 1\nactive_file 20\ninactive_file 300\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "700\n",
        "sys/fs/cgroup/memory/old/memory.usage_in_bytes": "200\n",
        "sys/fs/cgroup/memory/old/memory.stat": "total_inactive_file 5\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert capacity.available(str(tmp_path)) == {
        "the machine": 102400,
        "the control group /job": 2320,
        "the control group /old": 505,
    }


def test_a_killed_job_leaves_no_file(start_job, runtime_dir):
    job = start_job(
        """
        import os, time
        from mpiaio import MPI
        world = MPI.COMM_WORLD
        win = MPI.Win.Allocate_shared(1 << 20, comm=world)
        assert "/dev/shm" not in open("/proc/self/maps").read()
        if world.rank == 1:
            half_made = MPI.Win.Iallocate_shared(8, comm=world)
        print(os.getpid(), flush=True)
        time.sleep(60)
        """
    )
    pids = [int(job.line()), int(job.line())]
    os.kill(pids[0], signal.SIGKILL)
    assert job.finish().status != 0
    wait_until(lambda: not any(map(is_alive, pids)))
    wait_until(lambda: not list(runtime_dir.glob("*/*")))


def test_the_heavy_parts_load_at_first_use(launch):
    text = """
        import sys
        from mpiaio import MPI
        assert "mpiaio.rma.window" not in sys.modules
        MPI.Win.Allocate(8).Free()
        assert "numpy" not in sys.modules and "asyncio" not in sys.modules
        """
    launch(text, ranks=None).check()


@pytest.mark.mpiaio(ranks=1, timeout=30)
def test_detaching_an_empty_array_leaves_the_one_at_its_address():
    win, memory = MPI.Win.Create_dynamic(), np.zeros(4)
    win.Attach(memory)
    win.Attach(memory[:0])
    win.Detach(memory[:0])
    win.Detach(memory)
    win.Free()


def test_a_direct_access_without_memory_raises(launch):
    text = """
        import resource
        import numpy as np
        from mpiaio import MPI

        half = 128 << 20
        memory = np.empty(2 * half + 1, "B")
        win = MPI.Win.Create(memory)
        gapped = MPI.BYTE.Create_vector(2, half, half + 1).Commit()
        win.Lock(0)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + half, hard))
        try:
            win.Get(memory[1:], 0, (0, 1, gapped))  # they overlap, so it needs a copy
        except MPI.Exception as error:
            print(error.Get_error_class() == MPI.ERR_NO_MEM)
        win.Unlock(0)
    """
    assert launch(text, 1).check().lines == ["True"]
