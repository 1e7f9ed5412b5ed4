/* Entering Python from a thread of a C or Fortran program. */
#pragma once
#include <stdbool.h>

typedef struct Entered {
    int gil_state;
    bool outer_had_gil;
    void *error[3]; /* the exception that was being raised, as when a destructor calls MPI */
} Entered;

/* Take the GIL. False once the interpreter has ended. */
bool python_enter(Entered *entered);
void python_leave(Entered *entered);

bool python_is_entered(void); /* by this thread */
/* Whether this thread has the GIL, as an extension module may when it calls MPI. */
bool python_is_held(void);
/* Whether it had the GIL when it made the call that it is in. Its callbacks then count on that. */
bool python_was_held(void);
/* True once for each thread that Python did not start. */
bool python_thread_is_new(void);
