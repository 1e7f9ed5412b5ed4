"""Info objects: ordered string keys with string values."""

import operator
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, Self, SupportsFloat, SupportsIndex, Union

from mpiaio import errors
from mpiaio.objects.handle import Handle
from mpiaio.objects.text import text_of

_Items = Union["Info", Mapping[str, str], Iterable[tuple[str, str]]]


def _key(key: object) -> str:
    text = key if type(key) is str else text_of(key, "an info key")
    if not text:
        raise errors.MPIError(errors.ERR_INFO_KEY, "the key is empty")
    return text


def _entries(items: _Items) -> dict[str, str]:
    return {_key(key): text_of(value, "an info value") for key, value in dict(items).items()}


def describe_command(args: Sequence[str]) -> dict[str, str]:
    """The standard keys that tell how this process was started."""
    system = os.uname()
    entries = {"host": system.nodename, "arch": system.machine}
    if args:
        entries |= {"command": args[0], "argv": " ".join(args[1:])}
    return entries | {"thread_level": "MPI_THREAD_MULTIPLE"}


class Info(Handle[dict[str, str]], null={}, error=errors.ERR_INFO):
    """Hints for a call: string keys with string values. It also works like a `dict`.

    Every call that takes one also takes a dict, whose values may be numbers, bools and paths too.
    """

    __slots__ = ()

    def __new__(cls, info: "Info | None" = None) -> Self:
        return super().__new__(cls, info)

    def _reduce_created(self) -> tuple[Any, ...]:
        return type(self).Create, (dict(self._state),)

    @classmethod
    def Create(cls, items: _Items | None = None) -> Self:
        """Make an info object, empty or from a mapping or pairs."""
        return cls._wrap({} if items is None else _entries(items))

    @classmethod
    def Create_env(cls, args: Sequence[str] | None = None) -> Self:
        """Make an info object like `INFO_ENV`, for this command line or the given one."""
        if isinstance(args, str):
            args = [args]
        return cls._wrap(INFO_ENV._state | describe_command(args or sys.argv))

    def Free(self) -> None:
        """Free the object, which becomes `INFO_NULL`."""
        self._release()

    def Dup(self) -> Self:
        """Return a copy."""
        return self._wrap(dict(self._live()))

    def Get(self, key: str) -> str | None:
        """Return a key's value, or `None`."""
        return self._live().get(_key(key))

    def Set(self, key: str, value: str) -> None:
        """Give a key a value."""
        entries, key = self._live(), _key(key)
        entries[key] = text_of(value, "an info value")

    def Delete(self, key: str) -> None:
        """Remove a key.

        Raises:
            Exception: `ERR_INFO_NOKEY` if it is not there.
        """
        if self._live().pop(_key(key), None) is None:
            raise errors.MPIError(errors.ERR_INFO_NOKEY, f"{key!r} is not set")

    def Get_nkeys(self) -> int:
        """Return the number of keys."""
        return len(self._live())

    def Get_nthkey(self, n: int) -> str:
        """Return a key by its position."""
        keys = list(self._live())
        if not 0 <= n < len(keys):
            raise errors.MPIError(errors.ERR_ARG, f"there is no key {n} among {len(keys)}")
        return keys[n]

    # As a mapping, INFO_NULL is empty and refuses changes with KeyError.

    def _changeable(self) -> dict[str, str]:
        if self._state is self._null:
            raise KeyError("INFO_NULL takes no keys")
        return self._state

    def __len__(self) -> int:
        return len(self._state)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._state))

    def __contains__(self, key: str, /) -> bool:
        return _key(key) in self._state

    def __getitem__(self, key: str, /) -> str:
        return self._state[_key(key)]

    def __setitem__(self, key: str, value: str, /) -> None:
        entries, key = self._changeable(), _key(key)
        entries[key] = text_of(value, "an info value")

    def __delitem__(self, key: str, /) -> None:
        del self._state[_key(key)]

    def get(self, key: str, default: str | None = None) -> str | None:
        """Return a key's value, or the default."""
        return self._state.get(_key(key), default)

    def keys(self) -> list[str]:
        """Return the keys."""
        return list(self._state)

    def values(self) -> list[str]:
        """Return the values."""
        return list(self._state.values())

    def items(self) -> list[tuple[str, str]]:
        """Return the pairs of key and value."""
        return list(self._state.items())

    def update(self, items: _Items = (), **kwds: str) -> None:
        """Set several keys."""
        self._changeable().update(_entries(items) | _entries(kwds))

    def pop(self, key: str, *default: str) -> str:
        """Remove a key and return its value, or the default if one is given."""
        return self._state.pop(_key(key), *default)

    def popitem(self) -> tuple[str, str]:
        """Remove and return the last pair."""
        return self._state.popitem()

    def copy(self) -> Self:
        """Return a copy. That of a null object is null."""
        return self._wrap(dict(self._state) if self else self._null)

    def clear(self) -> None:
        """Remove all keys."""
        self._state.clear()


INFO_NULL: Final = Info._predefine(Info._null, "INFO_NULL")
INFO_ENV: Final = Info._predefine({}, "INFO_ENV")


# What an `info` parameter takes. The values are not narrowed, since a type checker takes those of
# `{"timeout": 5, "wdir": "."}` for objects.
InfoLike = Info | Mapping[str, object]


def _hint_text(key: str, value: object) -> str:
    """A value of a dict that stands for an Info, as the text that the hint's reader expects."""
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if type(value).__name__ in ("bool", "bool_"):  # NumPy's is no subclass of Python's
        return "true" if value else "false"
    if isinstance(value, SupportsIndex):
        number = operator.index(value)
        if key != "file_perm":
            return str(number)
        if not 0 <= number <= 0o777:
            detail = f"file_perm is {number}, which is no mode: write it in octal, as in 0o644"
            raise errors.MPIError(errors.ERR_INFO_VALUE, detail)
        return f"{number:04o}"
    if isinstance(value, SupportsFloat):
        return repr(float(value)).removesuffix(".0")  # so that 1e6 serves as an integer
    kinds = "a string, a number, a bool or a path"
    raise TypeError(f"the info value for {key!r} must be {kinds}, not {type(value).__name__}")


def hints_of(info: InfoLike | None) -> dict[str, str]:
    """A copy of the entries of an `info` argument, which may be null or `None`."""
    if info is None or info is INFO_NULL:
        return {}
    if isinstance(info, Info):
        return dict(info._state)
    if not isinstance(info, Mapping):
        raise TypeError(f"expected MPI.Info or a dict, got {type(info).__name__}")
    return {_key(key): _hint_text(_key(key), value) for key, value in info.items()}
