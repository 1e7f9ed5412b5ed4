"""The origin's side of accesses, locks and flushes: their arguments, and whether they may be made.

What passes goes to the core, which accesses the target directly or by active messages.
"""

cdef int NOCHECK = constants.MODE_NOCHECK
cdef int EXCLUSIVE_LOCK = constants.LOCK_EXCLUSIVE, SHARED_LOCK = constants.LOCK_SHARED


@cython.final
cdef class Target:
    cdef readonly int rank
    cdef readonly int64_t size, disp_unit
    cdef readonly object elements
    cdef readonly intptr_t base
    cdef readonly object owner
    cdef readonly bint is_direct
    cdef public bint started

    def __init__(self, int rank, int64_t size, int64_t disp_unit, elements):
        self.rank, self.size, self.disp_unit, self.elements = rank, size, disp_unit, elements

    def lies_at(self, intptr_t base, owner):
        self.base, self.owner, self.is_direct = base, owner, True


@cython.overflowcheck(True)
cdef int64_t offset_in_part(Target target, int64_t disp, int64_t count, Typerep typerep) except? -1:
    """The byte from which the items' displacements count. Raises if they lie outside the part."""
    cdef int64_t offset = disp * target.disp_unit, reach = (count - 1) * typerep.extent
    cdef int64_t low = offset + typerep.low + min(reach, 0)
    cdef int64_t high = offset + typerep.high + max(reach, 0)
    if count * typerep.size and target.size >= 0 and (low < 0 or high > target.size):
        raise OverflowError
    return offset


cdef inline bint labels_differ(BufferDescriptor one, BufferDescriptor other) noexcept:
    return one.signature != other.signature and one.signature and other.signature


@cython.no_gc_clear
cdef class Origin(CoreWindow):
    cdef readonly tuple targets
    cdef readonly bint is_dynamic, serves
    cdef public bint fenced, accessed, started
    cdef readonly list fences
    cdef object checks, reduction_for, no_op

    def __init__(self, context, targets, checks):
        CoreWindow.__init__(self, context, False)
        self.targets, self.fences = tuple(targets), []
        self.is_dynamic = self.targets[0].size < 0
        self.serves = not all([target.is_direct for target in self.targets])
        self.checks, self.reduction_for, self.no_op = checks, checks.reduction_for, checks.NO_OP

    cpdef Target target(self, int64_t rank):
        self.check_rank(rank)
        return self.targets[rank]

    cdef inline bint is_locked(self, int rank) noexcept:
        return core.window_epoch(self.window, rank) >= core.EPOCH_OF_LOCK

    # ---- The arguments of accesses ----

    cdef Target open_target(self, int64_t rank):
        self.check_rank(rank)
        cdef Target target = <Target>self.targets[rank]
        if not (self.fenced or target.started or self.is_locked(rank)):
            raise self.checks.no_epoch(rank)
        return target

    cdef BufferDescriptor place_at(self, Target target, object spec, BufferDescriptor like):
        """The items that a target argument names. What it leaves out is as in `like`."""
        cdef CommittedType committed = <CommittedType>like.committed
        disp, count = 0, like.count
        if PyIndex_Check(spec):
            disp = PyNumber_Index(spec)
        elif isinstance(spec, (list, tuple)) and len(spec) <= 3:
            if len(spec) > 0:
                disp = PyNumber_Index(spec[0])
            if len(spec) > 1:
                count = PyNumber_Index(spec[1])
            if len(spec) > 2:
                committed = self.checks.target_type(spec[2])
            if count < 0:
                raise self.checks.negative_count(count)
        elif spec is not None:
            raise ValueError(f"target: expecting disp or (disp, count, datatype), got {spec!r}")
        cdef int64_t offset
        try:
            offset = offset_in_part(target, disp, count, committed.typerep)
        except OverflowError:
            raise self.checks.outside_window(target, disp, committed.typerep.span(count)) from None
        cdef BufferDescriptor place = laid_out(
            <char*>(target.base + offset), count, committed, target.owner
        )
        if target.elements is None:
            return place
        target.elements.mark(place)
        # A target that serves the access converts the byte order itself.
        return target.elements.in_native_order(place) if target.is_direct else place

    cdef inline int check_data(
        self, BufferDescriptor data, Target target, BufferDescriptor place
    ) except -1:
        self.check_contents(data, target, place)
        if data.nbytes > place.nbytes:
            raise self.checks.does_not_fit(data.nbytes, place.nbytes, "target")
        return 0

    cdef inline int check_result(
        self, BufferDescriptor result, Target target, BufferDescriptor place, name
    ) except -1:
        self.check_contents(result, target, place)
        if place.nbytes > result.nbytes:
            raise self.checks.does_not_fit(place.nbytes, result.nbytes, name)
        if place.nbytes < result.nbytes and core.is_mislabelled(result.contents):
            self.checks.check_fetched(result, place.nbytes)
        return 0

    cdef inline int check_contents(
        self, BufferDescriptor buffer, Target target, BufferDescriptor place
    ) except -1:
        if core.clash(buffer.contents, place.contents) and buffer.nbytes and place.nbytes:
            self.checks.check_contents(self.rank, buffer.contents, target.rank, place.contents)
        return 0

    cdef BufferDescriptor single(self, object spec, bint writable, str name, BufferDescriptor like):
        cdef BufferDescriptor desc = desc_of(spec, writable)
        if desc.count != 1:
            raise ValueError(f"{name}: expecting a single element, got {desc.count}")
        if like is None:
            return desc
        if core.clash(like.contents, desc.contents):
            self.checks.check_copy("the first buffer", like.contents, f"`{name}`", desc.contents)
        if desc.nbytes != like.nbytes or labels_differ(desc, like):
            raise ValueError(f"{name}: expecting a {like.datatype!r}, got a {desc.datatype!r}")
        return desc

    # ---- Accesses ----

    cdef Operation start_access(
        self, core.Access* access, Target target, BufferDescriptor place, BufferDescriptor data,
        BufferDescriptor result
    ):
        """For an access that has passed its checks. Its other fields are zero or filled in."""
        cdef Typerep typerep
        self.accessed = self.fenced
        if (data if access.kind == core.ACCESS_PUT else place).nbytes == 0:
            return DONE
        access.place = core_buffer_of(place)
        if data is not None:
            access.data = core_buffer_of(data)
        if result is not None:
            access.result = core_buffer_of(result)
        if not target.is_direct:
            typerep = (<CommittedType>place.committed).typerep
            access.label = place.signature
            access.is_gapless = typerep.is_run and typerep.size == typerep.extent
            access.checks_contents = self.is_dynamic and not checks_are_off()
        cdef core.Request* request = core.window_access(self.window, target.rank, access)
        if not target.is_direct:
            return self.follow(request, target.rank, (data, result))
        if request != NULL:  # it has failed, and no flush will say so: they skip direct targets
            self.follow(request, target.rank, None).result()
        return DONE

    def put(self, origin, int64_t rank, spec):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor data = desc_of(origin, False)
        cdef BufferDescriptor place = self.place_at(target, spec, data)
        self.check_data(data, target, place)
        if rank == self.rank and may_overlap(data, place):
            data = data.snapshot()
        cdef core.Access access
        return self.start_access(new_access(&access, core.ACCESS_PUT), target, place, data, None)

    def get(self, origin, int64_t rank, spec):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor result = desc_of(origin, True)
        cdef BufferDescriptor place = self.place_at(target, spec, result)
        self.check_result(result, target, place, "origin")
        cdef core.Access access
        return self.start_access(new_access(&access, core.ACCESS_GET), target, place, None, result)

    cdef Operation update(
        self, Target target, BufferDescriptor operand, BufferDescriptor place,
        BufferDescriptor result, op
    ):
        cdef core.Access access
        new_access(&access, core.ACCESS_ACCUMULATE)
        if operand is not None:
            self.check_data(operand, target, place)
        if result is not None:
            self.check_result(result, target, place, "result")
        if place.nbytes == 0:
            return self.start_access(&access, target, place, None, None)
        datatype = place.datatype
        cdef Reduction reduction = self.reduction_for(op, datatype, True)
        if operand is not None and (
            labels_differ(operand, place) or operand.nbytes % reduction.unit
        ):
            raise self.checks.other_elements("origin", operand.datatype, datatype)
        if result is not None and labels_differ(result, place):
            raise self.checks.other_elements("result", result.datatype, datatype)
        if core.is_mislabelled(place.contents):
            self.checks.check_operand(op, place)
        if operand is not None and core.is_mislabelled(operand.contents):
            self.checks.check_operand(op, operand)
        if op._state is self.no_op:
            operand = None
        elif operand is not None and (
            may_overlap(operand, place) or (result is not None and may_overlap(operand, result))
        ):
            operand = operand.snapshot()
        access.kernel, access.unit = reduction.kernel_number, reduction.unit
        if self.is_dynamic:
            rule = self.checks.reduction_rule(op, place)
            access.rule = <const core.ReductionRule*>PyBytes_AS_STRING(rule)
        return self.start_access(&access, target, place, operand, result)

    def accumulate(self, origin, int64_t rank, spec, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor operand = desc_of(origin, False)
        return self.update(target, operand, self.place_at(target, spec, operand), None, op)

    def get_accumulate(self, origin, result, int64_t rank, spec, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor old = desc_of(result, True), operand = None
        cdef bint reading = getattr(op, "_state", None) is self.no_op
        if not (reading and origin is None):
            operand = desc_of(origin, False)
        cdef bint only_reads = reading and (operand is None or not operand.nbytes)
        cdef BufferDescriptor like = old if only_reads else operand
        cdef BufferDescriptor place = self.place_at(target, spec, like)
        return self.update(target, None if reading else operand, place, old, op)

    def fetch_and_op(self, origin, result, int64_t rank, disp, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor operand = None
        if origin is not None or getattr(op, "_state", None) is not self.no_op:
            operand = self.single(origin, False, "origin", None)
        cdef BufferDescriptor old = self.single(result, True, "result", operand)
        cdef BufferDescriptor like = old if operand is None else operand
        cdef BufferDescriptor place = self.place_at(target, PyNumber_Index(disp), like)
        return self.update(target, operand, place, old, op)

    def compare_and_swap(self, origin, compare, result, int64_t rank, disp):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor operand = self.single(origin, False, "origin", None)
        cdef BufferDescriptor expected = self.single(compare, False, "compare", operand)
        cdef BufferDescriptor old = self.single(result, True, "result", operand)
        cdef BufferDescriptor place = self.place_at(target, PyNumber_Index(disp), operand)
        if place.datatype._state.scalar is None or place.nbytes > core.LARGEST_SWAP:
            raise self.checks.not_swappable(place.datatype)
        self.check_contents(operand, target, place)
        cdef core.Access access
        new_access(&access, core.ACCESS_COMPARE_AND_SWAP).expected = core_buffer_of(expected)
        return self.start_access(&access, target, place, operand, old)

    # ---- Passive-target epochs ----

    cpdef check_fence_ended(self, str call):
        if self.fences:
            raise self.checks.sync_error(f"{call} cannot begin while an Ifence is under way")
        if self.accessed:
            raise self.checks.sync_error(f"{call} follows accesses that no Fence has completed")

    cpdef leave_fence(self, str call):
        self.check_fence_ended(call)
        self.fenced = False

    def first_locked(self):
        return core.window_first_locked(self.window)

    cdef Operation lock_ranks(self, int first, int end, bint exclusive, bint is_all, assertion):
        if type(assertion) is not int or assertion:
            assertion = self.checks.checked_assertion(assertion)
        if self.started:
            raise self.checks.sync_error("Lock between Start and Complete")
        self.leave_fence("Lock")
        cdef core.LockTerms terms = core.LockTerms(
            first, end, exclusive, is_all, (<int>assertion & NOCHECK) != 0, 0, INT64_MAX
        )
        if (operation := self.open_epoch(&terms)) is None:
            rank = self.first_locked() if is_all else first
            raise self.checks.sync_error(f"this process has locked rank {rank} already")
        return operation

    def lock(self, rank, lock_type, assertion):
        cdef bint exclusive = lock_type == EXCLUSIVE_LOCK
        if not exclusive and lock_type != SHARED_LOCK:
            raise self.checks.bad_lock_type(lock_type)
        cdef int64_t first = rank
        if first == PROC_NULL:
            return DONE
        self.check_rank(first)
        return self.lock_ranks(first, first + 1, exclusive, False, assertion)

    def lock_all(self, assertion):
        return self.lock_ranks(0, self.size, False, True, assertion)

    def unlock(self, int64_t rank):
        if rank == PROC_NULL:
            return DONE
        self.check_rank(rank)
        cdef core.EpochState state = core.window_epoch(self.window, rank)
        if state == core.EPOCH_OF_LOCK_ALL:
            raise self.checks.sync_error("Unlock after Lock_all, which Unlock_all ends")
        if state != core.EPOCH_OF_LOCK:
            raise self.checks.not_locked(rank)
        return self.follow(core.window_unlock(self.window, rank), rank, None)

    def unlock_all(self):
        if core.window_epoch(self.window, 0) != core.EPOCH_OF_LOCK_ALL:
            raise self.checks.sync_error("Unlock_all without a Lock_all that has completed")
        return self.follow(core.window_unlock(self.window, 0), 0, None)

    # Only the target of a dynamic window knows whether a write was in range, so even a local flush
    # must ask it.

    def flush(self, int64_t rank, bint local):
        if rank == PROC_NULL:
            return DONE
        self.check_rank(rank)
        if not self.is_locked(rank):
            raise self.checks.not_locked(rank)
        if rank == self.rank and self.serves:
            poll()
        cdef core.Request* request = core.window_flush(
            self.window, rank, rank + 1, local and not self.is_dynamic
        )
        if request == NULL and (<Target>self.targets[rank]).is_direct:
            return DONE
        return self.follow(request, rank, None)

    def flush_all(self, bint local):
        if core.window_first_locked(self.window) < 0:
            raise self.checks.sync_error("no rank is locked: Lock or Lock_all must complete first")
        self.sync()
        return self.flush_ranks(0, self.size, local and not self.is_dynamic)

    cpdef sync(self):
        if self.serves:  # a loop that watches its own memory need not wait for the progress thread
            poll()
        core.full_fence()


cdef inline core.Access* new_access(core.Access* access, core.AccessKind kind) noexcept:
    memset(access, 0, sizeof(core.Access))
    access.kind = kind
    return access
