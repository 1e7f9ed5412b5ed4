"""MPI-IO.

Importing `api` loads only the public classes. What does the work is loaded by the first `Open`.
"""
