# C11 atomics, and the few system calls that Cython does not declare.

from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from * nogil:
    """
    #include <stdatomic.h>
    #include <time.h>
    #define mpiaio_atomic(p) ((_Atomic __typeof__(*(p))*) (p))
    #define mpiaio_load(p) atomic_load_explicit(mpiaio_atomic(p), memory_order_acquire)
    #define mpiaio_store(p, v) atomic_store_explicit(mpiaio_atomic(p), v, memory_order_release)
    #define mpiaio_clear(p, bits) atomic_fetch_and(mpiaio_atomic(p), ~(bits))
    #define mpiaio_swap(p, old, v) \\
        atomic_compare_exchange_strong(mpiaio_atomic(p), &(uint32_t){old}, v)
    #define mpiaio_fence() atomic_thread_fence(memory_order_seq_cst)
    #if defined(__x86_64__)
    #define mpiaio_relax() __builtin_ia32_pause()
    #else
    #define mpiaio_relax() __asm__ __volatile__("yield")
    #endif
    static inline int64_t mpiaio_now(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
    }
    """
    uint32_t load "mpiaio_load" (const uint32_t*)
    void store "mpiaio_store" (uint32_t*, uint32_t)
    uint32_t clear_bits "mpiaio_clear" (uint32_t*, uint32_t)
    bint exchange_if "mpiaio_swap" (uint32_t*, uint32_t old, uint32_t new)
    void fence "mpiaio_fence" ()
    void prefetch "__builtin_prefetch" (const void*)
    void relax "mpiaio_relax" ()
    int64_t nanoseconds "mpiaio_now" ()


cdef extern from "<sys/socket.h>" nogil:
    enum: MSG_DONTWAIT, MSG_NOSIGNAL
    struct iovec:
        void* iov_base
        size_t iov_len
    struct msghdr:
        iovec* msg_iov
        size_t msg_iovlen
    ssize_t send(int, const void*, size_t, int)
    ssize_t sendmsg(int, const msghdr*, int)
    ssize_t recv(int, void*, size_t, int)


cdef extern from "<sys/uio.h>" nogil:
    ssize_t process_vm_readv(int, iovec*, unsigned long, iovec*, unsigned long, unsigned long)
    ssize_t process_vm_writev(int, iovec*, unsigned long, iovec*, unsigned long, unsigned long)


cdef extern from "<sys/epoll.h>" nogil:
    enum: EPOLLIN, EPOLLOUT, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD
    ctypedef union epoll_data_t:
        void* ptr
    struct epoll_event:
        uint32_t events
        epoll_data_t data
    int epoll_create1(int)
    int epoll_ctl(int, int, int, epoll_event*)
    int epoll_wait(int, epoll_event*, int, int)


cdef extern from "<sys/eventfd.h>" nogil:
    enum: EFD_CLOEXEC, EFD_NONBLOCK
    ctypedef uint64_t eventfd_t
    int eventfd(unsigned int, int)
    int eventfd_read(int, eventfd_t*)
    int eventfd_write(int, eventfd_t)


cdef extern from "<poll.h>" nogil:
    enum: POLLIN
    struct timespec:
        long tv_sec
        long tv_nsec
    struct pollfd:
        int fd
        short events
        short revents
    int ppoll(pollfd*, unsigned long, const timespec*, const void*)


cdef extern from "<sys/syscall.h>" nogil:
    enum: SYS_gettid, SYS_memfd_create, SYS_tgkill


cdef extern from "<linux/memfd.h>" nogil:
    enum: MFD_CLOEXEC


cdef extern from "<unistd.h>" nogil:
    long syscall(long, ...)


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef extern from "Python.h":
    object raise_errno "PyErr_SetFromErrno" (object)


cdef inline int checked(int result) except -1:
    if result < 0:
        raise_errno(OSError)
    return result


cdef inline int watch(int epoll, int action, int fd, uint32_t events, void* owner) except -1:
    cdef epoll_event event
    event.events = events
    event.data.ptr = owner
    return checked(epoll_ctl(epoll, action, fd, &event))
