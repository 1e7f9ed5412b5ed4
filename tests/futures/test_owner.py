"""What becomes of the workers when their owner is signalled, fails or just ends."""

import os
import signal

import pytest
from launching import descendants, is_alive, signal_each, wait_until

START = """
import os, signal, sys, time
from mpiaio.futures import Pool, WorkerDied

def slow(seconds):
    print(os.getppid(), os.getpid(), flush=True)
    time.sleep(seconds)
    return "finished"
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("everyone", [False, True])
def test_workers_wait_for_an_owner_that_handles_a_signal(start_job, number, everyone):
    text = f"""{START}
signal.signal({number}, lambda *_: None)
with Pool(1) as pool:
    print(pool.submit(slow, 1).result(), pool.submit(str, "too").result())
"""
    job = start_job(text, 1)
    _, worker = job.line().split()
    family = descendants(job.pid) if number == signal.SIGTERM else [job.pid, int(worker)]
    signal_each(family if everyone else [job.pid], number)
    result = job.finish()
    assert (result.status, result.stdout) == (130 * (number == signal.SIGINT), "finished too\n")


@pytest.mark.parametrize("ranks", [None, 1])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_busy_worker_ends_with_its_owner(start_job, ranks, number):
    text = f"""{START}
print(os.getpid(), flush=True)
with Pool(1) as pool:
    pool.submit(slow, 600).result()
"""
    job = start_job(text, ranks)
    owner, worker = job.line(), job.line().split()[1]
    os.kill(int(owner), number)
    wait_until(lambda: not is_alive(worker))
    assert job.finish().status != 0


@pytest.mark.parametrize("ranks", [None, 1])
def test_the_exit_waits_for_tasks_and_a_dead_worker_is_no_failure(launch, script, ranks):
    script("def greet(): print('imported')", "beside.py")
    text = f"""{START}
import beside
pool = Pool(1)
pool.submit(os.abort)
pool.submit(beside.greet)
"""
    assert launch(text, ranks, cwd="/").check().stdout == "imported\n"


def test_a_pool_that_is_dropped_or_inherited_leaves_nothing_waiting(launch):
    text = f"""{START}
pool = Pool(1)
pid = pool.submit(os.getpid).result()
if not os.fork():
    try:
        pool.submit(int)
    except RuntimeError as error:
        print(error, flush=True)
    pool.shutdown()
    os._exit(0)
os.wait()
del pool
while os.path.exists(f"/proc/{{pid}}"):
    time.sleep(0.01)
"""
    assert "parent of this process" in launch(text, 1).check().stdout


def test_a_pool_over_ranks_goes_on_with_the_survivors(launch):
    text = f"""{START}
from concurrent.futures import BrokenExecutor
from mpiaio import MPI
with Pool.over(MPI.COMM_WORLD) as pool:
    assert isinstance(pool.submit(os._exit, 1).exception(), WorkerDied)
    print(list(pool.map(abs, [-1, -2])))
    last, never = pool.submit(os._exit, 1), pool.submit(int)
    print(type(last.exception()).__name__, type(never.exception()).__name__)
"""
    result = launch(text, 3, options=["--on-failure", "continue"])
    assert result.check().stdout == "[1, 2]\nWorkerDied BrokenExecutor\n"


def test_a_script_s_globals_and_classes_behave_as_in_other_pools(launch):
    text = f"""{START}
import multiprocessing
OFFSET, CACHE, SCALE = 0, {{}}, 1

def initialize(offset):
    global OFFSET
    OFFSET, CACHE["key"] = offset * SCALE, "kept"

class Result:
    made = 0
    def scale(self): return SCALE

def forks():
    with multiprocessing.get_context("fork").Pool(2) as inner:
        return inner.map(abs, [-1])

with Pool(1, initializer=initialize, initargs=[100]) as pool:
    SCALE = 2
    assert pool.submit(lambda: (OFFSET, CACHE, SCALE)).result() == (100, {{"key": "kept"}}, 2)
    future = pool.submit(Result)
    Result.made, SCALE = 5, 3
    assert type(future.result()) is Result and (Result.made, Result().scale()) == (5, 3)
    assert pool.submit(lambda: Result.made).result() == 5
    assert pool.submit(forks).result() == [1]
"""
    launch(text, None).check()


def test_a_task_s_child_can_be_terminated_right_after_its_fork(launch):
    text = f"""{START}
def forks():
    for _ in range(50):
        if not (pid := os.fork()):
            time.sleep(600)
        os.kill(pid, signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGTERM

with Pool(1) as pool:
    pool.submit(forks).result()
"""
    launch(text, None).check()


def test_a_module_s_pool_starts_nothing_in_the_workers_that_import_it(launch, script):
    module = f"""{START}
pool = Pool(1)
def workers():
    time.sleep(1)
    return pool.pids, pool.submit(abs, -1).result()
"""
    script(module, "app.py")
    assert launch("import app; print(app.pool.submit(app.workers).result())", 1).check().lines == [
        "([], 1)"
    ]


def test_ctrl_c_does_not_wait_for_an_initializer(start_job):
    job = start_job(f"{START}\nwith Pool(1, initializer=slow, initargs=[600]): time.sleep(600)", 1)
    job.line()
    job.signal(signal.SIGINT)
    assert job.finish().status == 130


def test_a_drain_reaches_neither_a_task_s_children_nor_the_ranks_of_a_pool(start_job):
    text = f"""{START}
import asyncio, subprocess
from mpiaio import MPI
async def main():
    async with Pool.over(MPI.COMM_WORLD) as ranks:
        if ranks is not None:
            signal.signal(signal.SIGTERM, lambda *_: None)
            await ranks.submit(int)
            async with Pool(1) as pool:
                print(await pool.submit(subprocess.call, ["sh", "-c", "echo began; sleep 1"]))
            print(await ranks.submit(str, "alive"))
asyncio.run(main())
"""
    job = start_job(text, 2)
    assert job.line() == "began"
    job.signal(signal.SIGTERM)
    assert job.finish().check().lines == ["0", "alive"]
