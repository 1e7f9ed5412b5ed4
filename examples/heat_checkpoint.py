"""Checkpoints for heat.py, which all ranks write together while they go on computing.

The file is two arrays in NumPy's format, one after the other: the plate, which is what
`numpy.load(path)` gives, and the number of its step.
"""

import asyncio
import io
import sys
from pathlib import Path

import aiofiles.os
import numpy as np
from numpy.typing import NDArray

from mpiaio import MPI

Grid = NDArray[np.float64]


class Checkpoint:
    """The file of a square plate, of which this rank has some `rows`."""

    def __init__(self, comm: MPI.Intracomm, path: Path, side: int, rows: slice) -> None:
        self.comm = comm.Dup()  # so that its collectives need not keep in step with the solver's
        self.path, self.side = path, side
        header = io.BytesIO()
        description = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(header, description)
        self.header = header.getvalue()
        self.own_offset = len(self.header) + 8 * side * rows.start
        self.step_offset = len(self.header) + 8 * side * side
        self.saving: asyncio.Task[None] | None = None

    async def start_saving(self, cells: Grid, step: int) -> None:
        await self.saved()
        self.saving = asyncio.create_task(self.save(cells.copy(), step))

    async def saved(self) -> None:
        if self.saving:
            await self.saving

    async def save(self, cells: Grid, step: int) -> None:
        # The file gets its name only when it is whole, so a kill leaves the last one as it was.
        partial = self.path.with_name(f"{self.path.name}.partial")
        async with MPI.File.Iopen(self.comm, partial, MPI.MODE_WRONLY | MPI.MODE_CREATE) as file:
            await file.Iset_size(0)
            await file.Iwrite_at_all(self.own_offset, cells)
            if self.comm.rank == 0:
                np.save(trailer := io.BytesIO(), step)
                await file.Iwrite_at(0, self.header)
                await file.Iwrite_at(self.step_offset, trailer.getvalue())
            await file.Isync()
        if self.comm.rank == 0:
            await aiofiles.os.replace(partial, self.path)

    async def load(self, cells: Grid) -> int:
        """Fill in this rank's cells, and return their step."""
        async with MPI.File.Iopen(self.comm, self.path) as file:
            header = bytearray(len(self.header))
            trailer = bytearray(max(await file.Iget_size() - self.step_offset, 0))
            await file.Iread_at_all(0, header)
            if header != self.header or not trailer:
                sys.exit(f"{self.path} is not a checkpoint of a plate with a side of {self.side}")
            await file.Iread_at_all(self.own_offset, cells)
            await file.Iread_at_all(self.step_offset, trailer)
        return int(np.load(io.BytesIO(trailer)))
