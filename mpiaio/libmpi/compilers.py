"""mpiaio-cc, mpiaio-cxx and mpiaio-fort: a compiler, with the flags for libmpi."""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from mpiaio.libmpi import INCLUDE, LIB

_NOT_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}


def _fail(text: str) -> NoReturn:
    sys.exit(f"{Path(sys.argv[0]).name}: {text}")


def _compiler(variable: str, default: str) -> list[str]:
    return shlex.split(os.environ.get(variable, "")) or [default]


def _cannot_run(compiler: list[str], variable: str, error: OSError) -> NoReturn:
    _fail(f"cannot run {compiler[0]}: {error.strerror}. Install it, or name another in {variable}")


def _run(compiler: list[str], variable: str, flags: list[str], libraries: list[str]) -> NoReturn:
    arguments = [word for word in sys.argv[1:] if word != "-show"]
    shows = len(arguments) < len(sys.argv) - 1
    command = [*compiler, f"-I{INCLUDE}", *flags, *arguments]
    has_input = any(not word.startswith("-") or word == "-" for word in arguments)
    if (shows or has_input) and _NOT_LINKING.isdisjoint(arguments):
        # Unlike -Wl, -Xlinker does not cut a path at its commas.
        command += f"-L{LIB}", "-Xlinker", "-rpath", "-Xlinker", LIB, *libraries
    if shows:
        print(shlex.join(command))
        sys.exit()
    try:
        os.execvp(command[0], command)
    except OSError as error:
        _cannot_run(compiler, variable, error)


def _module_directory(compiler: list[str], version: bytes) -> Path:
    """Where mpi.mod is. Such a file belongs to one compiler, so each makes its own on first use."""
    source = Path(INCLUDE, "mpi.f90")
    key = hashlib.sha256(repr((compiler, version)).encode() + source.read_bytes()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mpiaio")
    directory = cache / f"fortran-{key[:16]}"
    if not (directory / "mpi.mod").exists():
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as scratch:  # `make -j` runs several
            if subprocess.run([*compiler, "-c", source], cwd=scratch, stdout=sys.stderr).returncode:
                _fail(f"{compiler[0]} cannot compile {source}")
            os.replace(Path(scratch, "mpi.mod"), directory / "mpi.mod")
    return directory


def c() -> NoReturn:
    _run(_compiler("MPIAIO_CC", "cc"), "MPIAIO_CC", [], ["-lmpi"])


def cxx() -> NoReturn:
    _run(_compiler("MPIAIO_CXX", "c++"), "MPIAIO_CXX", [], ["-lmpi"])


def fortran() -> NoReturn:
    compiler = _compiler("MPIAIO_FC", "gfortran")
    try:
        version = subprocess.run([*compiler, "--version"], capture_output=True).stdout
    except OSError as error:
        _cannot_run(compiler, "MPIAIO_FC", error)
    try:
        modules = _module_directory(compiler, version)
    except OSError as error:
        _fail(f"cannot make the module `mpi`: {error}. XDG_CACHE_HOME says where it goes")
    _run(compiler, "MPIAIO_FC", [f"-I{modules}"], ["-lmpifort", "-lmpi"])
