"""The example of data-parallel training."""

from pathlib import Path

import numpy as np
from launching import LAUNCHER

EXAMPLE = Path(__file__).parents[2] / "examples" / "data_parallel.py"


def test_three_ranks_learn_the_weights_that_one_does(start, tmp_path):
    def train(ranks):
        path = tmp_path / f"{ranks}.npz"
        options = "--steps", 200, "--seed", 1, "--output", path
        job = start(*LAUNCHER, "--strict", "-n", ranks, EXAMPLE, *options).finish().check()
        assert "strict" not in job.stderr
        lines = job.stdout.splitlines()
        with np.load(path) as file:
            return [float(line.split()[-1]) for line in lines], list(file.values())

    (losses, weights), (losses_alone, weights_alone) = train(3), train(1)
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(losses, losses_alone, atol=2e-6)
    assert len(weights) == 4
    for layer, alone in zip(weights, weights_alone, strict=True):
        np.testing.assert_allclose(layer, alone, atol=1e-9)
