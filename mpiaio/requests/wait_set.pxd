from mpiaio.requests.status cimport BaseStatus


cdef enum Ending:  # what a call does with the requests that it finds complete
    DESCRIBE_ONLY
    COLLECT
    COLLECT_OBJECTS


cdef wait_for_all(list states)
cdef bint all_complete(list states, bint or_failed) except -1
cdef bint peek_all(list states, statuses) except -1
cdef collect_all(list states, statuses)
cdef list collect_objects(list states, statuses)
cdef tuple end_any(list states, bint block, Ending ending, BaseStatus status)
cdef tuple end_some(list states, bint block, Ending ending, statuses)
