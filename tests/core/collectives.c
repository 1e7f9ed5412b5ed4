#include "collectives.h"

#include "harness.h"

enum { OUTPUT, INPUT, GIVEN }; /* the slots */
enum { PIECES = 3, DETAIL_BITS = 10 };

Collective random_collective(int size) {
    int64_t unit = ONE_OF(12, 16); /* only the second can be reduced in pieces of 64 bytes */
    return (Collective){random_below(ALGORITHMS), random_below(size), unit,
                        random_size() / unit,     one_in(3),          random_below(1000000)};
}

/* ---- The operation: a product of triangular matrices, so that the operands' order shows ---- */

static void multiply(const char *left, const char *right, char *out, int64_t nbytes, int unit) {
    for (int64_t at = 0; at < nbytes; at += unit) {
        uint32_t one[4] = {0}, other[4] = {0};
        memcpy(one, left + at, unit), memcpy(other, right + at, unit);
        uint32_t product[] = {one[0] + other[0], one[1] + other[1],
                              one[2] + other[2] + one[0] * other[1], one[3] + other[3]};
        memcpy(out + at, product, unit);
    }
}

static void multiply_12(const char *left, const char *right, char *out, int64_t nbytes) {
    multiply(left, right, out, nbytes, 12);
}

static void multiply_16(const char *left, const char *right, char *out, int64_t nbytes) {
    multiply(left, right, out, nbytes, 16);
}

static Kernel kernel_of(Collective call) { return call.unit == 12 ? multiply_12 : multiply_16; }

static int64_t size_of(Collective call) { return call.count * call.unit; }

/* ---- Steps ---- */

static void add(Part *part, Step step) {
    CHECK(part->schedule.count < LENGTH(part->steps));
    if (step.action <= STEP_RECEIVE_REDUCE) part->schedule.last_message = part->schedule.count;
    part->schedule.temporaries = larger(part->schedule.temporaries, -step.slot);
    part->steps[part->schedule.count++] = step;
}

static void add_message(Part *part, StepAction action, int slot, int peer) {
    add(part, (Step){action, slot, .peer = (peer + part->size) % part->size});
}

static void add_wait(Part *part, StepAction action) { add(part, (Step){.action = action}); }

static void write_barrier(Part *part) {
    for (int distance = 1; distance < part->size; distance *= 2) {
        add_message(part, STEP_SEND, INPUT, part->rank + distance);
        add_message(part, STEP_RECEIVE, OUTPUT, part->rank - distance);
        add_wait(part, STEP_WAIT);
    }
}

/* Round the ring, in pieces. */
static void write_broadcast(Part *part, int root) {
    int pieces = part->schedule.objects ? 1 : PIECES;
    for (int piece = 0; piece < pieces; piece++) {
        int slot = pieces == 1 ? OUTPUT : -1 - piece;
        if (pieces > 1)
            add(part, (Step){part->call.pattern % 2 ? STEP_ITEMS : STEP_BYTES, slot,
                             .operand = OUTPUT, .start = piece, piece + 1, pieces});
        if (part->rank != root) add_message(part, STEP_RECEIVE, slot, part->rank - 1);
        add_wait(part, STEP_WAIT_FOR_RECEIVES);
        if ((part->rank + 1) % part->size != root)
            add_message(part, STEP_SEND, slot, part->rank + 1);
    }
    add_wait(part, STEP_WAIT);
}

static void write_chained_allreduce(Part *part) {
    int upward = part->call.pattern / 2 % 2, step = upward ? 1 : -1;
    int first = upward ? 0 : part->size - 1, last = part->size - 1 - first;
    if (part->rank == first) add(part, (Step){STEP_COPY, OUTPUT, .operand = INPUT});
    else add(part, (Step){STEP_RECEIVE_REDUCE, OUTPUT, part->rank - step, INPUT, .other = upward});
    if (part->rank != last) add_message(part, STEP_SEND, OUTPUT, part->rank + step);
    add_wait(part, STEP_WAIT);
    write_broadcast(part, last);
}

static void write_gathered_allreduce(Part *part) {
    for (int rank = 0; rank < part->size;
         rank++) { /* this rank's part goes through a message too */
        add(part, (Step){STEP_SCRATCH, -1 - rank, .operand = INPUT, .pieces = 1});
        add_message(part, STEP_RECEIVE, -1 - rank, rank);
        add_message(part, STEP_SEND, INPUT, rank);
    }
    add_wait(part, STEP_WAIT_FOR_RECEIVES);
    add(part, (Step){STEP_COPY, OUTPUT, .operand = -1});
    for (int rank = 1; rank < part->size; rank++) {
        add(part, (Step){STEP_REDUCE, OUTPUT, .operand = OUTPUT, .other = -1 - rank});
        add(part, (Step){STEP_RELEASE, .slot = -1 - rank});
    }
    add_wait(part, STEP_WAIT);
}

static void write_schedule(Part *part) {
    Algorithm algorithm = part->call.algorithm;
    part->schedule = (Schedule){
        "the call", part->steps,
        .signature = (uint64_t)(1 + algorithm * 8 + part->call.root) << DETAIL_BITS,
        .exact = algorithm != OBJECT_ALLREDUCE, .objects = algorithm == OBJECT_ALLREDUCE};
    if (algorithm == BARRIER) write_barrier(part);
    else if (algorithm == BROADCAST) write_broadcast(part, part->call.root);
    else if (algorithm == GATHERED_ALLREDUCE) write_gathered_allreduce(part);
    else write_chained_allreduce(part);
}

/* ---- Parts ---- */

Part *part_start(Context *context, Collective call) {
    Part *part = allocate_record(sizeof(Part));
    if (call.algorithm == BARRIER) call.count = 0;
    part->call = call, part->rank = context->rank, part->size = context->size;
    write_schedule(part);
    bool objects = part->schedule.objects,
         is_root = call.algorithm == BROADCAST && part->rank == call.root;
    part->input = array_with(size_of(call), random_shape(), call.pattern + part->rank);
    part->output = is_root ? array_with(size_of(call), random_shape(), call.pattern)
                           : array_new(size_of(call), random_shape());
    ScheduleRun *run = schedule_run_new(&part->schedule, GIVEN);
    run->kernel = call.is_user_operation || objects ? NULL : kernel_of(call);
    run->unit = call.unit;
    if (objects) {
        run->slots[INPUT] = (Slot){.object = part->input, .deferred = true};
    } else {
        run->slots[INPUT] = (Slot){part->input->buffer, .count = call.count};
        run->slots[OUTPUT] = (Slot){part->output->buffer, .count = call.count};
    }
    part->request = schedule_start(context, run);
    return part;
}

static const Buffer *content_of(const Slot *slot) {
    return slot->deferred ? &((Array *)slot->object)->buffer : &slot->buffer;
}

/* The operation on objects joins them. */
static void join(const Buffer *left, const Buffer *right, Slot *out) {
    Storage *joined = storage_new(left->nbytes + right->nbytes);
    buffer_read(left, 0, joined->bytes, left->nbytes);
    buffer_read(right, 0, joined->bytes + left->nbytes, right->nbytes);
    storage_release(out->storage);
    *out = (Slot){buffer_over(joined->bytes, joined->nbytes), .storage = joined};
}

void part_take_owner_step(Part *part) {
    ScheduleRun *run = part->request->run;
    Slot *left = run->owner_step.left, *right = run->owner_step.right, *out = run->owner_step.out;
    if (!left) join(content_of(out), &(Buffer){0}, out);
    else if (part->schedule.objects) join(content_of(left), content_of(right), out);
    else
        buffer_reduce(kernel_of(part->call), part->call.unit, &left->buffer, &right->buffer,
                      &out->buffer);
    schedule_resume(part->request, NULL);
}

static bool holds_all_inputs(const Part *part, const Buffer *joined) {
    int64_t size = size_of(part->call);
    if (joined->nbytes != size * part->size) return false;
    for (int rank = 0; rank < part->size; rank++) {
        Storage input = {1, size, joined->base + rank * size};
        if (!storage_holds(&input, part->call.pattern + rank, size)) return false;
    }
    return true;
}

bool part_is_right(const Part *part) {
    Collective call = part->call;
    int64_t size = size_of(call);
    if (!array_holds(part->input, call.pattern + part->rank, size)) return false;
    if (part->schedule.objects) {
        const Slot *result = &part->request->run->slots[OUTPUT];
        return result->deferred ? part->size == 1 : holds_all_inputs(part, &result->buffer);
    }
    char *expected = pattern_bytes(call.pattern, size);
    for (int rank = 1; rank < part->size && call.algorithm != BROADCAST; rank++) {
        char *input = pattern_bytes(call.pattern + rank, size);
        kernel_of(call)(expected, input, expected, size);
        free(input);
    }
    bool is_right = array_equals(part->output, expected, size);
    free(expected);
    return is_right;
}

void part_free(Part *part) {
    request_release(part->request);
    array_free(part->input), array_free(part->output);
    free(part);
}
