"""A marked test, as pytest runs it on one rank."""

import faulthandler
import gc
import io
import json
import os
import sys
import time
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import pytest

from mpiaio.testing import hangs

# What the user asked of their own pytest, and must not happen once more on every rank.
_NEUTRAL_OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "xmlpath": None,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "cacheclear": False,
    "keyword": "",
    "markexpr": "",
    "pyargs": False,
    "cov_report": {},
    "cov_fail_under": 0,
    "cov_append": True,
}


class _PlainImports:
    """Gets our modules and NumPy's past pytest's assertion hook, which slows a rank's start."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        is_ours = name.startswith(("mpiaio.", "mpiaiod.", "numpy."))
        return PathFinder.find_spec(name, path) if is_ours else None


class RankPlugin:
    """Runs the one test, and leaves a verdict in a file."""

    def __init__(self, config: pytest.Config, assignment: str) -> None:
        gc.disable()  # until the test begins: importing makes many objects, and little garbage
        sys.meta_path.insert(0, _PlainImports())
        task = json.loads(assignment)
        self._name = task["name"]
        self._folder = Path(task["folder"])
        self._rank = int(os.environ["PMI_RANK"])
        self._config = config
        self._outcome = ("passed", "")
        config.args = [task["function"]]
        for option, value in _NEUTRAL_OPTIONS.items():
            if hasattr(config.option, option):
                setattr(config.option, option, value)
        config.option.basetemp = self._folder / f"rank-{self._rank}"
        # Output goes straight to the launcher, so that a crash or a hang loses none of it.
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
            capture._method = "no"
            capture.start_global_capturing()
        hangs.dump_stack_when_ended(self._folder, self._rank)

    @pytest.fixture
    def tmp_path(self) -> Path:
        """A temporary directory that all ranks share."""
        return (self._folder / "shared").resolve()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Only the test's own output is wanted, and only the user's pytest keeps a cache."""
        manager = self._config.pluginmanager
        if manager.hasplugin("terminalreporter"):
            self._config.get_terminal_writer()._file = io.StringIO()
        for name in ("lfplugin", "nfplugin"):
            if manager.hasplugin(name):
                manager.unregister(name=name)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._fail(report.longreprtext)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.name == self._name][:1]
        if not items:
            self._fail(f"{self._name} was not collected here: are its parameters' ids stable?")

    def pytest_collection_finish(self) -> None:
        gc.freeze()
        gc.enable()

    # The launcher keeps the time. A timer on a rank would count as something that may yet wake it,
    # so no deadlock would be found. These two hooks stop pytest-timeout's, and pytest's own.
    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """As the innermost wrapper, it leaves an xfail marker to the user's pytest."""
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, pytest.xfail.Exception):
            self._outcome = ("xfailed", error.msg or "")
        elif isinstance(error, pytest.skip.Exception):
            self._outcome = ("skipped", error.msg or "")
        elif report.failed:
            self._fail(report.longreprtext)
        if call.when == "teardown":
            self._record(*self._outcome)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """For failures that do not come from the test's own call, such as a subtest's."""
        if report.failed and not report.longreprtext.startswith("[XPASS(strict)]"):
            self._fail(report.longreprtext)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED:  # a strict xfail that passed
            session.exitstatus = pytest.ExitCode.OK
        gc.collect()
        gc.freeze()  # pytest and the interpreter would go through all objects several more times

    def _record(self, outcome: str, text: str) -> None:
        verdict = {"rank": self._rank, "outcome": outcome, "text": text, "time": time.time()}
        draft = self._folder / f"draft-{self._rank}"
        draft.write_text(json.dumps(verdict))
        draft.rename(self._folder / f"verdict-{self._rank}.json")

    def _fail(self, text: str) -> None:
        """Exit at once, which ends the job: a teardown could wait for the other ranks."""
        self._record("failed", text)
        sys.stdout.flush()
        os._exit(1)
