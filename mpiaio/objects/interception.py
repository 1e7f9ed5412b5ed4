"""Wrappers round the public calls. While none is installed, the calls are the plain originals.

A wrapper is a decorator that is also told the call's name, such as "Comm.Send" or "Wtime". The
function that it gets takes `self` or `cls` first, and it may return that function unchanged. A
method or function that the program stored before a wrapper came does not pass through it.
"""

import functools
from _thread import RLock
from collections.abc import Callable, Iterator
from typing import Any

Call = Callable[..., Any]
Wrapper = Callable[[str, Call], Call]

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

paused = False  # by Pcontrol; it is for each wrapper to heed that

_lock = RLock()
_wrappers: list[Wrapper] = []  # innermost first
_namespaces: list[dict[str, Any]] = []
_undo: list[Callable[[], object]] = []


def register(namespace: dict[str, Any]) -> None:
    """Cover a module's public functions and classes. Call it again when the module has grown."""
    with _lock:
        if not any(known is namespace for known in _namespaces):
            _namespaces.append(namespace)
        _rebuild()


def install(wrapper: Wrapper) -> Callable[[], None]:
    """Put a wrapper outside those that are there. Returns the function that removes it."""

    def remove() -> None:
        with _lock:
            if wrapper in _wrappers:
                _wrappers.remove(wrapper)
                _rebuild()

    with _lock:
        _wrappers.append(wrapper)
        _rebuild()
    return remove


def remove_all() -> None:
    with _lock:
        _wrappers.clear()
        _rebuild()


def is_mutable_class(value: object) -> bool:
    return isinstance(value, type) and not value.__flags__ & _IMMUTABLE_TYPE


def _rebuild() -> None:
    while _undo:
        _undo.pop()()
    if not _wrappers:
        return
    classes: set[type] = set()
    for namespace in _namespaces:
        for name, value in list(namespace.items()):
            if name.startswith("_"):
                continue
            if is_mutable_class(value) and not issubclass(value, BaseException):
                classes.add(value)
            elif _is_function(value):
                _undo.append(functools.partial(namespace.__setitem__, name, value))
                namespace[name] = _wrapped(name, value)
    # Find every original before the first is replaced.
    methods = [(cls, *method) for cls in classes for method in _own_methods(cls, classes)]
    for cls, name, method in methods:
        _wrap_method(cls, name, method)


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type) and hasattr(value, "__qualname__")


def _own_methods(cls: type, covered: set[type]) -> Iterator[tuple[str, Any]]:
    """The public methods of a class and its mixins, but for those of a covered base class."""
    inherited = {base for parent in cls.__mro__[1:] if parent in covered for base in parent.__mro__}
    seen = set()
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if name in seen:
                continue
            seen.add(name)
            public = not name.startswith("_") or name == "__await__"
            is_method = isinstance(member, classmethod) or _is_function(member)
            if public and is_method and base not in inherited:
                yield name, member


def _wrap_method(cls: type, name: str, method: Any) -> None:
    # Set on the public class itself: mixins are shared, and compiled bases cannot change.
    if name in vars(cls):
        _undo.append(functools.partial(setattr, cls, name, method))
    else:
        _undo.append(functools.partial(delattr, cls, name))
    label = f"{cls.__name__}.{name}"
    if isinstance(method, classmethod | staticmethod):
        setattr(cls, name, type(method)(_wrapped(label, method.__func__)))
    else:
        setattr(cls, name, _wrapped(label, method))


def _wrapped(name: str, call: Call) -> Call:
    for wrapper in _wrappers:
        outer = wrapper(name, call)
        if outer is not call:
            call = functools.update_wrapper(outer, call)
    return call
