"""The calls that open and close a window's epochs, and whether they may be made."""

cdef int NOCHECK = constants.MODE_NOCHECK, NOSUCCEED = constants.MODE_NOSUCCEED
cdef int EXCLUSIVE_LOCK = constants.LOCK_EXCLUSIVE, SHARED_LOCK = constants.LOCK_SHARED


@cython.final
cdef class Fence(Operation):
    """A flush, and then a barrier. A rank whose flush fails still joins that, so the rest go on."""

    cdef Epochs window
    cdef object barrier  # prepared, and started once the flush is done
    cdef Operation flush
    cdef readonly Operation awaited  # the flush, and then the barrier's run
    cdef bint opens
    cdef bint is_detached  # the program does not wait for it

    cdef int resume(self, Operation child) except -1:
        cdef Operation run
        child.consume()
        if child is not self.flush:
            return self.end(self.flush.error if child.error is None else child.error)
        try:
            run = self.barrier.start()
        except BaseException as error:
            self.end(error)
            if isinstance(error, Exception):
                return 0
            raise
        with cython.critical_section(self):
            self.awaited, is_detached = run, self.is_detached
        run.report_to(self)
        return run.expedite() if is_detached else 0

    cdef int end(self, error) except -1:
        cdef Epochs window = self.window
        self.window = self.barrier = None
        with cython.critical_section(window):
            window.fences -= 1
            window.fenced = self.opens and not window.fences
        return self.announce() if self.set_done(None, error) else 0

    cdef int reserve_buffer(self) except -1:
        return self.expedite()

    cdef int expedite(self) except -1:
        with cython.critical_section(self):
            self.is_detached, awaited = True, self.awaited
        return awaited.expedite()


def _true(_):
    return True


@cython.no_gc_clear
cdef class Epochs(CoreWindow):
    cdef readonly object coll
    cdef readonly bint is_dynamic, serves
    cdef object checks, fence_call
    cdef dict ranks  # by peer
    cdef int fences  # that are under way
    cdef bint fenced  # a Fence has opened an epoch on every target
    cdef bint accessed  # and that epoch has been used
    cdef Operation exposure  # from a Post, and done when its ranks have completed
    cdef bint wait_was_called

    def __init__(self, coll, fence_call, checks):
        context = Context(coll.id, coll.rank, coll.local, coll.communicator)
        CoreWindow.__init__(self, context, False)
        self.coll, self.fence_call, self.checks = coll, fence_call, checks
        self.ranks = {peer: rank for rank, peer in enumerate(self.context.peers)}

    cdef inline int checked(self, assertion) except -1:
        if type(assertion) is int and not assertion:
            return 0
        return self.checks.checked_assertion(assertion)

    cpdef check_no_epoch(self, str call, bint exposure_too):
        cdef int locked = core.window_first_locked(self.window)
        if locked >= 0:
            raise self.checks.sync_error(f"{call} while rank {locked} is locked")
        if core.window_start_epoch(self.window) != core.NO_EPOCH:
            raise self.checks.sync_error(f"{call} between Start and Complete")
        if exposure_too and self.open_exposure() is not None:
            raise self.checks.sync_error(f"{call} between Post and Wait")

    # ---- Fences ----

    def fence(self, assertion):
        cdef Fence fence = Fence.__new__(Fence)
        fence.opens = not self.checked(assertion) & NOSUCCEED
        self.check_no_epoch("Fence", True)
        fence.window, fence.barrier = self, barrier(self.coll, self.fence_call)
        fence.awaited = fence.flush = self.flush_ranks(0, self.size, False)
        with cython.critical_section(self):
            self.fences += 1
            self.fenced = self.accessed = False
        fence.flush.report_to(fence)
        return fence

    cpdef check_fence_ended(self, str call):
        if self.fences:
            raise self.checks.sync_error(f"{call} cannot begin while an Ifence is under way")
        if self.accessed:
            raise self.checks.sync_error(f"{call} follows accesses that no Fence has completed")

    cdef int leave_fence(self, str call) except -1:
        """An epoch that a Fence opened ends by itself, as long as nothing used it."""
        self.check_fence_ended(call)
        self.fenced = False
        return 0

    # ---- Post, Start, Complete and Wait ----

    cdef bytes ranks_of(self, members):
        """A group's ranks, as an array of C ints. Links to them are asked for."""
        cdef bytes packed = PyBytes_FromStringAndSize(NULL, len(members) * sizeof(int))
        cdef int* ranks = <int*>PyBytes_AS_STRING(packed)
        for member in members:
            if (rank := self.ranks.get(member)) is None:
                raise self.checks.outside_group()
            ranks[0] = rank
            self.context.connect(ranks[0])
            ranks += 1
        return packed

    cdef Operation open_exposure(self):
        with cython.critical_section(self):
            exposure = self.exposure
            if self.wait_was_called and exposure.done:
                self.exposure, self.wait_was_called = None, False
            return self.exposure

    def post(self, members, assertion):
        self.checked(assertion)
        cdef bytes ranks = self.ranks_of(members)
        if self.open_exposure() is not None:
            raise self.checks.sync_error("Post between Post and Wait")
        self.leave_fence("Post")
        cdef Operation exposure = self.follow(
            core.window_post(self.window, <int*>PyBytes_AS_STRING(ranks), len(members)), 0, None
        )
        if exposure is DONE:
            exposure = finished(True)
        else:
            exposure.decode = _true
        with cython.critical_section(self):
            self.exposure = exposure

    def wait(self):
        with cython.critical_section(self):
            exposure = self.open_exposure()
            self.wait_was_called = exposure is not None
        if exposure is None:
            raise self.checks.sync_error("Wait without Post")
        return exposure

    def test(self):
        cdef Operation exposure = self.open_exposure()
        if exposure is None:
            raise self.checks.sync_error("Test without Post")
        poll()
        return exposure.done and self.wait().result()

    def start(self, members, assertion):
        self.checked(assertion)
        cdef bytes ranks = self.ranks_of(members)
        self.check_no_epoch("Start", False)
        self.leave_fence("Start")
        return self.follow(
            core.window_start(self.window, <int*>PyBytes_AS_STRING(ranks), len(members)), 0, None
        )

    def complete(self):
        if core.window_start_epoch(self.window) != core.EPOCH_OF_START:
            raise self.checks.sync_error("Complete without a Start that has completed")
        return self.follow(core.window_complete(self.window), 0, None)

    # ---- Passive-target epochs ----

    cdef Operation lock_ranks(self, int first, int end, bint exclusive, bint is_all, assertion):
        cdef bint unchecked = self.checked(assertion) & NOCHECK != 0
        if core.window_start_epoch(self.window) != core.NO_EPOCH:
            raise self.checks.sync_error("Lock between Start and Complete")
        self.leave_fence("Lock")
        cdef core.LockTerms terms = core.LockTerms(
            first, end, exclusive, is_all, unchecked, 0, INT64_MAX, not exclusive
        )
        if (operation := self.open_epoch(&terms)) is None:
            rank = core.window_first_locked(self.window) if is_all else first
            raise self.checks.sync_error(f"this process has locked rank {rank} already")
        return operation

    def lock(self, rank, lock_type, assertion):
        cdef bint exclusive = lock_type == EXCLUSIVE_LOCK
        if not exclusive and lock_type != SHARED_LOCK:
            raise self.checks.bad_lock_type(lock_type)
        cdef int64_t first = rank
        if first == PROC_NULL:
            return DONE
        self.check_rank(first)
        return self.lock_ranks(first, first + 1, exclusive, False, assertion)

    def lock_all(self, assertion):
        return self.lock_ranks(0, self.size, False, True, assertion)

    def unlock(self, int64_t rank):
        if rank == PROC_NULL:
            return DONE
        self.check_rank(rank)
        cdef core.EpochState state = core.window_epoch(self.window, rank)
        if state == core.EPOCH_OF_LOCK_ALL:
            raise self.checks.sync_error("Unlock after Lock_all, which Unlock_all ends")
        if state != core.EPOCH_OF_LOCK:
            raise self.checks.not_locked(rank)
        return self.follow(core.window_unlock(self.window, rank), rank, None)

    def unlock_all(self):
        if core.window_epoch(self.window, 0) != core.EPOCH_OF_LOCK_ALL:
            raise self.checks.sync_error("Unlock_all without a Lock_all that has completed")
        return self.follow(core.window_unlock(self.window, 0), 0, None)

    # Only the target of a dynamic window knows whether a write was in range, so even a local flush
    # must ask it.

    def flush(self, int64_t rank, bint local):
        if rank == PROC_NULL:
            return DONE
        self.check_rank(rank)
        if core.window_epoch(self.window, rank) < core.EPOCH_OF_LOCK:
            raise self.checks.not_locked(rank)
        if rank == self.rank and self.serves:
            poll()
        cdef core.Request* request = core.window_flush(
            self.window, rank, rank + 1, local and not self.is_dynamic
        )
        return self.follow(request, rank, None)

    def flush_all(self, bint local):
        if core.window_first_locked(self.window) < 0:
            raise self.checks.sync_error("no rank is locked: Lock or Lock_all must complete first")
        self.sync()
        return self.flush_ranks(0, self.size, local and not self.is_dynamic)

    cpdef sync(self):
        if self.serves:  # a loop that watches its own memory need not wait for the progress thread
            poll()
        core.full_fence()
