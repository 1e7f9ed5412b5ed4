"""A blocking access that has nothing to wait for, and the vote that ends it if it is collective."""

from mpiaio.file.constants import Pointer

cdef object own_pointer = Pointer.INDIVIDUAL, shared_pointer = Pointer.SHARED


cpdef enum:
    VOTE_IN_FULL = 1
    VOTE_TO_REPEAT = 2
    VOTE_HAS_GAPS = 4

cdef enum:
    VOTE_FLAGS = 7
    MOST_POLLS = 8  # rounds of events, before the wait for a vote has to look for signals


@cython.final
cdef class Vote:
    # The votes are ORed. One word is a hash of the call, with the flags in its low bits, and the
    # other is the hash's complement. If two hashes differ, some bit is set in both.
    cdef readonly ScheduleRun run
    cdef BufferDescriptor words

    cpdef int flags(self):
        cdef uint64_t* words = <uint64_t*>self.words.base
        return words[0] & VOTE_FLAGS | (VOTE_IN_FULL if words[0] & words[1] else 0)


@cython.final
cdef class Voter:
    cdef readonly CollectiveContextBase coll
    cdef readonly int64_t votes
    cdef object allreduce
    cdef Reduction reduction
    cdef BufferDescriptor word

    def __init__(self, coll, allreduce, reduction, word):
        self.coll, self.allreduce, self.reduction, self.word = coll, allreduce, reduction, word

    cpdef Vote cast(self, bytes name, int flags, bint blocking=False):
        cdef Vote vote = Vote.__new__(Vote)
        cdef uint64_t digest = 0xCBF29CE484222325ULL  # FNV-1a
        cdef unsigned char byte
        for byte in name:
            digest = (digest ^ byte) * 0x100000001B3ULL
        vote.words = self.word.scratch(2)
        (<uint64_t*>vote.words.base)[0] = digest << 3 | flags
        (<uint64_t*>vote.words.base)[1] = ~digest << 3
        cdef PreparedCall call = with_operands(self.coll, vote.words, vote.words)
        call.reducing(self.allreduce, NO_ROOT, self.reduction)
        self.votes += 1
        vote.run = call.follow(self.coll, call.begin(self.coll, True), blocking)
        return vote

    def abort(self, error):
        self.votes += 1
        self.coll.abort(error)


cdef bint is_unanimous_soon(Vote vote) except -1:
    """Wait for a vote until it is time to sleep. No signal handler runs meanwhile."""
    cdef core.Polling polling = core.Polling(0, False)
    cdef bint has_news
    for _ in range(MOST_POLLS):
        dispatch(True)
        if vote.run.done:
            return vote.run.error is None and not vote.flags()
        with nogil:
            has_news = core.engine_poll_while_busy(engine, <int*>&vote.run.done, &polling)
        if not has_news:
            break
    return False


def access_briefly(accesses, where, buf, bint writing, bint collective, status):
    cdef BufferDescriptor desc
    cdef FileTransfer record
    cdef CallerDriven call = None
    cdef Vote vote = None
    cdef int64_t offset = -1
    if where is shared_pointer:
        return False
    file = accesses.file
    cdef Fifo pending = file.pending
    try:
        desc = desc_of(buf, not writing)
        if not desc.dense:
            desc = accesses.stored_bytes(buf, desc)
        if where is not own_pointer:
            offset = PyNumber_Index(where)
    except Exception:  # the call with steps words the error, and tells the other ranks
        return False

    with file.calling:
        if pending.members or file.unusable or file.atomic or not file.allows_seekable[writing]:
            return False
        view = <ViewBase?>file.view
        if where is own_pointer and type(pointer := file.pointer) is int and pointer <= INT64_MAX:
            offset = pointer
        if desc.nbytes > view.native_reach or desc.nbytes % view.etype_size:
            return False
        if not 0 <= offset <= (view.native_reach - desc.nbytes) // view.etype_size:
            return False
        descriptor = file.descriptor
        record = transfer_of(descriptor, view, offset * view.etype_size, desc, writing)
        if not transfer_is_brief(&record):
            return False
        if collective and (file.has_written_alone or file.partly_closed is not None):
            return False
        if collective and transfer_has_gaps(&record) and (writing or file.always_aggregates):
            return False
        if writing and not collective:
            file.has_written_alone = True
        if where is own_pointer:
            file.pointer = offset + desc.nbytes // view.etype_size
        pending.join(place := accesses.new_place())

    try:
        with nogil:
            while not transfer_piece(&record):
                pass
        if collective:
            name = b"Write_all" if writing else b"Read_all"
            vote = (<Voter?>file.voter).cast(name, VOTE_TO_REPEAT if record.error else 0, True)
            if is_unanimous_soon(vote):
                vote = None
    finally:
        if vote is None:
            pending.leave(place)
        else:  # also after an interrupt, since the peers may need this rank's further steps
            call = CallerDriven.__new__(CallerDriven)
            number = file.voter.votes - 1
            call.steps = accesses.after_vote(
                call, place, vote, view, offset, desc, writing, record.done
            )
            try:
                call.run()
            finally:
                if call.done:
                    pending.leave(place)
                    if call.error is not None:
                        accesses.abort_after_vote(number, call.error)
            record.done = call.nbytes
    if record.error and not collective:
        check_copies(&record.buffer)
        raise descriptor.error_of(writing, OSError(record.error, os.strerror(record.error)))
    if status is not None:
        fill_status(status, None)
        set_status_size(status, record.done, False)
    return True
