"""Signal handlers that run within a call on a file. A trace function stands in for the signal."""

import pytest
from file.scripts import PRELUDE

TRACE = """
        import contextlib, itertools

        @contextlib.contextmanager
        def handler_at(number, handler):
            calls = itertools.count()

            def trace(frame, event, argument):
                # Python runs no handler where a coroutine resumes after an await.
                is_resumed = frame.f_code.co_code[frame.f_lasti + 1] & 2
                if "mpiaio/file" in frame.f_code.co_filename and not is_resumed:
                    if next(calls) == number:
                        handler()

            sys.settrace(trace)
            try:
                yield
            finally:
                sys.settrace(None)
"""


@pytest.mark.parametrize("outer", ["Write_shared(b'x')", "Iwrite_shared(b'x').Wait()"])
@pytest.mark.parametrize("inner", ["Write_at(0, b'h')", "Iwrite_at(0, b'h').Wait()", "Sync()"])
def test_a_handlers_call_on_the_same_file_works_or_raises(launch, outer, inner):
    script = f"""
        outcomes = set()
        other = MPI.File.Open(comm, "other", file.amode)

        def handler():
            try:
                other.Isync().Wait()
                file.{inner}
                outcomes.add(MPI.SUCCESS)
            except MPI.Exception as error:
                outcomes.add(error.Get_error_class())

        for number in range(50):
            with handler_at(number, handler):
                file.{outer}
        assert outcomes == {{MPI.SUCCESS, MPI.ERR_PENDING}}
        assert file.Get_size() == 50
    """
    launch(PRELUDE + TRACE + script, 1, timeout=30).check()


def test_a_handlers_finalize_within_a_step_raises_and_fails_the_rank(launch):
    script = """
        def trace(frame, event, argument):
            if frame.f_code.co_name == "_alone":
                with contextlib.suppress(MPI.Exception):
                    MPI.Finalize()
                    print("finalized")
                sys.exit(0)

        sys.settrace(trace)
        file.Write_shared(b"x")
    """
    job = launch(PRELUDE + TRACE + script, 1, timeout=30)
    assert (job.status, job.stdout) == (1, "")


def test_an_interrupted_collective_call_leaves_no_peer_waiting(launch):
    script = """
        def interrupt():
            raise KeyboardInterrupt

        for name, arguments in (("Write_at_all", (0, b"x")), ("Set_size", (1,))):
            for number in range(45):
                file = MPI.File.Open(comm, "data", MPI.MODE_RDWR)
                state = file._state.file
                votes, call = state.voter.votes, getattr(file, name)
                with contextlib.suppress(KeyboardInterrupt, MPI.Exception):
                    if comm.rank == 0:
                        with handler_at(number, interrupt):
                            call(*arguments)
                    else:
                        getattr(file, "I" + name.lower())(*arguments).Wait()
                if state.voter.votes == votes and not state.pending:  # the call had not begun
                    call(*arguments)
                comm.Barrier()
                with contextlib.suppress(MPI.Exception):
                    file.Close()
    """
    launch(PRELUDE + TRACE + script, 2, timeout=60).check()
