"""An async Python rank that steers a Fortran solver, in one job.

    mpiaio-fort -O2 examples/steered_solver.f90 -o solver
    mpiaio-launch -n 1 examples/steer.py : -n 3 ./solver

From the rate at which the residual falls, it works out a better relaxation factor and gives that to
the solver. Meanwhile a second task shows the progress.
"""

import asyncio
import math

import numpy as np

import mpiaio
from mpiaio import MPI

CELLS = 32  # on each of the solver's ranks
SWEEPS = 200  # between two orders
TOLERANCE = 1e-8

world = MPI.COMM_WORLD


def better_factor(factor: float, rate: float) -> float:
    """Young's optimum, given how much one sweep with a smaller factor shrinks the residual."""
    if not factor - 1 < rate < 1:
        return factor
    jacobi_rate = (rate + factor - 1) / (factor * math.sqrt(rate))
    return 2 / (1 + math.sqrt(1 - jacobi_rate**2))


class Controller:
    def __init__(self) -> None:
        self.factor, self.residual, self.sweeps = 1.0, 1.0, 0

    async def sweep(self) -> None:
        await world.Ibcast(np.array([self.factor, SWEEPS], float))
        residual = np.zeros(1)
        await world.Ireduce(MPI.IN_PLACE, residual, MPI.MAX)
        self.residual, self.sweeps = residual[0], self.sweeps + SWEEPS

    async def solve(self) -> None:
        while self.residual > TOLERANCE:
            await self.sweep()  # a new factor disturbs the residual at first
            before = self.residual
            await self.sweep()
            self.factor = better_factor(self.factor, (self.residual / before) ** (1 / SWEEPS))

    async def show_progress(self) -> None:
        while True:
            print(f"sweep {self.sweeps}: factor {self.factor:.4f}, residual {self.residual:.1e}")
            await asyncio.sleep(0.02)


async def main() -> None:
    await world.Isplit(MPI.UNDEFINED)  # the solver makes a communicator of its own ranks
    controller = Controller()
    showing = asyncio.create_task(controller.show_progress())
    await controller.solve()
    showing.cancel()

    await world.Ibcast(np.zeros(2))
    solution = np.empty(CELLS * (world.size - 1))
    await world.Igatherv(MPI.IN_PLACE, [solution, [0] + [CELLS] * (world.size - 1)])
    x = np.linspace(0, 1, len(solution) + 2)[1:-1]
    error = np.abs(solution - x * (1 - x) / 2).max()
    print(f"solved in {controller.sweeps} sweeps, to within {error:.0e} of the exact solution")


mpiaio.run(main())
