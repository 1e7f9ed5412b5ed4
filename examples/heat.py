"""Heat spreading over a square plate whose rows are dealt out to the ranks.

    mpiaio-launch -n 4 examples/heat.py

Each rank computes its inner rows while its edge rows travel to its neighbours. A second task shows
the progress. With `--checkpoint plate.npy` a third saves the plate now and then, and `--restart`
goes on from there, on any number of ranks.
"""

import argparse
import asyncio
import sys
from pathlib import Path

import numpy as np
from heat_checkpoint import Checkpoint, Grid

import mpiaio
from mpiaio import MPI

comm = MPI.COMM_WORLD


def initial_plate(side: int) -> Grid:
    """A hot disc, within a border that stays cold."""
    y, x = np.indices((side + 2, side + 2)) / (side + 1)
    return np.where(np.hypot(x - 0.4, y - 0.5) < 0.25, 100.0, 0.0)


def diffuse(old: Grid, new: Grid) -> None:
    """One time step, for all cells but those on the rim."""
    around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    new[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + around)


class Strip:
    """This rank's rows of the plate, between two halo rows that mirror its neighbours'."""

    def __init__(self, side: int) -> None:
        self.rows = slice(side * comm.rank // comm.size, side * (comm.rank + 1) // comm.size)
        self.above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
        self.below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
        self.grid = initial_plate(side)[self.rows.start : self.rows.stop + 2].copy()
        self.spare = self.grid.copy()
        self.step = 0

    @property
    def cells(self) -> Grid:
        return self.grid[1:-1, 1:-1]

    async def advance(self) -> None:
        old, new = self.grid, self.spare
        halos = [
            comm.Isendrecv(old[1], self.above, recvbuf=old[-1], source=self.below),
            comm.Isendrecv(old[-2], self.below, recvbuf=old[0], source=self.above),
        ]
        diffuse(old[1:-1], new[1:-1])  # the inner rows need no halo
        await asyncio.gather(*halos)
        diffuse(old[:3], new[:3])
        diffuse(old[-3:], new[-3:])
        self.grid, self.spare = new, old
        self.step += 1


def solve_serially(side: int, steps: int) -> Grid:
    old, new = initial_plate(side), initial_plate(side)
    for _ in range(steps):
        diffuse(old, new)
        old, new = new, old
    return old[1:-1, 1:-1]


async def show_progress(strip: Strip, steps: int) -> None:
    while comm.rank == 0:
        print(f"step {strip.step} of {steps}", flush=True)
        await asyncio.sleep(0.25)


async def main(side: int, steps: int, path: Path | None, every: int, restart: bool) -> None:
    strip = Strip(side)
    checkpoint = Checkpoint(comm, path, side, strip.rows) if path else None
    if checkpoint and restart:
        strip.step = await checkpoint.load(strip.cells)

    progress = asyncio.create_task(show_progress(strip, steps))
    while strip.step < steps:
        await strip.advance()
        if checkpoint and (strip.step % every == 0 or strip.step == steps):
            await checkpoint.start_saving(strip.cells, strip.step)
    if checkpoint:
        await checkpoint.saved()
    progress.cancel()

    strips = await comm.igather(strip.cells)
    if strips is not None:
        error = np.abs(np.vstack(strips) - solve_serially(side, strip.step)).max()
        if not error < 1e-12:
            sys.exit(f"the result is {error:.1e} away from the serial one")
        print(f"{strip.step} steps of {side} x {side} on {comm.size} ranks: matches NumPy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Solve the heat equation on a square plate.")
    parser.add_argument("--side", type=int, default=max(256, comm.size), help="cells along an edge")
    parser.add_argument("--steps", type=int, default=3000, help="the step to stop at")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="the .npy file to save to")
    parser.add_argument("--every", type=int, default=500, help="steps between checkpoints")
    parser.add_argument("--restart", action="store_true", help="go on from the checkpoint")
    args = parser.parse_args()
    if args.side < comm.size:
        parser.error(f"a side of {args.side} leaves some of the {comm.size} ranks without a row")
    if args.every < 1:
        parser.error(f"--every must be at least 1, not {args.every}")
    if args.restart and not args.checkpoint:
        parser.error("--restart needs --checkpoint")
    mpiaio.run(main(args.side, args.steps, args.checkpoint, args.every, args.restart))
