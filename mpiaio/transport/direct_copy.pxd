from libc.stdint cimport int64_t, uint32_t

from mpiaio.transport.link cimport Loan, Sink
from mpiaio.transport.system cimport iovec


cdef struct Invitation:  # in shared memory: the receiver asks the sender to copy a payload's end
    uint32_t stage
    uint32_t id  # of the message
    bint refused  # the sender may not write here
    int64_t offset, made_at, copied_at
    iovec target


cdef bint copy_from(int* pid, const Loan* loan, char* into, int64_t start, int64_t end) noexcept
cdef bint invite(
    Invitation* invitation, uint32_t id, char* into, int64_t start, int64_t end
) noexcept
cdef bint was_helped(Invitation* invitation, int pid) noexcept
cdef bint is_open(const Invitation* invitation) noexcept
cdef bint help_receiver(Invitation* invitation, int pid, Sink sender) noexcept
