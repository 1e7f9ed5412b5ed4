"""A `concurrent.futures.Executor` whose workers are MPI processes. Importing it starts MPI."""

from mpiaio.futures.future import Future, WorkerDied
from mpiaio.futures.pool import Pool

__all__ = ["Future", "Pool", "WorkerDied"]
