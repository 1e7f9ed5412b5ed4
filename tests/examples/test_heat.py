"""The heat example, with its checkpoints."""

import signal
from pathlib import Path

import numpy as np
import pytest
from launching import LAUNCHER, is_alive, wait_until

HEAT = Path(__file__).parents[2] / "examples" / "heat.py"


@pytest.fixture
def heat(start):
    return lambda ranks, *arguments: start(*LAUNCHER, "-n", ranks, HEAT, *arguments)


def expected_plate(side, steps):
    y, x = np.indices((side + 2, side + 2)) / (side + 1)
    grid = 100.0 * (np.hypot(x - 0.4, y - 0.5) < 0.25)
    for _ in range(steps):
        around = sum(np.roll(grid, shift, axis) for shift in (1, -1) for axis in (0, 1))
        grid[1:-1, 1:-1] = (grid + around)[1:-1, 1:-1] / 5
    return grid[1:-1, 1:-1]


def step_of_whole_checkpoint(path, side):
    with path.open("rb") as file:
        plate, step = np.load(file), int(np.load(file))
    np.testing.assert_allclose(plate, expected_plate(side, step), atol=1e-9)
    return step


def test_it_runs_as_the_readme_says(heat):
    lines = heat(4).finish(timeout=120).check().stdout.splitlines()
    assert lines[0].startswith("step ") and lines[-1].endswith("on 4 ranks: matches NumPy")


@pytest.mark.parametrize(("ranks", "side"), [(1, 20), (5, 7)])
def test_any_number_of_ranks(heat, ranks, side):
    assert "matches NumPy" in heat(ranks, "--side", side, "--steps", 30).finish().check().stdout


def test_restart_on_another_number_of_ranks(heat, tmp_path):
    path = tmp_path / "plate.npy"
    options = "--side", 50, "--every", 20, "--checkpoint", path.name
    heat(4, *options, "--steps", 50).finish().check()
    assert np.load(path).shape == (50, 50) and step_of_whole_checkpoint(path, 50) == 50
    output = heat(3, *options, "--steps", 90, "--restart").finish().check().stdout
    assert "step 0 " not in output and "90 steps of 50 x 50 on 3 ranks: matches NumPy" in output
    assert step_of_whole_checkpoint(path, 50) == 90

    wrong = heat(2, "--side", 60, "--checkpoint", path, "--restart").finish()
    assert wrong.status == 1 and "not a checkpoint of a plate with a side of 60" in wrong.stderr


def test_a_kill_in_mid_write_leaves_the_last_checkpoint_whole(heat, tmp_path):
    path, partial = tmp_path / "plate.npy", tmp_path / "plate.npy.partial"
    options = "--side", 600, "--every", 1, "--checkpoint", path
    job = heat(2, *options, "--steps", 10**6)
    wait_until(lambda: path.exists() and partial.exists(), 60)
    ranks = [
        int(entry.name)
        for entry in Path("/proc").glob("[0-9]*")
        if str(path).encode() in _command_line(entry)
    ]
    job.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, ranks)))
    step = step_of_whole_checkpoint(path, 600)
    assert "matches NumPy" in heat(3, *options, "--steps", step + 2, "--restart").finish().stdout


def _command_line(process):
    try:
        return (process / "cmdline").read_bytes()
    except OSError:
        return b""
