"""Dynamic load balancing: ranks draw their next task from a shared counter.

    mpiaio-launch -n 4 examples/shared_counter.py [LIMIT]

The job counts the primes below LIMIT, in ranges that cost more the higher they lie. No rank is set
aside to deal them out: rank 0 owns the counter, and computes like the rest.
"""

import math
import sys
from collections.abc import Iterator

import numpy as np

from mpiaio import MPI

comm = MPI.COMM_WORLD
RANGE = 5000


def tickets(counter: MPI.Win) -> Iterator[int]:
    """0, 1, 2 and so on, each for exactly one of the ranks."""
    step, ticket = np.ones(1, np.int64), np.empty(1, np.int64)
    while True:
        counter.Lock(0, MPI.LOCK_SHARED)  # the addition is atomic, so nobody need be kept out
        counter.Fetch_and_op(step, ticket, 0)
        counter.Unlock(0)
        yield int(ticket[0])


def is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def main(limit: int) -> None:
    tasks = primes = 0
    with MPI.Win.Allocate(8 if comm.rank == 0 else 0, 8, comm=comm) as counter:
        for ticket in tickets(counter):
            first = ticket * RANGE
            if first >= limit:
                break
            primes += sum(map(is_prime, range(first, min(first + RANGE, limit))))
            tasks += 1

    shares = comm.gather((tasks, primes))
    if shares is not None:
        for rank, (tasks, _) in enumerate(shares):
            print(f"rank {rank} did {tasks} tasks")
        print(f"{sum(primes for _, primes in shares)} primes below {limit}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
