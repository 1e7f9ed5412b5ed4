"""The module with a Python function for each call, which takes the call's site and its words.

A function converts its inputs, evaluates its row's expression, stores the outputs, and returns an
error code.
"""

from itertools import groupby

from mpiaio.libmpi.table import Parameter, Signature, signatures

_IMPORTS = """\
from mpiaio.MPI import *  # first, since it has a `memory` too
from mpiaio._binding import (
    load, load_array, load_status, load_statuses, load_text, object_of, raw_blocks, raw_buffer,
    request_of_handle, store, store_array, store_status, store_statuses, store_text,
)
from mpiaio.libmpi import (
    arguments, attributes, callbacks, datatypes, direct_calls, failures, handles, lifecycle, memory,
    requests, spawning,
)
from mpiaio.libmpi.lifecycle import at_exit
"""

_HAS_HANDLER = ("MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session", "MPI_Request")


class _Function:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.is_large = signature.name.endswith("_c")
        self.before: list[str] = []
        # These run after an error too, which may leave a status or end a request.
        self.always: list[str] = []
        self.results: list[Parameter] = []
        # Handles come first, since an array's length may depend on one.
        plain = [each for each in signature.parameters if not (each.group or each.is_raw)]
        self.owners = [e.name for e in plain if e.kind.c in _HAS_HANDLER and e.intent != ">"]
        for parameter in sorted(
            plain, key=lambda each: (each.is_array, each.name not in self.owners)
        ):
            self._read(parameter)
        for name, members in groupby(signature.parameters, lambda each: each.group):
            if name:
                self.before.append(f"{name} = {_buffer(*members)}")
        self.results.sort(key=signature.parameters.index)

    def _read(self, parameter: Parameter) -> None:
        name, kind, intent = parameter.name, parameter.kind_name, parameter.intent
        if kind == "buffer" or parameter.kind.fortran in ("", "EXTERNAL") or kind == "state":
            return
        if intent:
            self.before.append(f"_{name} = {name}")
        if kind == "status":
            self._read_status(parameter)
        elif intent == ">":
            self.results.append(parameter)
            # An output that is always written is checked ahead of the call, which might otherwise
            # open a port or take a handle that the program never gets.
            if parameter.length is None or parameter.length.startswith("MAX_"):
                self.before.append(f"if not {name}: raise failures.null_pointer({name!r})")
        elif parameter.kind.python:
            self._read_handle(parameter)
        elif kind == "string":
            self.before.append(f"{name} = load_text({name})")
        elif kind in ("weights", "ranges"):
            self.before.append(f"{name} = arguments.{kind}({name}, {parameter.length})")
        elif parameter.is_address:
            self.before.append(f"{name} = {_loaded(parameter)}")
            self.results += [parameter] * bool(intent)

    def _read_status(self, parameter: Parameter) -> None:
        name, intent = parameter.name, parameter.intent
        if parameter.is_array:
            self.before.append(f"{name} = load_statuses({name}, {parameter.length})")
            self.always.append(f"store_statuses(_{name}, {name})")
        else:
            self.before.append(f"{name} = load_status({name}, {intent == '>'})")
            self.always += [f"store_status(_{name}, {name}, {intent == '&'})"] * bool(intent)

    def _read_handle(self, parameter: Parameter) -> None:
        name, cls = parameter.name, parameter.kind.python
        is_request = parameter.kind.c == "MPI_Request"
        convert = f"{'request_of_handle' if is_request else 'object_of'}({cls}, "
        if parameter.is_array:
            self.before.append(f"{name} = [{convert}each) for each in {_loaded(parameter)}]")
        else:
            word = _loaded(parameter) if parameter.intent else name
            self.before.append(f"{name} = {convert}{word})")
        if cls == "Intracomm":
            self.before.append(f"handles.check_intra({name})")
        if parameter.intent and is_request:
            self.always.append(
                f"requests.update(_{name}, {name if parameter.is_array else f'[{name}]'})"
            )
        elif parameter.intent:
            self.always.append(f"if not {name}: store(_{name}, {parameter.width}, {name}._handle)")

    def _handle_for(self, parameter: Parameter, value: str) -> str:
        c_type, owner = parameter.kind.c, next(iter(self.owners), "None")
        if c_type == "MPI_Request":
            return f"requests.handle_of({value}, {owner})"
        if c_type == "MPI_Datatype":
            return f"datatypes.handle_of({value}, {self.is_large and parameter.name == 'newtype'})"
        if c_type == "MPI_Errhandler":
            return f"handles.count_errhandler({value})"
        if c_type == "MPI_Comm" and self.owners:
            value = f"handles.with_handler_of({owner}, {value})"
        elif c_type in ("MPI_Win", "MPI_File"):
            value = f"handles.with_first_handler({value})"
        return f"None if ({parameter.name} := {value}) is None else {parameter.name}.handle"

    def _stored(self, parameter: Parameter) -> str:
        name, kind, value = parameter.name, parameter.kind_name, f"{parameter.name}_"
        if kind == "string":
            return f"_length = store_text(_{name}, {value}, {parameter.length})"
        if kind == "length":
            return f"store(_{name}, 4, _length)"
        if kind == "weights":
            return f"if _{name} >= 0: store_array(_{name}, 4, {value}, {parameter.length})"
        if parameter.is_array:
            if parameter.kind.python:
                value = f"[{self._handle_for(parameter, 'each')} for each in {value}]"
            return f"store_array(_{name}, {parameter.width}, {value}, {parameter.length})"
        if parameter.kind.python:
            value = self._handle_for(parameter, value)
        return f"store(_{name}, {parameter.width}, {value})"

    def body(self) -> str:
        signature = self.signature
        targets = ", ".join(f"{each.name}_" for each in self.results if each.kind_name != "length")
        expression = signature.expression.replace("LARGE", str(self.is_large))
        call = [f"{targets} = {expression}" if targets else expression]
        if self.always:
            call = ["try:", f"    {call[0]}", "finally:", *(f"    {line}" for line in self.always)]
        steps = [*self.before, *call, *map(self._stored, self.results)]
        owners = self.owners
        if "_File_" in signature.name:  # for a file that is not open
            owners = [name for name in self.owners if name != "comm"] + ["FILE_NULL"]
        name = signature.name.removesuffix("_c")
        return (
            f"(_site, {', '.join(each.name for each in signature.parameters)}):\n    try:\n"
            + "".join(f"        {step}\n" for step in steps)
            + "    except BaseException as _error:\n"
            + f"        return failures.code_for(_error, {name!r}, _site, [{', '.join(owners)}])\n"
            + "    return 0\n"
        )


def _loaded(parameter: Parameter) -> str:
    if parameter.is_array:
        return f"load_array({parameter.name}, {parameter.width}, {parameter.length})"
    return f"load({parameter.name}, {parameter.width})"


def _buffer(*members: Parameter) -> str:
    if len(members) == 3:
        return f"raw_buffer({', '.join(each.name for each in members)})"
    address, counts, displacements, types = members
    arrays = f"{counts.name}, {counts.width}, {displacements.name}, {displacements.width}"
    return f"raw_blocks({address.name}, {arrays}, {types.name}, {types.is_array})"


def module() -> str:
    parts = ['"""The build generates this file from calls.txt."""', _IMPORTS]
    symbols: dict[str, str] = {}  # by body: most large-count forms can share their twin's
    for signature in signatures():
        if signature.expression:
            body = _Function(signature).body()
            first = symbols.setdefault(body, signature.symbol)
            is_new = first == signature.symbol
            parts.append(f"def {first}{body}" if is_new else f"{signature.symbol} = {first}\n")
    return "\n".join(parts)
