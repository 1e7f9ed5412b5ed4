"""Solve a Poisson problem by conjugate gradients, with the grid's rows dealt out to the ranks.

    mpiaio-launch -n 4 examples/conjugate_gradient.py [SIDE]

Each step trades one row with each neighbour and awaits two sums. Rank 0 checks the answer against
NumPy's direct solution.
"""

import asyncio
import sys

import numpy as np
from numpy.typing import NDArray

import mpiaio
from mpiaio import MPI

Grid = NDArray[np.float64]

comm = MPI.COMM_WORLD
TOLERANCE = 1e-10


async def laplacian(rows: Grid, above: int, below: int) -> Grid:
    """Apply the five-point operator, with zero beyond the edges."""
    top, bottom = np.zeros((2, rows.shape[1]))
    halos = [
        comm.Isendrecv(rows[:1], above, recvbuf=bottom, source=below),
        comm.Isendrecv(rows[-1:], below, recvbuf=top, source=above),
    ]
    result = 4 * rows  # all that needs no neighbour is done while the rows travel
    result[1:] -= rows[:-1]
    result[:-1] -= rows[1:]
    result[:, 1:] -= rows[:, :-1]
    result[:, :-1] -= rows[:, 1:]
    await asyncio.gather(*halos)
    result[:1] -= top
    result[-1:] -= bottom
    return result


async def dot(left: Grid, right: Grid) -> float:
    """Every rank gets the same bits, so all of them stop at the same step."""
    total = np.array([np.vdot(left, right)])
    await comm.Iallreduce(MPI.IN_PLACE, total)
    return float(total[0])


async def solve(load: Grid) -> tuple[Grid, int]:
    """This rank's rows of the solution, and the number of steps."""
    above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    below = comm.rank + 1 if comm.rank + 1 < comm.size else MPI.PROC_NULL
    solution, residual, direction = np.zeros_like(load), load.copy(), load.copy()
    error = await dot(residual, residual)
    goal, steps = error * TOLERANCE**2, 0
    while error > goal:
        image = await laplacian(direction, above, below)
        length = error / await dot(direction, image)
        solution += length * direction
        residual -= length * image
        previous, error = error, await dot(residual, residual)
        direction = residual + error / previous * direction
        steps += 1
    return solution, steps


def solve_directly(load: Grid) -> Grid:
    """The operator is diagonal in the eigenvectors of its one-dimensional form."""
    side = len(load)
    values, vectors = np.linalg.eigh(2 * np.eye(side) - np.eye(side, k=1) - np.eye(side, k=-1))
    spectrum = vectors.T @ load @ vectors / np.add.outer(values, values)
    return np.asarray(vectors @ spectrum @ vectors.T)


async def main(side: int) -> None:
    if side < comm.size:
        sys.exit(f"a side of {side} leaves some of the {comm.size} ranks without a row")
    load = np.random.default_rng(1).normal(size=(side, side))
    rows, steps = await solve(np.array_split(load, comm.size)[comm.rank])
    parts = await comm.igather(rows)
    if parts is not None:
        np.testing.assert_allclose(np.vstack(parts), solve_directly(load), atol=1e-6)
        print(f"{side} x {side} unknowns on {comm.size} ranks, {steps} steps: matches NumPy")


if __name__ == "__main__":
    mpiaio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 128))
