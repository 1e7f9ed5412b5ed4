"""The time from a rank's death to the end of the survivors' first Allreduce, beside Open MPI.

python benchmarks/recovery.py [-n RANKS] [--rounds N]

MPICH does not recover. The victim is another rank in each round.
"""

import argparse
import importlib
import os
import select
import signal
import statistics
import subprocess
import sys
import time
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from libraries import Library

PATIENCE_SECONDS = 30


def recover(package: str, victim: int) -> None:
    """All ranks share a kernel, and so a clock."""
    MPI = importlib.import_module(f"{package}.MPI")
    comm, data = MPI.COMM_WORLD.Dup(), np.zeros(1)
    for _ in range(10):
        comm.Allreduce(MPI.IN_PLACE, data)
    moment = comm.bcast(time.monotonic() + 0.5)
    time.sleep(max(moment - time.monotonic(), 0))
    if comm.rank == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        comm.Allreduce(MPI.IN_PLACE, data)
    except MPI.Exception:
        comm.Revoke()
    smaller = comm.Shrink()
    smaller.Allreduce(MPI.IN_PLACE, data)
    slowest = smaller.allreduce(time.monotonic() - moment, MPI.MAX)
    if smaller.rank == 0:
        print(1e3 * slowest, flush=True)


def milliseconds(library: "Library", environment: dict[str, str], ranks: int, victim: int) -> float:
    """Open MPI's job may not exit after it has recovered, so only its line is waited for."""
    command = [str(library.launcher), "--with-ft", "ulfm", "-n", str(ranks), str(library.python)]
    with subprocess.Popen(
        [*command, __file__, "recover", library.package, str(victim)],
        env=environment | dict(os.environ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as job:
        assert job.stdout is not None
        has_line = select.select([job.stdout], [], [], PATIENCE_SECONDS)[0]
        line = job.stdout.readline() if has_line else b""
        job.terminate()
    return float(line or "inf")


def main() -> None:
    import libraries  # which the peers' ranks cannot: it needs mpiaio

    parser = argparse.ArgumentParser(description=__doc__)
    libraries.add_options(parser)
    parser.set_defaults(ranks=4, rounds=12)
    options = parser.parse_args()
    ours, _, openmpi = libraries.find_all(options.peers)
    rounds = [
        [
            milliseconds(each, libraries.ENVIRONMENT, options.ranks, number % options.ranks)
            for each in (ours, openmpi)
        ]
        for number in range(options.rounds)
    ]
    for library, times in zip((ours, openmpi), zip(*rounds, strict=True), strict=True):
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"{library.name}: {statistics.median(times):.1f} ms ({spread})")
    print(f"ratio: {statistics.median(one / other for one, other in rounds):.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["recover"]:
        recover(sys.argv[2], int(sys.argv[3]))
    else:
        main()
