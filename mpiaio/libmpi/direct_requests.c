/* The table behind the handles of direct requests. Its chunks never move, so a look-up needs no
 * lock. */
#include <sched.h>

#include "../core/mutex.h"
#include "direct.h"

enum { INDEX_BITS = 26, CHUNK_BITS = 14, CHUNK_SIZE = 1 << CHUNK_BITS };

typedef struct Record {
    /* MPI lets one thread cancel a request for which another waits. So whoever uses the core
     * request claims the record first. A direct call never waits for the GIL while it has one. */
    enum { VACANT, UNCLAIMED, CLAIMED, PROMOTED } state;
    int next_vacant; /* a handle, or 0 */
    Started started;
} Record;

static Record *chunks[1 << (INDEX_BITS - CHUNK_BITS)];
static Mutex mutex; /* for these two, and for making chunks */
static int first_vacant, records_made;

static int handle_at(int index) { return (int)(0x3Bu << INDEX_BITS | index); }

static Record *record_of(int handle) {
    int index = handle & ((1 << INDEX_BITS) - 1);
    Record *chunk = load_acquire(&chunks[index >> CHUNK_BITS]);
    return chunk ? &chunk[index % CHUNK_SIZE] : NULL;
}

static int make_record(void) {
    if (records_made == 1 << INDEX_BITS) return 0;
    Record **chunk = &chunks[records_made >> CHUNK_BITS];
    if (!*chunk) store_release(chunk, calloc(CHUNK_SIZE, sizeof(Record)));
    return *chunk ? handle_at(records_made++) : 0;
}

int direct_request_new(void) {
    mutex_lock(&mutex);
    int handle = first_vacant;
    if (handle) first_vacant = record_of(handle)->next_vacant;
    else handle = make_record();
    mutex_unlock(&mutex);
    if (handle) store_release(&record_of(handle)->state, CLAIMED);
    return handle;
}

Started *direct_request_at(int handle) { return &record_of(handle)->started; }

Started *direct_request_claim(int handle) {
    Record *record = is_direct_request(handle) ? record_of(handle) : NULL;
    bool is_ours = record && __sync_bool_compare_and_swap(&record->state, UNCLAIMED, CLAIMED);
    return is_ours ? &record->started : NULL;
}

void direct_request_unclaim(int handle) { store_release(&record_of(handle)->state, UNCLAIMED); }

bool direct_request_promote(int handle, Started *started) {
    Record *record = record_of(handle);
    while (!direct_request_claim(handle)) {
        int state = record ? load_acquire(&record->state) : VACANT;
        if (state == VACANT || state == PROMOTED) return false;
        sched_yield();
    }
    *started = record->started;
    store_release(&record->state, PROMOTED);
    return true;
}

void direct_request_free(int handle) {
    Record *record = record_of(handle);
    store_release(&record->state, VACANT);
    mutex_lock(&mutex);
    record->next_vacant = first_vacant, first_vacant = handle;
    mutex_unlock(&mutex);
}

int direct_requests_pending(PendingMessage *messages, int room) {
    mutex_lock(&mutex);
    int made = records_made, found = 0;
    mutex_unlock(&mutex);
    for (int index = 0; index < made && found < room; index++) {
        Started *each = direct_request_claim(handle_at(index));
        if (!each) continue;
        Request *request = each->request;
        if (!load_acquire(&request->done))
            messages[found++] = (PendingMessage){request->context->id, each->rank,
                                                 request->header.tag, request->kind == SEND};
        direct_request_unclaim(handle_at(index));
    }
    return found;
}
