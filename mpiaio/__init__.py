"""An MPI runtime for Python, built on asyncio.

Importing this package starts nothing: `from mpiaio import MPI` joins the job.
"""

from mpiaio.options import rc

TYPE_CHECKING = False  # spares the import of `typing`
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any, TypeVar

    _T = TypeVar("_T")

__all__ = ["__version__", "rc", "replace_mpi4py", "run"]
__version__ = "0.1.0"


def run(main: "Coroutine[Any, Any, _T]", *, debug: bool | None = None) -> "_T":
    """Run a coroutine on a new uvloop and return its result, as `asyncio.run` does."""
    from mpiaio.late_import import prepare_for_uvloop

    prepare_for_uvloop()
    import uvloop

    return uvloop.run(main, debug=debug)


def replace_mpi4py() -> None:
    """Make `from mpi4py import MPI` give mpiaio's, here and in the processes started from here.

    Raises:
        RuntimeError: If the real `mpi4py.MPI` is loaded already.
    """
    from mpiaio.dropin import hook

    hook.install()
    hook.pass_on_to_children()
