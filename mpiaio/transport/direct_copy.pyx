"""One copy by the kernel, from the sender's buffer to the receiver's, with both cores at work.

The receiver copies the first part, and invites the sender to copy the rest. If the sender has
not come by then, the receiver copies that too. Once the receiver has left `was_helped`, the sender
writes nothing more, so a cancelled receive needs no care.
"""

import os

from libc.errno cimport ENOSYS, EPERM, ESRCH, errno
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport strchr, strrchr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, read, usleep

from mpiaio.datatypes.region cimport Region
from mpiaio.transport.system cimport (
    SYS_gettid, SYS_tgkill, exchange_if, fence, load, nanoseconds, process_vm_readv,
    process_vm_writev, relax, store, syscall,
)

cdef enum:  # stages; any other value is TAKEN plus the id of the thread that copies
    CLOSED
    OPEN
    COPIED
    TAKEN

cdef enum:  # in nanoseconds
    PATIENCE = 50_000  # and half of one for each byte, before the receiver asks why the sender is late
    FRESH = 100_000_000  # within which a dead receiver's pid will not be another's

# Not so without a /proc, or with that of another pid namespace.
cdef bint sees_thread_states = os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


cdef bint copy_from(int* pid, const Loan* loan, char* into, int64_t start, int64_t end) noexcept:
    """Copy part of a loan. Clears `pid` if Yama or a container's filter forbids it."""
    cdef uint64_t token = 0
    cdef iovec[2] here, there
    here[0] = iovec(into + start, end - start)
    there[0] = iovec(<char*>loan.address + start, end - start)
    # The lender clears the token before it reuses the memory, and the kernel reads in order.
    here[1] = iovec(&token, sizeof(token))
    there[1] = iovec(<void*>loan.token_address, sizeof(token))
    cdef ssize_t count = process_vm_readv(pid[0], here, 2, there, 2, 0)
    if count < 0 and errno in (EPERM, ENOSYS):
        pid[0] = 0
    return count == end - start + <ssize_t>sizeof(token) and token == loan.token


cdef bint invite(
    Invitation* invitation, uint32_t id, char* into, int64_t start, int64_t end
) noexcept:
    """False if the sender cannot help, or is still stopped in the midst of an earlier part."""
    if load(&invitation.stage) >= TAKEN or invitation.refused or not sees_thread_states:
        return False
    invitation.id, invitation.offset, invitation.made_at = id, start, nanoseconds()
    invitation.target = iovec(into + start, end - start)
    store(&invitation.stage, OPEN)
    return True


cdef bint was_helped(Invitation* invitation, int pid) noexcept:
    """Close the invitation, and wait for a sender that has taken it up."""
    if is_open(invitation) and exchange_if(&invitation.stage, OPEN, CLOSED):
        return False
    cdef int64_t deadline = nanoseconds() + PATIENCE + invitation.target.iov_len // 2
    while load(&invitation.stage) >= TAKEN and nanoseconds() < deadline:
        relax()
    cdef uint32_t stage = load(&invitation.stage)
    if stage >= TAKEN:
        # The kernel reads the target from here, so a call that has yet to begin copies nothing.
        invitation.target.iov_len = 0
        fence()
    while stage >= TAKEN and not is_halted(pid, stage - TAKEN):
        usleep(min((nanoseconds() - deadline) // 8000, 10_000))  # a cgroup may have frozen it
        stage = load(&invitation.stage)
    return stage == COPIED


cdef bint is_halted(int pid, int thread) noexcept:
    """Is the thread known to be stopped or dead? It cannot be either in the midst of a copy."""
    cdef char[128] text
    if syscall(SYS_tgkill, pid, thread, 0) < 0 and errno == ESRCH:
        return True
    snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", pid, thread)
    cdef int file = open(text, O_RDONLY | O_CLOEXEC)
    if file < 0:
        return False
    text[max(read(file, text, sizeof(text) - 1), 0)] = 0
    close(file)
    cdef const char* name_end = strrchr(text, c")")
    return name_end != NULL and strchr("TtZX", name_end[2]) != NULL


cdef bint is_open(const Invitation* invitation) noexcept:
    return load(&invitation.stage) == OPEN


cdef bint help_receiver(Invitation* invitation, int pid, Sink sender) noexcept:
    """Take up an invitation. False if the receiver has closed it."""
    if not exchange_if(&invitation.stage, OPEN, TAKEN + syscall(SYS_gettid)):
        return False
    cdef Region lent = sender.lent(invitation.id)
    cdef int64_t offset = invitation.offset
    cdef bint copied = False
    cdef iovec source
    cdef ssize_t count
    if lent is not None and 0 <= nanoseconds() - invitation.made_at < FRESH:
        source = iovec(lent.base + offset, lent.nbytes - offset)
        count = process_vm_writev(pid, &source, 1, &invitation.target, 1, 0)
        invitation.refused = count < 0 and errno in (EPERM, ENOSYS)
        copied, invitation.copied_at = count == lent.nbytes - offset, nanoseconds()
    store(&invitation.stage, COPIED if copied else CLOSED)
    return True
