"""Collective calls as schedules for the core, and the steps of those that need Python."""

NO_ROOT = constants.UNDEFINED  # which differs from ROOT and PROC_NULL


# How a call's signature gives its operation. The codes between these are the predefined operations.
cpdef enum:
    NO_OP = 0
    USER_OP = 254  # and one more if it commutes


cpdef enum Action:
    SEND = core.STEP_SEND
    RECEIVE = core.STEP_RECEIVE
    RECEIVE_REDUCE = core.STEP_RECEIVE_REDUCE
    WAIT = core.STEP_WAIT
    WAIT_FOR_RECEIVES = core.STEP_WAIT_FOR_RECEIVES
    COPY = core.STEP_COPY
    REDUCE = core.STEP_REDUCE
    SCRATCH = core.STEP_SCRATCH
    ITEMS = core.STEP_ITEMS
    BYTES = core.STEP_BYTES
    RELEASE = core.STEP_RELEASE


@cython.final
cdef class Schedule:
    cdef readonly str name
    cdef bytes encoded_name
    cdef core.Schedule core_schedule
    cdef set destinations  # its first run connects to these ranks
    cdef bint has_run

    def __cinit__(self, str name not None, steps, temporaries, signature, idle, exact, objects):
        self.name, self.encoded_name, self.destinations = name, name.encode(), set()
        cdef core.Step* step = <core.Step*>PyMem_Malloc(len(steps) * sizeof(core.Step))
        if step == NULL:
            raise MemoryError
        self.core_schedule = core.Schedule(
            self.encoded_name, step, len(steps), 0, temporaries, signature, idle, exact, objects
        )
        for action, slot, peer, operand, other, start, stop, pieces in steps:
            step[0] = core.Step(action, slot, peer, operand, other, start, stop, pieces)
            if step.action == core.STEP_SEND:
                self.destinations.add(peer)
            if step.action in (core.STEP_SEND, core.STEP_RECEIVE, core.STEP_RECEIVE_REDUCE):
                self.core_schedule.last_message = step - self.core_schedule.steps
            step += 1

    def __dealloc__(self):
        PyMem_Free(self.core_schedule.steps)


cdef class CollectiveContextBase:
    cdef readonly Context context
    cdef public object schedules
    # The schedule that was looked up last, so that a loop of equal calls builds and hashes no key.
    cdef Schedule recent
    cdef object recent_call
    cdef int recent_root, recent_op
    cdef int64_t recent_nbytes

    def __init__(self, id, rank, peers):
        self.context = Context(id, rank, peers)

    @cython.final
    cdef inline Schedule schedule_for(self, call, int root, int64_t nbytes, int op):
        cdef Schedule schedule
        with cython.critical_section(self):
            if (
                call is self.recent_call
                and root == self.recent_root
                and op == self.recent_op
                and nbytes == self.recent_nbytes
            ):
                return self.recent
        schedule = self.schedules[call, root, (<object>nbytes).bit_length(), op]
        with cython.critical_section(self):
            self.recent, self.recent_call, self.recent_root = schedule, call, root
            self.recent_op, self.recent_nbytes = op, nbytes
        return schedule

    def prepare_in_place(self, call, BufferDescriptor values not None, Reduction reduction):
        return self.prepare(call, (values, values), NO_ROOT, reduction, True)

    @cython.final
    cdef ScheduleRun prepare(self, call, tuple slots, int root, Reduction reduction, bint in_place):
        """A call on buffers of the first slot's size. Unless it is in place, it writes slot 1."""
        cdef int op = 0 if reduction is None else reduction.code or USER_OP + reduction.commutative
        cdef Schedule schedule = self.schedule_for(
            call, root, (<BufferDescriptor?>slots[0]).nbytes, op
        )
        cdef ScheduleRun run = new_schedule_run(self, schedule, slots, reduction)
        return run if in_place else run.writes(1, 2)

    @cython.final
    cdef ScheduleRun prepare_blocks(
        self, call, list slots, int root, int64_t nbytes, Py_ssize_t first_output,
        Py_ssize_t outputs,
    ):
        """A call that moves blocks. `nbytes` is a size that all ranks agree on, or 0."""
        cdef Schedule schedule = self.schedule_for(call, root, nbytes, 0)
        cdef ScheduleRun run = new_schedule_run(self, schedule, tuple(slots), None)
        return run.writes(first_output, first_output + outputs)

    def abort(self, error):
        cdef core.Failure* failure = failure_of(error)
        core.collective_abort(self.context.core_context, failure)
        core.failure_release(failure)
        dispatch(False)
        return error

    def take_sequence_number(self, uint64_t signature):
        cdef int64_t sequence
        error = take_error(
            core.collective_skip(
                self.context.core_context, core.Call(signature, 0, False), &sequence
            )
        )
        dispatch(False)
        if error is not None:
            raise error
        return sequence


cdef inline CollectiveContextBase usable(coll):
    if not isinstance(coll, CollectiveContextBase):
        coll.context  # what a null communicator has in its place raises the error
    return <CollectiveContextBase?>coll


cdef class UnreadError:
    """Warns of a failed collective when it is dropped, unless `text` was cleared by a reader."""

    cdef str text

    def __init__(self, text):
        self.text = text

    def __del__(self):
        if self.text is not None:
            warn(self.text, RuntimeWarning)


cdef inline core.Bounds bounds_of(BufferDescriptor desc) noexcept:
    cdef core.Buffer buffer = core_buffer_of(desc)
    return core.buffer_bounds(&buffer)


cdef inline void fill_slot(core.Slot* slot, BufferDescriptor desc) noexcept:
    slot.buffer, slot.count = core_buffer_of(desc), desc.count
    slot.content, slot.deferred = <void*>desc, False


cdef object content_of(const core.Slot* slot):
    """What a slot of objects holds: a pickle, a pair of such contents to be reduced, or None."""
    if slot.content != NULL:
        return <object>slot.content
    return None if slot.storage == NULL else block_in(slot.storage)


cdef inline ScheduleRun new_schedule_run(
    CollectiveContextBase coll, Schedule schedule, tuple slots, reduction
):
    cdef ScheduleRun run = ScheduleRun.__new__(ScheduleRun)
    run.coll, run.schedule = coll, schedule
    run.slots, run.reduction = slots, reduction
    return run


@cython.final
@cython.no_gc_clear
cdef class ScheduleRun(CoreOperation):
    cdef readonly Schedule schedule
    cdef readonly CollectiveContextBase coll
    cdef tuple slots
    cdef list aliased  # the slots of inputs that share memory with an output
    cdef list made  # contents that were put into the core's slots along the way
    cdef object reduction
    cdef object own_error  # that the reduction raised; the core has only its text
    cdef UnreadError unread
    cdef core.ScheduleRun* core_run

    def __init__(
        self, CollectiveContextBase coll not None, Schedule schedule not None, slots, reduction=None
    ):
        self.coll, self.schedule = coll, schedule
        self.slots, self.reduction = tuple(slots), reduction

    cpdef ScheduleRun writes(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t slot, output
        cdef core.Bounds bounds, outputs = core.Bounds(INT64_MAX, INT64_MIN)
        cdef BufferDescriptor desc
        for output in range(start, stop):
            bounds = bounds_of(<BufferDescriptor?>self.slots[output])
            if bounds.low < bounds.high:
                outputs = core.Bounds(min(outputs.low, bounds.low), max(outputs.high, bounds.high))
        for slot in range(len(self.slots)):
            desc = self.slots[slot]
            if desc is None or start <= slot < stop:
                continue
            bounds = bounds_of(desc)
            if bounds.high <= outputs.low or outputs.high <= bounds.low:
                continue
            for output in range(start, stop):
                if may_overlap(desc, <BufferDescriptor>self.slots[output]):
                    self.aliased = self.aliased or []
                    self.aliased.append(slot)
                    break
        return self

    def start(self):
        self.begin(False)
        return self

    def run(self):
        self.begin(True)
        wait_or_withdraw(self)
        return self.result()

    cdef int begin(self, bint blocking) except -1:
        cdef Py_ssize_t index
        cdef void* outer_call
        if self.aliased is not None:
            slots = list(self.slots)
            for index in self.aliased:
                slots[index] = (<BufferDescriptor>slots[index]).snapshot()
            self.slots = tuple(slots)
        cdef bint has_buffers = False
        for content in self.slots:
            if content is not None:
                if not isinstance(content, BufferDescriptor):
                    raise TypeError(f"a slot cannot hold {type(content).__name__}")
                has_buffers = True
        cdef bint reinterprets = has_buffers and checks_are_off()
        if not self.schedule.has_run:
            for rank in self.schedule.destinations:
                self.coll.context.connect(rank)
            self.schedule.has_run = True
        self.core_run = core.schedule_run_new(&self.schedule.core_schedule, len(self.slots))
        for index in range(len(self.slots)):
            if self.slots[index] is not None:
                fill_slot(&self.core_run.slots[index], <BufferDescriptor>self.slots[index])
                self.core_run.slots[index].buffer.reinterprets = reinterprets
        if self.reduction is not None and not self.schedule.core_schedule.objects:
            self.core_run.kernel = (<Reduction>self.reduction).kernel
            self.core_run.unit = (<Reduction>self.reduction).unit
        self.adopt(core.schedule_start(self.coll.context.core_context, self.core_run), blocking)
        if not has_events():
            return 0
        outer_call = enter_own_call(self)
        try:
            dispatch(False)
        finally:
            leave_own_call(outer_call)
        return 0

    def repeat(self, CollectiveContextBase coll not None):
        cdef ScheduleRun again = new_schedule_run(coll, self.schedule, self.slots, self.reduction)
        again.aliased = self.aliased
        return again.start()

    cdef int reserve_buffer(self) except -1:
        with cython.critical_section(self):
            if self.adopted:
                core.request_detach(self.request)
        return 0

    cdef int perform_task(self) except -1:
        """The core has paused, for a user's operation or for a reduction of objects."""
        cdef core.Slot* out = self.core_run.out
        if self.schedule.core_schedule.objects and self.core_run.left != NULL:
            # The operation is put off until the pair must be sent, or the result is read.
            pair = content_of(self.core_run.left), content_of(self.core_run.right)
            self.keep(pair)
            out.content, out.deferred = <void*>pair, True
            core.schedule_resume(self.request, NULL)
        elif may_run_python(self):
            self._reduce()
        else:
            hand_over(ScheduleRun._reduce, self)
        return 0

    cdef int keep(self, content) except -1:
        if self.made is None:
            self.made = []
        self.made.append(content)
        return 0

    cdef BufferDescriptor desc_of_slot(self, const core.Slot* slot):
        owner = self.slots if slot.storage == NULL else block_in(slot.storage)
        return desc_over(&slot.buffer, owner)  # the program's function may keep its arguments

    def _reduce(self):
        cdef core.Failure* failure = NULL
        try:
            if self.schedule.core_schedule.objects:
                pickled = self.reduction(content_of(self.core_run.out))
                self.keep(pickled)
                fill_slot(self.core_run.out, <BufferDescriptor?>pickled)
            else:
                (<Reduction>self.reduction).apply(
                    self.desc_of_slot(self.core_run.left), self.desc_of_slot(self.core_run.right),
                    self.desc_of_slot(self.core_run.out),
                )
        except BaseException as error:
            self.own_error = error
            failure = failure_of(error)
            if not isinstance(error, Exception):
                raise
        finally:
            if failure == NULL and self.own_error is not None:  # describing it has failed too
                failure = core.failure_new(core.CAUSE_STOPPED, "its operation raised an error")
            core.schedule_resume(self.request, failure)
            core.failure_release(failure)

    cdef object final_value(self, core.Request* request):
        cdef Py_ssize_t index
        if request.failure != NULL or not self.schedule.core_schedule.objects:
            return None
        return [content_of(&self.core_run.slots[index]) for index in range(len(self.slots))]

    cdef bint set_done(self, value, error) except -1:
        if self.own_error is not None:
            error, self.own_error = self.own_error, None
        if error is not None and isinstance(error, Exception):  # anything else was raised at once
            self.unread = UnreadError(f"{self.schedule.name} failed, and nobody waited: {error}")
        if not CoreOperation.set_done(self, value, error):
            return False
        self.release_request()
        self.slots = self.made = self.reduction = self.coll = None
        return True

    cdef int consume(self) except -1:
        self.consumed = True
        if self.unread is not None:
            with cython.critical_section(self):
                self.unread.text = None
        return 0
