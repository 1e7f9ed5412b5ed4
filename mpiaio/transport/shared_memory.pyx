"""Two single-producer rings in one memfd, and two sockets that serve as doorbells.

A ring has fixed slots for headers and tiny payloads, and two areas for the others. A slot is
published by its stamp, so that a tiny message crosses in one cache line. Payloads below BULK
circle in the short area while it has room, and so stay on a few pages that are mapped and cached.

No wake-up is lost: a sleeper stores its alert, fences and looks again; a writer publishes,
fences and reads the alert. A writer that finds the ring full does the same with `writer_waits`.
"""

import os

from libc.errno cimport EAGAIN, EINTR, errno
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from posix.mman cimport (
    MADV_DONTFORK, MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, madvise, mmap, munmap
)

from mpiaio.datatypes.region cimport Region, copy_bytes, is_slow_copy, stream_bytes
from mpiaio.transport.direct_copy cimport (
    Invitation, copy_from, help_receiver, invite, is_open, was_helped
)
from mpiaio.transport.link cimport (
    BACKGROUND_ON_ANY, BACKGROUND_ON_URGENT, BLOCKED, LISTENING, Bells, Header, Link, Loan
)
from mpiaio.transport.routes cimport (
    SIZE_CLASSES, Routes, goes_direct, note_cost, note_lag, receivers_share, size_class
)
from mpiaio.transport.system cimport (
    EPOLLIN, MFD_CLOEXEC, MSG_DONTWAIT, MSG_NOSIGNAL, SYS_memfd_create, checked, clear_bits, fence,
    load, nanoseconds, prefetch, raise_errno, recv, send, store, syscall, watch,
)
from mpiaio.transport.trials cimport (
    NO_TRIAL, TIMED, Reader, Trial, Writer, judge, next_part, streams
)

cdef enum:
    INLINE = 72  # with the header, it fills two cache lines
    BYTES_PER_SLOT = 1024  # of the long area
    SHORT_CAPACITY = 32768
    MOST_SLOTS = 512
    CONTROL_SIZE = 4096
    FRAGMENT = 32768
    FRAMES_PER_READ = 64
    PREFETCHED = 512
    MADV_POPULATE_WRITE = 23
    BULK = 8192  # the smallest payload that may be written past the caches


cdef struct Slot:
    Header header
    char[INLINE] payload  # or its Whereabouts


cdef struct Whereabouts:
    bint in_short_area
    Trial trial


cdef struct Control:  # each group has its own pair of cache lines
    int64_t rung_at
    uint32_t alert
    char[116] _after_alert
    uint32_t slots_freed
    uint32_t long_freed
    uint32_t short_freed
    char[116] _after_freed
    uint32_t writer_waits
    uint32_t verdict  # of the reader's trials
    char[120] _after_verdict
    Invitation invitation


cdef struct Area:  # one side's view; the counters wrap
    char* data
    uint32_t capacity, used, freed


cdef struct Ring:  # likewise
    Control* control
    Slot* slots
    uint32_t slots_used, slots_freed
    Area short_area, long_area


cdef inline uint32_t end_after(const Area* area, uint32_t length) noexcept:
    """A payload never wraps: both sides skip the end of the area where it would."""
    cdef uint32_t left = area.capacity - (area.used & (area.capacity - 1))
    return area.used + (left if length > left else 0) + whole_lines(length)


cdef inline uint32_t whole_lines(uint32_t length) noexcept:
    return (length + 63) & ~63U


cdef inline bint has_room(const Area* area, uint32_t length) noexcept:
    return end_after(area, length) - area.freed <= area.capacity


cdef inline char* claim(Area* area, uint32_t length) noexcept:
    area.used = end_after(area, length)
    return area.data + ((area.used - whole_lines(length)) & (area.capacity - 1))


cdef inline bint is_worth_freeing(const Area* area) noexcept:
    return area.used - area.freed >= area.capacity // 4


cdef inline void prefetch_lines(const char* data, uint32_t length) noexcept:
    cdef const char* last = data + length - 1
    while last >= data:
        prefetch(last)
        last -= 64


cdef inline size_t slots_for(size_t capacity) noexcept:
    return min(capacity // BYTES_PER_SLOT, <size_t>MOST_SLOTS)


cdef inline size_t ring_size(size_t capacity) noexcept:
    return CONTROL_SIZE + slots_for(capacity) * sizeof(Slot) + SHORT_CAPACITY + capacity


def memory_file(bytes name not None):
    """Like `os.memfd_create`, which conda-forge's Python lacks."""
    return checked(<int>syscall(SYS_memfd_create, <const char*>name, MFD_CLOEXEC))


def memory_size(capacity):
    """The size of the memfd for long areas of `capacity` bytes, a power of two."""
    return 2 * ring_size(capacity)


cdef class SharedMemoryLink(Link):
    cdef Ring inbound, outbound
    cdef char* memory
    cdef int mapper  # the process that has `memory`
    cdef uint32_t capacity, slot_count
    cdef int foreground_bell, background_bell
    cdef bint full
    cdef Writer as_writer
    cdef Reader as_reader
    cdef Routes[SIZE_CLASSES] routes

    def __init__(
        self, int memfd, uint32_t capacity, bint opener, int foreground_bell, int background_bell,
        int pid,
    ):
        """Map the memfd, and take over the two bells."""
        cdef size_t size = ring_size(capacity)
        cdef void* memory = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0)
        if memory == MAP_FAILED:
            raise_errno(OSError)
        madvise(memory, 2 * size, MADV_DONTFORK)
        self.memory, self.mapper = <char*>memory, os.getpid()
        self.capacity, self.pid = capacity, pid
        self.slot_count = slots_for(capacity)
        self.fragment = min(capacity // 4, <uint32_t>FRAGMENT)
        self.largest_fragment = capacity // 16
        self.foreground_bell = foreground_bell
        self.background_bell = background_bell
        self.locate(&self.outbound, self.memory + (0 if opener else size))
        self.locate(&self.inbound, self.memory + (size if opener else 0))

    cdef void locate(self, Ring* ring, char* start) noexcept:
        ring.control = <Control*>start
        ring.slots = <Slot*>(start + CONTROL_SIZE)
        ring.short_area = Area(<char*>(ring.slots + self.slot_count), SHORT_CAPACITY, 0, 0)
        ring.long_area = Area(ring.short_area.data + SHORT_CAPACITY, self.capacity, 0, 0)
        # Or a link's first messages would each risk a fault. Before Linux 5.14 this does nothing.
        madvise(start, ring.short_area.data - start, MADV_POPULATE_WRITE)

    cdef inline bint suits_short_area(self, uint32_t length) noexcept:
        cdef Area* area = &self.outbound.short_area
        if not INLINE < length < BULK:
            return False
        if not has_room(area, length):
            area.freed = load(&self.outbound.control.short_freed)
        return has_room(area, length)

    cdef inline bint fits(self, uint32_t long_length) noexcept:
        return (
            self.outbound.slots_used - self.outbound.slots_freed < self.slot_count
            and has_room(&self.outbound.long_area, long_length)
        )

    cdef bint find_room(self, uint32_t long_length) noexcept:
        cdef Ring* ring = &self.outbound
        while True:
            ring.slots_freed = load(&ring.control.slots_freed)
            ring.long_area.freed = load(&ring.control.long_freed)
            if self.fits(long_length):
                self.full = False
                return True
            # The flag may be left over from the last time, so it does not show that we have rung.
            if self.full and load(&ring.control.writer_waits):
                return False
            self.full = True
            store(&ring.control.writer_waits, 1)
            self.wake_peer(True)

    cdef bint write(self, Header* header, Region source, int64_t offset) except -1:
        cdef Ring* ring = &self.outbound
        cdef Slot* slot = &ring.slots[ring.slots_used & (self.slot_count - 1)]
        cdef Whereabouts* where = <Whereabouts*>slot.payload
        cdef char* payload = slot.payload
        cdef uint32_t length = header.length
        cdef bint is_short = self.suits_short_area(length)
        cdef uint32_t long_length = 0 if is_short or length <= INLINE else length
        if not self.fits(long_length) and not self.find_room(long_length):
            return False
        if length > INLINE:
            payload = claim(&ring.short_area if is_short else &ring.long_area, length)
        cdef const char* bulk = source.contiguous(offset, length) if length >= BULK else NULL
        if bulk != NULL:
            self.write_bulk(bulk, payload, length, where)
        elif length:
            source.read(offset, payload, length)
            if length > INLINE:
                where[0] = Whereabouts(is_short, Trial(NO_TRIAL, 0))
        memcpy(&slot.header, header, sizeof(Header) - sizeof(uint32_t))
        ring.slots_used += 1
        store(&slot.header.stamp, ring.slots_used)
        self.wake_peer(header.urgent)
        return True

    cdef void write_bulk(
        self, const char* data, char* out, int64_t size, Whereabouts* where
    ) noexcept:
        cdef int part = next_part(&self.as_writer)
        cdef int64_t began = nanoseconds() if part != NO_TRIAL else 0
        if streams(&self.as_writer, part):
            stream_bytes(out, data, size)
        else:
            copy_bytes(out, data, size)
        cdef float cost = <float>(nanoseconds() - began) / size if began else 0
        where[0] = Whereabouts(False, Trial(part, cost))
        self.as_writer.verdict = load(&self.outbound.control.verdict)

    cdef int take_on_trial(self, const Header* header, const char* data, Trial* trial) except -1:
        cdef bint could_be_fetched = self.sink.window() != NULL
        cdef int64_t began = nanoseconds()
        self.sink.take(data, header.length)
        cdef float reading = <float>(nanoseconds() - began) / header.length
        cdef uint32_t before = self.as_reader.verdict
        if trial.part != TIMED:
            judge(&self.as_reader, trial, reading)
        elif could_be_fetched and header.size > header.length:
            note_cost(&self.routes[size_class(header.size)].ring_cost, trial.writing + reading)
        if self.as_reader.verdict != before:
            store(&self.inbound.control.verdict, self.as_reader.verdict)
        return 0

    cdef void wake_peer(self, bint urgent) noexcept:
        cdef uint32_t* word = &self.outbound.control.alert
        fence()
        cdef uint32_t alert = load(word)
        if alert & LISTENING:
            clear_bits(word, LISTENING)
            self.outbound.control.rung_at = nanoseconds()
            send(self.foreground_bell, b"!", 1, MSG_DONTWAIT | MSG_NOSIGNAL)
        if alert & BLOCKED:
            return
        if alert & BACKGROUND_ON_ANY or (urgent and alert & BACKGROUND_ON_URGENT):
            clear_bits(word, BACKGROUND_ON_ANY | BACKGROUND_ON_URGENT)
            send(self.background_bell, b"!", 1, MSG_DONTWAIT | MSG_NOSIGNAL)

    cdef inline Slot* next_slot(self) noexcept:
        cdef Slot* slot = &self.inbound.slots[self.inbound.slots_used & (self.slot_count - 1)]
        return slot if load(&slot.header.stamp) == self.inbound.slots_used + 1 else NULL

    cdef bint read(self) except -1:
        cdef Ring* ring = &self.inbound
        cdef Slot* slot
        cdef Whereabouts* where
        cdef const char* payload
        cdef uint32_t length, first_byte = ring.long_area.used
        cdef int frames = 0
        while frames < FRAMES_PER_READ and ring.long_area.used - first_byte < self.capacity // 2:
            slot = self.next_slot()
            if slot == NULL:
                break
            length = slot.header.length
            payload, where = slot.payload, <Whereabouts*>slot.payload
            if length > INLINE:
                payload = claim(
                    &ring.short_area if where.in_short_area else &ring.long_area, length
                )
            if length < BULK:  # its lines come over while the envelope is matched
                prefetch_lines(payload, min(length, <uint32_t>PREFETCHED))
            ring.slots_used += 1
            frames += 1
            self.has_delivered = True
            self.sink.begin(&slot.header)
            if length > INLINE and where.trial.part != NO_TRIAL:
                self.take_on_trial(&slot.header, payload, &where.trial)
            elif length:
                self.sink.take(payload, length)
            self.free_room()
        return frames > 0 or (self.is_invited() and self.help())

    cdef inline void free_room(self) noexcept:
        cdef Ring* ring = &self.inbound
        if is_worth_freeing(&ring.short_area):  # nobody waits for it
            ring.short_area.freed = ring.short_area.used
            store(&ring.control.short_freed, ring.short_area.freed)
        # A full writer has over half of the ring in use, so it never waits for less than this.
        if not (
            ring.slots_used - ring.slots_freed >= self.slot_count // 4
            or is_worth_freeing(&ring.long_area)
        ):
            return
        ring.slots_freed, ring.long_area.freed = ring.slots_used, ring.long_area.used
        store(&ring.control.slots_freed, ring.slots_freed)
        store(&ring.control.long_freed, ring.long_area.freed)
        fence()
        if load(&ring.control.writer_waits):
            store(&ring.control.writer_waits, 0)
            self.wake_peer(True)

    cdef bint fetch(self, const Header* offer, const Loan* loan, char* into, bint alone) noexcept:
        cdef Routes* routes = &self.routes[size_class(offer.size)]
        cdef Invitation* invitation = &self.inbound.control.invitation
        cdef int pid = self.pid
        # The kernel uses `rep movsb` too.
        if not pid or is_slow_copy(<uint64_t>into, loan.address) or not goes_direct(routes):
            return False
        cdef int64_t own = receivers_share(routes, into, offer.size)
        cdef bint invited = not alone and invite(invitation, offer.id, into, own, offer.size)
        if invited:
            self.wake_peer(False)
        else:
            own = offer.size
        cdef int64_t began = nanoseconds()
        cdef bint copied = copy_from(&self.pid, loan, into, 0, own)
        cdef int64_t ended = nanoseconds()
        if copied:
            note_cost(&routes.direct_cost, <float>(ended - began) / own)
        if not invited:
            return copied
        if not was_helped(invitation, pid):
            return copied and copy_from(&self.pid, loan, into, own, offer.size)
        note_lag(routes, invitation.copied_at - ended, ended - began)
        return copied

    cdef inline bint is_invited(self) noexcept:
        return self.pid and is_open(&self.outbound.control.invitation)

    cdef bint help(self) noexcept:
        return help_receiver(&self.outbound.control.invitation, self.pid, self.sink)

    cdef bint ready(self) noexcept:
        if self.full and not load(&self.outbound.control.writer_waits):
            return True
        return self.ended or self.next_slot() != NULL

    cdef void arm(self, uint32_t alert) noexcept:
        store(&self.inbound.control.alert, alert)

    cdef void hush(self, bint background) noexcept:
        cdef char[256] rings
        cdef int bell = self.background_bell if background else self.foreground_bell
        cdef ssize_t count = recv(bell, rings, sizeof(rings), MSG_DONTWAIT)
        if count == 0 or (count < 0 and errno != EAGAIN and errno != EINTR):
            self.ended = True
        self.rung_at = self.inbound.control.rung_at

    cdef int register(self, Bells bells, int action) except -1:
        watch(bells.foreground, action, self.foreground_bell, EPOLLIN, <void*>self)
        return watch(bells.background, action, self.background_bell, EPOLLIN, <void*>self)

    def close(self):
        if self.memory != NULL:
            # A forked child does not inherit the rings, and may have reused their addresses.
            if self.mapper == os.getpid():
                munmap(self.memory, 2 * ring_size(self.capacity))
            self.memory = NULL
            os.close(self.foreground_bell)
            os.close(self.background_bell)
