/* Preloaded into a rank, it lists, shortens and interrupts the calls of pread and pwrite. */
#include <signal.h>
#include <sys/syscall.h>
#include <sys/types.h>

long syscall(long number, ...);

long longest = 1L << 40;  /* bytes that one call moves at most */
long calls, sizes[1000];  /* of the calls so far */
long last_thread;         /* that made one */
long signal_at_call = -1; /* this one raises SIGINT */

static ssize_t watch(long number, int fd, const void *data, size_t size, off_t position) {
    if (calls == signal_at_call) raise(SIGINT);
    sizes[calls++ % 1000] = size;
    last_thread = syscall(SYS_gettid);
    return syscall(number, fd, data, (long)size < longest ? (long)size : longest, position);
}

ssize_t pread(int fd, void *data, size_t size, off_t position) {
    return watch(SYS_pread64, fd, data, size, position);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t position) {
    return watch(SYS_pwrite64, fd, data, size, position);
}

ssize_t pread64(int, void *, size_t, off_t) __attribute__((alias("pread")));
ssize_t pwrite64(int, const void *, size_t, off_t) __attribute__((alias("pwrite")));
