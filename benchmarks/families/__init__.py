"""The cases that calls.py times, in one module for each part of the API.

A rank runs `python -m families PACKAGE SECONDS [PREFIX ...]`. The package is mpiaio or mpi4py.
A case is a generator: it prepares, yields the step to time, checks the result and cleans up.
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

MPI: Any = importlib.import_module(f"{sys.argv[1]}.MPI")
world = MPI.COMM_WORLD
rank, size = world.rank, world.size
partner = min(rank ^ 1, size - 1)  # the odd rank out is its own

Steps = Iterator[Callable[[], object]]
CASES: dict[str, Callable[[], Steps]] = {}


def case(*variants: object) -> Callable[[Callable[..., Steps]], None]:
    """Register a case as `family.function`, or one `family.function-variant` for each variant."""

    def register(function: Callable[..., Steps]) -> None:
        name = f"{function.__module__.partition('.')[2]}.{function.__name__}"
        CASES.update({f"{name}-{each}": partial(function, each) for each in variants})
        if not variants:
            CASES[name] = function

    return register
