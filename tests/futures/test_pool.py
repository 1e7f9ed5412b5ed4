"""The pool, in the process of a job of one rank."""

import asyncio
import concurrent.futures as cf
import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from launching import is_alive, wait_until

from mpiaio import MPI
from mpiaio.futures import Pool, WorkerDied

pytestmark = pytest.mark.mpiaio(ranks=1)
scale = 1


@pytest.fixture(autouse=True)
def by_value():
    """Workers cannot import this module, so its functions travel as those of a script do."""
    assert __name__ in sys.modules
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def ready(pool):
    wait_until(lambda: len(pool.pids) == pool.size, 30)
    return pool


def die():
    os.kill(os.getpid(), signal.SIGKILL)


async def test_it_runs_functions_and_coroutines_in_every_way():
    async def later(x):
        await asyncio.sleep(0.01)
        return x + 1

    async with Pool(2, info={"env": "A=b"}) as pool:
        assert await pool.submit(lambda x, y: x * y, 3, y=4) == 12
        assert await pool.submit(later, 1) == 2
        assert await asyncio.get_running_loop().run_in_executor(pool, os.getenv, "A") == "b"
        assert await asyncio.gather(*(pool.submit(later, n) for n in range(3))) == [1, 2, 3]
        done, _ = await asyncio.wait([pool.submit(later, 7)], timeout=30)
        assert done.pop().result() == 8
        assert list(pool.map(pow, range(50), [2] * 50)) == [n * n for n in range(50)]
        futures = [pool.submit(abs, -n) for n in range(9)]
        assert sorted(each.result() for each in cf.as_completed(futures)) == list(range(9))
        last, pids = pool.submit(later, 9), ready(pool).pids
    assert last.result(0) == 10 and not any(map(is_alive, pids))
    with pytest.raises(RuntimeError, match="shut down"):
        pool.submit(int)


def test_a_task_has_the_values_of_the_moment_of_its_submit():
    global scale
    array, items, offset = np.zeros(1 << 17), [], 0

    def count():
        nonlocal offset
        offset += 1
        return offset

    with Pool(1) as pool:
        futures = []
        for scale in range(3):
            futures += [
                pool.submit(np.max, array),
                pool.submit(lambda: scale),  # noqa: B023
                pool.submit(lambda: offset),  # noqa: B023
                pool.submit(lambda n=scale: n),
                pool.submit(lambda: len(items)),
            ]
            array += 1
            offset += 1
            items.append(None)
        assert [each.result() for each in futures] == [0] * 5 + [1] * 5 + [2] * 5
        assert [pool.submit(count).result() for _ in range(2)] == [4, 4]
        frozen = np.arange(1 << 17)
        frozen.flags.writeable = False
        result = pool.submit(lambda a: (np.add(a, 1, out=a), lambda: 5), frozen).result()
        assert np.array_equal(result[0], frozen + 1) and result[1]() == 5


async def test_errors_arrive_with_their_tracebacks():
    class Odd(Exception):
        def __init__(self, one, other):
            super().__init__(one)

    def fail(make):
        raise make()

    async with Pool(1) as pool:
        with pytest.raises(KeyError) as caught:
            await pool.submit(fail, KeyError)
        assert "test_pool.py" in str(caught.value.__cause__) and "raise make()" in str(
            caught.value.__cause__
        )
        pids = pool.pids
        for make, text in [
            (lambda: Odd("odd", 2), "Odd: odd"),
            (lambda: ValueError(threading.Lock()), "ValueError"),
            (StopIteration, "StopIteration"),
        ]:
            with pytest.raises(RuntimeError, match=text):
                await pool.submit(fail, make)
        assert isinstance(pool.submit(sys.exit, 3).exception(), SystemExit)
        for unfit in threading.Lock, lambda: Odd(1, 2):  # to pickle, and to unpickle
            with pytest.raises(TypeError):
                await pool.submit(unfit)
        with pytest.raises(TypeError):
            pool.submit(id, threading.Lock())
        with pytest.raises(TypeError, match="callable"):
            pool.submit(b"bytes")
        assert pool.pids == pids


def test_a_death_concerns_only_its_own_task(tmp_path):
    def die_at_first(path):
        with open(path, "a") as file:
            file.write("x")
        return "lived" if len(Path(path).read_text()) > 1 else die()

    with ready(Pool(2, retries=1)) as pool:
        others = [pool.submit(lambda n: time.sleep(0.01) or n, n) for n in range(20)]
        assert pool.submit(die_at_first, tmp_path / "runs").result() == "lived"
        with pytest.raises(WorkerDied, match="signal 9"):
            pool.submit(die).result()
        assert [each.result() for each in others] == list(range(20))
    with Pool(2) as pool:
        for pid in ready(pool).pids:
            os.kill(pid, signal.SIGKILL)
        assert pool.submit(int, "4").result() == 4  # which may have gone to a dead worker first
        with pytest.raises(WorkerDied, match="status 3"):
            pool.submit(os._exit, 3).result()


async def test_cancelling_stops_a_task_and_its_answer_reaches_nobody(tmp_path):
    def plain(path):
        try:
            path.write_text("began")
            time.sleep(600)
        finally:
            path.write_text("cleaned up")

    async def coroutine(path):
        try:
            path.write_text("began")
            await asyncio.sleep(600)
        finally:
            path.write_text("cleaned up")

    def stubborn(path):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        plain(path)

    async with Pool(1) as pool:
        for task, last_words in (
            (coroutine, "cleaned up"),
            (plain, "cleaned up"),
            (stubborn, "began"),
        ):
            path, pids = tmp_path / task.__name__, ready(pool).pids
            running, queued = pool.submit(task, path), pool.submit(die)
            wait_until(lambda: path.exists() and path.read_text())  # noqa: B023
            assert running.running() and not queued.running()
            assert queued.cancel() and running.cancel()
            assert not cf.wait([running, queued], 0).not_done
            assert await pool.submit(str, "next") == "next"
            assert path.read_text() == last_words and (pool.pids == pids) == (task is coroutine)
        for number in range(100):  # timeouts that race with the answers
            try:
                result = pool.submit(asyncio.sleep, 0.001, number)
                assert await asyncio.wait_for(result, number / 40000) == number
            except TimeoutError:
                pass


async def test_amap_reads_little_ahead_and_gives_results_as_they_come():
    read, first_taken = [], asyncio.Event()

    async def slow():
        yield 1
        await first_taken.wait()
        yield 2
        raise KeyError

    async with Pool(2) as pool:
        results = pool.amap(
            pow, (read.append(n) or n for n in itertools.count()), itertools.repeat(2)
        )
        assert [await anext(results) for _ in range(10)] == [n * n for n in range(10)]
        await asyncio.sleep(0.05)
        assert len(read) == 14
        await results.aclose()
        taken = []
        with pytest.raises(KeyError):
            async for result in pool.amap(str, slow()):
                taken.append(result)
                first_taken.set()
        assert taken == ["1", "2"]
        with pytest.raises(ZeroDivisionError):
            [each async for each in pool.amap(lambda n: 1 / n, [1, 0, 2], buffersize=1)]


def test_resizing_disturbs_no_task():
    with Pool(1, initializer=lambda text: os.environ.update(B=text), initargs=["set"]) as pool:
        pool.resize(3)
        pids = ready(pool).pids
        futures = [pool.submit(lambda: time.sleep(0.1) or os.environ["B"]) for _ in range(6)]
        pool.resize(1)
        assert [each.result() for each in futures] == ["set"] * 6
        wait_until(lambda: sum(map(is_alive, pids)) == 1)
        running, queued = pool.submit(time.sleep, 0.2), pool.submit(int)
        wait_until(running.running)
        pool.shutdown(cancel_futures=True)
        assert running.result() is None and queued.cancelled()


def test_a_pool_that_can_get_no_worker_fails_its_tasks(tmp_path):
    for options, text in [
        ({"initializer": lambda: 1 / 0}, "division by zero"),
        ({"initializer": die}, "signal 9"),
        ({"info": {"wdir": tmp_path / "none"}}, "no directory"),
    ]:
        with Pool(1, **options) as pool, pytest.raises(cf.BrokenExecutor, match=text):
            pool.submit(int).result()
    for options in {"max_workers": 0}, {"retries": -1}, {"hosts": "a:b"}:
        with pytest.raises(ValueError):
            Pool(**options)


@pytest.mark.mpiaio(ranks=3)
async def test_the_other_ranks_can_be_the_workers():
    def rank(_):
        time.sleep(0.02)
        return MPI.COMM_WORLD.rank

    world = MPI.COMM_WORLD
    async with Pool.over(world, root=1) as pool:
        assert (pool is not None) == (world.rank == 1)
        if pool is not None:
            assert await pool.submit(asyncio.sleep, 0, 5) == 5
            wait_until(lambda: set(pool.map(rank, range(4))) == {0, 2})
    with Pool.over(world) as pool:
        if pool is not None:
            for future in [pool.submit(time.sleep, 600) for _ in range(2)]:
                wait_until(future.running)
                future.cancel()
            with pytest.raises(RuntimeError, match="resized"):
                pool.resize(1)
    assert world.allreduce(1) == 3


@pytest.mark.mpiaio(ranks=2, timeout=60)
def test_a_task_that_misses_one_interrupt_gets_another(tmp_path):
    def miss_it():
        signal.pthread_sigmask(signal.SIG_BLOCK, [number := signal.SIGRTMIN + 1])
        (tmp_path / "running").touch()
        signal.sigwait([number])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        time.sleep(600)

    with Pool.over(MPI.COMM_WORLD) as pool:
        if pool is not None:
            future = pool.submit(miss_it)
            wait_until((tmp_path / "running").exists)
            assert future.cancel()
            assert pool.submit(int, "7").result() == 7


def test_workers_that_fail_to_start_now_and_then_are_replaced(tmp_path):
    def initialize():
        for number in itertools.count():
            with contextlib.suppress(FileExistsError):
                (tmp_path / str(number)).touch(exist_ok=False)
                break
        if number < 3:
            die()
        assert number != 6

    with Pool(3, initializer=initialize) as pool:
        assert isinstance(ready(pool).submit(die).exception(), WorkerDied)
        wait_until((tmp_path / "7").exists)
        assert ready(pool).submit(int).result() == 0
