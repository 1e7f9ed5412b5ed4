"""MPI in exit callbacks and destructors."""

import textwrap

import pytest

# Each of these is the first to need its links, threads and modules.
WORK = """
def work():
    import numpy, mpiaio
    from mpiaio import MPI
    world = MPI.COMM_WORLD
    assert not MPI.Is_finalized()
    file = MPI.File.Open(world, "log", MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Iwrite_at(world.rank, b"%d" % world.rank).Wait()
    file.Close()
    MPI.Win.Allocate(64 << 20, comm=world).Free()
    async def main():
        return await world.iallreduce(1)
    print(mpiaio.run(main()))
    world.isend(bytes(1 << 22), 1) if world.rank == 0 else print(len(world.recv()))
"""


@pytest.mark.parametrize(
    "order",
    [
        "import atexit; atexit.register(work); from mpiaio import MPI",
        "from mpiaio import MPI; import atexit; atexit.register(work)",
        "import weakref; weakref.finalize(work, work); from mpiaio import MPI",
        "import atexit; atexit.register(work)",
        "import atexit; atexit.register(work); from mpiaio import MPI; raise SystemExit",
    ],
)
def test_mpi_is_alive_in_exit_callbacks(launch, tmp_path, order):
    result = launch(WORK + order).check()
    assert (result.lines, result.stderr) == (["2", "2", str(1 << 22)], "")
    assert (tmp_path / "log").read_text() == "01"


def test_exit_callback_may_be_the_first_to_use_tcp_or_to_spawn(launch):
    program = """
        import atexit, sys
        @atexit.register
        def work():
            child = "from mpiaio import MPI; MPI.Comm.Get_parent().bcast(7, MPI.ROOT)"
            print(MPI.COMM_WORLD.Spawn(sys.executable, ["-c", child]).bcast(None))
        from mpiaio import MPI
    """
    for ranks in (2, None):
        result = launch(program, ranks, env={"MPIAIO_TRANSPORT": "tcp"}).check()
        assert (result.lines, result.stderr) == (["7"] * (ranks or 1), "")


def test_clearing_the_callbacks_does_not_finalize(launch):
    program = "import atexit; from mpiaio import MPI; atexit._clear(); print(MPI.Is_finalized())"
    assert launch(program, None).check().lines == ["False"]


OWNERS = """
    import os, weakref
    from mpiaio import MPI
    world = MPI.COMM_WORLD

    class Owner:
        def __init__(self, handle, *calls):
            self.handle, self.calls, self.write = handle, calls, os.write
        def __del__(self):
            for call in self.calls:
                getattr(self.handle, call)()
            self.write(1, b"kept\\n" if self.handle else b"freed\\n")

    def handles():
        world.send(None, world.rank)
        yield world.Dup(), "Free"
        yield world.Dup(), "Disconnect"
        yield world.Create_cart([world.size]), "Free"
        yield world.Get_group(), "Free"
        yield MPI.INT.Create_contiguous(2).Commit(), "Free"
        yield MPI.Op.Create(lambda *_: None), "Free"
        yield MPI.Info.Create(), "Free"
        yield MPI.Comm.Create_errhandler(print), "Free"
        yield world.Recv_init(bytearray(1)), "Free"
        yield world.mprobe(world.rank), "free"
        yield MPI.Win.Allocate(8, comm=world), "Free"
        yield MPI.File.Open(world, "data", MPI.MODE_CREATE | MPI.MODE_RDWR), "Close"
        yield MPI.Session.Init(), "Finalize"

    owners = [Owner(handle, call, "free") for handle, call in handles()]
    owners += [Owner(handle, "free") for handle, _ in handles()]
"""


@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "weakref.finalize(world, MPI.Win.Allocate(8, comm=world).Free); MPI.Finalize()",
        # Modules that stay alive have their globals set to None, and `__main__` comes last.
        "import sys; sys.kept = list(sys.modules.values())",
        "import sys; sys.kept = list(sys.modules.values()); "
        "world.Set_errhandler(MPI.ERRORS_ARE_FATAL)",
    ],
)
def test_destructors_may_free_any_handle(launch, ending):
    result = launch(textwrap.dedent(OWNERS) + ending).check()
    assert (result.lines, result.stderr) == (["freed"] * 2 * 26, "")


@pytest.mark.parametrize(
    "registration",
    [
        "world.Set_errhandler(MPI.Comm.Create_errhandler(callback))",
        "MPI.FILE_NULL.Set_errhandler(MPI.File.Create_errhandler(callback))",
        "MPI.Comm.Create_keyval(callback, callback); MPI.Finalize()",
        "world.Set_attr(MPI.Comm.Create_keyval(), callback)",
        "MPI.INT.Set_attr(MPI.Datatype.Create_keyval(), callback)",
        "MPI.Register_datarep('mine', None, None, callback)",
        "MPI.pickle.__init__(callback, callback)",
        "MPI.Op.Create(callback).py2f()",
    ],
)
def test_a_registered_function_does_not_keep_globals_from_being_destroyed(launch, registration):
    program = f"""
        import os
        from mpiaio import MPI
        world = MPI.COMM_WORLD
        class Log:
            def __del__(self, write=os.write):
                write(1, b"closed")
        log = Log()
        def callback(*arguments): pass
        {registration}
    """
    result = launch(program, None).check()
    assert (result.lines, result.stderr) == (["closed"], "")


def test_destructors_may_close_ports_after_finalize(launch):
    program = """
        from mpiaio import MPI
        MPI.Publish_name("name", port := MPI.Open_port())
        MPI.Finalize()
        MPI.Unpublish_name("name", port)
        MPI.Close_port(port)
        MPI.COMM_WORLD.Free()
        print(MPI.COMM_WORLD != MPI.COMM_NULL)
    """
    assert launch(program, None).check().lines == ["True"]


def test_exit_does_not_hang_on_a_list_of_all_objects(launch):
    program = "import gc; from mpiaio import MPI; everything = gc.get_objects()"
    assert launch(program, timeout=20).check().stderr == ""


def test_failure_at_exit_still_runs_the_c_exit_handlers(launch):
    program = """
        import ctypes
        from mpiaio import MPI
        from mpiaio.runtime import process
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(b"flushed")), None)
        process.raise_once_finalized(MPI.Exception(MPI.ERR_IO))
    """
    result = launch(program, None)
    assert (result.status, result.lines) == (1, ["flushed"])
