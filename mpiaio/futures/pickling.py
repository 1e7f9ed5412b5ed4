"""cloudpickle, adapted to a pool.

It sends the functions and classes of a script or a notebook by value. Its reducers end with a
function that sets the state of the new object, and this module wraps those.
"""

import io
import marshal
import pickle
from collections import ChainMap
from collections.abc import Awaitable, Callable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, Final
from weakref import WeakSet

import cloudpickle

CONSTANT_TYPES: Final = frozenset({type(None), bool, int, float, complex, str, bytes})

_StateSetter = Callable[[Any, Any], object]
_Namespace = dict[str, Any]

# The classes that have travelled by value: those of this process, and copies of another's.
_own_classes: WeakSet[type] = WeakSet()
_copied_classes: WeakSet[type] = WeakSet()

_initialized: dict[str, _Namespace] = {}  # in a worker, by module: what its initializer has left
_namespaces_loaded: list[_Namespace] | None = None  # while the initializer is unpickled


def _set_class_state(set_state: _StateSetter, cls: type, state: object) -> None:
    """A class that comes back with a result is the original, which must stay as it is."""
    if cls not in _own_classes:
        _copied_classes.add(cls)
        set_state(cls, state)


def _set_function_state(set_state: _StateSetter, function: FunctionType, state: object) -> None:
    set_state(function, state)
    namespace = function.__globals__
    namespace.update(_initialized.get(namespace.get("__name__", ""), ()))
    if _namespaces_loaded is not None:
        _namespaces_loaded.append(namespace)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # cloudpickle leaves out a function's file name, which a traceback needs.
    dispatch_table: Final = ChainMap(
        {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))},
        cloudpickle.Pickler.dispatch_table,
    )

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        if not isinstance(obj, type):
            return *reduced[:5], partial(_set_function_state, reduced[5])
        if obj not in _copied_classes:
            _own_classes.add(obj)
        return *reduced[:5], partial(_set_class_state, reduced[5])


def dumps(obj: object) -> bytes:
    stream = io.BytesIO()
    Pickler(stream, 5).dump(obj)
    return stream.getvalue()


def initialize(pickled: bytes) -> Awaitable[None] | None:
    """A worker's task: call an initializer, and keep its globals for the other tasks.

    Those that it has not assigned, and cannot have changed, still come with each task.
    """
    global _namespaces_loaded
    namespaces = _namespaces_loaded = []
    try:
        initializer, args = pickle.loads(pickled)
    finally:
        _namespaces_loaded = None
    before = [dict(namespace) for namespace in namespaces]

    def keep_globals() -> None:
        for namespace, old in zip(namespaces, before, strict=True):
            _initialized.setdefault(namespace.get("__name__", ""), {}).update(
                (name, value)
                for name, value in namespace.items()
                if name not in old or value is not old[name] or _may_have_changed(name, value)
            )

    async def finish(awaitable: Awaitable[object]) -> None:
        await awaitable
        keep_globals()

    if isinstance(result := initializer(*args), Awaitable):
        return finish(result)
    keep_globals()
    return None


def _may_have_changed(name: str, value: object) -> bool:
    is_code = isinstance(value, type | FunctionType | ModuleType) or name.startswith("__")
    return not is_code and type(value) not in CONSTANT_TYPES
