"""Error handlers. The library just raises: the exit from a public call runs the handler."""

import operator
import sys
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any, ClassVar, Final, Protocol, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import PublicCall, hooks
from mpiaio.callbacks import callbacks
from mpiaio.objects.handle import Handle, predefined_handles
from mpiaio.objects.integers import IntegerHandles


class Handler:
    """An error handler's state. `kind` is the one kind of object that it suits, if any."""

    __slots__ = ("function", "kind")

    def __init__(self, function: Callable[[Any, int], object] | None, kind: type | None) -> None:
        self.function = function
        self.kind = kind


class Errhandler(Handle[Handler], null=Handler(None, None), error=errors.ERR_ERRHANDLER):
    """What happens when a call on an object fails, before `MPI.Exception` is raised."""

    __slots__ = ()

    def __new__(cls, errhandler: "Errhandler | None" = None) -> Self:
        return super().__new__(cls, errhandler)

    def Free(self) -> None:
        """Make this handle null. Objects that use the handler keep it."""
        self._live()
        if not self._is_constant():
            self._make_null()


ERRHANDLER_NULL: Final = Errhandler._predefine(Errhandler._null, "ERRHANDLER_NULL")
ERRORS_RETURN: Final = Errhandler._predefine(Handler(None, None), "ERRORS_RETURN")
ERRORS_ABORT: Final = Errhandler._predefine(Handler(None, None), "ERRORS_ABORT")
ERRORS_ARE_FATAL: Final = Errhandler._predefine(Handler(None, None), "ERRORS_ARE_FATAL")

# The values of `rc.errors`.
POLICIES: Final = {
    "exception": ERRORS_RETURN,
    "abort": ERRORS_ABORT,
    "fatal": ERRORS_ARE_FATAL,
    "default": ERRORS_ARE_FATAL,
}

_policy = "exception"


def set_policy(policy: str) -> None:
    global _policy
    _policy = policy


def first_handler(inherited: Handler | None = ERRORS_ARE_FATAL._state) -> Handler | None:
    """A new object's `errhandler`. As in mpi4py, `rc.errors` overrides what the standard says."""
    if _policy == "exception":
        return None
    return _armed(inherited if _policy == "default" else POLICIES[_policy]._state)


def _armed(handler: Handler | None) -> Handler | None:
    """A handler as a state holds it: None is `ERRORS_RETURN`, which needs no hooks."""
    if handler is None or handler is ERRORS_RETURN._state:
        return None
    hooks.set_error_hooks(_on_result, _on_error)
    return handler


class ErrhandlerState(Protocol):
    errhandler: Handler | None


S = TypeVar("S", bound=ErrhandlerState)


class Errhandling(Handle[S]):
    """An object that has an error handler."""

    __slots__ = ()
    # True for files: the null object has a handler too, which serves the class methods.
    _null_has_errhandler: ClassVar[bool] = False

    def _errhandler_holder(self) -> S:
        return self._state if self._null_has_errhandler else self._live()

    @classmethod
    def _handler_from(cls, errhandler: Errhandler) -> Handler | None:
        handler = Errhandler._state_of(errhandler)
        if handler.kind not in (None, cls._kind):
            detail = f"it was not made by {cls.__name__}.Create_errhandler"
            raise errors.MPIError(errors.ERR_ERRHANDLER, detail)
        return _armed(handler)

    @classmethod
    def _handler_or_default(cls, errhandler: Errhandler | None) -> Handler | None:
        return first_handler() if errhandler is None else cls._handler_from(errhandler)

    def _run_errhandler(self, error: errors.MPIError) -> None:
        handler = self._state.errhandler
        if handler is None:
            return
        if handler.function is not None:
            handler.function(self, int(error))
            return
        import traceback

        print("Fatal MPI error (most recent call last):", file=sys.stderr)
        traceback.print_stack(file=sys.stderr)
        print(f"MPI.Exception: {error}", file=sys.stderr, flush=True)
        callbacks.abort(error.error_class % 256 or 1)

    @classmethod
    def Create_errhandler(cls, errhandler_fn: Callable[[Self, int], None]) -> Errhandler:
        """Make a handler that is called with the object and the error code.

        The failed call raises `MPI.Exception` when the function returns.
        """
        if not callable(errhandler_fn):
            raise TypeError(f"an error handler must be callable, not {errhandler_fn!r}")
        return Errhandler._wrap(Handler(errhandler_fn, cls._kind))

    def Get_errhandler(self) -> Errhandler:
        """Return the object's error handler."""
        return Errhandler._wrap(self._errhandler_holder().errhandler or ERRORS_RETURN._state)

    def Set_errhandler(self, errhandler: Errhandler) -> None:
        """Give the object an error handler.

        Raises:
            Exception: `ERR_ERRHANDLER` if it is null, or for another kind of object.
        """
        self._errhandler_holder().errhandler = self._handler_from(errhandler)

    def Call_errhandler(self, errorcode: int) -> None:
        """Run the object's error handler with an error code. `ERRORS_RETURN` does nothing."""
        self._errhandler_holder()
        self._run_errhandler(errors.MPIError(operator.index(errorcode)))


def release_errhandlers() -> None:
    for handle in predefined_handles():
        if isinstance(handle, Errhandling):
            handle._state.errhandler = None


def _on_error(error: errors.MPIError, caller: FrameType | None, arguments: tuple[Any, ...]) -> None:
    if not _is_inner_call(caller):
        _handle(error, arguments)


def _is_inner_call(caller: FrameType | None) -> bool:
    """Whether the library made the failed call as a step of another.

    The error is then left for the program's own call, whose object may be a different one. A
    special method, such as `__exit__`, has no exit of its own, so its steps count as the program's.
    """
    outermost = None
    while caller is not None and str(caller.f_globals.get("__name__")).startswith("mpiaio."):
        outermost, caller = caller, caller.f_back
    return outermost is not None and not outermost.f_code.co_name.startswith("__")


def _on_result(call: PublicCall, subject: Any, result: Any) -> Any:
    """Prepare for the errors that reach the program later, through a request."""
    if call.name == "__await__":
        return _awaiting(subject, result)
    if call.name == "exception" and isinstance(result, errors.MPIError):
        try:
            _handle(result, (subject,))
        except Exception as from_handler:
            return from_handler  # `asyncio.gather` reads errors here, and would hang if it raised
    elif isinstance(subject, Errhandling):
        request = result[-1] if isinstance(result, tuple) and result else result  # from `Idup`
        if _is_request(request) and request._origin is None:
            request._origin = subject._wrap(subject._state)  # a handle that `Free` leaves alone
    return result


def _awaiting(request: object, steps: Generator[Any, None, Any]) -> Generator[Any, None, Any]:
    try:
        return (yield from steps)
    except errors.MPIError as error:
        _handle(error, (request,))
        raise


def _is_request(value: object) -> bool:
    return isinstance(value, IntegerHandles) and hasattr(value, "_origin")


def _handle(error: errors.MPIError, arguments: tuple[Any, ...]) -> None:
    # A failed request raises the same error whenever it is read, but its handler runs once.
    if not error.handled:
        error.handled = True
        owner = owner_of(error, arguments)
        if owner is not None:
            owner._run_errhandler(error)


def owner_of(error: errors.MPIError, arguments: tuple[Any, ...]) -> Any:
    """The object whose handler a failed call with these arguments belongs to, if any."""
    for argument in arguments:
        if isinstance(argument, Errhandling) and (argument or argument._null_has_errhandler):
            return argument
        if isinstance(argument, type) and getattr(argument, "_null_has_errhandler", False):
            return argument()
        if _is_request(argument):
            return argument._origin
        if isinstance(argument, list | tuple):
            for request in filter(_is_request, argument):
                failure = getattr(request._state.operation, "error", None)
                if failure is error or (failure is not None and failure is error.__cause__):
                    return request._origin
    return callbacks.comm_self
