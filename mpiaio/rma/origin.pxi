"""The origin's side of accesses: their arguments, and whether they may be made.

What passes goes to the core, which accesses the target directly or by active messages.
"""


@cython.final
cdef class Target:
    cdef readonly int rank
    cdef readonly int64_t size, disp_unit
    cdef readonly object elements
    cdef readonly intptr_t base
    cdef readonly object owner
    cdef readonly bint is_direct
    cdef uint32_t signature  # these are from `elements`
    cdef tuple shape
    cdef bint fortran, is_swapped

    def __init__(self, int rank, int64_t size, int64_t disp_unit, elements):
        self.rank, self.size, self.disp_unit, self.elements = rank, size, disp_unit, elements
        if elements is not None:
            self.signature, self.shape = elements.signature, tuple(elements.shape)
            self.fortran, self.is_swapped = elements.fortran, elements.swap_width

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


cdef inline int set_origin(core.Buffer* origin, BufferDescriptor desc) except -1:
    """Windows stage nothing, so the host itself must be able to address the memory."""
    origin[0] = core_buffer_of(desc)
    if origin.device != NULL:
        if not device_array_of(origin).host_can_address:
            raise BufferError(
                "a one-sided call cannot use GPU memory: copy the array to the host, or use pinned "
                "or managed memory"
            )
        origin.device = NULL
    return 0


@cython.no_gc_clear
cdef class Origin(Epochs):
    cdef readonly tuple targets
    cdef object no_op

    def __init__(self, coll, fence_call, targets, checks):
        Epochs.__init__(self, coll, fence_call, checks)
        self.targets = tuple(targets)
        self.is_dynamic = self.targets[0].size < 0
        self.serves = not all([target.is_direct for target in self.targets])
        self.no_op = checks.NO_OP

    cpdef Target target(self, int64_t rank):
        self.check_rank(rank)
        return self.targets[rank]

    # ---- The arguments of accesses ----

    cdef Target open_target(self, int64_t rank):
        self.check_rank(rank)
        if not self.fenced and core.window_epoch(self.window, rank) < core.EPOCH_OF_START:
            raise self.checks.no_epoch(rank)
        return <Target>self.targets[rank]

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
                committed = spec[2]._state.committed if is_datatype(spec[2]) else None
                if committed is None:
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
        place.contents = contents_of(target.signature, place.signature)
        mark_order(place, target.shape, target.fortran, target.size)
        # A target that serves the access converts the byte order itself.
        if target.is_swapped and target.is_direct:
            return target.elements.in_native_order(place)
        return place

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
            set_origin(&access.data, data)
        if result is not None:
            set_origin(&access.result, result)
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

    def put(self, origin, int64_t rank, spec, bint has_request):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor data = desc_of(origin, False)
        cdef BufferDescriptor place = self.place_at(target, spec, data)
        self.check_data(data, target, place)
        if rank == self.rank and may_overlap(data, place):
            data = data.snapshot()
        cdef core.Access access
        init_access(&access, core.ACCESS_PUT, has_request)
        return self.start_access(&access, target, place, data, None)

    def get(self, origin, int64_t rank, spec, bint has_request):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor result = desc_of(origin, True)
        cdef BufferDescriptor place = self.place_at(target, spec, result)
        self.check_result(result, target, place, "origin")
        cdef core.Access access
        init_access(&access, core.ACCESS_GET, has_request)
        return self.start_access(&access, target, place, None, result)

    cdef Operation update(
        self, Target target, BufferDescriptor operand, BufferDescriptor place,
        BufferDescriptor result, op, bint has_request
    ):
        cdef core.Access access
        init_access(&access, core.ACCESS_ACCUMULATE, has_request)
        if operand is not None:
            self.check_data(operand, target, place)
        if result is not None:
            self.check_result(result, target, place, "result")
        if place.nbytes == 0:
            return self.start_access(&access, target, place, None, None)
        cdef Reduction reduction = find_reduction(op, place, True)
        if operand is not None and (
            labels_differ(operand, place) or operand.nbytes % reduction.unit
        ):
            raise self.checks.other_elements("origin", operand.datatype, place.datatype)
        if result is not None and labels_differ(result, place):
            raise self.checks.other_elements("result", result.datatype, place.datatype)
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

    def accumulate(self, origin, int64_t rank, spec, op, bint has_request):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef BufferDescriptor operand = desc_of(origin, False)
        cdef BufferDescriptor place = self.place_at(target, spec, operand)
        return self.update(target, operand, place, None, op, has_request)

    def get_accumulate(self, origin, result, int64_t rank, spec, op, bint has_request):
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
        return self.update(target, None if reading else operand, place, old, op, has_request)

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
        return self.update(target, operand, place, old, op, False)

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
        init_access(&access, core.ACCESS_COMPARE_AND_SWAP, False)
        set_origin(&access.expected, expected)
        return self.start_access(&access, target, place, operand, old)


cdef inline void init_access(core.Access* access, core.AccessKind kind, bint has_request) noexcept:
    memset(access, 0, sizeof(core.Access))
    access.kind, access.may_be_held = kind, not has_request
