"""From the arguments of a reduction to its `PreparedCall`. See also arguments.pxi."""


cdef inline Reduction reduction_of(op, BufferDescriptor first, BufferDescriptor second):
    """How to reduce two operands, once the operation is known to suit their arrays."""
    cdef Reduction reduction = find_reduction(op, first, False)
    if is_mislabelled(first.contents) or is_mislabelled(second.contents):
        callbacks.check_operand(op, first)
        callbacks.check_operand(op, second)
    return reduction


cpdef check_alike(CollectiveContextBase coll, BufferDescriptor source, BufferDescriptor target):
    check_datatypes(coll, source, target)
    check_contents(coll, source.contents, target.contents)


cdef bint are_one_element(BufferDescriptor one, BufferDescriptor other) noexcept:
    """Whether two arrays each have the datatype of their own elements, and those are alike.

    An int64 is LONG in NumPy, INT64_T in PyTorch and LONG_LONG in JAX.
    """
    cdef Typerep ours = (<CommittedType>one.committed).typerep
    cdef Typerep theirs = (<CommittedType>other.committed).typerep
    return (
        one.signature != 0
        and one.signature == other.signature == one.contents & 0xFF == other.contents & 0xFF
        and ours.is_run and theirs.is_run
        and ours.size == ours.extent == theirs.size == theirs.extent
    )


cdef inline int check_datatypes(
    CollectiveContextBase coll, BufferDescriptor source, BufferDescriptor target
) except -1:
    if source.committed is target.committed or are_one_element(source, target):
        return 0
    if source.datatype != target.datatype:
        raise errors.MPIValueError(
            errors.ERR_TYPE,
            f"the send and receive buffers of a reduction on rank {coll.rank} have different "
            f"datatypes: {callbacks.describe_contents(source.contents)} and "
            f"{callbacks.describe_contents(target.contents)}",
        )
    return 0


cdef inline int check_contents(CollectiveContextBase coll, uint64_t sent, uint64_t ours) except -1:
    if clash(sent, ours):
        source = f"the send buffer of rank {coll.rank}"
        callbacks.check_copy(source, sent, "its receive buffer", ours)
    return 0


cdef PreparedCall with_operands(
    CollectiveContextBase coll, BufferDescriptor source, BufferDescriptor target
):
    cdef PreparedCall prepared = new_call(coll, 2)
    prepared.add(source)
    prepared.add(target)
    prepared.first_output, prepared.outputs = 1, source is not target
    return prepared


cdef PreparedCall with_both(CollectiveContextBase coll, call, sendbuf, recvbuf, op, int root):
    """For a rank that has a source and a target. They are one for `IN_PLACE`."""
    cdef BufferDescriptor source, target = desc_of(recvbuf, True)
    if is_in_place(sendbuf) and coll.remote is None:
        source = target
    else:
        source = desc_of(sendbuf, False)
        check_alike(coll, source, target)
    if source.count != target.count:
        raise ValueError(f"the send count is {source.count}, but the receive count {target.count}")
    reduction = reduction_of(op, source, target)
    return with_operands(coll, source, target).reducing(call, root, reduction)


def everywhere(context, CollectiveCallBase call not None, sendbuf, recvbuf, op):
    cdef CollectiveContextBase coll = usable(context)
    try:
        return with_both(coll, call, sendbuf, recvbuf, op, NO_ROOT)
    except errors.ContentsError as error:
        raise coll.abort(error)


def reduce(context, CollectiveCallBase call not None, sendbuf, recvbuf, op, root):
    cdef CollectiveContextBase coll = usable(context)
    cdef Role role = coll.role_for(integer_of(root))
    cdef BufferDescriptor only
    if not (role.is_root or role.is_served):
        return new_call(coll, 0).moving(call, root, 0)
    try:
        if role.is_root and role.is_served:
            return with_both(coll, call, sendbuf, recvbuf, op, root)
        only = desc_of(recvbuf if role.is_root else sendbuf, role.is_root)
        return with_operands(coll, only, only).reducing(call, root, reduction_of(op, only, only))
    except errors.ContentsError as error:
        raise coll.abort(error)


def reduce_scatter(context, CollectiveCallBase call not None, sendbuf, recvbuf, recvcounts, op):
    cdef CollectiveContextBase coll = usable(context)
    cdef BufferDescriptor source, target
    cdef bint in_place = coll.remote is None and is_in_place(sendbuf)
    cdef int64_t blocks = coll.size if recvcounts is None else 1
    try:
        target = whole_blocks(recvbuf, True, blocks if in_place else 1)
        source = target if in_place else whole_blocks(sendbuf, False, blocks)
        shares = None if recvcounts is None else checked_shares(recvcounts, coll.size, source.count)
        return scattering(coll, call.in_place if in_place else call, source, target, shares, op)
    except errors.ContentsError as error:
        raise coll.abort(error)


cdef list checked_shares(recvcounts, int size, int64_t total):
    cdef list shares = [PyNumber_Index(count) for count in recvcounts]
    if len(shares) != size:
        raise ValueError(f"there are {len(shares)} receive counts for a group of {size}")
    given = 0
    for count in shares:
        if count < 0:
            raise errors.MPIError(errors.ERR_COUNT, f"the receive count {count} is negative")
        given += count
    if given != total:
        raise ValueError(f"the receive counts add up to {given}, not to {total}")
    return shares


cdef PreparedCall scattering(
    CollectiveContextBase coll, call, BufferDescriptor source, BufferDescriptor target, list shares,
    op,
):
    """Each rank gets its share of items, or an equal one. reduce_scatter.py names the slots."""
    cdef int64_t equal = source.count // coll.size, start = 0
    cdef int64_t share = equal if shares is None else shares[coll.rank]
    cdef bint in_place = source is target
    cdef int rank
    if source.contents & FORTRAN_ORDER:
        own = None if in_place else target
        callbacks.check_fortran_blocks(source.first_block(share), own, coll.size)
    if in_place:
        target = source.slice(0, share)
    else:
        check_datatypes(coll, source, target)
        size = (<CommittedType>source.committed).typerep.size
        check_contents(coll, source.contents_of_block(share * size), target.contents)
    if target.count != share:
        raise ValueError(f"this rank's share is {share} items, but it receives {target.count}")
    cdef BufferDescriptor total = source.scratch(source.count)
    cdef PreparedCall prepared = new_call(coll, 4 + coll.size)
    prepared.add(source)
    prepared.add(target)
    prepared.add(total)
    for rank in range(coll.rank):
        start += equal if shares is None else shares[rank]
    prepared.add_items(total, start, share)
    start = 0
    for rank in range(coll.size):
        start += prepared.add_items(source, start, equal if shares is None else shares[rank]).count
    prepared.first_output, prepared.outputs = 1, not in_place
    return prepared.reducing(call, NO_ROOT, reduction_of(op, source, target))
