"""Installing the wrappers that `--wrap` or MPIAIO_WRAP names."""

import os
import pkgutil
import sys

from mpiaio import errors
from mpiaio.profiling.wrappers import install


def install_named(names: str) -> None:
    """Each of the comma-separated names is `module:object`. The first is the outermost."""
    for name in reversed([name.strip() for name in names.split(",") if name.strip()]):
        sys.path.append(os.getcwd())  # a script's path has only the script's own directory
        try:
            install(pkgutil.resolve_name(name))
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            detail = f"cannot install the wrapper {name!r}, given as module:object: {error}"
            raise errors.MPIError(errors.ERR_ARG, detail) from error
        finally:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(os.getcwd())]
