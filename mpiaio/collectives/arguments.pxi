"""From a call's buffer arguments to its `ScheduleRun`. In Python it would cost a message's time.

Unlike other bad arguments, a ContentsError counts as a call, and fails the peers' calls too: it
often shows on one rank alone, such as the root, and the peers would wait for that rank.
"""


cdef inline tuple role(coll, root):
    """`CollectiveContext.role`, with a short cut for a good root of an intracommunicator."""
    if type(root) is int and coll.remote is None and 0 <= root < coll.size:
        return root == coll.rank, True
    return coll.role(root)


cdef object no_part(coll, call, root):
    return ScheduleRun(coll, coll.schedules[call, root, 0, NO_OP], ())


cdef inline int check_blocks(coll, BufferDescriptor block, BufferDescriptor own) except -1:
    if block.contents & FORTRAN_ORDER:
        callbacks.check_fortran_blocks(block, own, coll.partners)
    return 0


def barrier(coll, call):
    cdef CollectiveContextBase base = usable(coll)
    return new_schedule_run(base, base.schedule_for(call, NO_ROOT, 0, NO_OP), (None,), None)


def bcast(coll, call, buf, root):
    is_root, is_served = role(coll, root)
    if not (is_root or is_served):
        return no_part(coll, call, root)
    try:
        return usable(coll).prepare(call, (desc_of(buf, not is_root),), root, None, True)
    except errors.ContentsError as error:
        raise coll.abort(error)


def reduce(coll, call, sendbuf, recvbuf, op, root):
    is_root, is_served = role(coll, root)
    if not (is_root or is_served):
        return no_part(coll, call, root)
    try:
        if is_root and is_served:
            slots = operands(coll, sendbuf, recvbuf)
        else:
            slots = (desc_of(recvbuf if is_root else sendbuf, is_root),) * 2
        return reducing(coll, call, slots, op, root, slots[0] is slots[1])
    except errors.ContentsError as error:
        raise coll.abort(error)


def gather(coll, form, sendbuf, recvbuf, root):
    return rooted(coll, form, sendbuf, recvbuf, root, True)


def scatter(coll, form, sendbuf, recvbuf, root):
    return rooted(coll, form, recvbuf, sendbuf, root, False)


cdef object rooted(coll, form, own, whole, root, bint inward):
    """The slots are a rank's own block, then the root's. A rank ignores what it has no use for."""
    call, parse, _ = form
    is_root, is_served = role(coll, root)
    cdef list slots = [None]
    cdef Py_ssize_t outputs = 0
    try:
        if is_root:
            slots += parse(whole, inward, coll.partners)
        if is_served and is_root and is_in_place(own):
            slots[0] = slots[1 + root]
        elif is_served:
            slots[0] = desc_of(own, not inward)
            outputs = len(slots) - 1 if inward else 1
        if is_root:
            check_blocks(coll, slots[-1], slots[0] if outputs else None)
    except errors.ContentsError as error:
        raise coll.abort(error)
    cdef BufferDescriptor block = slots[-1]
    nbytes = block.nbytes if block is not None and call.sized else 0
    return usable(coll).prepare_blocks(call, slots, root, nbytes, 1 if inward else 0, outputs)


def allgather(coll, form, sendbuf, recvbuf):
    call, parse, _ = form
    cdef list slots
    cdef bint in_place = is_in_place(sendbuf) and coll.remote is None
    try:
        slots = parse(recvbuf, True, coll.partners)
        own = slots[coll.rank] if in_place else desc_of(sendbuf, False)
        check_blocks(coll, slots[-1], None if in_place else own)
    except errors.ContentsError as error:
        raise coll.abort(error)
    cdef int64_t nbytes = 0
    for block in slots:
        nbytes = max(nbytes, (<BufferDescriptor?>block).nbytes)
    slots.insert(0, own)
    outputs = 0 if in_place else len(slots) - 1
    return usable(coll).prepare_blocks(call, slots, NO_ROOT, nbytes, 1, outputs)


def alltoall(coll, form, sendbuf, recvbuf):
    call, parse, call_in_place = form
    partners = coll.partners
    cdef list slots
    try:
        slots = parse(recvbuf, True, partners)
        if is_in_place(sendbuf) and coll.remote is None:
            call = call_in_place
        else:
            slots += parse(sendbuf, False, partners)
        check_blocks(coll, slots[0], None)
        check_blocks(coll, slots[-1], None)
    except errors.ContentsError as error:
        raise coll.abort(error)
    nbytes = (<BufferDescriptor?>slots[0]).nbytes if call.sized else 0
    return usable(coll).prepare_blocks(call, slots, NO_ROOT, nbytes, 0, partners)
