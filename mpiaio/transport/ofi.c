/* Frames over libfabric, in packets or by remote reads.
 *
 * A provider does not report a dead peer, so a link keeps the TCP socket on which it was set up.
 * Nothing is written to that, and its end is the link's.
 *
 * One epoll set serves both sides. It has those sockets, the provider's descriptor and a timer. No
 * wake-up is lost, because the timer is set whenever there is work that the others may not show. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "ofi_state.h"

enum {
    SMALLEST_OFFER = 1 << 18, /* the link stands still for an offer's three small packets */
    PASSES_PER_LOOK = 256,    /* at the sockets, while nobody sleeps on them */
    QUIET_PASSES = 8,
    EVENTS = 64,
};

enum { /* in nanoseconds */
       SHORTEST_PAUSE = 50000,
       LONGEST_PAUSE = 10000000,
       LONGEST_IDLE_CALL = 10000,
       PROBE_INTERVAL = 100000000,
       AUDIT_INTERVAL = 1000000000,
       LAST_PACKETS = 5000000, /* the silence after which a dead peer has no packet on its way */
};

#define each_link(self, ofi) list_each(self, &(ofi)->transport.links, OfiLink, link.in_transport)

/* ---- Sleeping ---- */

static int watch(Ofi *ofi, int action, int descriptor, OfiLink *link) {
    struct epoll_event event = {link ? EPOLLRDHUP : EPOLLIN, {.ptr = link}};
    int epoll = ofi->transport.descriptors[PROGRAM_SIDE];
    return descriptor >= 0 && epoll_ctl(epoll, action, descriptor, &event) < 0 ? errno : 0;
}

static void set_timer(Ofi *ofi, int64_t time) {
    struct itimerspec setting = {.it_value = {time / 1000000000, time % 1000000000}};
    timerfd_settime(ofi->endpoint->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    ofi->timer_at = time;
}

void ofi_wake_now(Ofi *ofi) {
    if (ofi->timer_at != 1) set_timer(ofi, 1);
}

/* The longer nothing has happened, the longer the pause. */
static void wake_soon(Ofi *ofi) {
    int64_t now = nanoseconds();
    if (!ofi->active_at) ofi->active_at = now;
    int64_t pause = smaller(SHORTEST_PAUSE + (now - ofi->active_at) / 8, LONGEST_PAUSE);
    if (!ofi->timer_at || ofi->timer_at > now + 2 * pause) set_timer(ofi, now + pause);
}

void ofi_attend(OfiLink *self) {
    list_include(&transport_of(self)->busy, &self->in_busy);
    wake_soon(transport_of(self));
}

/* The provider's descriptor announces only what comes after a successful fi_trywait. */
static void arm(Transport *transport, uint32_t wake_flags) {
    Endpoint *endpoint = ((Ofi *)transport)->endpoint;
    if (!wake_flags || !endpoint->ep || endpoint->wait_descriptor < 0) return;
    Fid *queue = &endpoint->cq->fid;
    int result = endpoint->fabric->ops->trywait(endpoint->fabric, &queue, 1);
    if (result == -EAGAIN) ofi_wake_now((Ofi *)transport);
    else if (result) wake_soon((Ofi *)transport);
}

/* ---- Audits ----
 *
 * A provider that replaces a broken connection may lose packets, and need not say so. So a sender
 * asks how many have been delivered, until all have. A receiver that lacks one for long ends the
 * link. */

static int64_t unacknowledged(Link *link) {
    OfiLink *self = (OfiLink *)link;
    return (uint32_t)(self->ours.sent - self->theirs.delivered) * sizeof(Packet); /* at least */
}

void ofi_audit(OfiLink *self) {
    Ofi *ofi = transport_of(self);
    list_include(&ofi->unaudited, &self->in_unaudited);
    if (ofi->audit_at) return;
    ofi->audit_at = nanoseconds() + AUDIT_INTERVAL;
    if (!ofi->timer_at) set_timer(ofi, ofi->audit_at); /* else `drain` sets it after that time */
}

static void audit_if_due(Ofi *ofi) {
    if (nanoseconds() < ofi->audit_at) {
        if (!ofi->timer_at) set_timer(ofi, ofi->audit_at);
        return;
    }
    list_each(self, &ofi->unaudited, OfiLink, in_unaudited) {
        if (!unacknowledged(&self->link) || self->ended_at) {
            list_remove(&self->in_unaudited);
            continue;
        }
        self->ours.probes++, self->owes_status = true;
        ofi_attend(self);
    }
    ofi->audit_at = ofi->unaudited.first ? nanoseconds() + AUDIT_INTERVAL : 0;
    if (ofi->audit_at && !ofi->timer_at) set_timer(ofi, ofi->audit_at);
}

/* ---- A link's end ---- */

void ofi_fail(OfiLink *self, int error) {
    if (self->ended_at) return;
    if (error) self->link.trouble = self->endpoint->library.strerror(error);
    self->ended_at = nanoseconds(), self->quiet_passes = 0;
    transport_of(self)->active_at = 0;
    ofi_attend(self);
}

void ofi_close_endpoint(Ofi *ofi) {
    watch(ofi, EPOLL_CTL_DEL, ofi->endpoint->wait_descriptor, NULL);
    each_link(self, ofi) ofi_close_regions(self);
    endpoint_stop(ofi->endpoint);
    each_link(self, ofi) ofi_fail(self, ECONNABORTED);
}

static void note_socket_end(OfiLink *self) {
    int error = 0;
    getsockopt(self->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    self->socket_has_ended = true;
    /* In these two states only this side has shut it down, as it does for a cut connection. */
    struct tcp_info info = {0};
    getsockopt(self->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    bool is_half_open = info.tcpi_state == TCP_FIN_WAIT1 || info.tcpi_state == TCP_FIN_WAIT2;
    self->peer_has_closed = !is_half_open && (!error || error == ECONNRESET || error == EPIPE);
    watch(transport_of(self), EPOLL_CTL_DEL, self->socket, self);
    ofi_fail(self, 0);
}

void ofi_watch_socket(OfiLink *self, int64_t duration) {
    struct pollfd watched = {self->socket_has_ended ? -1 : self->socket, POLLRDHUP, 0};
    if (ppoll(&watched, 1, &(struct timespec){0, duration}, NULL) > 0) note_socket_end(self);
}

static void look_at_sockets(Ofi *ofi) {
    struct epoll_event events[EVENTS];
    int count = epoll_wait(ofi->transport.descriptors[PROGRAM_SIDE], events, EVENTS, 0);
    for (int index = 0; index < count; index++)
        if (events[index].data.ptr) note_socket_end(events[index].data.ptr);
}

static int64_t drain(Transport *transport, Side side) {
    (void)side;
    Ofi *ofi = (Ofi *)transport;
    uint64_t expirations;
    if (ofi->timer_at && read(ofi->endpoint->timer, &expirations, sizeof expirations) > 0)
        ofi->timer_at = 0;
    if (ofi->audit_at) audit_if_due(ofi);
    look_at_sockets(ofi);
    return 0;
}

/* A peer that ends in order has had its last frame confirmed. One that was killed may have packets
 * on their way, which its socket's end has overtaken. */
static bool has_fallen_silent(OfiLink *self) {
    int64_t now = nanoseconds();
    if (!self->quiet_passes++) self->quiet_since = now;
    return self->quiet_passes > QUIET_PASSES && now - self->quiet_since > LAST_PACKETS &&
           !ofi_reads_may_end(self);
}

/* ---- Links ---- */

Link *ofi_link_new(Endpoint *endpoint, int socket, const char *address, size_t address_size,
                   uint64_t token, bool is_opener) {
    OfiLink *self = allocate_record(sizeof(OfiLink));
    self->link.table = &OFI_TRANSPORT, self->link.can_get = endpoint_has_reads(endpoint);
    self->link.fragment = LARGEST_READ / 4, self->link.largest_fragment = LARGEST_READ;
    self->endpoint = endpoint, self->socket = socket, self->token = token;
    memcpy(self->address, address, smaller(address_size, LONGEST_ADDRESS - 1));
    self->is_opener = is_opener;
    return &self->link;
}

bool ofi_link_is_reached(Link *link) { return load_acquire(&((OfiLink *)link)->is_reached); }

/* More than once: a provider loses what it has queued when it replaces a connection, as it does if
 * both sides connect at once, or if an earlier process had the peer's address. */
static void probe(OfiLink *self) {
    int64_t now = nanoseconds();
    if (self->is_opener && !self->is_reached && now - self->probed_at > PROBE_INTERVAL)
        self->probed_at = now, self->ours.probes++, self->owes_status = true;
    ofi_send_status(self);
}

static int open_transport(Transport *transport) {
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    transport->descriptors[PROGRAM_SIDE] = transport->descriptors[THREAD_SIDE] = epoll;
    return epoll < 0 ? errno : 0;
}

static void stop(Transport *transport) {
    Ofi *ofi = (Ofi *)transport;
    if (!ofi->endpoint) return;
    watch(ofi, EPOLL_CTL_DEL, ofi->endpoint->timer, NULL);
    if (ofi->endpoint->ep) watch(ofi, EPOLL_CTL_DEL, ofi->endpoint->wait_descriptor, NULL);
}

/* The provider needs progress from now on, if only to close its connections to past peers. */
static int start(Ofi *ofi, Endpoint *endpoint) {
    ofi->endpoint = endpoint;
    int error = watch(ofi, EPOLL_CTL_ADD, endpoint->timer, NULL);
    if (error || (error = watch(ofi, EPOLL_CTL_ADD, endpoint->wait_descriptor, NULL)) ||
        (error = ofi_make_buffers(ofi) ? 0 : ENOMEM)) {
        stop(&ofi->transport);
        ofi->endpoint = NULL;
        return error;
    }
    ofi_post_receives(ofi);
    ofi->transport.is_active = ofi->transport.stays_active = true;
    return 0;
}

static int add_link(Link *link) {
    OfiLink *self = (OfiLink *)link;
    Ofi *ofi = transport_of(self);
    Endpoint *endpoint = self->endpoint;
    if (!endpoint->ep) return ENETDOWN;
    int error = ofi->endpoint ? 0 : start(ofi, endpoint);
    if (error) return error;
    /* No address is ever removed: two links may share one, and not all providers count them. */
    if (endpoint->av->ops->insert(endpoint->av, self->address, 1, &self->destination, 0, NULL) != 1)
        return EADDRNOTAVAIL;
    if ((error = watch(ofi, EPOLL_CTL_ADD, self->socket, self))) return error;
    table_add(&ofi->links_by_token, &self->by_token, self, 0, self->token, 0, 0);
    ofi->active_at = 0;
    probe(self);
    ofi_attend(self);
    return 0;
}

static void remove_link(Link *link) {
    OfiLink *self = (OfiLink *)link;
    Ofi *ofi = transport_of(self);
    ofi_end_reads(self);
    ofi_forget_packets(self);
    watch(ofi, EPOLL_CTL_DEL, self->socket, self);
    table_remove(&ofi->links_by_token, &self->by_token);
    list_remove(&self->in_busy);
    list_remove(&self->in_unaudited);
}

static void free_link(Link *link) {
    close(((OfiLink *)link)->socket);
    free(link);
}

/* ---- Frames ---- */

static bool make_offer(OfiLink *self) {
    const Frame *frame = &self->link.frame;
    int64_t length = frame->header.length;
    if (length < SMALLEST_OFFER || frame->header.flags & PIECEWISE || !self->link.can_get)
        return false;
    const char *payload = buffer_contiguous(frame->payload, frame->offset, length);
    return payload && ofi_expose(&self->link, payload, length, &self->frame_offer);
}

static bool send_piece(OfiLink *self, PacketKind kind) {
    const Frame *frame = &self->link.frame;
    int64_t size = smaller(frame->header.length - self->written, LARGEST_PIECE);
    if (!ofi_send_packet(self, kind, frame->payload, frame->offset + self->written, size))
        return false;
    self->written += size;
    return true;
}

static bool send_frame(Link *link) {
    OfiLink *self = (OfiLink *)link;
    const Header *header = &link->frame.header;
    if (self->stage == FRAME_IS_NEW) {
        self->written = 0, self->confirmations_due += !!(header->flags & CONFIRMED);
        self->stage = make_offer(self) ? SEND_OFFER : SEND_HEADER;
    }
    if (self->stage == SEND_HEADER) {
        if (!send_piece(self, PACKET_FRAME)) return false;
        self->stage = SEND_PIECES;
    }
    if (self->stage == SEND_OFFER) {
        Buffer offer = buffer_over((char *)&self->frame_offer, sizeof self->frame_offer);
        if (!ofi_send_packet(self, PACKET_OFFER, &offer, 0, offer.nbytes)) return false;
        self->stage = AWAIT_ANSWER;
    }
    if (self->stage == AWAIT_ANSWER) {
        if (self->theirs.answered != self->frame_offer.token) return false;
        ofi_conceal(link, self->frame_offer.token);
        if (self->theirs.taken == self->frame_offer.token) self->written = header->length;
        self->stage = SEND_PIECES;
    }
    while (self->written < header->length)
        if (!send_piece(self, PACKET_PIECE)) return false;
    if (self->theirs.confirmed < self->confirmations_due) return false;
    self->stage = FRAME_IS_NEW;
    return true;
}

void ofi_deliver(OfiLink *self, const Packet *packet, int64_t payload_size) {
    PacketKind kind = packet->header.stamp % (1 << KIND_BITS);
    if (kind != PACKET_PIECE) {
        self->unread = packet->header.length;
        if (packet->header.flags & CONFIRMED) self->ours.confirmed++, self->owes_status = true;
        link_begin(&self->link, &packet->header);
    }
    if (kind == PACKET_OFFER) {
        ofi_take_offer(self, (const RemoteBuffer *)packet->payload);
    } else if (payload_size) {
        self->unread -= payload_size;
        link_take(&self->link, packet->payload, payload_size);
    }
}

/* Each step that cannot go on, and that no completion will follow, makes the link busy again. */
static bool progress_link(OfiLink *self) {
    Link *link = &self->link;
    if (!link->peer) { /* it stays busy until it is attached */
        probe(self);
        return false;
    }
    list_remove(&self->in_busy);
    bool worked = self->held.first && ofi_deliver_held(self);
    if (self->reads.first) worked |= ofi_progress_reads(self);
    ofi_send_status(self);
    if (link->sending) {
        uint32_t before = self->ours.sent;
        bool sent = send_frame(link);
        if (sent) link_sent(link);
        worked |= sent || self->ours.sent != before;
    }
    if (!self->ended_at) return worked;
    if (!worked && has_fallen_silent(self)) link_ended(link);
    else list_include(&transport_of(self)->busy, &self->in_busy);
    return worked;
}

/* A software provider moves a read's bytes inside our calls, at both ends, and reports nothing
 * until the last. A long call shows that it is at work, so that a waiter does not sleep between
 * pieces. */
static bool drive_provider(Ofi *ofi) {
    if (!ofi->transfers) return ofi_take_completions(ofi);
    int64_t began = nanoseconds();
    return ofi_take_completions(ofi) || nanoseconds() - began > LONGEST_IDLE_CALL;
}

static bool progress(Transport *transport) {
    Ofi *ofi = (Ofi *)transport;
    bool worked = drive_provider(ofi);
    if (!worked && ++ofi->passes % PASSES_PER_LOOK == 0) look_at_sockets(ofi);
    /* A link that becomes busy again goes to the end, and waits for the next pass. */
    Node *last = ofi->busy.last;
    list_each(self, &ofi->busy, OfiLink, in_busy) {
        bool is_last = &self->in_busy == last;
        worked |= progress_link(self);
        if (is_last) break;
    }
    if (worked) ofi->active_at = 0;
    if (ofi->idle_receives.first) ofi_post_receives(ofi);
    bool is_unannounced = ofi->idle_receives.first || ofi->endpoint->wait_descriptor < 0;
    if (ofi->busy.first || (is_unannounced && ofi->endpoint->ep)) wake_soon(ofi);
    return worked;
}

const TransportTable OFI_TRANSPORT = {
    .size = sizeof(Ofi),
    .open = open_transport,
    .add_link = add_link,
    .remove_link = remove_link,
    .stop = stop,
    .free_link = free_link,
    .send = send_frame,
    .progress = progress,
    .expose = ofi_expose,
    .conceal = ofi_conceal,
    .withdraw = ofi_withdraw,
    .start_get = ofi_start_get,
    .stop_writing = ofi_stop_writing,
    .arm = arm,
    .drain = drain,
    .unacknowledged = unacknowledged,
};
