"""Reductions of Python objects.

A schedule's REDUCE step only pairs two slots. The operation is applied when that pair has to be
sent, or else when the result is read, in the reader's thread. It gets freshly unpickled operands,
so it may change them, and it gets them in rank order, since even SUM need not commute here.
"""

from collections.abc import Callable
from typing import Any

from mpiaio._binding import (
    NO_ROOT,
    USER_OP,
    Block,
    BufferDescriptor,
    PreparedCall,
    copy,
    decode,
    encode,
)
from mpiaio.collectives import allreduce, reduce, scan
from mpiaio.collectives.builder import TARGET, CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.op import Op
from mpiaio.datatypes.serializer import note_origin

Operator = Op | Callable[[Any, Any], Any]

REDUCE = CollectiveCall("reduce", reduce.write, objects=True, takes_op=True)
ALLREDUCE = CollectiveCall("allreduce", allreduce.write, objects=True, takes_op=True)
SCAN = CollectiveCall("scan", scan.write_inclusive, objects=True, takes_op=True)
EXSCAN = CollectiveCall("exscan", scan.write_exclusive, objects=True, takes_op=True)


class _Fold:
    """Evaluates slots, each a pickle or a pair of such slots."""

    __slots__ = ("_op",)

    def __init__(self, op: Callable[[Any, Any], Any]) -> None:
        self._op = op

    def value(self, slot: Any) -> Any:
        if type(slot) is tuple:
            return self._op(self.value(slot[0]), self.value(slot[1]))
        try:
            return decode(slot)
        except Exception as error:  # a slot may hold what several ranks' objects came to
            note_origin(error, "an operand of a reduction, which any of its ranks may have sent")
            raise

    def pickled(self, slot: Any) -> BufferDescriptor:
        return encode(self.value(slot), True)

    def result(self, slots: list[Any]) -> Any:
        slot = slots[TARGET]
        return None if slot is None else self.value(slot)


class _PrefixFold(_Fold):
    """For scans, which unpickle a slot twice: the two results' arrays must not share memory."""

    __slots__ = ()

    def value(self, slot: Any) -> Any:
        if type(slot) is not tuple:
            original, slot = slot, Block(slot.nbytes)
            copy(original, slot)
        return super().value(slot)


def to_root(coll: CollectiveContext, obj: object, op: Operator, root: int) -> PreparedCall[Any]:
    _, is_served = coll.role(root)
    return _prepare(coll, REDUCE, encode(obj, True) if is_served else None, op, root, _Fold)


def to_all(coll: CollectiveContext, obj: object, op: Operator) -> PreparedCall[Any]:
    return _prepare(coll, ALLREDUCE, encode(obj, True), op, NO_ROOT, _Fold)


def prefix(
    coll: CollectiveContext, call: CollectiveCall, obj: object, op: Operator
) -> PreparedCall[Any]:
    return _prepare(coll, call, encode(obj, True), op, NO_ROOT, _PrefixFold)


def _prepare(
    coll: CollectiveContext,
    call: CollectiveCall,
    own: BufferDescriptor | None,
    op: Operator,
    root: int,
    folding: type[_Fold],
) -> PreparedCall[Any]:
    if isinstance(op, Op):
        state = op._live()
        code, fold = state.code or USER_OP, folding(state.function if state.code else Op(op))
    elif callable(op):
        code, fold = USER_OP, folding(op)
    else:
        raise TypeError(f"op must be an Op or a function of two objects, not {op!r}")
    schedule = coll.schedules.get(call, root, 0, code)
    prepared: PreparedCall[Any] = PreparedCall(coll, schedule, (own, None), fold.pickled)
    prepared.decode = fold.result
    return prepared
