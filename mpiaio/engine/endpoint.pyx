"""One peer: its links, what its frames mean, and its end.

When both sides connect at once there are two links. Each side writes to the first one that it
had, and reads all, so no order is lost and neither has to give way.
"""

from libc.stdint cimport int64_t, uint32_t

from mpiaio.datatypes.contents cimport clash
from mpiaio.engine.doorbell cimport add_link, depart, remove_link
from mpiaio.engine.inbox cimport SENDER_GONE, new_message
from mpiaio.engine.operation cimport Operation, enter_engine, leave_engine, settle
from mpiaio.engine.outbox cimport (
    ACCEPT, CREDIT, DATA, EAGER, FETCHED, GOODBYE, OFFER, RECALL, RECALLED, Send,
    flush_backlog,
)
from mpiaio.transport.link cimport Header, Loan

cdef bint deaths = False


cpdef bint anyone_died() noexcept:
    return deaths


cdef class Endpoint(Sink):
    def __init__(self, str job, int rank, str node, int64_t budget=1 << 18):
        self.job, self.rank, self.node = job, rank, node
        self.outbox = Outbox(budget)
        self.links, self.arriving = [], {}
        self.suspect = True

    def __repr__(self):
        return f"<rank {self.rank} of job {self.job}>"

    cdef int begin(self, const Header* header) except -1:
        cdef Message message
        self.frames_received += 1
        if header.kind == EAGER or header.kind == OFFER:
            if self.expected.stage == EXPECTING and self.meets_expectation(header):
                return 0
            self.current = new_message(header, self, self.outbox)
            if header.kind == OFFER or header.length < header.size:
                self.arriving[header.id] = self.current
            if header.kind == OFFER and header.length:
                self.lending, self.current = self.current, None
                return 0
            self.current.arrive()
        elif header.kind == DATA:
            self.current = self.arriving.get(header.id)  # none if it was recalled, then pushed
            if self.current is not None:
                self.current.prepare_target()
        elif header.kind in (ACCEPT, FETCHED, RECALLED):
            self.outbox.answered(header.id, header.kind)
        elif header.kind == CREDIT:
            self.outbox.credit += header.size
        elif header.kind == RECALL:
            message = self.arriving.get(header.id)
            if message is not None and not message.accepted and message.entries[0].queue != NULL:
                message.unqueue()
                del self.arriving[header.id]
                self.outbox.signal(RECALLED, header.id, 0)
        elif header.kind == GOODBYE:
            self.said_goodbye = True
        if header.kind == OFFER:
            self.current = None
        elif self.current is not None and not header.length:
            self.take(NULL, 0)
        return 0

    cdef bint meets_expectation(self, const Header* header) except -1:
        """Only the next envelope may, or it could overtake one that went the usual way."""
        cdef Expectation* expected = &self.expected
        if not (
            header.kind == EAGER
            and not self.has_sockets
            and header.context == expected.context
            and header.source == expected.source
            and header.tag == expected.tag
            and header.signature == expected.signature
            and header.length == header.size == self.expected_into.nbytes
            and not clash(header.contents, self.expected_into.contents)
        ):
            expected.stage = DISAPPOINTED
            return False
        self.expected_into.contents = header.contents  # as in Receive.conclude
        expected.stage = FILLING if header.length else FULFILLED
        self.outbox.repay(header.size)
        return True

    cdef int take(self, const char* data, int64_t size) except -1:
        if self.expected.stage == FILLING:
            self.expected_into.write(0, data, size)
            self.expected.stage = FULFILLED
            return 0
        cdef Message message = self.current
        if self.lending is not None:
            message, self.lending = self.lending, None
            message.loan = (<const Loan*>data)[0]
            return message.arrive()
        if message is None:
            return 0
        message.store(data, size)
        if message.complete:
            self.current = None
            if self.arriving and self.arriving.get(message.header.id) is message:  # ids wrap
                del self.arriving[message.header.id]
        return 0

    cdef char* window(self) noexcept:
        cdef Message message = self.current
        if message is None or message.target is None or not message.target.dense:
            return NULL
        return message.target.base + message.received

    cdef Region lent(self, uint32_t id):
        cdef Send send = self.outbox.offers.get(id)
        return send.region if send is not None and send.token else None

    def attach(self, Link link not None, Operation closure not None):
        cdef int collecting = enter_engine()
        try:
            link.sink, link.closure = self, closure
            self.has_sockets |= link.is_socket
            add_link(link)
            self.links.append(link)
            if self.needs_link:
                self.outbox.link = link
                self.outbox.enqueue(None, None)
                flush_backlog()
        finally:
            leave_engine(collecting)
        settle(False)
        depart()

    cdef int retire(self, Link link) except -1:
        remove_link(link)
        self.links.remove(link)
        if self.outbox.link is link:
            self.outbox.link = None
            self.severed = True
        (<Operation>link.closure).land()
        link.closure = None
        return 0

    def detach(self):
        while self.links:
            self.retire(self.links[-1])
        settle(False)

    def pending_sends(self):
        cdef int collecting = enter_engine()
        try:
            return self.outbox.pending()
        finally:
            leave_engine(collecting)

    def receives_in_progress(self):
        cdef int collecting = enter_engine()
        try:
            messages = [*self.arriving.values(), self.current]
            receives = [(<Message>message).receive for message in messages if message is not None]
        finally:
            leave_engine(collecting)
        return [receive for receive in receives if receive is not None]

    def push_offers(self):
        cdef int collecting = enter_engine()
        try:
            # An offer that is still queued must go as an envelope first.
            if self.outbox.stalled is None and not self.outbox.envelopes:
                for id in list(self.outbox.offers):
                    self.outbox.answered(id, ACCEPT)
        finally:
            leave_engine(collecting)

    def say_goodbye(self):
        self.outbox.signal(GOODBYE, 0, 0)

    @property
    def has_unsent(self):
        cdef Outbox outbox = self.outbox
        return not self.severed and bool(
            outbox.stalled or outbox.envelopes or outbox.streams or outbox.offers
        )

    @property
    def needs_link(self):
        return self.outbox.link is None and not self.severed

    def disown(self):
        global deaths
        deaths = self.gone = self.died = self.suspect = self.severed = self.outbox.closed = True
        self.outbox.link, self.outbox.credit = None, 0
        self.links.clear()

    def end(self, bint died):
        global deaths
        deaths |= died
        cdef Outbox outbox = self.outbox
        cdef int collecting = enter_engine()
        try:
            self.gone = self.suspect = self.severed = outbox.closed = True
            self.died = died
            if died:
                outbox.credit = 0
            outbox.link = None
            for message in self.arriving.values():
                (<Message>message).end(SENDER_GONE)
            if self.current is not None:
                self.current.end(SENDER_GONE)
            self.arriving.clear()
            self.current = None
            stranded = outbox.pending()
            outbox.envelopes.clear()
            outbox.streams.clear()
            outbox.offers.clear()
            outbox.stalled = None
            for send in stranded:
                (<Send>send).end_loan()
                if not died and (<Send>send).header.kind == EAGER:
                    (<Send>send).land()
        finally:
            leave_engine(collecting)
        settle(False)
        return [send for send in stranded if not (<Send>send).queued and not send.done]
