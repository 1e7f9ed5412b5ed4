# What a buffer holds, as one word that travels in every envelope, and when two such words clash.
#
#   bits  0 to  7   the element that the array holds, from element_types.py; 0 for bytes and records
#   bits  8 to 15   its label: the element of the datatype; 0 for BYTE, PACKED and mixed types
#   bits 16 to 17   the order, if the array has two axes or more and the datatype has no gaps
#   bits 18 to 40   a hash of the array's shape
#   bits 41 to 63   a hash of the shape of this rank's block of it, or 0 if that has under two axes

from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    # element_types.py numbers the elements to suit these.
    UINT8 = 1
    CHAR = 2
    INT128 = 10  # the last of the integers
    BFLOAT16 = 11
    FIRST_TIME = 32
    REAL_PART = 0x7F  # a complex element is its real one with the top bit set

    C_ORDER = 1 << 16
    FORTRAN_ORDER = 2 << 16
    ORDERS = C_ORDER | FORTRAN_ORDER
    ARRAY_SHAPE_AT = 18
    BLOCK_SHAPE_AT = 41
    SHAPE_MASK = (1 << 23) - 1


cdef inline uint64_t contents_of(uint32_t held, uint32_t label) noexcept:
    if (held == 0 and label == UINT8) or (held <= UINT8 and label == CHAR):
        label = 0  # C programs call raw bytes CHAR or UNSIGNED_CHAR, and mean BYTE
    elif held < INT128 and label in (INT128, BFLOAT16):
        held = 0  # NumPy lacks these two, so programs keep their bits in arrays of integers
    return held | label << 8


cdef inline bint is_mislabelled(uint64_t contents) noexcept:
    """Whether the array has elements of its own, and they are not the datatype's."""
    cdef uint32_t held = contents & 0xFF
    return held > UINT8 and held != contents >> 8 & 0xFF


cdef inline bint elements_clash(uint64_t one, uint64_t other) noexcept:
    cdef uint32_t held = one & REAL_PART, label = one >> 8 & REAL_PART
    cdef uint32_t other_held = other & REAL_PART, other_label = other >> 8 & REAL_PART
    if not label or not other_label or (held and held == other_held):
        return False
    if held > UINT8 and other_held > UINT8 and (held < FIRST_TIME) == (other_held < FIRST_TIME):
        return True
    # One end is raw storage (an array of uint8 can be), or has dates where the other has numbers.
    # Only its label says what it means.
    return label != other_label and label != other_held and held != other_label


cdef inline bint orders_clash(uint64_t one, uint64_t other) noexcept:
    if (one ^ other) & ORDERS != ORDERS:
        return False
    return (
        (one ^ other) >> ARRAY_SHAPE_AT & SHAPE_MASK == 0
        or one >> BLOCK_SHAPE_AT == other >> BLOCK_SHAPE_AT != 0
    )


cdef inline bint clash(uint64_t one, uint64_t other) noexcept:
    """Whether copying the packed bytes from one buffer to the other would garble the values."""
    return one != other and (elements_clash(one, other) or orders_clash(one, other))


cdef inline uint64_t shape_hash(tuple shape, Py_ssize_t axis, int64_t length) noexcept:
    """Of the shape in which `axis` has that length. Axes of length 1 do not affect the order."""
    cdef uint64_t mixed = 0
    cdef int64_t each
    cdef Py_ssize_t at, axes = 0
    for at in range(len(shape)):
        each = length if at == axis else <int64_t>shape[at]
        if each > 1:
            mixed = (mixed + each) * 0x9E3779B97F4A7C15ULL
            mixed ^= mixed >> 29
            axes += 1
    return 1 + mixed % SHAPE_MASK if axes > 1 else 0
