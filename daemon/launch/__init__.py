"""The `mpiaio-launch` command, which decides everything that concerns a whole job."""

from mpiaiod.launch.command import main

__all__ = ["main"]
