"""The errors of accesses and epochs."""

from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.datatypes import type_checks
from mpiaio.errors import MPIError

if TYPE_CHECKING:
    from mpiaio.rma.target import Target


def out_of_step(detail: str) -> MPIError:
    return MPIError(errors.ERR_RMA_SYNC, detail)


def no_epoch(rank: int) -> MPIError:
    return out_of_step(
        f"no epoch is open on rank {rank}: Fence, Start, Lock or Lock_all must complete first"
    )


def not_locked(rank: int) -> MPIError:
    return out_of_step(f"rank {rank} is not locked: Lock or Lock_all must complete first")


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
    type_checks.check_copy(f"origin rank {origin}", given, f"the window of rank {target}", held)


def other_elements(name: str, given: object, wanted: object) -> MPIError:
    detail = f"the {name}'s {given!r} and the target's {wanted!r} do not hold the same elements"
    return MPIError(errors.ERR_TYPE, detail)


def not_swappable(datatype: object) -> MPIError:
    return MPIError(errors.ERR_TYPE, f"Compare_and_swap needs an elementary type, not {datatype!r}")
