"""Frames over a connected, authenticated TCP socket.

Large contiguous payloads go between the socket and the user's buffer directly. Both ends must
have the same byte order.
"""

import os

from libc.errno cimport EAGAIN, EINTR, errno
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memmove, memset
from posix.ioctl cimport ioctl

from mpiaio.datatypes.region cimport Block, Region, new_block
from mpiaio.transport.link cimport Bells, Header, Link
from mpiaio.transport.system cimport (
    EPOLL_CTL_MOD, EPOLLIN, EPOLLOUT, MSG_DONTWAIT, MSG_NOSIGNAL, iovec, msghdr, recv, send,
    sendmsg, watch,
)


cdef extern from "<linux/sockios.h>":
    enum: SIOCOUTQ


cdef enum:
    STAGING = 1 << 17
    SMALL = 4096  # below this, a copy is cheaper than a system call or a gathering write
    FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL

# Shared by all links: each empties them, but for a few bytes, before the GIL can change hands.
cdef Block incoming = new_block(STAGING)
cdef Block outgoing = new_block(STAGING)


cdef class TcpLink(Link):
    cdef int fd, epoll
    cdef int64_t written  # of the frame that is being sent
    cdef int64_t unread  # of the payload that is being received
    cdef char[64] leftover  # part of a header, or of a 64-byte piece
    cdef int64_t leftover_size
    cdef bint full, in_bulk

    def __init__(self, int fd):
        """Take over the socket."""
        self.fd = fd
        self.fragment = 1 << 21
        self.is_socket = True

    cdef ssize_t send_rest(self, Header* header, Region source, int64_t offset) noexcept:
        cdef int64_t header_left = max(<int64_t>sizeof(Header) - self.written, 0)
        cdef int64_t skipped = self.written + header_left - <int64_t>sizeof(Header)
        cdef int64_t size = header.length - skipped
        cdef char* header_rest = <char*>header + sizeof(Header) - header_left
        cdef iovec[2] parts
        cdef msghdr message
        if size > SMALL and source.dense:
            parts[0].iov_base, parts[0].iov_len = header_rest, header_left
            parts[1].iov_base, parts[1].iov_len = source.base + offset + skipped, size
            memset(&message, 0, sizeof(message))
            message.msg_iov, message.msg_iovlen = parts, 2
            return sendmsg(self.fd, &message, FLAGS)
        size = min(size, STAGING - header_left)
        memcpy(outgoing.base, header_rest, header_left)
        if size:
            source.read(offset + skipped, outgoing.base + header_left, size)
        return send(self.fd, outgoing.base, header_left + size, FLAGS)

    cdef bint write(self, Header* header, Region source, int64_t offset) except -1:
        cdef ssize_t count
        header.stamp = 0
        while self.written < <int64_t>sizeof(Header) + header.length:
            count = self.send_rest(header, source, offset)
            if count < 0:  # a broken socket is readable too, and `read` ends the link
                self.set_full(True)
                return False
            self.written += count
        self.written = 0
        self.set_full(False)
        return True

    cdef int set_full(self, bint full) except -1:
        cdef uint32_t events = EPOLLIN | (EPOLLOUT if full else 0)
        if full != self.full and not self.ended:
            self.full = full
            watch(self.epoll, EPOLL_CTL_MOD, self.fd, events, <void*>self)
        return 0

    cdef ssize_t receive(self, char* into, size_t size) noexcept:
        cdef ssize_t count = recv(self.fd, into, size, MSG_DONTWAIT)
        if count == 0 or (count < 0 and errno != EAGAIN and errno != EINTR):
            self.ended = True
        return max(count, 0)

    cdef bint read(self) except -1:
        if not self.signalled:
            return False
        self.signalled = False
        cdef char* window = self.sink.window() if self.unread and self.in_bulk else NULL
        cdef int64_t count, held = self.leftover_size
        if window != NULL:
            count = self.receive(window + held, self.unread - held)
            if count:
                memcpy(window, self.leftover, held)
                self.leftover_size = 0
                self.unread -= held + count
                self.sink.take(NULL, held + count)
            return count > 0
        # After a large frame, another is likely: stop near its header, and spare its copy.
        cdef int64_t room = SMALL if self.in_bulk and not self.unread else STAGING
        count = self.receive(incoming.base + held, room - held)
        if count:
            memcpy(incoming.base, self.leftover, held)
            self.deliver(incoming.base, held + count)
        return count > 0

    cdef int deliver(self, const char* data, int64_t size) except -1:
        cdef Header header
        cdef int64_t used
        while True:
            if self.unread:
                used = self.unread if self.unread <= size else size & ~63
                if not used:
                    break
                self.unread -= used
                self.sink.take(data, used)
            else:
                used = sizeof(Header)
                if size < used:
                    break
                memcpy(&header, data, used)
                self.unread = header.length
                self.in_bulk = header.length >= STAGING // 2
                self.sink.begin(&header)
            data += used
            size -= used
        memmove(self.leftover, data, size)
        self.leftover_size = size
        return 0

    cdef int register(self, Bells bells, int action) except -1:
        self.epoll = bells.sockets
        return watch(bells.sockets, action, self.fd, EPOLLIN, <void*>self)

    def in_transit(self):
        cdef int unacknowledged = 0
        if not self.ended and self.fd >= 0:
            ioctl(self.fd, SIOCOUTQ, &unacknowledged)
        return unacknowledged

    def close(self):
        cdef int fd = self.fd
        if fd >= 0:
            self.fd = -1
            os.close(fd)
