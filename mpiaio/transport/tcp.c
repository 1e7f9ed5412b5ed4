/* Frames over TCP. Large contiguous payloads go between the socket and the user's buffer directly.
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
    SMALL = 4096, /* below this, a copy is cheaper than a system call or a gathering write */
    SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL,
    EVENTS = 64,
    LINKS_READ_BLINDLY = 1, /* up to here, asking epoll first costs more than it saves */
};

typedef struct {
    Transport transport;
    int link_count;
    char *incoming, *outgoing; /* shared by the links: each call leaves nothing in them */
} Tcp;

typedef struct {
    Link link;
    int socket;
    int64_t written;   /* of the frame that is being sent */
    int64_t unread;    /* of the payload that is being received */
    char leftover[64]; /* part of a header, or of a 64-byte piece */
    int64_t leftover_size;
    bool is_full, in_bulk, has_ended;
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

Link *tcp_link_new(int socket) {
    TcpLink *self = allocate_record(sizeof(TcpLink));
    self->link.table = &TCP_TRANSPORT, self->link.fragment = 1 << 21;
    self->socket = socket;
    return &self->link;
}

static int add_link(Link *link) {
    Tcp *tcp = (Tcp *)link->transport;
    int error = watch((TcpLink *)link, EPOLL_CTL_ADD);
    if (!error && !tcp->link_count++) {
        tcp->incoming = allocate_record(2 * STAGING);
        tcp->outgoing = tcp->incoming + STAGING;
    }
    return error;
}

static void remove_link(Link *link) {
    Tcp *tcp = (Tcp *)link->transport;
    watch((TcpLink *)link, EPOLL_CTL_DEL);
    if (!--tcp->link_count) free(tcp->incoming);
}

static void free_link(Link *link) {
    close(((TcpLink *)link)->socket);
    free(link);
}

/* ---- Sending ---- */

static ssize_t send_rest(TcpLink *self) {
    Frame *frame = &self->link.frame;
    int64_t header_left = larger((int64_t)sizeof(Header) - self->written, 0);
    int64_t payload_sent = self->written + header_left - (int64_t)sizeof(Header);
    int64_t offset = frame->offset + payload_sent, size = frame->header.length - payload_sent;
    char *header_rest = (char *)(&frame->header + 1) - header_left;
    const char *contiguous = size > SMALL ? buffer_contiguous(frame->payload, offset, size) : NULL;
    if (contiguous) {
        struct iovec parts[] = {{header_rest, header_left}, {(char *)contiguous, size}};
        return sendmsg(self->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                       SEND_FLAGS);
    }
    char *outgoing = transport_of(self)->outgoing;
    size = smaller(size, STAGING - header_left);
    memcpy(outgoing, header_rest, header_left);
    buffer_read(frame->payload, offset, outgoing + header_left, size);
    return send(self->socket, outgoing, header_left + size, SEND_FLAGS);
}

static void set_full(TcpLink *self, bool is_full) {
    if (is_full == self->is_full) return;
    self->is_full = is_full;
    watch(self, EPOLL_CTL_MOD);
}

static bool send_frame(Link *link) {
    TcpLink *self = (TcpLink *)link;
    while (self->written < (int64_t)sizeof(Header) + link->frame.header.length) {
        ssize_t count = send_rest(self);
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

static int64_t receive(TcpLink *self, char *into, size_t size) {
    ssize_t count = recv(self->socket, into, size, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) self->has_ended = true;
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

static bool progress_link(TcpLink *self) {
    bool worked = read_link(self);
    if (self->has_ended) {
        link_ended(&self->link);
    } else if (self->link.sending) {
        int64_t before = self->written;
        bool sent = send_frame(&self->link);
        if (sent) link_sent(&self->link);
        worked |= sent || self->written != before;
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
    .name = "tcp",
    .size = sizeof(Tcp),
    .open = open_transport,
    .add_link = add_link,
    .remove_link = remove_link,
    .free_link = free_link,
    .send = send_frame,
    .progress = progress,
    .unacknowledged = unacknowledged,
};
