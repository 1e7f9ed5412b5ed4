"""Builds the compiled core, and installs daemon/ as mpiaiod. The rest is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-O3", "-g0", "-fno-plt", "-fvisibility=hidden"]
CORE_SOURCES = sorted(str(source) for source in Path("mpiaio").rglob("*.c"))
HEADERS = sorted(str(header) for header in Path("mpiaio").rglob("*.h"))


class BuildWithCore(build_ext):
    def run(self):
        self.run_command("build_clib")
        super().run()


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        extra_compile_args=FLAGS,
        depends=HEADERS + CORE_SOURCES,
    )
    for source in sorted(Path("mpiaio").rglob("*.pyx"))
]

setup(
    packages=[
        *find_packages(include=["mpiaio", "mpiaio.*"]),
        "mpiaiod",
        *(f"mpiaiod.{name}" for name in find_packages("daemon")),
    ],
    package_dir={"mpiaio": "mpiaio", "mpiaiod": "daemon"},
    package_data={"": ["py.typed", "*.pyi"]},
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
            "binding": False,  # the interpreter has faster calls for plain builtins
        },
    ),
    libraries=[
        (
            "mpiaio_core",
            {
                "sources": CORE_SOURCES,
                "cflags": [*FLAGS, "-std=gnu11", "-D_GNU_SOURCE"],
                "obj_deps": {"": HEADERS},
            },
        )
    ],
    cmdclass={"build_ext": BuildWithCore},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
