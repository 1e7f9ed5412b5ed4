/* The control block of one rank's part of a window, and the two things that its mutex guards: the
 * atomicity of accumulates, and the queue of the part's lock.
 *
 * The block may lie in memory that several processes map, and any of them may be killed while it
 * holds the mutex. So the mutex is robust, the queue keeps no counts, and an entry changes its
 * state by one store: such a death leaves nothing to repair.
 *
 * A thread may take this mutex while it holds an engine's, but never the other way round. */
#include <errno.h>

#include "window_state.h"

enum {
    STAGE_SIZE = 4096,
    DENSE_PIECE = 1 << 16, /* the most that an accumulate does before it lets others in */
    SPINS = 200, /* for the mutex, whose holder seldom keeps it as long as a sleep takes */
};

typedef enum {
    ENTRY_FREE,
    /* Some process took its proxy for dead while it waited, so it holds up nobody. The proxy may be
     * alive and out of that process's reach, so it is woken at each change until it leaves. */
    ENTRY_DROPPED,
    ENTRY_QUEUED,
    ENTRY_HELD,
    ENTRY_HOLDER_ENDED,
} EntryState;

typedef struct LockEntry {
    uint64_t ticket;
    int64_t low, high;
    int32_t proxy;
    bool exclusive, may_be_kept;
    uint8_t state;
} LockEntry;

struct ControlBlock {
    union {
        struct {
            PartOwner owner; /* set once, and its pid last */
            bool part_is_retired;
        };
        char apart[128]; /* so that the mutex and the first entries share a pair of cache lines */
    };
    pthread_mutex_t mutex;
    uint64_t last_ticket;
    int ranks;
    LockEntry entries[]; /* one for each origin */
};

size_t control_block_size(int ranks) {
    return (sizeof(ControlBlock) + ranks * sizeof(LockEntry) + 127) & -128;
}

void control_block_init(ControlBlock *control, int ranks) {
    pthread_mutexattr_t options;
    pthread_mutexattr_init(&options);
    pthread_mutexattr_setpshared(&options, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&options, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&control->mutex, &options);
    pthread_mutexattr_destroy(&options);
    control->ranks = ranks;
}

void control_set_owner(ControlBlock *control, const PartOwner *owner) {
    control->owner.part = owner->part;
    store_release(&control->owner.pid, owner->pid);
}

bool control_get_owner(const ControlBlock *control, PartOwner *owner) {
    if (!load_acquire(&control->owner.pid)) return false;
    *owner = control->owner;
    return true;
}

void control_retire_part(ControlBlock *control) {
    store_release(&control->part_is_retired, true);
    full_fence();
}

bool control_part_is_retired(const ControlBlock *control) {
    full_fence();
    return load_acquire(&control->part_is_retired);
}

static void enter(ControlBlock *control) {
    int outcome;
    for (int spins = 0; (outcome = pthread_mutex_trylock(&control->mutex)) == EBUSY; cpu_relax())
        if (++spins == SPINS) break;
    if (outcome == EBUSY) outcome = pthread_mutex_lock(&control->mutex);
    if (outcome == EOWNERDEAD) pthread_mutex_consistent(&control->mutex);
}

static void leave(ControlBlock *control) { pthread_mutex_unlock(&control->mutex); }

/* ---- Accumulates ---- */

/* `result` is empty, or as long as `place`. Beyond the end of `data`, elements are only fetched. */
void control_accumulate(ControlBlock *control, int kernel_number, int64_t unit, const Buffer *data,
                        const Buffer *place, const Buffer *result) {
    char operands[STAGE_SIZE], elements[STAGE_SIZE];
    Kernel kernel = numbered_kernel(kernel_number);
    bool fetches = result->nbytes > 0;
    bool is_dense = buffer_is_dense(data) && buffer_is_dense(place) && buffer_is_dense(result);
    int64_t piece = is_dense ? DENSE_PIECE : STAGE_SIZE;
    int64_t end = fetches ? place->nbytes : data->nbytes;
    if (end > piece) piece -= piece % unit;
    for (int64_t offset = 0; offset < end; offset += piece) {
        int64_t size = smaller(piece, end - offset), changed = smaller(size, data->nbytes - offset);
        if (is_dense) {
            char *at = place->base + offset;
            enter(control);
            if (fetches) memcpy(result->base + offset, at, size);
            if (changed > 0) kernel(at, data->base + offset, at, changed);
            leave(control);
            continue;
        }
        buffer_read(data, offset, operands, changed);
        enter(control);
        buffer_read(place, offset, elements, size);
        if (changed > 0) kernel(elements, operands, operands, changed);
        buffer_write(place, offset, operands, changed);
        leave(control);
        if (fetches) buffer_write(result, offset, elements, size);
    }
}

void control_compare_and_swap(ControlBlock *control, const Buffer *data, const Buffer *expected,
                              const Buffer *place, const Buffer *result) {
    char replacement[LARGEST_SWAP], wanted[LARGEST_SWAP], found[LARGEST_SWAP];
    int64_t size = place->nbytes;
    buffer_read(data, 0, replacement, size);
    buffer_read(expected, 0, wanted, size);
    enter(control);
    buffer_read(place, 0, found, size);
    if (memcmp(found, wanted, size) == 0) buffer_write(place, 0, replacement, size);
    leave(control);
    buffer_write(result, 0, found, size);
}

/* ---- The lock queue ---- */

/* A request waits for every earlier one that conflicts with it, granted or not, so none starves. */
static Verdict judge(const ControlBlock *control, int origin) {
    const LockEntry *own = &control->entries[origin];
    if (own->state != ENTRY_QUEUED) return LOCK_DROPPED;
    Verdict verdict = LOCK_GRANTED;
    for (int rank = 0; rank < control->ranks; rank++) {
        const LockEntry *other = &control->entries[rank];
        if (other->state < ENTRY_QUEUED || other->ticket >= own->ticket) continue;
        if (!other->exclusive && !own->exclusive) continue;
        if (other->high <= own->low || own->high <= other->low) continue;
        if (other->state == ENTRY_HOLDER_ENDED) return ~rank;
        verdict = LOCK_BUSY;
    }
    return verdict;
}

static Verdict claim(ControlBlock *control, int origin) {
    Verdict verdict = judge(control, origin);
    if (verdict == LOCK_GRANTED) control->entries[origin].state = ENTRY_HELD;
    return verdict;
}

static void visit_decided_and_leave(ControlBlock *control, ProxyVisitor visitor, void *argument) {
    for (int rank = 0; rank < control->ranks; rank++) {
        const LockEntry *entry = &control->entries[rank];
        bool waits = entry->state == ENTRY_QUEUED || entry->state == ENTRY_DROPPED;
        if (waits && judge(control, rank) != LOCK_BUSY) visitor(entry->proxy, argument);
    }
    leave(control);
}

/* The visit is under the same hold of the mutex as the verdict. Otherwise it could miss a holder
 * that releases the lock in between, and then dies before its WINDOW_WAKE has gone. */
Verdict lock_enqueue(ControlBlock *control, int origin, int proxy, const LockRequest *request,
                     ProxyVisitor visitor, ProxyVisitor recall, void *argument) {
    LockEntry *entry = &control->entries[origin];
    enter(control);
    entry->ticket = ++control->last_ticket, entry->proxy = proxy;
    entry->low = request->low, entry->high = request->high, entry->exclusive = request->exclusive;
    entry->may_be_kept = request->may_be_kept;
    store_release(&entry->state, ENTRY_QUEUED);
    Verdict verdict = claim(control, origin);
    for (int rank = 0; verdict == LOCK_BUSY && request->blocking && rank < control->ranks; rank++) {
        const LockEntry *other = &control->entries[rank];
        if (other->state < ENTRY_QUEUED) continue;
        visitor(other->proxy, argument);
        if (other->may_be_kept && request->exclusive) recall(rank, argument);
    }
    leave(control);
    return verdict;
}

Verdict lock_claim(ControlBlock *control, int origin) {
    enter(control);
    Verdict verdict = claim(control, origin);
    leave(control);
    return verdict;
}

void lock_release(ControlBlock *control, int origin, ProxyVisitor visitor, void *argument) {
    enter(control);
    control->entries[origin].state = ENTRY_FREE;
    visit_decided_and_leave(control, visitor, argument);
}

/* The entries of a proxy that has ended can be retired by any `observer`. That of a served origin
 * can only by its proxy, since to others the origin may end before its unlock has been served. */
void lock_note_end(ControlBlock *control, int ended, int observer, bool frees_held,
                   ProxyVisitor visitor, void *argument) {
    enter(control);
    for (int rank = 0; rank < control->ranks; rank++) {
        LockEntry *entry = &control->entries[rank];
        if (entry->proxy != ended && (rank != ended || entry->proxy != observer)) continue;
        if (entry->state >= ENTRY_HELD) entry->state = frees_held ? ENTRY_FREE : ENTRY_HOLDER_ENDED;
        else if (entry->state != ENTRY_FREE)
            entry->state = entry->proxy == observer ? ENTRY_FREE : ENTRY_DROPPED;
    }
    visit_decided_and_leave(control, visitor, argument);
}
