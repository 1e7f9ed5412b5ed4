"""Builds the extension module, and installs daemon/ as mpiaiod. See also pyproject.toml."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O3", "-g0", "-fno-plt", "-fvisibility=hidden"]
FLAGS += ["-ffp-contract=off"]  # a fused multiply-add would give Arm other bits than x86
LINK_TIME_OPTIMIZATION = ["-flto=auto"]  # the core's files call each other for every message


def files(pattern):
    return sorted(str(path) for path in Path("mpiaio").rglob(pattern))


binding = Extension(
    "mpiaio._binding",
    ["mpiaio/_binding.pyx", *files("*.c")],
    include_dirs=[".", numpy.get_include()],
    extra_compile_args=FLAGS + LINK_TIME_OPTIMIZATION,
    extra_link_args=LINK_TIME_OPTIMIZATION,
    depends=files("*.h"),
)

setup(
    packages=[
        *find_packages(include=["mpiaio", "mpiaio.*"]),
        "mpiaiod",
        *(f"mpiaiod.{name}" for name in find_packages("daemon")),
    ],
    package_dir={"mpiaio": "mpiaio", "mpiaiod": "daemon"},
    package_data={"": ["py.typed", "*.pyi"]},
    ext_modules=cythonize(
        [binding],
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
            "binding": False,  # the interpreter has faster calls for plain builtins
        },
    ),
)
