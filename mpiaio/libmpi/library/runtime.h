/* libmpi's way to the runtime. The library has no Python symbol: it finds them when it needs them.
 */
#pragma once
#include "../call.h"

#define EXPORTED __attribute__((visibility("default")))

typedef struct ThreadState {
    int depth; /* of the calls that it is in */
    /* Where libmpifort's caller is, since the return address is libmpifort's own. */
    const void *fortran_site;
} ThreadState;

EXPORTED extern _Thread_local ThreadState mpiaio_thread_state;

/* What a call does if the runtime is not there. Any other starts it, or fails once it has ended. */
typedef enum {
    NEEDS_RUNTIME,
    FREES, /* destructors do that late, so it succeeds after the end */
    ASKS,  /* MPI_Initialized and MPI_Finalized: false before the start, and true after the end */
} Need;

int enter(EntryPoint *entry, Need need, const int64_t *words, const void *site);

/* ---- python.c ---- */

/* Join this process's Python, or start one. This ends the process with a message if it cannot.
 * NULL if the interpreter has ended; or without `may_start`, if `mpiaio.MPI` is not loaded. */
HandlerFinder attach_to_python(bool may_start);
bool started_python(void); /* in this very process, not in one that it was forked from */

__attribute__((noreturn, format(printf, 1, 2))) void refuse(const char *format, ...);
