"""Queues under (context, source, tag), with constant-time access.

A receive waits in the one queue that its pattern names, wildcards included, so a message has
four queues to look at. An unmatched message waits in all four, so a receive has one.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF


# Messages that are given back mostly come in order, so each is placed from the previous one: one
# for each of the four kinds of queue.
cdef Entry* latest_given_back[4]


cdef class Table:
    def __cinit__(self):
        self.grow()

    cdef Queue** locate(self, uint64_t context, int32_t source, int32_t tag) noexcept:
        # Consecutive tags get consecutive buckets, which spares a large table its cache misses.
        cdef uint64_t key = context + (<uint64_t>source << 32) + <uint64_t>(tag >> 6)
        key = (key ^ (key >> 29)) * 0x9E3779B97F4A7C15ULL
        cdef Queue** place = &self.buckets[((key >> 32) + <uint64_t>tag) & self.mask]
        while place[0] != NULL and (
            place[0].context != context or place[0].source != source or place[0].tag != tag
        ):
            place = &place[0].chained
        return place

    cdef int grow(self) except -1:
        cdef Queue** old = self.buckets
        cdef size_t i, old_size = self.mask + 1 if old != NULL else 0
        cdef size_t size = max(2 * old_size, 256U)
        cdef Queue** buckets = <Queue**>PyMem_Calloc(size, sizeof(Queue*))
        cdef Queue* queue
        if buckets == NULL:
            raise MemoryError
        self.buckets, self.mask = buckets, size - 1
        for i in range(old_size):
            while old[i] != NULL:
                queue = old[i]
                old[i] = queue.chained
                queue.chained = NULL
                self.locate(queue.context, queue.source, queue.tag)[0] = queue
        PyMem_Free(old)
        return 0

    cdef int add(
        self, Entry* entry, object owner, uint64_t order, uint64_t context, int32_t source,
        int32_t tag,
    ) except -1:
        """Queue `owner` by its order, and keep it alive."""
        if self.queues > self.mask:
            self.grow()
        cdef Queue** place = self.locate(context, source, tag)
        cdef Queue* queue = place[0]
        if queue == NULL:
            queue = self.spare if self.spare != NULL else <Queue*>PyMem_Malloc(sizeof(Queue))
            if queue == NULL:
                raise MemoryError
            if queue == self.spare:
                self.spare = queue.chained
            queue[0] = Queue(NULL, NULL, NULL, context, source, tag)
            place[0] = queue
            self.queues += 1
            self.wildcard_queues += source == ANY_RANK or tag == ANY
        cdef Entry* successor = NULL
        cdef Entry** hint
        if queue.last != NULL and queue.last.order > order:  # given back by a cancelled receive
            hint = &latest_given_back[(source == ANY_RANK) + 2 * (tag == ANY)]
            successor = hint[0] if hint[0] != NULL and hint[0].queue == queue else queue.first
            while successor.order < order:
                successor = successor.next
            while successor.previous != NULL and successor.previous.order > order:
                successor = successor.previous
            hint[0] = entry
        cdef Entry* previous = queue.last if successor == NULL else successor.previous
        Py_INCREF(owner)
        entry[0] = Entry(previous, successor, queue, <PyObject*>owner, order)
        (&queue.first if previous == NULL else &previous.next)[0] = entry
        (&queue.last if successor == NULL else &successor.previous)[0] = entry
        return 0

    cdef void remove(self, Entry* entry) noexcept:
        """The caller holds a reference to the owner."""
        cdef Queue* queue = entry.queue
        (&queue.first if entry.previous == NULL else &entry.previous.next)[0] = entry.next
        (&queue.last if entry.next == NULL else &entry.next.previous)[0] = entry.previous
        entry.queue = NULL
        cdef Entry** hint = &latest_given_back[(queue.source == ANY_RANK) + 2 * (queue.tag == ANY)]
        if hint[0] == entry:
            hint[0] = entry.previous
        if queue.first == NULL:
            self.locate(queue.context, queue.source, queue.tag)[0] = queue.chained
            queue.chained, self.spare = self.spare, queue
            self.queues -= 1
            self.wildcard_queues -= queue.source == ANY_RANK or queue.tag == ANY
        Py_XDECREF(entry.owner)

    cdef object first(self, uint64_t context, int32_t source, int32_t tag):
        cdef Queue* queue = self.locate(context, source, tag)[0] if self.queues else NULL
        return None if queue == NULL else <object>queue.first.owner

    cdef object first_accepting(self, uint64_t context, int32_t source, int32_t tag):
        """The oldest entry whose pattern accepts this envelope."""
        cdef Entry* best = NULL
        cdef Queue* queue
        cdef int wild
        for wild in range(4 if self.wildcard_queues else 1 if self.queues else 0):
            queue = self.locate(
                context, ANY_RANK if wild & 1 else source, ANY if wild & 2 else tag
            )[0]
            if queue != NULL and (best == NULL or queue.first.order < best.order):
                best = queue.first
        return None if best == NULL else <object>best.owner

    cdef list owners(self):
        """The owner of each entry, in no order."""
        cdef list found = []
        cdef Queue* queue
        cdef Entry* entry
        cdef size_t i
        for i in range(self.mask + 1 if self.queues else 0):
            queue = self.buckets[i]
            while queue != NULL:
                entry = queue.first
                while entry != NULL:
                    found.append(<object>entry.owner)
                    entry = entry.next
                queue = queue.chained
        return found
