"""Reads calls.txt, from which the build generates every binding, and the manual shows each form.

A row is `[c|fortran] NAME,...(PARAMETER ...) FLAG ... [= EXPRESSION]`, and indented lines continue
it. With no language, it is for both.

A parameter is `[>|&]name[:kind][[length]][?]`:

    >, &      It is an output, or both. On a buffer, `>` only says that C does not call it const.
    kind      One of `KINDS`, or a C function type. By default, the end of the name says which.
    length    It is an array, or a string with that much room. This is a Python expression.
    ?         The expression gets the bare integer or address, since it may not be valid.
    {...}     The expression gets these three or four as one buffer argument, named as the first.

The expression makes the call through the Python API. Its value is that of the outputs, in their
order, leaving out statuses, handles that are passed both ways, and those marked `?`. An output that
is None stays as it was. `$` is the Python name that matches the call's. `...` is the last argument
in which the forms of a call differ: the status, the info, or nothing. `LARGE` tells whether this is
the large-count form, which a call has if one of its kinds does.

    +I, +R, +init, +init_info    It also has that nonblocking or persistent form.
    local, cast, unsupported     libmpi answers by itself: see library/local.h.
    always                       It must not start an interpreter.
    variadic, returns:kind       The rest of its C prototype.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Kind(NamedTuple):
    c: str  # the type of one value
    fortran: str = "INTEGER"  # empty if Fortran has no such argument
    large: str = ""  # in the large-count form, if that differs
    python: str = ""  # of a handle, its class in `MPI`
    is_const: bool = True  # as an input that C passes by its address


ANY_TYPE = "TYPE(*)"
_ADDRESS = "INTEGER(KIND=MPI_ADDRESS_KIND)"
_COMMS = ("Comm", "Intracomm", "Intercomm", "Topocomm", "Cartcomm", "Graphcomm", "Distgraphcomm")

KINDS = {
    "int": Kind("int"),
    "flag": Kind("int", "LOGICAL"),
    "index": Kind("int"),  # Fortran counts it from 1
    "length": Kind("int"),  # of the string before it
    "limit": Kind("int"),  # on the length of the string after it
    "capacity": Kind("int"),  # likewise, where C counts the terminator too
    "count": Kind("int", large="MPI_Count"),
    "displs": Kind("int", large="MPI_Aint"),
    "extent": Kind("MPI_Aint", _ADDRESS, large="MPI_Count"),
    "aint": Kind("MPI_Aint", _ADDRESS),
    "offset": Kind("MPI_Offset", "INTEGER(KIND=MPI_OFFSET_KIND)"),
    "bigcount": Kind("MPI_Count", "INTEGER(KIND=MPI_COUNT_KIND)"),
    "double": Kind("double", "DOUBLE PRECISION"),
    "weights": Kind("int"),
    "errcodes": Kind("int"),
    "ranges": Kind("int", is_const=False),  # an array of triplets
    "buffer": Kind("void", ANY_TYPE),
    "pointer": Kind("void", ANY_TYPE),  # it gets an address
    "detached": Kind("void", ANY_TYPE),  # likewise, but only in C
    "state": Kind("void", _ADDRESS, is_const=False),
    "string": Kind("char", "CHARACTER(LEN=*)"),
    "status": Kind("MPI_Status"),
    "procedure": Kind("void", "EXTERNAL", is_const=False),
    "argv": Kind("char *", "CHARACTER(LEN=*)", is_const=False),  # it ends with a null pointer
    "commands": Kind("char *", "CHARACTER(LEN=*)", is_const=False),
    "argvs": Kind("char **", "CHARACTER(LEN=*)", is_const=False),
    "argc": Kind("int", "", is_const=False),
    "main_argv": Kind("char **", "", is_const=False),
    "argc_value": Kind("int", ""),
    "argv_value": Kind("char *", "", is_const=False),
    **{name.lower(): Kind("MPI_Comm", python=name) for name in _COMMS},
    **{
        name.lower(): Kind("MPI_Request", python=name)
        for name in ("Request", "Prequest", "Grequest")
    },
    **{
        name.lower(): Kind(f"MPI_{name}", python=name)
        for name in ("Group", "Op", "Info", "Win", "File", "Message", "Errhandler", "Session")
    },
    "type": Kind("MPI_Datatype", python="Datatype"),
}
# The calls that MPI-3 removed never got their `const`.
KINDS |= {f"mutable_{k}": KINDS[k]._replace(is_const=False) for k in ("int", "aint", "type")}

_BY_ADDRESS = {"buffer", "state", "string", "status", "procedure", "argc", "main_argv"}
_BY_ADDRESS |= {"argv", "argv_value", "argvs", "commands"}
_LARGE_FUNCTIONS = ("MPI_User_function", "MPI_Datarep_conversion_function")
_KIND_BY_ENDING = {
    **{k: k for k in ("comm", "group", "type", "info", "errhandler", "session", "message")},
    **{k: k for k in ("request", "status", "count", "displs", "flag", "offset", "buffer", "file")},
    "requests": "request",
    "statuses": "status",
    "types": "type",
    "counts": "count",
    "buf": "buffer",
    "_addr": "buffer",
    "fh": "file",
    "win": "win",
    "op": "op",
}
_CLASS_PREFIX = re.compile(
    r"((?:Comm|Intercomm|Group|Type|Op|Info|Win|File|Session|Request|Status)_)?(.*)"
)
_ROW = re.compile(r"(?:(c|fortran) )?([\w,]+)\((.*?)\)((?: [+\w:]+)*)(?: = (.*))?")
_PARAMETER = re.compile(r"(\{?)([>&]?)(\w+)(?::(\w+))?(?:\[(.*)\])?(\??)(\}?)")


class Parameter(NamedTuple):
    name: str
    kind_name: str
    kind: Kind
    intent: str = ""  # "" for an input, ">" or "&"
    length: str | None = None
    is_raw: bool = False
    group: str = ""  # the buffer argument that it is a part of

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind_name != "string"

    @property
    def is_address(self) -> bool:
        """Whether C passes a pointer."""
        by_kind = self.kind_name in _BY_ADDRESS or self.kind.fortran == "EXTERNAL"
        return by_kind or self.is_array or bool(self.intent)

    @property
    def width(self) -> int:
        """The bytes in one value."""
        return (
            8 if self.kind.c in ("MPI_Aint", "MPI_Count", "MPI_Offset", "MPI_File", "void") else 4
        )


class Signature(NamedTuple):
    name: str  # such as "MPI_Send_c"
    parameters: tuple[Parameter, ...]
    language: str  # "c", "fortran", or empty for both
    flags: frozenset[str]
    result: Kind | None  # None for an error code
    expression: str

    @property
    def symbol(self) -> str:
        """Its name in libmpi. What only Fortran calls is no part of the C interface."""
        return f"mpiaio_fortran_{self.name[4:]}" if self.language == "fortran" else self.name


def _kind_name_of(name: str) -> str:
    name = name.rstrip("12")
    return next((kind for end, kind in _KIND_BY_ENDING.items() if name.endswith(end)), "int")


def _parameters(text: str) -> Iterator[Parameter]:
    group = ""
    for word in text.split():
        match = _PARAMETER.fullmatch(word)
        assert match, word
        opens, intent, name, kind_name, length, raw, closes = match.groups()
        kind_name = kind_name or _kind_name_of(name)
        if kind_name.startswith("MPI_"):
            large = f"{kind_name}_c" if kind_name in _LARGE_FUNCTIONS else ""
            kind = Kind(kind_name, "EXTERNAL", large, is_const=False)
        else:
            kind = KINDS[kind_name]
        group = name if opens else group
        yield Parameter(name, kind_name, kind, intent, length, bool(raw), group)
        group = "" if closes else group


def _forms(name: str, parameters: str, flags: list[str]) -> Iterator[tuple[str, str, str]]:
    """The name, the parameters and the meaning of `...`, for each form of a call."""
    prefix, rest = _split(name)
    started = parameters.removesuffix(" >status")
    yield name, parameters, "status" if started != parameters else ""
    for flag in flags:
        if flag in ("+I", "+R"):
            letter = flag[1].lower() if prefix else flag[1]
            yield f"{prefix}{letter}{rest.lower()}", f"{started} >request", ""
        elif flag == "+init":
            yield f"{name}_init", f"{started} >request", ""
        elif flag == "+init_info":
            yield f"{name}_init", f"{started} info >request", "info"


def _split(name: str) -> tuple[str, str]:
    match = _CLASS_PREFIX.fullmatch(name)
    assert match
    return match[1] or "", match[2]


def _signatures(row: str) -> Iterator[Signature]:
    match = _ROW.fullmatch(row)
    assert match, row
    language, names, text, flag_text, expression = match.groups("")
    flags = flag_text.split()
    result = next((KINDS[flag[8:]] for flag in flags if flag.startswith("returns:")), None)
    for name, form, last in (f for each in names.split(",") for f in _forms(each, text, flags)):
        python = expression.replace("$", _split(name)[1].capitalize())
        python = python.replace("(...", f"({last}").replace("...", last and f", {last}")
        name = name if name.startswith("MPIX_") else f"MPI_{name}"
        parameters = tuple(_parameters(form))
        yield Signature(name, parameters, language, frozenset(flags), result, python)
        if language != "fortran" and any(each.kind.large for each in parameters):
            large = tuple(
                each._replace(kind=each.kind._replace(c=each.kind.large or each.kind.c))
                for each in parameters
            )
            yield Signature(f"{name}_c", large, "c", frozenset(flags), result, python)


@functools.cache
def signatures() -> tuple[Signature, ...]:
    text = Path(__file__).with_name("calls.txt").read_text()
    rows = re.sub(r"\n +", " ", text).splitlines()
    return tuple(each for row in rows if row and row[0] != "#" for each in _signatures(row))
