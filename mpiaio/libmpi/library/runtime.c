/* The path of every call, and the ends of the process. */
#include "runtime.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi.h"

_Thread_local ThreadState mpiaio_thread_state;

static HandlerFinder find_handler;
static int exit_status = EXIT_FAILURE;

/* ---- The data of MPICH's ABI ---- */

static int no_weights, empty_weights;
EXPORTED int *const MPI_UNWEIGHTED = &no_weights;
EXPORTED int *const MPI_WEIGHTS_EMPTY = &empty_weights;
EXPORTED MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE; /* libmpifort sets these */

/* The macro MPI_DUP_FN and its kin. */
EXPORTED int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *extra_state, void *value, void *copy,
                         int *flag) {
    (void)comm, (void)keyval, (void)extra_state;
    *(void **)copy = value, *flag = 1;
    return MPI_SUCCESS;
}

/* ---- Other MPI libraries ---- */

void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("mpiaio: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

static void refuse_library(const char *name) {
    refuse("this program uses %s, and mpiaio stands in only for MPICH's libmpi.so.12: build it "
           "with mpiaio-cc or for MPICH, or use that library's own launcher",
           name);
}

/* Under mpiaio's launcher, another library would make each rank a world of one. */
__attribute__((constructor)) static void refuse_library_ahead(void) {
    Dl_info first, ours;
    if (getenv("MPIAIO_JOIN") && dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &first) &&
        dladdr(&find_handler, &ours) && first.dli_fbase != ours.dli_fbase)
        refuse_library(first.dli_fname);
}

/* Code that was loaded later for one of these calls this library, with handles of another kind. */
static void refuse_library_behind(void) {
    static const char *const OTHERS[] = {"libmpi.so.40", "libmpi_abi.so.0", "libmpi_abi.so.1"};
    for (size_t index = 0; index < sizeof OTHERS / sizeof *OTHERS; index++)
        if (dlopen(OTHERS[index], RTLD_LAZY | RTLD_NOLOAD)) refuse_library(OTHERS[index]);
}

/* ---- Calls ---- */

static void note_exit_status(int status, void *unused) { (void)unused, exit_status = status; }

__attribute__((cold)) static CallHandler first_call(EntryPoint *entry, Need need) {
    HandlerFinder finder = __atomic_load_n(&find_handler, __ATOMIC_ACQUIRE);
    if (!finder) {
        if (!(finder = attach_to_python(need != ASKS))) return NULL;
        refuse_library_behind();
        if (!__atomic_exchange_n(&find_handler, finder, __ATOMIC_ACQ_REL) && started_python())
            on_exit(note_exit_status, NULL);
    }
    CallHandler handler = finder(entry->name);
    __atomic_store_n(&entry->handler, handler, __ATOMIC_RELEASE);
    return handler;
}

__attribute__((cold)) static int without_runtime(Need need, const int64_t *words) {
    if (need == NEEDS_RUNTIME) return MPI_ERR_OTHER;
    if (need == FREES) return MPI_SUCCESS;
    if (!words[0]) return MPI_ERR_ARG;
    *(int *)words[0] = __atomic_load_n(&find_handler, __ATOMIC_ACQUIRE) != NULL;
    return MPI_SUCCESS;
}

int enter(EntryPoint *entry, Need need, const int64_t *words, const void *site) {
    CallHandler handler = __atomic_load_n(&entry->handler, __ATOMIC_ACQUIRE);
    if (!handler && !(handler = first_call(entry, need))) return without_runtime(need, words);
    ThreadState *thread = &mpiaio_thread_state;
    __asm__("" : "+r"(thread)); /* or GCC would look the address up again for each use */
    CompiledCall call = {entry, words, thread->fortran_site ?: site};
    thread->fortran_site = NULL;
    thread->depth++;
    int code = handler(&call);
    thread->depth--;
    return code == INTERPRETER_HAS_ENDED ? without_runtime(need, words) : code;
}

/* A rank leaves its job at exit, as a Python rank does. A library's destructor runs after the
 * program's own exit handlers and destructors, which may still call MPI. It does nothing if the
 * exit has interrupted a call, as from a signal handler, since that call may hold locks. */
__attribute__((destructor)) static void leave_job(void) {
    static EntryPoint at_exit = {.name = "at_exit"};
    if (find_handler && started_python() && !(exit_status & 0xFF) && !mpiaio_thread_state.depth &&
        enter(&at_exit, FREES, NULL, NULL) != MPI_SUCCESS) {
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
}
