"""Pickling a task's function once, for as long as that would give the same bytes again.

cloudpickle sends a lambda, or a function of `__main__`, with its code and all that it refers to.
That takes several times as long as the rest of a short task.
"""

import dis
import functools
import operator
import pickle
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, Final, NamedTuple

import cloudpickle

from mpiaio.futures import pickling

_MOST_KEPT: Final = 256
_LARGEST_KEPT: Final = 1 << 16
_ASSIGNMENTS: Final = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"})
_BUILTIN: Final = object()  # in place of a name that the function's globals lack


class _Kept(NamedTuple):
    values: list[object]  # that the function referred to
    modules: int  # how many there were: a pickle imports the submodules that its code names
    pickled: bytes


_kept: dict[int, _Kept] = {}  # by the id of the code, which is among the values


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@functools.lru_cache(_MOST_KEPT)
def _globals_read_by(code: CodeType) -> tuple[str, ...] | None:
    """None if it may assign to a global or a cell, which the worker would keep for later tasks."""
    found = list(_instructions(code))
    names = {each.argval for each in found if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    assigns = "globals" in names or any(each.opname in _ASSIGNMENTS for each in found)
    return None if assigns else tuple(names)


def _values_of(function: FunctionType) -> list[object] | None:
    """Its code, and all else that decides what it does. None if that cannot be told."""
    names = _globals_read_by(function.__code__)
    if names is None or function.__kwdefaults__ or function.__dict__:
        return None
    values: list[object] = [function.__code__, function.__module__]
    values += [function.__globals__.get(name, _BUILTIN) for name in names]
    try:
        values += [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # an empty cell
        return None
    values += function.__defaults__ or ()
    return values


def _is_constant(value: object) -> bool:
    """Whether its pickle depends on its identity alone."""
    if type(value) is BuiltinFunctionType:
        value = value.__self__
    if type(value) is ModuleType:  # one that can be imported is pickled by its name
        is_imported = sys.modules.get(value.__name__) is value
        return is_imported and not cloudpickle.list_registry_pickle_by_value()
    return type(value) in pickling.CONSTANT_TYPES or value is _BUILTIN


def packed(function: Callable[..., Any]) -> Callable[..., Any] | bytes:
    """Its pickle, if a worker may unpickle that once for many tasks. Otherwise the function."""
    if type(function) is not FunctionType or (values := _values_of(function)) is None:
        return function
    kept, modules = _kept.get(id(function.__code__)), len(sys.modules)
    is_comparable = kept is not None and (len(kept.values), kept.modules) == (len(values), modules)
    if kept is not None and is_comparable and all(map(operator.is_, kept.values, values)):
        return kept.pickled
    if not all(map(_is_constant, values[1:])):
        return function
    pickled = pickling.dumps(function)
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    if len(pickled) <= _LARGEST_KEPT:
        _kept[id(function.__code__)] = _Kept(values, modules, pickled)
    return pickled


_loads_once = functools.lru_cache(_MOST_KEPT)(pickle.loads)


def unpacked(function: Callable[..., Any] | bytes) -> Callable[..., Any]:
    if not isinstance(function, bytes):
        return function
    loads = _loads_once if len(function) <= _LARGEST_KEPT else pickle.loads
    loaded: Callable[..., Any] = loads(function)
    return loaded
