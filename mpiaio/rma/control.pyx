"""Shared mappings, and what guards one rank's part of a window: a mutex, and its lock's queue.

The queue holds no counters, and an entry changes by one store, so that a process which is killed
inside the mutex leaves nothing to repair.
"""

from libc.stdint cimport intptr_t
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap

from cpython.exc cimport PyErr_SetFromErrno
from mpiaio.core.api cimport full_fence


cdef extern from "<errno.h>":
    enum: EOWNERDEAD

cdef extern from "<pthread.h>":
    ctypedef struct pthread_mutexattr_t:
        pass
    enum: PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED
    int pthread_mutexattr_init(pthread_mutexattr_t*)
    int pthread_mutexattr_setpshared(pthread_mutexattr_t*, int)
    int pthread_mutexattr_setrobust(pthread_mutexattr_t*, int)
    int pthread_mutex_init(pthread_mutex_t*, const pthread_mutexattr_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_consistent(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)


cdef enum:  # an entry's states
    FREE, QUEUED, HELD, ORPHANED

cdef enum:
    MUST_WAIT, MAY_HOLD  # a verdict that is not one of these is the dead holder's rank, inverted

WAITING, GRANTED = MUST_WAIT, MAY_HOLD


cdef class Mapping:
    # Python's own mmap keeps a descriptor open, which would limit the number of windows.
    cdef readonly intptr_t address
    cdef size_t nbytes

    def __init__(self, int fd, size_t nbytes):
        cdef void* start = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
        if start == MAP_FAILED:
            PyErr_SetFromErrno(OSError)
        self.address, self.nbytes = <intptr_t>start, nbytes

    def __dealloc__(self):
        if self.nbytes:
            munmap(<void*>self.address, self.nbytes)


def control_size(int ranks):
    return (sizeof(Header) + ranks * sizeof(Entry) + 127) // 128 * 128  # whole cache lines


cdef class Control:
    def __init__(self, intptr_t address, int ranks, owner, bint shared):
        self.header = <Header*>address
        self.entries = <Entry*>(self.header + 1)
        self.ranks, self.owner, self.shared = ranks, owner, shared

    def prepare(self):
        cdef pthread_mutexattr_t options
        pthread_mutexattr_init(&options)
        pthread_mutexattr_setpshared(&options, PTHREAD_PROCESS_SHARED)
        pthread_mutexattr_setrobust(&options, PTHREAD_MUTEX_ROBUST)
        pthread_mutex_init(&self.header.mutex, &options)

    # No Python code runs between these two, so within one process the GIL is enough.
    cdef void enter(self) noexcept:
        if self.shared and pthread_mutex_lock(&self.header.mutex) == EOWNERDEAD:
            pthread_mutex_consistent(&self.header.mutex)

    cdef void leave(self) noexcept:
        if self.shared:
            pthread_mutex_unlock(&self.header.mutex)

    cdef int judge(self, int origin) noexcept:
        """A request waits for every earlier one that conflicts with it, so none is starved."""
        cdef Entry* own = &self.entries[origin]
        cdef Entry* other
        cdef int rank, verdict = MAY_HOLD
        for rank in range(self.ranks):
            other = &self.entries[rank]
            if other.state != FREE and other.ticket < own.ticket:
                if other.exclusive or own.exclusive:
                    if other.state == ORPHANED:
                        return ~rank
                    verdict = MUST_WAIT
        return verdict

    cdef int add_decided(self, list agents) except -1:
        cdef int rank
        for rank in range(self.ranks):
            if self.entries[rank].state == QUEUED and self.judge(rank) != MUST_WAIT:
                agents.append(self.entries[rank].agent)
        return 0

    def enqueue(self, int origin, int agent, bint exclusive):
        cdef Entry* entry = &self.entries[origin]
        self.enter()
        self.header.tickets += 1
        entry.ticket, entry.agent, entry.exclusive = self.header.tickets, agent, exclusive
        full_fence()
        entry.state = QUEUED
        self.leave()

    def claim(self, int origin):
        self.enter()
        cdef int verdict = self.judge(origin)
        if verdict == MAY_HOLD:
            self.entries[origin].state = HELD
        self.leave()
        return verdict

    def release(self, int origin):
        cdef list agents = []
        self.enter()
        try:
            self.entries[origin].state = FREE
            self.add_decided(agents)
        finally:
            self.leave()
        return agents

    def bury(self, int gone, int witness):
        cdef list agents = []
        cdef Entry* entry
        cdef int rank
        self.enter()
        try:
            for rank in range(self.ranks):
                entry = &self.entries[rank]
                if entry.agent == gone or (rank == gone and entry.agent == witness):
                    entry.state = ORPHANED if entry.state >= HELD else FREE
            self.add_decided(agents)
        finally:
            self.leave()
        return agents

    def agents(self):
        cdef list agents = []
        cdef int rank
        self.enter()
        try:
            for rank in range(self.ranks):
                if self.entries[rank].state != FREE:
                    agents.append(self.entries[rank].agent)
        finally:
            self.leave()
        return agents
