"""The arithmetic of Cartesian grids, whose ranks are in row-major order."""


@cython.final
cdef class Grid:
    cdef readonly list dims, periods
    cdef readonly object size  # it may be too large for C, until it is known to fit a communicator

    kind = constants.CART

    def __cinit__(self, list dims not None, list periods not None):
        self.dims, self.periods, self.size = dims, periods, 1
        for extent in dims:
            self.size *= extent

    cpdef list coords_of(self, rank):
        cdef Py_ssize_t axis, extent, rest = rank_within(rank, self.size, "rank")
        cdef list coords = [0] * len(self.dims)
        for axis in reversed(range(len(self.dims))):
            extent = self.dims[axis]
            coords[axis], rest = rest % extent, rest // extent
        return coords

    def rank_at(self, coords):
        cdef list places = [PyNumber_Index(coord) for coord in coords]
        cdef Py_ssize_t axis, rank = 0
        if len(places) != len(self.dims):
            raise ValueError(f"expected {len(self.dims)} coordinates, got {len(places)}")
        for axis in range(len(places)):
            place, extent = places[axis], self.dims[axis]
            if not self.periods[axis] and not 0 <= place < extent:
                raise errors.MPIError(errors.ERR_ARG, f"{places} is outside a grid of {self.dims}")
            rank = rank * <Py_ssize_t>extent + <Py_ssize_t>(place % extent)
        return rank

    cdef Py_ssize_t moved(self, Py_ssize_t rank, Py_ssize_t axis, steps) except? -1:
        cdef Py_ssize_t later, stride = 1
        for later in range(axis + 1, len(self.dims)):
            stride *= <Py_ssize_t>self.dims[later]
        extent = self.dims[axis]
        cdef Py_ssize_t own = rank // stride % <Py_ssize_t>extent
        place = own + steps
        if not self.periods[axis] and not 0 <= place < extent:
            return PROC_NULL
        return rank + (<Py_ssize_t>(place % extent) - own) * stride

    def shift(self, Py_ssize_t rank, direction, steps):
        steps = PyNumber_Index(steps)
        if not 0 <= direction < len(self.dims):
            detail = f"there is no direction {direction} in {len(self.dims)} dimensions"
            raise errors.MPIError(errors.ERR_ARG, detail)
        cdef Py_ssize_t axis = PyNumber_Index(direction)
        return self.moved(rank, axis, -steps), self.moved(rank, axis, steps)

    def neighbors_of(self, Py_ssize_t rank):
        return [self.moved(rank, axis, step) for axis in range(len(self.dims)) for step in (-1, 1)]

    def slice_through(self, rank, list kept not None):
        cdef list dims = [], periods = [], ranks = [0], coords = self.coords_of(rank)
        for axis, extent in enumerate(self.dims):
            places = range(extent) if kept[axis] else (coords[axis],)
            ranks = [outer * extent + place for outer in ranks for place in places]
            if kept[axis]:
                dims.append(extent)
                periods.append(self.periods[axis])
        return Grid(dims, periods), ranks


# ---- Balanced grids ----

cdef enum:  # of a number below 2**31
    MOST_DIVISORS = 1600
    MOST_FACTORS = 32  # so many always include a 1, so more would change nothing


cdef struct Factoring:
    int count  # of the factors that are wanted
    int divisors[MOST_DIVISORS]  # rising, and ending with the number itself
    int chosen[MOST_FACTORS]
    int best[MOST_FACTORS]
    int best_count, best_spread  # how many of `best` are above 1, and its first less its last


cdef bint power_exceeds(int64_t base, int exponent, int64_t limit) noexcept:
    cdef int64_t power = 1
    while exponent and power <= limit:
        power, exponent = power * base, exponent - 1
    return power > limit


cdef void improve_factoring(Factoring* search, int depth, int rest) noexcept:
    """Try each way to go on from `depth` chosen factors, with smaller or equal ones of `rest`."""
    cdef int factor = 0, lowest, at = 0, left = search.count - depth
    if rest == 1:
        lowest = 1 if left else search.chosen[depth - 1]
        if search.chosen[0] - lowest < search.best_spread:
            search.best, search.best_count = search.chosen, depth
            search.best_spread = search.chosen[0] - lowest
        return
    cdef int highest = min(rest, search.chosen[depth - 1]) if depth else rest  # a divisor too
    while factor < highest:
        factor, at = search.divisors[at], at + 1
        if factor == 1 or rest % factor or not power_exceeds(factor, left, rest - 1):
            continue
        search.chosen[depth] = factor
        lowest = max(1, search.chosen[0] - search.best_spread + 1)  # that could beat the best
        if factor >= lowest and not power_exceeds(lowest, left - 1, rest // factor):
            improve_factoring(search, depth + 1, rest // factor)


def balanced_factors(int number, Py_ssize_t count):
    cdef Factoring search
    cdef int64_t divisor = 1
    cdef int at, found = 0
    if number <= 1:
        return [1] * count
    while divisor * divisor <= number:
        if number % divisor == 0:
            search.divisors[found], found = divisor, found + 1
        divisor += 1
    for at in reversed(range(found)):
        if number // search.divisors[at] != search.divisors[at]:
            search.divisors[found], found = number // search.divisors[at], found + 1
    search.count, search.best_count, search.best_spread = min(count, MOST_FACTORS), 0, number
    improve_factoring(&search, 0, number)
    return [search.best[at] for at in range(search.best_count)] + [1] * (count - search.best_count)
