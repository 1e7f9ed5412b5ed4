"""Init, Finalize, sessions, `rc` and fatal errors, in whole programs."""

import asyncio

import pytest

import mpiaio
from mpiaio import MPI


def test_importing_starts_little(launch):
    program = """
        import sys
        import mpiaio
        assert not {"mpiaio.MPI", "mpiaio._binding", "mpiaio.runtime"} & set(sys.modules)
        from mpiaio import MPI
        heavy = {"numpy", "asyncio", "uvloop", "aiofiles", "inspect", "ctypes"} & set(sys.modules)
        assert not heavy, heavy
    """
    launch(program, ranks=None).check()


def test_run_uses_uvloop():
    async def loop_module():
        return type(asyncio.get_running_loop()).__module__

    assert mpiaio.run(loop_module()) == "uvloop"


def test_rc_refuses_unknown_options():
    with pytest.raises(TypeError, match="initialise"):
        mpiaio.rc.initialise = False
    with pytest.raises(TypeError, match="thread"):
        mpiaio.rc(errors="fatal", thread=True)
    assert mpiaio.rc.errors == "exception"


def test_init_and_finalize_by_hand(launch):
    program = """
        import mpiaio
        mpiaio.rc.initialize = False
        from mpiaio import MPI

        def fails(call):
            try:
                call()
            except MPI.Exception:
                return True

        world = MPI.COMM_WORLD
        assert not MPI.Is_initialized() and fails(world.Barrier) and fails(MPI.Finalize)
        assert MPI.Init_thread(MPI.THREAD_SINGLE) == MPI.THREAD_MULTIPLE
        assert MPI.Is_initialized() and MPI.Is_thread_main() and fails(MPI.Init)
        assert MPI.INFO_ENV["maxprocs"] == "2"
        duplicate = world.Dup()
        duplicate.sendrecv(None, 1 - world.rank)
        keyval = MPI.Comm.Create_keyval(delete_fn=lambda *_: print(world.allreduce(1)))
        MPI.COMM_SELF.Set_attr(keyval, None)
        MPI.Finalize()
        assert MPI.Is_initialized() and MPI.Is_finalized()
        assert fails(world.Barrier) and fails(MPI.Finalize) and fails(MPI.Session.Init)
        assert fails(duplicate.Barrier) and fails(duplicate.recv)
        duplicate.free()
    """
    assert launch(program, timeout=20).check().lines == ["2", "2"]


def test_sessions_need_no_init_and_outlast_finalize(launch):
    program = """
        import mpiaio
        mpiaio.rc.initialize = False
        from mpiaio import MPI

        def world_of(session):
            return MPI.Intracomm.Create_from_group(session.Create_group("mpi://WORLD"), "test")

        with MPI.Session.Init() as session:
            assert world_of(session).allreduce(1) == 3 and not MPI.Is_initialized()
        with MPI.Session.Init() as session:
            MPI.Init()
            MPI.Finalize()
            print(world_of(session).allreduce(1))
    """
    assert launch(program, ranks=3).check().lines == ["3"] * 3


@pytest.mark.mpiaio(ranks=1)
def test_a_sessions_buffer_serves_the_communicators_that_come_from_it():
    session = MPI.Session.Init()
    session.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    comm = MPI.Intracomm.Create_from_group(session.Create_group("mpi://WORLD").Incl([0])).Split()
    comm.bsend("buffered", 0)
    assert comm.recv() == "buffered"
    with pytest.raises(MPI.Exception, match="Attach_buffer"):
        MPI.COMM_WORLD.bsend("buffered", 0)


@pytest.mark.parametrize(
    ("option", "setting"),
    [
        ("exception", "comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)"),
        ("abort", "pass"),
        ("default", "comm = comm.Dup()"),
    ],
)
def test_a_fatal_error_ends_the_job(launch, option, setting):
    program = f"""
        import mpiaio
        mpiaio.rc.errors = {option!r}
        from mpiaio import MPI
        comm = MPI.COMM_WORLD.Dup()
        {setting}
        try:
            comm.send(None, 7) if comm.rank else comm.recv()
        except MPI.Exception:
            print("caught")
    """
    result = launch(program)
    assert result.status == MPI.ERR_RANK
    assert "invalid rank" in result.stderr
    assert "comm.send(None, 7)" in result.stderr
    assert "caught" not in result.stdout
