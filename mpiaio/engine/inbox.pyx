"""The receiving half of the protocols: messages, receives, and how they meet and part again."""

from collections import deque

cimport cython

from mpiaio.datatypes.contents cimport clash
from mpiaio.datatypes.overlap cimport Bounds
from mpiaio.datatypes.region cimport bounds_in_memory, new_block, surely_overlaps
from mpiaio.engine.doorbell cimport depart, doorbell
from mpiaio.engine.matching cimport ANY, ANY_RANK
from mpiaio.engine.operation cimport enter_engine, hide_from_collector, leave_engine, settle
from mpiaio.engine.outbox cimport (
    ACCEPT, EAGER, Intervals, flush_backlog, intervals_add, intervals_any, intervals_discard,
    intervals_next, is_sending, protect_sends,
)

from mpiaio.engine import faults, signatures

cdef Table posted = Table()
cdef Table probes = Table()
unmatched = Table()
on_loan = deque()  # matched messages whose senders wait for an answer: see fetching.pyx
cdef Intervals reserved  # the buffers of receive requests that the program has not seen complete
cdef uint64_t counter = 0  # orders receives, and orders messages

# The collectives that this process began most recently, hashed by context and tag.
cdef enum:
    REMEMBERED = 256

cdef struct RecentCall:
    uint64_t context
    int tag
    Call call

cdef RecentCall[REMEMBERED] calls
cdef list call_channels = [None] * REMEMBERED
cdef uint64_t calls_begun = 0


cdef inline size_t call_index(uint64_t context, int tag) noexcept:
    return (context + (context >> 8) + <uint64_t>tag) % REMEMBERED


cdef inline Call* remembered(uint64_t context, int tag) noexcept:
    cdef RecentCall* recent = &calls[call_index(context, tag)]
    if recent.call.signature and recent.context == context and recent.tag == tag:
        return &recent.call
    return NULL


cdef object other_call(object channel, Call ours, const Header* theirs):
    """The error for a message of another collective than this rank's."""
    return signatures.mismatch(
        channel, theirs.source, ours.signature, theirs.signature, ours.contents, theirs.contents
    )


cdef int check_unreserved(Region source) except -1:
    """Refuse to send what a receive has overwritten without the program's knowledge.

    In `Irecv(a); Isend(a)` the program means the old values, and they are gone if the message came
    early. If it comes later, `protect_sends` keeps them.
    """
    if not intervals_any(&reserved):
        return 0
    cdef Bounds bounds = bounds_in_memory(source)
    cdef Interval* found = intervals_next(&reserved, bounds.low, bounds.high, NULL)
    while found != NULL:
        if (<Receive>found.owner).has_overwritten(source):
            raise faults.overwritten((<Receive>found.owner).source)
        found = intervals_next(&reserved, bounds.low, bounds.high, found)
    return 0


cdef Message new_message(const Header* header, object sender, Outbox outbox):
    global counter
    cdef Message message = Message.__new__(Message)
    counter += 1
    message.header, message.arrival = header[0], counter
    message.sender, message.outbox = sender, outbox
    message.accepted = message.on_credit = header.kind == EAGER
    return message


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Message:
    @property
    def envelope(self):
        return self.header.context, self.header.source, self.header.tag, self.header.size

    @property
    def signature(self):
        return self.header.signature

    cdef int arrive(self) except -1:
        self.match_or_queue()
        if self.receive is not None or not self.header.signature:
            return 0
        cdef Call* call = remembered(self.header.context, self.header.tag)
        cdef StrayCall stray
        if call != NULL and call.signature != self.header.signature:
            stray = StrayCall.__new__(StrayCall)
            stray.channel = call_channels[call_index(self.header.context, self.header.tag)]
            stray.ours, stray.message = call[0], self
            stray.land()
        return 0

    cdef int match_or_queue(self) except -1:
        cdef Header* header = &self.header
        cdef Receive receive = posted.first_accepting(header.context, header.source, header.tag)
        cdef int wild
        if receive is not None:
            receive.unpost()
            return receive.take(self)
        for wild in range(4):
            unmatched.add(
                &self.entries[wild], self, self.arrival, header.context,
                ANY_RANK if wild & 1 else header.source, ANY if wild & 2 else header.tag,
            )
        while True:
            receive = probes.first_accepting(header.context, header.source, header.tag)
            if receive is None:
                return 0
            receive.unpost()
            receive.take(self)

    cdef void unqueue(self) noexcept:
        cdef int wild
        if self.entries[0].queue != NULL:
            for wild in range(4):
                unmatched.remove(&self.entries[wild])

    cdef int hold(self) except -1:
        """Keep the payload in memory of its own, with what has come so far."""
        if self.storage is None and not self.fault:
            try:
                self.storage = new_block(self.header.size)
            except MemoryError:
                self.fault = OUT_OF_MEMORY
            else:
                if self.received:
                    self.target.read(0, self.storage.base, self.received)
        self.target = self.storage
        return 0

    cdef int prepare_target(self) except -1:
        """Call this before a frame or a fetch writes to the target: a send may have begun since."""
        if not is_sending() or self.target is None or self.target is self.storage:
            return 0
        try:
            if protect_sends(self.target):
                self.hold()
        except MemoryError:
            self.fault, self.target = OUT_OF_MEMORY, None
        return 0

    cdef int store(self, const char* data, int64_t size) except -1:
        self.accepted = True  # a sender that exits does not wait to be asked
        if self.target is None and size:
            self.hold()
        if self.target is not None and data != NULL:
            self.target.write(self.received, data, size)
        self.received += size
        if self.received == self.header.size:
            self.end(0)
        return 0

    cdef void end(self, int fault) noexcept:
        self.complete = True
        self.fault = self.fault or fault
        if self.receive is not None:
            self.receive.land()
            self.receive = None


cdef class StrayCall(Operation):
    """A message of another collective than the one that this process began in its position."""

    cdef object channel
    cdef Call ours
    cdef Message message

    cdef int conclude(self) except -1:
        cdef Header* theirs = &self.message.header
        if remembered(theirs.context, theirs.tag) != NULL:  # else it was abandoned meanwhile
            error = other_call(self.channel, self.ours, theirs)
            signatures.stray_call(self.channel, theirs.tag, error)
        return 0


cdef int expect(object channel, uint64_t context, int tag, Call call) except -1:
    """Note the collective that begins, and raise if a peer has begun another."""
    global calls_begun
    calls_begun += 1
    cdef size_t index = call_index(context, tag)
    replaced = call_channels[index]  # released last, when both records agree again
    calls[index] = RecentCall(context, tag, call)
    call_channels[index] = channel
    cdef Message early = unmatched.first(context, ANY_RANK, tag)
    cdef Entry* entry = &early.entries[1] if early is not None else NULL
    while entry != NULL:
        early = <Message>entry.owner
        if early.header.signature and early.header.signature != call.signature:
            raise other_call(channel, call, &early.header)
        entry = entry.next
    del replaced
    return 0


def forget_call(uint64_t context, int tag):
    cdef Call* call = remembered(context, tag)
    if call != NULL:
        call.signature = 0


def collectives_begun():
    return calls_begun


def recent_calls():
    cdef dict found = {}
    cdef RecentCall recent
    for index in range(REMEMBERED):
        recent, channel = calls[index], call_channels[index]
        if recent.call.signature:
            found[recent.context, recent.tag] = channel, recent.call.signature
    return found


def waiting_collectives():
    return {
        ((<Receive>receive).context, (<Receive>receive).wanted_tag)
        for receive in posted_receives()
        if (<Receive>receive).signature
    }


cdef class Receive(Operation):
    cdef int post(self) except -1:
        global counter
        cdef Message message = unmatched.first(self.context, self.wanted_source, self.wanted_tag)
        if message is not None:
            if self.mode != PROBE:
                message.unqueue()
            return self.take(message)
        counter += 1
        hide_from_collector(self)
        return (probes if self.mode == PROBE else posted).add(
            &self.entry, self, counter, self.context, self.wanted_source, self.wanted_tag
        )

    cdef bint unpost(self) noexcept:
        if self.entry.queue == NULL:
            return False
        (probes if self.mode == PROBE else posted).remove(&self.entry)
        return True

    cdef int take(self, Message message) except -1:
        cdef Header* header = &message.header
        self.source, self.tag, self.nbytes = header.source, header.tag, header.size
        self.sender = message.sender
        if self.mode != PROBE:
            self.message = message
        if self.mode == PROBE or self.mode == MATCHED_PROBE:
            self.land()
            return 0
        if message.on_credit:
            message.on_credit = False
            message.outbox.repay(header.size)
        # A message that is too long, or not the expected one, is held whole: a cancel loses none
        # of it. So is one that has begun to arrive, since its pieces need not be aligned any more.
        if (
            self.mode == INTO_NEW_MEMORY
            or header.size > self.region.nbytes
            or (self.signature and header.signature != self.signature)
            or clash(header.contents, self.region.contents)
        ):
            message.hold()
        elif message.storage is None:
            message.target = self.region
            message.prepare_target()
        if message.complete:
            self.land()
            return 0
        message.receive = self
        if message.accepted:
            return 0
        message.accepted = True
        if not (message.loan.token and message.target is not None and message.target.dense):
            return message.outbox.signal(ACCEPT, header.id, 0)
        on_loan.append(message)
        doorbell.work_left = True
        return 0

    cdef int conclude(self) except -1:
        cdef Message message = self.message
        if message is None:
            return 0
        if self.mode == MATCHED_PROBE:
            self.value = message
            return 0
        cdef Header* theirs = &message.header
        cdef uint64_t contents = 0 if self.region is None else self.region.contents
        cdef int64_t size = theirs.size
        if message.fault == SENDER_GONE:
            raise faults.peer_gone(message.sender)
        if message.fault == OUT_OF_MEMORY:
            raise faults.out_of_memory(size)
        if self.signature and theirs.signature != self.signature:
            raise other_call(self.channel, Call(self.signature, contents), theirs)
        if self.mode == INTO_NEW_MEMORY:
            self.value = message.storage
            return 0
        if size and clash(theirs.contents, contents):
            self.nbytes = 0
            signatures.check_contents(self.channel, self.source, contents, theirs.contents)
        self.nbytes = min(size, self.region.nbytes)
        if message.storage is not None and self.nbytes:
            protect_sends(self.region)
            self.region.write(0, message.storage.base, self.nbytes)
        if size > self.nbytes:
            raise faults.truncated(size, self.nbytes, self.source, self.tag)
        if self.signature and size:
            # A collective may pass these bytes on, and the next rank must hear what they are.
            self.region.contents = theirs.contents
        return 0

    cdef void reserve_buffer(self) noexcept:
        cdef Bounds bounds
        if self.region is not None and self.memory.owner == NULL:
            bounds = bounds_in_memory(self.region)
            intervals_add(&reserved, &self.memory, <void*>self, bounds.low, bounds.high)

    cpdef release_buffer(self):
        intervals_discard(&reserved, &self.memory)

    def __dealloc__(self):
        intervals_discard(&reserved, &self.memory)

    cdef bint has_overwritten(self, Region other) noexcept:
        cdef Message message = self.message
        if message is None or self.region is None or self.consumed or self.error is not None:
            return False
        if not (self.done or (message.received and message.target is self.region)):
            return False
        return surely_overlaps(self.region, min(self.nbytes, self.region.nbytes), other)

    cdef int consume(self) except -1:
        intervals_discard(&reserved, &self.memory)
        self.consumed = True
        self.message = None
        self.region = None
        return 0

    cdef int give_back(self, bint keep_payload) except -1:
        cdef Message message = self.message
        self.message = message.receive = None
        if not keep_payload:
            message.fault, message.target = SENDER_GONE, None
            return 0
        if message.target is not None:
            message.hold()
        message.match_or_queue()
        return flush_backlog()

    cpdef bint retract(self) except -1:
        if self.cancelled or self.consumed:
            return self.cancelled
        cdef int collecting = enter_engine()
        try:
            if not self.unpost() and self.message is not None:
                self.give_back(True)
            self.cancelled = True
            self.source, self.tag, self.nbytes = ANY_RANK, ANY, 0
        finally:
            leave_engine(collecting)
        self.error = None
        self.finish()
        settle(False)
        depart()
        return True

    cpdef cancel(self):
        if self.is_posted:
            self.retract()

    @property
    def is_posted(self):
        return self.entry.queue != NULL

    @property
    def is_service(self):
        return not self.needs_frame

    def refuse(self, error):
        if self.unpost():
            self.fail(error)

    def discard(self, error):
        if not self.unpost() and self.message is not None and not self.done:
            self.give_back(False)
        self.fail(error)


def posted_receives():
    cdef int collecting = enter_engine()
    try:
        return posted.owners() + probes.owners()
    finally:
        leave_engine(collecting)


def unmatched_messages():
    cdef int collecting = enter_engine()
    try:
        by_arrival = {(<Message>message).arrival: message for message in unmatched.owners()}
    finally:
        leave_engine(collecting)
    return [by_arrival[arrival] for arrival in sorted(by_arrival)]


def reset():
    """In a forked child: forget the parent's receives and messages."""
    global posted, probes, unmatched
    posted, probes, unmatched = Table(), Table(), Table()
    on_loan.clear()
    for index in range(REMEMBERED):
        calls[index].call.signature = 0
