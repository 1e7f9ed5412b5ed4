"""What a suspended asyncio task waits for. Any thread may look, while the task's loop runs on.

asyncio has no interface for this, so it is read from frames and private attributes, as they are in
Python 3.11 to 3.14. What is not recognised shows as a plain future.
"""

import gc
from collections.abc import Iterator
from types import AsyncGeneratorType, FrameType
from typing import Any

from mpiaio._binding import Operation


def operation_of(future: Any) -> Operation[Any] | None:
    """None unless the future is a request."""
    return getattr(getattr(future, "_state", None), "operation", None)


def frames_of(task: Any) -> Iterator[FrameType]:
    """Outermost first."""
    awaitable = task.get_coro()
    while awaitable is not None:
        if type(awaitable).__name__ in ("async_generator_asend", "async_generator_athrow"):
            awaitable = _generator_of(awaitable)
        kind = next((k for k in ("cr", "ag", "gi") if hasattr(awaitable, f"{k}_frame")), None)
        if kind is None or (frame := getattr(awaitable, f"{kind}_frame")) is None:
            return
        yield frame
        awaitable = getattr(awaitable, "gi_yieldfrom" if kind == "gi" else f"{kind}_await")


def _generator_of(step: object) -> object:
    return next((each for each in gc.get_referents(step) if type(each) is AsyncGeneratorType), None)


def awaited_by(task: Any) -> list[Any]:
    """The pending requests, tasks and plain futures whose ends may wake a task.

    It is empty for a task that is running, or is about to.
    """
    if (awaited := task._fut_waiter) is None or _is_done(awaited):
        return []
    futures = [awaited]
    frames = list(frames_of(task))
    if frames and str(frames[-1].f_globals.get("__name__")).startswith("asyncio."):
        variables = frames[-1].f_locals
        match frames[-1].f_code.co_name:  # these wait on a plain future, on behalf of others
            case "wait_for" if "fut" in variables and hasattr(variables["fut"], "done"):
                futures = [variables["fut"]]
            case "_wait":
                futures = list(variables.get("fs", ()))
                if variables.get("return_when") != "ALL_COMPLETED" and any(map(_is_done, futures)):
                    return []
            case "__aexit__" | "_aexit" if hasattr(variables.get("self"), "_tasks"):
                futures = list(variables["self"]._tasks)
    return [leaf for future in futures for leaf in _pending_in(future)]


def _is_done(future: Any) -> bool:
    """A request's own `done` would drive the engine."""
    operation = operation_of(future)
    return bool(operation.done if operation else future.done())


def _pending_in(future: Any) -> Iterator[Any]:
    if not _is_done(future):
        if not (children := getattr(future, "_children", None) or _shielded_by(future)):
            yield future
        for child in children:  # of gather or shield
            yield from _pending_in(child)


def _shielded_by(future: Any) -> list[Any]:
    for callback, _ in getattr(future, "_callbacks", None) or ():
        if getattr(callback, "__qualname__", "") == "shield.<locals>._outer_done_callback":
            return [
                callback.__closure__[callback.__code__.co_freevars.index("inner")].cell_contents
            ]
    return []
