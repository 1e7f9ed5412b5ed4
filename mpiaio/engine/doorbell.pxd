from libc.stdint cimport int64_t, uint32_t

from mpiaio.transport.link cimport Bells, Link


cdef struct Doorbell:
    Bells bells
    int kick  # an eventfd that wakes the background thread
    int sockets  # links
    int listeners  # loops and threads asleep on the foreground bell
    int blocked  # the threads among them
    int unattended  # receives whose completion lets an operation take its next step
    uint32_t background  # the background thread's alert; 0 while it is awake
    bint answered  # a bell was answered, and the links have not been found idle since
    bint work_left  # there is work that no peer will announce


cdef Doorbell doorbell
cdef list links

cdef int add_link(Link link) except -1
cdef int remove_link(Link link) except -1
cdef void publish() noexcept
cdef int64_t answer(bint background) noexcept
cdef void look_at_sockets() noexcept
cdef void depart() noexcept
