"""The operands of collectives."""

# The last (operation, type, reduction) looked up, so that a loop of equal calls skips the look-up.
cdef tuple recent_reduction = (None, None, None)
cdef object recent_reduction_lock = object()  # for critical sections


cdef inline bint is_in_place_constant(data) except -1:
    return isinstance(data, Span) and data is callbacks.in_place  # an array is spared the look-up


cpdef bint is_in_place(spec) except -1:
    if type(spec) is list or type(spec) is tuple:
        return len(spec) > 0 and is_in_place_constant(spec[0])
    return spec is None or is_in_place_constant(spec)


cpdef BufferDescriptor whole_blocks(spec, bint writable, int64_t blocks):
    cdef BufferDescriptor whole = None
    if type(spec) is not list and type(spec) is not tuple:
        whole = typed_buffer(spec, None, None, writable)
    if whole is None or not blocks or whole.count % blocks:
        return callbacks.parse_blocks(spec, writable, blocks)
    return whole


def equal_descs(spec, bint writable, int64_t blocks):
    cdef BufferDescriptor whole = whole_blocks(spec, writable, blocks)
    cdef int64_t at, count = whole.count // blocks if blocks else 0
    return [whole.block(at * count, count) for at in range(blocks)]


def vector_descs(spec, bint writable, int64_t blocks):
    data, counts, displacements, datatype = callbacks.unpack_buffer(spec, (tuple,))
    cdef BufferDescriptor whole = typed_buffer(data, None, datatype, writable)
    descs = None
    if whole is not None and not (whole.signature and is_mislabelled(whole.contents)):
        descs = plain_blocks(whole, counts, displacements, blocks)
    return callbacks.parse_vector(spec, writable, blocks) if descs is None else descs


cdef list plain_blocks(BufferDescriptor whole, given_counts, displacements, int64_t blocks):
    """Blocks that plainly lie within `whole`. Otherwise None."""
    cdef list counts = listed(given_counts, blocks), starts = listed(displacements, blocks)
    if counts is None or (starts is None and displacements is not None):
        return None
    cdef list descs = []
    end = 0
    for at, count in enumerate(counts):
        start = end if starts is None else starts[at]
        if type(count) is not int or type(start) is not int:
            return None
        end = start + count
        if not 0 <= start <= end <= whole.count:
            return None
        descs.append(whole.block(start, count))
    return descs


cdef list listed(values, int64_t length):
    if type(values) is tuple:
        values = list(values)
    elif type(values) is not list and hasattr(values, "tolist"):
        values = values.tolist()
    return values if type(values) is list and len(values) == length else None


def everywhere(coll, call, sendbuf, recvbuf, op):
    cdef tuple slots
    try:
        slots = operands(coll, sendbuf, recvbuf)
        return reducing(coll, call, slots, op, NO_ROOT, slots[0] is slots[1])
    except errors.ContentsError as error:  # see arguments.pxi
        raise coll.abort(error)


def scattering(
    coll, call, BufferDescriptor source not None, BufferDescriptor target not None, list counts, op
):
    cdef Py_ssize_t at, rank = coll.rank
    cdef int64_t start = 0, count = counts[rank]
    cdef bint in_place = source is target
    if source.contents & FORTRAN_ORDER:
        own = None if in_place else target
        callbacks.check_fortran_blocks(source.block(0, count), own, len(counts))
    if in_place:
        target = source.slice(0, count)
    else:
        check_alike(coll, source.block(0, count), target)
    if target.count != count:
        raise ValueError(f"this rank's share is {count} items, but it receives {target.count}")
    cdef BufferDescriptor total = source.scratch(source.count)
    cdef list slots = [source, target, total, None]
    for at, count in enumerate(counts):
        if at == rank:
            slots[3] = total.slice(start, count)
        slots.append(source.slice(start, count))
        start += count
    return reducing(coll, call, tuple(slots), op, NO_ROOT, in_place)


cpdef tuple operands(coll, sendbuf, recvbuf):
    cdef BufferDescriptor target = desc_of(recvbuf, True)
    if is_in_place(sendbuf) and coll.remote is None:
        return target, target
    cdef BufferDescriptor source = desc_of(sendbuf, False)
    check_alike(coll, source, target)
    if source.count != target.count:
        raise ValueError(f"the send count is {source.count}, but the receive count {target.count}")
    return source, target


cpdef check_alike(coll, BufferDescriptor source, BufferDescriptor target):
    if source.committed is not target.committed and source.datatype != target.datatype:
        raise errors.MPIValueError(
            errors.ERR_TYPE,
            f"the send and receive buffers of a reduction on rank {coll.rank} have different "
            f"datatypes: {callbacks.describe_contents(source.contents)} and "
            f"{callbacks.describe_contents(target.contents)}",
        )
    if clash(source.contents, target.contents):
        callbacks.check_copy(
            f"the send buffer of rank {coll.rank}", source.contents,
            "its receive buffer", target.contents,
        )


cpdef reducing(coll, call, tuple slots, op, root, bint in_place):
    global recent_reduction
    cdef BufferDescriptor first = <BufferDescriptor?>slots[0], second = <BufferDescriptor?>slots[1]
    with cython.critical_section(recent_reduction_lock):
        recent_op, recent_type, reduction = recent_reduction
    state = getattr(op, "_state", None)
    if first.committed is not recent_type or state is not recent_op:
        reduction = callbacks.reduction_on(op, first)
        if (<Reduction>reduction).code:
            with cython.critical_section(recent_reduction_lock):
                recent_reduction = state, first.committed, reduction
    if is_mislabelled(first.contents) or is_mislabelled(second.contents):
        callbacks.check_operand(op, first)
        callbacks.check_operand(op, second)
    return usable(coll).prepare(call, slots, root, reduction, in_place)
