"""Jacobi sweeps on a rod. When a rank dies, the others shrink, go back to a checkpoint, and go on.

mpiaio-launch --on-failure continue -n 4 examples/shrinking_solver.py --kill 2 0
"""

import argparse
import os
import signal

import numpy as np
from numpy.typing import NDArray

from mpiaio import MPI

POINTS, SWEEPS_PER_STAGE, STAGES = 60, 500, 20

Rod = NDArray[np.float64]


def run_stage(comm: MPI.Comm, rod: Rod) -> Rod:
    """Share out the rod's inner points, sweep, and give every rank the whole result."""
    edges = np.linspace(1, POINTS + 1, comm.size + 1, dtype=int)
    part = rod[edges[comm.rank] - 1 : edges[comm.rank + 1] + 1].copy()
    left = comm.rank - 1 if comm.rank else MPI.PROC_NULL
    right = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
    for _ in range(SWEEPS_PER_STAGE):
        part[1:-1] = (part[:-2] + part[2:]) / 2
        comm.Sendrecv(part[1:2], left, recvbuf=part[-1:], source=right)
        comm.Sendrecv(part[-2:-1], right, recvbuf=part[:1], source=left)
    return np.concatenate([rod[:1], *comm.allgather(part[1:-1]), rod[-1:]])


def try_stage(comm: MPI.Comm, rod: Rod) -> Rod | None:
    """None, on every survivor, if the stage has failed on any of them."""
    result = None
    try:
        result = run_stage(comm, rod)
    except (MPI.ProcessFailed, MPI.Revoked):
        comm.Revoke()  # the ranks that wait for this one must stop too
    try:
        return result if comm.Agree(result is not None) else None
    except MPI.ProcessFailed:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kill", type=int, nargs="*", default=[], help="ranks that die, in turn")
    victims = parser.parse_args().kill
    comm: MPI.Comm = MPI.COMM_WORLD
    rod = np.zeros(POINTS + 2)  # the checkpoint, which every rank has in full
    rod[-1], stage = 1, 0
    while stage < STAGES:
        if stage and victims[stage - 1 : stage] == [MPI.COMM_WORLD.rank]:
            os.kill(os.getpid(), signal.SIGKILL)
        if (result := try_stage(comm, rod)) is not None:
            rod, stage = result, stage + 1
            continue
        comm = comm.Shrink()
        if comm.rank == 0:
            print(f"stage {stage} again, on {comm.size} ranks")
    if comm.rank == 0:
        error = np.abs(rod - np.linspace(0, 1, len(rod))).max()
        print(f"solved to within {error:.3e}")


if __name__ == "__main__":
    main()
