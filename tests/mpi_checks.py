"""Assertions that many tests share."""

import contextlib

import pytest

from mpiaio import MPI

on_both_loops = pytest.mark.parametrize(
    "loop_kind",
    [
        pytest.param(kind, marks=pytest.mark.mpiaio(ranks=2, loop=kind))
        for kind in ("uvloop", "asyncio")
    ],
)


@contextlib.contextmanager
def raises_class(error_class, text=""):
    with pytest.raises(MPI.Exception) as caught:
        yield caught
    assert caught.value.Get_error_class() == error_class, str(caught.value)
    assert text in str(caught.value)
