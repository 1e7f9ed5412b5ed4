"""Running programs that were written for mpi4py."""
