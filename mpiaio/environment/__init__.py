"""The start and the end of MPI in a program, inquiry, timers and sessions."""
