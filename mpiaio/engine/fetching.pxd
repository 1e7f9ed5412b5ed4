cdef bint answer_loan() except -1
