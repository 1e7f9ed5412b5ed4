"""Two-dimensional FFTs of matrices whose rows are dealt out to the ranks.

    mpiaio-launch -n 4 examples/fft.py [SIDE]

Each rank transforms its rows, one Alltoallw transposes the matrix, and each rank transforms its
columns. Subarray datatypes describe the blocks, so nothing is packed by hand, and the side need
not divide evenly. Several matrices are under way at once: one is transformed while another travels.
"""

import asyncio
import sys
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import mpiaio
from mpiaio import MPI

Matrix = NDArray[np.complex128]

comm = MPI.COMM_WORLD
MATRICES = 4


class Transform:
    """Turns this rank's rows of a square matrix into its columns of the spectrum."""

    def __init__(self, side: int) -> None:
        edges = [side * rank // comm.size for rank in range(comm.size + 1)]
        self.own = slice(edges[comm.rank], edges[comm.rank + 1])
        width = self.own.stop - self.own.start
        self.shape = side, width
        self.outgoing: list[MPI.Datatype] = []
        self.incoming: list[MPI.Datatype] = []
        for start, stop in pairwise(edges):
            self.outgoing.append(block((width, side), (width, stop - start), (0, start)))
            self.incoming.append(block((side, width), (stop - start, width), (start, 0)))

    async def __call__(self, rows: Matrix) -> Matrix:
        columns = np.empty(self.shape, np.complex128)
        halfway = np.ascontiguousarray(np.fft.fft(rows, axis=1))
        await comm.Ialltoallw([halfway, self.outgoing], [columns, self.incoming])
        return np.fft.fft(columns, axis=0)


def block(shape: tuple[int, int], size: tuple[int, int], start: tuple[int, int]) -> MPI.Datatype:
    return MPI.C_DOUBLE_COMPLEX.Create_subarray(shape, size, start).Commit()


async def main(side: int) -> None:
    if side < comm.size:
        sys.exit(f"a side of {side} leaves some of the {comm.size} ranks without a row")
    real, imaginary = np.random.default_rng(1).normal(size=(2, MATRICES, side, side))
    matrices = real + 1j * imaginary
    transform = Transform(side)
    # Tasks start in the order of their creation, so every rank calls its collectives in one order.
    spectra = await asyncio.gather(*(transform(matrix[transform.own]) for matrix in matrices))

    expected = np.fft.fft2(matrices)[:, :, transform.own]
    error = await comm.iallreduce(np.abs(spectra - expected).max() / side, MPI.MAX)
    if not error < 1e-12:
        sys.exit(f"the result is {error:.1e} away from NumPy's")
    if comm.rank == 0:
        print(f"{MATRICES} transforms of {side} x {side} on {comm.size} ranks: matches NumPy")


if __name__ == "__main__":
    mpiaio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 250))
