"""Assertions that many tests share."""

import contextlib
import os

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


def is_dropped(sock):
    """Read until the other end closes. The socket's timeout is raised if it never does."""
    sock.settimeout(30)
    with contextlib.suppress(ConnectionResetError):
        while sock.recv(4096):
            pass
    return True


def unavailable(reason):
    """Skip a test for lack of a package or a privilege. CI has them all."""
    if os.environ.get("MPIAIO_REQUIRE_PACKAGES") == "1":
        pytest.fail(f"{reason}, and MPIAIO_REQUIRE_PACKAGES is set")
    pytest.skip(reason)
