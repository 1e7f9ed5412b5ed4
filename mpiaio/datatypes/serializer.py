"""`MPI.pickle`, and the form of an object's payload.

A payload is a plain pickle, unless it has large buffers. Those follow it out of band, so that
they are copied once, and the received arrays lie in the message's own memory:

    MAGIC, the number of parts, each part's size; then the pickle and the buffers

The numbers take 8 bytes, and each part starts at a multiple of 64.
"""

import contextlib
import functools
import io
import os
import struct
import sys
from collections.abc import Callable, Iterable
from pickle import HIGHEST_PROTOCOL, PickleBuffer, Pickler, dumps, loads
from typing import TYPE_CHECKING, Any

from mpiaio.callbacks import callbacks

if TYPE_CHECKING:
    from mpiaio.datatypes.memory import buffer
    from mpiaio.datatypes.specs import Buffer

MAGIC = b"\0mpiaio\0"  # no pickle starts with a zero
SMALLEST_OUT_OF_BAND = 1 << 16  # below that, the framing costs more than the copies that it saves
ALIGNMENT = 64

_DEFAULT_PROTOCOL = int(os.environ.get("MPI4PY_PICKLE_PROTOCOL", HIGHEST_PROTOCOL))
_DEFAULT_THRESHOLD = int(os.environ.get("MPI4PY_PICKLE_THRESHOLD", 1 << 18))
_standard_dumps, _standard_loads = dumps, loads


class Pickle:
    """How the lowercase calls turn objects into bytes. Call `MPI.pickle.__init__` to change it.

    Args:
        dumps: Takes the object, and the protocol if there is one. By default `pickle.dumps`.
        loads: Takes a buffer. By default `pickle.loads`.
        protocol: By default the highest, for `pickle.dumps`, and none for another function.
        threshold: The size in bytes from which `dumps_oob` keeps a buffer out of band.
    """

    _dumps: Callable[..., bytes] = staticmethod(dumps)
    _loads: Callable[..., Any] = staticmethod(loads)
    _protocol: int | None = _DEFAULT_PROTOCOL
    _threshold = _DEFAULT_THRESHOLD
    _is_standard = False

    def __init__(
        self,
        dumps: Callable[..., bytes] | None = None,
        loads: "Callable[[Buffer], Any] | None" = None,
        protocol: int | None = None,
        threshold: int | None = None,
    ) -> None:
        self._dumps, self._loads = dumps or _standard_dumps, loads or _standard_loads
        self.PROTOCOL, self.THRESHOLD = protocol, threshold

    @property
    def PROTOCOL(self) -> int | None:
        """The protocol that is passed to `dumps`."""
        return self._protocol

    @PROTOCOL.setter
    def PROTOCOL(self, protocol: int | None) -> None:
        if protocol is None and self._dumps is _standard_dumps:
            protocol = _DEFAULT_PROTOCOL
        self._protocol = protocol
        functions = self._dumps, self._loads
        self._is_standard = functions == (_standard_dumps, _standard_loads) and protocol in (5, -1)

    @property
    def THRESHOLD(self) -> int:
        """The size in bytes from which `dumps_oob` keeps a buffer out of band."""
        return self._threshold

    @THRESHOLD.setter
    def THRESHOLD(self, threshold: int | None) -> None:
        self._threshold = _DEFAULT_THRESHOLD if threshold is None else threshold

    def dumps(self, obj: Any) -> bytes:
        """Return an object's serialized form."""
        return self._dumps(obj) if self._protocol is None else self._dumps(obj, self._protocol)

    def loads(self, data: "Buffer") -> Any:
        """Return the object in a result of `dumps`, or in the bytes of an object message."""
        if is_framed(memoryview(data)):
            return unframe(memoryview(bytearray(data)))  # the caller may reuse its buffer
        return self._loads(data)

    def dumps_oob(self, obj: Any) -> "tuple[bytes, list[buffer]]":
        """Return an object's serialized form, and its large buffers beside it."""
        buffers: list[buffer] = []

        def in_band(part: PickleBuffer) -> bool:
            if part.raw().nbytes < self._threshold:
                return True
            buffers.append(callbacks.wrap_buffer(part))
            return False

        return self._dumps(obj, max(self._protocol or 5, 5), buffer_callback=in_band), buffers

    def loads_oob(self, data: "Buffer", buffers: "Iterable[Buffer]") -> Any:
        """Return the object in a result of `dumps_oob`."""
        return self._loads(data, buffers=buffers)


pickle = Pickle()


@functools.cache
def _with_writable_arrays(base: type) -> type[Pickler]:
    """Pickle would make the receiver's copy of a read-only array read-only too."""
    inherited = getattr(base, "reducer_override", lambda pickler, obj: NotImplemented)

    def reducer_override(pickler: Pickler, obj: Any) -> Any:
        numpy = sys.modules.get("numpy")
        if numpy and type(obj) is numpy.ndarray and not obj.flags.writeable:
            return obj.copy("K").__reduce_ex__(5)
        return inherited(pickler, obj)

    return type("WritableArrayPickler", (base,), {"reducer_override": reducer_override})


def dumps_as_writable(
    pickler_class: type, obj: object, buffer_callback: Callable[[PickleBuffer], bool]
) -> bytes:
    stream = io.BytesIO()
    _with_writable_arrays(pickler_class)(stream, 5, buffer_callback=buffer_callback).dump(obj)
    return stream.getvalue()


def note_origin(error: Exception, origin: str) -> None:
    """Tell in an unpickler's error what it was reading. The error keeps its class."""
    with contextlib.suppress(AttributeError):  # a frozen dataclass takes no note
        error.add_note(f"while unpickling {origin}")


def is_framed(view: memoryview) -> bool:
    return view.nbytes >= SMALLEST_OUT_OF_BAND and view.cast("B")[: len(MAGIC)] == MAGIC


def frame(parts: list[memoryview]) -> list[object]:
    """The pieces that make up a payload, for a pickle and its out-of-band buffers."""
    sizes = [part.nbytes for part in parts]
    pieces: list[object] = []
    for part in (MAGIC + struct.pack(f"<{len(sizes) + 1}Q", len(sizes), *sizes), *parts):
        pieces += part, bytes(-len(part) % ALIGNMENT)
    return pieces


def unframe(view: memoryview) -> Any:
    (count,) = struct.unpack_from("<Q", view, len(MAGIC))
    end = len(MAGIC) + 8 * (count + 1)
    parts: list[memoryview] = []
    for size in struct.unpack_from(f"<{count}Q", view, len(MAGIC) + 8):
        start = end + -end % ALIGNMENT
        end = start + size
        parts.append(view[start:end])
    return loads(parts[0], buffers=parts[1:])
