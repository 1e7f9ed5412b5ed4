"""What MPI's objects share: handles, attributes, info and error handlers."""
