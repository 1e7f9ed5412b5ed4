#include "cma.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The stages of a CopyRequest. While the sender copies, it is TAKEN plus that thread's id. */
enum { CLOSED, OPEN, COPIED, TAKEN };

enum {
    /* The receiver spins for this many nanoseconds, and half of one for each byte. Then it looks
     * whether the sender is stopped or dead. */
    SPIN_LIMIT = 50000,
    /* A sender ignores a request that is older than this many nanoseconds. The receiver may have
     * died since, and its pid may belong to another process. */
    FRESH = 100000000,
};

static bool change_stage(CopyRequest *request, uint32_t from, uint32_t to) {
    return load_acquire(&request->stage) == from &&
           __atomic_compare_exchange_n(&request->stage, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

bool cma_can_cooperate(void) {
    char name[16] = "";
    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}

static bool read_remote(int *pid, void *into, uint64_t address, int64_t size) {
    struct iovec here = {into, size}, there = {(void *)address, size};
    ssize_t count = process_vm_readv(*pid, &here, 1, &there, 1, 0);
    if (count < 0 && (errno == EPERM || errno == ENOSYS)) *pid = 0;
    return count == size;
}

/* The sender clears the token, and fences, before it reuses the memory. So the bytes are right if
 * the token is read after them. That takes a second system call: the kernel puts no fence between
 * the parts of one, and Arm may reorder their loads. */
bool cma_read(int *pid, const RemoteBuffer *from, char *into, int64_t start, int64_t end) {
    if (!read_remote(pid, into + start, from->address + start, end - start)) return false;
    if (!from->token_address) return true;
    uint64_t token;
    full_fence();
    return read_remote(pid, &token, from->token_address, sizeof token) && token == from->token;
}

bool cma_ask(CopyRequest *request, uint32_t id, char *into, int64_t start, int64_t end) {
    if (load_acquire(&request->stage) >= TAKEN || request->refused) return false;
    request->id = id, request->offset = start, request->made_at = nanoseconds();
    request->target = (struct iovec){into + start, end - start};
    store_release(&request->stage, OPEN);
    return true;
}

/* Whether the thread is known to be stopped or dead. It cannot be either in the midst of a copy. */
static bool is_halted(int pid, int thread) {
    if (syscall(SYS_tgkill, pid, thread, 0) < 0 && errno == ESRCH) return true;
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", pid, thread);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    text[larger(read(file, text, sizeof text - 1), 0)] = 0;
    close(file);
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && strchr("TtZX", name_end[2]);
}

bool cma_was_helped(CopyRequest *request, int pid) {
    if (change_stage(request, OPEN, CLOSED)) return false;
    int64_t deadline = nanoseconds() + SPIN_LIMIT + request->target.iov_len / 2;
    while (load_acquire(&request->stage) >= TAKEN && nanoseconds() < deadline) cpu_relax();
    uint32_t stage = load_acquire(&request->stage);
    if (stage >= TAKEN) {
        /* The kernel reads the target from here, so a call that has yet to begin copies nothing. */
        request->target.iov_len = 0;
        full_fence();
    }
    for (; stage >= TAKEN && !is_halted(pid, stage - TAKEN); stage = load_acquire(&request->stage))
        usleep(smaller((nanoseconds() - deadline) / 8000, 10000)); /* a cgroup may have frozen it */
    return stage == COPIED;
}

bool cma_help(CopyRequest *request, int pid, Link *link) {
    if (load_acquire(&request->stage) != OPEN ||
        !change_stage(request, OPEN, TAKEN + syscall(SYS_gettid)))
        return false;
    const Buffer *exposed = link_exposed_buffer(link, request->id);
    int64_t age = nanoseconds() - request->made_at;
    bool copied = false;
    if (exposed && 0 <= age && age < FRESH) {
        struct iovec source = {exposed->base + request->offset, exposed->nbytes - request->offset};
        ssize_t count = process_vm_writev(pid, &source, 1, &request->target, 1, 0);
        request->refused = count < 0 && (errno == EPERM || errno == ENOSYS);
        request->copied_at = nanoseconds();
        copied = count == (ssize_t)source.iov_len;
    }
    store_release(&request->stage, copied ? COPIED : CLOSED);
    return true;
}
