"""What `mpiaio bench` measures. The same code runs on mpi4py, for comparison."""
