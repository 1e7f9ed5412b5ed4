"""From a call's buffer arguments to its schedule. In Python, this takes as long as a message.

Unlike other bad arguments, a ContentsError counts as a call, and fails the peers' calls too: it
often shows on one rank alone, such as the root, and the peers would wait for that rank.
"""


cdef inline tuple role(team, root):
    """`Team.role`, with a short cut for a good root of an intracommunicator."""
    if type(root) is int and team.remote is None and 0 <= root < team.size:
        return root == team.rank, True
    return team.role(root)


cdef object no_part(team, call, root):
    return Schedule(team, team.plans[call, root, 0, NO_OP], ())


cdef inline int check_blocks(team, Region block, Region own) except -1:
    if block.contents & FORTRAN_ORDER:
        callbacks.check_fortran_blocks(block, own, team.partners)
    return 0


def bcast(team, call, buf, root):
    is_root, is_served = role(team, root)
    if not (is_root or is_served):
        return no_part(team, call, root)
    try:
        return team.prepare(call, (region_of(buf, not is_root),), root)
    except errors.ContentsError as error:
        raise team.refuse(error)


def reduce(team, call, sendbuf, recvbuf, op, root):
    is_root, is_served = role(team, root)
    if not (is_root or is_served):
        return no_part(team, call, root)
    try:
        if is_root and is_served:
            slots = operands(team, sendbuf, recvbuf)
        else:
            slots = (region_of(recvbuf if is_root else sendbuf, is_root),) * 2
        return reducing(team, call, slots, op, root, slots[0] is slots[1])
    except errors.ContentsError as error:
        raise team.refuse(error)


def gather(team, form, sendbuf, recvbuf, root):
    return rooted(team, form, sendbuf, recvbuf, root, True)


def scatter(team, form, sendbuf, recvbuf, root):
    return rooted(team, form, recvbuf, sendbuf, root, False)


cdef object rooted(team, form, own, whole, root, bint inward):
    """The slots are a rank's own block, then the root's. A rank ignores what it has no use for."""
    call, parse, _ = form
    is_root, is_served = role(team, root)
    cdef list slots = [None]
    cdef Py_ssize_t outputs = 0
    try:
        if is_root:
            slots += parse(whole, inward, team.partners)
        if is_served and is_root and is_in_place(own):
            slots[0] = slots[1 + root]
        elif is_served:
            slots[0] = region_of(own, not inward)
            outputs = len(slots) - 1 if inward else 1
        if is_root:
            check_blocks(team, slots[-1], slots[0] if outputs else None)
    except errors.ContentsError as error:
        raise team.refuse(error)
    cdef Region block = slots[-1]
    nbytes = block.nbytes if block is not None and call.sized else 0
    return team.prepare_blocks(call, slots, root, nbytes, 1 if inward else 0, outputs)


def allgather(team, form, sendbuf, recvbuf):
    call, parse, _ = form
    cdef list slots
    cdef bint in_place = is_in_place(sendbuf) and team.remote is None
    try:
        slots = parse(recvbuf, True, team.partners)
        own = slots[team.rank] if in_place else region_of(sendbuf, False)
        check_blocks(team, slots[-1], None if in_place else own)
    except errors.ContentsError as error:
        raise team.refuse(error)
    cdef int64_t nbytes = 0
    for block in slots:
        nbytes = max(nbytes, (<Region?>block).nbytes)
    slots.insert(0, own)
    return team.prepare_blocks(call, slots, NO_ROOT, nbytes, 1, 0 if in_place else len(slots) - 1)


def alltoall(team, form, sendbuf, recvbuf):
    call, parse, call_in_place = form
    partners = team.partners
    cdef list slots
    try:
        slots = parse(recvbuf, True, partners)
        if is_in_place(sendbuf) and team.remote is None:
            call = call_in_place
        else:
            slots += parse(sendbuf, False, partners)
        check_blocks(team, slots[0], None)
        check_blocks(team, slots[-1], None)
    except errors.ContentsError as error:
        raise team.refuse(error)
    nbytes = (<Region?>slots[0]).nbytes if call.sized else 0
    return team.prepare_blocks(call, slots, NO_ROOT, nbytes, 0, partners)
