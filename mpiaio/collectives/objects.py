"""Collectives that move Python objects: the schedules of the buffer forms, on pickles of any size.

Results are unpickled by whoever reads them. They never share memory with the caller's objects,
so what a rank keeps for itself is always a snapshot.
"""

from collections.abc import Callable
from typing import Any

from mpiaio import _binding
from mpiaio._binding import BufferDescriptor, ObjectCalls
from mpiaio.collectives import allgather, alltoall, bcast, gather, scatter
from mpiaio.collectives.builder import CollectiveCall

_WRITERS = {
    "bcast": bcast.write,
    "gather": gather.write,
    "scatter": scatter.write,
    "allgather": allgather.write,
    "alltoall": alltoall.write,
}


def object_calls(
    encode: Callable[[Any, bool], BufferDescriptor], decode: Callable[[Any], Any], label: str = "{}"
) -> ObjectCalls:
    """The calls, with one way to pickle. `label` makes their names, for error messages."""
    calls = {
        name: CollectiveCall(label.format(name), write, objects=True)
        for name, write in _WRITERS.items()
    }
    return ObjectCalls(encode, decode, **calls)


PICKLED = object_calls(_binding.encode, _binding.decode)
