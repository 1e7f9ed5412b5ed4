"""The operands of collectives."""

from mpiaio.datatypes.kernels cimport Reduction
from mpiaio.datatypes.region cimport Region, region_of

from mpiaio.collectives.signatures import NO_ROOT
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.datatypes.sentinels import IN_PLACE

# The last choice of a predefined operation: a loop's calls are spared the look-up.
cdef tuple recent = (None, None, None)


cpdef bint is_in_place(spec) except -1:
    if type(spec) is list or type(spec) is tuple:
        return len(spec) > 0 and spec[0] is IN_PLACE
    return spec is IN_PLACE or spec is None


def everywhere(team, call, sendbuf, recvbuf, op):
    return reducing(team, call, operands(team, sendbuf, recvbuf), op, NO_ROOT)


cpdef tuple operands(team, sendbuf, recvbuf):
    cdef Region target = region_of(recvbuf, True)
    if is_in_place(sendbuf) and team.remote is None:
        return target, target
    cdef Region source = region_of(sendbuf, False)
    if source.item is not target.item:
        check_datatypes(source, target)
    if source.count != target.count:
        raise ValueError(f"the send count is {source.count}, but the receive count {target.count}")
    return source, target


cpdef check_datatypes(Region source, Region target):
    if source.datatype != target.datatype:
        raise ValueError("the send and receive buffers of a reduction have different datatypes")


cpdef reducing(team, call, tuple slots, op, root):
    global recent
    cdef Region first = <Region?>slots[0]
    recent_op, recent_item, reduction = recent
    state = getattr(op, "_state", None)
    if first.item is not recent_item or state is not recent_op:
        reduction = reduction_for(op, first.datatype)
        if (<Reduction>reduction).code:
            recent = state, first.item, reduction
    return team.prepare(call, slots, root, reduction)
