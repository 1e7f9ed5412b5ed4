/* The libfabric transport's packets: their buffers, their order, and the completion queue. */
#include <errno.h>

#include "ofi_state.h"

enum {
    SMALL_BUFFER = 4096,
    BYTES_PER_BLOCK = 1 << 18,
    MOST_IN_FLIGHT = 1 << 19, /* so that a peer which has stopped holds few buffers */
    LARGEST_INJECT = 512,
    MOST_FAILED_AUDITS = 5,
};

/* It lies in registered memory, and a Packet follows it. */
typedef struct {
    _Alignas(64) Posted posted;
    void *descriptor;
    int64_t size; /* of both */
} PacketBuffer;

enum {
    OVERHEAD = sizeof(PacketBuffer) + sizeof(Packet),
    LARGE_BUFFER = OVERHEAD + LARGEST_PIECE,
};

typedef struct {
    Node in_link;
    int64_t payload_size;
    uint64_t packet[];
} HeldPacket;

static inline Packet *packet_in(PacketBuffer *buffer) { return (Packet *)(buffer + 1); }

static inline uint32_t stamp_for(uint32_t number, PacketKind kind) {
    return number << KIND_BITS | kind;
}

/* ---- Buffers ---- */

static bool add_buffers(Ofi *ofi, List *idle, int64_t size, int count, int kind) {
    void *descriptor;
    char *memory = endpoint_allocate(ofi->endpoint, count * size, &descriptor);
    for (int index = 0; memory && index < count; index++) {
        PacketBuffer *buffer = (PacketBuffer *)(memory + index * size);
        buffer->posted.kind = kind, buffer->descriptor = descriptor, buffer->size = size;
        list_append(idle, &buffer->posted.node);
    }
    return memory;
}

static bool add_send_buffers(Ofi *ofi, bool large) {
    int64_t size = large ? LARGE_BUFFER : SMALL_BUFFER;
    return add_buffers(ofi, &ofi->idle_sends[large], size, BYTES_PER_BLOCK / size, POSTED_SEND);
}

/* Those for sends grow on demand, but a link can go on when no more memory may be registered. */
bool ofi_make_buffers(Ofi *ofi) {
    return (ofi->idle_sends[false].first || add_send_buffers(ofi, false)) &&
           (ofi->idle_sends[true].first || add_send_buffers(ofi, true)) &&
           add_buffers(ofi, &ofi->idle_receives, LARGE_BUFFER, RECEIVE_BUFFERS, POSTED_RECEIVE);
}

void ofi_post_receives(Ofi *ofi) {
    FiEp *ep = ofi->endpoint->ep;
    list_each(buffer, &ofi->idle_receives, PacketBuffer, posted.node) {
        if (!ep || ep->msg->recv(ep, packet_in(buffer), sizeof(Packet) + LARGEST_PIECE,
                                 buffer->descriptor, OFI_ADDR_UNSPEC, buffer))
            return;
        list_remove(&buffer->posted.node);
    }
}

/* ---- Sending ---- */

/* The provider answers EAGAIN while it connects, or while its queue is full. */
static bool was_posted(OfiLink *self, ssize_t result) {
    if (result == -EAGAIN) ofi_attend(self);
    else if (result) ofi_fail(self, -result);
    return !result;
}

static inline void fill(OfiLink *self, Packet *packet, PacketKind kind) {
    packet->token = self->token;
    if (kind == PACKET_STATUS) packet->header = (Header){0}, packet->status = self->ours;
    else packet->header = self->link.frame.header;
    packet->header.stamp = stamp_for(self->ours.sent, kind);
}

static bool send_from_buffer(OfiLink *self, PacketKind kind, const Buffer *payload, int64_t offset,
                             int64_t size) {
    Ofi *ofi = transport_of(self);
    if (self->bytes_in_flight >= MOST_IN_FLIGHT && kind != PACKET_STATUS) return false;
    bool large = OVERHEAD + size > SMALL_BUFFER;
    List *idle = &ofi->idle_sends[large];
    if (!idle->first && !add_send_buffers(ofi, large)) return was_posted(self, -EAGAIN);
    /* The one that was used last is likeliest to be cached. */
    PacketBuffer *buffer = container_of(idle->last, PacketBuffer, posted.node);
    Packet *packet = packet_in(buffer);
    fill(self, packet, kind);
    buffer_read(payload, offset, packet->payload, size);
    FiEp *ep = self->endpoint->ep;
    if (!was_posted(self, ep->msg->send(ep, packet, sizeof(Packet) + size, buffer->descriptor,
                                        self->destination, buffer)))
        return false;
    buffer->posted.link = self;
    list_remove(&buffer->posted.node);
    list_append(&self->sends, &buffer->posted.node);
    self->bytes_in_flight += buffer->size;
    return true;
}

bool ofi_send_packet(OfiLink *self, PacketKind kind, const Buffer *payload, int64_t offset,
                     int64_t size) {
    if (self->ended_at) return false;
    bool sent;
    size_t whole = sizeof(Packet) + size;
    /* A provider may keep an injected packet's failure to itself, so an audit has a completion. */
    bool may_be_audit = kind == PACKET_STATUS && self->in_unaudited.list;
    if (whole <= self->endpoint->inject_size && whole <= LARGEST_INJECT && !may_be_audit) {
        union {
            Packet packet;
            char bytes[LARGEST_INJECT];
        } room;
        fill(self, &room.packet, kind);
        buffer_read(payload, offset, room.bytes + sizeof(Packet), size);
        FiEp *ep = self->endpoint->ep;
        sent = was_posted(self, ep->msg->inject(ep, &room, whole, self->destination));
    } else {
        sent = send_from_buffer(self, kind, payload, offset, size);
    }
    if (sent && kind != PACKET_STATUS) self->ours.sent++, ofi_audit(self);
    return sent;
}

void ofi_send_status(OfiLink *self) {
    if (self->owes_status && ofi_send_packet(self, PACKET_STATUS, NULL, 0, 0))
        self->owes_status = false;
}

static void send_completed(Ofi *ofi, PacketBuffer *buffer, int error) {
    OfiLink *self = buffer->posted.link;
    list_remove(&buffer->posted.node);
    list_append(&ofi->idle_sends[buffer->size > SMALL_BUFFER], &buffer->posted.node);
    if (!self) return;
    self->bytes_in_flight -= buffer->size;
    if (error) ofi_fail(self, error);
    else if (self->link.sending) list_include(&ofi->busy, &self->in_busy);
}

/* ---- Receiving ---- */

/* Providers match packets to buffers in order, but a short one may complete before a long one. */
static inline bool is_next(const OfiLink *self, const Packet *packet) {
    return (packet->header.stamp ^ stamp_for(self->ours.delivered, 0)) >> KIND_BITS == 0;
}

static HeldPacket *next_held(OfiLink *self) {
    list_each(held, &self->held, HeldPacket, in_link)
        if (is_next(self, (Packet *)held->packet)) return held;
    return NULL;
}

/* A long packet may complete after one audit that was sent later, but not after several. */
static void take_audit(OfiLink *self, uint32_t sent) {
    if (self->lacked != self->ours.delivered) self->audits_failed = 0;
    if ((int32_t)(sent - self->ours.delivered) <= 0 || next_held(self)) return;
    self->lacked = self->ours.delivered;
    if (++self->audits_failed <= MOST_FAILED_AUDITS || self->ended_at) return;
    self->link.trouble = "the fabric has lost a packet";
    ofi_fail(self, 0);
}

static void take_status(OfiLink *self, const Status *status) {
    Status *known = &self->theirs;
    known->confirmed = larger(known->confirmed, status->confirmed);
    known->answered = larger(known->answered, status->answered);
    known->taken = larger(known->taken, status->taken);
    known->withdrawn = larger(known->withdrawn, status->withdrawn);
    known->released = larger(known->released, status->released);
    if ((int32_t)(status->delivered - known->delivered) > 0) known->delivered = status->delivered;
    if (status->probes > known->probes) {
        known->probes = status->probes, self->owes_status = true;
        take_audit(self, status->sent);
    }
    store_release(&self->is_reached, true);
    ofi_review_withdrawal(self);
}

static void take_packet(Ofi *ofi, const Packet *packet, int64_t size) {
    int64_t payload_size = size - sizeof(Packet);
    OfiLink *self =
        payload_size < 0 ? NULL : table_first(&ofi->links_by_token, packet->token, 0, 0);
    if (!self) return;
    self->quiet_passes = 0;
    if (packet->header.stamp % (1 << KIND_BITS) == PACKET_STATUS) {
        take_status(self, &packet->status);
    } else if (is_next(self, packet) && self->link.peer && !ofi->is_waiting) {
        self->ours.delivered++;
        ofi_deliver(self, packet, payload_size);
        if (!self->held.first && !self->owes_status) return;
    } else {
        HeldPacket *held = allocate_record(sizeof(HeldPacket) + size);
        held->payload_size = payload_size;
        memcpy(held->packet, packet, size);
        list_append(&self->held, &held->in_link);
    }
    list_include(&ofi->busy, &self->in_busy);
}

bool ofi_deliver_held(OfiLink *self) {
    bool worked = false;
    for (HeldPacket *held; (held = next_held(self)); worked = true) {
        list_remove(&held->in_link);
        self->ours.delivered++;
        ofi_deliver(self, (Packet *)held->packet, held->payload_size);
        free(held);
    }
    return worked;
}

void ofi_forget_packets(OfiLink *self) {
    list_each(held, &self->held, HeldPacket, in_link) {
        list_remove(&held->in_link);
        free(held);
    }
    list_each(send, &self->sends, Posted, node) {
        list_remove(&send->node);
        send->link = NULL;
    }
}

/* ---- Completions ---- */

static void complete(Ofi *ofi, Posted *posted, int64_t size, int error) {
    if (!posted) return; /* an injected packet has failed, and nothing says on which link */
    switch (posted->kind) {
    case POSTED_RECEIVE:
        if (!error) take_packet(ofi, packet_in((PacketBuffer *)posted), size);
        list_append(&ofi->idle_receives, &posted->node);
        ofi_post_receives(ofi);
        break;
    case POSTED_SEND: send_completed(ofi, (PacketBuffer *)posted, error); break;
    case POSTED_READ: ofi_read_completed(posted, error); break;
    }
}

bool ofi_take_completions(Ofi *ofi) {
    FiCq *cq = ofi->endpoint->cq;
    if (!ofi->endpoint->ep) return false;
    if (ofi->next == ofi->count) {
        ssize_t count = cq->ops->read(cq, ofi->completions, RECEIVE_BUFFERS);
        if (count == -OFI_EAVAIL) {
            FiError error = {0};
            if (cq->ops->readerr(cq, &error, 0) == 1)
                complete(ofi, error.op_context, 0, error.err ? abs(error.err) : EIO);
            ofi_wake_now(ofi);
            return true;
        }
        if (count <= 0) return false;
        ofi->next = 0, ofi->count = count;
        /* More may be in the queue, or may have come while no buffer was posted. The provider's
         * descriptor need not announce those again. */
        if (count == RECEIVE_BUFFERS) ofi_wake_now(ofi);
    }
    while (ofi->next < ofi->count) {
        FiCompletion *completion = &ofi->completions[ofi->next++];
        complete(ofi, completion->op_context, completion->len, 0);
    }
    return true;
}
