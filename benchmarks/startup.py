"""The time from launch to exit of a job that imports NumPy and MPI and makes one Barrier.

python benchmarks/startup.py [-n RANKS] [--rounds N]

The peer is MPICH, since Open MPI takes several times as long.
"""

import argparse
import statistics
import time

import libraries


def milliseconds(library: libraries.Library, ranks: int) -> float:
    program = f"import numpy; from {library.package} import MPI; MPI.COMM_WORLD.Barrier()"
    start = time.perf_counter()
    library.output(ranks, ["-P", "-c", program], None)  # -P: not the checkout in this directory
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    libraries.add_options(parser)
    parser.set_defaults(ranks=4, rounds=21)
    options = parser.parse_args()
    systems = libraries.find_all(options.peers, ["mpich"])
    rounds = [
        [milliseconds(each, options.ranks) for each in systems] for _ in range(options.rounds)
    ]
    for library, times in zip(systems, zip(*rounds, strict=True), strict=True):
        print(f"{library.name}: {statistics.median(times):.0f} ms")
    print(f"ratio: {statistics.median(ours / peers for ours, peers in rounds):.2f}")


if __name__ == "__main__":
    main()
