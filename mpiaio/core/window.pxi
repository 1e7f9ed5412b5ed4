# The declarations of window.h, as a part of api.pxd.

cdef extern from "mpiaio/core/window.h" nogil:
    ctypedef struct Window
    ctypedef struct ControlBlock

    enum: LARGEST_SWAP

    ctypedef struct WindowArray:
        char* base
        int64_t nbytes
        uint8_t element, swap_width
        bint fortran
        int axes
        const int64_t* shape

    ctypedef enum AccessKind:
        ACCESS_PUT
        ACCESS_GET
        ACCESS_ACCUMULATE
        ACCESS_COMPARE_AND_SWAP

    ctypedef struct ReductionRule:
        uint8_t[32] suits
        char[64] words

    ctypedef struct Access:
        AccessKind kind
        Buffer place, data, expected, result
        int kernel
        int64_t unit
        bint may_be_held
        uint8_t label
        bint is_gapless, checks_contents
        const ReductionRule* rule

    ctypedef struct LockTerms:
        int first, end
        bint exclusive, is_all, unchecked
        int64_t low, high
        bint may_be_kept

    ctypedef enum EpochState:
        NO_EPOCH
        EPOCH_OPENING
        EPOCH_OF_START
        EPOCH_OF_LOCK
        EPOCH_OF_LOCK_ALL

    size_t control_block_size(int ranks)
    void control_block_init(ControlBlock*, int ranks)
    Window* window_new(Context*, bint frees_locks_of_dead)
    void window_map(Window*, int rank, ControlBlock*, char* base, bint is_direct)
    void window_open(Window*)
    void window_close(Window*)
    void window_free(Window*)
    bint window_attach(Window*, const WindowArray*)
    bint window_detach(Window*, char* base)
    Request* window_access(Window*, int rank, const Access*)
    void window_forget_failure(Window*, int rank, Failure*)
    Request* window_flush(Window*, int first, int end, bint is_local)
    Request* window_connect(Window*)
    EpochState window_epoch(Window*, int rank)
    EpochState window_start_epoch(Window*)
    Request* window_post(Window*, const int* ranks, int count)
    Request* window_start(Window*, const int* ranks, int count)
    Request* window_complete(Window*)
    int window_first_locked(Window*)
    Request* window_lock(Window*, const LockTerms*, uint64_t* number)
    Request* window_unlock(Window*, int rank)
    bint window_withdraw(Window*, int rank, uint64_t number)
