"""Signal handlers that run within a blocking call. A trace function stands in for the signal."""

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


def test_a_handlers_call_on_the_same_file_works_or_raises(launch):
    script = """
        outcomes = set()
        other = MPI.File.Open(comm, "other", file.amode)

        def handler():
            other.Sync()
            try:
                file.Write_at(0, b"h")
                outcomes.add(MPI.SUCCESS)
            except MPI.Exception as error:
                outcomes.add(error.Get_error_class())

        for number in range(40):
            with handler_at(number, handler):
                file.Write_shared(b"x")
        assert outcomes == {MPI.SUCCESS, MPI.ERR_PENDING}
        assert file.Get_size() == 40
    """
    launch(PRELUDE + TRACE + script, 1, timeout=30).check()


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
