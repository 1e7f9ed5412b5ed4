"""The `mpi4py` package as mpiaio supplies it where the real one is not installed."""

import sys

from mpiaio.options import rc

__all__ = ["MPI"]  # noqa: F822 (the import hook supplies it)
__version__ = "4.1.2"  # the release whose interface mpiaio has

sys.modules[f"{__name__}.rc"] = rc  # type: ignore[assignment]


def get_config() -> dict[str, str]:
    """Return the settings of the MPI compilers, which mpi4py's wheels leave empty too."""
    return {}


def get_include() -> str:
    """Refuse: the headers are the real package's."""
    raise ImportError("compiling against mpi4py needs its headers: install mpi4py")
