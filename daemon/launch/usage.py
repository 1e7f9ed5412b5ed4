"""What --help and --version print."""

import textwrap
from importlib import metadata

from mpiaiod.launch import options

_INTRODUCTION = """\
usage: mpiaio-launch [OPTION...] PROGRAM [ARG...] [: [OPTION...] PROGRAM [ARG...]]...

Run a program as the ranks of one MPI job. PROGRAM is a Python script,
-m MODULE, or any command. Programs that are separated by ':' share one
COMM_WORLD. An option may begin with one dash or with two."""

_GROUPS = {
    "For one program": options.OF_A_PROGRAM,
    "For one program; the first program's are the defaults of the others": options.PASSED_ON,
    "For the whole launch": options.OF_THE_LAUNCH,
}


def version() -> str:
    return f"mpiaio-launch {metadata.version('mpiaio')}"


def _wrap(text: str, indent: int) -> str:
    return textwrap.indent(textwrap.fill(text, 80 - indent, break_on_hyphens=False), " " * indent)


def help_text() -> str:
    lines = [_INTRODUCTION]
    for title, group in _GROUPS.items():
        lines.append(f"\n{title}:")
        for option in group:
            lines.append(_wrap(f"{', '.join(option.names.split())} {option.value}", 2))
            lines.append(_wrap(option.help, 8))
    return "\n".join(lines)
