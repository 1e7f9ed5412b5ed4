"""The buffers among a call's arguments, for the calls that message hooks do not see."""

from contextlib import suppress
from typing import Any

from mpiaio._binding import BufferDescriptor, RawBlocks, desc_of, encode, is_in_place
from mpiaio.datatypes.buffers import is_bare
from mpiaio.profiling.wrappers import Call

_VECTOR_CALLS = ("gatherv", "scatterv", "alltoallv", "alltoallw")


def desc_among(call: Call, parameter: str) -> BufferDescriptor | None:
    """A buffer argument, if the call has one of that name that can be read like `Send`'s."""
    spec = call.arguments.get(parameter)
    if isinstance(spec, RawBlocks):
        return None
    has_vectors = call.name.lower().removesuffix("_init").endswith(_VECTOR_CALLS)
    if not is_in_place(spec) and (is_bare(spec) or not has_vectors):
        with suppress(Exception):  # the call itself refuses a bad buffer, or ignores it here
            return desc_of(spec, False)
    return None


def payload_size(call: Call, result: object) -> int:
    """The bytes that this rank sends in a collective, RMA or file call, or else receives."""
    if call.name.endswith("_init") or "attach" in call.name.lower():
        return 0
    arguments = call.arguments
    for parameter in ("sendbuf", "buf", "origin", "recvbuf"):
        spec = arguments.get(parameter)
        if not is_in_place(spec):
            if (desc := desc_among(call, parameter)) is not None:
                return desc.nbytes
            if isinstance(spec, RawBlocks):
                return _size_of_blocks(spec, call)
            with suppress(Exception):  # a vector call's `[array, counts]`: take the whole array
                return desc_of(spec[0], False).nbytes  # type: ignore[index]
    if call.name.islower() and ("sendobj" in arguments or "obj" in arguments):
        given = arguments.get("sendobj", arguments.get("obj"))
        return _pickled_size(result if given is None and not call.started(result) else given)
    return 0


def _size_of_blocks(blocks: RawBlocks, call: Call) -> int:
    """The size of a C program's vector argument, whose arrays are valid only where it is used."""
    comm, root = call.args[0], call.arguments.get("root")
    if "neighbor" in call.name.lower():
        return blocks.nbytes(comm.outdegree if blocks is call.args[1] else comm.indegree)
    coll = comm._state.coll
    return blocks.nbytes(coll.partners) if root is None or coll.role(root)[0] else 0


def _pickled_size(value: Any) -> int:
    with suppress(Exception):
        return 0 if value is None else encode(value, False).nbytes
    return 0
