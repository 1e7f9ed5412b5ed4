"""Running a collective call in the core, and the steps of it that need Python."""


cdef object content_of(const core.Slot* slot):
    """What a slot of objects holds: a pickle, a pair of such contents to be reduced, or None."""
    if slot.content != NULL:
        return <object>slot.content
    return None if slot.storage == NULL else block_in(slot.storage)


@cython.final
@cython.no_gc
cdef class PreparedCall(Slots):
    cdef CollectiveContextBase coll
    cdef Schedule schedule
    cdef object reduction
    cdef public object decode
    cdef Py_ssize_t first_output, outputs
    cdef public bint survives

    def __init__(
        self, CollectiveContextBase coll not None, Schedule schedule not None, slots, reduction=None
    ):
        self.coll, self.schedule, self.reduction = coll, schedule, reduction
        self.make_room(len(slots))
        for content in slots:
            self.add(content)
        self.outputs = self.count

    @classmethod
    def __class_getitem__(cls, result_type):
        return cls

    cdef inline PreparedCall moving(self, CollectiveCallBase call, int root, int64_t nbytes):
        """Choose the schedule. `nbytes` is a size that all ranks agree on, or 0."""
        self.schedule = self.coll.schedules.schedule_for(call, root, nbytes, NO_OP)
        return self

    cdef PreparedCall reducing(self, CollectiveCallBase call, int root, Reduction reduction):
        """Likewise, for a reduction of buffers of the first slot's size."""
        cdef int op = reduction.code or USER_OP + reduction.commutative
        self.schedule = self.coll.schedules.schedule_for(
            call, root, self.slots[0].buffer.nbytes, op
        )
        self.reduction = reduction
        return self

    def start(self):
        return self.follow(self.coll, self.begin(self.coll, True))

    def repeat(self, CollectiveContextBase coll not None):
        self.wait_for_producers()
        return self.follow(coll, self.begin(coll, False))

    def run(self):
        cdef core.Request* request = self.begin(self.coll, True)
        # Most blocking calls end within their first spin, and so need no operation. One that
        # reduces in Python pauses until it has one, and would spin in vain.
        cdef bint may_pause = self.reduction is not None and request.run.kernel == NULL
        if not may_pause and not core.load_acquire(&request.done):
            core.engine_spin(engine, &request.done, spin_time)
        if not core.load_acquire(&request.done) or request.failure != NULL:
            operation = self.follow(self.coll, request)
            wait_or_withdraw(operation)
            return operation.result()
        try:
            outputs = self.outputs_of(request.run)
        finally:
            core.request_release(request)
        dispatch(False)
        return outputs if self.decode is None else self.decode(outputs)

    cdef core.Request* begin(self, CollectiveContextBase coll, bint may_cross) except NULL:
        """Start it in the core. `may_cross` asks for the check of core/crossing.c.

        A persistent call has a context to itself, so no other task's call can cross it.
        """
        cdef const core.Schedule* schedule = &self.schedule.core_schedule
        cdef Py_ssize_t index
        cdef bint reinterprets = checks_are_off()
        self.schedule.connect(coll.context)
        cdef core.Caller caller
        # A step that follows a completion is not the work of the task that happens to run it.
        task = None if dispatching or self.survives or not may_cross else running_task()
        if task is not None:
            memset(&caller, 0, sizeof(caller))
            describe_caller(&caller, task)
            caller.parent = coll.parent_id if caller.task == coll.maker else 0
        cdef core.ScheduleRun* run = core.schedule_run_new(schedule, self.count)
        if task is not None:
            run.caller = caller
        for index in range(self.count):
            run.slots[index] = self.slots[index]
            run.slots[index].buffer.reinterprets = reinterprets
        if not schedule.objects:
            run.first_output, run.outputs = self.first_output, self.outputs
            run.survives = self.survives
            if self.reduction is not None:
                run.kernel = (<Reduction>self.reduction).kernel
                run.unit = (<Reduction>self.reduction).unit
        return core.schedule_start(coll.context.core_context, run)

    cdef ScheduleRun follow(
        self, CollectiveContextBase coll, core.Request* request, bint spins=False
    ):
        cdef ScheduleRun run
        cdef void* outer_call
        try:
            run = ScheduleRun.__new__(ScheduleRun)
        except MemoryError:
            core.request_release(request)
            raise
        run.call, run.coll, run.schedule, run.decode = self, coll, self.schedule, self.decode
        run.core_run = request.run
        run.adopt(request, spins)
        if has_events():
            outer_call = enter_own_call(run)
            try:
                dispatch(False)
            finally:
                leave_own_call(outer_call)
        return run

    cdef inline list outputs_of(self, const core.ScheduleRun* run):
        cdef Py_ssize_t index
        if not self.schedule.core_schedule.objects:
            return None
        return [content_of(&run.slots[self.first_output + index]) for index in range(self.outputs)]


cdef inline PreparedCall new_call(CollectiveContextBase coll, Py_ssize_t slots):
    cdef PreparedCall call = PreparedCall.__new__(PreparedCall)
    call.coll = coll
    call.make_room(slots)
    return call


cdef class UnreadError:
    """Warns of a failed collective when it is dropped, unless `text` was cleared by a reader."""

    cdef str text

    def __init__(self, text):
        self.text = text

    def __del__(self):
        if self.text is not None:
            warn(self.text, RuntimeWarning)


@cython.final
@cython.no_gc_clear
cdef class ScheduleRun(CoreOperation):
    cdef readonly Schedule schedule
    cdef readonly CollectiveContextBase coll
    cdef PreparedCall call
    cdef list made  # contents that were put into the core's slots along the way
    cdef object own_error  # that the reduction raised; the core has only its text
    cdef UnreadError unread
    cdef core.ScheduleRun* core_run

    cdef int reserve_buffer(self) except -1:
        with cython.critical_section(self):
            if self.adopted:
                core.request_detach(self.request)
        return 0

    cdef int take_owner_step(self) except -1:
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
        owner = self.call if slot.storage == NULL else block_in(slot.storage)
        return desc_over(&slot.buffer, owner)  # the program's function may keep its arguments

    def _reduce(self):
        cdef core.Failure* failure = NULL
        try:
            if self.schedule.core_schedule.objects:
                pickled = self.call.reduction(content_of(self.core_run.out))
                self.keep(pickled)
                fill_slot(self.core_run.out, <BufferDescriptor?>pickled)
            else:
                (<Reduction>self.call.reduction).apply(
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
        return None if request.failure != NULL else self.call.outputs_of(self.core_run)

    cdef tuple failed_ranks(self, error):
        return () if self.coll is None else ranks_gone(self.coll.remote or self.coll.local, error)

    cdef bint set_done(self, value, error) except -1:
        if self.own_error is not None:
            error, self.own_error = self.own_error, None
        if error is not None and isinstance(error, Exception):  # anything else was raised at once
            self.unread = UnreadError(f"{self.schedule.name} failed, and nobody waited: {error}")
        if not CoreOperation.set_done(self, value, error):
            return False
        self.release_request()
        self.call = self.made = self.coll = None
        return True

    cdef int consume(self) except -1:
        self.consumed = True
        if self.unread is not None:
            with cython.critical_section(self):
                self.unread.text = None
        return 0
