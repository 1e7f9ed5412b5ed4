/* Two single-producer rings in one memfd, and two sockets through which the ends wake each other.
 *
 * A ring has fixed slots for headers and tiny payloads, and two areas for the others. A slot is
 * published by its stamp, so that a tiny message crosses in one cache line. Payloads below BULK
 * circle in the short area while it has room, and so stay on a few pages that are mapped and
 * cached.
 *
 * No wake-up is lost: a sleeper stores its wake flags, fences and looks again; a writer publishes,
 * fences and reads the flags. A writer that finds the ring full does the same with `writer_waits`.
 */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cma.h"
#include "transports.h"
#include "tuning.h"

enum {
    INLINE = 72,           /* with the header, it fills two cache lines */
    BYTES_PER_SLOT = 1024, /* of the long area */
    SHORT_CAPACITY = 32768,
    MOST_SLOTS = 512,
    FRAGMENT = 32768,
    FRAMES_PER_READ = 64,
    PREFETCHED = 512,
    BULK = 8192,         /* the smallest payload that may be written with non-temporal stores */
    POPULATE_WRITE = 23, /* MADV_POPULATE_WRITE, which older headers lack */
    EVENTS = 64,
};

typedef struct {
    Header header;
    union {
        char payload[INLINE];
        struct { /* for a longer one */
            bool in_short_area;
            Sample sample;
        };
    };
} RingSlot;

/* A ring's first page. Each group has its own pair of cache lines. */
typedef struct {
    _Alignas(128) uint32_t wake_flags; /* the reader's */
    int64_t woken_at;
    _Alignas(128) uint32_t slots_freed;
    uint32_t long_freed, short_freed;
    _Alignas(128) uint32_t writer_waits;
    uint32_t score; /* see tuning.h */
    _Alignas(128) CopyRequest copy_request;
} Control;

typedef struct { /* one side's view; the counters wrap */
    char *data;
    uint32_t capacity, used, freed;
    bool is_populated;
} Area;

typedef struct { /* likewise */
    Control *control;
    RingSlot *slots;
    uint32_t slots_used, slots_freed;
    Area short_area, long_area;
} Ring;

typedef struct {
    Link link;
    Ring inbound, outbound;
    char *memory;
    int mapper; /* the process that has `memory` */
    int pid;    /* the peer's, or 0 */
    uint32_t capacity, slot_count;
    int sockets[SIDES];
    bool is_full, has_ended, can_cooperate;
    WriterTuning as_writer;
    ReaderTuning as_reader;
    ProtocolChoice choices[SIZE_CLASSES];
} SharedLink;

#define each_link(self, transport) \
    list_each(self, &(transport)->links, SharedLink, link.in_transport)

/* ---- Areas ---- */

static inline uint32_t whole_lines(uint32_t length) { return (length + LINE - 1) & -LINE; }

/* A payload never wraps: both sides skip the end of the area where it would. */
static inline uint32_t end_after(const Area *area, uint32_t length) {
    uint32_t left = area->capacity - (area->used & (area->capacity - 1));
    return area->used + (length > left ? left : 0) + whole_lines(length);
}

static inline bool has_room(const Area *area, uint32_t length) {
    return end_after(area, length) - area->freed <= area->capacity;
}

static inline char *claim(Area *area, uint32_t length) {
    area->used = end_after(area, length);
    /* A link that has come this far will use all of the area, and one system call maps it in a
     * fraction of the time that a fault for each page takes. */
    if (!area->is_populated && area->used > area->capacity / 16) {
        area->is_populated = true;
        madvise(area->data, area->capacity, POPULATE_WRITE);
    }
    return area->data + ((area->used - whole_lines(length)) & (area->capacity - 1));
}

static inline bool is_worth_freeing(const Area *area) {
    return area->used - area->freed >= area->capacity / 4;
}

/* ---- A link's start and end ---- */

static size_t slots_for(uint32_t capacity) {
    return smaller(capacity / BYTES_PER_SLOT, MOST_SLOTS);
}

size_t shared_memory_size(uint32_t capacity) {
    return 2 * (PAGE_BYTES + slots_for(capacity) * sizeof(RingSlot) + SHORT_CAPACITY + capacity);
}

static void locate(SharedLink *self, Ring *ring, char *start) {
    ring->control = (Control *)start;
    ring->slots = (RingSlot *)(start + PAGE_BYTES);
    ring->short_area =
        (Area){(char *)(ring->slots + self->slot_count), SHORT_CAPACITY, 0, 0, false};
    ring->long_area = (Area){ring->short_area.data + SHORT_CAPACITY, self->capacity, 0, 0, false};
    /* Or a link's first messages would each risk a fault. Before Linux 5.14 this does nothing. */
    madvise(start, ring->short_area.data - start, POPULATE_WRITE);
}

Link *shared_memory_link_new(int memfd, uint32_t capacity, bool is_opener, int program_socket,
                             int thread_socket, int pid) {
    size_t size = shared_memory_size(capacity);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    if (memory == MAP_FAILED) return NULL;
    madvise(memory, size, MADV_DONTFORK);
    SharedLink *self = allocate_record(sizeof(SharedLink));
    self->link.table = &SHARED_MEMORY_TRANSPORT;
    self->link.fragment = smaller(capacity / 4, FRAGMENT);
    self->link.largest_fragment = capacity / 16;
    self->link.can_get = pid != 0;
    self->memory = memory, self->mapper = getpid(), self->pid = pid;
    self->can_cooperate = cma_can_cooperate();
    self->capacity = capacity, self->slot_count = slots_for(capacity);
    self->sockets[PROGRAM_SIDE] = program_socket, self->sockets[THREAD_SIDE] = thread_socket;
    locate(self, &self->outbound, memory + (is_opener ? 0 : size / 2));
    locate(self, &self->inbound, memory + (is_opener ? size / 2 : 0));
    return &self->link;
}

static int open_transport(Transport *transport) {
    for (Side side = 0; side < SIDES; side++)
        if ((transport->descriptors[side] = epoll_create1(EPOLL_CLOEXEC)) < 0) return errno;
    return 0;
}

static void remove_link(Link *link) {
    for (Side side = 0; side < SIDES; side++)
        epoll_ctl(link->transport->descriptors[side], EPOLL_CTL_DEL,
                  ((SharedLink *)link)->sockets[side], NULL);
}

static int add_link(Link *link) {
    struct epoll_event event = {EPOLLIN, {.ptr = link}};
    for (Side side = 0; side < SIDES; side++) {
        int socket = ((SharedLink *)link)->sockets[side];
        if (epoll_ctl(link->transport->descriptors[side], EPOLL_CTL_ADD, socket, &event) < 0) {
            int error = errno;
            remove_link(link);
            return error;
        }
    }
    return 0;
}

static void free_link(Link *link) {
    SharedLink *self = (SharedLink *)link;
    /* A forked child does not inherit the rings, and may have reused their addresses. */
    if (self->mapper == getpid()) munmap(self->memory, shared_memory_size(self->capacity));
    for (Side side = 0; side < SIDES; side++) close(self->sockets[side]);
    free(self);
}

/* ---- Waking ---- */

static void wake_side(SharedLink *self, Side side, uint32_t flags) {
    __atomic_fetch_and(&self->outbound.control->wake_flags, ~flags, __ATOMIC_SEQ_CST);
    send(self->sockets[side], "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static inline void wake_peer(SharedLink *self, bool solicited) {
    Control *control = self->outbound.control;
    full_fence();
    uint32_t flags = load_acquire(&control->wake_flags);
    if (flags & WAKE_PROGRAM) {
        store_release(&control->woken_at, nanoseconds());
        wake_side(self, PROGRAM_SIDE, WAKE_PROGRAM);
    }
    if (flags & PROGRAM_BLOCKED) return;
    if (flags & WAKE_THREAD || (solicited && flags & WAKE_THREAD_IF_SOLICITED))
        wake_side(self, THREAD_SIDE, WAKE_THREAD | WAKE_THREAD_IF_SOLICITED);
}

static void arm(Transport *transport, uint32_t wake_flags) {
    each_link(self, transport) store_release(&self->inbound.control->wake_flags, wake_flags);
}

static int64_t drain(Transport *transport, Side side) {
    struct epoll_event events[EVENTS];
    int64_t woken_at = 0;
    int count = epoll_wait(transport->descriptors[side], events, EVENTS, 0);
    for (int index = 0; index < count; index++) {
        SharedLink *self = events[index].data.ptr;
        char bytes[256];
        ssize_t size = recv(self->sockets[side], bytes, sizeof bytes, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) self->has_ended = true;
        woken_at = larger(woken_at, load_acquire(&self->inbound.control->woken_at));
    }
    return woken_at;
}

/* ---- Writing ---- */

static inline bool suits_short_area(Ring *ring, uint32_t length) {
    if (length <= INLINE || length >= BULK) return false;
    if (!has_room(&ring->short_area, length))
        ring->short_area.freed = load_acquire(&ring->control->short_freed);
    return has_room(&ring->short_area, length);
}

static inline bool fits(SharedLink *self, uint32_t long_length) {
    return self->outbound.slots_used - self->outbound.slots_freed < self->slot_count &&
           has_room(&self->outbound.long_area, long_length);
}

static bool find_room(SharedLink *self, uint32_t long_length) {
    Ring *ring = &self->outbound;
    for (;;) {
        ring->slots_freed = load_acquire(&ring->control->slots_freed);
        ring->long_area.freed = load_acquire(&ring->control->long_freed);
        if (fits(self, long_length)) return true;
        /* `writer_waits` may be left over from an earlier frame, so it alone does not show that
         * the reader has been woken for this one. */
        if (self->is_full && load_acquire(&ring->control->writer_waits)) return false;
        self->is_full = true;
        store_release(&ring->control->writer_waits, 1);
        wake_peer(self, true);
    }
}

static Sample write_bulk(SharedLink *self, char *out, const char *data, int64_t size) {
    Sampling sampling = next_sampling(&self->as_writer);
    int64_t began = sampling == NOT_SAMPLED ? 0 : nanoseconds();
    if (writes_non_temporal(&self->as_writer, sampling)) stream_bytes(out, data, size);
    else copy_bytes(out, data, size);
    Sample sample = {sampling, began ? (float)(nanoseconds() - began) / size : 0};
    self->as_writer.score = load_acquire(&self->outbound.control->score);
    return sample;
}

static bool send_frame(Link *link) {
    SharedLink *self = (SharedLink *)link;
    const Frame *frame = &link->frame;
    Ring *ring = &self->outbound;
    uint32_t length = frame->header.length;
    bool is_short = suits_short_area(ring, length);
    uint32_t long_length = is_short || length <= INLINE ? 0 : length;
    if (!fits(self, long_length) && !find_room(self, long_length)) return false;
    self->is_full = false;
    RingSlot *slot = &ring->slots[ring->slots_used & (self->slot_count - 1)];
    if (length <= INLINE) {
        buffer_read(frame->payload, frame->offset, slot->payload, length);
    } else {
        char *out = claim(is_short ? &ring->short_area : &ring->long_area, length);
        const char *bulk =
            length < BULK ? NULL : buffer_contiguous(frame->payload, frame->offset, length);
        Sample sample = {NOT_SAMPLED, 0};
        if (bulk) sample = write_bulk(self, out, bulk, length);
        else buffer_read(frame->payload, frame->offset, out, length);
        slot->in_short_area = is_short, slot->sample = sample;
    }
    memcpy(&slot->header, &frame->header, offsetof(Header, stamp));
    store_release(&slot->header.stamp, ++ring->slots_used);
    if (!link->defers_wake) wake_peer(self, frame->header.flags & SOLICITED);
    return true;
}

static void wake(Link *link) { wake_peer((SharedLink *)link, false); }

/* ---- Reading ---- */

static inline RingSlot *next_slot(SharedLink *self) {
    RingSlot *slot = &self->inbound.slots[self->inbound.slots_used & (self->slot_count - 1)];
    return load_acquire(&slot->header.stamp) == self->inbound.slots_used + 1 ? slot : NULL;
}

static void take_sample(SharedLink *self, const RingSlot *slot, const char *data) {
    const Header *header = &slot->header;
    bool could_use_cma = link_destination(&self->link) != NULL;
    int64_t began = nanoseconds();
    link_take(&self->link, data, header->length);
    float read_cost = (float)(nanoseconds() - began) / header->length;
    uint32_t before = self->as_reader.score;
    if (slot->sample.sampling != SAMPLED_FOR_CMA)
        update_score(&self->as_reader, &slot->sample, read_cost);
    else if (could_use_cma && header->size > header->length)
        note_cost(&self->choices[size_class(header->size)].ring_cost,
                  slot->sample.write_cost + read_cost);
    if (self->as_reader.score != before)
        store_release(&self->inbound.control->score, self->as_reader.score);
}

static inline void free_room(SharedLink *self) {
    Ring *ring = &self->inbound;
    if (is_worth_freeing(&ring->short_area)) /* no writer waits for this area */
        store_release(&ring->control->short_freed, ring->short_area.freed = ring->short_area.used);
    /* A writer that waits has over half of the ring in use, so it never waits for less than this.
     */
    if (ring->slots_used - ring->slots_freed < self->slot_count / 4 &&
        !is_worth_freeing(&ring->long_area))
        return;
    store_release(&ring->control->slots_freed, ring->slots_freed = ring->slots_used);
    store_release(&ring->control->long_freed, ring->long_area.freed = ring->long_area.used);
    full_fence();
    if (load_acquire(&ring->control->writer_waits)) {
        store_release(&ring->control->writer_waits, 0);
        wake_peer(self, true);
    }
}

static bool read_frames(SharedLink *self) {
    Ring *ring = &self->inbound;
    uint32_t first_byte = ring->long_area.used;
    int frames = 0;
    for (RingSlot *slot; frames < FRAMES_PER_READ &&
                         ring->long_area.used - first_byte < self->capacity / 2 &&
                         (slot = next_slot(self));) {
        frames++;
        uint32_t length = slot->header.length;
        const char *payload = slot->payload;
        if (length > INLINE)
            payload = claim(slot->in_short_area ? &ring->short_area : &ring->long_area, length);
        if (length < BULK) /* its lines come over while the envelope is matched */
            for (int64_t at = smaller(length, PREFETCHED) - 1; at >= 0; at -= LINE)
                __builtin_prefetch(payload + at);
        ring->slots_used++;
        link_begin(&self->link, &slot->header);
        if (length > INLINE && slot->sample.sampling != NOT_SAMPLED)
            take_sample(self, slot, payload);
        else if (length) link_take(&self->link, payload, length);
        free_room(self);
        if (link_is_satisfied(&self->link)) break;
    }
    return frames > 0;
}

static bool progress(Transport *transport) {
    bool worked = false;
    each_link(self, transport) {
        if (read_frames(self)) {
            worked = true;
        } else if (self->has_ended) {
            link_ended(&self->link);
            continue;
        } else if (self->pid) {
            worked |= cma_help(&self->outbound.control->copy_request, self->pid, &self->link);
        }
        if (self->link.sending && send_frame(&self->link)) {
            link_sent(&self->link);
            worked = true;
        }
    }
    return worked;
}

static bool has_work(Transport *transport) {
    each_link(self, transport) {
        bool has_got_room =
            self->link.sending && !load_acquire(&self->outbound.control->writer_waits);
        if (has_got_room || self->has_ended || next_slot(self)) return true;
    }
    return false;
}

static bool get(Link *link, const Header *rts, const RemoteBuffer *from, char *into, bool busy) {
    SharedLink *self = (SharedLink *)link;
    ProtocolChoice *choice = &self->choices[size_class(rts->size)];
    CopyRequest *request = &self->inbound.control->copy_request;
    int pid = self->pid;
    /* The kernel uses `rep movsb` too: see copying.h. */
    if (!pid || is_slow_copy((uintptr_t)into, from->address) || !chooses_cma(choice)) return false;
    int64_t own = receivers_share(choice, into, rts->size);
    bool asked = !busy && self->can_cooperate && cma_ask(request, rts->id, into, own, rts->size);
    if (asked) wake_peer(self, false);
    else own = rts->size;
    int64_t began = nanoseconds();
    bool copied = cma_read(&self->pid, from, into, 0, own);
    int64_t ended = nanoseconds();
    if (copied) note_cost(&choice->cma_cost, (float)(ended - began) / own);
    if (!asked) return copied;
    if (!cma_was_helped(request, pid))
        return copied && cma_read(&self->pid, from, into, own, rts->size);
    note_lag(choice, request->copied_at - ended, ended - began);
    return copied;
}

const TransportTable SHARED_MEMORY_TRANSPORT = {
    .size = sizeof(Transport),
    .open = open_transport,
    .add_link = add_link,
    .remove_link = remove_link,
    .free_link = free_link,
    .send = send_frame,
    .wake = wake,
    .progress = progress,
    .get = get,
    .arm = arm,
    .drain = drain,
    .has_work = has_work,
};
