"""Switching on what the environment asks for. Whatever is not in use is not even imported."""

import contextlib
import os
import sys
import threading
from types import ModuleType
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio._binding import sleeping
from mpiaio.engine import control_thread
from mpiaio.late_import import after_import
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_link
from mpiaio.runtime.bootstrap.launched import LaunchedJob
from mpiaiod import deadlock, states
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaio.profiling.recorder import Recorder

# The control thread imports at moments that the program cannot foresee. A child that was forked
# just then would find those modules locked for ever, so a fork waits for the import.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def prepare() -> None:
    """Install the tools. It runs before MPI starts, since they must see the first communicator."""
    daemon_link.answerers.update(report=_report, mark=_mark)
    process.on_world(_enter_world)
    if _is_on("MPIAIO_STRICT"):
        from mpiaio.diagnosis.strict import Strict

        Strict()
    if any(map(_is_on, ("MPIAIO_RECORDING", "MPIAIO_TRACE", "MPIAIO_PROFILE"))):
        from mpiaio.profiling.recorder import Recorder

        recorder = Recorder()
        process.on_world(lambda: _record(recorder))


def install_named_wrappers() -> None:
    """Install the user's wrappers. It runs after MPI has started, since they may use it."""
    if names := os.environ.get("MPIAIO_WRAP"):
        from mpiaio.profiling.loading import install_named

        install_named(names)


def _record(recorder: "Recorder") -> None:
    from mpiaio.profiling.sinks import FileSink, LauncherSink

    # Taken out, so that this process's children do not write over its trace.
    trace, profile = os.environ.pop("MPIAIO_TRACE", None), _is_on("MPIAIO_PROFILE")
    os.environ.pop("MPIAIO_PROFILE", None)
    job = process.job()
    if isinstance(job, LaunchedJob):
        if request := os.environ.get("MPIAIO_RECORDING"):
            recorder.begin(LauncherSink(job, request))
    elif trace or profile:
        try:
            recorder.begin(FileSink(job, trace, profile))
        except Refusal as refusal:
            raise errors.MPIError(errors.ERR_OTHER, str(refusal)) from None


def _enter_world() -> None:
    job = process.job()
    if isinstance(job, LaunchedJob):
        after_import("pdb", _adapt_pdb)
    elif job.size == 1:
        try:
            limits = deadlock.configured_limits(os.environ)
        except Refusal as refusal:
            raise errors.MPIError(errors.ERR_ARG, str(refusal)) from None
        if limits.deadlock:
            _SingletonDetector(limits)


def _adapt_pdb(pdb: ModuleType) -> None:
    from mpiaio.diagnosis.debugger import adapt

    adapt(pdb.Pdb)


def _report() -> Message:
    with _importing:
        from mpiaio.diagnosis.report import report

    return report() | {"strict": _is_on("MPIAIO_STRICT")}


def _mark() -> Message:
    if not sleeping and "asyncio" not in sys.modules:
        return {}
    try:
        with _importing:
            from mpiaio.diagnosis.quiescence import mark

        return {"mark": mark()}
    except Exception:  # looking must never end a job, whose tests may have replaced even `open`
        return {}


class _SingletonDetector:
    """Deadlock detection for a world of one, which has no launcher to do it."""

    def __init__(self, limits: deadlock.Limits) -> None:
        self._limits, self._detector = limits, deadlock.QuiescenceDetector(limits)
        control_thread.call_later(self._detector.interval, self._look, routine=True)

    def _look(self) -> None:
        detector = self._detector
        # At a prompt or in a notebook a person can press Ctrl-C, so the process is never ended.
        at_prompt = hasattr(sys, "ps1") or sys.flags.inspect or "ipykernel" in sys.modules
        mark = None if at_prompt else deadlock.mark_in(daemon_link.answer_to("mark"))
        detector.take_round([mark] if mark and not mark.other_jobs else [])
        if detector.proves_deadlock():
            _say(states.describe_deadlock({0: _report()}))
            process.abort(deadlock.STATUS)
        if detector.claim_stall() and detector.is_new_place(reports := {0: _report()}):
            _say(states.describe_stall(reports, self._limits.stall))
        control_thread.call_later(detector.interval, self._look, routine=True)


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # the program may have closed it
        os.write(2, f"mpiaio: {text}\n".encode(errors="backslashreplace"))
