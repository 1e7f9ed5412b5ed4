"""Wrappers that see the program's MPI calls, as PMPI's do in C."""

import functools
import threading
import time
from collections.abc import Callable, Generator
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, signature
from types import FrameType
from typing import Any

from mpiaio._binding import PublicCall, Request, hooks
from mpiaio.comm.pending_comm import PendingComm
from mpiaio.diagnosis.sites import Site, is_library, outwards, package_of, site_of
from mpiaio.profiling import origins
from mpiaio.profiling.origins import Origin

Wrapper = Callable[["Call"], Any]
Implementation = Callable[..., Any]

# A request's methods as a future. They are not MPI calls, so wrappers do not see them.
_FUTURE_METHODS = frozenset(
    {"cancel", "cancelled", "done", "exception", "get_loop", "remove_done_callback", "result"}
)
_HANDLE_CONVERSIONS = ("fromint", "fromhandle", "f2py")
_ASYNC_PROTOCOL = ("__aenter__", "__aexit__", "__anext__", "__await__", "_start_exit")


class _ThreadState(threading.local):
    in_wrapper = False
    call: "Call | None" = None


class _Layers:
    """The wrappers, innermost first. The tuples are replaced whole, so a call needs no lock."""

    installed: tuple[tuple[Wrapper, bool], ...] = ()
    running: tuple[Wrapper, ...] = ()
    while_paused: tuple[Wrapper, ...] = ()


_thread = _ThreadState()
_lock = threading.RLock()

# For a tool that must see one of `_FUTURE_METHODS` all the same, by the method's name. While any
# wrapper is installed, it is called in the method's place, with the real method and its arguments.
future_hooks: dict[str, Implementation] = {}


class Call:
    """One MPI call, on its way through the wrappers.

    Attributes:
        name: Such as "Send" or "Wtime". Awaiting a request is "await".
        owner: The class that has the method, such as "Comm". It is "" for a function.
        args: The positional arguments, with the object or class first. They may be replaced.
        kwargs: The keyword arguments. They may be changed.
        site: The file and line that made the call.
        start: When it was made, on the clock of `MPI.Wtime`.
        end: When it completed, and None before.
        error: The exception that it completed with, if any.
        awaited: For an await, the `owner`, `name` and `site` of the call that returned the request.
            None for other calls, and if no wrapper saw that call.
    """

    __slots__ = (
        "_callbacks",
        "_depth",
        "_layers",
        "_real",
        "args",
        "awaited",
        "end",
        "error",
        "kwargs",
        "name",
        "owner",
        "site",
        "start",
    )

    def __init__(
        self,
        owner: str,
        name: str,
        real: Implementation,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        site: Site,
    ) -> None:
        self.owner, self.name, self.args, self.kwargs, self.site = owner, name, args, kwargs, site
        self.start = time.monotonic()
        self.end: float | None = None
        self.error: BaseException | None = None
        self.awaited: Origin | None = None
        self._real = real
        self._layers: tuple[Wrapper, ...] = ()
        self._depth = 0
        self._callbacks: list[Callable[[Call], object]] = []

    def __repr__(self) -> str:
        return f"<call of {self.owner or 'MPI'}.{self.name} at {self.site}>"

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments by their parameters' names, with the defaults filled in."""
        names, defaults = _parameters(self._real)
        return defaults | dict(zip(names, self.args, strict=False)) | self.kwargs

    def proceed(self) -> Any:
        """Call on to the next wrapper, or to the real thing, and return its result."""
        depth = self._depth
        if depth:
            self._depth = depth - 1
            try:
                return self._layers[depth - 1](self)
            finally:
                self._depth = depth
        before = _thread.in_wrapper, _thread.call  # a wrapper may proceed in another thread
        _thread.in_wrapper, _thread.call = False, self
        try:
            return self._real(*self.args, **self.kwargs)
        finally:
            _thread.in_wrapper, _thread.call = before

    def on_completion(self, callback: "Callable[[Call], object]") -> None:
        """Have `callback(call)` called once, when `end` and `error` are known.

        A blocking call completes as it returns. One that starts a request completes with the
        operation, in whichever thread drives the engine then, so the callback must not block.
        """
        if self.end is None:
            self._callbacks.append(callback)
        else:
            callback(self)

    def started(self, result: object) -> list[Request[Any]]:
        """The requests that this call has set going, given its result."""
        if self.owner == "Prequest" and self.name in ("Start", "Startall"):
            return list(self.arguments["requests"]) if self.name == "Startall" else [self.args[0]]
        request = self._returned_request(result)
        return [request] if request is not None and request._state.active else []

    def _returned_request(self, result: object) -> Request[Any] | None:
        if isinstance(result, PendingComm):
            result = result.request
        return (
            result if isinstance(result, Request) and self.name not in _HANDLE_CONVERSIONS else None
        )

    def _run(self, layers: tuple[Wrapper, ...]) -> Any:
        self._layers, self._depth = layers, len(layers)
        _thread.in_wrapper = True
        try:
            result = self.proceed()
        except BaseException as error:
            self._complete(error)
            raise
        finally:
            _thread.in_wrapper = False
        if self.name == "await":  # `add_done_callback` gives None: its callback completes it
            return result and self._awaiting(result)
        if (request := self._returned_request(result)) is not None:
            origins.note(request, Origin(self.owner, self.name, self.site))
        requests = self.started(result)
        self._complete_after([r._state.operation for r in requests if r._state.operation])
        return result

    def _awaiting(self, steps: Generator[Any, None, Any]) -> Generator[Any, None, Any]:
        try:
            result = yield from steps
        except BaseException as error:
            self._complete(error)
            raise
        self._complete(None)
        return result

    def _complete_after(self, operations: list[Any]) -> None:
        for operation in operations:
            if not operation.done:
                operation.notify(lambda _: self._complete_after(operations))
                return
        self._complete(next((each.error for each in operations if each.error is not None), None))

    def _complete(self, error: BaseException | None) -> None:
        self.end, self.error = time.monotonic(), error
        was_inside, _thread.in_wrapper = _thread.in_wrapper, True
        try:
            while self._callbacks:
                self._callbacks.pop()(self)
        finally:
            _thread.in_wrapper = was_inside


class _AwaitCallback:
    """Stands in for the callback through which `gather` or `wait` awaits a request.

    For the wrappers, that await lasts until the callback is called or removed.
    """

    def __init__(self, call: Call, callback: Callable[[Request[Any]], object]) -> None:
        self.call, self.__wrapped__ = call, callback

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == other)  # so that `remove_done_callback` finds it

    def __call__(self, request: Request[Any]) -> None:
        operation = request._state.operation
        try:
            self.call._complete(operation.error if operation else None)
        finally:
            self.__wrapped__(request)


def _remove_callback(real: Implementation, request: Request[Any], callback: object, /) -> Any:
    """End an await that is given up, as `asyncio.wait` does with the requests still pending."""
    before = request._state.callbacks or ()
    if count := real(request, callback):
        for stand_in in before:
            if isinstance(stand_in, _AwaitCallback) and stand_in == callback:
                stand_in.call._complete(None)
    return count


future_hooks["remove_done_callback"] = _remove_callback


@functools.cache
def _parameters(function: Implementation) -> tuple[list[str], dict[str, Any]]:
    parameters = signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names, {p.name: p.default for p in parameters if p.default is not p.empty}


def current_call() -> Call | None:
    """The call whose real implementation this thread is running."""
    return _thread.call


def _is_in_asyncio_tasks(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "asyncio.tasks"


def _awaits_by_callback(caller: FrameType | None, args: tuple[Any, ...]) -> bool:
    """Whether `gather`, `wait` or the like is calling `add_done_callback` to await a request.

    A task that awaits a request adds a callback too, but the wrappers have then seen `__await__`.
    """
    if caller is None or not _is_in_asyncio_tasks(caller):
        return False
    return not hasattr(getattr(args[1], "__self__", None), "get_coro")


def _past_asyncio(caller: FrameType | None) -> FrameType | None:
    """The frame for which `gather`, `wait_for` or the like awaits a request."""
    return next((frame for frame in outwards(caller) if not _is_in_asyncio_tasks(frame)), None)


def _served_frame(caller: FrameType) -> FrameType | None:
    """The program's frame, if a frame of the library is a step of its `async with` or `async for`.

    Those statements are no MPI calls themselves, so their steps count as the program's calls. A
    coroutine that the library runs for itself is awaited by none of the program's.
    """
    is_step = False
    for frame in outwards(caller):
        code = frame.f_code
        if is_library(frame):
            is_step = code.co_name in _ASYNC_PROTOCOL or bool(code.co_flags & CO_ASYNC_GENERATOR)
            if not (is_step or code.co_flags & CO_COROUTINE):
                break
        elif not _is_in_asyncio_tasks(frame):
            return frame if is_step or code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR) else None
    return None


def _site_of_await(caller: FrameType | None, awaited: Origin | None) -> Site:
    """A task such as `create_task(wait_for(request))` has no line of the program but the call's."""
    has_no_line = caller is None or package_of(caller) == "asyncio"
    return awaited.site if awaited and has_no_line else site_of(caller)


def dispatch(
    public: PublicCall, caller: FrameType | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run a public call through the wrappers, if it is the program's own and an MPI call."""
    real, owner, name = public.function, public.owner, public.name
    if owner == "Request" and name in _FUTURE_METHODS:
        hook = future_hooks.get(name)
        return real(*args, **kwargs) if hook is None else hook(real, *args, **kwargs)
    layers = _Layers.while_paused if hooks.paused else _Layers.running
    by_callback = name == "add_done_callback"
    if _thread.in_wrapper or not layers or (by_callback and not _awaits_by_callback(caller, args)):
        return real(*args, **kwargs)
    if is_await := by_callback or name == "__await__":
        caller = _past_asyncio(caller)
    if caller is not None and is_library(caller) and (caller := _served_frame(caller)) is None:
        return real(*args, **kwargs)
    if name == "Pcontrol" and 2 not in (*args, *kwargs.values()):
        return real(*args, **kwargs)
    if not is_await:
        return Call(owner, name, real, args, kwargs, site_of(caller))._run(layers)
    awaited = origins.origin_of(args[0])
    call = Call(owner, "await", real, args, kwargs, _site_of_await(caller, awaited))
    call.awaited = awaited
    if not by_callback:
        return call._run(layers)
    call.args = args[0], _AwaitCallback(call, args[1])
    try:
        return call._run(layers)
    finally:
        # A gather that fails cancels the receives whose handles the program has not kept, or they
        # would take messages that nobody can read. So the call must not keep that handle.
        call.args = args[0]._another_handle(), args[1]


def _set_layers(installed: tuple[tuple[Wrapper, bool], ...]) -> None:
    _Layers.installed = installed
    _Layers.running = tuple(wrapper for wrapper, _ in installed)
    _Layers.while_paused = tuple(wrapper for wrapper, pausable in installed if not pausable)
    hooks.set_dispatch(dispatch if installed else None)


def install(wrapper: Wrapper, *, pausable: bool = True) -> Callable[[], None]:
    """Put a wrapper round every MPI call of the program, outside the wrappers that are there.

    It sees neither the library's inner calls nor those that wrappers make themselves.

    Args:
        wrapper: Gets a `Call`, and returns the call's result: usually `call.proceed()`.
        pausable: Whether `MPI.Pcontrol(0)` switches it off.

    Returns:
        A function that removes it.
    """
    if not callable(wrapper):
        raise TypeError(f"a wrapper must be callable, not {wrapper!r}")
    entry = (wrapper, pausable)

    def remove() -> None:
        with _lock:
            _set_layers(tuple(other for other in _Layers.installed if other is not entry))

    with _lock:
        _set_layers((*_Layers.installed, entry))
    return remove
