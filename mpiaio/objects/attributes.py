"""Names, and the values that programs cache on communicators, datatypes and windows."""

import itertools
import operator
import sys
from _thread import RLock
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from mpiaio import errors
from mpiaio.constants import KEYVAL_INVALID
from mpiaio.objects.handle import Handle, predefined_handles
from mpiaio.objects.text import text_of

_Callback = Callable[[Any, int, Any], Any]


class Keyval(NamedTuple):
    kind: type
    copy: _Callback | bool | None
    delete: _Callback | None
    integers_only: bool


# Each value carries its Keyval, whose callbacks outlive `Free_keyval`.
AttributeTable = dict[int, tuple[Keyval, Any]]

_keyvals: dict[int, Keyval] = {}
_unused_keyvals = itertools.count(1024)  # KEYVAL_INVALID and the predefined keys are far higher
_making_table = RLock()


class AttributeState(Protocol):
    name: str
    attributes: AttributeTable | None


S = TypeVar("S", bound=AttributeState)


def _call_back(callback: _Callback, owner: object, keyval: int, value: object) -> Any:
    try:
        return callback(owner, keyval, value)
    except errors.CallbackFailed:
        raise
    except Exception as error:
        import traceback

        traceback.print_exception(error, file=sys.stderr)
        code = int(error) if isinstance(error, errors.MPIError) else errors.ERR_OTHER
        raise errors.MPIError(code, f"a callback of keyval {keyval} raised {error!r}") from error


class Attributes(Handle[S]):
    """An object with a name and cached attributes."""

    __slots__ = ()

    def _predefined_attributes(self) -> Mapping[int, Any]:
        """By key, each one's value, or else a function that gives it."""
        return {}

    @classmethod
    def _keyval(cls, keyval: int) -> Keyval:
        key = _keyvals.get(operator.index(keyval))
        if key is None or key.kind is not cls._kind:
            detail = f"{keyval} is not a live key from {cls.__name__}.Create_keyval"
            raise errors.MPIError(errors.ERR_KEYVAL, detail)
        return key

    def _copy_attributes(self, duplicate: "Attributes[S]") -> None:
        """Run the copy callbacks for `Dup`."""
        try:
            for keyval, (key, value) in list((self._state.attributes or {}).items()):
                if callable(key.copy):
                    value = _call_back(key.copy, self, keyval, value)
                if key.copy and value is not NotImplemented:
                    duplicate._store_attribute(keyval, key, value)
        except errors.MPIError:
            duplicate._delete_attributes()
            raise

    def _store_attribute(self, keyval: int, key: Keyval, value: object) -> None:
        state = self._state
        if state.attributes is None:
            with _making_table:
                if state.attributes is None:
                    state.attributes = {}
        state.attributes[keyval] = (key, value)

    def _delete_attribute(self, keyval: int) -> None:
        key, value = (self._state.attributes or {}).pop(keyval, (None, None))
        if key is not None and key.delete is not None:
            try:
                _call_back(key.delete, self, keyval, value)
            except errors.CallbackFailed:  # compiled code refuses the deletion in this way
                self._store_attribute(keyval, key, value)
                raise

    def _delete_attributes(self) -> None:
        """Run the delete callbacks for `Free`, newest first, while the object still works."""
        while table := self._state.attributes:
            self._delete_attribute(next(reversed(table)))

    @classmethod
    def Create_keyval(
        cls,
        copy_fn: _Callback | bool | None = None,
        delete_fn: _Callback | None = None,
        nopython: bool = False,
    ) -> int:
        """Make a key under which to cache values on objects of this kind.

        Args:
            copy_fn: `Dup` calls it with the object, the key and the value. It returns the
                duplicate's value, or `NotImplemented` for none. `True` shares the value.
            delete_fn: Called likewise when a value is deleted or replaced, or its object freed.
            nopython: Take only integers as values.
        """
        for callback in (copy_fn, delete_fn):
            if not (callback is None or isinstance(callback, bool) or callable(callback)):
                raise TypeError(f"an attribute callback must be callable, not {callback!r}")
        keyval = next(_unused_keyvals)
        delete = delete_fn if callable(delete_fn) else None
        _keyvals[keyval] = Keyval(cls._kind, copy_fn, delete, nopython)
        return keyval

    @classmethod
    def Free_keyval(cls, keyval: int) -> int:
        """Give a key up, and return `KEYVAL_INVALID`. Its values stay until they are deleted."""
        cls._keyval(keyval)
        _keyvals.pop(keyval, None)
        return KEYVAL_INVALID

    def Get_attr(self, keyval: int) -> Any:
        """Return the value cached under a key, or `None`.

        Raises:
            Exception: `ERR_KEYVAL` if the key is not one for this kind of object.
        """
        table = self._live().attributes
        if table and (entry := table.get(keyval)):
            return entry[1]
        if keyval not in _keyvals and keyval in (predefined := self._predefined_attributes()):
            value = predefined[keyval]
            return value() if callable(value) else value
        self._keyval(keyval)
        return None

    def Set_attr(self, keyval: int, attrval: Any) -> None:
        """Cache a value under a key, after deleting the one before."""
        table = self._live().attributes
        key = self._keyval(keyval)
        value = operator.index(attrval) if key.integers_only else attrval
        if table and keyval in table:
            self._delete_attribute(keyval)
        self._store_attribute(keyval, key, value)

    def Delete_attr(self, keyval: int) -> None:
        """Delete the value cached under a key, if there is one."""
        if keyval not in (self._live().attributes or ()):
            self._keyval(keyval)
        self._delete_attribute(keyval)

    def Get_name(self) -> str:
        """Return the object's name in this process."""
        return self._state.name

    def Set_name(self, name: str) -> None:
        """Name the object in this process."""
        self.name = name

    @property
    def name(self) -> str:
        """The object's name in this process."""
        return self._state.name

    @name.setter
    def name(self, name: str) -> None:
        self._live().name = text_of(name, "a name")


def release_attributes() -> None:
    """Drop the keys' callbacks and the predefined objects' values. A key can still be freed."""
    for keyval, key in list(_keyvals.items()):
        _keyvals[keyval] = key._replace(copy=None, delete=None)
    for handle in predefined_handles():
        if isinstance(handle, Attributes):
            handle._state.attributes = None
