from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar, final

from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.typerep import Typerep
from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

class _Descriptor(Protocol):
    fd: int
    is_direct: bool

class ViewBase:
    """What a transfer needs of a view. The typerep must not change while one is under way."""

    typerep: Typerep
    disp: int
    etype_size: int
    ascends: bool
    native_reach: int  # bytes of the view that lie below the largest offset; -1 if they are encoded

class FileJob(Operation[_T]):
    """A call that may block. It begins when a coroutine awaits it.

    The caller performs it if that coroutine is `CallerDriven`. Otherwise `submit` is given the
    job, and has another thread `perform` it.
    """

    def __init__(
        self,
        submit: Callable[[FileJob[Any]], object],
        function: Callable[..., _T],
        *arguments: object,
    ) -> None: ...
    def perform(self) -> None:
        """Do the work on this thread. Whatever that raises fails the job."""

@final
class Transfer(FileJob[int]):
    """A write or read of a buffer's packed bytes, at an offset in bytes that the view must have.

    Its result is the number of bytes, which is short only at the end of the file. It fails with an
    OSError. A caller moves one piece at a time, so that a worker can take over after an interrupt.
    """

    def __init__(
        self,
        submit: Callable[[FileJob[Any]], object],
        descriptor: _Descriptor,
        view: ViewBase,
        offset: int,
        desc: BufferDescriptor,
        writing: bool,
    ) -> None: ...
    def is_brief(self) -> bool:
        """Whether it takes about as long as copying 256 KiB, or less."""

@final
class CallerDriven(Operation[_T]):
    """The coroutine of a blocking call. This takes its first step, and `drive` takes the others."""

    def __init__(self, steps: Coroutine[Any, Any, _T]) -> None: ...

def drive(begin: Callable[..., Operation[_T]], *arguments: object) -> Operation[_T]:
    """Make a blocking call. Raises its error, or gives it when done.

    `begin(*arguments, True)` gives a `CallerDriven`. This thread takes its steps, and performs its
    jobs. If a signal handler raises between two of them, the rest goes on as after `start`.
    """

def detach_interrupted_call() -> None:
    """In a signal handler, let the call that it has interrupted go on as after `start`.

    Otherwise a call that the handler makes on the same file would wait for it for ever.
    """
