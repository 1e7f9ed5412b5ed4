"""The text of the failure for a job that hung: the launcher's report, and the stacks it lacks.

A rank describes itself to the launcher from Python code, and only while it has MPI running. For a
rank that is stuck in C with the GIL, or has not started MPI, `faulthandler` gives a stack.
"""

import faulthandler
import os
import re
import signal
import sysconfig
from pathlib import Path

import _pytest
import pluggy
import pytest

import mpiaio
import mpiaiod

_RANKS_LINE = re.compile(r"^\[[^\]\s]+\] .*\n?", re.MULTILINE)  # as `--tag-output` marks it
_HANG = re.compile(r"^mpiaio-launch: (?:spawned job \S+ )?(timeout|deadlock)", re.MULTILINE)
_STACK_HEADING = re.compile(r"^ranks? ([\d, -]+):$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def dump_stack_when_ended(folder: Path, rank: int) -> None:
    """Have this rank write its stack at the SIGTERM with which the launcher ends a job.

    The handler is C code that then lets the signal act, so it needs no GIL, and deadlock detection
    does not take it for something that could wake the rank.
    """
    file = os.open(folder / f"stack-{rank}", os.O_WRONLY | os.O_CREAT)
    faulthandler.register(signal.SIGTERM, file, chain=True)


def split_output(output: str) -> tuple[str, str]:
    """What the ranks wrote, and what the launcher wrote."""
    return "".join(_RANKS_LINE.findall(output)), _RANKS_LINE.sub("", output).strip()


def kind_of_hang(report: str) -> str | None:
    """Either "timeout" or "deadlock", if the launcher says that it ended the job for that."""
    return found[-1] if (found := _HANG.findall(report)) else None


def missing_stacks(report: str, folder: Path, ranks: list[int]) -> list[str]:
    """A paragraph for each of these ranks whose stack the report does not show."""
    shown: set[int] = set()
    for listed in _STACK_HEADING.findall(report.partition("spawned job")[0]):
        for run in listed.split(", "):
            low, _, high = run.partition("-")
            shown.update(range(int(low), int(high or low) + 1))
    paragraphs = []
    for rank in ranks:
        path = folder / f"stack-{rank}"
        if rank not in shown and path.exists() and (frames := _own_frames(path)):
            paragraphs.append("\n".join([f"rank {rank}, when it was ended:", *frames]))
    return paragraphs


def _own_frames(dump: Path) -> list[str]:
    """The test's frames in the order of a traceback, thread after thread."""
    frames = _FRAME.findall(dump.read_text(errors="replace"))[::-1]
    return [
        f'  File "{file}", line {line}, in {name}' for file, line, name in frames if _is_own(file)
    ]


def _is_own(file: str) -> bool:
    tools = (_pytest, pytest, pluggy, mpiaio, mpiaiod)
    if any(Path(file).is_relative_to(tool.__path__[0]) for tool in tools):
        return False
    is_standard = file.startswith(("<frozen", sysconfig.get_path("stdlib") + os.sep))
    return not is_standard or "site-packages" in file
