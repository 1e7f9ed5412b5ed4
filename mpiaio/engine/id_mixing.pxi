"""The hash from which context ids come. It guards against chance, not against an attacker."""


cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object, Py_ssize_t*) except NULL
    long long PyLong_AsLongLongAndOverflow(object, int*) except? -1


# Each part begins with its kind, so that no two lists of parts give the same words.
cdef enum:
    INTEGER_PART = 1
    LARGE_INTEGER_PART
    PEER_PART
    BYTES_PART
    TUPLE_PART


cdef inline uint64_t mix_word(uint64_t state, uint64_t word) noexcept:
    """A bijection of either argument, in which each bit of it affects each bit of the result."""
    state = (state ^ word) + 0x9E3779B97F4A7C15ULL
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL  # the constants are SplitMix64's
    state = (state ^ state >> 27) * 0x94D049BB133111EBULL
    return state ^ state >> 31


cdef uint64_t mix_bytes(uint64_t state, const char* data, Py_ssize_t size) noexcept:
    cdef Py_ssize_t at
    cdef uint64_t word = 0
    state = mix_word(mix_word(state, BYTES_PART), size)
    for at in range(size):
        word = word << 8 | <unsigned char>data[at]
        if at % 8 == 7 or at == size - 1:
            state, word = mix_word(state, word), 0
    return state


cdef uint64_t mix_part(uint64_t state, part) except? 0:
    cdef int overflow = 0
    cdef int64_t number
    cdef Py_ssize_t size = 0
    cdef const char* text
    if isinstance(part, int):
        number = PyLong_AsLongLongAndOverflow(part, &overflow)
        if overflow:
            return mix_part(mix_word(state, LARGE_INTEGER_PART), hex(part))
        return mix_word(mix_word(state, INTEGER_PART), number)
    if isinstance(part, str):
        encoded = (<str>part).encode("utf-8", "surrogatepass")
        return mix_bytes(state, PyBytes_AS_STRING(encoded), PyBytes_GET_SIZE(encoded))
    if isinstance(part, Peer):
        text = PyUnicode_AsUTF8AndSize((<Peer>part).job, &size)
        return mix_word(mix_bytes(mix_word(state, PEER_PART), text, size), (<Peer>part).rank)
    if isinstance(part, tuple):
        state = mix_word(mix_word(state, TUPLE_PART), len(<tuple>part))
        for item in <tuple>part:
            state = mix_part(state, item)
        return state
    if isinstance(part, bytes):
        return mix_bytes(state, PyBytes_AS_STRING(part), PyBytes_GET_SIZE(part))
    return mix_part(state, repr(part))


def derive_id(uint64_t parent, *parts):
    return mix_part(mix_word(parent, 0), parts) & ~<uint64_t>15 or 16
