/* Each handler reads its arguments in the order of the call's C prototype. */
#include "direct.h"

#include "interpreter.h"

enum { /* MPICH's values, as in constants.py */
       PROC_NULL = -1,
       UNDEFINED = -32766,
       IN_PLACE = -1,
       STATUS_IGNORE = 1,
       REQUEST_NULL = 0x2C000000,
       COMM_NULL = 0x04000000,
       BYTE = 0x4C00010D,
       FIRST_OP = 0x58000000,
};

enum { KIND_BITS = 0x3C000000, LOWEST_ADDRESS = 4096, BUILT_IN_PLACES = 256, PLACES = 1 << 14 };

typedef struct Status {
    uint32_t count_lo, count_hi_and_cancelled;
    int32_t source, tag, error;
} Status;

Upcalls upcalls;

static Published *comms[PLACES], *types[PLACES]; /* an object past these takes the general path */
static bool is_paused, is_forked;

/* ---- Handing over to Python ---- */

static int general(const CompiledCall *call) {
    Entered entered;
    if (!python_enter(&entered)) return INTERPRETER_HAS_ENDED;
    int code = upcalls.general(call);
    python_leave(&entered);
    return code;
}

static int finish(const CompiledCall *call, const Started *started, int count, int64_t status) {
    Entered entered;
    if (!python_enter(&entered)) return INTERPRETER_HAS_ENDED;
    int code = upcalls.finish(call, started, count, status);
    python_leave(&entered);
    return code;
}

/* A caller of the core must empty its queue of events. */
static inline int succeed(Engine *engine) {
    Entered entered;
    if (engine_has_events(engine) && python_enter(&entered)) {
        upcalls.dispatch();
        python_leave(&entered);
    }
    return 0;
}

/* ---- Communicators and datatypes ---- */

static inline uint32_t place_of(int handle) {
    return handle < 0 ? BUILT_IN_PLACES + (handle & 0x03FFFFFF) : handle & 0xFF;
}

static Published **place_for(const Published *record) {
    bool is_comm = (record->handle & KIND_BITS) == COMM_NULL;
    return &(is_comm ? comms : types)[place_of(record->handle)];
}

void direct_publish(Published *record) { store_release(place_for(record), record); }
void direct_withdraw(Published *record) { store_release(place_for(record), NULL); }

void direct_pause(bool paused) { store_release(&is_paused, paused || is_forked); }

/* What has been published belongs to the parent's engine. */
static void after_fork_in_child(void) { is_paused = is_forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

__attribute__((cold)) static void have_published(void (*open)(int), int handle) {
    Entered entered;
    if (!python_enter(&entered)) return;
    open(handle);
    python_leave(&entered);
}

static inline void *published(Published **records, void (*open)(int), int handle) {
    if (load_acquire(&is_paused) || place_of(handle) >= PLACES) return NULL;
    Published **place = &records[place_of(handle)];
    if (!load_acquire(place)) have_published(open, handle);
    Published *record = load_acquire(place);
    return record && record->handle == handle ? record : NULL;
}

static inline DirectComm *comm_of(int handle) {
    return published(comms, upcalls.open_comm, handle);
}
static inline DirectType *type_of(int handle) {
    return published(types, upcalls.open_type, handle);
}

static inline bool are_items(const DirectType *type, int64_t address, int64_t count) {
    int64_t nbytes;
    return type && count >= 0 && !__builtin_mul_overflow(count, type->typerep->size, &nbytes) &&
           address != IN_PLACE && (!nbytes || address + type->typerep->low >= LOWEST_ADDRESS);
}

/* As `laid_out` does in datatypes/buffer_descriptor.pxi. The other fields are zero already. */
static inline void describe(Buffer *buffer, const DirectComm *comm, const DirectType *type,
                            int64_t address, int64_t count) {
    const Typerep *typerep = type->typerep;
    bool is_dense = !count || (type->is_run && (typerep->size == typerep->extent || count == 1));
    buffer->base = (char *)address + (is_dense ? typerep->start : 0);
    buffer->nbytes = count * typerep->size;
    buffer->contents = type->contents;
    buffer->typerep = is_dense || !typerep->size ? NULL : typerep;
    buffer->exceeds_cache = buffer->nbytes >= BEYOND_CACHE;
    buffer->reinterprets = comm->reinterprets;
}

static int comm_rank(const CompiledCall *call) {
    DirectComm *comm = comm_of(call->words[0]);
    if (!comm || !call->words[1]) return general(call);
    *(int *)call->words[1] = comm->rank;
    return 0;
}

static int comm_size(const CompiledCall *call) {
    DirectComm *comm = comm_of(call->words[0]);
    if (!comm || !call->words[1]) return general(call);
    *(int *)call->words[1] = comm->size;
    return 0;
}

/* 0 unless it is positive, and an int can hold it. */
static inline int size_of_type(int handle) {
    const DirectType *type = type_of(handle);
    return type && type->typerep->size <= INT32_MAX ? type->typerep->size : 0;
}

static int type_size(const CompiledCall *call) {
    int size = size_of_type(call->words[0]);
    if (!size || !call->words[1]) return general(call);
    *(int *)call->words[1] = size;
    return 0;
}

static int get_count(const CompiledCall *call) {
    const Status *status = (Status *)call->words[0];
    int size = size_of_type(call->words[1]);
    if (call->words[0] <= STATUS_IGNORE || !size || !call->words[2] ||
        status->count_hi_and_cancelled >> 1 || status->count_lo > INT32_MAX)
        return general(call);
    *(int *)call->words[2] = status->count_lo % size ? UNDEFINED : (int)status->count_lo / size;
    return 0;
}

/* ---- Starting messages ---- */

/* One side of a message, from the words `buffer, count, datatype, rank, tag`. */
typedef struct Transfer {
    Buffer buffer;
    DirectType *type;
    int rank, tag;
} Transfer;

static inline bool is_envelope(const DirectComm *comm, int rank, int tag, bool receiving) {
    int lowest_rank = receiving ? ANY_SOURCE : PROC_NULL, lowest_tag = receiving ? ANY_TAG : 0;
    return rank >= lowest_rank && rank < comm->messages->size && tag >= lowest_tag &&
           !load_acquire(&comm->messages->is_revoked);
}

static inline bool parse(Transfer *transfer, const DirectComm *comm, const int64_t *words,
                         bool receiving) {
    transfer->type = type_of(words[2]), transfer->rank = words[3], transfer->tag = words[4];
    if (!comm || !is_envelope(comm, transfer->rank, transfer->tag, receiving) ||
        !are_items(transfer->type, words[0], words[1]))
        return false;
    transfer->buffer = (Buffer){0};
    describe(&transfer->buffer, comm, transfer->type, words[0], words[1]);
    return true;
}

/* Once the message has started, another thread may free its communicator and its datatype. */
static inline Started begin(DirectComm *comm, const Transfer *transfer) {
    Published *type = transfer->buffer.typerep ? &transfer->type->published : NULL;
    Started started = {.comm = &comm->published, .type = type, .rank = transfer->rank};
    count_user(&started, 1);
    return started;
}

/* For these two, the request is NULL if there is nothing to wait for. */
static inline Started start_send(DirectComm *comm, const Transfer *out, int flags) {
    Started send = begin(comm, out);
    if (out->rank != PROC_NULL)
        send.request = send_start(comm->messages, &out->buffer, out->rank, out->tag, flags);
    return send;
}

static inline Started start_receive(DirectComm *comm, const Transfer *in) {
    Started receive = begin(comm, in);
    if (in->rank != PROC_NULL)
        receive.request = receive_start(comm->messages, RECEIVE, &in->buffer, in->rank, in->tag);
    return receive;
}

/* ---- Ending requests ---- */

static int64_t spin_time; /* for requests, whose communicator may have been freed */

static inline bool has_succeeded(Request *request) {
    return !request || (load_acquire(&request->done) && !request->failure);
}

static inline bool succeeds_soon(Request *request, int64_t duration) {
    if (request && !load_acquire(&request->done))
        engine_spin(request->engine, &request->done, duration);
    return has_succeeded(request);
}

static inline void set_status(int64_t address, int source, int tag, int64_t nbytes) {
    if (address == STATUS_IGNORE) return;
    Status *status = (Status *)address;
    status->count_lo = nbytes, status->count_hi_and_cancelled = nbytes >> 32 << 1;
    status->source = source, status->tag = tag;
}

static inline void end_core_request(Request *request, int64_t status) {
    if (!request) return set_status(status, PROC_NULL, ANY_TAG, 0);
    set_status(status, request->source, request->tag, request->nbytes);
    request_release(request);
}

static inline void end_started(const Started *started, int64_t status) {
    end_core_request(started->request, status);
    count_user(started, -1);
}

/* ---- Blocking calls ---- */

static inline int send_in_mode(const CompiledCall *call, int flags) {
    DirectComm *comm = comm_of(call->words[5]);
    Transfer transfer;
    if (!parse(&transfer, comm, call->words, false)) return general(call);
    Engine *engine = comm->messages->engine;
    Started send = start_send(comm, &transfer, flags);
    if (!succeeds_soon(send.request, comm->spin_time)) return finish(call, &send, 1, STATUS_IGNORE);
    end_started(&send, STATUS_IGNORE);
    return succeed(engine);
}

static int standard_send(const CompiledCall *call) { return send_in_mode(call, 0); }
static int synchronous_send(const CompiledCall *call) { return send_in_mode(call, SYNCHRONOUS); }

static int blocking_receive(const CompiledCall *call) {
    DirectComm *comm = comm_of(call->words[5]);
    Transfer transfer;
    int64_t status = call->words[6];
    if (!parse(&transfer, comm, call->words, true) || !status) return general(call);
    Engine *engine = comm->messages->engine;
    Started receive = start_receive(comm, &transfer);
    if (!succeeds_soon(receive.request, comm->spin_time)) return finish(call, &receive, 1, status);
    end_started(&receive, status);
    return succeed(engine);
}

static int sendrecv(const CompiledCall *call) {
    DirectComm *comm = comm_of(call->words[10]);
    Transfer out, in;
    int64_t status = call->words[11];
    if (!parse(&out, comm, call->words, false) || !parse(&in, comm, call->words + 5, true) ||
        !status || buffers_may_overlap(&out.buffer, &in.buffer))
        return general(call);
    Engine *engine = comm->messages->engine;
    int64_t duration = comm->spin_time;
    Started both[2];
    both[1] = start_send(comm, &out, 0); /* first, so that it travels while the receive is posted */
    Request *sent = both[1].request;
    if (sent && load_acquire(&sent->done) && sent->failure) /* then no reply will come */
        return finish(call, &both[1], 1, STATUS_IGNORE);
    both[0] = start_receive(comm, &in);
    if (!succeeds_soon(both[0].request, duration) || !succeeds_soon(both[1].request, duration))
        return finish(call, both, 2, status);
    end_started(&both[0], status);
    end_started(&both[1], STATUS_IGNORE);
    return succeed(engine);
}

/* ---- Nonblocking calls ---- */

static inline int start(const CompiledCall *call, bool receiving, int flags) {
    DirectComm *comm = comm_of(call->words[5]);
    Transfer transfer;
    int *out = (int *)call->words[6], handle;
    if (!parse(&transfer, comm, call->words, receiving) || !out) return general(call);
    if (transfer.rank == ANY_SOURCE && comm->messages->is_fault_tolerant)
        return general(call); /* only an adopted receive can stall */
    Engine *engine = comm->messages->engine;
    Started started =
        receiving ? start_receive(comm, &transfer) : start_send(comm, &transfer, flags);
    if (!started.request) {
        *out = receiving ? RECEIVED_FROM_NOBODY : SENT_ALREADY;
        count_user(&started, -1);
    } else if ((*out = handle = direct_request_new())) {
        request_detach(started.request);
        store_release(&spin_time, comm->spin_time);
        *direct_request_at(handle) = started;
        direct_request_unclaim(handle);
    } else {
        fputs("mpiaio: there are too many pending requests\n", stderr);
        abort();
    }
    return succeed(engine);
}

static int isend(const CompiledCall *call) { return start(call, false, 0); }
static int issend(const CompiledCall *call) { return start(call, false, SYNCHRONOUS); }
static int irecv(const CompiledCall *call) { return start(call, true, 0); }

static inline bool has_no_request(int handle) {
    return handle == SENT_ALREADY || handle == RECEIVED_FROM_NOBODY || handle == REQUEST_NULL;
}

static void unclaim_all(const int *handles, int count) {
    for (int index = 0; index < count; index++)
        if (!has_no_request(handles[index])) direct_request_unclaim(handles[index]);
}

static bool claim_all(const int *handles, int count) {
    if (load_acquire(&is_paused) || count < 0 || !handles) return false;
    for (int index = 0; index < count; index++)
        if (!has_no_request(handles[index]) && !direct_request_claim(handles[index])) {
            unclaim_all(handles, index);
            return false;
        }
    return true;
}

static inline Request *request_of(int claimed) {
    return has_no_request(claimed) ? NULL : direct_request_at(claimed)->request;
}

/* For a claimed request that has succeeded. Sets `*engine` if it used one. */
static void end_request(int *handle, int64_t status, Engine **engine) {
    Request *request = request_of(*handle);
    if (request) {
        *engine = request->engine;
        end_started(direct_request_at(*handle), status);
        direct_request_free(*handle);
    } else {
        set_status(status, *handle == RECEIVED_FROM_NOBODY ? PROC_NULL : ANY_SOURCE, ANY_TAG, 0);
        if (*handle == REQUEST_NULL && status != STATUS_IGNORE) ((Status *)status)->error = 0;
    }
    *handle = REQUEST_NULL;
}

/* A poll has found nothing. The control thread may be waiting for the GIL to open a link, and only
 * bytecode gives that up. */
static int found_nothing(const CompiledCall *call, Engine *engine, int *flag, bool is_crowded) {
    if (python_is_held()) return general(call);
    if (is_crowded) engine_yield(engine);
    *flag = false;
    return succeed(engine);
}

/* Wait for all of the requests; or with a flag, test the only one. */
static int complete_all(const CompiledCall *call, int count, int *handles, int *flag,
                        int64_t statuses, bool is_list) {
    if (!statuses || !claim_all(handles, count)) return general(call);
    for (int index = 0; index < count; index++) {
        Request *request = request_of(handles[index]);
        if (flag && !has_succeeded(request)) engine_poll(request->engine);
        if (flag ? has_succeeded(request) : succeeds_soon(request, load_acquire(&spin_time)))
            continue;
        Engine *engine = request->engine;
        bool is_done = load_acquire(&request->done);
        unclaim_all(handles, count);
        if (!flag || is_done) return general(call);
        return found_nothing(call, engine, flag, !load_acquire(&spin_time));
    }
    Engine *engine = NULL;
    for (int index = 0; index < count; index++) {
        int64_t status = statuses + (statuses == STATUS_IGNORE ? 0 : index * sizeof(Status));
        end_request(&handles[index], status, &engine);
        if (is_list && status != STATUS_IGNORE) ((Status *)status)->error = 0;
    }
    if (flag) *flag = true;
    return engine ? succeed(engine) : 0;
}

static int wait_one(const CompiledCall *call) {
    return complete_all(call, 1, (int *)call->words[0], NULL, call->words[1], false);
}

static int wait_all(const CompiledCall *call) {
    return complete_all(call, call->words[0], (int *)call->words[1], NULL, call->words[2], true);
}

static int test_one(const CompiledCall *call) {
    if (!call->words[1]) return general(call);
    return complete_all(call, 1, (int *)call->words[0], (int *)call->words[1], call->words[2],
                        false);
}

static int wait_any(const CompiledCall *call) {
    int count = call->words[0], *handles = (int *)call->words[1], *found = (int *)call->words[2];
    if (!found || !call->words[3] || !claim_all(handles, count)) return general(call);
    int64_t deadline = 0;
    Engine *engine = NULL;
    do {
        if (engine) engine_poll(engine);
        for (int index = 0; index < count; index++) {
            Request *request = request_of(handles[index]);
            if (handles[index] != REQUEST_NULL && has_succeeded(request)) {
                end_request(&handles[ *found = index], call->words[3], &engine);
                unclaim_all(handles, count);
                return engine ? succeed(engine) : 0;
            }
            if (request) engine = request->engine;
        }
        deadline = deadline ?: nanoseconds() + load_acquire(&spin_time);
    } while (engine && nanoseconds() < deadline);
    unclaim_all(handles, count);
    return general(call);
}

static int iprobe(const CompiledCall *call) {
    int source = call->words[0], tag = call->words[1], *flag = (int *)call->words[3];
    DirectComm *comm = comm_of(call->words[2]);
    if (!comm || !is_envelope(comm, source, tag, true) || source == PROC_NULL || !flag ||
        !call->words[4])
        return general(call);
    Engine *engine = comm->messages->engine;
    Request *probe = probe_now(comm->messages, PROBE, source, tag);
    if (!probe) return found_nothing(call, engine, flag, !comm->spin_time);
    if (!has_succeeded(probe)) {
        request_release(probe);
        return general(call);
    }
    end_core_request(probe, call->words[4]);
    *flag = true;
    return succeed(engine);
}

/* ---- Collectives ---- */

typedef struct Arguments {
    Collective collective;
    int64_t source, target, count; /* the two addresses are equal for a call with one buffer */
    int datatype, op, root;
} Arguments;

static const Plan *plan_for(DirectComm *comm, const Arguments *given, int64_t nbytes) {
    int size_class = nbytes ? 64 - __builtin_clzll(nbytes) : 0;
    uint64_t key = (uint64_t)given->datatype << 32 | (given->op & 0xFF) << 8 | given->collective;
    Plan *plan = table_first(&comm->plans, key, given->root, size_class);
    Entered entered;
    if (plan || !python_enter(&entered)) return plan;
    plan = upcalls.plan(comm, given->collective, given->count, given->datatype, given->op,
                        given->root);
    python_leave(&entered);
    if (plan) table_add(&comm->plans, &plan->entry, plan, 0, key, given->root, size_class);
    return plan;
}

/* The slots are those of collectives/arguments.pxi and operands.pxi. */
static inline int run_collective(const CompiledCall *call, DirectComm *comm,
                                 const Arguments *given) {
    /* A derived type's handle may come to mean another type, whose kernel differs. */
    DirectType *type = type_of(given->datatype);
    if (!comm || comm->is_inter || (given->op & ~0xFF) != FIRST_OP ||
        !are_items(type, given->source, given->count) || !type->is_predefined ||
        !are_items(type, given->target, given->count))
        return general(call);
    const Plan *plan = plan_for(comm, given, given->count * type->typerep->size);
    if (!plan) return general(call);
    ScheduleRun *run = schedule_run_new(plan->schedule, plan->kernel ? 2 : 1);
    if (given->collective != DIRECT_BARRIER) {
        describe(&run->slots[0].buffer, comm, type, given->source, given->count);
        run->slots[0].count = given->count;
    }
    if (plan->kernel) {
        describe(&run->slots[1].buffer, comm, type, given->target, given->count);
        run->slots[1].count = given->count;
        run->kernel = plan->kernel, run->unit = plan->unit;
        run->first_output = 1, run->outputs = given->source != given->target;
    }
    Engine *engine = comm->collectives->engine;
    Started started = {.comm = &comm->published, .plan = plan};
    count_user(&started, 1);
    started.request = schedule_start(comm->collectives, run);
    if (!succeeds_soon(started.request, comm->spin_time))
        return finish(call, &started, 1, STATUS_IGNORE);
    end_started(&started, STATUS_IGNORE);
    return succeed(engine);
}

static int barrier(const CompiledCall *call) {
    Arguments given = {.collective = DIRECT_BARRIER, .datatype = BYTE, .op = FIRST_OP};
    return run_collective(call, comm_of(call->words[0]), &given);
}

static int bcast(const CompiledCall *call) {
    const int64_t *words = call->words;
    Arguments given = {DIRECT_BCAST, words[0], words[0], words[1], words[2], FIRST_OP, words[3]};
    return run_collective(call, comm_of(words[4]), &given);
}

static int reduce(const CompiledCall *call) {
    const int64_t *words = call->words;
    DirectComm *comm = comm_of(words[6]);
    Arguments given = {DIRECT_REDUCE, words[0], words[1], words[2], words[3], words[4], words[5]};
    if (comm && comm->rank != given.root) given.target = given.source;
    else if (given.source == IN_PLACE) given.source = given.target;
    return run_collective(call, comm, &given);
}

static int allreduce(const CompiledCall *call) {
    const int64_t *words = call->words;
    Arguments given = {DIRECT_ALLREDUCE, words[0], words[1], words[2], words[3], words[4], 0};
    if (given.source == IN_PLACE) given.source = given.target;
    return run_collective(call, comm_of(words[5]), &given);
}

/* ---- The table ---- */

static const struct {
    const char *name;
    CallHandler handler;
    bool serves_large_form;
} HANDLERS[] = {
    {"MPI_Comm_rank", comm_rank, false}, {"MPI_Comm_size", comm_size, false},
    {"MPI_Type_size", type_size, false}, {"MPI_Get_count", get_count, false},
    {"MPI_Send", standard_send, true},   {"MPI_Ssend", synchronous_send, true},
    {"MPI_Rsend", standard_send, true},  {"MPI_Recv", blocking_receive, true},
    {"MPI_Sendrecv", sendrecv, true},    {"MPI_Isend", isend, true},
    {"MPI_Issend", issend, true},        {"MPI_Irsend", isend, true},
    {"MPI_Irecv", irecv, true},          {"MPI_Wait", wait_one, false},
    {"MPI_Waitall", wait_all, false},    {"MPI_Waitany", wait_any, false},
    {"MPI_Test", test_one, false},       {"MPI_Iprobe", iprobe, false},
    {"MPI_Barrier", barrier, false},     {"MPI_Bcast", bcast, true},
    {"MPI_Reduce", reduce, true},        {"MPI_Allreduce", allreduce, true},
};

CallHandler direct_handler_for(const char *name) {
    for (size_t index = 0; index < sizeof HANDLERS / sizeof *HANDLERS; index++) {
        size_t length = strlen(HANDLERS[index].name);
        if (strncmp(name, HANDLERS[index].name, length)) continue;
        if (!name[length] || (HANDLERS[index].serves_large_form && !strcmp(name + length, "_c")))
            return HANDLERS[index].handler;
    }
    return general;
}
