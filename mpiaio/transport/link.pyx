"""What the engine needs from a transport. No method releases the GIL or runs Python code."""


cdef enum:
    PAGE_SIZE = 4096


cdef class Sink:
    """Where a link delivers: `begin` for each frame, then `take` until its payload is complete."""

    cdef int begin(self, const Header* header) except -1:
        return 0

    cdef int take(self, const char* data, int64_t size) except -1:
        """Pieces start at multiples of 64 bytes, except those put in the window (data is NULL)."""
        return 0

    cdef char* window(self) noexcept:
        """Where the rest of the payload may be put directly, or NULL."""
        return NULL

    cdef Region lent(self, uint32_t id):
        """The payload of an offer to the peer, while it is on loan."""
        return None


cdef class Link:
    """An ordered stream of frames, both ways."""

    cdef int64_t fragment_of(self, int64_t size) noexcept:
        """Each frame has a cost, but the reader is idle while the first one is written."""
        return max(self.fragment, min(size // 16 & -PAGE_SIZE, self.largest_fragment))

    cdef bint write(self, Header* header, Region source, int64_t offset) except -1:
        """False if there is no room yet: the same frame must then be the next one offered."""
        return False

    cdef bint read(self) except -1:
        """Deliver a bounded number of frames. False if there were none."""
        return False

    cdef bint fetch(self, const Header* offer, const Loan* loan, char* into, bint alone) noexcept:
        """Copy from the peer's memory, if that pays. If it fails, it may have written anything."""
        return False

    cdef bint ready(self) noexcept:
        """Is there work that no descriptor would announce?"""
        return False

    cdef void arm(self, uint32_t alert) noexcept:
        """Tell the peer whom to wake. The caller fences, then looks again."""

    cdef void hush(self, bint background) noexcept:
        """Answer a bell that rang."""

    cdef int register(self, Bells bells, int action) except -1:
        """Add its descriptors to the epoll sets, or remove them."""
        return 0

    def in_transit(self):
        """How many bytes would be lost if this process ended now."""
        return 0

    def close(self):
        """Release what it holds."""
