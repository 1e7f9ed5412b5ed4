"""The arguments of an access: which target it goes to, where it falls there, and whether it may."""

cimport cython
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport int64_t

from mpiaio.core.api cimport clash, is_mislabelled
from mpiaio.datatypes.kernels cimport Reduction
from mpiaio.datatypes.layout cimport Layout
from mpiaio.datatypes.parsing cimport region_of
from mpiaio.datatypes.region cimport Region, may_overlap
from mpiaio.engine.operation cimport DONE
from mpiaio.engine.progress cimport poll
from mpiaio.rma.target cimport Target
from mpiaio.core.api cimport full_fence

from mpiaio import constants
from mpiaio.datatypes import buffers, op as ops, reduction as reductions, region as regions
from mpiaio.datatypes import type_checks
from mpiaio.engine.faults import bad_rank
from mpiaio.rma import faults

cdef int PROC_NULL = constants.PROC_NULL
cdef object region_at = regions.region_at, reduction_for = reductions.reduction_for
cdef object NO_OP = ops.NO_OP._state


@cython.overflowcheck(True)
cdef int64_t checked_offset(Target target, int64_t disp, int64_t count, Layout layout) except? -1:
    """The byte from which the items' displacements count."""
    cdef int64_t offset = disp * target.disp_unit, reach = (count - 1) * layout.extent
    cdef int64_t low = offset + layout.low + min(reach, 0)
    cdef int64_t high = offset + layout.high + max(reach, 0)
    if count * layout.size and target.size >= 0 and (low < 0 or high > target.size):
        raise OverflowError
    return offset


cdef Region place_at(Target target, object spec, Region like):
    """The items that a target argument names. What it leaves out is as in `like`."""
    disp, count, item = 0, like.count, like.item
    if PyIndex_Check(spec):
        disp = PyNumber_Index(spec)
    elif isinstance(spec, (list, tuple)) and len(spec) <= 3:
        if len(spec) > 0:
            disp = PyNumber_Index(spec[0])
        if len(spec) > 1:
            count = PyNumber_Index(spec[1])
        if len(spec) > 2:
            item = buffers.item_of(buffers.as_datatype(spec[2]))
        if count < 0:
            raise faults.negative_count(count)
    elif spec is not None:
        raise ValueError(f"target: expecting disp or (disp, count, datatype), got {spec!r}")
    cdef int64_t offset
    try:
        offset = checked_offset(target, disp, count, item.layout)
    except OverflowError:
        raise faults.outside_window(target, disp, item.layout.span(count)) from None
    cdef Region place = region_at(target.base + offset, count, item, target.owner)
    return place if target.elements is None else target.fit(place)


cdef inline int check_fit(Region source, Region destination, str name) except -1:
    if source.nbytes > destination.nbytes:
        raise faults.does_not_fit(source.nbytes, destination.nbytes, name)
    return 0


cdef inline int check_result(Region place, Region result, str name) except -1:
    check_fit(place, result, name)
    if place.nbytes < result.nbytes and is_mislabelled(result.contents):
        type_checks.check_fetched(result, place.nbytes)
    return 0


cdef inline bint labels_differ(Region one, Region other) noexcept:
    return one.signature != other.signature and one.signature and other.signature


cdef Region single(object spec, bint writable, str name, Region like):
    cdef Region region = region_of(spec, writable)
    if region.count != 1:
        raise ValueError(f"{name}: expecting a single element, got {region.count}")
    if like is not None and clash(like.contents, region.contents):
        type_checks.check_copy("the first buffer", like.contents, f"`{name}`", region.contents)
    if like is not None and (region.nbytes != like.nbytes or labels_differ(region, like)):
        raise ValueError(f"{name}: expecting a {like.datatype!r}, got a {region.datatype!r}")
    return region


cdef class Router:
    cdef readonly tuple targets
    cdef readonly int rank
    cdef bint serves  # some origins reach this rank through the engine
    cdef public bint fenced, accessed

    def __init__(self, targets, int rank, bint serves):
        self.targets, self.rank, self.serves = tuple(targets), rank, serves

    cpdef Target target(self, int64_t rank):
        if not 0 <= rank < len(self.targets):
            raise bad_rank(rank, len(self.targets))
        return self.targets[rank]

    cdef Target open_target(self, int64_t rank):
        cdef Target target = self.target(rank)
        if not (target.locked or target.started or self.fenced):
            raise faults.no_epoch(rank)
        return target

    cdef inline bint begin(self, Region moved) noexcept:
        """An access has passed its checks. False if it has nothing to do."""
        self.accessed = self.fenced
        return moved.nbytes != 0

    cdef inline int check_contents(self, Region buffer, Target target, Region place) except -1:
        if clash(buffer.contents, place.contents) and buffer.nbytes and place.nbytes:
            faults.check_contents(self.rank, buffer.contents, target.rank, place.contents)
        return 0

    def put(self, origin, int64_t rank, spec):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region data = region_of(origin, False), place = place_at(target, spec, data)
        self.check_contents(data, target, place)
        check_fit(data, place, "target")
        if rank == self.rank and may_overlap(data, place):
            data = data.snapshot()
        return target.put(data, place) if self.begin(data) else DONE

    def get(self, origin, int64_t rank, spec):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region result = region_of(origin, True), place = place_at(target, spec, result)
        self.check_contents(result, target, place)
        check_result(place, result, "origin")
        return target.get(place, result) if self.begin(place) else DONE

    cdef update(self, Target target, Region operand, Region place, Region result, op):
        if operand is not None:
            self.check_contents(operand, target, place)
            check_fit(operand, place, "target")
        if result is not None:
            self.check_contents(result, target, place)
            check_result(place, result, "result")
        if place.nbytes == 0:
            self.begin(place)
            return DONE
        cdef Reduction reduction = reduction_for(op, place.datatype, True)
        if operand is not None and (
            labels_differ(operand, place) or operand.nbytes % reduction.unit
        ):
            raise faults.other_elements("origin", operand.datatype, place.datatype)
        if result is not None and labels_differ(result, place):
            raise faults.other_elements("result", result.datatype, place.datatype)
        if is_mislabelled(place.contents):
            reductions.check_operand(op, place)
        if operand is not None and is_mislabelled(operand.contents):
            reductions.check_operand(op, operand)
        if operand is not None and (
            may_overlap(operand, place) or (result is not None and may_overlap(operand, result))
        ):
            operand = operand.snapshot()
        self.begin(place)
        return target.update(None if op._state is NO_OP else operand, place, result, reduction)

    def accumulate(self, origin, int64_t rank, spec, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region operand = region_of(origin, False)
        return self.update(target, operand, place_at(target, spec, operand), None, op)

    def get_accumulate(self, origin, result, int64_t rank, spec, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region old = region_of(result, True), operand = None
        cdef bint reading = getattr(op, "_state", None) is NO_OP
        if not (reading and origin is None):
            operand = region_of(origin, False)
        cdef Region like = old if reading and (operand is None or not operand.nbytes) else operand
        return self.update(
            target, None if reading else operand, place_at(target, spec, like), old, op
        )

    def fetch_and_op(self, origin, result, int64_t rank, disp, op):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region operand = None
        if origin is not None or getattr(op, "_state", None) is not NO_OP:
            operand = single(origin, False, "origin", None)
        cdef Region old = single(result, True, "result", operand)
        cdef Region like = old if operand is None else operand
        return self.update(target, operand, place_at(target, PyNumber_Index(disp), like), old, op)

    def compare_and_swap(self, origin, compare, result, int64_t rank, disp):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.open_target(rank)
        cdef Region operand = single(origin, False, "origin", None)
        cdef Region expected = single(compare, False, "compare", operand)
        cdef Region old = single(result, True, "result", operand)
        cdef Region place = place_at(target, PyNumber_Index(disp), operand)
        if place.datatype._state.scalar is None:
            raise faults.not_swappable(place.datatype)
        self.check_contents(operand, target, place)
        self.begin(place)
        return target.swap(operand, expected, place, old)

    def flush(self, int64_t rank, bint local):
        if rank == PROC_NULL:
            return DONE
        cdef Target target = self.target(rank)
        if not target.locked:
            raise faults.not_locked(rank)
        if rank == self.rank:
            self.sync()
        return target.flush(local)

    cpdef sync(self):
        if self.serves:  # a loop that watches its own memory need not wait for the other thread
            poll()
        full_fence()
