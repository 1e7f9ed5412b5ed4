"""The engine's front door: sends, receives and probes in one matching context."""

from mpiaio.datatypes.payloads cimport encode
from mpiaio.datatypes.parsing cimport region_of
from mpiaio.datatypes.region cimport may_overlap
from mpiaio.engine.doorbell cimport depart, doorbell
from mpiaio.engine.endpoint cimport EXPECTING, FULFILLED, UNUSED, Endpoint, Expectation, anyone_died
from mpiaio.engine.inbox cimport (
    INTO_BUFFER, INTO_NEW_MEMORY, MATCHED_PROBE, PROBE, Call, Message, check_unreserved, expect,
    unmatched,
)
from mpiaio.engine.matching cimport ANY, ANY_RANK
from mpiaio.engine.operation cimport DONE, enter_engine, is_settling, leave_engine, settle
from mpiaio.engine.outbox cimport EAGER_LIMIT, ENVELOPE_COST, flush_backlog
from mpiaio.engine.progress cimport advance, brief_time, poll
from mpiaio.transport.link cimport Header
from mpiaio.transport.system cimport nanoseconds

from mpiaio import constants
from mpiaio.datatypes import payloads
from mpiaio.engine import failures, faults

cdef object decode = payloads.decode
cdef int PROC_NULL = constants.PROC_NULL
cdef int64_t LARGEST_TAG = constants.LARGEST_TAG

cdef enum:
    SYNCHRONOUS_MODE = 1
    URGENT_MODE = 2
    AT_ONCE_LIMIT = 4096

STANDARD, SYNCHRONOUS, URGENT = 0, SYNCHRONOUS_MODE, URGENT_MODE

message_hooks = []


cdef Operation from_nobody(bint gives_status):
    cdef Operation operation = Operation.__new__(Operation)
    operation.source, operation.gives_status, operation.done = PROC_NULL, gives_status, True
    return operation


cdef class Channel:
    def __init__(self, uint64_t id, int rank, peers, bint observed=False):
        self.id, self.rank, self.peers, self.observed = id, rank, tuple(peers), observed
        self.suspect = True

    cdef int check(self, int64_t rank, int64_t tag, bint receiving) except -1:
        if self.peers is None:
            raise faults.null_communicator()
        if not (
            0 <= rank < len(self.peers) or rank == PROC_NULL or (receiving and rank == ANY_RANK)
        ):
            raise faults.bad_rank(rank, len(self.peers))
        if not (0 <= tag <= LARGEST_TAG or (receiving and tag == ANY)):
            raise faults.bad_tag(tag)
        return 0

    def validate(self, int64_t rank, int64_t tag, bint receiving):
        self.check(rank, tag, receiving)

    cpdef Operation send(self, buf, int64_t dest, int64_t tag, int mode=0, uint64_t signature=0):
        self.check(dest, tag, False)
        if dest == PROC_NULL:
            return DONE
        cdef Region region = region_of(buf, False)
        cdef Endpoint peer = <Endpoint?>self.peers[dest]
        cdef Operation operation
        cdef Header header
        if self.observed:
            for hook in message_hooks:
                if hook.synchronous:
                    mode = SYNCHRONOUS_MODE
        header.context, header.source, header.tag = self.id, self.rank, tag
        header.signature, header.contents = signature, region.contents
        header.urgent = mode == URGENT_MODE
        if peer.outbox.credit < EAGER_LIMIT + ENVELOPE_COST and not is_settling():
            advance()  # a process that only sends has not read its credits yet
        if not signature:
            check_unreserved(region)
        cdef int collecting = enter_engine()
        try:
            operation = peer.outbox.send(&header, region, mode == SYNCHRONOUS_MODE)
            flush_backlog()
        finally:
            leave_engine(collecting)
        if peer.outbox.link is None and not operation.done:
            failures.sending_unlinked(peer, operation)
        settle(False)
        if doorbell.work_left:
            depart()
        if self.observed:
            for hook in message_hooks:
                hook.sent(self, region, dest, tag, operation)
        return operation

    def send_object(self, obj, int64_t dest, int64_t tag, bint snapshot, int mode=0):
        return self.send(None if dest == PROC_NULL else encode(obj, snapshot), dest, tag, mode)

    cdef Receive new_receive(self, int mode, int64_t source, int64_t tag):
        cdef Receive receive = Receive.__new__(Receive)
        receive.channel, receive.context, receive.mode = self, self.id, mode
        receive.wanted_source, receive.wanted_tag = source, tag
        receive.needs_frame = True
        return receive

    cdef Operation post(self, Receive receive):
        cdef int collecting = enter_engine()
        try:
            if receive.message is None:
                receive.post()
            else:
                receive.take(receive.message)
            flush_backlog()
        finally:
            leave_engine(collecting)
        try:
            if receive.queued:
                receive.mark_done()
            elif receive.entry.queue != NULL and receive.needs_frame:
                if receive.wanted_source == ANY_RANK:
                    if self.suspect:
                        failures.examine(receive)
                elif (<Endpoint?>self.peers[receive.wanted_source]).suspect:
                    failures.examine(receive)
            settle(False)
        except BaseException:  # an interrupt: the caller never gets the receive
            receive.retract()
            raise
        if doorbell.work_left:
            depart()
        return receive

    cdef Operation post_observed(self, Receive receive):
        if receive.region is not None:
            for hook in message_hooks:
                hook.receiving(receive.region)
        self.post(receive)
        for hook in message_hooks:
            hook.posted(self, receive)
        return receive

    cpdef Operation recv(self, buf, int64_t source, int64_t tag, uint64_t signature=0):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return from_nobody(True)
        cdef Receive receive = self.new_receive(INTO_BUFFER, source, tag)
        receive.region = region_of(buf, True)
        receive.signature = signature
        receive.gives_status = True
        return self.post_observed(receive) if self.observed else self.post(receive)

    cdef bint recv_at_once(self, Region region, int source, int tag, uint64_t signature) except -1:
        """The short cut of small collectives: take a message as it arrives, with no matching.

        False if it is not the peer's next, or does not come within a moment. The caller must own
        the tag, so that no posted receive has a prior claim.
        """
        cdef Endpoint peer = <Endpoint?>self.peers[source]
        if (
            region.nbytes > AT_ONCE_LIMIT
            or peer.has_sockets
            or peer.expected.stage != UNUSED
            or is_settling()
            or unmatched.first(self.id, source, tag) is not None
        ):
            return False
        cdef int64_t deadline = 0
        peer.expected_into = region
        peer.expected = Expectation(EXPECTING, self.id, signature, source, tag)
        try:
            advance()
            while peer.expected.stage == EXPECTING:
                if not deadline:
                    deadline = nanoseconds() + brief_time() // 4
                elif nanoseconds() > deadline:
                    break
                advance()
            return peer.expected.stage == FULFILLED
        finally:
            peer.expected_into = None
            peer.expected.stage = UNUSED
            depart()

    cpdef Operation recv_payload(self, int64_t source, int64_t tag, uint64_t signature=0):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return from_nobody(False)
        cdef Receive receive = self.new_receive(INTO_NEW_MEMORY, source, tag)
        receive.signature = signature
        return self.post_observed(receive) if self.observed else self.post(receive)

    def recv_object(self, int64_t source, int64_t tag):
        cdef Operation receive = self.recv_payload(source, tag)
        receive.decode = decode
        return receive

    def sendrecv(self, Region outgoing not None, dest, sendtag, buf, source, recvtag):
        self.check(dest, sendtag, False)
        self.check(source, recvtag, True)
        if source != PROC_NULL:
            buf = region_of(buf, True)
            if may_overlap(outgoing, <Region>buf):
                outgoing = outgoing.snapshot()
        return exchange(self, self.recv(buf, source, recvtag), outgoing, dest, sendtag)

    def sendrecv_object(self, Region outgoing not None, dest, sendtag, source, recvtag):
        self.check(dest, sendtag, False)
        cdef Operation both = exchange(
            self, self.recv_payload(source, recvtag), outgoing, dest, sendtag
        )
        both.decode = decode
        return both

    def recv_for_service(self, int tag):
        cdef Receive receive = self.new_receive(INTO_NEW_MEMORY, ANY_RANK, tag)
        receive.needs_frame = False
        return self.post(receive)

    def recv_matched(self, Message message not None, Region region):
        cdef int mode = INTO_NEW_MEMORY if region is None else INTO_BUFFER
        cdef Receive receive = self.new_receive(mode, message.header.source, message.header.tag)
        receive.message = message
        if region is not None:
            receive.region, receive.gives_status = region, True
        return self.post_observed(receive) if self.observed else self.post(receive)

    def probe(self, int64_t source, int64_t tag, bint matched):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return from_nobody(not matched)
        cdef Receive receive = self.new_receive(MATCHED_PROBE if matched else PROBE, source, tag)
        receive.gives_status = not matched
        return self.post(receive)

    def probe_now(self, int64_t source, int64_t tag, bint matched):
        self.check(source, tag, True)
        poll()
        if source != PROC_NULL and unmatched.first(self.id, source, tag) is None:
            if anyone_died():
                for peer in self.peers if source == ANY_RANK else (self.peers[source],):
                    if (<Endpoint>peer).died:
                        raise faults.delivered(faults.peer_gone(peer))
            return None
        cdef Operation probe = self.probe(source, tag, matched)
        if probe.done:
            return probe
        probe.retract()  # another thread took the message
        return None

    cpdef enter(self, int tag, uint64_t signature, uint64_t contents=0):
        if self.pending_error is not None:
            error, self.pending_error = self.pending_error, None
            raise error
        expect(self, self.id, tag, Call(signature, contents))

    def abandon(self, int tag, error):
        from mpiaio.engine.abandonment import abandon  # which sends on channels itself

        abandon(self, tag, error)


NULL_CHANNEL = Channel.__new__(Channel)


cdef class Exchange(Operation):
    """A receive and a send as one operation, with the receive's result."""

    cdef readonly Operation receive, send

    cdef int resume(self, Operation child) except -1:
        cdef Operation receive = self.receive
        if receive.done and self.send.done:
            self.source, self.tag, self.nbytes = receive.source, receive.tag, receive.nbytes
            self.cancelled = receive.cancelled
            self.error = receive.error if receive.error is not None else self.send.error
            self.finish(receive.value)
        return 0

    cdef int consume(self) except -1:
        self.consumed = True
        return self.receive.consume()

    cpdef cancel(self):
        self.receive.cancel()

    cpdef bint retract(self) except -1:
        self.cancelled = self.receive.retract()
        return self.cancelled


cdef Operation exchange(Channel channel, Operation receive, Region outgoing, dest, tag):
    cdef Exchange both = Exchange.__new__(Exchange)
    try:
        both.send = channel.send(outgoing, dest, tag)
    except BaseException:
        receive.retract()
        raise
    both.receive, both.gives_status = receive, receive.gives_status
    if not receive.done:
        receive.report_to(both)
    if not both.send.done:
        both.send.report_to(both)
    both.resume(None)
    return both
