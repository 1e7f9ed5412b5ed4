"""Modules that take too long to import at the start: uvloop, and those that a program may load."""

import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def prepare_for_uvloop() -> None:
    """Load the module of `ThreadPoolExecutor`, which uvloop imports, perhaps only at the exit.

    That module registers a hook that joins its pools at exit. `threading` refuses such hooks once
    it has run them, which is before the `atexit` callbacks. uvloop does not need the hook then.
    """
    if "concurrent.futures.thread" not in sys.modules:
        flags = vars(threading)
        was_shutting_down = flags["_SHUTTING_DOWN"]
        flags["_SHUTTING_DOWN"] = False
        try:
            import concurrent.futures.thread  # noqa: F401
        finally:
            flags["_SHUTTING_DOWN"] |= was_shutting_down


def after_import(name: str, adapt: Callable[[ModuleType], object]) -> None:
    """Call back with a module of the standard library: now if it is loaded, or else once it is."""
    if name in sys.modules:
        adapt(sys.modules[name])
        return

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            adapt(module)

    class Finder:
        @staticmethod
        def find_spec(wanted: str, path: object = None, target: object = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name) if wanted == name else None
            if spec is not None and type(spec.loader) is SourceFileLoader:
                spec.loader = Loader(name, spec.loader.path)
            return spec

    sys.meta_path.insert(0, Finder)
