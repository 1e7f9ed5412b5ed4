"""The Fortran solver that a Python rank steers."""

import re
from pathlib import Path

from compiling import compile_file
from launching import LAUNCHER

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_steering_solves_in_few_sweeps(start, tmp_path):
    solver = compile_file(EXAMPLES / "steered_solver.f90", tmp_path / "solver")
    result = start(*LAUNCHER, "-n", 1, EXAMPLES / "steer.py", ":", "-n", 3, solver).finish().check()
    sweeps, error = re.search(r"solved in (\d+) sweeps, to within (\S+)", result.stdout).groups()
    assert int(sweeps) < 2000  # with its first factor it would take over 15,000
    assert float(error) < 1e-8
