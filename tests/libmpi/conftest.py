import ctypes.util
import functools
import sys
import sysconfig
from pathlib import Path

import pytest
from compiling import compile_text, in_main
from launching import LAUNCHER
from mpi_checks import unavailable


@pytest.fixture(scope="session")
def libpython():
    """A compiled program loads it from its Python's prefix, or else from the loader's path."""
    name = f"python{sysconfig.get_config_var('LDVERSION')}"
    beside = Path(sys.executable).resolve().parents[1] / "lib" / f"lib{name}.so.1.0"
    if not (beside.exists() or ctypes.util.find_library(name)):
        unavailable(f"it needs Python's shared library, lib{name}")


@pytest.fixture
def build(tmp_path, libpython):
    return functools.partial(compile_text, tmp_path)


@pytest.fixture
def run(start, libpython):
    """Run a program on some ranks, or with `ranks=None` by itself."""

    def run(program, ranks=2, *, options=(), args=(), **more):
        launcher = [] if ranks is None else [*LAUNCHER, *options, "-n", ranks]
        return start(*launcher, program, *args, **more).finish()

    return run


@pytest.fixture
def run_main(build, run):
    """Build and run the body of a C `main`."""

    def run_main(body, ranks=2, *, before="", **more):
        return run(build(in_main(body, before), "-pthread"), ranks, **more)

    return run_main
