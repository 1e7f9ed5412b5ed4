"""Who sleeps, and how peers wake them.

The invariant: when the last driver leaves the engine, either nothing is left to do and the links
carry the current alert, or the background thread is awake. No timer backs this up.
"""

from posix.unistd cimport close

from mpiaio.transport.link cimport BACKGROUND_ON_ANY, BLOCKED, LISTENING
from mpiaio.transport.system cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLLIN, checked,
    epoll_create1, epoll_event, epoll_wait, eventfd, eventfd_read, eventfd_t, eventfd_write, fence,
    load, store, watch,
)

cdef enum:
    EVENTS = 64
    SOCKETS_READ_BLINDLY = 2  # asking epoll first costs more than it saves

links = []


cdef int open_bells() except -1:
    doorbell.bells.foreground = checked(epoll_create1(EPOLL_CLOEXEC))
    doorbell.bells.background = checked(epoll_create1(EPOLL_CLOEXEC))
    doorbell.bells.sockets = checked(epoll_create1(EPOLL_CLOEXEC))
    doorbell.kick = checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    return watch(doorbell.bells.background, EPOLL_CTL_ADD, doorbell.kick, EPOLLIN, NULL)


open_bells()


def reset():
    """In a forked child. The epoll sets are shared with the parent, so they must not be changed."""
    for link in links:
        link.close()
    links.clear()
    close(doorbell.bells.foreground)
    close(doorbell.bells.background)
    close(doorbell.bells.sockets)
    close(doorbell.kick)
    doorbell.sockets = doorbell.listeners = doorbell.blocked = doorbell.unattended = 0
    doorbell.background = 0
    open_bells()


def descriptors():
    """What a loop watches while it listens."""
    return doorbell.bells.foreground, doorbell.bells.sockets


cdef int add_link(Link link) except -1:
    link.register(doorbell.bells, EPOLL_CTL_ADD)
    links.append(link)
    doorbell.sockets += link.is_socket
    doorbell.answered = True  # frames written before now rang no bell
    publish()
    return 0


cdef int remove_link(Link link) except -1:
    link.ended = True
    links.remove(link)
    doorbell.sockets -= link.is_socket
    return link.register(doorbell.bells, EPOLL_CTL_DEL)


cdef void publish() noexcept:
    """Give every peer the current alert. The caller then looks again."""
    cdef uint32_t alert = load(&doorbell.background)
    if doorbell.listeners:
        alert |= LISTENING
    if doorbell.blocked:
        alert |= BLOCKED
    for link in links:
        (<Link>link).arm(alert)
    fence()


cdef int64_t answer(bint background) noexcept:
    """Silence a bell, and say when it was last rung, if that is known.

    Whoever rang it took the alert down, so it is put up again.
    """
    cdef int64_t rung_at = 0
    cdef epoll_event[EVENTS] events
    cdef eventfd_t kicks
    cdef int epoll = doorbell.bells.background if background else doorbell.bells.foreground
    cdef int i
    for i in range(epoll_wait(epoll, events, EVENTS, 0)):
        if events[i].data.ptr == NULL:
            eventfd_read(doorbell.kick, &kicks)
        else:
            (<Link>events[i].data.ptr).hush(background)
            rung_at = max(rung_at, (<Link>events[i].data.ptr).rung_at)
    doorbell.answered = True
    publish()
    return rung_at


cdef void look_at_sockets() noexcept:
    cdef epoll_event[EVENTS] events
    cdef int i
    if doorbell.sockets <= SOCKETS_READ_BLINDLY:
        for link in links:
            (<Link>link).signalled = True
    else:
        for i in range(epoll_wait(doorbell.bells.sockets, events, EVENTS, 0)):
            (<Link>events[i].data.ptr).signalled = True


cdef void depart() noexcept:
    """Control returns to the program: leave what remains to the background thread."""
    cdef uint32_t background = load(&doorbell.background)
    if not background:
        return  # it looks before it sleeps
    if doorbell.unattended and not background & BACKGROUND_ON_ANY:
        store(&doorbell.background, background | BACKGROUND_ON_ANY)
        doorbell.answered = True
        publish()
    if doorbell.answered:
        doorbell.answered = False
        for link in links:
            doorbell.work_left |= (<Link>link).ready()
    if doorbell.work_left:
        store(&doorbell.background, 0)
        eventfd_write(doorbell.kick, 1)
