#include "file_transfer.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "staging.h"

enum {
    LONGEST_CALL = 32 << 20, /* bytes in one system call on the program's own memory */
    PIECE = 1 << 20,         /* bytes that are packed, or whose runs are listed, at a time */
    MOST_RUNS = 512,         /* system calls for one piece */
    SIEVE = 4 << 20,         /* bytes in one read that takes the gaps too */
    CALL_COST = 4 << 10,     /* copying this many bytes takes as long as one more system call */
    SURELY_SIEVED = 64,      /* bytes read for each one wanted, up to which no runs are counted */
    BRIEF = 256 << 10,
};

/* These three count from the transfer's next byte. */
static int64_t position_of(const FileTransfer *t, int64_t byte) {
    return t->disp + typerep_displacement(t->filetype, t->offset + t->done + byte);
}

static int64_t span_of(const FileTransfer *t, int64_t size) {
    return position_of(t, size - 1) + 1 - position_of(t, 0);
}

static int64_t count_runs(const FileTransfer *t, int64_t size) {
    return typerep_runs(t->filetype, t->offset + t->done, size, NULL, NULL);
}

/* Returns the bytes moved, which are too few only after an error or at the end of the file. */
static int64_t move_run(FileTransfer *t, char *data, int64_t size, int64_t position) {
    int64_t done = 0;
    while (done < size) {
        ssize_t moved = t->writing ? pwrite(t->fd, data + done, size - done, position + done)
                                   : pread(t->fd, data + done, size - done, position + done);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) {
            t->error = moved < 0 ? errno : t->writing ? EIO : 0;
            break;
        }
        done += moved;
    }
    return done;
}

/* A direct read goes through shared memory, for two reasons. An NFS reply that is short leaves its
 * padding in the buffer, past the end of the file. And a direct read into private memory can end up
 * in the child's copy of a page, if the program forks meanwhile (open(2)). */
static bool needs_shared_stage(const FileTransfer *t) { return t->is_direct && !t->writing; }

static char *stage_new(FileTransfer *t, int64_t size) {
    char *stage = needs_shared_stage(t)
                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                      : malloc(size);
    if (stage && stage != MAP_FAILED) return stage;
    t->error = ENOMEM;
    return NULL;
}

static void stage_free(const FileTransfer *t, char *stage, int64_t size) {
    if (needs_shared_stage(t)) munmap(stage, size);
    else free(stage);
}

/* A write goes run by run: writing a sieve back would undo what others put in the gaps meanwhile.
 */
static bool move_runs(FileTransfer *t, int64_t size, int64_t runs, bool is_staged) {
    int64_t starts[MOST_RUNS], lengths[MOST_RUNS], moved = 0;
    memset(lengths, 0, runs * sizeof *lengths);
    typerep_runs(t->filetype, t->offset + t->done, size, starts, lengths);
    char *data = is_staged ? stage_new(t, size) : t->buffer.base + t->done;
    if (!data) return false;
    if (is_staged && t->writing) buffer_read(&t->buffer, t->done, data, size);
    if (buffer_has_failed(&t->buffer)) runs = 0; /* what it gave must not reach the file */
    for (int64_t run = 0, expected = 0; run < runs && moved == expected; run++) {
        moved += move_run(t, data + moved, lengths[run], t->disp + starts[run]);
        expected += lengths[run];
    }
    if (is_staged && !t->writing) buffer_write(&t->buffer, t->done, data, moved);
    if (is_staged) stage_free(t, data, size);
    t->done += moved;
    return moved == size;
}

static bool is_worth_sieving(const FileTransfer *t, int64_t size) {
    if (t->writing || !t->ascends) return false;
    int64_t span = span_of(t, size);
    return span > size &&
           (span <= SURELY_SIEVED * size || span <= 2 * CALL_COST * count_runs(t, size));
}

/* How many of the next `size` bytes of an ascending view lie below a position. */
static int64_t bytes_below(const FileTransfer *t, int64_t size, int64_t position) {
    if (position_of(t, size - 1) < position) return size;
    int64_t first = 0;
    while (first < size) {
        int64_t middle = (first + size) / 2;
        if (position_of(t, middle) < position) first = middle + 1;
        else size = middle;
    }
    return first;
}

static bool sieve(FileTransfer *t, int64_t size) {
    int64_t low = position_of(t, 0), span = span_of(t, size);
    char *stage = stage_new(t, span);
    if (!stage) return false;
    int64_t got = bytes_below(t, size, low + move_run(t, stage, span, low));
    Buffer target = buffer_slice(&t->buffer, t->done, got);
    Buffer wanted = {.base = (char *)((int64_t)stage - (low - t->disp)),
                     .nbytes = got,
                     .typerep = t->filetype,
                     .skipped = t->offset + t->done};
    if (got && !buffer_copy(&wanted, &target)) t->error = ENOMEM;
    stage_free(t, stage, span);
    t->done += got;
    return got == size && !t->error;
}

static bool move_piece(FileTransfer *t) {
    int64_t rest = t->buffer.nbytes - t->done, size = smaller(rest, PIECE), runs = 1;
    bool is_staged = !buffer_is_dense(&t->buffer) || needs_shared_stage(t);
    if (!rest) return true;
    if (typerep_is_gapless(t->filetype)) {
        size = smaller(rest, !is_staged ? LONGEST_CALL : t->is_direct ? SIEVE : PIECE);
        return !move_runs(t, size, runs, is_staged) || size == rest;
    }
    if (!t->writing && t->ascends) {
        if (span_of(t, size) > SIEVE) size = bytes_below(t, size, position_of(t, 0) + SIEVE);
        if (is_worth_sieving(t, size)) return !sieve(t, size) || size == rest;
    }
    /* It grows from a size that cannot have too many runs, so that counting costs little. */
    int64_t largest = size;
    size = smaller(largest, MOST_RUNS), runs = count_runs(t, size);
    for (int64_t more; size < largest; size = smaller(largest, 4 * size), runs = more)
        if ((more = count_runs(t, smaller(largest, 4 * size))) > MOST_RUNS) break;
    return !move_runs(t, size, runs, is_staged) || size == rest;
}

bool transfer_piece(FileTransfer *t) {
    if (!move_piece(t)) return false;
    if (!buffer_settle(&t->buffer)) t->error = EIO;
    return true;
}

bool transfer_has_gaps(const FileTransfer *t) {
    int64_t size = t->buffer.nbytes;
    return size && !typerep_is_gapless(t->filetype) && (!t->ascends || span_of(t, size) > size);
}

bool transfer_is_brief(const FileTransfer *t) {
    int64_t size = t->buffer.nbytes;
    if (size > BRIEF || !transfer_has_gaps(t)) return size <= BRIEF;
    if (is_worth_sieving(t, size)) return span_of(t, size) <= BRIEF;
    return !t->is_direct && size + CALL_COST * count_runs(t, size) <= BRIEF;
}
