"""The import hooks that put `mpiaio.MPI` in the place of `mpi4py.MPI`.

They are installed as Python starts, so this module imports next to nothing.
"""

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader

from mpiaio.dropin import linkage
from mpiaio.options import Rc, rc

_HERE = os.path.dirname(__file__)
_WORDS = {"1": True, "y": True, "on": True, "yes": True, "true": True}
_WORDS |= {"0": False, "n": False, "off": False, "no": False, "false": False}


def _adopt_options() -> None:
    """Take over `mpi4py.rc`, and the environment variables that override it."""
    theirs = vars(sys.modules["mpi4py"].rc)
    for name in Rc.__annotations__:
        text = os.environ.get(f"MPI4PY_RC_{name.upper()}", "").lower()
        if text:
            rc(**{name: _WORDS.get(text, text)})
        elif name in theirs:
            rc(**{name: theirs[name]})


def _end_job_if_a_thread_loses_a_peer() -> None:
    """mpi4py code counts on a death ending the job: `MPIPoolExecutor` would wait for ever."""
    import threading

    from mpiaio import errors
    from mpiaio.runtime import process

    previous = threading.excepthook

    def any_peer_died() -> bool:
        return any(peer.died for peer in process.connections().address_vector.known())

    def hook(failure: threading.ExceptHookArgs) -> None:
        previous(failure)
        error = failure.exc_value
        lost = isinstance(error, errors.MPIError) and error.error_class == errors.ERR_PROC_FAILED
        # A daemon thread may well be left listening to a rank that has finished.
        is_daemon = failure.thread and failure.thread.daemon
        if lost and (not is_daemon or any_peer_died()):
            process.abort(1)

    threading.excepthook = hook


def _suit_extensions() -> None:
    """What compiled code expects of mpi4py, and of the MPICH under it."""
    import warnings

    from mpiaio import MPI
    from mpiaio._binding import has_compiled_callers
    from mpiaio.comm import contexts
    from mpiaio.environment import lifecycle
    from mpiaio.objects.errhandler import first_handler

    contexts.synchronize_for_python = True
    for value in vars(MPI).values():
        if isinstance(value, type) and issubclass(value, MPI.Comm):
            value.__module__ = "mpi4py.MPI"  # petsc4py knows a communicator by this
    # The classes begin as mpi4py's do, and Cython warns of the fields that follow.
    warnings.filterwarnings("ignore", r"mpi4py\.MPI\.\w+ size changed", RuntimeWarning)
    if not MPI.Is_initialized():  # an extension may have had libmpi load the module
        lifecycle.initialize_as_configured()
    elif has_compiled_callers():  # or even start MPI, which made errors fatal
        MPI.COMM_WORLD._state.errhandler = MPI.COMM_SELF._state.errhandler = first_handler()


class _Replacement:
    """Finds and loads `mpi4py.MPI`."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls) if name == "mpi4py.MPI" else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Python's blank module will do, until `exec_module` swaps it."""

    @staticmethod
    def exec_module(module: object) -> None:
        _adopt_options()
        from mpiaio import MPI

        sys.modules["mpi4py.MPI"] = MPI
        _suit_extensions()
        _end_job_if_a_thread_loses_a_peer()


class _ExtensionCheck:
    """Stands just before the finder of files, and refuses extensions that need another MPI."""

    @staticmethod
    def find_spec(name: str, path: list[str] | None = None, target: None = None) -> object:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and type(spec.loader) is ExtensionFileLoader:
            spec.loader = _CheckedLoader(name, spec.loader.path)
        return spec


class _CheckedLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec):  # type: ignore[no-untyped-def]
        library = linkage.foreign_library_of(self.path)
        if library is not None:
            problem = f"{spec.name} is linked to {library}"
            raise ImportError(f"{problem}. {linkage.ONLY_MPICH}", name=spec.name, path=self.path)
        return super().create_module(spec)


class _StandIn:
    """Comes last, and supplies the `mpi4py` package where none is installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "mpi4py":
            return None
        origin = os.path.join(_HERE, "stand_in.py")
        return ModuleSpec(name, SourceFileLoader(name, origin), origin=origin, is_package=True)


def install() -> None:
    finders: list[object] = sys.meta_path  # type: ignore[assignment]
    if _Replacement in finders:
        return
    if sys.modules.get("mpi4py.MPI") is not None:
        raise RuntimeError("mpi4py.MPI is loaded already: call mpiaio.replace_mpi4py() earlier")
    linkage.load_libmpi()
    finders.insert(finders.index(PathFinder), _ExtensionCheck)
    finders.insert(0, _Replacement)
    finders.append(_StandIn)


def pass_on_to_children() -> None:
    """Set the environment that `mpiaio-launch --mpi4py` would have set."""
    site = os.path.join(_HERE, "site")
    others = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([site, *others]))
    os.environ["MPIAIO_MPI4PY"] = "1"
