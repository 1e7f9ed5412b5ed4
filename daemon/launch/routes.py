"""The commands that run our relay on another host."""

import os
import shlex
from typing import NamedTuple

from mpiaiod import dial

SSH_SECONDS = 12
BATCH_SECONDS = 60  # a batch system's task can wait for the node's prolog

# Batch mode: ssh cannot ask for a password from outside the terminal's foreground group.
SSH = ["ssh", "-x", "-T", "-o", "BatchMode=yes"]


class Route(NamedTuple):
    """A command whose standard input and output are the relay's."""

    command: list[str]
    seconds: float  # for the relay's first message
    environment: dict[str, str] | None = None


def relay_command(*passed: str) -> list[str]:
    """`passed` names further variables of ours that the relay gets."""
    names = [name for name in ("MPIAIO_RUNTIME_DIR", "PYTHONPATH", *passed) if os.environ.get(name)]
    settings = [f"{name}={os.environ[name]}" for name in names]
    return ["env", *settings, *dial.python_running("mpiaiod.relay")]


def through_shell(name: str, port: int | None, rsh: list[str] | None) -> Route:
    """Only the relay's command meets the remote shell. What users typed travels on the link."""
    options = ["-p", str(port)] if port else []
    return Route([*(rsh or SSH), *options, name, shlex.join(relay_command())], SSH_SECONDS)
