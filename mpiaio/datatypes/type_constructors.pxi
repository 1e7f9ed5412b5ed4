"""The type maps that the datatype constructors make. combiners.py says which one calls which."""


cpdef bytes packed_int64s(values):
    if type(values) is not list and type(values) is not tuple:
        if is_ndarray(values) and values.ndim == 1 and values.dtype.kind == "i":
            return values.astype("q", copy=False).tobytes()
        values = list(values.tolist() if hasattr(values, "tolist") else values)
    cdef Py_ssize_t index, count = len(values)
    cdef bytes array = PyBytes_FromStringAndSize(NULL, 8 * count)
    for index in range(count):
        value = values[index]
        int64s_in(array)[index] = value if type(value) is int else PyNumber_Index(value)
    return array


cpdef TypeState make_type(combiner, tuple given, tuple inputs):
    cdef list arguments = list(given)
    cdef Py_ssize_t index, length = len(inputs) if combiner.has_many_inputs else -1
    cdef unsigned sequences = combiner.sequences
    cdef bint lengths_differ = False
    for index in range(len(given)):
        if sequences >> index & 1:
            arguments[index] = array = packed_int64s(given[index])
            lengths_differ |= 0 <= length != len(array) // 8
            length = len(array) // 8
        else:
            arguments[index] = PyNumber_Index(given[index])
    if lengths_differ:
        raise combiner.lengths_error(arguments, len(inputs))
    return build_type(new_type_contents(combiner, tuple(arguments), inputs, max(length, 0)))


cpdef TypeState build_type(TypeContents contents):
    cdef TypeState state
    try:
        state = <TypeState?>contents.combiner.make(*(contents.arguments + contents.inputs))
    except OverflowError:
        detail = "the datatype's size or bounds would not fit in 64 bits"
        raise errors.MPIError(errors.ERR_COUNT, detail) from None
    state.contents = contents
    return state


cdef negative_argument(str name, int64_t value):
    error_class = errors.ERR_COUNT if name == "count" else errors.ERR_ARG
    return errors.MPIError(error_class, f"{name} cannot be negative, got {value}")


@cython.overflowcheck(True)
cdef int include_items(
    TypeState state, TypeState old, int64_t count, int64_t lowest, int64_t highest
) except -1:
    """Widen a new type by `count` items, whose displacements range from `lowest` to `highest`."""
    cdef int64_t lb = old.lb + lowest, ub = old.lb + old.typerep.extent + highest
    # Bounds that the program set hide all others. The typerep is set when the first items are.
    if state.typerep is None or old.is_resized > state.is_resized:
        state.typerep, state.lb, state.ub, state.is_resized = EMPTY_TYPEREP, lb, ub, old.is_resized
    elif old.is_resized == state.is_resized:
        state.lb, state.ub = min(state.lb, lb), max(state.ub, ub)
    state.alignment = max(state.alignment, old.alignment)
    state.add_part(count, old)
    return 0


@cython.overflowcheck(True)
cdef TypeState completed_type(TypeState state, Typerep typerep):
    cdef int64_t extent = state.ub - state.lb
    if not state.is_resized:
        extent += (state.lb - state.ub) & (state.alignment - 1)  # alignments are powers of two
    state.typerep = spaced_typerep(typerep, extent)
    return state


@cython.overflowcheck(True)
cpdef TypeState hvector_type(int64_t count, int64_t blocklength, int64_t stride, TypeState old):
    if count < 0:
        raise negative_argument("count", count)
    if blocklength < 0:
        raise negative_argument("blocklength", blocklength)
    cdef TypeState state = TypeState.__new__(TypeState)
    if count == 0 or blocklength == 0:
        return completed_type(state, EMPTY_TYPEREP)
    cdef int64_t inner = (blocklength - 1) * old.typerep.extent, outer = (count - 1) * stride
    include_items(
        state, old, count * blocklength,
        min(inner, 0) + min(outer, 0), max(inner, 0) + max(outer, 0),
    )
    cdef Typerep block = repeated_typerep(old.typerep, blocklength, old.typerep.extent)
    return completed_type(state, repeated_typerep(block, count, stride))


@cython.overflowcheck(True)
def vector_type(int64_t count, int64_t blocklength, int64_t stride, TypeState old):
    return hvector_type(count, blocklength, stride * old.typerep.extent, old)


def contiguous_type(int64_t count, TypeState old):
    return hvector_type(count, 1, old.typerep.extent, old)


@cython.overflowcheck(True)
cdef TypeState blocks_type(blocklengths, bytes displacements, int64_t unit, tuple olds):
    """Blocks with one length or a length each, of one type or a type each."""
    cdef Py_ssize_t index, blocks = len(displacements) // 8
    if type(blocklengths) is int:
        if blocklengths < 0:
            raise negative_argument("blocklength", blocklengths)
        blocklengths = packed_int64s((blocklengths,)) * blocks
    cdef const int64_t* lengths = int64s_in(blocklengths)
    cdef TypeState old, state = TypeState.__new__(TypeState)
    cdef int64_t first, last, items = 0, lowest = INT64_MAX, highest = INT64_MIN
    for index in range(blocks):
        if index < len(olds):
            old = olds[index]
        if lengths[index] < 0:
            raise negative_argument("blocklengths", lengths[index])
        if lengths[index]:
            first = int64s_in(displacements)[index] * unit
            last = first + (lengths[index] - 1) * old.typerep.extent
            items += lengths[index]
            lowest, highest = min(lowest, first, last), max(highest, first, last)
        if items and (index + 1 == blocks or index + 1 < len(olds) and olds[index + 1] is not old):
            include_items(state, old, items, lowest, highest)
            items, lowest, highest = 0, INT64_MAX, INT64_MIN
    typereps = tuple([old.typerep for old in olds])
    return completed_type(state, listed_typerep(typereps, blocklengths, displacements, unit))


def struct_type(blocklengths, bytes displacements, *olds):
    return blocks_type(blocklengths, displacements, 1, olds)


def indexed_type(blocklengths, bytes displacements, TypeState old):
    return blocks_type(blocklengths, displacements, old.typerep.extent, (old,))


cpdef TypeState resized_type(int64_t lb, int64_t extent, TypeState old, Typerep typerep=None):
    cdef TypeState state = TypeState.__new__(TypeState)
    state.typerep = spaced_typerep(old.typerep if typerep is None else typerep, extent)
    state.lb, state.alignment, state.is_resized = lb, old.alignment, True
    if old.typerep.size:
        state.add_part(state.typerep.size // old.typerep.size, old)
    return state


def duplicate_type(TypeState old):
    cdef TypeState state = resized_type(old.lb, old.typerep.extent, old)
    state.is_resized = old.is_resized
    return state


cpdef bint is_c_order(Py_ssize_t dimensions, order) except -1:
    if dimensions == 0:
        raise errors.MPIError(errors.ERR_ARG, "an array needs at least one dimension")
    if order == constants.ORDER_C:
        return True
    if order != constants.ORDER_F:
        raise errors.MPIError(errors.ERR_ARG, f"order {order} is neither ORDER_C nor ORDER_FORTRAN")
    return False


@cython.overflowcheck(True)
def subarray_type(bytes sizes, bytes subsizes, bytes starts, order, TypeState old):
    cdef Py_ssize_t step, axis, dimensions = len(sizes) // 8
    cdef bint last_is_fastest = is_c_order(dimensions, order)
    cdef Typerep box = old.typerep
    cdef int64_t size, length, start, shift = 0, stride = box.extent
    for step in range(dimensions):
        axis = dimensions - 1 - step if last_is_fastest else step
        size, length = int64s_in(sizes)[axis], int64s_in(subsizes)[axis]
        start = int64s_in(starts)[axis]
        if not (0 <= length <= size and 0 <= start <= size - length):
            raise errors.MPIError(
                errors.ERR_ARG,
                f"{length} items from index {start} do not fit in the {size} of dimension {axis}",
            )
        box = repeated_typerep(box, length, stride)
        shift, stride = shift + start * stride, size * stride
    return resized_type(0, stride, old, spaced_typerep(box, stride, shift))
