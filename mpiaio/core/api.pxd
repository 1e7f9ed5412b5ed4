# The core's declarations, for Cython. The headers have the comments.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "mpiaio/core/system.h" nogil:
    int64_t nanoseconds()
    void full_fence()
    void store_release(int* place, int value)
    int load_acquire(const int* place)


cdef extern from "mpiaio/core/contents.h" nogil:
    enum:
        FORTRAN_ORDER
        FROM_COMPILED_CODE
        ORDERS

    uint64_t contents_of(uint32_t held, uint32_t label)
    uint64_t with_order(uint64_t, const int64_t* shape, int axes, bint fortran, int64_t, int64_t)
    bint is_mislabelled(uint64_t contents)
    bint elements_clash(uint64_t one, uint64_t other)
    bint orders_clash(uint64_t one, uint64_t other)
    bint clash(uint64_t one, uint64_t other)


include "buffer.pxi"


cdef extern from "mpiaio/core/matching.h" nogil:
    ctypedef struct Entry:
        pass

    ctypedef struct Table:
        pass

    void table_add(Table*, Entry*, void* owner, uint64_t order, uint64_t key, int32_t, int32_t)
    bint table_remove(Table*, Entry*)
    void* table_first(Table*, uint64_t key, int32_t, int32_t)
    void table_free(Table*)


cdef extern from "mpiaio/core/core.h" nogil:
    ctypedef struct Engine
    ctypedef struct ScheduleRun

    enum:
        ANY_SOURCE
        ANY_TAG
        SYNCHRONOUS
        MOST_DESCRIPTORS
        LINK_WANTED
        RECEIVES_STRANDED
        RECEIVES_STALLED

    ctypedef enum Cause:
        CAUSE_DESCRIBED
        CAUSE_PEER_GONE
        CAUSE_NO_MEMORY
        CAUSE_TRUNCATED
        CAUSE_OVERWRITTEN
        CAUSE_STOPPED
        CAUSE_CROSSED
        CAUSE_REVOKED
        CAUSE_CONTENTS_CLASH
        CAUSE_CALLS_DIFFER
        CAUSE_NOT_ATTACHED
        CAUSE_BYTE_ORDERS_DIFFER
        CAUSE_ACCESS_CLASH
        CAUSE_MISLABELLED
        CAUSE_DEVICE

    ctypedef enum RequestKind:
        SEND
        RECEIVE
        PROBE
        MATCHED_PROBE

    ctypedef struct Party:
        int32_t rank, world_rank
        uint64_t signature, contents
        bint is_task

    ctypedef struct Failure:
        int32_t cause, error_class, reporter
        Party ours, theirs
        const char* text

    ctypedef struct Event:
        int kind

    ctypedef struct Header:
        uint64_t context, signature
        int64_t size
        int32_t source, tag

    ctypedef struct TransportTable:
        void (*free_link)(Link*) noexcept

    ctypedef struct Link:
        const TransportTable* table
        bint was_altered
        const char* trouble

    ctypedef struct Peer:
        Engine* engine
        int32_t rank
        char[65] job

    ctypedef struct Context:
        uint64_t communicator
        int is_revoked
        bint is_fault_tolerant

    ctypedef struct Message:
        Header header
        Peer* peer
        Storage* storage
        uint64_t arrival

    ctypedef struct Request:
        int done
        int32_t source, tag
        int64_t nbytes
        Failure* failure
        Message* message
        bint cancelled
        RequestKind kind
        bint detached
        Header header
        Buffer buffer
        ScheduleRun* run

    ctypedef struct PeerState:
        bint gone, died, said_goodbye, needs_link, has_unsent
        bint has_links, is_closing, severed, in_use
        uint64_t frames_received

    ctypedef struct Call:
        uint64_t signature, contents
        bint idle

    ctypedef struct Polling:
        int64_t active_at
        bint gave_up

    Failure* failure_new(Cause, const char* format, ...)
    Failure* failure_retain(Failure*)
    void failure_release(Failure*)

    Engine* engine_new(const TransportTable** tables, int count)
    void engine_configure(Engine*, int64_t poll_time, int64_t spin_time)
    int engine_start(Engine*)
    int engine_thread_id(Engine*)
    void engine_stop(Engine*)
    void engine_before_fork(Engine*)
    void engine_after_fork(Engine*, bint in_child)

    bint engine_has_events(Engine*)
    Event* engine_next_event(Engine*)
    int engine_event_descriptor(Engine*)
    void* event_owner(Event*)
    Peer* event_peer(Event*)

    Peer* peer_new(Engine*, const char* job, int rank, int64_t budget)
    void peer_release(Peer*)
    void peer_drop_event(Peer*)
    int link_prepare(Engine*, Link*)
    void link_take_back(Engine*, Link*)
    int peer_attach(Peer*, Link*, void* owner, bint is_self)
    void peer_detach(Peer*)
    void peer_hold_links(Peer*, bint holding)
    void peer_set_trouble(Peer*, const char* text)
    void peer_set_job_continues(Peer*)
    void peer_end(Peer*, bint died)
    void peer_push_payloads(Peer*)
    void peer_say_goodbye(Peer*)
    PeerState peer_state(Peer*)
    int64_t link_unacknowledged(Engine*, Link*)

    Context* context_new(Engine*, uint64_t id, uint64_t communicator, int rank, int size, Peer**)
    void context_release(Context*)
    void context_revoke(Context*)
    void context_acknowledge(Context*, int rank)
    void context_introduce(Context*)
    void context_discard_messages(Context*)
    bint context_is_stranded(Context*)
    int engine_stranded(Engine*)
    void engine_fail_stranded(Engine*, Failure*)

    Request* send_start(Context*, const Buffer*, int rank, int tag, int flags)
    Request* receive_start(Context*, RequestKind, const Buffer*, int rank, int tag)
    Failure* receive_stall(Request*)
    void receive_forbid_stall(Request*)
    Request* receive_matched(Request* probe, const Buffer*)
    Request* probe_now(Context*, RequestKind, int rank, int tag)
    bint receive_start_adopted(
        Context*, const Buffer*, int rank, int tag, bint detached, void* owner, Request**
    )
    bint request_adopt(Request*, void* owner)
    void request_detach(Request*)
    void request_continue(Request*)
    void request_unreserve(Request*)
    void request_cancel(Request*)
    bint receive_fail(Request*, Failure*)
    void receive_give_back(Request*)
    void request_release(Request*)
    bint request_is_posted(Request*)

    Failure* collective_skip(Context*, Call, int64_t* sequence)
    Request* collective_ask(Context*, Call, int rank)
    void collective_abort(Context*, Failure*)
    Failure* engine_unread_failure(Engine*)

    bint engine_poll(Engine*)
    bint engine_spin(Engine*, const int* flag, int64_t duration)
    bint engine_poll_while_busy(Engine*, const int* flag, Polling*)
    bint engine_sleep(Engine*, const int* flag, int* timed_out)
    void engine_wake(Engine*, const int* flag)
    void engine_arm_notification(Engine*)
    int engine_descriptors(Engine*, int* descriptors)
    void engine_listen(Engine*, bint listening)
    bint engine_acknowledge(Engine*)
    bint engine_yield(Engine*)


cdef extern from "mpiaio/core/core.h":  # their visitors keep the GIL
    void engine_visit_owners(Engine*, Context*, void (*visitor)(void*, void*) noexcept, void*)
    void engine_visit_unexpected(Engine*, void (*visitor)(const Message*, void*) noexcept, void*)


cdef extern from "mpiaio/core/schedule.h" nogil:
    ctypedef enum StepAction:
        STEP_SEND
        STEP_RECEIVE
        STEP_RECEIVE_REDUCE
        STEP_WAIT
        STEP_WAIT_FOR_RECEIVES
        STEP_COPY
        STEP_REDUCE
        STEP_SCRATCH
        STEP_ITEMS
        STEP_BYTES
        STEP_RELEASE
        STEP_PROPOSE

    ctypedef struct Step:
        StepAction action
        int slot, peer, operand, other, start, stop, pieces

    ctypedef struct Schedule:
        const char* name
        Step* steps
        int64_t count, last_message
        int temporaries
        uint64_t signature
        bint idle, exact, objects

    ctypedef struct Slot:
        Buffer buffer
        int64_t count
        Storage* storage
        void* content "object"
        bint deferred

    enum: GIVEN_NAME

    ctypedef struct CallerLabel:
        uint32_t name
        unsigned short lines

    ctypedef struct Caller:
        CallerLabel label
        uint64_t task, parent
        uint32_t newest_task
        int line
        char[36] file
        char[32] name

    ctypedef struct ScheduleRun:
        Caller caller
        Kernel kernel
        int64_t unit
        Slot* slots
        int first_output, outputs
        bint survives
        Slot* left "owner_step.left"
        Slot* right "owner_step.right"
        Slot* out "owner_step.out"

    ScheduleRun* schedule_run_new(const Schedule*, int given)
    Request* schedule_start(Context*, ScheduleRun*)
    void schedule_resume(Request*, Failure*)


cdef extern from "mpiaio/transport/ofi_endpoint.h" nogil:
    ctypedef struct FiFabricAttr:
        char* prov_name

    ctypedef struct FiDomainAttr:
        char* name

    ctypedef struct FiInfo:
        FiInfo* next
        uint32_t addr_format
        FiFabricAttr* fabric_attr
        FiDomainAttr* domain_attr

    ctypedef struct Endpoint:
        FiInfo* devices
        char* address
        size_t address_size
        char* error

    Endpoint* endpoint_new()
    bint endpoint_load(Endpoint*, const char* library)
    bint endpoint_find(Endpoint*, const char* provider)
    bint endpoint_open(Endpoint*, FiInfo* device)
    void endpoint_free(Endpoint*, bint is_inherited)


cdef extern from "mpiaio/transport/transports.h" nogil:
    const TransportTable SELF_TRANSPORT, SHARED_MEMORY_TRANSPORT, TCP_TRANSPORT, OFI_TRANSPORT

    Link* self_link_new()
    size_t shared_memory_size(uint32_t capacity)
    Link* shared_memory_link_new(int memfd, uint32_t capacity, bint is_opener, int, int, int pid)

    ctypedef struct Tls:
        pass

    Link* tcp_link_new(int socket, Tls*)
    Link* ofi_link_new(Endpoint*, int socket, const char*, size_t, uint64_t token, bint is_opener)
    bint ofi_link_is_reached(Link*)


include "window.pxi"
