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

LINK_TIME_OPTIMIZATION = ["-flto=auto"]  # the core's files call each other for every message
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O3", "-g0", "-fno-plt", "-fvisibility=hidden"]
FLAGS += ["-ffp-contract=off"]  # a fused multiply-add would give Arm other bits than x86
FLAGS += ["-Wno-misleading-indentation"]  # on Cython's output it doubles the time to compile
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
    "binding": False,  # the interpreter has faster calls for plain builtins
}


def core_sources():
    """The extension module's C files, which are all but those of libmpi itself."""
    paths = Path("mpiaio").rglob("*.c")
    return sorted(str(path) for path in paths if {"library", "built"}.isdisjoint(path.parts))


class BuildInParallel(build_ext):
    """Builds the core and libmpi while Cython works. setuptools would take them in turn."""

    def build_extension(self, extension):
        with ThreadPoolExecutor(1) as pool:
            core = pool.submit(self.compile, core_sources())
            libmpi = pool.submit(self.build_libmpi)
            [binding] = cythonize(
                [extension], build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=True
            )
            objects = self.compile(binding.sources) + core.result()
            self.compiler.link_shared_object(
                objects,
                self.get_ext_fullpath(extension.name),
                libraries=["dl"],
                extra_postargs=LINK_TIME_OPTIMIZATION,
            )
            libmpi.result()

    def compile(self, sources):
        return self.compiler.compile(
            sources,
            output_dir=self.build_temp,
            include_dirs=[".", numpy.get_include()],
            extra_postargs=FLAGS + LINK_TIME_OPTIMIZATION,
        )

    def build_libmpi(self):
        compiler = os.environ.get("CC") or sysconfig.get_config_var("CC")
        build_libmpi(compiler, self.destination / "libmpi/built", Path(self.build_temp, "libmpi"))

    def run(self):
        # setuptools builds in place by copying, and would copy only the extension module.
        self.destination = Path(self.get_ext_fullpath("mpiaio._binding")).parent
        super().run()


setup(
    packages=[
        *find_packages(include=["mpiaio", "mpiaio.*"]),
        "mpiaiod",
        *(f"mpiaiod.{name}" for name in find_packages("daemon")),
    ],
    package_dir={"mpiaio": "mpiaio", "mpiaiod": "daemon"},
    package_data={"": ["py.typed", "*.pyi"], "mpiaio.libmpi": ["calls.txt"]},
    include_package_data=False,  # MANIFEST.in lists sources, which only the sdist needs
    cmdclass={"build_ext": BuildInParallel},
    ext_modules=[Extension("mpiaio._binding", ["mpiaio/_binding.pyx"])],
)
