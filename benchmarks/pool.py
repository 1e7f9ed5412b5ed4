"""What a pool costs for a task, beside ProcessPoolExecutor and mpi4py.futures on MPICH.

python benchmarks/pool.py [-n WORKERS] [--rounds N]

The ratio is mpiaio's time over the better of those two, round by round, and then the median.
mpi4py's optional pkl5 mode is shown beside them.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

BATCH = 1000
SECONDS = 0.5  # for each case of a round


def nothing() -> None:
    pass


def echo(array: np.ndarray) -> np.ndarray:
    return array


def open_pool(kind: str, workers: int) -> Executor:
    if kind == "mpiaio":
        from mpiaio.futures import Pool

        return Pool(workers)
    if kind == "processes":
        from concurrent.futures import ProcessPoolExecutor

        return ProcessPoolExecutor(workers)
    from mpi4py.futures import MPIPoolExecutor

    return MPIPoolExecutor(workers, use_pkl5=kind == "pkl5")


def microseconds(work: Callable[[], object], tasks: int = 1) -> float:
    work()
    began, times = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < SECONDS:
        work()
        times += 1
    return 1e6 * spent / times / tasks


def measure(kind: str, workers: int) -> dict[str, float]:
    array = np.ones(2 << 20)
    with open_pool(kind, workers) as pool:
        list(pool.map(time.sleep, [0.5] * 2 * workers))  # until all workers have started
        return {
            "an empty task": microseconds(lambda: pool.submit(nothing).result()),
            f"{BATCH} empty tasks at once, each": microseconds(
                lambda: [each.result() for each in [pool.submit(nothing) for _ in range(BATCH)]],
                BATCH,
            ),
            "16 MiB there and back": microseconds(lambda: pool.submit(echo, array).result()),
        }


def main() -> None:
    import libraries  # which the peers' ranks cannot: it needs mpiaio

    parser = argparse.ArgumentParser(description=__doc__)
    libraries.add_options(parser)
    options = parser.parse_args()
    ours, mpich, _ = libraries.find_all(options.peers)
    runners = {"mpiaio": ours, "processes": mpich, "mpi4py": mpich, "pkl5": mpich}
    rounds = [
        {
            kind: library.run(1, [__file__, "measure", kind, str(options.ranks)])
            for kind, library in runners.items()
        }
        for _ in range(options.rounds)
    ]
    print(f"{'µs':32}{''.join(f'{kind:>11}' for kind in runners)}{'ratio':>8}")
    for case in rounds[0]["mpiaio"]:
        times = [statistics.median(each[kind][case] for each in rounds) for kind in runners]
        ratio = statistics.median(
            each["mpiaio"][case] / min(each["processes"][case], each["mpi4py"][case])
            for each in rounds
        )
        print(f"{case:32}{''.join(f'{each:11.1f}' for each in times)}{ratio:8.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main()
