"""From a call's buffer arguments to its schedule. In Python, this takes as long as a message."""

from libc.stdint cimport int64_t

from mpiaio.collectives.operands cimport is_in_place, operands, reducing
from mpiaio.datatypes.region cimport Region, region_of

from mpiaio.collectives import signatures
from mpiaio.collectives.alltoall import IN_PLACE_CALLS
from mpiaio.collectives.bcast import BCAST
from mpiaio.collectives.reduce import REDUCE
from mpiaio.collectives.schedule import Schedule

cdef object NO_ROOT = signatures.NO_ROOT


cdef inline tuple role(team, root):
    """`Team.role`, with a short cut for a good root of an intracommunicator."""
    if type(root) is int and team.remote is None and 0 <= root < team.size:
        return root == team.rank, True
    return team.role(root)


cdef object no_part(team, call, root):
    return Schedule(team, team.plans[call, root, 0, signatures.NO_OP], ())


def bcast(team, buf, root):
    is_root, is_served = role(team, root)
    if not (is_root or is_served):
        return no_part(team, BCAST, root)
    return team.prepare(BCAST, (region_of(buf, not is_root),), root)


def reduce(team, sendbuf, recvbuf, op, root):
    is_root, is_served = role(team, root)
    if is_root and is_served:
        return reducing(team, REDUCE, operands(team, sendbuf, recvbuf), op, root)
    if not (is_root or is_served):
        return no_part(team, REDUCE, root)
    region = region_of(recvbuf if is_root else sendbuf, is_root)
    return reducing(team, REDUCE, (region, region), op, root)


def gather(team, form, sendbuf, recvbuf, root):
    return rooted(team, form, sendbuf, recvbuf, root, True)


def scatter(team, form, sendbuf, recvbuf, root):
    return rooted(team, form, recvbuf, sendbuf, root, False)


cdef object rooted(team, form, own, whole, root, bint inward):
    """The slots are a rank's own block, then the root's. A rank ignores what it has no use for."""
    call, parse = form
    is_root, is_served = role(team, root)
    cdef list slots = [None]
    if is_root:
        slots += parse(whole, inward, team.partners)
    if is_served:
        slots[0] = slots[1 + root] if is_root and is_in_place(own) else region_of(own, not inward)
    cdef Region block = slots[-1]
    nbytes = block.nbytes if block is not None and call.sized else 0
    return team.prepare_blocks(call, slots, root, nbytes)


def allgather(team, form, sendbuf, recvbuf):
    call, parse = form
    cdef list slots = parse(recvbuf, True, team.partners)
    cdef int64_t nbytes = 0
    for block in slots:
        nbytes = max(nbytes, (<Region?>block).nbytes)
    in_place = is_in_place(sendbuf) and team.remote is None
    slots.insert(0, slots[team.rank] if in_place else region_of(sendbuf, False))
    return team.prepare_blocks(call, slots, NO_ROOT, nbytes)


def alltoall(team, form, sendbuf, recvbuf):
    call, parse = form
    partners = team.partners
    cdef list slots = parse(recvbuf, True, partners)
    if is_in_place(sendbuf) and team.remote is None:
        call = IN_PLACE_CALLS[call]
    else:
        slots += parse(sendbuf, False, partners)
    nbytes = (<Region?>slots[0]).nbytes if call.sized else 0
    return team.prepare_blocks(call, slots, NO_ROOT, nbytes)
