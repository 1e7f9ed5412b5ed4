/* Frames over TCP, in TLS records or in the clear. Large contiguous payloads go between the user's
 * buffer and OpenSSL, or the socket, directly.
 *
 * One epoll set serves both sides, so every frame wakes whoever sleeps, and there are no flags. */
#include <errno.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transports.h"

enum {
    STAGING = 1 << 17,
    RECORDS_ROOM = TLS_ROOM(sizeof(Header)) + TLS_ROOM(STAGING),
    SMALL = 4096, /* below this, a copy is cheaper than a system call or a gathering write */
    SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL,
    EVENTS = 64,
    LINKS_READ_BLINDLY = 1, /* up to here, asking epoll first costs more than it saves */
};

typedef struct {
    Transport transport;
    int link_count;
    /* Shared by the links: each call leaves nothing in them. */
    char *incoming, *outgoing, *incoming_records;
    char *spare_records; /* for the next link that encrypts, or NULL */
} Tcp;

typedef struct {
    Link link;
    int socket;
    int64_t written;   /* of the frame that is being sent */
    int64_t unread;    /* of the payload that is being received */
    char leftover[64]; /* part of a header, or of a 64-byte piece */
    int64_t leftover_size;
    bool is_full, in_bulk, has_ended;

    Tls *tls;      /* NULL in the clear */
    char *records; /* NULL unless the socket has yet to take some */
    int64_t records_size, records_sent;
} TcpLink;

static Tcp *transport_of(TcpLink *self) { return (Tcp *)self->link.transport; }

static int watch(TcpLink *self, int action) {
    struct epoll_event event = {EPOLLIN | (self->is_full ? EPOLLOUT : 0), {.ptr = self}};
    int epoll = self->link.transport->descriptors[PROGRAM_SIDE];
    return epoll_ctl(epoll, action, self->socket, &event) < 0 ? errno : 0;
}

static int open_transport(Transport *transport) {
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    transport->descriptors[PROGRAM_SIDE] = transport->descriptors[THREAD_SIDE] = epoll;
    return epoll < 0 ? errno : 0;
}

Link *tcp_link_new(int socket, Tls *tls) {
    TcpLink *self = allocate_record(sizeof(TcpLink));
    self->link.table = &TCP_TRANSPORT, self->link.fragment = 1 << 21;
    self->socket = socket, self->tls = tls;
    return &self->link;
}

static int add_link(Link *link) {
    Tcp *tcp = (Tcp *)link->transport;
    int error = watch((TcpLink *)link, EPOLL_CTL_ADD);
    if (!error && !tcp->link_count++) {
        tcp->incoming = allocate_record(3 * STAGING);
        tcp->outgoing = tcp->incoming + STAGING;
        tcp->incoming_records = tcp->outgoing + STAGING;
    }
    return error;
}

static void remove_link(Link *link) {
    Tcp *tcp = (Tcp *)link->transport;
    watch((TcpLink *)link, EPOLL_CTL_DEL);
    if (--tcp->link_count) return;
    free(tcp->incoming);
    free(tcp->spare_records);
    tcp->spare_records = NULL;
}

static void free_link(Link *link) {
    TcpLink *self = (TcpLink *)link;
    close(self->socket);
    tls_free(self->tls);
    free(self->records);
    free(link);
}

/* ---- Sending ---- */

/* False if the socket has not taken them all. */
static bool send_records(TcpLink *self) {
    while (self->records_sent < self->records_size) {
        ssize_t count = send(self->socket, self->records + self->records_sent,
                             self->records_size - self->records_sent, SEND_FLAGS);
        if (count < 0) return false;
        self->records_sent += count;
    }
    Tcp *tcp = transport_of(self);
    free(tcp->spare_records);
    tcp->spare_records = self->records, self->records = NULL;
    return true;
}

/* Make records of the two parts, or of their start. Like `send`, it returns how much it took. */
static ssize_t encrypt_parts(TcpLink *self, const char *head, int64_t head_size, const char *rest,
                             int64_t rest_size) {
    Tcp *tcp = transport_of(self);
    self->records = tcp->spare_records ? tcp->spare_records : allocate_record(RECORDS_ROOM);
    tcp->spare_records = NULL;
    self->records_size = self->records_sent = 0;
    rest_size = smaller(rest_size, STAGING);
    int64_t first = tls_encrypt(self->tls, head, head_size, self->records);
    int64_t second =
        first < 0 ? -1 : tls_encrypt(self->tls, rest, rest_size, self->records + first);
    if (second < 0) {
        shutdown(self->socket, SHUT_RDWR);
        return -1;
    }
    self->records_size = first + second;
    return head_size + rest_size;
}

static ssize_t send_rest(TcpLink *self) {
    Frame *frame = &self->link.frame;
    int64_t header_left = larger((int64_t)sizeof(Header) - self->written, 0);
    int64_t payload_sent = self->written + header_left - (int64_t)sizeof(Header);
    int64_t offset = frame->offset + payload_sent, size = frame->header.length - payload_sent;
    char *header_rest = (char *)(&frame->header + 1) - header_left;
    const char *contiguous = size > SMALL ? buffer_contiguous(frame->payload, offset, size) : NULL;
    if (contiguous) {
        if (self->tls) return encrypt_parts(self, header_rest, header_left, contiguous, size);
        struct iovec parts[] = {{header_rest, header_left}, {(char *)contiguous, size}};
        return sendmsg(self->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                       SEND_FLAGS);
    }
    char *outgoing = transport_of(self)->outgoing;
    size = smaller(size, STAGING - header_left);
    memcpy(outgoing, header_rest, header_left);
    buffer_read(frame->payload, offset, outgoing + header_left, size);
    if (self->tls) return encrypt_parts(self, NULL, 0, outgoing, header_left + size);
    return send(self->socket, outgoing, header_left + size, SEND_FLAGS);
}

static void set_full(TcpLink *self, bool is_full) {
    if (is_full == self->is_full) return;
    self->is_full = is_full;
    watch(self, EPOLL_CTL_MOD);
}

static bool send_frame(Link *link) {
    TcpLink *self = (TcpLink *)link;
    while (self->records || self->written < (int64_t)sizeof(Header) + link->frame.header.length) {
        ssize_t count = !self->records ? send_rest(self) : send_records(self) ? 0 : -1;
        if (count < 0) { /* a broken socket is readable too, and reading ends the link */
            set_full(self, true);
            return false;
        }
        self->written += count;
    }
    self->written = 0;
    set_full(self, false);
    return true;
}

static int64_t unacknowledged(Link *link) {
    int count = 0;
    ioctl(((TcpLink *)link)->socket, SIOCOUTQ, &count);
    return count;
}

/* ---- Receiving ---- */

static int64_t read_socket(TcpLink *self, char *into, size_t size) {
    ssize_t count = recv(self->socket, into, size, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) self->has_ended = true;
    return larger(count, 0);
}

static int64_t receive(TcpLink *self, char *into, size_t size) {
    if (!self->tls) return read_socket(self, into, size);
    int64_t count = tls_decrypt(self->tls, into, size);
    if (count < 0) self->has_ended = self->link.was_altered = true;
    return larger(count, 0);
}

static void deliver(TcpLink *self, const char *data, int64_t size) {
    for (int64_t used;; data += used, size -= used) {
        if (self->unread) {
            if (!(used = self->unread <= size ? self->unread : size & ~63)) break;
            self->unread -= used;
            link_take(&self->link, data, used);
        } else {
            Header header;
            if (size < (used = sizeof header)) break;
            memcpy(&header, data, used);
            self->unread = header.length;
            self->in_bulk = header.length >= STAGING / 2;
            link_begin(&self->link, &header);
        }
    }
    memcpy(self->leftover, data, self->leftover_size = size);
}

static bool read_link(TcpLink *self) {
    char *destination = self->unread && self->in_bulk ? link_destination(&self->link) : NULL;
    int64_t count, held = self->leftover_size;
    if (destination) {
        if (!(count = receive(self, destination + held, self->unread - held))) return false;
        memcpy(destination, self->leftover, held);
        self->leftover_size = 0;
        self->unread -= held + count;
        link_take(&self->link, NULL, held + count);
        return true;
    }
    /* After a large frame, another is likely: stop near its header, and spare its copy. */
    int64_t room = self->in_bulk && !self->unread ? SMALL : STAGING;
    char *incoming = transport_of(self)->incoming;
    if (!(count = receive(self, incoming + held, room - held))) return false;
    memcpy(incoming, self->leftover, held);
    deliver(self, incoming, held + count);
    return true;
}

/* Every whole record is delivered, since nothing would announce one that was left in memory. */
static bool read_records(TcpLink *self) {
    char *records = transport_of(self)->incoming_records;
    int64_t count = read_socket(self, records, STAGING);
    tls_feed(self->tls, records, count);
    while (count && read_link(self)) continue;
    return count;
}

static bool progress_link(TcpLink *self) {
    bool worked = self->tls ? read_records(self) : read_link(self);
    if (self->has_ended) {
        link_ended(&self->link);
    } else if (self->link.sending) {
        int64_t before = self->written + self->records_sent;
        bool sent = send_frame(&self->link);
        if (sent) link_sent(&self->link);
        worked |= sent || self->written + self->records_sent != before;
    } else {
        set_full(self, false); /* the engine may have given up on a frame */
    }
    return worked;
}

static bool progress(Transport *transport) {
    bool worked = false;
    if (((Tcp *)transport)->link_count <= LINKS_READ_BLINDLY) {
        list_each(link, &transport->links, Link, in_transport)
            worked |= progress_link((TcpLink *)link);
        return worked;
    }
    struct epoll_event events[EVENTS];
    int count = epoll_wait(transport->descriptors[PROGRAM_SIDE], events, EVENTS, 0);
    for (int index = 0; index < count; index++) worked |= progress_link(events[index].data.ptr);
    return worked;
}

const TransportTable TCP_TRANSPORT = {
    .size = sizeof(Tcp),
    .open = open_transport,
    .add_link = add_link,
    .remove_link = remove_link,
    .free_link = free_link,
    .send = send_frame,
    .progress = progress,
    .unacknowledged = unacknowledged,
};
