"""The launcher's command line."""

import argparse
import contextlib
import os
import shlex
import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from mpiaiod.launch import hosts
from mpiaiod.launch.settings import FAILURE_POLICIES, GRACE_SECONDS
from mpiaiod.wire import Refusal

_T = TypeVar("_T")

_USAGE = "mpiaio-launch [OPTION...] [-n N] PROGRAM [ARG...] [: [-n N] PROGRAM [ARG...]]..."
_DESCRIPTION = """Run a program as the ranks of one MPI job. PROGRAM is a Python script,
-m MODULE, or any command. Programs that are separated by ':' share one COMM_WORLD."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mpiaio-launch: {message} (see --help)\n")


def _checked(read: Callable[[str], _T]) -> Callable[[str], _T]:
    def convert(text: str) -> _T:
        try:
            return read(text)
        except (Refusal, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _read_export(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name:
        raise Refusal(f"{text!r} names no variable")
    if not equals and name not in os.environ:
        raise Refusal(f"{name} is not set: give it a value, as in -x {name}=1")
    return name, value if equals else os.environ[name]


def _read_seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise Refusal(f"{text!r} is not a positive number of seconds")


def _read_grace(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise Refusal(f"{text!r} is not a number of seconds from 0 up")


def _read_open_mpi_policy(text: str) -> str:
    if text not in ("ulfm", "mpi"):
        raise Refusal(f"{text!r} is not ulfm or mpi")
    return "continue"


def _read_command(text: str) -> list[str]:
    if not (words := shlex.split(text)):
        raise Refusal("the command is empty")
    return words


def _parser(with_job_options: bool) -> _Parser:
    parser = _Parser(
        prog="mpiaio-launch",
        usage=_USAGE,
        description=_DESCRIPTION,
        allow_abbrev=False,
        # Asking for the terminal's width would cost every launch the import of shutil.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80),
    )
    add = parser.add_argument
    count = _checked(lambda text: hosts.count_of(text, "the number of ranks"))
    add(
        "-n",
        "-np",
        "--np",
        dest="count",
        metavar="N",
        type=count,
        help="ranks of this program (default: every slot of the hosts; without hosts, 1)",
    )
    add("-m", metavar="MODULE", help="run a Python module, as python -m")
    if not with_job_options:
        return parser
    add("--tag-output", action="store_true", help="begin each line of output with its rank")
    add("--mpi4py", action="store_true", help="make `import mpi4py` give mpiaio")
    add(
        "--universe-size",
        metavar="N",
        type=count,
        help="the value of MPI.UNIVERSE_SIZE (default: the hosts' slots; without hosts, the cores)",
    )
    add(
        "-x",
        dest="exports",
        metavar="VAR[=VALUE]",
        action="append",
        default=[],
        type=_checked(_read_export),
        help="set a variable in every rank, or pass ours on",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--hosts",
        dest="slots",
        metavar="HOST[:SLOTS],...",
        type=_checked(hosts.parse_hosts),
        help="the hosts to run on (default: Slurm's allocation, or else this host)",
    )
    where(
        "--hostfile",
        dest="slots",
        metavar="FILE",
        type=_checked(hosts.read_hostfile),
        help="a file with HOST, HOST:SLOTS or HOST slots=SLOTS on each line",
    )
    add("--ppn", metavar="N", type=count, help="give every host N slots")
    add(
        "--rsh",
        metavar="COMMAND",
        type=_checked(_read_command),
        help="what reaches another host, in place of ssh; it gets the host and a shell command",
    )
    add(
        "--bind-to",
        choices=("core", "none"),
        default="none",
        help="pin each rank to a core of its own (default: none)",
    )
    add(
        "--grace",
        metavar="SECONDS",
        type=_checked(_read_grace),
        default=GRACE_SECONDS,
        help=f"how long ranks have to end after a SIGTERM (default: {GRACE_SECONDS:g})",
    )
    add(
        "--on-failure",
        choices=FAILURE_POLICIES,
        help="when a rank dies, end the job or let the others go on (default: abort)",
    )
    add(
        "--with-ft",
        dest="on_failure",
        metavar="ulfm",
        type=_checked(_read_open_mpi_policy),
        help="Open MPI's name for --on-failure continue",
    )
    add("--strict", action="store_true", help="for testing: make doubtful uses of MPI errors")
    add(
        "--timeout",
        metavar="SECONDS",
        type=_checked(_read_seconds),
        help="after this long, show what each rank does and end the job",
    )
    add("--trace", metavar="FILE", help="write a Chrome trace, for Perfetto or `mpiaio plot`")
    add("--profile", action="store_true", help="print the time, count and bytes of each call")
    add(
        "--wrap",
        dest="wrappers",
        metavar="MODULE:OBJECT",
        action="append",
        help="put a wrapper round every MPI call; the first one is the outermost",
    )
    add(
        "--oversubscribe",
        "--allow-run-as-root",
        action="store_true",
        help="ignored: both are always allowed",
    )
    return parser


def _sections(arguments: list[str]) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for argument in arguments:
        if argument == ":":
            sections.append([])
        else:
            sections[-1].append(argument)
    return sections


def _parse_section(parser: _Parser, words: list[str]) -> argparse.Namespace:
    """argparse would look for our options among the program's arguments: show it only ours."""
    takes_value = {
        name for name, action in parser._option_string_actions.items() if action.nargs != 0
    }
    end = 0
    while end < len(words) and words[end].startswith("-") and words[end] not in ("-m", "--"):
        end += 2 if words[end] in takes_value else 1
    options = parser.parse_args(words[:end])
    command = words[end:]
    if command[:1] == ["--"]:
        command = command[1:]
    if command in ([], ["-m"]):
        parser.error("no program to run")
    options.command = [sys.executable, *command] if command[0] == "-m" else command
    return options


def parse(arguments: list[str]) -> argparse.Namespace:
    """The options. `programs` has a count, or None, and a command for each program."""
    first, *others = _sections(arguments)
    options = _parse_section(_parser(with_job_options=True), first)
    sections = [options, *(_parse_section(_parser(False), words) for words in others)]
    options.programs = [(section.count, section.command) for section in sections]
    return options
