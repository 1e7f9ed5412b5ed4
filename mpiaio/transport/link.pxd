from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from mpiaio.datatypes.region cimport Region


cdef struct Header:
    uint64_t context
    int64_t size  # of the whole message
    uint64_t signature  # the collective call, or 0
    uint64_t contents  # of the sender's buffer: see datatypes/contents.pxd
    uint32_t id  # the sender's number for a message that takes several frames
    int32_t source
    int32_t tag
    uint32_t length  # of this frame's payload
    uint16_t kind
    uint16_t urgent  # the receiver must act on it even while its program is away
    uint32_t stamp  # the link's own; it comes last, so that it can be written last


cdef struct Loan:  # a payload in the peer's memory, which is good while the token has its value
    uint64_t address, token_address, token


# Whom a process wants woken when a frame arrives.
cdef enum:
    LISTENING = 1  # a loop or a blocking call sleeps on the doorbell
    BLOCKED = 2  # a blocking call does, and will do urgent work itself
    BACKGROUND_ON_URGENT = 4
    BACKGROUND_ON_ANY = 8


cdef struct Bells:  # epoll sets
    int foreground
    int background
    int sockets


cdef class Sink:
    cdef int begin(self, const Header* header) except -1
    cdef int take(self, const char* data, int64_t size) except -1
    cdef char* window(self) noexcept
    cdef Region lent(self, uint32_t id)


cdef class Link:
    cdef Sink sink
    cdef object closure
    cdef int64_t fragment  # the payload of a full frame; a multiple of 64
    cdef int64_t largest_fragment  # to which that may grow for a large message
    cdef bint is_socket
    cdef int pid  # of the peer, if its memory may be within reach
    cdef bint has_delivered  # a frame, through shared memory
    cdef bint signalled  # epoll found the socket ready
    cdef bint ended  # the peer closed it; frames may still be unread
    cdef int64_t rung_at  # when the peer last rang the foreground bell, as of `hush`; or 0

    cdef int64_t fragment_of(self, int64_t size) noexcept
    cdef bint write(self, Header* header, Region source, int64_t offset) except -1
    cdef bint read(self) except -1
    cdef bint fetch(self, const Header* offer, const Loan* loan, char* into, bint alone) noexcept
    cdef bint ready(self) noexcept
    cdef void arm(self, uint32_t alert) noexcept
    cdef void hush(self, bint background) noexcept
    cdef int register(self, Bells bells, int action) except -1
