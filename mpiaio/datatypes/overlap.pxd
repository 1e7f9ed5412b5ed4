# Whether two sets of items can share a byte, in a time that does not depend on their sizes.

from libc.stdint cimport int64_t

from mpiaio.datatypes.layout cimport Layout

cdef struct Items:
    void* layout  # a borrowed Layout
    int64_t origin, count

cdef struct Bounds:
    int64_t low, high


cdef inline Bounds bounds_of(Items items) noexcept:
    cdef Layout layout = <Layout>items.layout
    cdef int64_t reach = (items.count - 1) * layout.extent
    return Bounds(
        items.origin + layout.low + min(reach, 0), items.origin + layout.high + max(reach, 0)
    )


cdef inline bint descend(Items* items) noexcept:
    """Narrow to what the first item repeats. False if that item is a run or a list of blocks."""
    cdef Layout layout = <Layout>items.layout
    if layout.is_run or layout.ends:
        return False
    cdef Layout child = <Layout>layout.children[0]
    items[0] = Items(<void*>child, items.origin + layout.start, layout.size // child.size)
    return True


cdef inline Bounds bounds_modulo(Items items, int64_t stride) noexcept:
    """Bounds that hold every byte, once it is moved by some multiple of the stride."""
    while items.count == 1 or (<Layout>items.layout).extent % stride == 0:
        items.count = 1
        if not descend(&items):
            break
    return bounds_of(items)


cdef inline bint interleave(Items one, Items other) noexcept:
    """Whether they keep to different parts of one of the first one's strides, as columns do."""
    cdef Items level = one
    cdef Bounds ours, theirs
    cdef int64_t stride, distance
    while True:
        stride = abs((<Layout>level.layout).extent)
        if level.count > 1 and stride:
            ours, theirs = bounds_modulo(one, stride), bounds_modulo(other, stride)
            distance = ((theirs.low - ours.low) % stride + stride) % stride
            if ours.high - ours.low <= distance <= stride - (theirs.high - theirs.low):
                return True
        if not descend(&level):
            return False
