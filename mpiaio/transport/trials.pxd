# How a ring's large payloads are written: through the caches, or streamed past them.
#
# Between cores that share no cache, passing a line costs more than going through memory. Which
# side pays for that varies, so now and then one payload goes each way, both sides time their
# copies, and the reader judges. It is repeated because the scheduler may move either rank.

from libc.stdint cimport uint32_t


cdef enum:  # a payload's part in a trial
    NO_TRIAL
    CACHED
    STREAMED
    TIMED  # written the usual way, to be set against a direct copy: see routes.pxd


cdef enum:  # verdicts lie between these
    SURELY_NEAR = 0
    SURELY_FAR = 3


cdef struct Trial:  # travels beside a payload
    int part
    float writing  # nanoseconds for a byte


cdef struct Writer:
    uint32_t verdict
    uint32_t payloads  # since the last trial


cdef struct Reader:
    uint32_t verdict
    float cached_cost


cdef inline int next_part(Writer* writer) noexcept:
    # A trial between far cores costs as much as several payloads.
    cdef uint32_t period = (
        64 if writer.verdict == SURELY_NEAR else 256 if writer.verdict == SURELY_FAR else 8
    )
    writer.payloads += 1
    if writer.payloads >= period:
        writer.payloads = 0
    if writer.payloads % 4 == 0:
        return TIMED
    return CACHED if writer.payloads == 1 else STREAMED if writer.payloads == 2 else NO_TRIAL


cdef inline bint is_far(uint32_t verdict) noexcept:
    return 2 * verdict > SURELY_FAR


cdef inline bint streams(const Writer* writer, int part) noexcept:
    return part == STREAMED or (part != CACHED and is_far(writer.verdict))


cdef inline void judge(Reader* reader, const Trial* trial, float reading) noexcept:
    cdef float cost = trial.writing + reading
    if trial.part == CACHED:
        reader.cached_cost = cost
    elif reader.cached_cost > 1.2 * cost:  # a tie leaves the memory bus to others
        reader.verdict += reader.verdict < SURELY_FAR
    else:
        reader.verdict -= reader.verdict > SURELY_NEAR
