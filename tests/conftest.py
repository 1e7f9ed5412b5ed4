"""Fixtures for tests that start whole jobs."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
from launching import LAUNCHER, Running

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin as NumPy is imported
# A shell's `&` makes SIGINT ignored, and the jobs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def runtime_dir(tmp_path_factory, monkeypatch):
    """The test's own MPIAIO_RUNTIME_DIR, so that it has its own daemon."""
    path = tmp_path_factory.mktemp("run")
    monkeypatch.setenv("MPIAIO_RUNTIME_DIR", str(path))
    return path


@pytest.fixture
def start(runtime_dir, tmp_path):
    """Start a command in `tmp_path`, as a `Running`. It is killed at the end of the test."""
    started = []

    def start(*command, env=None, **options):
        options = {"cwd": tmp_path, "stdin": subprocess.PIPE, **options}
        started.append(Running(command, env=os.environ | (env or {}), **options))
        return started[-1]

    yield start
    for process in started:
        process.close()


@pytest.fixture
def script(tmp_path):
    """Write Python text to a file in `tmp_path`, and give its path."""

    def script(text, name=None):
        path = tmp_path / (name or f"script{len(list(tmp_path.glob('script*.py')))}.py")
        path.write_text(textwrap.dedent(text))
        return path

    return script


@pytest.fixture
def start_job(start, script):
    """Start Python text on some ranks, or with `ranks=None` as plain `python`."""

    def start_job(text, ranks=2, *, options=(), args=(), **more):
        launcher = [sys.executable] if ranks is None else [*LAUNCHER, *options, "-n", ranks]
        return start(*launcher, script(text), *args, **more)

    return start_job


@pytest.fixture
def launch(start_job):
    """Like `start_job`, but wait: the result has `status`, `stdout`, `stderr` and `seconds`."""

    def launch(text, ranks=2, *, input="", timeout=60, **more):
        return start_job(text, ranks, **more).finish(input, timeout)

    return launch
