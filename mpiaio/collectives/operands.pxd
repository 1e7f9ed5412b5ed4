cpdef bint is_in_place(spec) except -1
cpdef tuple operands(team, sendbuf, recvbuf)
cpdef reducing(team, call, tuple slots, op, root, bint in_place)
