"""Run by every Python under mpiaio-launch, which puts this directory on PYTHONPATH.

With `--mpi4py` it installs the drop-in. Without, the real mpi4py runs over mpiaio's libmpi. Where
that is not installed, this stops a program that imports it, whose ranks might each go on alone.
That Python may not have mpiaio, and must start quickly.
"""

import os
import sys

_ADVICE = (
    "this program imports mpi4py, which is not installed: add --mpi4py to mpiaio-launch, "
    "or call mpiaio.replace_mpi4py() first"
)


class _Refusal:
    """A finder and loader. It refuses on loading, so that merely looking is harmless."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self.reason = name, reason

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != self.name or "mpiaio.dropin.hook" in sys.modules:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        if "mpiaio" in sys.modules:  # the program is mpiaio's own, and may do without mpi4py
            raise ImportError(self.reason, name=self.name)
        # Many programs catch an ImportError and run on alone.
        raise SystemExit("mpiaio: " + self.reason)

    def exec_module(self, module: object) -> None:
        """Never reached, but a loader must have it."""


def _handle_mpi4py() -> None:
    if os.environ.get("MPIAIO_MPI4PY") != "1":
        sys.meta_path.append(_Refusal("mpi4py", _ADVICE))  # type: ignore[arg-type]
        return
    try:
        from mpiaio.dropin import hook
    except ImportError:
        reason = "--mpi4py needs mpiaio to be installed for " + sys.executable
        sys.meta_path.insert(0, _Refusal("mpi4py", reason))  # type: ignore[arg-type]
    else:
        hook.install()


def _run_hidden_sitecustomize() -> None:
    """Give way to the module of the same name that this one hides, if there is one."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _handle_mpi4py()
    _run_hidden_sitecustomize()
