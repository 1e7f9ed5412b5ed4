"""The queues in which a file's calls keep their order."""

from collections import OrderedDict


cdef class FileEvent(Operation):
    # For deadlock detection: a wait for it ends only by a message or by the disk, and the workers
    # tell when the disk is busy.
    needs_message = True


@cython.final
cdef class Fifo:
    # Allocating can start a collection, which lets other threads in. So events are made first.
    cdef object members
    cdef dict turns, departures

    def __cinit__(self):
        self.members, self.turns, self.departures = OrderedDict(), {}, {}

    @classmethod
    def __class_getitem__(cls, entry_type):
        return cls

    def __len__(self):
        return len(self.members)

    def __contains__(self, entry):
        with cython.critical_section(self):
            return entry in self.members

    def entries(self):
        with cython.critical_section(self):
            return list(self.members)

    cpdef join(self, entry):
        with cython.critical_section(self):
            self.members[entry] = None

    def turn(self, entry):
        event = FileEvent.__new__(FileEvent)
        with cython.critical_section(self):
            is_first = next(iter(self.members)) is entry
            return DONE if is_first else self.turns.setdefault(entry, event)

    def departure(self, entry):
        event = FileEvent.__new__(FileEvent)
        with cython.critical_section(self):
            return self.departures.setdefault(entry, event) if entry in self.members else DONE

    cpdef leave(self, entry):
        with cython.critical_section(self):
            if entry in self.members:
                del self.members[entry]
            if not (self.turns or self.departures):
                return
            self.turns.pop(entry, None)
            next_turn = self.turns.get(next(iter(self.members), None))
            departure = self.departures.pop(entry, None)
        try:  # outside the critical section, since this resumes coroutines
            if departure is not None:
                departure.finish()
        finally:
            if next_turn is not None:
                next_turn.finish()
