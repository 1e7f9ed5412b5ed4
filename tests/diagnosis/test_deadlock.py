"""Jobs that can never go on are ended, and their slow twins are left alone."""

import os
import re
import signal
import time

import pytest
from diagnosis.stuck_jobs import QUICK, line_of, program


def test_default_ends_a_deadlock_within_ten_seconds(start_job):
    text = program("""
        print("ready")
        if rank < 2:
            comm.send("early", other, tag=3)
            comm.recv(source=other, tag=7)
        comm.Barrier()
    """)
    job = start_job(text, 3)
    for _ in range(3):
        job.line()
    result = job.finish()
    assert result.status == 1 and result.seconds < 10
    assert "mpiaio-launch: deadlock" in result.stderr
    recv, barrier = line_of(text, "comm.recv"), line_of(text, "comm.Barrier")
    for expected in (
        f"rank 0 waits in recv at script0.py:{recv}: receive from rank 1, tag 7, on MPI_COMM_WORLD",
        f"rank 1 waits in recv at script0.py:{recv}: receive from rank 0, tag 7, on MPI_COMM_WORLD",
        f"rank 2 waits in Barrier on MPI_COMM_WORLD at script0.py:{barrier}",
        "rank 0 has an unmatched message from rank 1, tag 3,",
        f'script0.py", line {recv}, in <module>',
    ):
        assert expected in result.stderr


STUCK = {
    "large sends over TCP": (
        "comm.Send(np.zeros(1 << 20), other, 4)",
        {"ranks": 2, "env": {"MPIAIO_TRANSPORT": "tcp"}},
        r"rank 1 waits in Send at script0.py:7: send to rank 0, tag 4, on MPI_COMM_WORLD",
    ),
    "threads, a held-up loop and a rank that has finished": (
        """
        halo = comm.Dup()
        halo.Set_name("halo")
        async def main():
            MPI.Request.waitall([halo.irecv(source=0, tag=1), halo.issend(1, 0, tag=2)])
        if rank == 0:
            thread = threading.Thread(target=lambda: comm.Probe(1), name="listener")
            thread.start()
            thread.join()
        elif rank == 1:
            asyncio.run(main())
        """,
        {"ranks": 3},
        r"rank 0 waits in Probe .*\(thread listener\).*rank 1 waits in waitall .*: "
        r"receive from rank 0, tag 1, on halo; send to rank 0, tag 2, on halo.*rank 2 has exited",
    ),
    "a lock that is never released": (
        """
        win = MPI.Win.Allocate(8, comm=comm)
        if rank == 0:
            win.Lock(0)
        comm.Barrier()
        win.Lock(0) if rank else comm.recv(source=1)
        """,
        {"ranks": 2},
        r"rank 0 waits in recv .*rank 1 waits in Lock at",
    ),
    "a file's collective, and a pool's future": (
        """
        from concurrent.futures import ThreadPoolExecutor
        file = MPI.File.Open(comm, "data", MPI.MODE_CREATE | MPI.MODE_WRONLY)
        file.Write_all(b"x") if rank else ThreadPoolExecutor().submit(comm.bcast, 0, 1).result()
        """,
        {"ranks": 2},
        r"outside MPI at script0.py:10.*rank 0 waits in bcast\(root=1\) on .*1 waits in Write_all",
    ),
    "a world of one": (
        "comm.recv(source=0)",
        {"ranks": None},
        r"rank 0 waits in recv at script0.py:7: receive from rank 0, ANY_TAG",
    ),
}


@pytest.mark.parametrize("name", STUCK)
def test_deadlock_is_reported(launch, name):
    text, options, expected = STUCK[name]
    result = launch(program(text), options["ranks"], env=QUICK | options.get("env", {}))
    assert result.status == 1 and "deadlock" in result.stderr
    assert re.search(expected, result.stderr, re.DOTALL), result.stderr


# In each, all ranks are in blocking calls for longer than detection takes.
SLOW_TWINS = {
    "a thread, a timer and a generalized request": """
        def send(*_):
            comm.send("go", other)
        def both_wait():
            comm.recv(source=other)
            if rank:
                send()

        if rank == 0:
            threading.Timer(SLOW, send).start()
        both_wait()

        if rank == 0:
            signal.signal(signal.SIGALRM, lambda *_: (time.sleep(SLOW), send()))
            signal.setitimer(signal.ITIMER_REAL, SLOW)
        both_wait()

        if rank == 0:  # completed by a signal that is otherwise harmless
            request = MPI.Grequest.Start()
            signal.signal(signal.SIGHUP, lambda *_: request.Complete())
            os.system(f"(sleep {SLOW}; kill -HUP {os.getpid()}) &")
            request.Wait()
            send()
        both_wait()

        if rank == 0:
            signal.signal(signal.SIGHUP, send)
            child = subprocess.Popen(["sh", "-c", f"sleep {SLOW}; kill -HUP {os.getpid()}"])
        both_wait()

        if rank == 0:
            child.wait()
            signal.signal(signal.SIGUSR1, send)
            os.system(f"(sleep {SLOW}; kill -USR1 {os.getpid()}) &")
        both_wait()
    """,
    "computing, a loop, a reduction and a file": """
        if rank == 0:
            end = time.monotonic() + SLOW
            while time.monotonic() < end:
                pass
        comm.Barrier()

        async def main():
            reply = comm.irecv(source=other)
            asyncio.get_running_loop().call_later(SLOW, comm.send, "go", other)
            await reply
        asyncio.run(main()) if rank == 0 else comm.send(comm.recv(source=0), 0)

        def slow_sum(a, b, datatype):
            time.sleep(SLOW)
        if rank == 1:
            time.sleep(0.1)  # so that rank 0 combines from within its sleep
        comm.Reduce(np.ones(1), np.ones(1), MPI.Op.Create(slow_sum, True))
        comm.Barrier()

        real_write = os.pwritev
        os.pwritev = os.pwrite = lambda fd, data, at, *_: (
            time.sleep(SLOW) or real_write(fd, data if isinstance(data, list) else [data], at)
        )
        with MPI.File.Open(comm, "slow", MPI.MODE_CREATE | MPI.MODE_WRONLY) as file:
            if rank == 0:
                file.Write_at(0, b"x")
            comm.Barrier()
    """,
    "a name, a port and a connected job": """
        CLIENT = f'''if True:
            import time
            from mpiaio import MPI
            time.sleep({SLOW})
            MPI.Publish_name("late", "port")
            port = MPI.Lookup_name("server", MPI.Info.Create({{"timeout": "30"}}))
            time.sleep({SLOW})
            server = MPI.COMM_SELF.Connect(port)
            time.sleep({SLOW})
            server.send("go", 0)
            server.Disconnect()
        '''
        if rank == 0:
            client = subprocess.Popen([sys.executable, "-c", CLIENT])
            MPI.Lookup_name("late", MPI.Info.Create({"timeout": "30"}))
            port = MPI.Open_port()
            MPI.Publish_name("server", port)
            link = MPI.COMM_SELF.Accept(port)
            MPI.Close_port(port)
            link.recv(source=0)
            link.Disconnect()
            client.wait()
        comm.Barrier()
    """,
}


@pytest.mark.parametrize("name", SLOW_TWINS)
def test_slow_job_is_left_alone(launch, name):
    launch(program(SLOW_TWINS[name]), env=QUICK).check()


def test_slow_world_of_one_is_left_alone(launch):
    text = "threading.Timer(SLOW, comm.send, (1, 0)).start(); comm.recv(source=0)"
    launch(program(text), None, env=QUICK).check()


def test_threads_that_hand_work_on_are_waited_for(launch):
    """Each is in an endless wait whenever the GIL comes free."""
    text = """
        sys.setswitchinterval(1)
        turns, end = [threading.Semaphore(), threading.Semaphore(0)], time.monotonic() + SLOW
        def relay(own):
            while turns[own].acquire() and time.monotonic() < end:
                turns[1 - own].release()
            comm.send(1, 0)
        for own in (0, 1):
            threading.Thread(target=relay, args=(own,), daemon=True).start()
        comm.recv(source=0)
    """
    launch(program(text), None, env=QUICK).check()


@pytest.mark.parametrize("kernel_tells", [True, False])
def test_thread_of_c_code_is_waited_for(launch, kernel_tells):
    text = f"""
        import ctypes
        from mpiaio.requests import local_quiescence
        if not {kernel_tells}:
            local_quiescence.system_call_of = lambda task: open("/proc/self/no-such-file")
        libc = ctypes.CDLL(None)
        signal.signal(signal.SIGHUP, lambda *_: comm.send(1, 0))
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.sleep, ctypes.c_void_p(60))
        os.system(f"(sleep {{SLOW}}; kill -HUP {{os.getpid()}}) &")
        comm.recv(source=0)
    """
    launch(program(text), None, env=QUICK).check()


def test_thread_of_io_uring_hides_no_deadlock(launch):
    """The kernel at times starts such a thread for uvloop's ring. A polled ring always has one."""
    text = """
        import ctypes
        IO_URING_SETUP, SQPOLL = 425, 2
        parameters = (ctypes.c_uint32 * 30)(0, 0, SQPOLL, 0, 1)  # the thread sleeps after 1 ms
        if ctypes.CDLL(None).syscall(IO_URING_SETUP, 4, parameters) < 0:
            sys.exit(77)
        comm.recv(source=0)
    """
    result = launch(program(text), None, env=QUICK, timeout=20)
    if result.status == 77:
        pytest.skip("it needs io_uring, which containers often forbid")
    assert result.status == 1 and "deadlock: every rank is blocked" in result.stderr


def test_stopped_rank_is_waited_for(start_job):
    text = """
        if rank == 1:
            print(os.getpid())
            comm.recv(source=0)
            comm.send(1, 0)
        else:
            input()
            comm.sendrecv(1, 1, source=1)
    """
    job = start_job(program(text), env=QUICK)
    pid = int(job.line())
    time.sleep(0.1)
    os.kill(pid, signal.SIGSTOP)
    job.write("\n")
    time.sleep(1.5)
    os.kill(pid, signal.SIGCONT)
    job.finish().check()


def test_detection_can_be_switched_off(launch):
    options = ["--timeout", "0.5", "-x", "MPIAIO_DEADLOCK_SECONDS=soon"]
    result = launch("", 1, options=options)
    assert result.status == 1 and "MPIAIO_DEADLOCK_SECONDS is 'soon'" in result.stderr
    text = program("os.environ['MPIAIO_DEADLOCK_SECONDS'] = '0'; comm.recv(source=0)")
    result = launch(text, 1, env=QUICK, options=["--timeout", "3"])
    assert result.status == 124 and "deadlock" not in result.stderr


def test_being_watched_imports_no_asyncio(launch):
    text = """
        import sys, time
        from mpiaio import MPI
        time.sleep(MPI.COMM_WORLD.rank)
        MPI.COMM_WORLD.Barrier()
        assert "asyncio" not in sys.modules
    """
    launch(text, env={"MPIAIO_DEADLOCK_SECONDS": "0.6"}).check()


def test_child_that_is_forked_while_a_thread_lists_the_threads_goes_on(launch):
    text = """
        import os, threading
        from mpiaio import MPI
        held, forked = threading.Event(), threading.Event()
        def hold():
            with threading._active_limbo_lock:  # as `threading.enumerate` does
                held.set()
                forked.wait(1)  # the parent may need the lock too, to warn of its threads
        threading.Thread(target=hold).start()
        held.wait()
        if (child := os.fork()) == 0:
            os._exit(0)
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """
    launch(text, 1, timeout=20).check()


def test_child_that_is_forked_while_the_watch_imports_can_import_too(launch):
    text = """
        import asyncio, importlib.util, os, sys, threading, time
        import mpiaio
        class SlowFinder:
            def find_spec(name, *_):
                if name == "mpiaio.diagnosis.loops":
                    sys.meta_path.remove(SlowFinder)
                    return importlib.util.spec_from_loader(name, SlowLoader(name, loops_file))
        class SlowLoader(importlib.machinery.SourceFileLoader):
            def exec_module(self, module):
                importing.set()
                time.sleep(0.3)
                super().exec_module(module)
        importing = threading.Event()
        loops_file = os.path.join(mpiaio.__path__[0], "diagnosis", "loops.py")
        sys.meta_path.insert(0, SlowFinder)
        from mpiaio import MPI
        importing.wait(30)
        if (child := os.fork()) == 0:
            import mpiaio.diagnosis.loops
            os._exit(0)
        assert importing.is_set() and os.waitpid(child, 0)[1] == 0
    """
    launch(text, 1, timeout=30).check()
