"""Two ranks that have no link until a test makes one."""

import os

import pytest
from launching import wait_until

on_both_transports = pytest.mark.parametrize(
    "transport",
    [
        pytest.param(name, marks=pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": name}))
        for name in ("auto", "tcp")
    ],
)


def announce(directory, step):
    """Orders ranks with neither a link nor a descriptor."""
    os.mkdir(directory / step)


def wait_for(directory, step):
    wait_until((directory / step).exists, 60)
