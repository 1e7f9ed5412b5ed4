"""How a method that is written in Python reaches its `PublicCall` at no cost while unhooked.

The interpreter runs a call from Python to Python inline, but only if the callee is a plain
function. A descriptor in between costs 15 to 40 ns, a twentieth of a small message. So such a
method stays in its class, and only while a hook is set does its code forward to the `PublicCall`.
The function object is the same throughout, so a stored method passes the hooks too.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

_RESUMABLE = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR


def _forward(*args: Any, _public_call: Callable[..., Any], **kwargs: Any) -> Any:
    return _public_call(*args, **kwargs)


def can_forward(member: object) -> bool:
    """Whether a function may be given `_forward`'s code, which must be of the same kind."""
    return (
        type(member) is FunctionType
        and member.__closure__ is None
        and not hasattr(member, "__wrapped__")  # `prepare` needs that attribute
        and not member.__code__.co_flags & _RESUMABLE
    )


def copy_of(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    del vars(copy)["__wrapped__"]
    return copy


def prepare(function: FunctionType, public_call_of: Callable[[FunctionType], Any]) -> None:
    """Give a function a `PublicCall`, whose implementation is a copy of it."""
    copy = copy_of(function)
    vars(function)["__wrapped__"] = copy  # where `inspect` finds the signature and the source
    function.__kwdefaults__ = {**(copy.__kwdefaults__ or {}), "_public_call": public_call_of(copy)}


def switch(function: FunctionType, forwarding: bool) -> None:
    """Have a prepared function forward to its `PublicCall`, or run its own code again."""
    own = vars(function)["__wrapped__"].__code__
    if forwarding:  # under the call's name, which deadlock reports read from the frame
        function.__code__ = _forward.__code__.replace(co_name=own.co_name)
    else:
        function.__code__ = own
