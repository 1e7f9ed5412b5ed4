"""Switching on what the environment asks for. Whatever is not in use is not even imported."""

import os
import sys
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio._binding import sleeping
from mpiaio.engine import control_thread
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_link
from mpiaio.runtime.bootstrap.launched import LaunchedJob
from mpiaiod import deadlock
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaio.profiling.recorder import Recorder


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def prepare() -> None:
    """Install the tools. It runs before MPI starts, since they must see the first communicator."""
    daemon_link.answerers.update(report=_report, mark=lambda: {"mark": _progress_counter()})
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
        if sys.breakpointhook is sys.__breakpointhook__:
            sys.breakpointhook = _breakpoint
    elif job.size == 1:
        try:
            seconds = deadlock.configured_seconds(os.environ)
        except Refusal as refusal:
            raise errors.MPIError(errors.ERR_ARG, str(refusal)) from None
        if seconds:
            _OwnWatch(seconds)


def _breakpoint(*args: object, **kwargs: str | None) -> object:
    is_launched = isinstance(process.job(), LaunchedJob) and not process.is_finalized()
    choice = os.environ.get("PYTHONBREAKPOINT") or "pdb.set_trace"
    if choice == "0":
        return None
    if choice != "pdb.set_trace":
        return sys.__breakpointhook__(*args, **kwargs)
    from mpiaio.diagnosis.debugger import debugger_for

    debugger_for(is_launched, *args, **kwargs).set_trace(sys._getframe(1))
    return None


def _report() -> Message:
    from mpiaio.diagnosis.report import report

    return report() | {"strict": _is_on("MPIAIO_STRICT")}


def _progress_counter() -> list[int] | None:
    if not sleeping:
        return None
    from mpiaio.diagnosis.quiescence import progress_counter

    return progress_counter()


class _OwnWatch:
    """Deadlock detection for a world of one, which has no launcher to do it."""

    def __init__(self, seconds: float) -> None:
        self._evidence = deadlock.QuiescenceDetector(seconds)
        control_thread.call_later(self._evidence.interval, self._look, routine=True)

    def _look(self) -> None:
        at_prompt = hasattr(sys, "ps1") or sys.flags.inspect  # a person can press Ctrl-C
        counter = None if at_prompt else daemon_link.answer_to("mark").get("mark")
        if self._evidence.proves_deadlock(counter):
            from mpiaiod.states import describe_deadlock

            text = f"mpiaio: {describe_deadlock({0: _report()})}\n"
            os.write(2, text.encode(errors="backslashreplace"))
            process.abort(deadlock.STATUS)
        control_thread.call_later(self._evidence.interval, self._look, routine=True)
