"""From the buffer arguments of a call that moves data to its `PreparedCall`.

Unlike other bad arguments, a ContentsError counts as a call, and fails the peers' calls too: it
often shows on one rank alone, such as the root, and the peers would wait for that rank.
"""


cdef inline bint is_in_place_constant(data) except -1:
    return isinstance(data, Span) and data is callbacks.in_place  # an array is spared the look-up


cpdef bint is_in_place(spec) except -1:
    if type(spec) is list or type(spec) is tuple:
        return len(spec) > 0 and is_in_place_constant(spec[0])
    return spec is None or is_in_place_constant(spec)


def barrier(context, CollectiveCallBase call not None):
    cdef PreparedCall prepared = new_call(usable(context), 1)
    prepared.add(None)
    return prepared.moving(call, NO_ROOT, 0)


def bcast(context, CollectiveCallBase call not None, buf, root):
    cdef PreparedCall prepared = new_call(usable(context), 1)
    cdef Role role = prepared.coll.role_for(integer_of(root))
    if not (role.is_root or role.is_served):
        return prepared.moving(call, root, 0)
    try:
        prepared.add(desc_of(buf, not role.is_root))
    except errors.ContentsError as error:
        raise prepared.coll.abort(error)
    return prepared.moving(call, root, prepared.slots[0].buffer.nbytes)


def gather(context, CollectiveCallBase call not None, sendbuf, recvbuf, root):
    return rooted(usable(context), call, sendbuf, recvbuf, integer_of(root), True)


def scatter(context, CollectiveCallBase call not None, sendbuf, recvbuf, root):
    return rooted(usable(context), call, recvbuf, sendbuf, integer_of(root), False)


cdef PreparedCall rooted(
    CollectiveContextBase coll, CollectiveCallBase call, ownbuf, rootbuf, int64_t root, bint inward
):
    """The slots are a rank's own block, then the root's. A rank ignores what it has no use for."""
    cdef Role role = coll.role_for(root)
    cdef int blocks = coll.partners if role.is_root else 0
    cdef PreparedCall prepared = new_call(coll, 1 + blocks)
    cdef BufferDescriptor own = None
    cdef bint in_place = role.is_root and role.is_served and is_in_place(ownbuf)
    try:
        if role.is_served and not in_place:
            own = desc_of(ownbuf, not inward)
            prepared.first_output, prepared.outputs = inward, blocks if inward else 1
        prepared.add(own)
        if role.is_root:
            prepared.add_blocks(call.layout, rootbuf, inward, blocks)
            prepared.check_order(blocks, own, blocks)
    except errors.ContentsError as error:
        raise coll.abort(error)
    if in_place:
        prepared.fill(0, &prepared.slots[1 + root])
    return prepared.moving(call, root, prepared.slots[blocks].buffer.nbytes if call.sized else 0)


def allgather(context, CollectiveCallBase call not None, sendbuf, recvbuf):
    cdef CollectiveContextBase coll = usable(context)
    cdef PreparedCall prepared = new_call(coll, 1 + coll.partners)
    cdef BufferDescriptor own = None
    try:
        if coll.remote is not None or not is_in_place(sendbuf):
            own = desc_of(sendbuf, False)
            prepared.first_output, prepared.outputs = 1, coll.partners
        prepared.add(own)
        prepared.add_blocks(call.layout, recvbuf, True, coll.partners)
        prepared.check_order(coll.partners, own, coll.partners)
    except errors.ContentsError as error:
        raise coll.abort(error)
    if own is None:
        prepared.fill(0, &prepared.slots[1 + coll.rank])
    cdef int64_t nbytes = 0
    cdef Py_ssize_t index
    for index in range(1, prepared.count):
        nbytes = max(nbytes, prepared.slots[index].buffer.nbytes)
    return prepared.moving(call, NO_ROOT, nbytes)


def alltoall(context, CollectiveCallBase call not None, sendbuf, recvbuf):
    cdef CollectiveContextBase coll = usable(context)
    cdef int blocks = coll.partners
    cdef PreparedCall prepared = new_call(coll, 2 * blocks)
    try:
        prepared.add_blocks(call.layout, recvbuf, True, blocks)
        if coll.remote is None and is_in_place(sendbuf):
            call = call.in_place
        else:
            prepared.add_blocks(call.layout, sendbuf, False, blocks)
        prepared.check_order(0, None, blocks)
        prepared.check_order(prepared.count - 1, None, blocks)
    except errors.ContentsError as error:
        raise coll.abort(error)
    prepared.outputs = blocks
    return prepared.moving(call, NO_ROOT, prepared.slots[0].buffer.nbytes if call.sized else 0)


cdef class NeighborhoodBase(ScheduleCacheBase):
    cdef readonly CollectiveContextBase coll
    cdef readonly tuple sources, destinations

    def __init__(self, CollectiveContextBase coll not None, sources, destinations):
        self.coll, self.sources, self.destinations = coll, tuple(sources), tuple(destinations)

    @cython.final
    cdef PreparedCall new_call(self, CollectiveCallBase call):
        """Its slots will be the blocks to receive, and then those to send."""
        cdef PreparedCall prepared = new_call(self.coll, len(self.sources) + len(self.destinations))
        prepared.schedule = self.schedule_for(call, NO_ROOT, 0, NO_OP)
        prepared.outputs = len(self.sources)
        return prepared

    def prepare(self, CollectiveCallBase call not None, sendbuf, recvbuf):
        cdef Py_ssize_t incoming = len(self.sources), outgoing = len(self.destinations)
        cdef PreparedCall prepared = self.new_call(call)
        cdef BufferDescriptor own = None
        try:
            prepared.add_blocks(call.layout, recvbuf, True, incoming)
            prepared.add_blocks(call.send_layout, sendbuf, False, outgoing)
            if outgoing and call.send_layout == REPEATED:
                own = <BufferDescriptor>prepared.slots[incoming].content
            if incoming:
                prepared.check_order(0, own, incoming)
            if outgoing and own is None:
                prepared.check_order(incoming, None, outgoing)
        except errors.ContentsError as error:
            raise self.coll.abort(error)
        return prepared
