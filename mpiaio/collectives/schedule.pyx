"""Runs a plan. It knows no algorithm: it only posts, waits, copies and combines as it is told."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t

from mpiaio.datatypes.contents cimport clash
from mpiaio.datatypes.kernels cimport Reduction
from mpiaio.datatypes.overlap cimport Bounds
from mpiaio.datatypes.region cimport Region, bounds_in_memory, copy, may_overlap
from mpiaio.engine.channel cimport Channel
from mpiaio.engine.inbox cimport Receive
from mpiaio.engine.operation cimport DONE, Operation
from mpiaio.engine.outbox cimport protect_sends
from mpiaio.engine.progress cimport wait_or_retract

from warnings import warn

from mpiaio import errors
from mpiaio.collectives import signatures
from mpiaio.engine import failures, faults
from mpiaio.engine.operation import later
from mpiaio.engine.signatures import check_contents

cdef int USER_OP = signatures.USER_OP, NO_ROOT = signatures.NO_ROOT
cdef dict doomed = failures.doomed

cdef enum:
    TAG_MASK = 0x7FFFFFFF
    HEAVY = 1 << 16  # more bytes than a nonblocking call should copy before it returns

cpdef enum Action:
    SEND, RECEIVE, ABSORB, WAIT, WAIT_FOR_RECEIVES, COPY, COMBINE, SCRATCH, ITEMS, BYTES, RELEASE

cdef struct Step:
    Action action
    int slot, peer, operand, other, start, stop, pieces


@cython.final
cdef class Program:
    cdef readonly str name
    cdef Step* steps
    cdef Py_ssize_t length, last_message
    cdef list temporaries
    cdef uint64_t signature
    cdef bint exact, objects

    def __init__(self, name, steps, temporaries, signature, exact, objects):
        self.name, self.signature, self.exact, self.objects = name, signature, exact, objects
        self.temporaries = [None] * temporaries
        self.steps = <Step*>PyMem_Malloc(len(steps) * sizeof(Step))
        if self.steps == NULL:
            raise MemoryError
        for action, slot, peer, operand, other, start, stop, pieces in steps:
            self.steps[self.length] = Step(action, slot, peer, operand, other, start, stop, pieces)
            if self.steps[self.length].action in (SEND, RECEIVE, ABSORB):
                self.last_message = self.length
            self.length += 1

    def __dealloc__(self):
        PyMem_Free(self.steps)


cdef class Sequencer:
    cdef readonly Channel channel
    cdef public object plans
    cdef int64_t places
    # The plan that `prepare` found last: a loop's calls are spared a key and its hash.
    cdef Program recent
    cdef object recent_call
    cdef int recent_root, recent_op
    cdef int64_t recent_nbytes

    def __init__(self, id, rank, peers):
        self.channel = Channel(id, rank, peers)

    cdef Program program_for(self, call, int root, int64_t nbytes, int op):
        cdef Program program = self.recent
        if not (
            call is self.recent_call
            and root == self.recent_root
            and op == self.recent_op
            and nbytes == self.recent_nbytes
        ):
            program = self.plans[call, root, (<object>nbytes).bit_length(), op]
            self.recent, self.recent_call, self.recent_root = program, call, root
            self.recent_op, self.recent_nbytes = op, nbytes
        return program

    def prepare(
        self, call, tuple slots not None, int root, Reduction reduction=None, bint in_place=True
    ):
        cdef int op = 0 if reduction is None else reduction.code or USER_OP + reduction.commutative
        cdef Program program = self.program_for(call, root, (<Region?>slots[0]).nbytes, op)
        cdef Schedule schedule = Schedule.__new__(Schedule)
        schedule.bind(self, program, slots, reduction)
        return schedule if in_place else schedule.writes(1, 2)

    def prepare_blocks(
        self, call, list slots not None, int root, int64_t nbytes, Py_ssize_t first_output,
        Py_ssize_t outputs,
    ):
        cdef Schedule schedule = Schedule.__new__(Schedule)
        schedule.bind(self, self.program_for(call, root, nbytes, 0), slots, None)
        return schedule.writes(first_output, first_output + outputs)

    def refuse(self, error):
        cdef int tag = self.places & TAG_MASK
        self.places += 1
        self.channel.abandon(tag, error)
        return error

    def pass_token(self, call, Region token not None):
        cdef Program program = self.program_for(call, NO_ROOT, 0, 0)
        cdef int tag = self.enter(program.signature) & TAG_MASK
        cdef Step* step = program.steps
        cdef Step* end = step + program.length
        cdef Operation sent = DONE
        cdef Schedule schedule
        try:
            while step < end and sent is DONE:
                if step.action == SEND:
                    sent = self.channel.send(token, step.peer, tag, 0, program.signature)
                elif step.action != WAIT and not (
                    step[1].action == WAIT
                    and self.channel.recv_at_once(token, step.peer, tag, program.signature)
                ):
                    break
                step += 1
            if step == end:
                return
            schedule = Schedule(self, program, (token,))
            schedule.place, schedule.position = tag, step - program.steps
            schedule.track(sent)
        except BaseException as error:
            self.channel.abandon(tag, error)
            faults.delivered(error)
            raise
        schedule.go_on(None)
        wait_or_retract(schedule)
        schedule.result()

    cpdef int64_t enter(self, uint64_t signature) except -1:
        cdef int64_t place = self.places
        self.places += 1
        try:
            self.channel.enter(place & TAG_MASK, signature)
        except BaseException as error:
            self.channel.abandon(place & TAG_MASK, error)
            raise
        return place


cdef class UnreadError:
    """Warns if it is dropped with its text."""

    cdef str text

    def __init__(self, text):
        self.text = text

    def __del__(self):
        if self.text is not None:
            warn(self.text, RuntimeWarning)


@cython.final
cdef class Schedule(Operation):
    cdef readonly Program program
    cdef readonly Sequencer team
    cdef readonly int place
    cdef list slots
    cdef list aliased  # the slots of inputs that share memory with an output
    cdef object reduction, failure
    cdef UnreadError unread
    cdef Region incoming  # what the current ABSORB has yet to combine
    cdef Py_ssize_t position, pending, pending_receives
    cdef bint running, at_call, absorbing

    def __init__(self, Sequencer team not None, Program program not None, slots, reduction=None):
        self.bind(team, program, slots, reduction)

    cdef int bind(self, Sequencer team, Program program, slots, reduction) except -1:
        self.team, self.program, self.reduction = team, program, reduction
        self.slots = [*slots, *program.temporaries]
        self.needs_frame = True
        return 0

    cpdef Schedule writes(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t slot, output, given = len(self.slots) - len(self.program.temporaries)
        cdef Bounds bounds, outputs = Bounds(INT64_MAX, INT64_MIN)
        cdef Region region
        for output in range(start, stop):
            bounds = bounds_in_memory(<Region?>self.slots[output])
            outputs = Bounds(min(outputs.low, bounds.low), max(outputs.high, bounds.high))
        for slot in range(given):
            region = self.slots[slot]
            if region is None or start <= slot < stop:
                continue
            bounds = bounds_in_memory(region)
            if bounds.high <= outputs.low or outputs.high <= bounds.low:
                continue
            for output in range(start, stop):
                if may_overlap(region, <Region>self.slots[output]):
                    self.aliased = self.aliased or []
                    self.aliased.append(slot)
                    break
        return self

    def start(self):
        if self.aliased is not None:
            for slot in self.aliased:
                self.slots[slot] = (<Region>self.slots[slot]).snapshot()
        self.place = self.team.places & TAG_MASK
        self.team.places += 1
        self.at_call = True
        self.run()
        self.at_call = False
        return self

    def repeat(self, team):
        given = len(self.slots) - len(self.program.temporaries)
        cdef Schedule again = Schedule(team, self.program, self.slots[:given], self.reduction)
        again.aliased = self.aliased
        return again.start()

    cdef int consume(self) except -1:
        self.consumed = True
        if self.unread is not None:
            self.unread.text = None
        return 0

    cdef int resume(self, Operation child) except -1:
        fault = self.fault_of(child)
        self.pending -= 1
        self.pending_receives -= type(child) is Receive
        return self.go_on(fault)

    cdef int heed_mismatch(self) except -1:
        """One that came to light while nothing was posted has had no receive to fail."""
        verdict = doomed.get((self.team.channel.id, self.place))
        if verdict is None:
            return 0
        fault, self.team.channel.pending_error = self.team.channel.pending_error, None
        return self.go_on(errors.MPIError(*verdict) if fault is None else fault)

    cdef int go_on(self, fault) except -1:
        if self.failure is None:
            self.failure = fault
        # Posting, and a user's operation, let other completions in. The running loop sees them.
        if not self.running and not self.done:
            self.at_call = False
            self.run()
        return 0

    cdef uint64_t common_contents(self) except? 0:
        """What all ranks' buffers hold, in a broadcast or a reduction. Otherwise 0."""
        return (<Region?>self.slots[0]).contents if self.program.exact and self.slots else 0

    cdef int run(self) except -1:
        self.running = True
        try:
            if self.at_call:
                self.team.channel.enter(self.place, self.program.signature, self.common_contents())
            while self.failure is None and self.position < self.program.length:
                if self.perform(&self.program.steps[self.position]):
                    self.position += 1
                elif self.failure is None:
                    # Only steps that other ranks depend on are worth waking a thread for.
                    if self.position < self.program.last_message:
                        self.leave_unattended()
                    self.running = False
                    return self.heed_mismatch() if doomed else 0
        except BaseException as error:
            self.give_up(error)
            if not isinstance(error, Exception):
                raise
            return 0
        if self.failure is not None:
            return self.give_up(self.failure)
        value = None
        if self.program.objects:
            given = len(self.slots) - len(self.program.temporaries)
            value = [self.content(slot) for slot in range(given)]
        self.slots = self.reduction = None
        self.finish(value)
        return 0

    cdef int give_up(self, error) except -1:
        self.slots = self.reduction = self.incoming = None
        if (self.team.channel.id, self.place) in doomed:  # this call reports it, not the next
            found, self.team.channel.pending_error = self.team.channel.pending_error, None
            if found is not None and isinstance(error, errors.MPIError):
                error = found  # a refused receive's copy of it would not doom the peers' calls
        if isinstance(error, Exception):  # anything else is raised at once
            self.unread = UnreadError(f"{self.program.name} failed, and nobody waited: {error}")
        try:
            self.team.channel.abandon(self.place, error)
        finally:
            self.fail(error)
        return 0

    cdef bint perform(self, Step* step) except -1:
        """Take a step. False means that it must be tried again after a completion."""
        if step.action == WAIT:
            return not self.pending
        elif step.action == WAIT_FOR_RECEIVES:
            return not self.pending_receives
        elif self.program.objects:
            return self.perform_on_objects(step)
        elif step.action == SEND:
            self.send(self.slots[step.slot], step.peer)
        elif step.action == RECEIVE:
            if not self.received_at_once(step):
                self.receive(self.slots[step.slot], step.peer)
        elif step.action == ABSORB:
            return self.absorb(step)
        elif step.action == COMBINE:
            return self.combine(self.slots[step.operand], self.slots[step.other], step.slot)
        elif step.action == COPY:
            return self.copy(self.slots[step.operand], self.slots[step.slot])
        else:
            self.slots[step.slot] = derive(step, self.slots[step.operand])
        return True

    cdef bint perform_on_objects(self, Step* step) except -1:
        if step.action == SEND:
            content = self.content(step.slot)
            if type(content) is tuple:
                self.slots[step.slot] = content = self.reduction(content)
            self.send(content, step.peer)
        elif step.action == RECEIVE:
            self.slots[step.slot] = self.receive(None, step.peer)
        elif step.action == COMBINE:
            self.slots[step.slot] = self.content(step.operand), self.content(step.other)
        elif step.action == COPY:
            self.slots[step.slot] = self.content(step.operand)
        return True

    cdef object content(self, int slot):
        """A slot of objects, in which a receive stands for its payload."""
        content = self.slots[slot]
        return (<Receive>content).value if type(content) is Receive else content

    cdef int send(self, region, int peer) except -1:
        cdef Channel channel = self.team.channel
        return self.track(channel.send(region, peer, self.place, 0, self.program.signature))

    cdef bint received_at_once(self, Step* step) except -1:
        if self.pending_receives or step[1].action != WAIT:  # every plan ends in a WAIT
            return False
        region = <Region?>self.slots[step.slot]
        protect_sends(region)
        return self.team.channel.recv_at_once(region, step.peer, self.place, self.program.signature)

    cdef Operation receive(self, region, int peer):
        cdef Channel channel = self.team.channel
        cdef Operation receive
        if region is None:
            receive = channel.recv_payload(peer, self.place, self.program.signature)
        else:
            receive = channel.recv(region, peer, self.place, self.program.signature)
        self.track(receive)
        return receive

    cdef int track(self, Operation child) except -1:
        if child.done:
            fault = self.fault_of(child)
            if fault is not None:
                raise fault
            return 0
        self.pending += 1
        self.pending_receives += type(child) is Receive
        return child.report_to(self)

    cdef object fault_of(self, Operation child):
        if child.error is None and self.program.exact and type(child) is Receive:
            if child.nbytes < (<Receive>child).region.nbytes:
                return self.misfit(f"rank {child.source}", child.nbytes, (<Receive>child).region)
        return child.error

    cdef object misfit(self, sender, nbytes, Region room):
        detail = f"{sender} gave {self.program.name} {nbytes} bytes, for a buffer of {room.nbytes}"
        return errors.MPIError(errors.ERR_TRUNCATE, detail)

    cdef bint absorb(self, Step* step) except -1:
        cdef Region operand = self.slots[step.operand]
        if not self.absorbing:
            self.absorbing = True
            protect_sends(<Region?>self.slots[step.slot])
            into = (<Reduction>self.reduction).combining_region(
                operand, self.slots[step.slot], step.other
            )
            if into is None:
                self.incoming = into = operand.scratch(operand.count)
            self.receive(into, step.peer)
        if self.pending_receives or self.failure is not None:
            return False
        if self.incoming is not None:
            left, right = (self.incoming, operand) if step.other else (operand, self.incoming)
            if not self.combine(left, right, step.slot):
                return False
        self.incoming, self.absorbing = None, False
        return True

    cdef bint combine(self, Region left, Region right, int out) except -1:
        if self.at_call and left.nbytes > HEAVY:
            return self.postpone()
        protect_sends(<Region?>self.slots[out])
        (<Reduction>self.reduction).apply(left, right, self.slots[out])
        return True

    cdef bint copy(self, Region source, Region target) except -1:
        if source is target:
            return True
        if source.nbytes and clash(source.contents, target.contents):
            channel = self.team.channel
            check_contents(channel, channel.rank, target.contents, source.contents)
        if source.nbytes > target.nbytes:
            raise self.misfit("this rank", source.nbytes, target)
        if self.at_call and source.nbytes > HEAVY:
            return self.postpone()
        protect_sends(target)
        copy(source, target)
        return True

    cdef bint postpone(self) except -1:
        """Go on once somebody drives the engine."""
        cdef Operation turn = later()
        self.track(turn)
        if turn.done:  # another thread has, already
            self.at_call = False
            return self.perform(&self.program.steps[self.position])
        return False


cdef object derive(Step* step, Region whole):
    """The region for a temporary slot."""
    if step.action == RELEASE:
        return None
    if step.action == SCRATCH:
        return whole.scratch(whole.count * step.pieces)
    cdef int64_t total = whole.count if step.action == ITEMS else whole.nbytes
    cdef int64_t start = total * step.start // step.pieces, stop = total * step.stop // step.pieces
    if step.action == ITEMS:
        return whole.slice(start, stop - start)
    return whole.part(start, stop - start)
