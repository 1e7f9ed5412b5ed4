# Which way large payloads of one size come: through the ring, or by the kernel's direct copy.
#
# The ring takes two copies, and the kernel one, but it must pin each page. Which is cheaper depends
# on the processor, on the pages, and on where the program has left the data. So the receiver times
# both, and now and then gives the loser a few payloads in a row: the first finds the caches cold.

from libc.stdint cimport int64_t, uintptr_t


cdef enum:
    SIZE_CLASSES = 8  # one for each power of two, from 64 KiB
    RETRIAL_LENGTH = 3
    SHORTEST_PAUSE = 8  # payloads between retrials
    LONGEST_PAUSE = 512
    PARTS = 32  # of a direct copy, to be shared between the two sides
    PAGE = 4096


cdef struct Routes:
    float ring_cost, direct_cost  # both cores' nanoseconds for a byte, or 0 if unknown
    bint direct_wins
    int pause, until_retrial
    int extra_parts  # that the receiver copies, beyond half
    float lag  # of the sender's part behind the receiver's, of late


cdef inline int size_class(int64_t size) noexcept:
    cdef int index = 0
    while index < SIZE_CLASSES - 1 and size > (<int64_t>128 << 10) << index:
        index += 1
    return index


cdef inline void note_cost(float* cost, float sample) noexcept:
    """A slow sample counts for little, since its process may have been preempted."""
    if not cost[0]:
        cost[0] = sample
    elif sample < cost[0]:
        cost[0] = (cost[0] + 3 * sample) / 4
    else:
        cost[0] = (7 * cost[0] + min(sample, 2 * cost[0])) / 8


cdef inline bint goes_direct(Routes* routes) noexcept:
    # A tie goes to the ring, which leaves all of the data in the receiver's cache.
    cdef bint direct_wins = not routes.ring_cost or 1.1 * routes.direct_cost < routes.ring_cost
    routes.until_retrial -= 1
    if direct_wins != routes.direct_wins:
        routes.direct_wins = direct_wins
        routes.until_retrial = routes.pause = SHORTEST_PAUSE
    elif routes.until_retrial < -RETRIAL_LENGTH:
        routes.until_retrial = routes.pause = min(4 * routes.pause, <int>LONGEST_PAUSE)
    return direct_wins != (routes.until_retrial < 0)


cdef inline int64_t receivers_share(const Routes* routes, const char* into, int64_t size) noexcept:
    cdef int64_t share = size // PARTS * (PARTS // 2 + routes.extra_parts)
    return share - <int64_t>((<uintptr_t>into + share) % PAGE)  # or both would pin that page


cdef inline void note_lag(Routes* routes, int64_t lag, int64_t own_time) noexcept:
    """One core may be the slower. The share follows reluctantly, since cached lines move too."""
    routes.lag += (min(max(<float>lag / (own_time + 1), -0.5), 0.5) - routes.lag) / 8
    if not -3.0 / PARTS < routes.lag < 3.0 / PARTS:
        routes.extra_parts += 1 if routes.lag > 0 else -1
        routes.extra_parts = min(max(routes.extra_parts, -PARTS // 4), PARTS // 4)
        routes.lag = 0
