"""Building C and Fortran programs for tests."""

import ctypes.util
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

from launching import BIN
from mpi_checks import unavailable

C_PROLOGUE = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define CHECK(condition) \\
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\\n", __LINE__, #condition), exit(1)))
#define WORLD MPI_COMM_WORLD
static int rank, size;
"""


def need(program):
    """Skip the test without it. CI has them all."""
    if not shutil.which(program):
        unavailable(f"it needs {program}: see .ci/install-packages")


def need_libpython():
    """A compiled program loads it from its Python's prefix, or else from the loader's path."""
    name = f"python{sysconfig.get_config_var('LDVERSION')}"
    beside = Path(sys.executable).resolve().parents[1] / "lib" / f"lib{name}.so.1.0"
    if not (beside.exists() or ctypes.util.find_library(name)):
        unavailable(f"it needs Python's shared library, lib{name}")


def in_main(body, before=""):
    """A C program that runs `body` between MPI's start and end, with `rank` and `size` set."""
    return f"""{C_PROLOGUE}{textwrap.dedent(before)}
int main(int argc, char **argv) {{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
{textwrap.dedent(body)}
    return MPI_Finalize();
}}
"""


def compile_file(source, output, *flags):
    """With the wrapper for the file's language."""
    need_libpython()
    wrapper = {".c": "mpiaio-cc", ".cc": "mpiaio-cxx"}.get(source.suffix, "mpiaio-fort")
    if wrapper != "mpiaio-cc":
        need("c++" if wrapper == "mpiaio-cxx" else "gfortran")
    command = [BIN / wrapper, "-g", source, "-o", output, *flags]
    result = subprocess.run(command, cwd=output.parent, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return output


def compile_text(folder, text, *flags, name="program.c"):
    source = folder / name
    source.write_text(textwrap.dedent(text))
    return compile_file(source, source.with_suffix(".so" if "-shared" in flags else ""), *flags)
