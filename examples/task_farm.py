"""A task farm that grows while there is a backlog, and that survives the death of a worker.

    python examples/task_farm.py

It counts primes. To show the recovery, the first worker is killed while it holds a task.
"""

import asyncio
import itertools
import math
import os
import signal
import sys

import mpiaio
from mpiaio import MPI

LIMIT = 200_000
TASK_SIZE = 10_000
MOST_WORKERS = 3
MOST_LOSSES = 5  # a task that kills every worker must not do so for ever


def count_primes(numbers: range) -> int:
    return sum(n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)


def work(farm: MPI.Intercomm, doomed: bool) -> None:
    while (task := farm.recv(source=0)) is not None:
        if doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        farm.send(count_primes(task), dest=0)
    farm.Disconnect()


async def employ(number: int, backlog: list[range], results: dict[range, int]) -> bool:
    """Start a worker, and feed it until the backlog is empty. False if it dies."""
    # Each worker is a job of its own, since a rank's death ends the other ranks of its job.
    args = [__file__, "doomed" if number == 0 else "safe"]
    worker = await MPI.COMM_SELF.Ispawn(sys.executable, args)
    print(f"worker {number} joined")
    task = None
    try:
        async with worker:  # which disconnects
            while backlog:
                task = backlog.pop()
                results[task] = await worker.isendrecv(task, dest=0, source=0)
            await worker.isend(None, dest=0)
    except MPI.ProcessFailed:
        if task is not None and task not in results:
            print(f"worker {number} died: {task} goes to another")
            backlog.append(task)
        return False
    return True


async def farm() -> None:
    backlog = [range(first, first + TASK_SIZE) for first in range(0, LIMIT, TASK_SIZE)]
    results: dict[range, int] = {}
    workers: set[asyncio.Task[bool]] = set()
    numbers, losses = itertools.count(), 0
    while backlog or workers:
        if len(workers) < min(len(backlog), MOST_WORKERS):
            workers.add(asyncio.create_task(employ(next(numbers), backlog, results)))
        ended, workers = await asyncio.wait(workers, timeout=0.2, return_when="FIRST_COMPLETED")
        losses += [worker.result() for worker in ended].count(False)
        if losses > MOST_LOSSES:
            raise RuntimeError(f"{losses} workers have died")
    print(f"{sum(results.values())} primes below {LIMIT}")


if __name__ == "__main__":
    if parent := MPI.Comm.Get_parent():
        work(parent, doomed=sys.argv[1] == "doomed")
    elif MPI.COMM_WORLD.rank == 0:
        mpiaio.run(farm())
