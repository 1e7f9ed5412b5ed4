#include "interpreter.h"

#include <Python.h>
#include <pthread.h>

static _Thread_local struct {
    int depth;
    bool had_gil, is_new;
} thread;

static pthread_key_t kept_state;

static void *delete_thread_state(void *state) {
    if (!Py_IsInitialized()) return NULL;
    PyEval_RestoreThread(state);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
    return NULL;
}

/* A thread that is ending must not wait for the GIL, since whoever joins it may hold that. */
static void on_thread_exit(void *state) {
#ifdef Py_GIL_DISABLED
    delete_thread_state(state);
#else
    pthread_t deleter;
    if (!pthread_create(&deleter, NULL, delete_thread_state, state)) pthread_detach(deleter);
#endif
}

__attribute__((constructor)) static void make_key(void) {
    pthread_key_create(&kept_state, on_thread_exit);
}

bool python_enter(Entered *entered) {
    if (!Py_IsInitialized()) return false;
    if (!PyGILState_GetThisThreadState()) {
        /* Making a thread state for each call would cost 10 µs, so this one is never released. */
        PyGILState_Ensure();
        pthread_setspecific(kept_state, PyEval_SaveThread());
        thread.is_new = true;
    }
    entered->gil_state = PyGILState_Ensure();
    entered->outer_had_gil = thread.had_gil;
    thread.had_gil = entered->gil_state == PyGILState_LOCKED;
    thread.depth++;
    PyObject **error = (PyObject **)entered->error;
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    return true;
}

void python_leave(Entered *entered) {
    PyErr_Restore(entered->error[0], entered->error[1], entered->error[2]);
    thread.depth--;
    thread.had_gil = entered->outer_had_gil;
    PyGILState_Release(entered->gil_state);
}

bool python_is_entered(void) { return thread.depth; }

bool python_is_held(void) { return Py_IsInitialized() && PyGILState_Check(); }

bool python_was_held(void) { return thread.had_gil; }

bool python_thread_is_new(void) {
    bool is_new = thread.is_new;
    thread.is_new = false;
    return is_new;
}
