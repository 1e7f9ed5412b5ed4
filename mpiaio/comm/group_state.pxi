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


cpdef compare_members(tuple first, tuple second):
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
        return tuple(self.distinct(ranks, bytearray(len(self.members))))

    def excluding(self, ranks):
        cdef Py_ssize_t rank, size = len(self.members)
        cdef bytearray is_listed = bytearray(size)
        self.distinct(ranks, is_listed)
        return tuple([self.members[rank] for rank in range(size) if not is_listed[rank]])

    def filtered(self, GroupState other not None, bint inside):
        cdef dict others = other.rank_table()
        return tuple([member for member in self.members if (member in others) == inside])

    def translate(self, ranks, GroupState other not None):
        cdef dict others = other.rank_table()
        cdef Py_ssize_t size = len(self.members)
        nobody, undefined = constants.PROC_NULL, constants.UNDEFINED
        return [
            nobody if rank == nobody
            else others.get(self.members[rank_within(rank, size, "rank")], undefined)
            for rank in ranks
        ]
