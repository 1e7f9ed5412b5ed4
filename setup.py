"""Builds the extension module and libmpi, and installs daemon/ as mpiaiod."""

import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

from mpiaio.libmpi.generate.build import build as build_libmpi

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O3", "-g0", "-fno-plt", "-fvisibility=hidden"]
FLAGS += ["-ffp-contract=off"]  # a fused multiply-add would give Arm other bits than x86
LINK_TIME_OPTIMIZATION = ["-flto=auto"]  # the core's files call each other for every message


def files(pattern):
    """Those of the extension module."""
    paths = Path("mpiaio").rglob(pattern)
    return sorted(str(path) for path in paths if {"library", "built"}.isdisjoint(path.parts))


binding = Extension(
    "mpiaio._binding",
    ["mpiaio/_binding.pyx", *files("*.c")],
    include_dirs=[".", numpy.get_include()],
    extra_compile_args=FLAGS + LINK_TIME_OPTIMIZATION,
    extra_link_args=LINK_TIME_OPTIMIZATION,
    libraries=["dl"],
    depends=files("*.h"),
)


class BuildWithLibmpi(build_ext):
    def run(self):
        built = Path(self.get_ext_fullpath(binding.name)).with_name("libmpi") / "built"
        compiler = os.environ.get("CC") or sysconfig.get_config_var("CC")
        with ThreadPoolExecutor() as pool:
            libmpi = pool.submit(build_libmpi, compiler, built, Path(self.build_temp, "libmpi"))
            super().run()
            libmpi.result()


setup(
    packages=[
        *find_packages(include=["mpiaio", "mpiaio.*"]),
        "mpiaiod",
        *(f"mpiaiod.{name}" for name in find_packages("daemon")),
    ],
    package_dir={"mpiaio": "mpiaio", "mpiaiod": "daemon"},
    package_data={"": ["py.typed", "*.pyi"], "mpiaio.libmpi": ["calls.txt"]},
    cmdclass={"build_ext": BuildWithLibmpi},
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
