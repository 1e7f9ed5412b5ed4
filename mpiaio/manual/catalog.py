"""Everything public, by name: "Comm", "Comm.Send", "Comm.rank", "Wtime", "mpiaio.run"."""

import functools
import importlib
import inspect
from types import ModuleType
from typing import Any

import mpiaio

# In MPI, "I" before a probe means "look now".
_WAITING_PROBES = {"probe", "mprobe"}


@functools.cache
def namespace() -> ModuleType:
    """`mpiaio.MPI`. If this is its first import, it joins no job."""
    initialize, mpiaio.rc.initialize = mpiaio.rc.initialize, False
    try:
        return importlib.import_module("mpiaio.MPI")
    finally:
        mpiaio.rc.initialize = initialize


@functools.cache
def _top_level() -> dict[str, Any]:
    names = {name: value for name, value in vars(namespace()).items() if name[0] != "_"}
    profiling = importlib.import_module("mpiaio.profiling")
    for module in (mpiaio, profiling):
        exported = ((name, getattr(module, name)) for name in module.__all__)
        names |= {
            f"{module.__name__}.{name}": value
            for name, value in exported
            if inspect.isfunction(value) or inspect.isclass(value)
        }
    return names | {"mpiaio.rc": type(mpiaio.rc)}


def is_property(member: object) -> bool:
    return isinstance(member, property) or inspect.isgetsetdescriptor(member)


def is_method(member: object) -> bool:
    """A function in Python or a compiled one, which has the same attributes."""
    return callable(member) and hasattr(member, "__code__")


def _own_members(cls: type) -> dict[str, Any]:
    """Those of a class and its mixins, less those that it has from a public or built-in class."""
    public = [value for value in _top_level().values() if inspect.isclass(value)]
    parents = [base for base in cls.__mro__[1:] if base in public or base.__module__ == "builtins"]
    members = {name: inspect.getattr_static(cls, name) for name in dir(cls) if name[0] != "_"}
    return {
        name: member
        for name, member in members.items()
        if is_property(member)
        or is_method(member)
        or isinstance(member, classmethod | staticmethod)
        if not any(inspect.getattr_static(base, name, None) is member for base in parents)
    }


@functools.cache
def items() -> dict[str, Any]:
    """The classes, functions, methods and properties."""
    found: dict[str, Any] = {}
    for name, value in _top_level().items():
        if inspect.isroutine(value):
            found[name] = value
        elif inspect.isclass(value):
            found[name] = value
            if not is_alias(name, value):
                found |= {f"{name}.{key}": member for key, member in _own_members(value).items()}
    return found


def is_alias(name: str, cls: type) -> bool:
    return "." not in name and name != cls.__name__


def constants() -> dict[str, Any]:
    return {name: value for name, value in _top_level().items() if name not in items()}


def split(name: str) -> tuple[str, str]:
    """The class, or "" if there is none, and the rest."""
    owner, _, member = name.rpartition(".")
    return (owner, member) if owner in items() else ("", name)


def lineage(owner: str) -> list[str]:
    """A class and its public bases, nearest first."""
    bases = {base.__name__: base for base in items()[owner].__mro__[1:]} if owner else {}
    return [owner, *(name for name, base in bases.items() if items().get(name) is base)]


def resolve(owner: str, member: str) -> str | None:
    """The name under which a class's member is listed, which may be a base's."""
    names = (f"{cls}.{member}" if cls else member for cls in lineage(owner))
    return next((name for name in names if name in items()), None)


def i_form(name: str) -> str | None:
    owner, member = split(name)
    suffix = "_wait" if member.lower() in _WAITING_PROBES else ""
    return resolve(owner, ("I" if member[0].isupper() else "i") + member.lower() + suffix)


def persistent_form(name: str) -> str | None:
    owner, member = split(name)
    return resolve(owner, f"{member}_init")


def other_case(name: str) -> str | None:
    """A buffer call's twin for objects, or the reverse."""
    owner, member = split(name)
    if not {"Comm", "Message", "Request"} & set(lineage(owner)) or member.lower() == "free":
        return None
    twin = resolve(owner, member[0].swapcase() + member[1:])
    is_call = twin and not any(is_property(items()[key]) for key in (name, twin))
    return twin if is_call and member.lower() != "cancel" else None


@functools.cache
def blocking_forms() -> dict[str, str]:
    """For each I-form and persistent form, the call that it is a form of."""
    return {
        form: name
        for name in items()
        for form in (i_form(name), persistent_form(name))
        if form and split(form)[0] == split(name)[0]
    }
