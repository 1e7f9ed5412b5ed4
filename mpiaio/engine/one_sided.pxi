"""The core's windows (core/window.h), on which rma/ and a file's shared state are built."""

cdef set open_windows = set()  # other ranks use them, whether or not the program keeps a handle


def control_block_size(int ranks):
    return core.control_block_size(ranks)


def init_control_block(intptr_t address, int ranks):
    core.control_block_init(<core.ControlBlock*>address, ranks)


@cython.no_gc_clear
cdef class WindowOperation(CoreOperation):
    cdef CoreWindow window
    cdef int rank
    cdef object buffers  # that an access uses

    needs_message = True  # for deadlock detection

    cdef int handle_event(self) except -1:
        try:
            return CoreOperation.handle_event(self)
        finally:
            self.buffers = None

    cdef tuple failed_ranks(self, error):
        with cython.critical_section(self):
            window = self.window
        return () if window is None else ranks_gone(window.context.peers, error)

    cdef int consume(self) except -1:
        with cython.critical_section(self):
            window, self.window, self.consumed = self.window, None, True
        if window is not None and self.request != NULL and self.request.failure != NULL:
            core.window_forget_failure(window.window, self.rank, self.request.failure)
        return 0


@cython.final
@cython.no_gc_clear
cdef class LockOperation(WindowOperation):
    """The opening of an epoch. It can be undone until its result has been read."""

    cdef uint64_t epoch

    cpdef bint withdraw(self) except -1:
        with cython.critical_section(self):
            if self.cancelled or self.consumed:
                return self.cancelled
            if not core.window_withdraw(self.window.window, self.rank, self.epoch):
                return False
            self.cancelled = True
        self.finish()
        dispatch(False)
        return True

    cpdef cancel(self):
        if not self.done:
            self.withdraw()


@cython.final
@cython.no_gc_clear
cdef class WordOperation(WindowOperation):
    cdef uint64_t operand, fetched

    cdef object final_value(self, core.Request* request):
        return self.fetched


@cython.no_gc_clear
cdef class CoreWindow:
    cdef core.Window* window
    cdef readonly Context context
    cdef readonly int rank, size
    cdef list mapped  # what keeps the mapped parts and their control blocks alive
    cdef dict attached  # likewise for the arrays that are served, by address

    def __init__(self, Context context not None, bint frees_locks_of_dead):
        self.context, self.rank, self.size = context, context.rank, len(context.peers)
        self.mapped, self.attached = [], {}
        self.window = core.window_new(context.core_context, frees_locks_of_dead)

    def __dealloc__(self):
        if self.window != NULL:
            core.window_free(self.window)
            dispatch_later()

    def map(self, int rank, intptr_t control, intptr_t base, owner, bint is_direct):
        self.mapped.append(owner)
        core.window_map(self.window, rank, <core.ControlBlock*>control, <char*>base, is_direct)

    def map_privately(self, intptr_t base, owner, bint is_direct):
        memory = bytearray(core.control_block_size(self.size))
        cdef core.ControlBlock* control = <core.ControlBlock*>PyByteArray_AS_STRING(memory)
        self.mapped += memory, owner
        core.control_block_init(control, self.size)
        core.window_map(self.window, self.rank, control, <char*>base, is_direct)

    def attach(self, intptr_t address, int64_t nbytes, elements, owner):
        cdef int64_t[64] shape
        cdef int axes = long_axes_of(tuple(elements.shape), shape)
        cdef core.WindowArray attached = core.WindowArray(
            <char*>address, nbytes, elements.signature, elements.swap_width, elements.fortran,
            axes, &shape[0],
        )
        with cython.critical_section(self):
            if not core.window_attach(self.window, &attached):
                return False
            self.attached[address] = owner
        return True

    def detach(self, intptr_t address):
        with cython.critical_section(self):
            if not core.window_detach(self.window, <char*>address):
                return False
            owner = self.attached.pop(address, None)
        dispatch(False)
        return True

    def open(self):
        open_windows.add(self)
        core.window_open(self.window)
        dispatch(False)

    def close(self):
        core.window_close(self.window)
        open_windows.discard(self)
        self.attached.clear()
        dispatch(False)

    cdef Operation follow(self, core.Request* request, int rank, object buffers):
        """The operation for what one of the core's calls has returned."""
        cdef WindowOperation operation
        if request == NULL:
            dispatch(False)
            return DONE
        try:
            operation = WindowOperation.__new__(WindowOperation)
        except MemoryError:
            core.request_release(request)
            raise
        operation.window, operation.rank, operation.buffers = self, rank, buffers
        operation.adopt(request)
        dispatch(False)
        return operation

    def connect(self):
        return self.follow(core.window_connect(self.window), 0, None)

    cpdef Operation flush_ranks(self, int first, int end, bint local):
        return self.follow(core.window_flush(self.window, first, end, local), first, None)

    cdef Operation open_epoch(self, const core.LockTerms* terms):
        """None if one of the ranks has an epoch already."""
        cdef LockOperation operation = LockOperation.__new__(LockOperation)
        operation.window, operation.rank = self, terms.first
        cdef core.Request* request = core.window_lock(self.window, terms, &operation.epoch)
        if not operation.epoch:
            return None
        try:
            if request == NULL:
                operation.done = True
            else:
                operation.adopt(request)
            dispatch(False)
        except BaseException:  # a signal handler's: the caller never gets the operation
            operation.withdraw()
            raise
        return operation

    cdef int check_rank(self, int64_t rank) except -1:
        if not 0 <= rank < self.size:
            raise errors.bad_rank(rank, self.size)
        return 0

    def lock_range(self, int rank, int64_t low, int64_t high, bint exclusive):
        self.check_rank(rank)
        cdef core.LockTerms terms = core.LockTerms(
            rank, rank + 1, exclusive, False, False, low, high, False
        )
        if (operation := self.open_epoch(&terms)) is None:
            raise RuntimeError(f"this process has a lock on rank {rank} already")
        return operation

    def withdraw(self, int rank):
        self.check_rank(rank)
        core.window_withdraw(self.window, rank, 0)
        dispatch(False)

    def update_word(self, int rank, intptr_t address, bytes op, uint64_t operand):
        self.check_rank(rank)
        cdef WordOperation operation = WordOperation.__new__(WordOperation)
        operation.window, operation.rank, operation.operand = self, rank, operand
        cdef core.Access access
        memset(&access, 0, sizeof(access))
        access.kind, access.kernel = core.ACCESS_ACCUMULATE, core.find_kernel(op)
        if access.kernel < 0:
            raise LookupError(f"there is no kernel {op!r}")
        access.unit = access.place.nbytes = access.data.nbytes = access.result.nbytes = 8
        access.place.base = <char*>address
        access.data.base, access.result.base = <char*>&operation.operand, <char*>&operation.fetched
        cdef core.Request* request = core.window_access(self.window, rank, &access)
        if request == NULL:
            operation.value, operation.done = operation.fetched, True
        else:
            operation.adopt(request)
        dispatch(False)
        return operation
