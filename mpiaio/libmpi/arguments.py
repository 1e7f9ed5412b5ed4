"""The arguments and results whose shape in C differs from that in Python."""

import os
from typing import Any

from mpiaio import MPI, errors
from mpiaio._binding import load_array, load_text, raw_buffer

_Ranks = list[int]


def texts(address: int, count: int) -> list[str]:
    return [*map(load_text, load_array(address, 8, count))]


def as_int32(value: int) -> int:
    """The low 32 bits, with a sign: what C's `int` and Fortran's INTEGER hold of a wider value."""
    return (value + 2**31) % 2**32 - 2**31


def integer_at(address: int) -> MPI.buffer:
    if not address:
        raise errors.MPIError(errors.ERR_ARG, "flag is a null pointer")
    return MPI.buffer.fromaddress(address, 4)


def environment(argc: int, argv: int) -> MPI.Info:
    """It is the same before `MPI_Init` and after, so it lacks the size of the job."""
    info = MPI.Info.Create_env(texts(argv, argc) if argv else None)
    info._state.pop("maxprocs", None)
    return info


def needed_and_text(text: str | None) -> tuple[int | None, str | None]:
    return None if text is None else len(os.fsencode(text)) + 1, text


def value_length(text: str | None) -> tuple[int | None, bool]:
    return None if text is None else len(os.fsencode(text)), text is not None


def set_info(info: MPI.Info, key: str, value: str) -> None:
    """Programs read keys and values back into arrays of these sizes."""
    if len(os.fsencode(key)) > MPI.MAX_INFO_KEY:
        raise errors.MPIError(errors.ERR_INFO_KEY, f"it has over {MPI.MAX_INFO_KEY} bytes")
    if len(os.fsencode(value)) > MPI.MAX_INFO_VAL:
        raise errors.MPIError(errors.ERR_INFO_VALUE, f"it has over {MPI.MAX_INFO_VAL} bytes")
    info.Set(key, value)


def ranges(address: int, count: int) -> list[tuple[int, int, int]]:
    numbers = load_array(address, 4, 3 * count)
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


def weights(address: int, degree: int) -> list[int] | int:
    """libmpi gives the Python constants in place of the two special addresses."""
    return address if address < 0 else load_array(address, 4, degree)


def edges_and_weights(
    sources: _Ranks, destinations: _Ranks, both: tuple[_Ranks, _Ranks] | None
) -> tuple[_Ranks, _Ranks | None, _Ranks, _Ranks | None]:
    incoming, outgoing = both or (None, None)
    return sources, incoming, destinations, outgoing


def scattered(
    sendbuf: int, recvbuf: int, counts: list[int], datatype: int, comm: MPI.Comm
) -> tuple[Any, Any]:
    source = raw_buffer(sendbuf, sum(counts), datatype)
    count = sum(counts) if source is MPI.IN_PLACE else counts[comm.rank]
    return source, raw_buffer(recvbuf, count, datatype)


def copy_status(source: MPI.Status, target: MPI.Status) -> None:
    target.tomemory()[:] = source.tomemory()
