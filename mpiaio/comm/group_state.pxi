"""The members of a group, and the algebra of groups. Each operation takes linear time."""


cdef Py_ssize_t rank_within(rank, Py_ssize_t size, str what) except -1:
    cdef int overflow = 0
    cdef long long value = PyLong_AsLongLongAndOverflow(rank, &overflow)  # -1 if it overflows
    if not 0 <= value < size:
        detail = f"{what} {PyNumber_Index(rank)} is outside a group of {size}"
        raise errors.MPIError(errors.ERR_RANK, detail)
    return value


def checked_rank(rank, Py_ssize_t size, str what="rank"):
    return rank_within(rank, size, what)


def compare_members(tuple first not None, tuple second not None):
    if first == second:
        return constants.IDENT
    is_similar = len(first) == len(second) and set(first).issuperset(second)
    return constants.SIMILAR if is_similar else constants.UNEQUAL


@cython.final
cdef class GroupState:
    cdef readonly tuple members
    cdef readonly object session
    cdef dict known_ranks  # None until it is needed

    def __cinit__(self, tuple members not None=(), session=None):
        self.members, self.session = members, session

    cdef dict rank_table(self):
        with cython.critical_section(self):
            if self.known_ranks is None:
                self.known_ranks = {member: rank for rank, member in enumerate(self.members)}
            return self.known_ranks

    @property
    def ranks(self):
        return self.rank_table()

    cdef list distinct(self, ranks, bytearray is_listed):
        """The members with these ranks, in that order. It marks the ranks in `is_listed`."""
        cdef list chosen = []
        cdef Py_ssize_t rank
        for given in ranks:
            rank = rank_within(given, len(self.members), "rank")
            if is_listed[rank]:
                raise errors.MPIError(errors.ERR_RANK, f"rank {rank} is listed twice")
            is_listed[rank] = True
            chosen.append(self.members[rank])
        return chosen

    def including(self, ranks):
        return group_state_of(self.distinct(ranks, cleared_flags(len(self.members))), self.session)

    def excluding(self, ranks):
        cdef Py_ssize_t rank, size = len(self.members)
        cdef bytearray is_listed = cleared_flags(size)
        self.distinct(ranks, is_listed)
        kept = [self.members[rank] for rank in range(size) if not is_listed[rank]]
        return group_state_of(kept, self.session)

    cdef list filtered(self, GroupState other, bint inside):
        """The members that are inside another group, or else those that are not."""
        cdef dict others = other.rank_table()
        return [member for member in self.members if (member in others) == inside]

    def union(self, GroupState other not None):
        members = self.members + tuple(other.filtered(self, False))
        return group_state_of(members, self.session or other.session)

    def intersection(self, GroupState other not None):
        return group_state_of(self.filtered(other, True), self.session)

    def difference(self, GroupState other not None):
        return group_state_of(self.filtered(other, False), self.session)

    def translate(self, ranks, GroupState other not None):
        cdef dict others = other.rank_table()
        cdef Py_ssize_t size = len(self.members)
        nobody, undefined = constants.PROC_NULL, constants.UNDEFINED
        return [
            nobody if rank == nobody
            else others.get(self.members[rank_within(rank, size, "rank")], undefined)
            for rank in ranks
        ]


EMPTY_GROUP = GroupState()


cpdef GroupState group_state_of(members, session):
    return GroupState.__new__(GroupState, tuple(members), session) if members else EMPTY_GROUP


cdef inline bytearray cleared_flags(Py_ssize_t count):
    cdef bytearray flags = PyByteArray_FromStringAndSize(NULL, count)
    memset(PyByteArray_AS_STRING(flags), 0, count)
    return flags
