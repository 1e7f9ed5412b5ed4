"""The start of the programs that the file tests launch."""

PRELUDE = """
        import os, sys, time
        import numpy as np
        from mpiaio import MPI
        comm = MPI.COMM_WORLD
        file = MPI.File.Open(comm, "data", MPI.MODE_RDWR | MPI.MODE_CREATE)
"""
