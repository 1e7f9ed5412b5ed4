"""Memory that compiled callers know by its address alone."""

from typing import Any

from mpiaio import MPI, errors
from mpiaio.constants import SPECIAL_ADDRESSES

_allocated: dict[int, MPI.buffer] = {}
_attached_empty: set[tuple[int, int]] = set()  # windows and addresses: a window keeps no record


def at(address: int, nbytes: int) -> MPI.buffer:
    if nbytes < 0:
        raise errors.MPIError(errors.ERR_ARG, f"the size {nbytes} is negative")
    if nbytes and not address:
        raise errors.MPIError(errors.ERR_BUFFER, f"the buffer of {nbytes} bytes is a null pointer")
    return MPI.buffer.fromaddress(address, nbytes)


def allocate(nbytes: int, info: MPI.Info) -> int:
    memory = MPI.Alloc_mem(nbytes, info)
    _allocated[memory.address] = memory
    return memory.address


def free(address: int) -> None:
    if address in _allocated:
        MPI.Free_mem(_allocated.pop(address))
    elif address:
        raise errors.MPIError(errors.ERR_BASE, f"{address:#x} is not from MPI_Alloc_mem")


def attachable(address: int, nbytes: int) -> Any:
    is_automatic = address == SPECIAL_ADDRESSES["BUFFER_AUTOMATIC"]
    return MPI.BUFFER_AUTOMATIC if is_automatic else at(address, nbytes)


def detached(memory: Any) -> tuple[int, int]:
    return (0, 0) if memory is None else (memory._address, memory._nbytes)


def for_window(address: int, nbytes: int) -> MPI.buffer:
    if nbytes < 0:
        raise errors.MPIError(errors.ERR_SIZE, f"the size {nbytes} is negative")
    return at(address, nbytes)


def attach(win: MPI.Win, address: int, nbytes: int) -> None:
    win.Attach(for_window(address, nbytes))
    if not nbytes:
        _attached_empty.add((win._handle, address))


def detach(win: MPI.Win, address: int) -> None:
    key = win._handle, address
    win.Detach(at(address, 0 if key in _attached_empty or not address else 1))
    _attached_empty.discard(key)


def part(memory: MPI.buffer, disp_unit: int) -> tuple[int, int, int]:
    return memory.nbytes, disp_unit, memory.address if memory.nbytes else 0
