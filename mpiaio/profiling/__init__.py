"""The profiling layer: wrappers round every MPI call, and the tools that are built on them."""

from mpiaio.profiling.wrappers import Call, Wrapper, install

__all__ = ["Call", "Wrapper", "install"]
