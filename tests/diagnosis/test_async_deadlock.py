"""Tasks that can never go on are reported, and jobs that something could still wake are not."""

import os
import signal
import subprocess

import pytest
from diagnosis.stuck_jobs import QUICK, line_of, need_system_calls_in_proc, program

RUNNERS = ["asyncio.run", "mpiaio.run"]

TASKS = """
    async def listen(tag):
        await comm.irecv(source=other, tag=tag)
    async def several():
        await asyncio.gather(comm.irecv(source=other, tag=1), asyncio.gather(comm.issend(0, other)))
    async def first_of():
        await asyncio.wait([asyncio.shield(comm.irecv(source=other, tag=3))])
    async def generate():
        yield await comm.irecv(source=other, tag=4)
    async def iterate():
        async for _ in generate():
            pass
    async def serve():
        async for _ in comm.Dup(key="own").messages(other, 5):
            pass
    async def lock():
        await win.Ilock(0)
    win = MPI.Win.Allocate(8, comm=comm)
    if rank == 0:
        win.Lock(0)
    comm.Barrier()
    async def main():
        # What is over by the time of the deadlock must not hide it.
        await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.01), 3600)
        server = await asyncio.start_server(lambda *_: None, "127.0.0.1", 0)
        server.close()
        await (await asyncio.create_subprocess_exec("true")).wait()
        async with asyncio.TaskGroup() as group:
            for name in "ab":
                group.create_task(listen(7), name=name)
            for function in several, first_of, iterate, serve, *[lock] * rank:
                group.create_task(function(), name=function.__name__)
            await (comm.ibcast(None, 0) if rank else asyncio.Event().wait())
"""


@pytest.mark.parametrize("runner", RUNNERS)
def test_deadlock_of_tasks_is_reported(launch, runner):
    need_system_calls_in_proc()
    text = program(TASKS) + f"{runner}(main())"
    result = launch(text, env=QUICK)
    assert result.status == 1 and "mpiaio-launch: deadlock" in result.stderr
    for words, facts in {
        "tag=tag": "receive from rank 0, tag 7, on MPI_COMM_WORLD (tasks a, b)",
        "tag=1": "receive from rank 0, tag 1, on MPI_COMM_WORLD; send to rank 0, tag 0, on "
        "MPI_COMM_WORLD (task several)",
        "tag=3": "receive from rank 0, tag 3, on MPI_COMM_WORLD (task first_of)",
        "tag=4": "receive from rank 0, tag 4, on MPI_COMM_WORLD (task iterate)",
        "messages": "receive from rank 0, tag 5, on communicator",
        "Ilock": "Ilock (task lock)",
        "ibcast": "bcast(root=0) on MPI_COMM_WORLD (task Task-1)",
    }.items():
        line = line_of(text, words)
        assert f"rank 1 waits in await at script0.py:{line}: {facts}" in result.stderr
    assert "Tasks a, b:\n" in result.stderr


STUCK = {
    "a loop in a thread, and a rank that never sends": (
        """
        async def main():
            await (comm.irecv(source=0) if rank else asyncio.Event().wait())
        thread = threading.Thread(target=mpiaio.run, args=[main()])
        thread.start()
        thread.join()
        """,
        2,
    ),
    "callbacks on a loop that runs for ever": (
        """
        import uvloop
        loop = uvloop.new_event_loop()
        loop.call_soon(lambda: comm.irecv(source=0).add_done_callback(print))
        loop.run_forever()
        """,
        None,
    ),
}


@pytest.mark.parametrize("name", STUCK)
def test_other_uses_of_a_loop_are_reported(launch, name):
    need_system_calls_in_proc()
    text, ranks = STUCK[name]
    result = launch(program(text), ranks, env=QUICK)
    assert result.status == 1 and "deadlock: every rank is blocked" in result.stderr
    assert "receive from rank 0, ANY_TAG" in result.stderr


# In each, rank 0 has nothing but that one source to wake it, for longer than detection takes.
SOURCES = """
    import socket
    def later(command):
        os.system(f"(sleep {SLOW}; {command}) &")

    async def timer():
        await asyncio.sleep(SLOW)
    async def executor():
        await asyncio.to_thread(time.sleep, SLOW)
    async def child():
        await (await asyncio.create_subprocess_exec("sleep", str(SLOW))).wait()
    async def handler():
        woken = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, woken.set)
        later(f"kill {os.getpid()}")
        await woken.wait()
    async def readable(fd):
        woken = asyncio.Event()
        asyncio.get_running_loop().add_reader(fd, woken.set)
        await woken.wait()
    async def pipe():
        os.mkfifo(name := f"fifo{os.getpid()}")
        later(f"echo >{name}")
        await readable(os.open(name, os.O_RDWR))
    async def connection():
        ours, theirs = socket.socketpair()
        theirs.set_inheritable(True)
        later("true")  # which closes the last copy of that end
        theirs.close()
        await readable(ours.fileno())

    async def selector():
        import selectors
        os.mkfifo(name := f"fifo{os.getpid()}")
        later(f"echo >{name}")
        with selectors.DefaultSelector() as own:
            own.register(os.open(name, os.O_RDWR), selectors.EVENT_READ)
            own.select()
    async def mocked():
        from unittest import mock
        with mock.patch("builtins.open", mock.mock_open(read_data="a b c d e f g h i")):
            await timer()

    async def main(source):
        reply = comm.irecv(source=other)
        reply.add_done_callback(id)
        await (reply if rank else source())
        await comm.isend(0, other)
        await reply
"""


@pytest.mark.parametrize("runner", RUNNERS)
def test_job_that_could_be_woken_is_left_alone(start_job, runner):
    names = "timer", "executor", "child", "handler", "pipe", "connection", "selector", "mocked"
    texts = [program(SOURCES) + f"{runner}(main({name}))" for name in names]
    for job in [start_job(text, env=QUICK) for text in texts]:
        assert job.finish().check().stderr == ""


def test_job_that_waits_for_no_request_is_left_alone(launch):
    text = program("asyncio.run(asyncio.Event().wait())")
    assert launch(text, 1, env=QUICK, options=["--timeout", "2.5"]).status == 124


STALLING = QUICK | {"MPIAIO_STALL_SECONDS": "0.6"}


def read_until(job, words):
    while words not in (line := job.line()):
        pass
    return line


@pytest.mark.parametrize("ranks", [2, None])
def test_stall_is_reported_once_for_each_place_and_the_job_goes_on(start_job, ranks):
    text = program("""
        for number in signal.SIGUSR1, signal.SIGALRM:
            signal.signal(number, lambda *_: [comm.send(0, each) for each in range(comm.size)])
        async def main():
            async with asyncio.timeout(3600):
                await comm.irecv(source=0)
        if rank == 0:
            print(os.getpid(), flush=True)
        comm.recv(source=0)
        for seconds in 0, SLOW:
            signal.setitimer(signal.ITIMER_REAL, 0 if rank else seconds)
            mpiaio.run(main())
    """)
    job = start_job(text, ranks, env=STALLING, stderr=subprocess.STDOUT)
    pid, last = int(job.line()), (ranks or 1) - 1
    for wait in "recv", "await":
        assert "every rank has only waited for 0.6 s" in read_until(job, "possible deadlock")
        assert "receive from rank 0" in read_until(job, f"rank {last} waits in {wait}")
        os.kill(pid, signal.SIGUSR1)
    assert "possible" not in job.finish().check().stdout


def test_stall_of_a_parent_and_its_child_is_reported_only_when_both_wait(start_job):
    child = program("""
        time.sleep(SLOW)
        print("awake", file=sys.stderr, flush=True)
        MPI.Comm.Get_parent().recv(source=0)
    """)
    text = program("comm.Spawn(sys.executable, ['-c', sys.argv[1]]).recv(source=0)")
    job = start_job(text, 1, args=[child], env=STALLING, stderr=subprocess.STDOUT)
    assert job.line() == "awake"
    headings = sorted(read_until(job, "possible deadlock") for _ in range(2))
    assert "launch: possible deadlock" in headings[0] and "launch: spawned job" in headings[1]


def test_no_stall_while_a_thread_computes_or_a_port_is_open(start_job):
    computing = """
        def compute():
            end = time.monotonic() + SLOW
            while time.monotonic() < end:
                pass
            comm.send(0, 0)
        threading.Thread(target=compute).start()
    """
    serving = "MPI.Open_port(); threading.Timer(SLOW, comm.send, [0, 0]).start()\n"
    texts = [program(text) + "comm.recv(source=0)" for text in (computing, serving)]
    for job in [start_job(text, 1, env=STALLING) for text in texts]:
        assert job.finish().check().stderr == ""


def test_task_whose_wait_is_over_can_still_send_to_its_own_rank(launch):
    """All other ranks have finished, and the loop has yet to tell the task of its first message."""
    text = """
        async def main():
            first, own = comm.irecv(source=1, tag=1), comm.irecv(tag=2)
            asyncio.get_running_loop().call_soon(lambda: (comm.send(0, 1), time.sleep(SLOW)))
            await asyncio.wait([first, own], return_when=asyncio.FIRST_COMPLETED)
            comm.send(0, 0, tag=2)
            await own
        comm.send(comm.recv(source=0), 0, tag=1) if rank else asyncio.run(main())
    """
    launch(program(text)).check()
