import functools

import pytest
from compiling import compile_text, in_main, need_libpython
from launching import LAUNCHER


@pytest.fixture
def build(tmp_path):
    return functools.partial(compile_text, tmp_path)


@pytest.fixture
def run(start):
    """Run a program on some ranks, or with `ranks=None` by itself."""
    need_libpython()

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
