"""The Op class, and the predefined operations."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, Final, NoReturn, Self

from mpiaio import errors
from mpiaio._binding import BufferDescriptor, desc_of, may_overlap
from mpiaio.datatypes import type_checks
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.reduction import OpState, check_operand, reduction_on
from mpiaio.datatypes.specs import Buffer, BufSpec
from mpiaio.objects.handle import Handle


def _refuse(x: object, y: object) -> NoReturn:
    raise ValueError("cannot call an Op that is null or was freed")


def _check_alike(left: BufferDescriptor, right: BufferDescriptor) -> None:
    alike = left.signature and left.signature == right.signature
    if left.nbytes != right.nbytes or not (alike or left.datatype == right.datatype):
        raise errors.MPIValueError(
            errors.ERR_COUNT if alike else errors.ERR_TYPE,
            f"inbuf has {left.count} items of {left.datatype!r}, "
            f"but inoutbuf has {right.count} of {right.datatype!r}",
        )


_NULL_STATE: Final = OpState(_refuse, False, "OP_NULL")


class Op(Handle[OpState], null=_NULL_STATE, error=errors.ERR_OP):
    """A reduction operation. Calling it combines two Python objects."""

    __slots__ = ()

    def __new__(cls, op: "Op | None" = None) -> Self:
        return super().__new__(cls, op)

    def __call__(self, x: Any, y: Any) -> Any:
        state = self._state
        return state.function(x, y) if state.name else state.function(x, y, None)

    @classmethod
    def Create(
        cls, function: Callable[[Buffer, Buffer, Datatype], object], commute: bool = False
    ) -> Self:
        """Make an operation from an associative function. There can be any number of them.

        Args:
            function: For buffers, it is called as `function(inbuf, inoutbuf, datatype)`, in any
                thread, and sets `inoutbuf` to `inbuf op inoutbuf`. For objects, it is called as
                `function(x, y, None)`, and returns `x op y`.
            commute: Whether the operands may be swapped. If not, they combine in rank order.
        """
        if not callable(function):
            raise TypeError(f"an operation needs a function, not {function!r}")
        return cls._wrap(OpState(function, bool(commute)))

    def Free(self) -> None:
        """Make this handle null. Reductions in flight are unaffected.

        Raises:
            Exception: `ERR_OP` if it is null or predefined.
        """
        self._release()

    def _reduce_created(self) -> tuple[Any, ...]:
        return type(self).Create, (self._state.function, self._state.commutative)

    def Is_commutative(self) -> bool:
        """Return whether the operands may be swapped."""
        return self.is_commutative

    @property
    def is_commutative(self) -> bool:
        """Whether the operands may be swapped."""
        return self._live().commutative

    @property
    def is_predefined(self) -> bool:
        """Whether the operation is one of the constants in `MPI`."""
        return self._is_predefined()

    def Reduce_local(self, inbuf: BufSpec, inoutbuf: BufSpec) -> None:
        """Set `inoutbuf` to `inbuf op inoutbuf`, in this process alone.

        Raises:
            ValueError: If the buffers differ in type or count.
            Exception: `ERR_OP` if the operation is not defined for the type. `ERR_TYPE` if it
                would garble the values that the arrays hold.
        """
        left, right = desc_of(inbuf, False), desc_of(inoutbuf, True)
        if left.committed is not right.committed or left.nbytes != right.nbytes:
            _check_alike(left, right)
        if left.contents != right.contents:
            type_checks.check_copy("inbuf", left.contents, "inoutbuf", right.contents)
        reduction = reduction_on(self, right)
        if left.mislabelled or right.mislabelled:
            check_operand(self, left)
            check_operand(self, right)
        reduction.apply(left.snapshot() if may_overlap(left, right) else left, right, right)


def _located(beats: Callable[[Any, Any], Any]) -> Callable[[Any, Any], tuple[Any, Any]]:
    """Choose between two (value, index) pairs. Of equal values, the lower index wins."""

    def choose(x: Any, y: Any) -> tuple[Any, Any]:
        (x_value, x_index), (y_value, y_index) = x, y
        if beats(y_value, x_value) or (not beats(x_value, y_value) and y_index < x_index):
            return y_value, y_index
        return x_value, x_index

    return choose


_codes = itertools.count(1)


def _predefined(name: str, function: Callable[[Any, Any], Any], commutative: bool = True) -> Op:
    return Op._predefine(OpState(function, commutative, name, next(_codes)), name)


OP_NULL = Op._predefine(_NULL_STATE, "OP_NULL")
MAX = _predefined("MAX", max)
MIN = _predefined("MIN", min)
SUM = _predefined("SUM", operator.add)
PROD = _predefined("PROD", operator.mul)
LAND = _predefined("LAND", lambda x, y: bool(x) & bool(y))
LOR = _predefined("LOR", lambda x, y: bool(x) | bool(y))
LXOR = _predefined("LXOR", lambda x, y: bool(x) ^ bool(y))
BAND = _predefined("BAND", operator.and_)
BOR = _predefined("BOR", operator.or_)
BXOR = _predefined("BXOR", operator.xor)
MAXLOC = _predefined("MAXLOC", _located(operator.gt))
MINLOC = _predefined("MINLOC", _located(operator.lt))
REPLACE = _predefined("REPLACE", lambda x, y: y, commutative=False)
NO_OP = _predefined("NO_OP", lambda x, y: x, commutative=False)
