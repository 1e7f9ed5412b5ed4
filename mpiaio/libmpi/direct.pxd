# The declarations of call.h, direct.h and interpreter.h, for Cython. The headers have the comments.

from libc.stdint cimport int64_t, uint64_t

from mpiaio.core.api cimport Context, Entry, Kernel, Request, Schedule, Table, Typerep


cdef extern from "mpiaio/libmpi/direct.h" nogil:
    ctypedef struct EntryPoint:
        const char* name
        int arity
        void* function

    ctypedef struct CompiledCall:
        EntryPoint* entry
        const int64_t* words
        const void* site

    ctypedef struct Published:
        int handle, users
        void* owner

    ctypedef struct DirectComm:
        Published published
        int rank, size
        bint is_inter, reinterprets
        Context* messages
        Context* collectives
        int64_t spin_time
        Table plans

    ctypedef struct DirectType:
        Published published
        bint is_predefined, is_run
        uint64_t contents
        const Typerep* typerep

    ctypedef enum Collective:
        DIRECT_BARRIER
        DIRECT_BCAST
        DIRECT_REDUCE
        DIRECT_ALLREDUCE

    ctypedef struct Plan:
        Entry entry
        const Schedule* schedule
        Kernel kernel
        int64_t unit
        void* owner

    ctypedef struct Started:
        Request* request
        Published* comm
        Published* type
        int rank
        const Plan* plan

    ctypedef struct PendingMessage:
        uint64_t context
        int rank, tag
        bint is_send

    enum:
        SENT_ALREADY
        RECEIVED_FROM_NOBODY

    void* direct_handler_for(const char* name)
    void direct_pause(bint paused)
    void direct_publish(Published*)
    void direct_withdraw(Published*)
    void count_user(const Started*, int change)
    bint is_direct_request(int64_t handle)
    bint direct_request_promote(int handle, Started*)
    void direct_request_free(int handle)
    int direct_requests_pending(PendingMessage*, int room)


cdef extern from "mpiaio/libmpi/direct.h":
    ctypedef struct Upcalls:
        int (*general)(const CompiledCall*) noexcept
        int (*finish)(const CompiledCall*, const Started*, int, int64_t) noexcept
        void (*open_comm)(int) noexcept
        void (*open_type)(int) noexcept
        Plan* (*plan)(DirectComm*, Collective, int64_t, int, int, int) noexcept
        void (*dispatch)() noexcept

    Upcalls upcalls


cdef extern from "mpiaio/libmpi/interpreter.h" nogil:
    bint python_is_entered()
    bint python_was_held()
    bint python_thread_is_new()
