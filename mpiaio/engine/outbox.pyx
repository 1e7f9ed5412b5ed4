"""The sending half of the protocols, for one peer.

A message goes eagerly while it is small and the peer's budget allows. Otherwise its envelope is
offered, and the payload follows once a receive has matched it. Envelopes keep their order, and
go ahead of payloads.
"""

from collections import deque

from libc.string cimport memset

from mpiaio.datatypes.overlap cimport Bounds
from mpiaio.datatypes.region cimport Block, bounds_in_memory, may_overlap, new_block
from mpiaio.engine.doorbell cimport depart, doorbell
from mpiaio.engine.operation cimport DONE, enter_engine, hide_from_collector, leave_engine, settle
from mpiaio.transport.link cimport Loan
from mpiaio.transport.system cimport fence, nanoseconds

cdef enum:
    BYTES_PER_FLUSH = 1 << 18
    LARGEST_LOAN = 16 << 20  # a fetch holds the receiver's GIL
    CREDIT_BATCH = 1 << 17  # with EAGER_LIMIT, it must stay below the smallest budget

cdef list backlog = []  # the outboxes that have a link, and frames to write
cdef Py_ssize_t loans = 0
cdef Block loan_note = new_block(sizeof(Loan))
cdef Intervals unread  # the buffers of the pending sends, other than those of collectives
cdef void* in_transit = NULL  # the Region of the frame that a link is writing now


cdef bint is_sending() noexcept:
    """Whether `protect_sends` has anything to look at."""
    return intervals_any(&unread) or in_transit != NULL


cdef int protect_sends(Region target) except -1:
    """A receive is about to write here, so let the pending sends that read it go on from copies.

    MPI forbids `Isend(a); Recv(a)`, but it works while a message is small enough to go eagerly.
    Without this, it would send the received values once the message is large.

    Gives 1 if the target overlaps a frame that this process is sending to itself. That frame's
    source can no longer be changed, so the caller must collect the payload elsewhere.
    """
    if intervals_any(&unread):
        copy_readers_of(target)
    return in_transit != NULL and may_overlap(<Region>in_transit, target)


cdef int copy_readers_of(Region target) except -1:
    cdef Bounds bounds = bounds_in_memory(target)
    cdef Interval* found = intervals_next(&unread, bounds.low, bounds.high, NULL)
    cdef Send send
    cdef Region original
    while found != NULL:
        send = <Send>found.owner
        original = send.region
        if original is not None and may_overlap(original, target):
            send.let_go()
            # Releasing the array could run Python, which a critical section must not.
            send.region.owner = original
        found = intervals_next(&unread, bounds.low, bounds.high, found)
    return 0


cdef inline bint write_frame(Link link, Header* header, Region source, int64_t offset) except -1:
    global in_transit
    in_transit = NULL if source is None else <void*>source
    try:
        return link.write(header, source, offset)
    finally:
        in_transit = NULL


cdef bint is_lending() noexcept:
    return loans > 0


cdef class Send(Operation):
    @property
    def context(self):
        return self.header.context

    @property
    def send_tag(self):
        return self.header.tag

    cdef bint offer(self, Link link) except -1:
        """Write the envelope, and where the payload is if the peer could fetch it from there."""
        global loans
        cdef Header header = self.header
        cdef Loan* loan = <Loan*>loan_note.base
        if not (link.pid and self.region.dense and EAGER_LIMIT < header.size <= LARGEST_LOAN):
            header.length = 0
            return link.write(&header, None, 0)
        loans += not self.token
        self.token = nanoseconds()
        loan[0] = Loan(<uint64_t>self.region.base, <uint64_t>&self.token, self.token)
        header.length = sizeof(Loan)
        return link.write(&header, loan_note, 0)

    cdef void end_loan(self) noexcept:
        global loans
        if self.token:
            self.token = 0
            loans -= 1
            fence()

    cdef void leave_buffer(self) noexcept:
        """Neither this process nor the peer reads the program's buffer from now on."""
        self.end_loan()
        intervals_discard(&unread, &self.memory)

    def __dealloc__(self):
        self.leave_buffer()

    cdef int conclude(self) except -1:
        self.leave_buffer()
        self.region = None
        return 0

    cpdef cancel(self):
        cdef int collecting = enter_engine()
        try:
            if self.outbox.offers.get(self.header.id) is self:
                self.outbox.signal(RECALL, self.header.id, 0)
                flush_backlog()
        finally:
            leave_engine(collecting)
        settle(False)
        depart()

    cpdef let_go(self):
        """Go on from a copy, so that the program may reuse its buffer."""
        cdef Region region = self.region
        if region is not None:
            copy = region.snapshot()
            self.leave_buffer()
            self.region = copy


cdef class Outbox:
    def __init__(self, int64_t budget):
        self.credit = budget
        self.envelopes, self.streams, self.offers = deque(), deque(), {}

    cdef inline bint is_clear(self) noexcept:
        """May a frame skip the queue? A socket could take part of it, and a loopback answer it."""
        return self.link is not None and self.link.pid and not self.backlogged

    cdef Operation send(self, Header* header, Region region, bint synchronous):
        cdef Bounds bounds
        cdef int64_t size = region.nbytes
        cdef bint eager = (
            not synchronous and size <= EAGER_LIMIT and size + ENVELOPE_COST <= self.credit
        )
        cdef bint tried = False
        self.last_id += 1
        while self.offers and self.last_id in self.offers:  # ids wrap
            self.last_id += 1
        header.id, header.size, header.length = self.last_id, size, size
        if eager:
            header.kind = EAGER
            self.credit -= size + ENVELOPE_COST
            if self.closed:
                return DONE  # it would have been buffered, and never received
            tried = self.link is not None and not self.backlogged and size <= self.link.fragment
            if tried and write_frame(self.link, header, region, 0):
                return DONE
        else:
            header.kind, header.urgent = OFFER, True
        cdef Send send = Send.__new__(Send)
        send.header, send.region, send.outbox = header[0], region, self
        if self.closed:
            return send
        hide_from_collector(send)
        if size and not header.signature:
            bounds = bounds_in_memory(region)
            intervals_add(&unread, &send.memory, <void*>send, bounds.low, bounds.high)
        if not eager:
            self.offers[header.id] = send
            if self.is_clear() and send.offer(self.link):
                return send
        if tried:
            self.stalled = send
        self.enqueue(None if tried else self.envelopes, send)
        return send

    cdef int signal(self, uint16_t kind, uint32_t id, int64_t size) except -1:
        """Send a frame that has no payload."""
        cdef Header header
        memset(&header, 0, sizeof(Header))
        header.kind, header.id, header.size, header.urgent = kind, id, size, kind != CREDIT
        if self.closed or (self.is_clear() and self.link.write(&header, None, 0)):
            return 0
        cdef Send send = Send.__new__(Send)
        send.header = header
        return self.enqueue(self.envelopes, send)

    cdef int repay(self, int64_t size) except -1:
        """An eager message from this peer has left the unmatched queue."""
        self.credit_owed += size + ENVELOPE_COST
        if self.credit_owed >= CREDIT_BATCH:
            self.signal(CREDIT, 0, self.credit_owed)
            self.credit_owed = 0
        return 0

    cdef int answered(self, uint32_t id, uint16_t answer) except -1:
        cdef Send send = self.offers.pop(id, None)
        if send is None:
            return 0  # its payload has been pushed already
        if answer == ACCEPT:
            send.header.kind = DATA
            return self.enqueue(self.streams, send)
        send.cancelled = answer == RECALLED
        send.land()
        return 0

    cdef int enqueue(self, object queue, Send send) except -1:
        if queue is not None:
            queue.append(send)
        if not self.backlogged and self.link is not None:
            self.backlogged = True
            backlog.append(self)
        return 0

    cdef bint write(self, Send send) except -1:
        """Write the next frame of `send`."""
        cdef Header header = send.header  # a loopback link changes the original
        cdef bint has_payload = header.kind == EAGER or header.kind == DATA
        cdef int64_t fragment = self.link.fragment_of(header.size) if has_payload else 0
        header.length = min(header.size - send.sent, fragment)
        if not (
            send.offer(self.link) if header.kind == OFFER
            else write_frame(self.link, &header, send.region, send.sent)
        ):
            self.stalled = send
            return False
        self.stalled = None
        send.sent += header.length
        if has_payload and send.sent == header.size:
            send.land()
        elif has_payload:
            send.header.kind = DATA
            self.streams.appendleft(send)
        return True

    cdef bint flush(self) except -1:
        """Write a bounded amount. True if anything went."""
        cdef int64_t before, written = 0
        cdef Send send
        while True:
            if self.stalled is not None:
                send = self.stalled
            elif written >= BYTES_PER_FLUSH and (self.envelopes or self.streams):
                doorbell.work_left = True
                break
            elif self.envelopes:
                send = self.envelopes.popleft()
            elif self.streams:
                send = self.streams.popleft()
            else:
                self.backlogged = False
                break
            before = send.sent
            if not self.write(send):
                break
            written += send.sent - before + ENVELOPE_COST
        return written > 0

    cdef list pending(self):
        """The sends that are not complete."""
        cdef list queued = [*self.envelopes, *self.streams, self.stalled]
        return [
            send for send in queued
            if send is not None and (<Send>send).header.kind in (EAGER, DATA)
        ] + list(self.offers.values())


cdef bint flush_backlog() except -1:
    cdef bint wrote = False
    cdef Py_ssize_t i = 0
    cdef Outbox outbox
    while i < len(backlog):
        outbox = <Outbox>backlog[i]
        if outbox.link is None:
            outbox.backlogged = False
        else:
            wrote |= outbox.flush()
        if outbox.backlogged:
            i += 1
        else:
            backlog[i] = backlog[-1]
            backlog.pop()
    return wrote
