"""The errors that origin.pxi and epochs.pxi raise, and the checks that they rarely need."""

import functools
import struct
from operator import index
from typing import TYPE_CHECKING, Final

from mpiaio import constants, errors
from mpiaio._binding import BufferDescriptor, CommittedType, TypeState
from mpiaio.datatypes import buffers, op
from mpiaio.datatypes.reduction import check_operand, reduces_rightly
from mpiaio.datatypes.type_checks import check_copy, check_fetched
from mpiaio.errors import MPIError

if TYPE_CHECKING:
    from mpiaio._binding import Target

__all__ = ["check_copy", "check_fetched", "check_operand"]  # for origin.pxi

NO_OP: Final = op.NO_OP._state
_ASSERTIONS: Final = sum(value for name, value in vars(constants).items() if "MODE_NO" in name)


def checked_assertion(assertion: int) -> int:
    if index(assertion) & ~_ASSERTIONS:
        raise MPIError(errors.ERR_ASSERT, f"{assertion} is not made of MODE_NO... flags")
    return index(assertion)


def target_type(datatype: object) -> CommittedType:
    return buffers.committed_type_of(buffers.as_datatype(datatype))


def reduction_rule(operation: op.Op, place: BufferDescriptor) -> bytes:
    """`check_operand` as a `ReductionRule` of core/window.h, for a target to apply."""
    return _rule(operation._state.name, place.signature, place.datatype._state.element)


@functools.cache
def _rule(name: str, label: int, element: TypeState | None) -> bytes:
    suits = sum(reduces_rightly(name, held, label, element) << held for held in range(256))
    words = f"MPI_{name} {element.name if element else ''}"
    return struct.pack("32s64s", suits.to_bytes(32, "little"), words.encode())


def sync_error(detail: str) -> MPIError:
    return MPIError(errors.ERR_RMA_SYNC, detail)


def no_epoch(rank: int) -> MPIError:
    return sync_error(
        f"no epoch is open on rank {rank}: Fence, Start, Lock or Lock_all must complete first"
    )


def not_locked(rank: int) -> MPIError:
    return sync_error(f"rank {rank} is not locked: Lock or Lock_all must complete first")


def outside_group() -> MPIError:
    return MPIError(errors.ERR_GROUP, "the group has a process outside the window")


def bad_lock_type(lock_type: object) -> MPIError:
    return MPIError(errors.ERR_LOCKTYPE, f"{lock_type!r} is neither LOCK_EXCLUSIVE nor LOCK_SHARED")


def outside_window(target: "Target", disp: int, span: tuple[int, int]) -> MPIError:
    low, high = (disp * target.disp_unit + bound for bound in span)
    window = "any memory" if target.size < 0 else f"its window of {target.size} bytes"
    detail = f"bytes {low} to {high} of rank {target.rank} are outside {window}"
    return MPIError(errors.ERR_RMA_RANGE, f"{detail} (disp_unit is {target.disp_unit})")


def negative_count(count: int) -> MPIError:
    return MPIError(errors.ERR_COUNT, f"the target's count is {count}")


def does_not_fit(size: int, room: int, name: str) -> MPIError:
    return MPIError(errors.ERR_TRUNCATE, f"{size} bytes do not fit the {name}, which has {room}")


def check_contents(origin: int, given: int, target: int, held: int) -> None:
    check_copy(f"origin rank {origin}", given, f"the window of rank {target}", held)


def other_elements(name: str, given: object, wanted: object) -> MPIError:
    detail = f"the {name}'s {given!r} and the target's {wanted!r} do not hold the same elements"
    return MPIError(errors.ERR_TYPE, detail)


def not_swappable(datatype: object) -> MPIError:
    return MPIError(errors.ERR_TYPE, f"Compare_and_swap needs an elementary type, not {datatype!r}")
