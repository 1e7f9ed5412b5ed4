#include "fake_transport.h"

#include "harness.h"

enum { PIECE_ALIGNMENT = 64 };

typedef struct {
    Node node;
    Header header;
    int64_t written, read; /* of the payload */
    bool begun;
    char payload[];
} Packet;

typedef struct {
    Node node;
    uint64_t token;
    const char *payload;
} Exposure;

typedef struct {
    Node node;
    Message *message;
    uint64_t token;
    char *into;
    int64_t size, copied;
} Get;

typedef struct FakeLink {
    Link link;
    struct FakeLink *other; /* NULL once the link is broken */
    List inbound;
    int packets, most_packets; /* in `inbound` */
    Packet *writing;           /* the last of the other end's `inbound`, unless that is whole */
    bool is_written;           /* the frame has gone, and its completion is yet to be reported */
    int laziness;              /* it skips all but one in so many chances to work */
    List exposures, gets;
    char *lent; /* the destination of the first packet's whole payload, or NULL */
} FakeLink;

void (*fake_observer)(Link *, const Header *, bool);

static FakeLink *new_end(bool can_get) {
    FakeLink *self = allocate_record(sizeof(FakeLink));
    self->link.table = &FAKE_TRANSPORT, self->link.can_get = can_get;
    self->link.fragment = ONE_OF(1024, 4096, 32768, 1 << 20);
    self->link.largest_fragment = ONE_OF(0, 16384);
    self->most_packets = ONE_OF(1, 4, 1000);
    self->laziness = ONE_OF(1, 1, 2, 5);
    return self;
}

void fake_link_pair(Link **one, Link **other) {
    bool can_get = one_in(2);
    FakeLink *first = new_end(can_get), *second = new_end(can_get);
    first->other = second, second->other = first;
    *one = &first->link, *other = &second->link;
}

static void drop_packet(FakeLink *self, Packet *packet) {
    list_remove(&packet->node);
    self->packets--;
    free(packet);
}

static void disconnect(Link *link) {
    FakeLink *self = (FakeLink *)link;
    if (self->other) self->other->other = NULL;
    self->other = NULL;
}

static void remove_link(Link *link) {
    FakeLink *self = (FakeLink *)link;
    disconnect(link);
    self->lent = NULL;
    for (Node *node; (node = self->exposures.first) || (node = self->gets.first); free(node))
        list_remove(node);
}

static void lose_tail(FakeLink *self) {
    while (self->packets > 1 && !one_in(3))
        drop_packet(self, container_of(self->inbound.last, Packet, node));
    if (!self->packets) return;
    Packet *last = container_of(self->inbound.last, Packet, node);
    if (one_in(2)) last->written -= random_below(last->written - last->read + 1);
}

void fake_link_cut(Link *link) {
    FakeLink *self = (FakeLink *)link;
    if (!self->other) return;
    if (self->lent || self->other->lent) return disconnect(link); /* those payloads are whole */
    lose_tail(self);
    lose_tail(self->other);
    disconnect(link);
}

static void free_link(Link *link) {
    FakeLink *self = (FakeLink *)link;
    remove_link(link);
    while (self->packets) drop_packet(self, list_first(&self->inbound, Packet, node));
    free(self);
}

/* ---- Sending ---- */

static bool can_write(FakeLink *self) {
    return self->other && (self->writing || self->other->packets < self->other->most_packets);
}

/* The other end may have all of the frame, and answer it, before this reports the completion. */
static bool send_frame(Link *link) {
    FakeLink *self = (FakeLink *)link;
    const Frame *frame = &link->frame;
    int64_t length = frame->header.length;
    if (!self->other) return false;
    if (self->is_written) {
        self->is_written = false;
        return true;
    }
    if (!can_write(self) || !one_in(self->laziness)) return false;
    if (!self->writing) {
        self->writing = memset(malloc(sizeof(Packet) + length), 0, sizeof(Packet));
        self->writing->header = frame->header;
        list_append(&self->other->inbound, &self->writing->node);
        self->other->packets++;
    }
    Packet *packet = self->writing;
    int64_t left = length - packet->written, size = one_in(3) ? random_below(left + 1) : left;
    buffer_read(frame->payload, frame->offset + packet->written, packet->payload + packet->written,
                size);
    if ((packet->written += size) < length) return false;
    self->writing = NULL;
    self->is_written = one_in(4);
    return !self->is_written;
}

/* ---- Gets that complete later. They use the memory for as long as the engine lets them. ---- */

static Exposure *find_exposure(FakeLink *self, uint64_t token) {
    if (self)
        list_each(exposure, &self->exposures, Exposure, node)
            if (exposure->token == token) return exposure;
    return NULL;
}

static bool expose(Link *link, const char *payload, int64_t size, RemoteBuffer *remote) {
    static uint64_t last_token;
    if (!size || one_in(8)) return false;
    Exposure *exposure = allocate_record(sizeof(Exposure));
    exposure->token = remote->token = ++last_token, exposure->payload = payload;
    list_append(&((FakeLink *)link)->exposures, &exposure->node);
    return true;
}

static void withdraw(Link *link, uint64_t token) {
    Exposure *exposure = find_exposure((FakeLink *)link, token);
    if (exposure) list_remove(&exposure->node);
    free(exposure);
}

static void conceal(Link *link, uint64_t token) {
    FakeLink *receiver = ((FakeLink *)link)->other;
    if (receiver)
        list_each(get, &receiver->gets, Get, node) CHECK(get->token != token);
    withdraw(link, token);
}

static bool start_get(Link *link, Message *message, const RemoteBuffer *from, char *into,
                      int64_t size) {
    if (one_in(8)) return false;
    Get *get = allocate_record(sizeof(Get));
    get->message = message, get->token = from->token, get->into = into, get->size = size;
    list_append(&((FakeLink *)link)->gets, &get->node);
    return true;
}

static void stop_writing(Link *link, Message *message) {
    FakeLink *self = (FakeLink *)link;
    if (!message) self->lent = NULL;
    list_each(get, &self->gets, Get, node) {
        if (get->message != message) continue;
        get->into[get->size - 1] = (char)0xEE;
        list_remove(&get->node);
        free(get);
    }
}

static void go_on_getting(FakeLink *self, Get *get) {
    Exposure *exposure = find_exposure(self->other, get->token);
    int64_t left = get->size - get->copied, size = one_in(2) ? left : random_below(left);
    if (exposure) memcpy(get->into + get->copied, exposure->payload + get->copied, size);
    if (exposure && (get->copied += size) < get->size) return;
    list_remove(&get->node);
    message_got(get->message, exposure);
    free(get);
}

/* ---- Receiving ---- */

static void observe(FakeLink *self, const Header *header, bool begins) {
    if (fake_observer) fake_observer(&self->link, header, begins);
}

static bool take_piece(FakeLink *self, Packet *packet) {
    int64_t available = packet->written - packet->read;
    if (self->lent) {
        memcpy(self->lent, packet->payload, packet->read = available);
        self->lent = NULL;
        link_filled(&self->link, available);
        return true;
    }
    if (FAKE_TRANSPORT.stop_writing && available == packet->header.length &&
        packet->header.kind != FRAME_RTS && one_in(3) &&
        (self->lent = link_lend_destination(&self->link)))
        return true;
    int64_t size = one_in(3) && available ? 1 + random_below(available) : available;
    bool is_aligned = packet->read % PIECE_ALIGNMENT == 0;
    char *destination = size && (!is_aligned || one_in(2)) ? link_destination(&self->link) : NULL;
    if (!destination && packet->read + available < packet->header.length)
        size = (packet->read + available) / PIECE_ALIGNMENT * PIECE_ALIGNMENT - packet->read;
    else if (!destination && size < available)
        size = smaller((size + PIECE_ALIGNMENT - 1) & -PIECE_ALIGNMENT, available);
    if (size <= 0) return false;
    const char *data = packet->payload + packet->read;
    packet->read += size;
    if (destination) memcpy(destination, data, size);
    link_take(&self->link, destination ? NULL : data, size);
    return true;
}

/* False if nothing more can be delivered yet. */
static bool deliver(FakeLink *self) {
    Packet *packet = list_first(&self->inbound, Packet, node);
    if (!packet) return false;
    if (!packet->begun) {
        packet->begun = true;
        link_begin(&self->link, &packet->header);
        observe(self, &packet->header, true);
    } else if (!take_piece(self, packet)) {
        return false;
    }
    if (packet->read == packet->header.length) {
        if (packet->header.kind == FRAME_RTS) observe(self, &packet->header, false);
        drop_packet(self, packet);
    }
    return true;
}

/* Putting work off counts as work, so that false means that nothing is in flight. */
static bool progress_link(FakeLink *self) {
    Link *link = &self->link;
    bool worked = link->sending && self->other && (self->is_written || can_write(self));
    if (worked && send_frame(link)) link_sent(link);
    if (self->gets.first) {
        if (one_in(self->laziness)) go_on_getting(self, list_first(&self->gets, Get, node));
        worked = true;
    }
    if (!self->packets && self->other) return worked;
    if (!one_in(self->laziness)) return true;
    if (!deliver(self)) {
        if (!self->other) link_ended(link);
        return worked || !self->other;
    }
    for (int64_t more = ONE_OF(0, 0, 1, 3, 50); more > 0 && deliver(self);) more--;
    return true;
}

static bool progress(Transport *transport) {
    bool worked = false;
    list_each(self, &transport->links, FakeLink, link.in_transport) worked |= progress_link(self);
    return worked;
}

static bool get(Link *link, const Header *rts, const RemoteBuffer *from, char *into, bool busy) {
    (void)busy;
    FakeLink *sender = ((FakeLink *)link)->other;
    /* A real get can read the token of a request that has been freed, and a sanitizer cannot. */
    if (!sender || !link_exposed_buffer(&sender->link, rts->id) || one_in(4)) {
        memset(into, 0xEE, random_below(rts->size));
        return false;
    }
    CHECK_EQUAL(*(uint64_t *)from->token_address, from->token);
    memcpy(into, (char *)from->address, rts->size);
    return true;
}

TransportTable FAKE_TRANSPORT = {
    .size = sizeof(Transport),
    .remove_link = remove_link,
    .free_link = free_link,
    .send = send_frame,
    .progress = progress,
    .get = get,
};

void fake_transport_defers_gets(bool defers) {
    TransportTable *table = &FAKE_TRANSPORT;
    table->get = defers ? NULL : get, table->start_get = defers ? start_get : NULL;
    table->expose = defers ? expose : NULL, table->conceal = defers ? conceal : NULL;
    table->withdraw = defers ? withdraw : NULL, table->stop_writing = defers ? stop_writing : NULL;
}
