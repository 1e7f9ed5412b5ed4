"""The errors for buffers whose values a call would garble. core/contents.h detects most."""

import math
from collections.abc import Sequence
from typing import Final

from mpiaio._binding import BufferDescriptor, decode_contents, find_clash
from mpiaio.datatypes.element_types import (
    BYTE_LABELS,
    array_name,
    real_part,
    signature_name,
    width_of,
)
from mpiaio.errors import ContentsError
from mpiaio.options import rc

_ON_PURPOSE: Final = (
    "To reinterpret the bits on purpose, pass array.view(dtype) or [array, MPI.BYTE], "
    "or set mpiaio.rc.check_types = False"
)
_IN_MEMORY_ORDER: Final = (
    "To use the memory's order on purpose, pass array.ravel('K') or [array, MPI.BYTE], "
    "or set mpiaio.rc.check_types = False"
)


def describe(contents: int) -> str:
    held, label, _ = decode_contents(contents)
    if held and held != label:
        return f"an array of {array_name(held)}, labelled {signature_name(label)}"
    return signature_name(label)


def mismatch(source: str, sent: int, target: str, wanted: int) -> ContentsError | None:
    """The error, if any, for a copy between two buffers, each given by name and contents."""
    if find_clash(sent, wanted) is None or not rc.check_types:
        return None
    return clash_error(source, sent, target, wanted)


def clash_error(source: str, sent: int, target: str, wanted: int) -> ContentsError:
    """The error for a copy that is known to garble values."""
    if find_clash(sent, wanted) == "elements":
        return ContentsError(
            detail=f"type mismatch: {source} has {describe(sent)}, "
            f"but {target} has {describe(wanted)}. {_ON_PURPOSE}"
        )
    ours, theirs = ("Fortran", "C") if decode_contents(sent)[2] else ("C", "Fortran")
    return ContentsError(
        detail=f"order mismatch: {source} has an array in {ours} order, but {target} has one of "
        f"that shape in {theirs} order. Give both one order, as np.ascontiguousarray and "
        f"tensor.contiguous() do. {_IN_MEMORY_ORDER}"
    )


def check_copy(source: str, sent: int, target: str, wanted: int) -> None:
    if (error := mismatch(source, sent, target, wanted)) is not None:
        raise error


def check_count(descs: Sequence[BufferDescriptor], nbytes: int, itemsize: int) -> None:
    """Refuse a label of another width than an array's elements, unless it covers all of them.

    A program that passes `[int64_array, n, MPI.INT]` means n elements, and would move n / 2.
    With `[int32_row, n, MPI.LONG]`, it would move the next row too.
    """
    for desc in descs:
        if not (desc.mislabelled and desc.nbytes):
            continue
        held, label, _ = decode_contents(desc.contents)
        if label in BYTE_LABELS or real_part(held) == real_part(label):
            continue
        state = desc.datatype._state
        if state.typerep.size == state.element_count * itemsize or not rc.check_types:
            continue
        if (covered := sum(each.nbytes for each in descs)) < nbytes:
            extent = f"{covered} of the {nbytes} bytes"
        elif desc.nbytes > nbytes and state.typerep.size > state.element_count * itemsize:
            extent = f"{desc.nbytes} bytes, and so more than the {nbytes}"
        else:
            return
        raise ContentsError(
            detail=f"the count covers {extent} of {describe(desc.contents)}, "
            f"which has another width. Leave the datatype out. {_ON_PURPOSE}"
        )


def check_fetched(result: BufferDescriptor, nbytes: int) -> None:
    """As `check_count`, where the count of an RMA target says how much of the result is filled."""
    if width := width_of(decode_contents(result.contents)[0]):
        filled = result.slice(0, nbytes // result.committed.typerep.size)
        check_count([filled], result.nbytes, width)


def _long_axes(desc: BufferDescriptor) -> list[int]:
    return [length for length in desc.shape or () if length > 1]


def _has_rows_for_blocks(
    block: BufferDescriptor, own: BufferDescriptor | None, blocks: int
) -> bool:
    """Whether the shapes show that a program means `block`'s array to be cut across axis 0."""
    axes = _long_axes(block)
    if own is None:
        is_equal_share = block.count * blocks == math.prod(axes)
        return is_equal_share and axes[0] == blocks and axes[-1] % blocks != 0
    if not decode_contents(own.contents)[1]:
        return False
    own_axes = _long_axes(own) or [own.count]
    if len(own_axes) > 1 and axes[1:] == own_axes[1:]:
        return axes[0] > own_axes[0]
    return axes == [blocks, *own_axes] != [*own_axes, blocks]


def check_fortran_blocks(
    block: BufferDescriptor, own: BufferDescriptor | None, blocks: int
) -> None:
    """Refuse a Fortran-order array whose rows are meant to be the ranks' blocks.

    Blocks follow one another in memory, so they would cut across its last axis instead.

    Args:
        block: One of the array's blocks.
        own: The buffer of one block, if the call has such an argument.
        blocks: How many the array has.
    """
    if blocks > 1 and block.shape and _has_rows_for_blocks(block, own, blocks) and rc.check_types:
        raise ContentsError(
            detail=f"order mismatch: the array of shape {block.shape} is in Fortran order, so "
            f"a rank's block is not made of its rows. Use C order, as np.ascontiguousarray does. "
            f"{_IN_MEMORY_ORDER}"
        )


def wrong_reduction(op: str, element: str, contents: int) -> ContentsError:
    held = array_name(decode_contents(contents)[0])
    return ContentsError(
        detail=f"{op} would treat an array of {held} as {element}. "
        "Convert the array with astype. To reinterpret the bits on purpose, pass "
        "array.view(dtype), or set mpiaio.rc.check_types = False"
    )


def refuse_reduction(op: str, desc: BufferDescriptor) -> None:
    if rc.check_types:
        raise wrong_reduction(op, desc.datatype._state.element.name, desc.contents)


def refuse_bare(what: str, advice: str) -> None:
    """An array of a type that MPI lacks was given without a datatype."""
    if rc.check_types:
        raise ContentsError(detail=f"MPI has no datatype for {what}: {advice}")
